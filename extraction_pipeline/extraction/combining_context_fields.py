"""Fill the fields that a source's pages lack from its `context`."""

from extraction_pipeline.common.records_records import Evidence, Record
from extraction_pipeline.common.values import Locale
from extraction_pipeline.errors import SourceError
from extraction_pipeline.extraction.combining import fill_missing
from extraction_pipeline.sanitizing import sanitize_records
from extraction_pipeline.sources import Schema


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
    """Fill what one page's records lack. A value that was merely not read is not lacking."""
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
        stated = {n: v for n, v in record.values.items() if v is not None or n not in offered}
        own = Record(record.url, stated, record.evidence, record.key, record.traits)
        completed.append(fill_missing(schema, own, Record("", offered, context.evidence)))
    return completed
