"""A secret goes only to the origin that it was given for, and is stored nowhere."""

import json

import pytest
import zstandard

from extraction_pipeline_tests.fetching.sites import Answer, html, listing, redirect
from extraction_pipeline_tests.projects import listing as priced_listing

KEY = "k3y-0f-the-sh0p"


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("T", KEY)


def received(site):
    return " ".join(f"{each.path} {each.headers} {each.body}" for each in site.requests)


def stored(project):
    """Return all that the data folder holds beside the source files, unpacked."""
    files = [path for path in project.data.rglob("*") if path.is_file()]
    contents = [path.read_bytes() for path in files if path.suffix != ".yaml"]
    unpack = zstandard.ZstdDecompressor().decompressobj
    return b"".join(
        unpack(read_across_frames=True).decompress(each)
        if each.startswith(zstandard.FRAME_HEADER)
        else each
        for each in contents
    )


def test_add_sends_no_header_to_the_platform_of_another_host(project, site, new_site):
    other = new_site()
    site.pages["/"] = redirect(f"{other.url}/")
    other.pages["/"] = priced_listing(alder=1, birch=2, after="<script>Shopify.shop = 1</script>")
    variant = {"price": "5.00", "compare_at_price": None, "sku": "A", "available": True}
    product = {"id": 1, "title": "Alder", "handle": "alder", "variants": [variant]}
    other.pages["/products.json"] = lambda request: Answer(
        json.dumps({"products": [product] if request.path.endswith("page=1") else []}),
        headers={"Content-Type": "application/json"},
    )
    flags = ["--header", "Authorization: Bearer ${T}", "--api", "--delay", 0, "--render", "never"]
    project.cli("add", f"{site.url}/", *flags)
    project.cli("run")
    assert KEY in received(site)
    assert "/products.json" in received(other)
    assert KEY not in received(other)


def test_a_redirect_does_not_carry_a_key_to_another_host(site, new_site, visit):
    other = new_site()
    site.pages["/a"] = redirect(f"{other.url}/b?key={KEY}")
    [page] = visit(site.url + "/a?key=${T}").pages
    assert page.outcome == "refused"
    assert f"would pass ${{T}} on to {other.url}" in page.reason
    assert KEY not in received(other)


def test_each_listed_host_keeps_to_its_own_key(site, new_site, visit):
    other = new_site()
    site.pages["/a"] = redirect(f"{other.url}/b?key={KEY}")
    visit([site.url + "/a?key=${T}", f"{other.url}/c"])
    assert other.paths == ["/c"]


@pytest.mark.parametrize(
    "markup",
    [
        "<script src='/moved.js'></script>",
        "<meta name=referrer content=unsafe-url><script src='OTHER/app.js'></script>",
        "<meta name=referrer content=unsafe-url><iframe src='OTHER/app.js'></iframe>",
        "<script>fetch('OTHER/count?page=' + encodeURIComponent(location.href))</script>",
        "<script>fetch('OTHER/count', {method: 'POST', body: location.href})</script>",
        "<script>fetch('OTHER/count', {headers: {'X-Page': location.href}})</script>",
    ],
    ids=["a redirect", "a script", "a frame", "a query", "a body", "a header"],
)
def test_a_rendered_page_passes_no_key_on(site, new_site, visit, chromium, markup):
    other = new_site()
    other.pages["/app.js"] = Answer("", headers={"Content-Type": "text/javascript"})
    site.pages["/moved.js"] = redirect(f"{other.url}/app.js")
    site.pages["/a"] = listing("A", after=markup.replace("OTHER", other.url))
    assert visit(site.url + "/a?key=${T}", {"render": "always"}).complete
    assert ("/app.js" in other.paths) == ("fetch" not in markup)
    assert KEY not in received(other)


@pytest.mark.parametrize(
    "address",
    ["http://ann:{key}@{host}/list", "http://{host}/list?api_key={key}&sort=name"],
    ids=["a password", "a key"],
)
def test_a_credential_that_an_address_spells_out_is_sent_and_not_stored(project, site, address):
    site.pages["/list"] = lambda request: priced_listing(
        alder=1, birch=2, cedar=3, after=f"<a href='{request.path}'>Reload</a>"
    )
    address = address.format(key=KEY, host=site.url.removeprefix("http://"))
    said = project.cli("add", address, "--delay", 0, "--render", "never").output
    said += project.cli("run").output
    assert KEY in site.visits[-1].path or "Authorization" in site.visits[-1].headers
    assert len(project.records()) == 3
    project.cli("report")
    for command in ("records", "changes", "status"):
        said += project.cli(command, "--format", "jsonl").output
    assert KEY not in said
    assert KEY.encode() not in stored(project)


@pytest.mark.parametrize("query", ["appid=730", "key=AB12CD", "token=steel-kettle"])
def test_a_parameter_that_names_an_item_is_not_masked(visit, query):
    address = f"https://shop.example/item?{query}"
    assert visit.source(address).options.urls == [address]


def test_a_password_in_a_list_of_addresses_is_not_stored(site, visit, tmp_path):
    (tmp_path / "pages.txt").write_text(site.url.replace("//", f"//ann:{KEY}@") + "/a")
    site.pages["/a"] = listing("A")
    crawled = visit(url_lists=str(tmp_path / "pages.txt"))
    assert "Authorization" in site.visits[0].headers
    assert KEY not in repr(crawled)


@pytest.mark.parametrize("value", ["Manchester", "Stoke-on-Trent", "2026-01-31", "São Paulo"])
@pytest.mark.parametrize(
    ("query", "fetch"), [("?city=${CITY}", {}), ("", {"cookies": {"branch": "${CITY}"}})]
)
def test_a_setting_that_the_page_shows_as_data_stays(site, visit, monkeypatch, value, query, fetch):
    monkeypatch.setenv("CITY", value)
    site.pages["/a"] = html(f"<h1>{value} United shirt</h1>")
    [page] = visit(f"{site.url}/a{query}", fetch).pages
    assert visit.open(page).heading_text == f"{value} United shirt"


@pytest.mark.parametrize(
    ("url", "fetch"),
    [
        ("http://{host}/a?api_key=${{WORD}}", {}),
        ("http://ann:${{WORD}}@{host}/a", {}),
        ("http://{host}/a", {"headers": {"Authorization": "Token ${WORD}"}}),
    ],
)
def test_a_plain_word_that_serves_as_a_password_is_hidden(site, visit, monkeypatch, url, fetch):
    monkeypatch.setenv("WORD", "Manchester")
    site.pages["/a"] = html("<h1>You sent Manchester</h1>")
    [page] = visit(url.format(host=site.url.removeprefix("http://")), fetch).pages
    assert "Manchester" not in visit.open(page).text


def test_all_proxy_applies_where_no_other_is_set(network, new_site, visit, monkeypatch):
    public, proxy = network[0], new_site()
    monkeypatch.setenv("ALL_PROXY", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    visit(f"{public.url}/a")
    assert (proxy.paths, public.paths) == ([f"{public.url}/a"], [])
