"""Read a listing's numbers and dates in the notation that their whole column shows."""

from collections.abc import Sequence
from dataclasses import replace

from extraction_pipeline.common.values import InvalidValue, Locale
from extraction_pipeline.common.values.columns_columns import ColumnParser, notation_of
from extraction_pipeline.extraction.selectors.reading.voting import FieldResult
from extraction_pipeline.extraction.selectors.target import TargetField


def with_column_parser(
    target: TargetField, results: Sequence[FieldResult], locale: Locale, *, is_table: bool
) -> TargetField | None:
    """Return the field with a parser for its column, if that reads some value in another way."""
    datatype = target.field.datatype
    if not (datatype.is_numeric or datatype.is_temporal) or target.field.many:
        return None
    texts = list({each.text: None for each in results if each.text})
    notation = notation_of(texts)._replace(unit="")
    # On a card, brackets hold a remark, such as the price in another currency.
    has_brackets = is_table and any(text.endswith(")") for text in texts)
    if not (any(notation) or has_brackets):
        return None
    parser = ColumnParser(texts, locale, notation, machine=False, reads_accounts=is_table)
    for result in (each for each in results if each.text and not _is_plain(each.text)):
        try:
            if parser.parse(datatype, result.text).value != result.value:
                return replace(target, column=parser)
        except InvalidValue:
            if result.state == "value":
                return replace(target, column=parser)
    return None


def _is_plain(text: str) -> bool:
    """Return True for the usual whole number or price, which no notation reads otherwise."""
    whole, _, cents = text.strip("$€£ ").replace(",", ".").partition(".")
    return whole.isdigit() and (not cents or (len(cents) < 3 and cents.isdigit()))
