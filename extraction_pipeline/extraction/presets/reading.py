"""Run a preset on pages, and fit what it finds to the fields that a source declares."""

import dataclasses
import re
import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from threading import Lock
from typing import NamedTuple

from extraction_pipeline.common.records import Evidence, Reading, Record, Values
from extraction_pipeline.common.values import InvalidValue, Locale
from extraction_pipeline.errors import describe_error
from extraction_pipeline.extraction.pages import PageSet, map_pages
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
from extraction_pipeline.extraction.presets.product.product_page import TemplateUsage
from extraction_pipeline.page import Page
from extraction_pipeline.page.structured_data import as_list
from extraction_pipeline.sources import Field, Schema, currency_column
from extraction_pipeline.sources.schema import PRESET_FIELDS

# Run a preset on a page, and fit what it finds to the fields that a source declares.
# --------------------------------------------------------------------------------------------------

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
    record = Record(page.url, {})
    if isinstance(traits := findings.get(TRAITS), Finding):
        record.traits = traits.value
    usual = PRESET_FIELDS[str(schema.preset)]
    for name, field in schema.fields.items():
        if name not in findings:
            continue
        answer = _retyped(findings[name], usual.get(name, field), field, page.locale)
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


def _retyped(answer: Answer, usual: Field, declared: Field, locale: Locale) -> Answer:
    """Convert a value to the type that the source declares, such as `price: number`."""
    if not isinstance(answer, Finding) or (usual.type, usual.many) == (
        declared.type,
        declared.many,
    ):
        return answer
    try:
        values = [
            declared.datatype.parse(value, locale, machine=True).value
            for value in as_list(answer.value)
        ]
    except InvalidValue as error:
        return Abstention(f"{answer.snippet[:MAX_SNIPPET_LENGTH]!r} {error}")
    return replace(answer, value=values if declared.many else values[0])


# To save time, we parse only the parts of a page that held product data on other pages of its
# template. Such a partial reading is trusted only if an earlier one that found the same fields in
# the same way matched a reading of its whole page. Otherwise we read the whole page, and learn from
# it which parts matter.

CHECKED_ONE_IN = 25  # one page in this many is read both ways, as a spot check
_DETAILS = re.compile(r"\d+| \(.*")  # the numbers and the bracketed explanation in an evidence note
MAX_MISMATCHES = 5  # after which a template's pages are all read whole


@dataclass
class _TemplateState:
    layout: TemplateUsage = dataclasses.field(default_factory=TemplateUsage)
    # The `_kind_of` each partial reading that matched the reading of its whole page.
    proven: set[object] = dataclasses.field(default_factory=set)
    mismatches: int = 0


class _PageReading(NamedTuple):
    reading: Reading
    rests_on: object = None  # the template, if the page was read in part
    refutes: object = None  # the template, if a trusted kind of partial reading was wrong here


class PresetReader:
    """Read a set of pages by a preset, learning which parts of each template to read."""

    def __init__(self, schema: Schema, pages: PageSet) -> None:
        self._schema, self._pages = schema, pages
        self._learns = schema.preset == "product" and not schema.many and len(pages.urls) > 2
        self._templates: defaultdict[object, _TemplateState] = defaultdict(_TemplateState)
        self._lock = Lock()

    def read_pages(self) -> dict[str, Reading]:
        """Return each page's reading by URL. If a shortcut proves wrong, its pages are reread."""
        found = map_pages(self._read, self._pages.urls, may_fork=self._pages.is_local)
        refuted = {each.refutes for each in found.values()} - {None}
        doubted = [url for url, each in found.items() if each.rests_on in refuted]
        self._learns = False
        found |= map_pages(self._read, doubted, may_fork=self._pages.is_local)
        return {url: each.reading for url, each in found.items()}

    def _read(self, url: str) -> _PageReading:
        try:
            if (page := self._pages.open(url)) is None:
                return _PageReading(Reading(url))
            if self._learns and page.kind == "html" and page.heading is not None:
                found = self._read_by_template(url, page)
                page.release()
                return found
            return _PageReading(read_preset(self._schema, page))
        except Exception as error:
            return _PageReading(Reading(url, problem=describe_error(error)))

    def _read_by_template(self, url: str, page: Page) -> _PageReading:
        state = self._templates[template := page.template]
        if state.mismatches >= MAX_MISMATCHES:
            return _PageReading(read_preset(self._schema, page))
        part = read_preset(self._schema, state.layout.excerpt(page)) if state.layout else None
        is_proven = part is not None and _kind_of(part) in state.proven
        is_trusted = is_proven and not _is_sampled(url)
        if part and is_trusted and _is_complete(part, self._pages.known(url)):
            return _PageReading(part, rests_on=template)
        whole = read_preset(self._schema, page)
        with self._lock:
            if part and _contents(part) == _contents(whole):
                state.proven.add(_kind_of(part))
                return _PageReading(whole)
            state.mismatches += 1 if part else 0
            if is_proven:
                state.proven = set()
            if whole.records:
                state.layout.learn(page, whole)
        return _PageReading(whole, refutes=template if is_proven else None)


def _is_sampled(url: str) -> bool:
    """Pick pages to read both ways by their URL, so that every visit checks the same ones."""
    return zlib.crc32(url.encode()) % CHECKED_ONE_IN == 0


def _is_complete(reading: Reading, known: list[Values]) -> bool:
    """Return True if a reading has all the fields that the page had on the last visit."""
    had = {name for values in known for name, value in values.items() if value is not None}
    lacks = {name for each in reading.records for name, v in each.values.items() if v is None}
    return reading.whole and not reading.unread and not had & lacks


def _kind_of(reading: Reading) -> object:
    """Summarize a reading by which fields were found and how, and by whether it is in stock."""
    return frozenset(
        (
            *((name, _DETAILS.sub("", each.note)) for name, each in record.evidence.items()),
            *(name for name, text in (record.traits or {}).items() if text),
            record.values.get("in_stock"),
        )
        for record in reading.records
    )


def _contents(reading: Reading) -> object:
    return [(record.values, record.traits) for record in reading.records], reading.unread.keys()
