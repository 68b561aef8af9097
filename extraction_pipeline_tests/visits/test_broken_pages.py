"""A server that fails while writing a page sends half of it, under status 200."""

import re

import pytest

from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.projects import CARD_FIELDS, listing, product

WHOLE = listing(alder=10, birch=20, cedar=30)
TWO_OF_THREE = WHOLE[: WHOLE.rindex("<li")]


def watch(project, shop, first):
    shop.pages["/"] = first
    project.declare_listing(f"{shop.url}/")
    project.visit()


@pytest.mark.parametrize(
    "broken",
    [TWO_OF_THREE, TWO_OF_THREE + "<b>Fatal error</b>: out of memory", WHOLE[: WHOLE.index("0</")]],
    ids=["between records", "with an error", "inside a price"],
)
def test_a_listing_that_breaks_off_changes_nothing(project, shop, broken):
    watch(project, shop, WHOLE)
    for answer in (broken, Answer(status=500), broken):
        shop.pages["/"] = answer
        assert project.visit(exit_code=1) == []
    assert "breaks off before its usual" in project.said
    shop.pages["/"] = WHOLE
    assert project.visit() == []


def test_half_a_price_is_not_stored_while_other_pages_go_on(project, shop):
    shop.pages |= {"/a": product("Alder", 129), "/b": product("Birch", 20)}
    project.declare(urls=[f"{shop.url}/a", f"{shop.url}/b"], fields=CARD_FIELDS)
    project.visit()
    shop.pages["/a"] = shop.pages["/a"].partition("9</p>")[0]
    for old, new in (("20.00", "21.00"), ("21.00", "22.00")):
        shop.pages["/b"] = product("Birch", new)
        assert project.visit() == [(f"{shop.url}/b", "price", old, new)]


def test_a_page_that_never_had_an_end_is_read(project, shop):
    watch(project, shop, WHOLE.partition("</ul>")[0])
    shop.pages["/"] = TWO_OF_THREE
    assert project.visit() == [("cedar", "removed")]


def test_a_minifier_may_drop_the_optional_tags(project, shop):
    watch(project, shop, WHOLE)
    shop.pages["/"] = re.sub("</(li|body|html)>", "", listing(alder=10, birch=20))
    assert project.visit() == [("cedar", "removed")]
