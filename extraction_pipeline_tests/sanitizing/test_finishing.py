from itertools import permutations

from extraction_pipeline.common.records import Evidence, Record
from extraction_pipeline.sanitizing import finish_records, record_key
from extraction_pipeline.sources import schema_of

PAGE = "https://shop.example/kettles"
FIELDS = {
    "name": "text",
    "size": "text",
    "price": {"type": "price", "gt": 0},
    "stock": {"type": "integer", "required": True},
}
SCHEMA = schema_of(FIELDS, many=True, key=["name"])


def record(name, url=PAGE, **values):
    values = {"name": name, "stock": 1} | values
    return Record(url, values, {field: Evidence("selectors") for field in values})


def test_the_key_ignores_case_and_spacing():
    assert record_key(SCHEMA, record("Steel  KETTLE")) == "steel kettle"


def test_without_a_key_the_clean_page_address_is_the_key():
    page = record("A", f"{PAGE}?variant=2&utm_source=mail&sid=f00d")
    assert record_key(schema_of(FIELDS), page) == f"{PAGE}?variant=2"


def test_the_parts_of_a_key_cannot_run_together():
    schema = schema_of(FIELDS, many=True, key=["name", "size"])
    assert record_key(schema, record("Mug", size="L")) == "mug | l"
    assert record_key(schema, record("a | b", size="c")) != record_key(
        schema, record("a", size="b | c")
    )
    assert record_key(schema, record("Mug")) is None


def test_variants_are_records_of_their_own_and_a_plain_product_still_has_a_key():
    records = [
        Record(PAGE, {"name": "Mug", "url": PAGE, "variant": size}) for size in ("S", "L", None)
    ]
    finished = finish_records(schema_of("product", variants=True), records)
    assert [item.key for item in finished.records] == [f"{PAGE} | s", f"{PAGE} | l", PAGE]


def test_a_value_outside_its_bounds_goes_with_its_currency_and_evidence():
    finished = finish_records(SCHEMA, [record("A", price="0.00", price_currency="EUR")])
    [kept], [rejection] = finished.records, finished.rejections
    assert kept.values.keys() == kept.evidence.keys() == {"name", "stock"}
    assert (rejection.url, rejection.path, rejection.reason) == (
        PAGE,
        "price",
        "must be greater than 0",
    )


def test_a_refused_record_is_held_so_that_it_is_not_removed():
    finished = finish_records(SCHEMA, [record("A", stock=None), record("B", stock=0), record(None)])
    assert ([item.key for item in finished.records], finished.held_keys) == (["b"], {"a"})
    assert len(finished.rejections) == 2
    assert ["`key`" in each.reason for each in finished.rejections] == [False, True]
    assert finished.unkeyed == [record(None).values]


def test_one_good_copy_of_a_record_is_enough():
    finished = finish_records(SCHEMA, [record("A", stock=None), record("A")])
    assert (len(finished.records), finished.held_keys) == (1, set())


def test_an_item_shown_several_times_is_one_record_in_any_order():
    copies = [
        record("Mug", price=None, price_currency=None, size="L"),
        record("MUG", price="5.00", price_currency="$"),
        record("mug", price="5.00", price_currency="CAD"),
    ]
    whole = {"name": "MUG", "stock": 1, "size": "L", "price": "5.00", "price_currency": "CAD"}
    for order in permutations(copies):
        finished = finish_records(SCHEMA, list(order))
        assert ([item.values for item in finished.records], finished.rejections) == ([whole], [])


def test_a_merged_value_remembers_its_own_page():
    [merged] = finish_records(SCHEMA, [record("A"), record("A", f"{PAGE}/2", size="L")]).records
    assert (merged.url, merged.evidence["size"].url) == (PAGE, f"{PAGE}/2")


def test_conflicting_duplicates_are_set_aside_and_reported():
    records = [record("A", price="5.00"), record("B"), record("A", price="6.00")]
    finished = finish_records(SCHEMA, records)
    assert ([item.key for item in finished.records], finished.held_keys) == (["b"], {"a"})
    assert "`price` (5.00 and 6.00)" in finished.rejections[0].reason
