"""A listing that is not all there removes nothing."""

import pytest

from extraction_pipeline_tests.projects import listing, page

PRICES = {"alder": 129, "birch": 20, "cedar": 30, "elm": 40}
WHOLE = listing(**PRICES)
INSIDE_A_PRICE = WHOLE[: WHOLE.index("9</span>")]
ERROR_DOCUMENT = (
    "<html><body><div>There has been a critical error on this site.</div></body></html>"
)


def some(count, after=""):
    return listing(**dict(list(PRICES.items())[:count]), after=after)


@pytest.fixture
def show(project, shop):
    """Serves a page, visits it, and returns the changes."""
    project.declare_listing(f"{shop.url}/")

    def visit(markup, **how):
        shop.pages["/"] = markup
        return project.visit(**how)

    return visit


@pytest.mark.parametrize(
    "ending",
    [
        "<br />\n<b>Fatal error</b>: Out of memory in <b>/srv/list.php</b> on line <b>9</b><br />",
        "<h1>500 Internal Server Error</h1></body></html>",
        "Sunucu yanıt vermiyor",
        ERROR_DOCUMENT,
    ],
    ids=["PHP", "500", "unknown words", "a whole error page"],
)
def test_a_cut_price_is_not_stored_even_on_the_first_visit(project, show, ending):
    assert show(INSIDE_A_PRICE + ending, exit_code=1) == []
    assert "breaks off" in project.said
    assert len(show(WHOLE)) == 4
    assert show(INSIDE_A_PRICE + ending, exit_code=1) == []


def test_a_page_about_errors_is_whole(show):
    assert len(show(some(4, "<div><p>No more Fatal error: our kettles never crash.</p>"))) == 4


@pytest.mark.parametrize(
    "notice", ["Something went wrong. Please retry.", "Es ist ein Fehler aufgetreten."]
)
def test_an_error_above_an_empty_grid_fails_however_often(project, show, notice):
    show(WHOLE)
    prose = "<p>Our kettles are made to last, and pour without a drip.</p>" * 40
    broken = page(f"<h1>Kettles</h1><div>{notice}</div><ul></ul><p>0 products</p>{prose}")
    for _ in range(3):
        assert show(broken, exit_code=1) == []
    assert show(WHOLE) == []


@pytest.mark.parametrize(
    ("whole", "short"),
    [
        ("Showing 4 of 4", "Showing 2 of 4"),
        ("1–4 von 4 Artikeln", "1–4 von 4 Artikeln"),
        ("4 results", "4 results"),
        ("Showing 4 of 4", "Showing 2 of 4</p><button>Load more</button><p>"),
    ],
)
def test_fewer_records_than_stated_remove_nothing(project, show, whole, short):
    show(some(4, f"<p>{whole}</p>"))
    for _ in range(2):
        assert show(some(2, f"<p>{short}</p>")) == []
        assert "gave 2 of the 4 records" in " ".join(project.said.split())
    assert show(some(3, f"<p>{whole.replace('4', '3')}</p>")) == [("elm", "removed")]


@pytest.mark.parametrize("stated", ["90 results", 'Showing 1-3 of 90 <a href="?page=2">Next</a>'])
def test_a_total_of_something_else_stops_no_removal(show, stated):
    show(listing(alder=1, birch=2, elm=4, after=f"<p>{stated}</p>"))
    assert ("elm", "removed") in show(listing(alder=1, birch=2, fir=5, after=f"<p>{stated}</p>"))


@pytest.mark.parametrize("stated", ["", "<p>Showing 4 of 4</p>"])
def test_rows_repeated_in_place_of_others_remove_nothing(show, stated):
    show(some(4, stated))
    half = some(2, stated)
    rows = half[half.index("<li") : half.index("</ul>")]
    for _ in range(2):
        assert show(half.replace(rows, rows * 2)) == []
    assert show(some(3)) == [("elm", "removed")]


@pytest.mark.parametrize("paginate", ["auto", {"next": "a.next"}])
@pytest.mark.parametrize("link", ['href="" data-page="2"', 'href="#"', 'href="javascript:go(2)"'])
def test_a_next_link_that_loses_its_address_removes_nothing(project, shop, show, paginate, link):
    project.declare_listing(f"{shop.url}/", paginate=paginate)
    shop.pages["/?page=2"] = listing(fir=50, oak=60)
    assert len(show(some(4, '<a class="next" href="/?page=2">Next</a>'))) == 6
    for _ in range(2):
        assert show(some(4, f'<a class="next" {link}>Next</a>')) == []
