"""What may and may not change the table, from fetch to DuckDB."""

import itertools

import pytest

from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.projects import CARD_FIELDS, listing, page, product

ABC = {"alder": 10, "birch": 20, "cedar": 30}
NEXT = '<a rel="next" href="/2">Next</a>'


@pytest.fixture
def watched(project, shop):
    shop.pages["/"] = listing(**ABC)
    project.declare_listing(f"{shop.url}/")
    assert project.visit() == [("alder", "added"), ("birch", "added"), ("cedar", "added")]
    return project


def test_only_the_changed_field_is_written(watched, shop):
    shop.pages["/"] = listing(**ABC | {"birch": "18.5"})
    assert watched.visit() == [("birch", "price", "20.00", "18.50")]
    assert watched.sql("SELECT price::VARCHAR FROM latest.shop WHERE name = 'birch'") == [
        ("18.50",)
    ]


def test_order_is_no_change(watched, shop):
    shop.pages["/"] = listing(cedar=30, alder=10, birch=20)
    assert watched.visit() == []
    shop.pages["/"] = listing(damson=40, cedar=30, alder=10, birch=20)
    assert watched.visit() == [("damson", "added")]


def test_an_unchanged_page_is_not_read_again(watched):
    assert watched.visit() == []
    steps = watched.sql("SELECT fast_pages, unchanged_pages FROM snapshots ORDER BY version")
    assert steps == [(1, 0), (0, 1)]


@pytest.mark.parametrize(
    "trouble",
    [
        Answer("Forbidden", 403),
        Answer("Not here", 404),
        page("<h1>Are you a robot?</h1><p>Please complete the captcha.</p>", "Robot check"),
        page("<h1>Page not found</h1><p>Sorry, we cannot find that page.</p>", "Not found"),
        page("<h1>Our story</h1><p>We have made kettles for years.</p>"),
    ],
    ids=["403", "404", "robot check", "soft 404", "another page"],
)
def test_a_failed_visit_is_visible_and_changes_nothing(watched, shop, trouble):
    shop.pages["/"] = trouble
    assert watched.visit(exit_code=1) == []
    assert "shop: failed, and changed no data" in watched.said
    shop.pages["/"] = listing(**ABC)
    assert watched.visit() == []
    statuses = watched.sql("SELECT status FROM snapshots ORDER BY observed_at")
    assert statuses == [("complete",), ("failed",), ("complete",)]
    assert watched.sql("SELECT count(*) FROM selector_sets") == [(1,)]


def test_an_incomplete_visit_removes_nothing(project, shop):
    project.declare_listing(f"{shop.url}/", paginate={"next": "a[rel=next]"})
    shop.pages |= {"/": listing(alder=1, birch=2, after=NEXT), "/2": listing(cedar=3)}
    project.visit()
    shop.pages |= {"/": listing(nut=9, alder=1, after=NEXT), "/2": listing(birch=2, cedar=3)}
    assert project.visit() == [("nut", "added")]
    shop.pages |= {"/": listing(nut=8, alder=1, after=NEXT), "/2": Answer("Oops", 500)}
    assert project.visit() == [("nut", "price", "9.00", "8.00")]
    assert "incomplete, so nothing is removed" in project.said
    assert len(project.records()) == 4


def test_a_removal_can_wait_for_confirmation(watched, shop):
    watched.declare_listing(f"{shop.url}/", confirm_removal=2)
    shop.pages["/"] = listing(alder=10, birch=20)
    assert watched.visit() == []
    assert "1 missing record kept" in watched.said
    assert watched.visit() == [("cedar", "removed")]


def test_tokens_that_differ_on_every_fetch_change_nothing(project, shop):
    tokens = itertools.count(10**15)

    def with_tokens(request):
        token = next(tokens)
        form = f'<input type="hidden" value="{token}"><script nonce="{token}"></script>'
        return listing(**ABC, after=form).replace('">alder', f'?sid={token:x}ab">alder')

    shop.pages["/"] = with_tokens
    fields = CARD_FIELDS | {"url": {"type": "url", "css": "a"}}
    project.declare_listing(f"{shop.url}/", fields=fields, key=["url"])
    assert (f"{shop.url}/item/alder", "added") in project.visit()
    assert project.visit() == []


def test_conflicting_duplicates_are_set_aside_and_not_removed(watched, shop):
    watched.declare_listing(f"{shop.url}/", f"{shop.url}/2")
    shop.pages["/2"] = listing(birch=99, damson=40)
    assert watched.visit() == [("damson", "added")]
    assert watched.sql("SELECT count(*) > 0 FROM rejections") == [(True,)]


def test_a_gone_page_removes_its_record_unless_all_are_gone(project, shop):
    shop.pages |= {"/a": product("Alder Kettle", 10), "/b": product("Birch Kettle", 20)}
    project.declare(urls=[f"{shop.url}/a", f"{shop.url}/b"], fields=CARD_FIELDS)
    project.visit()
    del shop.pages["/b"]
    assert project.visit() == [(f"{shop.url}/b", "removed")]
    del shop.pages["/a"]
    assert project.visit(exit_code=1) == []


def test_a_value_outside_its_bounds_leaves_the_old_one_standing(watched, shop):
    fields = CARD_FIELDS | {"price": CARD_FIELDS["price"] | {"gt": 0}}
    watched.declare_listing(f"{shop.url}/", fields=fields)
    shop.pages["/"] = listing(**ABC | {"birch": 0})
    assert watched.visit() == []
    assert watched.records()[1]["price"] == "20.00"


def test_a_redesign_is_repaired_once_and_shows_the_real_change(watched, shop):
    redesigned = listing(**ABC | {"cedar": 33}, card="tile")
    shop.pages["/"] = redesigned.replace('"name"', '"x1"').replace('"price"', '"x2"')
    assert watched.visit() == [("cedar", "price", "30.00", "33.00")]
    assert "repaired the selectors" in watched.said
    shop.pages["/"] = shop.pages["/"].replace("$33", "$31")
    assert watched.visit() == [("cedar", "price", "33.00", "31.00")]
    assert "repaired" not in watched.said


def test_last_known_values_outlast_a_page_that_failed(project, shop):
    shop.pages |= {"/a": product("Alder Kettle", 10), "/b": product("Birch Kettle", 20)}
    project.declare(urls=[f"{shop.url}/a", f"{shop.url}/b"], fields=CARD_FIELDS)
    project.visit()
    shop.pages["/b"] = Answer("Oops", 500)
    project.visit()
    shop.pages["/b"] = page('<div id="q">Birch Kettle</div><p>$4.99 delivery</p><b>$20</b>')
    assert project.visit() == []
    assert project.sql("SELECT count(*) > 0 FROM repairs") == [(True,)]


def test_context_fills_a_field_that_the_page_lacks(project, shop):
    shop.pages["/"] = listing(alder=10, birch=20)
    fields = CARD_FIELDS | {"country": "text"}
    context = {"country": "CA"}
    project.declare_listing(f"{shop.url}/", fields=fields, context=context, key=["country", "name"])
    project.visit()
    expected = {"name": "alder", "price": "10.00", "price_currency": "CAD", "country": "CA"}
    assert project.records()[0] == expected
    assert "not extracted" not in project.said


def test_a_card_that_loses_its_key_is_not_removed(watched, shop):
    shop.pages["/"] = listing(**ABC).replace(">birch</a>", "></a>")
    assert watched.visit() == []


def test_context_does_not_replace_a_value_that_was_not_read(project, shop):
    shop.pages["/"] = listing(**ABC)
    project.declare_listing(f"{shop.url}/", context={"price": "1"})
    project.visit()
    shop.pages["/"] = listing(**ABC | {"birch": "loading"})
    assert ("birch", "price", "20.00", "1.00") not in project.visit()


def test_a_damaged_page_in_the_archive_is_fetched_again(watched):
    [stored] = (watched.data / "archive" / "pages").glob("*/*")
    stored.write_bytes(b"")
    watched.declare_listing(watched.rows("records")[0]["url"], context={"edited": "yes"})
    assert watched.visit() == []
    assert watched.said.count("was damaged") == 1
    assert watched.visit() == []
    assert "damaged" not in watched.said
