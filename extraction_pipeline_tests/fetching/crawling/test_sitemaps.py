import gzip
from datetime import date

import pytest

from extraction_pipeline.fetching import limits
from extraction_pipeline_tests.fetching.sites import Answer, listing

NAMESPACES = 'xmlns="http://www.sitemaps.org/schemas/sitemap/0.9" xmlns:image="urn:image"'


def urlset(*urls):
    picture = "<image:image><image:loc>/picture.jpg</image:loc></image:image>"
    entries = "".join(f"<url><loc>\n {url} </loc>{picture}</url>" for url in urls)
    return f'\ufeff\n<?xml version="1.0"?><urlset {NAMESPACES}>{entries}</urlset>'


def index(*urls):
    entries = "".join(f"<sitemap><loc>{url}</loc></sitemap>" for url in urls)
    return f"<sitemapindex>{entries}</sitemapindex>"


def test_indexes_gzip_and_text_lead_to_the_pages_that_match(site, visit):
    site.pages = {
        "/index.xml": index(*(f"{site.url}/{name}" for name in ("a.xml.gz", "b.txt", "index.xml"))),
        "/a.xml.gz": Answer(
            gzip.compress(urlset(f"{site.url}/p?id=1&amp;c=2", f"{site.url}/about").encode()),
            headers={"Content-Type": "application/gzip"},
        ),
        "/b.txt": f"{site.url}/p?id=2\r\n{site.url}/p?id=2&utm_source=map\r\n",
        "/p": listing("A"),
    }
    crawled = visit(sitemaps=f"{site.url}/index.xml", url_pattern=r"/p\b")
    assert [page.url for page in crawled.pages] == [f"{site.url}/p?id=1&c=2", f"{site.url}/p?id=2"]
    assert crawled.complete


@pytest.mark.parametrize(
    ("broken", "words"),
    [
        (None, "404"),
        (listing("A"), "not a sitemap"),
        (urlset("/p")[:-20], "well-formed"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><urlset>&b;</urlset>', "not a sitemap"),
        (gzip.compress(urlset("/p").encode())[:-20], "damaged"),
        (gzip.compress(b" " * 2_000_000), "larger than"),
    ],
    ids=range(6),
)
def test_a_broken_sitemap_makes_the_visit_incomplete(site, visit, monkeypatch, broken, words):
    monkeypatch.setattr(limits, "MAX_SITEMAP_BYTES", 1_000_000)
    site.pages = {"/index": index("/bad", "/good"), "/bad": broken, "/good": urlset("/p")}
    site.pages["/p"] = listing("A")
    crawled = visit(sitemaps=f"{site.url}/index")
    assert (visit.names(crawled), crawled.complete) == (["A"], False)
    assert words in crawled.problems[0]


def test_a_sitemap_without_pages_does_not_empty_the_table(site, visit):
    site.pages["/map"] = urlset()
    assert not visit(sitemaps=f"{site.url}/map").complete


def test_no_further_sitemap_is_read_past_max_pages(site, visit):
    site.pages = {"/index": index("/1", "/2"), "/1": urlset("/a", "/b", "/c")}
    assert not visit(sitemaps=f"{site.url}/index", max_pages=2).complete
    assert sorted(site.paths) == ["/1", "/a", "/b", "/index"]


@pytest.mark.parametrize(
    "feed",
    [
        "<rss><channel><link>/</link><image><url>/logo.png</url></image>"
        "<item><title>A</title><link><![CDATA[/p]]></link></item></channel></rss>",
        '<feed xmlns="http://www.w3.org/2005/Atom"><link href="/"/>'
        '<entry><link rel="replies" href="/comments"/><link href="/p"/></entry></feed>',
    ],
    ids=["RSS", "Atom"],
)
def test_a_feed_serves_as_a_sitemap(site, visit, feed):
    site.pages = {"/map": feed, "/p": listing("A")}
    assert visit(sitemaps=f"{site.url}/map").complete
    assert site.paths == ["/map", "/p"]


def test_lastmod_orders_pages_and_spares_the_unchanged_until_a_full_check(site, visit):
    def fetched(hours=20, **days):
        entries = (f"<url><loc>/{n}</loc><lastmod>{day}</lastmod></url>" for n, day in days.items())
        site.pages = {"/map": f"<urlset>{''.join(entries)}</urlset>"}
        site.pages |= {f"/{name}": listing(name) for name in days}
        site.requests.clear()
        crawled = visit(sitemaps=f"{site.url}/map", fetch={"recheck_hours": hours})
        assert sorted(visit.names(crawled)) == sorted(days)
        return [page.url[-1] for page in crawled.pages if page.url[-2:] in site.paths]

    days = {"a": "2020-01-01", "b": "2021-01-01T10:00:00Z", "c": "soon", "d": date.today()}
    assert fetched(**days) == ["d", "b", "a", "c"]
    assert fetched(**days) == ["d", "c"], "today's date cannot vouch for the rest of today"
    assert fetched(**days | {"a": "2020-01-02"}) == ["d", "a", "c"]
    assert len(fetched(hours=0, **days)) == 4
