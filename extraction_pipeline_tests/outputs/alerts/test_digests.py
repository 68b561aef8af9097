import pytest

from extraction_pipeline.outputs.alerts.digest import MAX_LENGTH
from extraction_pipeline_tests.outputs.alerts.watched import DEFINITION, PAGE, REPAIR, kettle


def test_one_digest_tells_all_that_a_visit_matched(shop, hook):
    shop.visit(kettle("24.90"), kettle("39.00", "g", name="Glass", in_stock=False))
    assert hook.received == []
    warnings = shop.visit(
        kettle("19.90"),
        kettle("39.00", "g", name="Glass", in_stock=True),
        kettle("9.00", "c", name="Cup"),
    )
    assert warnings == []
    assert hook.titles == ["shop: price fell by 10%, back in stock, new record"]
    assert hook.last.split("\n\n")[:-1] == [
        f"price fell by 10%\n• Kettle: price 24.90 EUR → 19.90 EUR (−20.1%)\n  {PAGE}",
        f"back in stock\n• Glass: 39.00 EUR\n  {PAGE}",
        f"new record\n• Cup: 9.00 EUR\n  {PAGE}",
    ]


@pytest.mark.parametrize(
    ("rule", "field", "histories"),
    [
        (
            "price fell by 10%",
            "price",
            {
                ("24.90", "22.41"): True,
                ("24.90", "22.42"): False,
                ("24.90", "30.00"): False,
                ("24.90", None): False,
                (None, "1.00"): False,
                ("0.00", "-1.00"): False,
                ("24.90", None, "12.00"): True,
                ("24.90", None, "24.90"): False,
            },
        ),
        ("rating rose by 0.2", "rating", {(4.1, 4.3): True, (4.1, 4.2): False, (4, 3): False}),
        ("rating fell", "rating", {(4.1, 4.09): True, (4.1, None, 4.1): False}),
        (
            "price fell below 20",
            "price",
            {("20.00", "19.99"): True, ("21.00", "20.00"): False, ("19.00", "18.00"): False},
        ),
        ("rating rose above 4", "rating", {(4, 4.5): True, (4.2, 4.5): False}),
        (
            "back in stock",
            "in_stock",
            {
                (False, True): True,
                (True, False): False,
                (None, True): False,
                (False, None, True): True,
                (True, None, True): False,
            },
        ),
        ("out of stock", "in_stock", {(True, False): True, (True, None): False}),
        ("in_stock became true", "in_stock", {(None, True): True, (True, False): False}),
        ("colour became Red", "colour", {("blue", "red"): True, ("red", "blue"): False}),
        ("colour changed", "colour", {("a", "b"): True, ("a", None): True, ("a", "a"): False}),
    ],
)
def test_a_rule_matches_what_it_says_and_no_more(shop, hook, rule, field, histories):
    shop.alert(hook.address, rule)
    padded = [(values[0], *values)[-3:] for values in histories]
    for step in zip(*padded, strict=True):
        hook.received.clear()
        shop.visit(*(kettle(sku=f"{n}", name=f"K{n}", **{field: v}) for n, v in enumerate(step)))
    told = [f"• K{number}:" in hook.last for number in range(len(histories))]
    assert dict(zip(histories, told, strict=True)) == histories


def test_a_price_in_another_currency_has_not_fallen(shop, hook):
    shop.alert(hook.address, "price fell by 10%", "price changed")
    shop.visit(kettle("1000.00", price_currency="SEK"))
    shop.visit(kettle("90.00"))
    assert hook.titles == ["shop: price changed"]
    assert "price 1000.00 SEK → 90.00 EUR\n" in hook.last


def test_a_change_of_currency_is_seen_across_a_time_with_no_price(shop, hook):
    for record in kettle("1000.00", price_currency="SEK"), kettle(None), kettle("90.00"):
        shop.visit(record)
    assert hook.received == []


def test_a_price_that_leaves_with_its_currency_is_one_change(shop, hook):
    shop.alert(hook.address, "any change")
    shop.visit(kettle())
    shop.visit(kettle(None))
    assert hook.titles == ["shop: any change"]


def test_a_removed_record_keeps_its_name(shop, hook):
    shop.alert(hook.address, "removed record")
    shop.visit(kettle(), kettle("9.00", "c", name="Cup"))
    shop.visit(kettle())
    assert hook.last.startswith("removed record\n• Cup: 9.00 EUR")


def test_records_that_an_incomplete_first_visit_missed_are_not_new(shop, hook):
    shop.visit(kettle(), status="incomplete")
    shop.visit(kettle(), kettle(sku="missed"))
    assert hook.received == []
    shop.visit(kettle(sku="new"), status="incomplete")
    assert hook.titles == ["shop: new record"]


def test_an_edit_of_the_definition_is_no_news(shop, hook):
    shop.visit(kettle())
    edited = DEFINITION.replace("price: price", "price: {type: price, css: .sale}")
    shop.alert(hook.address, definition=edited)
    shop.visit(kettle("50.00"))
    assert hook.received == []


def test_a_fall_that_a_repair_may_have_caused_is_told_only_as_doubtful(shop, hook):
    shop.visit(kettle())
    shop.visit(kettle("50.00"), repairs=[REPAIR])
    assert hook.titles == ["shop: repaired, differs after the repair, so check the page"]
    assert "• price: it vanished" in hook.last
    assert "100.00 EUR → 50.00 EUR" in hook.last
    shop.alert(hook.address, "price fell")
    shop.visit(kettle("5.00"), repairs=[REPAIR])
    assert len(hook.received) == 1


def test_a_fall_among_values_that_a_repair_found_again_is_a_fall(shop, hook):
    others = [kettle(sku=sku) for sku in "abc"]
    shop.visit(kettle(), *others)
    shop.visit(kettle("50.00"), *others, repairs=[REPAIR])
    assert hook.titles == ["shop: price fell by 10%, repaired"]


def test_a_long_digest_keeps_the_largest_changes_and_counts_the_rest(shop, hook):
    name = "A very long name " * 100
    shop.visit(*(kettle("5000.00", f"{n}", name=name) for n in range(1200)))
    shop.visit(*(kettle(f"{2000 - n}.00", f"{n}", name=name) for n in range(1500)))
    assert hook.titles == ["shop: price fell by 10% (1,200), new record (300)"]
    assert len(hook.last) <= MAX_LENGTH
    fallen = [line for line in hook.last.split("\n\n")[0].splitlines() if line.startswith("•")]
    assert "→ 801.00 EUR" in fallen[0]
    assert fallen[-1] == f"• and {1200 - len(fallen) + 1:,} more"
