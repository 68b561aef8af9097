from extraction_pipeline.common.records import PackedRecords, Reading, Record
from extraction_pipeline.extraction import combine
from extraction_pipeline.extraction.combining import withhold
from extraction_pipeline.sources import schema_of


def reading(*records, whole=True):
    return Reading("page", [Record("page", values) for values in records], whole)


def test_a_variant_never_takes_the_page_s_one_price():
    variants = reading({"variant": "S", "price": "10.00"}, {"variant": "L"})
    once = reading({"price": "10.00", "brand": "Acme"})
    combined = combine(schema_of("product", variants=True), variants, once)
    assert combined.records[1].values == {"variant": "L", "brand": "Acme"}


def test_a_reading_that_lacks_the_other_s_records_is_not_whole():
    schema = schema_of({"name": "text"}, many=True)
    partial = reading({"name": "alder"}, {"name": "birch"}, whole=False)
    assert not combine(schema, partial, reading({"name": "alder"})).whole
    assert combine(schema, partial, reading({"name": "alder"}, {"name": "birch"})).whole


def test_a_field_is_withheld_from_packed_records_too():
    long = reading({"name": "alder", "size": "S"})
    long.records = PackedRecords.of(long.records).as_list()
    withhold(schema_of({"name": "text", "size": "text"}), long, "size", "it is in doubt")
    assert [record.values for record in long.records] == [{"name": "alder"}]
