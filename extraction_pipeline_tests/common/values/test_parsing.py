import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extraction_pipeline.common.values import InvalidValue, Locale, fold
from extraction_pipeline.sources import Field, check_constraints
from extraction_pipeline_tests.common.values.reading import read


def test_text_loses_only_what_cannot_be_seen():
    assert read("text", " Steel\xa0\n Ket\xadtle\u200b\0 ").value == "Steel Kettle"
    assert read("text", "می\u200cخواهم").value == "می\u200cخواهم"


def test_folding_ignores_case_spacing_and_typography():
    assert fold("ANN’S  Straße ５") == fold("ann's strasse 5")


def test_a_choice_takes_its_declared_spelling():
    field = Field(type="choice", choices=["Full-time", "A", "A-"])
    chosen = [field.datatype.parse(raw, Locale()).value for raw in ("FULL_TIME", "a-", "a")]
    assert chosen == ["Full-time", "A-", "A"]
    with pytest.raises(InvalidValue, match="Full-time, A, A-"):
        field.datatype.parse("Part-time", Locale())


@pytest.mark.parametrize(
    ("options", "good", "bad"),
    [
        ({"type": "price", "gt": 0}, "0.01", "0.00"),
        ({"type": "number", "le": "0.3"}, 0.3, 0.31),
        ({"type": "number", "multiple_of": "0.1"}, 0.3, 0.35),
        ({"min_length": 2, "many": True}, ["ab"], ["ab", "c"]),
        ({"pattern": "^K-"}, "K-1", "1-K-"),
    ],
)
def test_constraints_are_checked_exactly(options, good, bad):
    check_constraints(Field(**options), good)
    with pytest.raises(InvalidValue, match="must"):
        check_constraints(Field(**options), bad)


PIECES = [
    *"0123456789.,-/:' €$%kMe万²٣T+Z",
    "000",
    "2024",
    "May",
    " PM",
    "in stock",
    "http://",
    "USD",
]


@pytest.mark.parametrize(
    "kind", ["integer", "number", "price", "date", "datetime", "url", "boolean"]
)
@settings(derandomize=True, max_examples=150, deadline=None)
@given(text=st.lists(st.sampled_from(PIECES), max_size=10).map("".join) | st.text(max_size=12))
def test_any_text_is_refused_or_gives_a_value_that_reads_as_itself(kind, text):
    locale = Locale(language="de", base_url="https://shop.example/")
    values = [found.value for found in Field(type=kind).datatype.find(text, locale)]
    with contextlib.suppress(InvalidValue):
        values.append(Field(type=kind).datatype.parse(text, locale).value)
    for value in values:
        assert Field(type=kind).datatype.parse(value, locale, machine=True).value == value
