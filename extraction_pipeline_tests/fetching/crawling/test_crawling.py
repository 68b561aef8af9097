"""Plain HTTP: what is fetched, what is archived, and when a visit is complete."""

import asyncio
import gzip
from datetime import date

import msgspec
import pytest

from extraction_pipeline.common.archive import page_path
from extraction_pipeline.errors import PipelineError, SourceError
from extraction_pipeline.fetching import Crawl, limits
from extraction_pipeline_tests.fetching.sites import Answer, html, listing, redirect

FOLLOW = {"fields": {"colour": "text"}}


def with_etag(body, etag='"v1"'):
    def answer(request):
        if request.headers.get("If-None-Match") == etag:
            return Answer(status=304)
        return Answer(body, headers={"ETag": etag})

    return answer


def test_pages_are_archived_in_the_order_listed(site, visit):
    site.pages = {"/a": Answer(listing("A"), wait=0.05), "/b": listing("B")}
    crawled = visit([f"{site.url}/a", f"{site.url}/b"])
    assert crawled.complete
    assert crawled.problems == []
    assert visit.names(crawled) == ["A", "B"]
    assert msgspec.json.decode(msgspec.json.encode(crawled), type=Crawl) == crawled


def test_a_large_ordinary_page_is_not_parsed(site, visit, monkeypatch):
    monkeypatch.setattr("extraction_pipeline.page.Page.tree", None)
    site.pages["/a"] = listing(*range(2000))
    assert visit(f"{site.url}/a").complete


def test_the_declared_encoding_and_kind_are_kept(site, visit):
    headers = {"Content-Type": "text/markdown; charset=koi8-r"}
    site.pages["/a"] = Answer("# Чайник".encode("koi8-r"), headers=headers)
    document = visit.open(visit(f"{site.url}/a").pages[0])
    assert (document.kind, document.text) == ("markdown", "# Чайник")


def test_an_unchanged_page_keeps_its_digest(site, visit):
    site.pages["/a"] = redirect("/b")
    site.pages["/b"] = with_etag(listing("A"))
    first, second, third = (visit(f"{site.url}/a").pages[0] for _ in range(3))
    assert (first.status, second.status, third.status) == (200, 304, 304)
    assert first.digest == third.digest
    assert third.fetched_at > first.fetched_at


def test_an_unchanged_page_that_was_pruned_is_fetched_again(site, visit):
    site.pages["/a"] = with_etag(listing("A"))
    visit.archive.delete(page_path(visit(f"{site.url}/a").pages[0].digest))
    assert visit.names(visit(f"{site.url}/a")) == ["A"]


@pytest.mark.parametrize(("year", "is_sent"), [(2001, True), (2099, False)])
def test_last_modified_is_relied_on_only_once_it_is_past(site, visit, year, is_sent):
    modified = f"Mon, 01 Jan {year} 00:00:00 GMT"
    site.pages["/a"] = Answer(listing("A"), headers={"Last-Modified": modified})
    visit(f"{site.url}/a")
    visit(f"{site.url}/a")
    assert ("If-Modified-Since" in site.visits[1].headers) == is_sent


def test_a_gone_page_is_complete_for_one_record_but_not_for_a_listing(site, visit):
    assert visit(f"{site.url}/a").complete
    crawled = visit(f"{site.url}/a", records="many")
    assert crawled.pages[0].outcome == "gone"
    assert crawled.problems == [f"{site.url}/a: HTTP 404 Not Found"]
    assert not crawled.complete


def test_many_failures_for_one_reason_are_one_problem(site, visit):
    site.pages["/a"] = Answer(status=500)
    crawled = visit([f"{site.url}/a?n={n}" for n in range(30)])
    assert crawled.problems == [f"{site.url}/a?n=0 and 29 more: HTTP 500 Internal Server Error"]


def test_a_closed_port_is_a_plain_failure(site, visit):
    site.close()
    page = visit(f"{site.url}/a").pages[0]
    assert (page.outcome, page.digest) == ("failed", "")
    assert page.reason == f"cannot connect to 127.0.0.1:{site.port}: Connection refused"


def test_detail_pages_are_fetched_once_under_a_clean_url(site, visit):
    site.pages["/list"] = with_etag(listing("a?PHPSESSID=x1f", "a?utm_source=mail", "b"))
    site.pages["/item/a"] = html("Steel")
    for _ in range(2):  # the second time, the listing is a 304
        crawled = visit(f"{site.url}/list", records="many", follow=FOLLOW)
        assert [(p.url.removeprefix(site.url), p.role, p.outcome) for p in crawled.pages] == [
            ("/list", "main", "ok"),
            ("/item/a", "detail", "ok"),
            ("/item/b", "detail", "gone"),
        ]
        assert crawled.complete


def test_example_pages_are_fetched_only_to_teach(site, visit):
    site.pages = {"/a": listing("A"), "/b": listing("B"), "/c": Answer(status=500)}
    examples = {"main": [f"{site.url}/{name}" for name in "abc"]}
    crawled = visit(f"{site.url}/a", how={"examples": examples})
    assert [page.example for page in crawled.pages] == [False, True, True]
    assert crawled.complete


def test_a_visit_that_hits_max_pages_is_incomplete(site, visit):
    site.pages["/a"] = listing("A")
    urls = [f"{site.url}/a?n={n}" for n in range(3)]
    assert visit(urls, max_pages=3).complete
    crawled = visit(urls, max_pages=2)
    assert (len(crawled.pages), crawled.complete) == (2, False)
    assert "max_pages" in crawled.problems[0]


def test_the_date_is_filled_in(site, visit):
    site.pages["/2026-01-31"] = listing("A")
    page = visit(site.url + "/{date}", how={"day": date(2026, 1, 31)}).pages[0]
    assert (page.url, page.outcome) == (f"{site.url}/2026-01-31", "ok")


def test_shards_share_the_pages_steadily_and_the_allowance(site, visit):
    site.pages["/a"] = Answer(listing("A"), wait=0.01)
    urls = [f"{site.url}/a?n={n}" for n in range(30)]

    def share(index, listed):
        crawled = visit(listed, {"concurrency": 3}, how={"shard": (index, 3)})
        return {page.url for page in crawled.pages}

    shares = [share(index, urls) for index in range(3)]
    assert all(shares)
    assert sorted(url for part in shares for url in part) == sorted(urls)
    assert share(1, urls[::-1]) == shares[1]
    assert site.most_at_once == 1


def test_progress_counts_up_to_the_total(site, visit):
    site.pages["/a"] = listing("A")
    reports = []
    urls = [f"{site.url}/a?n={n}" for n in range(3)]
    visit(urls, how={"progress": lambda *report: reports.append(report)})
    assert reports == [(1, 3), (2, 3), (3, 3)]


def test_it_works_inside_a_running_event_loop(site, visit):
    async def notebook():
        return visit(f"{site.url}/a")

    site.pages["/a"] = listing("A")
    assert asyncio.run(notebook()).complete


def test_an_archive_that_cannot_be_written_stops_the_visit(site, visit):
    site.pages["/a"] = listing("A")
    (visit.settings.data / "archive").write_text("in the way")
    with pytest.raises(PipelineError, match="Cannot write to the archive"):
        visit(f"{site.url}/a")


def test_an_invalid_address_names_the_file(visit):
    with pytest.raises(SourceError, match=r"shop\.yaml.*not a valid address"):
        visit("http://127.0.0.1:99999/")


TOO_LARGE = b" " * (limits.MAX_PAGE_BYTES + 1)


@pytest.mark.parametrize(
    ("answer", "outcome", "words"),
    [
        (Answer(headers={"Content-Length": len(TOO_LARGE)}), "refused", "30 MB"),
        (
            Answer(gzip.compress(TOO_LARGE, 1), headers={"Content-Encoding": "gzip"}),
            "refused",
            "MB",
        ),
        (redirect("/bad"), "refused", "10 redirects"),
        (redirect("file:///saved.html"), "refused", "not an http(s) address"),
        (Answer("%PDF", headers={"Content-Type": "application/pdf"}), "refused", "application/pdf"),
        (Answer("<b>" * 20 + "<div>" * 30_000 + "<h1>Error</h1>"), "refused", "10,000"),
        (Answer(listing("A"), wait=5), "failed", "`timeout` of 1 s"),
        (Answer(listing("A"), headers={"Content-Length": 9999}), "failed", "cut off"),
    ],
)
def test_a_page_past_a_limit_fails_alone(site, visit, answer, outcome, words):
    site.pages = {"/bad": answer, "/good": listing("A")}
    bad, good = visit([f"{site.url}/bad", f"{site.url}/good"], {"timeout": 1}).pages
    assert (bad.outcome, good.outcome) == (outcome, "ok")
    assert words in bad.reason
