"""`paginate: auto` on web pages."""

import json

import pytest

from extraction_pipeline_tests.fetching.sites import cards, listing

AUTO = {"records": "many", "paginate": "auto"}
BROWSER = {"render": "auto"}


def to(number, words="Weiter"):
    return f'<div class="pagination"><a href="/list?page={number}">{words}</a></div>'


@pytest.mark.parametrize(
    "last",
    [{}, {"/list?page=2": listing("C", after=to(2))}, {"/list?page=2": listing("C", after=to(3))}],
    ids=["no link", "a link to itself", "a link to a repeat"],
)
def test_next_links_are_found_and_end_rightly(site, visit, last):
    site.pages = {"/list": listing("A", "B", after=to(2)), "/list?page=2": listing("C")}
    site.pages |= last | {"/list?page=3": listing("C", after=to(4))}
    for _ in range(2):
        crawled = visit(f"{site.url}/list", **AUTO)
        assert (visit.names(crawled), crawled.problems) == (["A", "B", "C"], [])


@pytest.mark.parametrize("second", [listing("A", after=to(2)), listing()], ids=["repeat", "empty"])
def test_a_linked_page_that_has_lost_its_rows_is_not_the_end(site, visit, second):
    site.pages = {"/list": listing("A", after=to(2)), "/list?page=2": listing("B")}
    visit(f"{site.url}/list", **AUTO)
    site.pages["/list?page=2"] = second
    assert not any(visit(f"{site.url}/list", **AUTO).complete for _ in range(2))


def test_a_repeated_page_with_a_new_token_is_the_end(site, visit):
    def repeated(request):
        number = int(request.path.partition("=")[2] or 1)
        token = f"<p>Request {chr(96 + number) * 8}</p>"
        return listing(*("ABC" if number == 1 else "DEF"), after=to(number + 1) + token)

    site.pages["/list"] = repeated
    crawled = visit(f"{site.url}/list", max_pages=9, **AUTO)
    assert (visit.names(crawled), crawled.problems) == (list("ABCDEF"), [])


def test_a_link_to_a_page_that_never_was_is_the_end(site, visit):
    site.pages = {
        "/list?page=1": listing("A", after=to(2)),
        "/list?page=2": listing("B", after=to(3)),
    }
    assert all(visit(f"{site.url}/list?page=1", **AUTO).complete for _ in range(2))


def test_a_linked_page_that_has_gone_missing_is_not_the_end(site, visit):
    site.pages = {"/list?page=1": listing("A", after=to(2)), "/list?page=2": listing("B")}
    visit(f"{site.url}/list?page=1", **AUTO)
    del site.pages["/list?page=2"]
    assert not any(visit(f"{site.url}/list?page=1", **AUTO).complete for _ in range(3))


@pytest.mark.parametrize(("first", "second"), [("page=1", "page=2"), ("offset=0", "offset=3")])
def test_with_no_pager_the_address_is_counted_on(site, visit, first, second):
    site.pages = {f"/list?{first}": listing(*"ABC"), f"/list?{second}": listing(*"DEF")}
    crawled = visit(f"{site.url}/list?{first}", **AUTO)
    assert (visit.names(crawled), crawled.problems) == (list("ABCDEF"), [])


def test_a_button_without_a_browser_is_reported(site, visit):
    site.pages["/list"] = listing("A", after="<button>Load more</button>")
    assert "only a browser" in visit(f"{site.url}/list", **AUTO).problems[0]


MORE = (
    f"const more = {json.dumps([cards('C', 'D'), cards('E')])}, ul = document.querySelector('ul');"
)
SCRIPTED = {
    "load more": "<button onclick='ul.innerHTML += more.shift(); this.hidden = !more.length'>"
    "Mehr laden</button>",
    "a next button that swaps the rows": "<nav class=pager><button onclick='ul.innerHTML = "
    "more.shift(); this.disabled = !more.length'>Next page</button></nav>",
    "a next button that opens a page": "<nav class=pager><button onclick='location = `/rest`'>"
    "Next page</button></nav>",
    "endless scroll": "<style>li {height: 700px}</style><script>onscroll = () => { if (scrollY + "
    "innerHeight > document.body.scrollHeight - 50) ul.innerHTML += more.shift() ?? '' }</script>",
}


@pytest.mark.parametrize("control", SCRIPTED.values(), ids=SCRIPTED)
def test_the_browser_loads_what_has_no_address(site, visit, chromium, control):
    site.pages["/list"] = listing("A", "B", after=f"{control}<script>{MORE}</script>")
    site.pages["/rest"] = listing("C", "D", "E")
    crawled = visit(f"{site.url}/list", BROWSER, **AUTO)
    assert (visit.names(crawled), crawled.problems) == (list("ABCDE"), [])
