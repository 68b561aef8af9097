"""What a command says of a small trouble is short, and gives no advice that does not apply."""

import duckdb

from extraction_pipeline.outputs.formatting import fields_by_cause
from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.projects import listing, page, product

BUY = "<button>Add to cart</button>"


def test_one_page_that_cannot_be_read_is_one_line(project, shop):
    shop.pages |= {f"/{name}": product(name, "20.00", BUY) for name in ("steel", "glass")}
    project.declare(urls=[f"{shop.url}/steel", f"{shop.url}/glass"], preset="product")
    project.cli("run")
    for body in ("<h1>glass</h1>", "<h1>About us</h1><p>We sell kettles, and have since 1990.</p>"):
        shop.pages["/glass"] = page(body)
        _, *troubles = project.cli("run").stderr.splitlines()
        assert len(troubles) == 1, troubles
        assert "/glass" in troubles[0]


def test_a_page_with_many_unread_fields_is_told_once():
    unread = {name: f"https://a.example/1: no {name} was found" for name in "abcdefghi"}
    unread["price"] = "https://a.example/2: two amounts disagree"
    assert list(fields_by_cause(unread).values()) == [list("abcdefghi"), ["price"]]


def test_a_first_look_gives_no_advice_about_its_own_limit(project, shop):
    for number in (1, 2, 3):
        cards = {f"Kettle {number}{letter}": "20.00" for letter in "abcdef"}
        after = f'<a rel="next" href="/list?page={number + 1}">Next</a>'
        shop.pages[f"/list?page={number}"] = listing(after=after, **cards)
    said = project.cli("add", f"{shop.url}/list?page=1", "--delay", 0).stderr
    assert "first pages" in said
    assert "max_pages" not in said and "incomplete" not in said

    shop.pages["/a"], shop.pages["/b"] = Answer("No", 403), product("Steel", "20.00", BUY)
    links = project.data / "links.csv"
    links.write_text("\n".join(["code,url", *(f"1,{shop.url}/{name}" for name in "abc")]))
    said = project.cli("add", links, "--compare-by", "code", "--delay", 0).stderr
    assert "403" in said and "max_pages" not in said


def test_status_names_a_copy_that_holds_the_user_s_tables(project, shop):
    shop.pages["/"] = listing(Steel="20.00")
    project.declare_listing(f"{shop.url}/")
    project.cli("run")
    with duckdb.connect(project.settings.published) as db:
        db.execute("CREATE TABLE mine AS SELECT 1")
    assert "your own mine is now" in project.cli("run").stderr
    assert "your-tables-" in project.cli("status").stderr
