"""`fetch` gets one page as a visit would."""

import asyncio
from decimal import Decimal

import pytest

from extraction_pipeline import FetchError, PipelineError, extract, fetch, fetch_async
from extraction_pipeline_tests.fetching.sites import Answer, html, redirect, shell
from extraction_pipeline_tests.projects import product


def test_a_page_is_fetched_decoded_and_extracted(shop):
    body = product("Größe", "24.90").encode("latin-1")
    shop.pages["/old"] = redirect("/new")
    shop.pages["/new"] = Answer(body, headers={"Content-Type": "text/html; charset=latin-1"})
    page = fetch(f"{shop.url}/old", headers={"X-Team": "prices"}, delay=0)
    assert (page.url, page.status, page.rendered) == (f"{shop.url}/new", 200, False)
    assert (page.content, "Größe" in page.text) == (body, True)
    assert shop.visits[0].headers["X-Team"] == "prices"
    found = extract(page, {"name": {"css": "h1"}, "price": {"type": "price", "css": "p"}}).data
    assert (found["name"], found["price"]) == ("Größe", Decimal("24.90"))


def test_pages_are_awaited_together_and_the_plain_form_works_inside_a_loop(shop):
    shop.pages |= {f"/{n}": html(f"<h1>Page {n}</h1>") for n in range(3)}

    async def main():
        pages = await asyncio.gather(*(fetch_async(f"{shop.url}/{n}", delay=0) for n in range(2)))
        return [*pages, fetch(f"{shop.url}/2", delay=0)]

    assert [f"Page {n}" in page.text for n, page in enumerate(asyncio.run(main()))] == [True] * 3


def test_a_page_is_rendered_on_request(shop):
    shop.pages["/"] = shell("alder")
    page = fetch(shop.url, render=True, delay=0)
    assert (page.rendered, '<li class="card">' in page.text) == (True, True)


def test_a_failure_is_an_error_with_its_status(shop):
    shop.pages["/robots.txt"] = "User-agent: *\nDisallow: /private"
    with pytest.raises(FetchError) as gone:
        fetch(f"{shop.url}/missing", delay=0)
    assert gone.value.status == 404
    with pytest.raises(FetchError, match="robots"):
        fetch(f"{shop.url}/private", delay=0)
    with pytest.raises(PipelineError, match="timeout"):
        fetch(shop.url, timeuot=3)


def test_an_address_is_no_file_and_takes_nothing_from_the_environment(shop, monkeypatch, tmp_path):
    monkeypatch.setenv("SHOP_KEY", "very-secret-key")
    with pytest.raises(FetchError):
        fetch(f"{shop.url}/?key=${{SHOP_KEY}}", delay=0)
    assert "SHOP_KEY" in shop.visits[0].path
    (tmp_path / "page.html").write_text("<h1>Private</h1>")
    for address in (str(tmp_path / "page.html"), (tmp_path / "page.html").as_uri()):
        with pytest.raises(PipelineError, match="https://"):
            fetch(address)
