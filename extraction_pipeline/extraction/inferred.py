"""Read a source that has `infer: true`, with the page's main list in place of examples.

On the first visit, the list's columns are detected, and selectors are learned from their values.
Later visits read by those selectors, so a redesign cannot swap two columns unnoticed. A field for
which no exact selector is found is read from the detected list every time.
"""

from contextlib import suppress

from extraction_pipeline.common.records import Reading, Record
from extraction_pipeline.common.values import InvalidValue
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction.combining import combine
from extraction_pipeline.extraction.lists import InferredList, read_list
from extraction_pipeline.extraction.pages import PageSet
from extraction_pipeline.extraction.selectors import Selectors
from extraction_pipeline.page import Page
from extraction_pipeline.sources import Schema, currency_column

PAGES_STUDIED = 3
HOW = "from the page's own list"
NO_LIST = "has no list to infer the fields from; add `examples` or `css`"


def read_inferred(schema: Schema, selectors: Selectors, pages: PageSet) -> dict[str, Reading]:
    """Learn selectors from the main list, and read the pages by them or else by that list.

    Only a field with no selector yet is inferred, since a redesign may shift the names.
    """
    # Skip fields that an earlier visit read without selectors. Learning them would fail again.
    # `tried` has the fields of each page's first record at the last visit, and then those that this
    # visit has offered for learning. A field that has no selector is "untaught".
    known = (record for records in pages.last_records.values() for record in records[:1])
    tried = {name for record in known for name in record.values}
    for url in pages.urls[:PAGES_STUDIED]:
        if (untaught := _untaught(schema, selectors) - tried) and (page := pages.open(url)):
            records = _read_columns(schema.only(untaught | set(schema.key)), page).records
            tried |= {name for record in records for name in record.evidence}
            with suppress(PipelineError):
                selectors.learn([(page, records)], pages, HOW, exact=True)
    readings = selectors.read_pages(pages)
    if not (untaught := _untaught(schema, selectors)):
        return readings
    rest = schema.only(untaught | set(schema.key))
    for url, reading in readings.items():
        # If no key field has a selector, the page is read from the detected list alone.
        if untaught >= set(schema.key) and (page := pages.open(url)):
            readings[url] = _read_columns(schema, page)
        # Once selectors know the records, another list on the page must not stand in for them.
        elif reading.records and (page := pages.open(url)):
            listed = _read_columns(rest, page)
            # `combine` prefers a whole reading, one that has all of the page's records. The list
            # must only fill in values, so the selectors' records and their `whole` are kept.
            listed.whole = False
            readings[url] = combine(schema, reading, listed)
            readings[url].whole = reading.whole
    return readings


def _untaught(schema: Schema, selectors: Selectors) -> set[str]:
    return {name for name, spec in schema.fields.items() if not spec.selector} - selectors.learned


def _read_columns(schema: Schema, page: Page) -> Reading:
    """Read the schema's fields from the columns of the same names in the page's main list."""
    try:
        found = read_list(page)
    except PipelineError as error:
        return Reading(page.url, problem=str(error))
    if not found or not found.fields.keys() >= set(schema.key):
        return Reading(page.url, problem=NO_LIST)
    names = [name for name in schema.fields if name in found.fields]
    why = f"the page's list has no such column, but {', '.join(found.fields)}"
    unread = {name: why for name in schema.fields if name not in found.fields}
    records = [_retyped(schema, names, found, record, page) for record in found.records]
    return Reading(page.url, records, whole=True, unread=unread)


def _retyped(
    schema: Schema, names: list[str], found: InferredList, listed: Record, page: Page
) -> Record:
    """Convert a record to the declared types, which may differ from the inferred ones."""
    record = Record(page.url, {})
    for name in names:
        field, value, currency = schema.fields[name], listed.values[name], None
        if value is not None and field.type == found.fields[name].type:
            # Keep the value, which was parsed with its whole column's notation.
            currency = listed.values.get(currency_column(name))
            record.evidence[name] = listed.evidence[name]
        elif value is not None:
            # Parse the snippet, the text as the page shows it, unless it may not be the whole
            # value: a URL may be relative there, and a long text may be cut short.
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
