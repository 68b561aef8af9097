"""Next links and numbered pages."""

import itertools

import pytest

from extraction_pipeline.errors import SourceError
from extraction_pipeline_tests.fetching.sites import Answer, html, listing, redirect

NEXT = {"records": "many", "paginate": {"next": "a.next"}}


def to(href, mark="next"):
    return f'<a class="{mark}" href="{href}">Next</a>'


def number_of(request):
    return request.path.rpartition("=")[2]


def test_next_links_are_followed_until_they_circle(site, visit):
    site.pages = {
        "/1": listing("A", "B", after=to("/2?PHPSESSID=f00")),
        "/2": listing("C", after=to("/1?PHPSESSID=ba2")),
    }
    crawled = visit(f"{site.url}/1", **NEXT)
    assert [page.url for page in crawled.pages] == [f"{site.url}/1", f"{site.url}/2"]
    assert site.paths == ["/1", "/2?PHPSESSID=f00"]
    assert crawled.complete


@pytest.mark.parametrize("last", [to("#"), to("/2", "next disabled"), '<a class="next">Next</a>'])
def test_a_disabled_next_link_is_the_end(site, visit, last):
    site.pages["/1"] = listing("A", after=last)
    assert visit(f"{site.url}/1", **NEXT).complete
    assert site.paths == ["/1"]


@pytest.mark.parametrize("second", [Answer(status=500), None, html("<h1>Robot check</h1>")])
def test_a_next_page_that_fails_makes_the_visit_incomplete(site, visit, second):
    site.pages = {"/1": listing("A", after=to("/2")), "/2": second}
    crawled = visit(f"{site.url}/1", **NEXT)
    assert visit.names(crawled) == ["A"]
    assert not crawled.complete


def test_a_redesigned_next_link_does_not_shorten_the_listing(site, visit):
    def design(mark):
        site.pages = {f"/{n}": listing(n, after=to(f"/{n + 1}", mark)) for n in (1, 2)}
        site.pages["/3"] = listing(3)

    design("next")
    visit(f"{site.url}/1", **NEXT)
    design("x7f")
    assert visit.names(visit(f"{site.url}/1", **NEXT)) == ["1", "2", "3"]


def test_a_next_page_that_failed_last_time_is_still_known_after_a_redesign(site, visit):
    site.pages = {"/1": listing(1, after=to("/2", "next")), "/2": Answer(status=500)}
    visit(f"{site.url}/1", **NEXT)
    site.pages = {"/1": listing(1, after=to("/2", "x7f")), "/2": listing(2)}
    assert visit.names(visit(f"{site.url}/1", **NEXT)) == ["1", "2"]


def test_a_next_button_that_is_not_a_link_is_reported(site, visit):
    site.pages["/1"] = listing("A", after='<button class="next">Next</button>')
    crawled = visit(f"{site.url}/1", paginate={"next": ".next"})
    assert not crawled.complete
    assert "load_more" in crawled.problems[0]


def test_a_bad_selector_is_an_error(site, visit):
    site.pages["/1"] = listing("A")
    with pytest.raises(SourceError, match="not a CSS selector"):
        visit(f"{site.url}/1", paginate={"next": "//a["})


def test_endless_next_links_stop_at_max_pages(site, visit):
    site.pages["/list"] = lambda request: listing(number_of(request), after=to(f"{request.path}1"))
    crawled = visit(f"{site.url}/list?p=1", max_pages=5, **NEXT)
    assert (len(crawled.pages), crawled.complete) == (5, False)


@pytest.mark.parametrize("learned", [True, False])
@pytest.mark.parametrize(
    "past_the_end",
    [
        None,
        "",
        listing(),
        listing(after="<p>No products found.</p>"),
        html("<h1>Page not found</h1>"),
        redirect("/list?p=1"),
        lambda request: listing("C", after=f"<p>Page {number_of(request)}</p>"),
    ],
)
def test_numbered_pages_end_however_the_site_says_so(site, visit, past_the_end, learned):
    visit.probe.learned = learned
    site.pages = {"/list?p=1": listing("A", "B"), "/list?p=2": listing("C"), "/list": past_the_end}
    crawled = visit(site.url + "/list?p={page}", records="many")
    assert visit.names(crawled) == ["A", "B", "C"]
    assert (len(crawled.pages), crawled.complete) == (2, True)


@pytest.mark.parametrize(
    "second", [Answer(status=500), html("<p>Please verify you are human.</p>"), ""]
)
def test_a_numbered_page_that_fails_is_not_the_end(site, visit, second):
    site.pages = {"/1": listing("A"), "/2": listing("B")}
    visit(site.url + "/{page}", records="many")
    site.pages["/2"] = second
    assert not visit(site.url + "/{page}", records="many").complete


@pytest.mark.parametrize("second", [None, listing("A")], ids=["not found", "the first again"])
def test_a_hole_in_numbered_pages_is_told_from_their_end(site, visit, second):
    site.pages = {"/1": listing("A"), "/2": listing("B"), "/3": listing("C")}
    visit(site.url + "/{page}", records="many")
    site.pages["/2"] = second
    crawled = visit(site.url + "/{page}", records="many")
    assert (visit.names(crawled), crawled.complete) == (["A", "C"], False)
    site.pages["/3"] = second
    assert visit(site.url + "/{page}", records="many").complete


def test_a_cookie_banner_on_every_page_does_not_hide_the_end(site, visit):
    banner = "<div id=cookies>Cookies? <button>Accept</button></div>"
    site.pages = {"/1": listing("A", after=banner), "/2": listing(after=banner)}
    assert visit(site.url + "/{page}", records="many").complete


def test_a_numbered_page_in_an_unknown_layout_is_not_the_end(site, visit):
    tiles = "".join(f"<div>Kettle {name}</div>" for name in "BCDEF")
    site.pages = {"/1": listing("A"), "/2": listing(after=tiles), "/3": listing("G")}
    assert len(visit(site.url + "/{page}", records="many").pages) == 3


@pytest.mark.parametrize(
    ("second", "pages"),
    [(listing(after="<p>Ei tuotteita</p>"), 1), (listing("B").replace(" $5", ""), 2)],
    ids=["a notice in another language", "a last item without a price"],
)
def test_a_short_page_without_data_is_the_end_only_if_it_holds_no_item(site, visit, second, pages):
    visit.probe.has_data = lambda document, role: "$" in document.text
    site.pages = {"/1": listing("A"), "/2": second}
    assert len(visit(site.url + "/{page}", records="many").pages) == pages


def test_a_missing_first_numbered_page_is_a_failure(site, visit):
    assert not visit(site.url + "/{page}", records="many").complete


def test_numbers_can_count_items_and_stop_early(site, visit):
    site.pages["/list"] = lambda request: listing(number_of(request))
    paginate = {"first": 0, "step": 24, "last": 48}
    crawled = visit(site.url + "/list?from={page}", records="many", paginate=paginate)
    assert visit.names(crawled) == ["0", "24", "48"]
    assert crawled.complete


def test_a_last_page_that_repeats_with_a_clock_does_not_go_on_for_ever(site, visit):
    clock = itertools.count(1000)
    site.pages["/list"] = lambda _: listing("A", "B", after=f"<p>Made at {next(clock)}</p>")
    crawled = visit(site.url + "/list?p={page}", records="many")
    assert (visit.names(crawled), crawled.complete) == (["A", "B"], True)
    # With no list to go by, a new number may be a new record.
    site.pages["/list"] = lambda _: listing(after=f"<p>Made at {next(clock)}</p>One<br>Two")
    visit.probe.learned, visit.last = False, None
    crawled = visit(site.url + "/list?p={page}", records="many")
    assert not crawled.complete
    assert "paginate.last" in crawled.problems[0]


@pytest.mark.parametrize("words", ["Next", "<span>Next</span> ›"])
def test_contains_works_as_in_parsel(site, visit, words):
    site.pages = {"/1": listing("A", after=f'<a href="/2">{words}</a>'), "/2": listing("B")}
    crawled = visit(f"{site.url}/1", paginate={"next": 'a:contains("Next")::attr(href)'})
    assert visit.names(crawled) == ["A", "B"]
