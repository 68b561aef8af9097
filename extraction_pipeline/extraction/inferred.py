"""With `infer: true`, the page's main list teaches the selectors, as examples would."""

from contextlib import suppress

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction.combining import combine
from extraction_pipeline.extraction.lists import read_list
from extraction_pipeline.extraction.pages import PageSet
from extraction_pipeline.extraction.selectors import Selectors, describe
from extraction_pipeline.page import Page
from extraction_pipeline.records import Reading, Record
from extraction_pipeline.sources import Schema, currency_column
from extraction_pipeline.values import InvalidValue

PAGES_STUDIED = 3
NO_LIST = "has no list to infer the fields from; add `examples` or `css`"


def read_inferred(schema: Schema, selectors: Selectors, pages: PageSet) -> dict[str, Reading]:
    """Only a field with no selector yet is inferred, since a redesign may shift the names."""
    for url in pages.urls[:PAGES_STUDIED]:
        if (untaught := _untaught(schema, selectors)) and (page := pages.open(url)):
            records = _read_columns(schema.only(untaught | set(schema.key)), page).records
            with suppress(PipelineError):
                selectors.learn(page, records, pages)
    readings = selectors.read_pages(pages)
    if not (untaught := _untaught(schema, selectors)):
        return readings
    rest = schema.only(untaught | set(schema.key))
    for url, reading in readings.items():
        # Once selectors know the records, another list on the page must not stand in for them.
        if (reading.records or untaught >= set(schema.key)) and (page := pages.open(url)):
            listed = _read_columns(rest, page)
            listed.whole &= not reading.records
            readings[url] = combine(schema, reading, listed)
            readings[url].whole |= reading.whole
    return readings


def _untaught(schema: Schema, selectors: Selectors) -> set[str]:
    taught = {row["field"] for row in describe(selectors.dump())}
    return {name for name, spec in schema.fields.items() if not spec.selector} - taught


def _read_columns(schema: Schema, page: Page) -> Reading:
    try:
        found = read_list(page)
    except PipelineError as error:
        return Reading(page.url, problem=str(error))
    if not found or not found.fields.keys() >= set(schema.key):
        return Reading(page.url, problem=NO_LIST)
    names = [name for name in schema.fields if name in found.fields]
    why = f"the page's list has no such column, but {', '.join(found.fields)}"
    unread = {name: why for name in schema.fields if name not in found.fields}
    records = [_retyped(schema, names, record, page) for record in found.records]
    return Reading(page.url, records, whole=True, unread=unread)


def _retyped(schema: Schema, names: list[str], listed: Record, page: Page) -> Record:
    """The declared type may differ from the one that this page's values suggest."""
    record = Record(page.url, {})
    for name in names:
        field, value, currency = schema.fields[name], listed.values[name], None
        if value is not None:
            is_cut = field.datatype.is_address or (field.datatype.is_text and len(str(value)) > 99)
            shown = value if is_cut else listed.evidence[name].snippet
            try:
                value, currency = field.datatype.parse(shown, page.locale)
            except InvalidValue:
                continue
            record.evidence[name] = listed.evidence[name]
        record.values[name] = [value] if field.many and value is not None else value
        if field.datatype.is_money:
            record.values[currency_column(name)] = currency
    return record
