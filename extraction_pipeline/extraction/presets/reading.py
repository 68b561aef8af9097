"""Run a preset on pages, and fit what it finds to the fields that a source declares.

A preset gives `Findings` for each record: by field, a `Finding` with the value, None if the page
has none, or an `Abstention` if it cannot be read safely.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.records import Evidence, Reading, Record
from extraction_pipeline.common.values import InvalidValue, Locale
from extraction_pipeline.extraction.pages import PageSet
from extraction_pipeline.extraction.partial_reading import PartialReader, Template
from extraction_pipeline.extraction.presets.article import read_articles
from extraction_pipeline.extraction.presets.document import read_documents
from extraction_pipeline.extraction.presets.findings import (
    TRAITS,
    Abstention,
    Answer,
    Finding,
    Findings,
    Unrecognized,
)
from extraction_pipeline.extraction.presets.job import read_jobs
from extraction_pipeline.extraction.presets.product import read_products
from extraction_pipeline.extraction.presets.product.template_usage import TemplateUsage
from extraction_pipeline.page import Page
from extraction_pipeline.page.structured_data import as_list
from extraction_pipeline.sources import Field, Schema, currency_column
from extraction_pipeline.sources.schema import PRESET_FIELDS

MAX_SNIPPET_LENGTH = 200

_READERS: dict[str | None, Callable[[Schema, Page], list[Findings]]] = {
    "product": read_products,
    "job": read_jobs,
    "article": read_articles,
    "document": read_documents,
}
_MEND = "Give the field a `css` selector or an example, or set a model."


def read_preset(schema: Schema, page: Page) -> Reading:
    """Fill the fields of `schema` that its preset knows, and leave the others out."""
    if page.kind != "html" and schema.preset != "document":
        return Reading(page.url, problem="This preset reads HTML; set a model for other files.")
    try:
        found = _READERS[schema.preset](schema, page)
    except Unrecognized as problem:
        return Reading(page.url, problem=str(problem))
    reading = Reading(page.url, whole=True)
    for findings in found:
        reading.records.append(_record(schema, findings, page, reading.unread))
    return reading


def _record(schema: Schema, findings: Findings, page: Page, unread: dict[str, str]) -> Record:
    """Build a record from findings. Add to `unread` each field that is not extracted, and why."""
    record = Record(page.url, {})
    if isinstance(traits := findings.get(TRAITS), Finding):
        record.traits = traits.value
    preset_fields = PRESET_FIELDS[str(schema.preset)]
    for name, field in schema.fields.items():
        if name not in findings:
            continue
        answer = _retyped(findings[name], preset_fields.get(name, field), field, page.locale)
        if isinstance(answer, Abstention):
            unread.setdefault(name, f"{answer.reason}. {_MEND}")
            continue
        record.values[name] = answer and answer.value
        if field.datatype.is_money:
            record.values[currency_column(name)] = answer and answer.currency
        if answer:
            snippet = answer.snippet[:MAX_SNIPPET_LENGTH]
            record.evidence[name] = Evidence("preset", snippet, answer.note, place=answer.place)
    return record


def _retyped(answer: Answer, preset_field: Field, declared: Field, locale: Locale) -> Answer:
    """Convert a value to the type that the source declares, such as `price: number`."""
    if not isinstance(answer, Finding):
        return answer
    if (preset_field.type, preset_field.many) == (declared.type, declared.many):
        return answer
    try:
        values = [
            declared.datatype.parse(value, locale, machine=True).value
            for value in as_list(answer.value)
        ]
    except InvalidValue as error:
        return Abstention(f"{answer.snippet[:MAX_SNIPPET_LENGTH]!r} {error}")
    return replace(answer, value=values if declared.many else values[0])


class PresetReader(PartialReader[Reading]):
    """Read a set of pages by a preset. Pages of single products are read in part where possible.

    The first page of a template is read whole, which shows the parts that the preset needs. Later
    pages are trimmed to those before they are parsed. `PartialReader` checks that nothing is lost.
    """

    def __init__(self, schema: Schema, pages: PageSet) -> None:
        super().__init__(pages)
        self._schema = schema
        self._usage: defaultdict[Template, TemplateUsage] = defaultdict(TemplateUsage)

    def can_read_in_part(self, page: Page) -> bool:
        """Return True if the schema is that of one product to a page."""
        return self._schema.preset == "product" and not self._schema.many

    def read_whole(self, page: Page) -> Reading:
        """Run the preset on a page."""
        return read_preset(self._schema, page)

    def read_part(self, trimmed: Page) -> Reading:
        """Run the preset on a trimmed page, without the smaller elements that it never needed."""
        return read_preset(self._schema, self._usage[trimmed.template].excerpt(trimmed))

    def learn_needs(self, page: Page, result: Reading) -> list[LexborNode] | None:
        """Return the nodes that hold a product's data, or that may hold it on another page."""
        return self._usage[page.template].learn(page, result) if result.records else None

    def reading_of(self, result: Reading) -> Reading:
        """Return the result, which is a reading itself."""
        return result

    def failure(self, reading: Reading) -> Reading:
        """Return the reading as it is."""
        return reading
