"""robots.txt, per-host limits, retries and Retry-After."""

import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from itertools import pairwise

import pytest

from extraction_pipeline.fetching import crawl, limits
from extraction_pipeline_tests.fetching.elsewhere import start_crawl
from extraction_pipeline_tests.fetching.sites import Answer, listing, redirect, wait_until


def many(site, count):
    return [f"{site.url}/a?n={n}" for n in range(count)]


def spread(requests):
    """Seconds from the first request to the last."""
    return requests[-1].at - requests[0].at


def test_the_user_agent_is_honest(site, visit):
    visit(f"{site.url}/a")
    assert all(r.headers["User-Agent"].startswith("extraction-pipeline/") for r in site.requests)


def test_robots_txt_is_obeyed_on_redirects_too_and_read_once(site, visit):
    site.pages = {
        "/robots.txt": "\ufeffUser-agent: extraction-pipeline\nDisallow: /private",
        "/a": listing("A"),
        "/b": redirect("/private/b"),
        "/private/a": listing("P"),
    }
    urls = [f"{site.url}/{path}" for path in ("a", "b", "private/a")]
    for _ in range(2):
        crawled = visit(urls)
        assert [page.outcome for page in crawled.pages] == ["ok", "refused", "refused"]
    assert len(site.requests) == 1 + 2 * 2
    assert visit.names(visit(urls, {"robots": False})) == ["A", "P"]


def test_a_robots_txt_that_is_down_stops_the_host_for_that_visit_only(site, visit):
    site.pages = {"/robots.txt": [Answer(status=500), Answer(status=403)], "/a": listing("A")}
    assert "HTTP 500 for robots.txt" in visit(many(site, 3)).problems[0]
    assert site.paths == []
    assert visit(many(site, 3)).complete


@pytest.mark.parametrize(("robots", "delay"), [("", 0.15), ("User-agent: *\nCrawl-delay: 0.15", 0)])
def test_requests_keep_the_longer_delay(site, visit, robots, delay):
    site.pages = {"/robots.txt": robots, "/a": listing("A")}
    started = time.time()
    visit(many(site, 4), {"delay": delay})
    assert site.visits[-1].at - started >= 3 * 0.15


def test_an_endless_crawl_delay_is_refused_at_once(site, visit):
    site.pages["/robots.txt"] = "User-agent: *\nCrawl-delay: 86400"
    assert "86400 s" in visit(many(site, 2)).problems[0]


def test_sources_running_at_once_share_the_delay(site, visit):
    site.pages["/a"] = listing("A")
    source = visit.source(many(site, 3), {"delay": 0.1})
    started = time.time()
    with ThreadPoolExecutor() as pool:
        for _ in range(2):
            pool.submit(
                crawl, source, visit.settings, visit.archive, previous=None, probe=visit.probe
            )
    assert len(site.visits) == 6
    assert site.visits[-1].at - started >= 5 * 0.1


def test_processes_share_the_concurrency_and_a_killed_one_frees_its_slots(site, visit):
    site.pages = {"/a": Answer(listing("A"), wait=0.02), "/slow": Answer(wait=120)}
    visit.source([f"{site.url}/slow?n={n}" for n in range(2)], {"concurrency": 2})
    with start_crawl(visit) as other, ThreadPoolExecutor() as pool:
        try:
            wait_until(lambda: len(site.paths) == 2)
            ours = pool.submit(visit, many(site, 4), {"concurrency": 2})
            time.sleep(0.4)
            assert len(site.requests) == 3
        finally:
            other.kill()
        assert ours.result().complete


def test_a_passing_error_is_retried_with_growing_waits(site, visit, monkeypatch):
    monkeypatch.setattr("extraction_pipeline.fetching.http.politeness.BACKOFF_SECONDS", 0.05)
    site.pages["/a"] = [Answer(status=503), Answer(status=500), listing("A")]
    assert visit(f"{site.url}/a", {"retries": 2}).complete
    first, second = (after.at - before.at for before, after in pairwise(site.visits))
    assert first >= 0.05
    assert second >= 0.1


@pytest.mark.parametrize(("status", "tries"), [(500, 3), (429, 3), (403, 1), (404, 1)])
def test_retries_are_bounded_and_only_for_errors_that_may_pass(site, visit, status, tries):
    site.pages["/a"] = Answer(status=status)
    assert visit(f"{site.url}/a", {"retries": 2}).pages[0].status == status
    assert len(site.visits) == tries


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_holds_back_the_whole_host(site, visit, as_date):
    def slow_down(_):
        wait = formatdate(time.time() + 2, usegmt=True) if as_date else "1"
        return Answer(status=429, headers={"Retry-After": wait})

    site.pages["/a"] = [slow_down, listing("A")]
    assert visit(many(site, 3), {"retries": 1, "concurrency": 1}).complete
    assert len(site.visits) == 4
    assert spread(site.visits[:2]) >= 1


def test_a_very_long_retry_after_defers_this_source_and_the_next(site, visit):
    site.pages["/a"] = Answer(status=429, headers={"Retry-After": "7200"})
    for _ in range(2):
        crawled = visit(many(site, 5), {"retries": 2, "concurrency": 1})
        assert {page.outcome for page in crawled.pages} == {"deferred"}
        assert "no requests until" in crawled.problems[0]
    assert len(site.visits) == 1


def test_a_host_that_keeps_turning_pages_away_is_given_up(site, visit):
    site.pages["/a"] = Answer(status=503)
    crawled = visit(many(site, 100), {"concurrency": 1})
    assert len(crawled.pages) == 100
    assert len(site.visits) <= limits.MAX_HOST_FAILURES + 3
    assert "not tried" in crawled.pages[-1].reason
