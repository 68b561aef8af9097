"""Fill in a record's missing values from a second source of values.

That source is another reader's reading of the same page (`combine`), the detail page that a
listing's record links to (`with_details`), or the source file's `context` (`with_context`). In each
case the record's own values win.

A field that is None is known to be absent. A field that is left out was not extracted, and its
stored value stays. `fill_missing` fills only the second kind.

A reading is `whole` if it has all of its page's records. Its `unread` maps each field that was not
extracted to the reason.
"""

from collections.abc import Iterator, MutableMapping

import msgspec

from extraction_pipeline.common.records import Evidence, PackedRecords, Reading, Record, RecordMap
from extraction_pipeline.common.values import Locale, clean_url
from extraction_pipeline.errors import SourceError
from extraction_pipeline.sanitizing import record_key, sanitize_records
from extraction_pipeline.sources import Schema, Source, currency_column

# The fields that may differ between the variants of one product.
OWN_TO_A_VARIANT = {"variant", "price", "list_price", "sku", "gtin", "in_stock", "image", "url"}


def combine(schema: Schema, first: Reading, second: Reading) -> Reading:
    """Return the first reading, with the second's values wherever it has none.

    They swap roles if only the second has records, or if it has some and only it is whole.
    """
    if second.records and (not first.records or (second.whole and not first.whole)):
        first, second = second, first
    combined = (
        fill_missing(schema, record, partner) if partner else record
        for record, partner in pair_records(schema, first.records, second.records)
    )
    # A long list of records is kept packed, to save memory, and so is the result.
    is_long = isinstance(first.records, PackedRecords)
    records = PackedRecords.of(combined).as_list() if is_long else list(combined)
    # If the second reading of a listing has a record that the first lacks, the first is incomplete.
    # That does not apply if the second is whole too.
    missed = any(not partner for _, partner in pair_records(schema, second.records, records))
    whole = first.whole and not (missed and schema.many and not second.whole)
    unread = {
        name: why
        for name, why in (second.unread | first.unread).items()
        if not records or any(name not in record.values for record in records)
    }
    problem = "" if whole else second.problem or first.problem
    rejections = first.rejections + second.rejections
    # A reading expires when a sale starts or ends. The earlier time counts.
    expires = min(filter(None, (first.expires, second.expires)), default=None)
    return Reading(first.url, records, whole, unread, rejections, problem, expires=expires)


def pair_records(
    schema: Schema, records: list[Record], others: list[Record]
) -> Iterator[tuple[Record, Record | None]]:
    """Yield each record with the other reading's record of the same thing, if it has one."""
    if not schema.many and len(others) == 1:
        # Copy the page's values to each variant, except fields that vary, such as the price.
        shared = others[0] if len(records) == 1 else without_values(others[0], OWN_TO_A_VARIANT)
        return ((record, shared) for record in records)
    by_key: MutableMapping[str, Record] = RecordMap() if isinstance(others, PackedRecords) else {}
    by_key.update((key, other) for other in others if (key := record_key(schema, other)))
    return ((record, by_key.get(record_key(schema, record) or "")) for record in records)


def fill_missing(schema: Schema, record: Record, other: Record) -> Record:
    """Return the record, with the other's value for each field that it lacks."""
    values, evidence = dict(record.values), dict(record.evidence)
    for name in (schema.fields.keys() & other.values.keys()) - values.keys():
        for column in columns_of(schema, name):
            if column in other.values:
                values[column] = other.values[column]
        if name in other.evidence:
            evidence[name] = other.evidence[name]
    # Traits are what a preset read that has no column, such as the condition. The record's own win.
    traits = other.traits | (record.traits or {}) if other.traits else record.traits
    return Record(record.url, values, evidence, record.key, traits)


def without_values(record: Record, names: set[str]) -> Record:
    """Return a copy of a record without the named values."""
    values = {name: value for name, value in record.values.items() if name not in names}
    return Record(record.url, values, record.evidence, record.key, record.traits)


def withhold(schema: Schema, reading: Reading, name: str, why: str) -> None:
    """Make a field not extracted on a page, so that its old value stands."""
    reading.unread[name] = why
    reading.records = list(reading.records)  # an edit to a packed record would be lost
    for record in reading.records:
        record.evidence.pop(name, None)
        for column in columns_of(schema, name):
            record.values.pop(column, None)


def columns_of(schema: Schema, name: str) -> tuple[str, ...]:
    """Return the names of a field's columns: its own and, for a price, its currency's."""
    return (name, currency_column(name)) if schema.fields[name].datatype.is_money else (name,)


def with_details(
    source: Source, records: list[Record], details: list[Record], link: str
) -> list[Record]:
    """Return the records with the values of the detail pages that their `link` field points to.

    A field of both pages comes from the listing, unless the listing shows none.
    """
    table, listed = source.table, source.schemas["main"]
    # The fields of both pages that have one type there, and are not part of the key.
    shared = {
        name
        for name, theirs in source.schemas["detail"].fields.items()
        if (ours := listed.fields.get(name)) and name not in table.key
        if (ours.datatype.name, ours.many) == (theirs.datatype.name, theirs.many)
    }
    further = table.fields.keys() - listed.fields.keys()
    schema = table.only(shared | further)
    prices = {name for name in shared if table.fields[name].datatype.is_money}
    by_url = {clean_url(detail.url): _with_url_in_evidence(detail) for detail in details}

    def completed(record: Record) -> Record:
        if not record.values.get(link):
            return record
        # The default "" keeps out a field that was not extracted, as opposed to null or empty.
        lacking = {name for name in shared if record.values.get(name, "") in (None, [])}
        # Leave out the listing's nulls, so that stored values stay if the detail page fails.
        known = without_values(
            record, {column for name in lacking for column in columns_of(table, name)}
        )
        if not (detail := by_url.get(record.values[link])):
            return known
        # Don't fill a text that the listing failed to read: the detail page may word it otherwise.
        skipped = {n for n in shared - record.values.keys() if table.fields[n].datatype.is_text}
        # If a price differs, the detail page shows another variant, so keep the listing's prices.
        if any(_differ(record, detail, name) for name in prices):
            # This puts back the listing's null prices, so that the detail page cannot fill them.
            known = fill_missing(table.only(prices), known, record)
        return fill_missing(schema, known, without_values(detail, skipped))

    return [completed(record) for record in records]


def _differ(record: Record, detail: Record, name: str) -> bool:
    ours, theirs = record.values.get(name), detail.values.get(name)
    return None not in (ours, theirs) and ours != theirs


def _with_url_in_evidence(detail: Record) -> Record:
    evidence = {
        name: msgspec.structs.replace(each, url=detail.url)
        for name, each in detail.evidence.items()
    }
    return msgspec.structs.replace(detail, evidence=evidence)


def context_names(schema: Schema) -> set[str]:
    """Return the fields that the context fills, except derived ones, which a model writes."""
    return {n for n, spec in schema.fields.items() if n in schema.context and not spec.judgement}


def context_record(schema: Schema) -> Record:
    """Return the context's values for the fields of the same names."""
    names = context_names(schema)
    if not names:
        return Record("", {})
    raw = {name: schema.context[name] for name in names}
    locale = Locale(country=str(schema.context.get("country") or ""))
    values, rejections = sanitize_records(schema.only(names), [raw], locale, "")
    if rejections:
        fault = rejections[0]
        raise SourceError(f"`context.{fault.path}` does not fit its field: {fault.reason}.")
    return Record("", values[0], {name: Evidence("context", str(raw[name])) for name in names})


def with_context(
    schema: Schema, records: list[Record], context: Record, earlier: list[Record]
) -> list[Record]:
    """Fill the absent values of a page's records from the context, but not the unread ones.

    A field counts as unread if the record lacks it, although it has a selector or was read from
    the page before. `earlier` has the page's records from the last visit.
    """
    readable = {name for name, spec in schema.fields.items() if spec.selector or spec.path} | {
        name
        for record in (*records, *earlier)
        for name, evidence in record.evidence.items()
        if evidence.method != "context"
    }
    completed = []
    for record in records:
        unread = readable - record.values.keys()
        offered = {name: value for name, value in context.values.items() if name not in unread}
        # Drop the nulls that the context can replace, since `fill_missing` leaves a null as it is.
        stated = {n: v for n, v in record.values.items() if v is not None or n not in offered}
        own = Record(record.url, stated, record.evidence, record.key, record.traits)
        completed.append(fill_missing(schema, own, Record("", offered, context.evidence)))
    return completed
