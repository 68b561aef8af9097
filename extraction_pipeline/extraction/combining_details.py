"""Complete the records of a listing from their detail pages."""

import msgspec

from extraction_pipeline.common.records_records import Record
from extraction_pipeline.common.values import clean_url
from extraction_pipeline.extraction.combining import columns_of, fill_missing, without_values
from extraction_pipeline.sources import Source


def with_details(
    source: Source, records: list[Record], details: list[Record], link: str
) -> list[Record]:
    """Return the records with the values of the detail pages that their `link` field names.

    A field of both pages comes from the listing, unless the listing shows none.
    """
    table, listed = source.table, source.schemas["main"]
    shared = {
        name
        for name, theirs in source.schemas["detail"].fields.items()
        if (ours := listed.fields.get(name)) and name not in table.key
        if (ours.datatype.name, ours.many) == (theirs.datatype.name, theirs.many)
    }
    further = table.fields.keys() - listed.fields.keys()
    schema = table.only(shared | further)
    prices = {name for name in shared if table.fields[name].datatype.is_money}
    by_url = {clean_url(detail.url): _with_page_named(detail) for detail in details}

    def completed(record: Record) -> Record:
        if not record.values.get(link):
            return record
        lacking = {name for name in shared if record.values.get(name, "") in (None, [])}
        # While the detail page fails, what only it shows must keep its value, not become null.
        known = without_values(
            record, {column for name in lacking for column in columns_of(table, name)}
        )
        if not (detail := by_url.get(record.values[link])):
            return known
        # A value that the listing failed to give may be worded otherwise on the detail page.
        barred = {n for n in shared - record.values.keys() if table.fields[n].datatype.is_text}
        if any(_differ(record, detail, name) for name in prices):  # another variant's prices
            known = fill_missing(table.only(prices), known, record)
        return fill_missing(schema, known, without_values(detail, barred))

    return [completed(record) for record in records]


def _differ(record: Record, detail: Record, name: str) -> bool:
    ours, theirs = record.values.get(name), detail.values.get(name)
    return None not in (ours, theirs) and ours != theirs


def _with_page_named(detail: Record) -> Record:
    evidence = {
        name: msgspec.structs.replace(each, url=detail.url)
        for name, each in detail.evidence.items()
    }
    return msgspec.structs.replace(detail, evidence=evidence)
