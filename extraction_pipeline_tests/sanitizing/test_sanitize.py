import json
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extraction_pipeline import ExtractionError, sanitize
from extraction_pipeline.common.values import Locale
from extraction_pipeline.sanitizing import sanitize_canonical, sanitize_records
from extraction_pipeline.sources import schema_of

OFFER = {"price": {"type": "price", "required": True, "gt": 0}, "stock": "integer"}
FIELDS = {
    "name": {"required": True},
    "rating": "number",
    "since": "date",
    "sizes": {"type": "integer", "many": True},
    "maker": {"type": "object", "fields": {"name": {"required": True}, "site": "url"}},
    "offers": {"type": "object", "many": True, "fields": OFFER},
}


def paths(result):
    return [rejection.path for rejection in result.rejections]


def test_values_come_back_as_python_values():
    raw = {"name": " Kettle ", "since": "3 May 2024", "offers": [{"price": "24,90 €"}]}
    offers = [{"price": Decimal("24.90"), "price_currency": "EUR"}]
    assert sanitize(FIELDS, raw) == (
        {"name": "Kettle", "since": date(2024, 5, 3), "offers": offers},
        [],
    )


def test_an_invalid_optional_field_is_dropped_with_its_reason():
    data, [rejection] = sanitize(FIELDS, {"name": "Kettle", "rating": "N/A"})
    assert data == {"name": "Kettle"}
    assert (rejection.path, rejection.value, rejection.reason) == (
        "rating",
        "N/A",
        "is not a number",
    )


def test_a_fault_costs_the_smallest_part_that_can_go():
    raw = {
        "name": "Kettle",
        "sizes": [1, "big", 3],
        "maker": {"site": "https://maker.example"},
        "offers": [{"price": 5, "stock": "lots"}, {"price": 0}, {"stock": 1}, {"price": 7}],
    }
    result = sanitize(FIELDS, raw)
    assert result.data["sizes"] == [1, 3]
    assert "maker" not in result.data
    assert [offer["price"] for offer in result.data["offers"]] == [5, 7]
    assert paths(result) == ["sizes[1]", "maker", "offers[0].stock", "offers[1]", "offers[2]"]


@pytest.mark.parametrize("raw", [{}, {"name": None}, {"name": " "}, {"name": {"a": 1}}])
def test_a_missing_required_field_at_the_root_fails(raw):
    with pytest.raises(ExtractionError, match="`name`"):
        sanitize(FIELDS, raw)


def test_in_a_list_of_records_the_others_stay():
    result = sanitize(FIELDS, [{"name": "A"}, {"rating": 4}, "B", {"name": "C"}])
    assert (result.data, paths(result)) == ([{"name": "A"}, {"name": "C"}], ["[1]", "[2]"])


def test_null_is_absent_but_a_list_of_only_faults_is_not_extracted():
    data = sanitize(FIELDS, {"name": "A", "rating": None, "sizes": ["?"], "offers": []}).data
    assert data == {"name": "A", "rating": None, "offers": []}


def test_a_lone_value_and_a_list_of_one_stand_for_each_other():
    assert sanitize(FIELDS, {"name": ["A"], "sizes": 2}).data == {"name": "A", "sizes": [2]}


def test_an_undeclared_field_is_reported():
    assert paths(sanitize(FIELDS, {"name": "A", "colour": "red"})) == ["colour"]


def test_a_currency_beside_a_price_settles_its_sign_but_may_not_contradict_it():
    fields = {"price": "price"}
    assert (
        sanitize(fields, {"price": "$5", "price_currency": "cad"}).data["price_currency"] == "CAD"
    )
    assert sanitize(fields, {"price": "5 €", "price_currency": "USD"}).data == {}


def test_language_and_address_guide_the_reading():
    fields, raw = {"weight": "number", "url": "url"}, {"weight": "1.250", "url": "/k"}
    assert sanitize(fields, raw).data == {"weight": 1.25}
    german = sanitize(fields, raw, language="de", url="https://shop.example/a").data
    assert german == {"weight": 1250, "url": "https://shop.example/k"}


def test_canonical_values_are_not_parsed_again():
    values = {"price": "1.015", "price_currency": "EUR"}
    data = sanitize_canonical(schema_of({"price": "price"}), values, "").data
    assert data == {"price": Decimal("1.015"), "price_currency": "EUR"}


def test_cards_keep_their_own_prices():
    raw = [{"price": "$5"}, {"price": None}, {"price": 5}]
    records, rejections = sanitize_records(schema_of({"price": "price"}), raw, Locale(), "page")
    assert ([record["price"] for record in records], rejections) == (["5.00", None, "5.00"], [])


SEEDED = settings(derandomize=True, max_examples=150, deadline=None)
NAMES = st.sampled_from([*FIELDS, *OFFER, "site", "price_currency"])
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=4),
    max_leaves=12,
)
OFFERS = st.lists(st.fixed_dictionaries({"price": st.integers(1, 10**6)}), min_size=1, max_size=5)


@SEEDED
@given(st.dictionaries(NAMES, ANYTHING))
def test_what_survives_is_valid_and_nothing_goes_unreported(raw):
    raw["name"] = "Kettle"
    result = sanitize(FIELDS, raw)
    assert sanitize(FIELDS, result.data) == (result.data, [])
    lost = {name for name, value in raw.items() if str(value).strip() and value is not None}
    assert lost - result.data.keys() <= set(paths(result))


@SEEDED
@given(OFFERS, st.integers(0, 5), ANYTHING.filter(lambda junk: not isinstance(junk, dict)))
def test_a_bad_item_never_harms_its_neighbours(offers, position, junk):
    clean = sanitize(FIELDS, {"name": "A", "offers": offers})
    spoilt = sanitize(
        FIELDS, {"name": "A", "offers": [*offers[:position], junk, *offers[position:]]}
    )
    assert (spoilt.data, len(spoilt.rejections)) == (clean.data, 1)


@SEEDED
@given(OFFERS, st.data())
def test_json_cut_anywhere_gives_a_true_beginning_and_says_so(offers, data):
    text = json.dumps({"name": "A", "offers": offers})
    result = sanitize(FIELDS, text[: data.draw(st.integers(len('{"name": "A"'), len(text) - 1))])
    prices = [offer["price"] for offer in result.data.get("offers") or []]
    assert prices == [offer["price"] for offer in offers][: len(prices)]
    assert "cut short" in result.rejections[0].reason
