"""Fits what a preset finds to the fields that a source declares."""

from collections.abc import Callable
from dataclasses import replace

from extraction_pipeline.documents import Document
from extraction_pipeline.presets.article import read_articles
from extraction_pipeline.presets.findings import Answer, Doubt, Finding, Findings, Unrecognized
from extraction_pipeline.presets.job import read_jobs
from extraction_pipeline.presets.product import read_products
from extraction_pipeline.presets.schema_org import listed
from extraction_pipeline.records import Evidence, Reading, Record
from extraction_pipeline.sources import Field, Schema, currency_column
from extraction_pipeline.sources.preset_fields import PRESET_FIELDS
from extraction_pipeline.values import InvalidValue, Locale, parse_value

MAX_SNIPPET_LENGTH = 200

_READERS: dict[str | None, Callable[[Schema, Document], list[Findings]]] = {
    "product": read_products,
    "job": read_jobs,
    "article": read_articles,
}
_MEND = "Give the field a `css` selector or an example, or set a model."


def read_preset(schema: Schema, document: Document) -> Reading:
    """Fill the fields of `schema` that its preset knows, and leave the others out."""
    if document.kind != "html":
        return Reading(document.url, problem="A preset reads HTML; set a model for other files.")
    try:
        found = _READERS[schema.preset](schema, document)
    except Unrecognized as problem:
        return Reading(document.url, problem=str(problem))
    reading = Reading(document.url, whole=True)
    for findings in found:
        reading.records.append(_record(schema, findings, document, reading.unread))
    return reading


def _record(
    schema: Schema, findings: Findings, document: Document, unread: dict[str, str]
) -> Record:
    record = Record(document.url, {})
    usual = PRESET_FIELDS[str(schema.preset)]
    for name, field in schema.fields.items():
        if name not in findings:
            continue
        answer = _retyped(findings[name], usual.get(name, field), field, document.locale)
        if isinstance(answer, Doubt):
            unread.setdefault(name, f"{answer.reason}. {_MEND}")
            continue
        record.values[name] = answer and answer.value
        if field.type == "price":
            record.values[currency_column(name)] = answer and answer.currency
        if answer:
            snippet = answer.snippet[:MAX_SNIPPET_LENGTH]
            record.evidence[name] = Evidence("preset", snippet, answer.note)
    return record


def _retyped(answer: Answer, usual: Field, declared: Field, locale: Locale) -> Answer:
    """A source may give a preset's field another type, such as `price: number`."""
    if not isinstance(answer, Finding) or (usual.type, usual.many) == (
        declared.type,
        declared.many,
    ):
        return answer
    try:
        values = [
            parse_value(declared, value, locale, machine=True).value
            for value in listed(answer.value)
        ]
    except InvalidValue as error:
        return Doubt(f"{answer.snippet[:MAX_SNIPPET_LENGTH]!r} {error}")
    return replace(answer, value=values if declared.many else values[0])
