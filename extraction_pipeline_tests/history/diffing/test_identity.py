"""Addresses that change while the record stays the same."""

import pytest

from extraction_pipeline_tests.history.shop import causes, day, item, log, schema, table, visit

BY_URL = schema(key=("url",), url="url", sku="text")
BY_NAME = schema(url="url")
SITE = "https://shop.example"


def load(warehouse, *days, declared=BY_URL, **details):
    for number, links in enumerate(days, 1):
        records = [
            item(
                name, key=SITE + path if declared is BY_URL else name, url=SITE + path, **dict(more)
            )
            for name, path, *more in links
        ]
        warehouse.commit(visit(number, records, declared, merges_addresses=True, **details))


@pytest.mark.parametrize("declared", [BY_URL, BY_NAME])
@pytest.mark.parametrize("form", ["/{id}?zq={token}", "/job?no={id}&zq={token}{id}&x={token}"])
def test_a_parameter_that_changes_daily_changes_nothing(warehouse, form, declared):
    def links(token):
        return [(name, form.format(id=n, token=token)) for n, name in enumerate("ABC")]

    load(warehouse, *map(links, "pqr"), declared=declared)
    assert log(warehouse) == []
    key = next(warehouse.changes("shop"))["key"]
    assert warehouse.explain("shop", key)[0]["confirmed_at"] == day(3)


def test_real_changes_show_through_a_changing_parameter(warehouse):
    load(
        warehouse,
        [("A", "/j?no=1&t=a"), ("A", "/j?no=2&t=b"), ("B", "/j?no=3&t=c"), ("C", "/j?no=4&t=d")],
        [("A", "/j?no=1&t=e"), ("A", "/j?no=5&t=f"), ("B", "/j?no=3&t=g"), ("D", "/j?no=4&t=h")],
    )
    assert [(key.removeprefix(SITE), kind) for key, kind, *_ in log(warehouse)] == [
        ("/j?no=2&t=b", "removed"),
        ("/j?no=4&t=d", "changed"),
        ("/j?no=5&t=f", "added"),
    ]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([("A", "/j?no=1"), ("B", "/j?no=2")], [("A", "/j?no=3"), ("B", "/j?no=2")]),
        ([("A", "/a?variant=1")], [("A", "/a?variant=2")]),
        ([("A", "/p?sid=A100")], [("B", "/p?sid=B200")]),
        ([("A", "/x/a", ("sku", "1"))], [("A", "/y/a", ("sku", "2"))]),
    ],
)
def test_another_item_is_not_taken_for_the_one_that_left(warehouse, before, after):
    load(warehouse, before, after)
    assert sorted(kind for _, kind, *_ in log(warehouse)) == ["added", "removed"]


@pytest.mark.parametrize(
    ("stored", "read"), [("/a?gh_src=x", "/a"), ("/a", "/a?sid=A1"), ("/a", "/a/ref=A100")]
)
def test_a_key_that_an_earlier_release_spelt_otherwise_is_no_change(warehouse, stored, read):
    load(warehouse, [("A", stored)], [("A", read)], [("A", read, ("price", "5.00"))])
    assert causes(warehouse) == [(SITE + stored, "changed", "price", "site")]


def test_nor_is_it_another_record_if_its_name_is_now_read_whole(warehouse):
    load(warehouse, [("Steel Ket…", "/a?gh_src=x")], [("Steel Kettle", "/a")])
    assert [change[1:3] for change in log(warehouse)] == [("changed", "name")]


@pytest.mark.parametrize(("path", "more"), [("/sale/a", ()), ("/new-slug", [("sku", "S1")])])
def test_a_product_that_moves_keeps_its_history(warehouse, path, more):
    moved = [("A", path, *more)]
    load(warehouse, [("A", "/kettles/a", *more)], moved, moved)
    assert causes(warehouse) == [(f"{SITE}/kettles/a", "changed", "url", "site")]
    assert table(warehouse)[0]["url"] == SITE + path
