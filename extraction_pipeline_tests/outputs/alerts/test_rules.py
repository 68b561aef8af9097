import pytest
from pydantic import ValidationError

from extraction_pipeline.errors import DeclarationError
from extraction_pipeline.sources import schema_of
from extraction_pipeline.sources.alert_rules import AlertOptions, resolve_rules

FIELDS = {
    "name": "text",
    "price": "price",
    "Unit price": "decimal",
    "on_sale": "boolean",
    "sizes": {"type": "integer", "many": True},
    "state": {"type": "choice", "choices": ["Open", "Sold"]},
}


def rules(when, fields=FIELDS):
    return resolve_rules(AlertOptions(to="${HOOK}", when=when), schema_of(fields).fields)


@pytest.mark.parametrize(
    ("typed", "meaning"),
    [
        ("price fell by 10%", ("fell", "price", "10", True)),
        ("Price  drops\u00a012.5 %", ("fell", "price", "12.5", True)),
        ("price rose by 5", ("rose", "price", "5", False)),
        ("price fell", ("fell", "price", "0", False)),
        ("unit price fell below -0.5", ("below", "Unit price", "-0.5", False)),
        ("price rises above 20", ("above", "price", "20", False)),
        ("sizes changed", ("changed", "sizes", "", False)),
        ("on_sale became Yes", ("became", "on_sale", "true", False)),
        ("state became 'sold'", ("became", "state", "Sold", False)),
        ("New records", ("added", None, "", False)),
    ],
)
def test_rules_are_read_as_people_type_them(typed, meaning):
    (rule,) = rules(typed)
    assert (rule.event, rule.field, rule.value, rule.percent) == meaning


@pytest.mark.parametrize(
    ("typed", "mend"),
    [
        ("back on stock", "Write `back in stock`"),
        ("cheaper", "FIELD fell by 10%"),
        ("price fell by $5", "no currency"),
        ("price fell by -5", "positive"),
        ("price fell below 10%", "a plain number"),
        ("price fell below 1,299", "as in 1299.50"),
        ("stale, failing", "Give each rule a line"),
        ([{"price": "fell by 10%"}], "no colon"),
        ([], "empty list"),
        ("a " * 5000, "at most 300"),
    ],
)
def test_a_phrase_that_is_no_rule_is_refused_with_the_mend(typed, mend):
    with pytest.raises(ValidationError, match=mend):
        rules(typed)


@pytest.mark.parametrize(
    ("typed", "mend"),
    [
        ("prise fell by 10%", "Did you mean `price`"),
        ("name fell by 10%", "`name` is text"),
        ("sizes rose", "`sizes` is a list"),
        ("back in stock", "in_stock: boolean"),
        ("state became sould", "Did you mean `sold`"),
        ("price became 5", "Use `price changed`"),
    ],
)
def test_a_rule_that_does_not_fit_the_table_is_refused_with_its_place(typed, mend):
    with pytest.raises(DeclarationError, match=mend) as caught:
        rules(["stale", typed])
    assert caught.value.place == ("alerts", "when", 1)


@pytest.mark.parametrize(
    ("fields", "watched"),
    [
        ("product", ["price fell by 10%", "back in stock"]),
        ({"price": "number"}, ["price fell by 10%"]),
        ({"rent": "price"}, ["rent fell by 10%"]),
        ({"title": "text"}, ["any change"]),
    ],
)
def test_the_default_rules_fit_the_fields(fields, watched):
    always = ["new record", "repaired", "stale", "failing"]
    assert [rule.text for rule in rules(None, fields)] == watched + always


def test_an_address_must_be_a_url_or_a_variable():
    with pytest.raises(ValidationError, match="not an Apprise URL"):
        AlertOptions(to="me@shop.example")
