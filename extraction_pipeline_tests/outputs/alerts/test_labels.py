import pytest

from extraction_pipeline.common.records import Record
from extraction_pipeline.history import Warehouse
from extraction_pipeline.outputs.formatting import format_percent, web_link
from extraction_pipeline.outputs.labels import label_record, label_records
from extraction_pipeline_tests.outputs.alerts.watched import PAGE


def test_a_record_is_called_by_its_most_telling_text_and_linked_to_its_own_page(shop):
    shop.write(f"urls: {PAGE}\nfields: {{sku: text, Product name: text, variant: text, url: url}}")
    records = {
        "a": {"sku": "A-1", "Product name": "Pot\u202e\n2 l", "variant": "red", "url": PAGE + "/a"},
        "b": {"sku": "B-1"},
        "c": {},
    }
    shop.commit(*(Record(PAGE, values, key=key) for key, values in records.items()))
    keys = [("shop", key) for key in records]
    labels = label_records(Warehouse(shop.settings), keys, {"shop": shop.source.table.fields})
    shown = [labels[key][:2] for key in keys]
    assert shown == [("Pot 2 l (red)", PAGE + "/a"), ("B-1", PAGE), ("c", PAGE)]


@pytest.mark.parametrize(
    "address",
    ["javascript:a()", "pages/a.html", "https://me:pw@shop.example/", PAGE + "?key=${KEY}", None],
)
def test_only_an_address_that_a_reader_can_open_is_a_link(address):
    assert web_link(address) == ""


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [(10, 8, "−20%"), ("1.00", "30.00", "+2,900%"), (-4, -2, "+50%"), (0, 5, ""), (None, 5, "")],
)
def test_a_percentage_has_the_sign_of_the_move(old, new, shown):
    assert format_percent(old, new) == shown


@pytest.mark.parametrize(
    ("field", "is_own"),
    [("link", True), ("Product URL", True), ("href", True), ("image_url", False)],
)
def test_a_record_links_to_its_own_address_under_any_usual_name(field, is_own):
    row = {"key": "a", "page": PAGE, "record": {field: PAGE + "/a"}}
    assert label_record(row, {}).link == (PAGE + "/a" if is_own else PAGE)


def test_a_long_name_keeps_its_end():
    name = label_record({"key": "kettle " * 50 + "red", "page": PAGE, "record": {}}, {}).name
    assert len(name) <= 100
    assert name.startswith("kettle kettle") and name.endswith("kettle red") and "…" in name
