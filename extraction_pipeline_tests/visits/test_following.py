import json
from datetime import timedelta

import pytest

from extraction_pipeline.visits.following import watched_rows
from extraction_pipeline.visits.stages import pages as pages_stage
from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.projects import listing, product


def detail(name, colour):
    return product(name, 5, f'<dl><dt>Colour</dt><dd class="colour">{colour}</dd></dl>')


@pytest.fixture
def followed(project, shop):
    shop.pages |= {
        "/": listing(alder=10, birch=20, cedar=30),
        "/item/alder": detail("alder", "Red"),
        "/item/birch": detail("birch", "Blue"),
        "/item/cedar": detail("cedar", "Green"),
    }
    examples = [
        {"url": f"{shop.url}/", "values": {"name": name, "url": f"/item/{name}"}}
        for name in ("alder", "birch")
    ]
    taught = {"url": f"{shop.url}/item/birch", "values": {"colour": "Blue"}}
    project.declare_listing(
        f"{shop.url}/",
        fields={"name": "text", "url": "url"},
        examples=examples,
        follow={"fields": {"colour": "text"}, "examples": [taught]},
    )
    project.visit()
    return project


def test_detail_fields_join_the_listed_record_on_the_first_visit(followed):
    colours = {record["name"]: record["colour"] for record in followed.records()}
    assert colours == {"alder": "Red", "birch": "Blue", "cedar": "Green"}


def test_a_failed_detail_page_keeps_its_values(followed, shop):
    shop.pages |= {"/item/alder": Answer("Oops", 500), "/item/birch": detail("birch", "Pink")}
    assert followed.visit() == [("birch", "colour", "Blue", "Pink")]
    assert "/item/alder" in followed.said


def test_explain_names_the_page_behind_each_value(followed, shop):
    pages = {row["field"]: row["url"] for row in followed.rows("explain", "shop", "cedar")}
    assert (pages["name"], pages["colour"]) == (f"{shop.url}/", f"{shop.url}/item/cedar")


def offer(name, price, sku):
    facts = {"@type": "Product", "name": f"The {name}", "sku": sku}
    facts["offers"] = {"price": price, "priceCurrency": "USD", "availability": "InStock"}
    markup = f'<script type="application/ld+json">{json.dumps(facts)}</script>'
    return product(f"The {name}", price, markup)


def test_with_a_preset_on_both_the_detail_page_fills_what_the_card_lacks(project, shop):
    shop.pages |= {"/": listing(alder=10, birch=20), "/item/alder": offer("alder", 10, "A-1")}
    shop.pages["/item/birch"] = offer("birch", 22, "B-2")
    project.declare(
        urls=f"{shop.url}/", records="many", preset="product", follow={"preset": "product"}
    )
    project.visit()
    found = [[each[n] for n in ("name", "price", "sku", "in_stock")] for each in project.records()]
    assert found == [["alder", "10.00", "A-1", True], ["birch", "20.00", "B-2", True]]
    shop.pages["/item/alder"] = Answer("Oops", 500)
    assert project.visit() == []


def declare_following(project, shop, **options):
    shop.pages |= {f"/item/{name}": detail(name, "Red") for name in ("alder", "birch", "cedar")}
    fields = {"name": {"css": ".name"}, "url": {"type": "url", "css": ".name::attr(href)"}}
    follow = {"fields": {"colour": {"css": ".colour"}}, **options}
    project.declare_listing(f"{shop.url}/", fields=fields, follow=follow)


def opened(project, shop):
    """Visit, and return the changes and the names of the detail pages that were requested."""
    shop.requests.clear()
    changes = project.visit()
    return changes, sorted(r.path[6:] for r in shop.visits if r.path.startswith("/item/"))


def test_only_new_opens_a_page_until_it_has_been_read(project, shop):
    declare_following(project, shop, only_new=True)
    shop.pages |= {"/": listing(alder=10, birch=20), "/item/birch": Answer(status=500)}
    assert opened(project, shop)[1] == ["alder", "birch"]
    shop.pages |= {"/": listing(alder=10, birch=20, cedar=30), "/item/birch": detail("b", "Blue")}
    changes = [("birch", "colour", None, "Blue"), ("cedar", "added")]
    assert opened(project, shop) == (changes, ["birch", "cedar"])
    assert opened(project, shop) == ([], [])
    assert [record["colour"] for record in project.records()] == ["Red", "Blue", "Red"]


def test_a_row_is_checked_for_some_days_after_it_scrolls_out(project, shop, monkeypatch):
    declare_following(project, shop, days=7)
    shop.pages["/"] = listing(birch=20, alder=10)
    project.visit()
    shop.pages["/"] = listing(cedar=30, birch=20)
    assert opened(project, shop) == ([("cedar", "added")], ["alder", "birch", "cedar"])
    shop.pages["/item/alder"] = detail("alder", "Pink")
    assert opened(project, shop)[0] == [("alder", "colour", "Red", "Pink")]

    def a_week_later(*arguments):
        return watched_rows(*arguments[:-1], arguments[-1] + timedelta(days=7))

    monkeypatch.setattr(pages_stage, "watched_rows", a_week_later)
    assert opened(project, shop) == ([], ["birch", "cedar"])
    assert [record["colour"] for record in project.records()] == ["Pink", "Red", "Red"]
