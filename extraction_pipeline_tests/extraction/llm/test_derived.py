import pytest

from extraction_pipeline.sources import schema_of
from extraction_pipeline_tests.extraction.llm.pages import cards, kettle, page, reasons

FIELDS = {
    "name": {"required": True},
    "summary": {"judgement": True},
    "in_stock": "boolean",
    "room": {"type": "choice", "choices": ["kitchen", "office"]},
}
SCHEMA = schema_of(FIELDS)
ABOUT = "<p>Boils a litre in a minute.</p><p>Add to cart</p>"


def says(name, value, quote=""):
    return {"name": "Steel Kettle", name: value, f"{name} evidence": quote}


def test_a_judgement_need_not_be_on_the_page_and_cites_what_is(read):
    reply = says("summary", "A fast kettle", "boils a litre ... minute")
    [record] = read(kettle(more=ABOUT), SCHEMA, reply).records
    assert record.values["summary"] == "A fast kettle"
    assert record.evidence["summary"].snippet == "Boils a litre"
    assert record.evidence["summary"].note.startswith("derived")


@pytest.mark.parametrize(
    ("quote", "reason"),
    [("Plenty left", "evidence is not on the page"), ("Sold out", "evidence says the opposite")],
)
def test_a_verdict_on_false_evidence_is_rejected(read, quote, reason):
    reading = read(kettle("Sold out"), SCHEMA, says("in_stock", "yes", quote))
    assert "in_stock" not in reading.records[0].values
    assert reason in reasons(reading)[0]


def test_unknown_is_neither_a_value_nor_an_absence(read):
    reading = read(kettle(), SCHEMA, says("in_stock", "unknown"))
    assert reading.records[0].values == {"name": "Steel Kettle"}
    assert not reading.rejections


def test_stock_changes_though_its_old_evidence_is_still_there(read):
    before = read(kettle(more=ABOUT), SCHEMA, says("in_stock", "yes", "Add to cart")).records
    reply = says("in_stock", "no", "Sold out")
    after = read(kettle("Sold out", ABOUT), SCHEMA, reply, before).records
    assert (before[0].values["in_stock"], after[0].values["in_stock"]) == (True, False)


def test_a_record_cannot_cite_its_neighbour(read):
    document = cards(("Ash", "In stock"), ("Birch", "Ask us"), ("Cedar", "In stock"))
    names = ("Ash", "Birch", "Cedar")
    reply = [{**says("in_stock", "yes", "In stock"), "name": name} for name in names]
    reading = read(document, schema_of(FIELDS, many=True, key=["name"]), reply)
    assert [record.values.get("in_stock") for record in reading.records] == [True, None, True]


def test_judgements_do_not_vouch_for_an_invented_record(read):
    schema = schema_of({**FIELDS, "name": "text"})
    assert read(page("<p>About us</p>"), schema, says("summary", "A kettle")).records == []
