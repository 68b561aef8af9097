"""`extract`: one page to records, by the same readers as a visit, storing nothing."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from extraction_pipeline.archive import Archive
from extraction_pipeline.errors import ExtractionError, SourceError
from extraction_pipeline.extraction import (
    Learned,
    ModelPass,
    PageSet,
    Reader,
    context_record,
    with_context,
)
from extraction_pipeline.extraction.llm import Briefing, Extractor
from extraction_pipeline.fetching.health import judge_content
from extraction_pipeline.page import Kind, Page
from extraction_pipeline.records import LlmCall, Reading, Rejection
from extraction_pipeline.sanitizing import sanitize_canonical
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Declared, Example, schema_of
from extraction_pipeline.sources.model_options import LlmOptions, MarkdownOptions
from extraction_pipeline.sources.validation_messages import explain, suggestion

Block = TypeVar("Block", bound=BaseModel)


@dataclass(frozen=True)
class Extracted:
    data: Any  # a dict, or an instance of the user's class; a list of those with `many`
    unread: dict[str, str]  # the fields that were not extracted, and why
    rejections: list[Rejection]
    complete: bool  # false if the page may have further records
    input_tokens: int
    output_tokens: int


def extract(
    content: str | bytes,
    schema: Declared,
    *,
    url: str = "",
    format: Kind = "html",
    many: bool = False,
    examples: Sequence[Mapping[str, Any]] | Mapping[str, Any] = (),
    context: Mapping[str, Any] | None = None,
    model: str | None = None,
    model_url: str | None = None,
    llm: Mapping[str, Any] | None = None,
    markdown: Mapping[str, Any] | None = None,
) -> Extracted:
    """Extract one record from a page or, with `many`, all of its records.

    `schema` is a Pydantic class, a dict of fields as in a source file, or a preset's name.
    `context`, `llm` and `markdown` are as in a source file, and each example is one record's
    values. The model defaults to EXTRACTION_MODEL, and is asked only for what nothing else reads.

    Raises ExtractionError when the page gives no trustworthy record.
    """
    if format not in get_args(Kind):
        raise SourceError(f"`format` cannot be {format!r}. {suggestion(format, get_args(Kind))}")
    examples = [examples] if isinstance(examples, Mapping) else examples
    taught = [Example(url=url, values=dict(values)) for values in examples]
    declared = schema_of(schema, many=many, examples=taught, context=context)
    body, encoding = (
        (content.encode(errors="replace"), "utf-8") if isinstance(content, str) else (content, None)
    )
    page = Page(
        body,
        url,
        encoding=encoding,
        kind=format,
        context=declared.context,
        lexicon=declared.lexicon,
    )
    if trouble := judge_content(page):
        raise ExtractionError(f"No record was extracted: {trouble[1]}.")
    pages = PageSet.of(page)
    reader = Reader(declared, "main", Learned())
    readings = reader.read_pages(pages)
    calls = _ask_model(reader, pages, readings, model, model_url, llm or {}, markdown or {})

    reading, known = readings[url], context_record(declared)
    if not reading.records and not (many and reading.whole):
        reasons = [reading.problem, *(rejection.reason for rejection in reading.rejections[:3])]
        raise ExtractionError(
            f"No record was extracted: {'; '.join(filter(None, reasons)).rstrip('.')}."
        )
    values = [record.values for record in with_context(declared, reading.records, known, [])]
    data, dropped = sanitize_canonical(declared, values if many else values[0], url)
    return Extracted(
        data=data,
        unread=reading.unread,
        rejections=reading.rejections + dropped,
        complete=reading.whole,
        input_tokens=sum(call.input_tokens for call in calls),
        output_tokens=sum(call.output_tokens for call in calls),
    )


def _ask_model(
    reader: Reader,
    pages: PageSet,
    readings: dict[str, Reading],
    model: str | None,
    model_url: str | None,
    llm: Mapping[str, Any],
    markdown: Mapping[str, Any],
) -> list[LlmCall]:
    options = _options(LlmOptions, llm), _options(MarkdownOptions, markdown)
    with tempfile.TemporaryDirectory() as scratch:
        settings = Settings.from_env(scratch)
        # The environment's server belongs to the environment's model.
        server = model_url or (None if model else settings.model_url)
        settings = replace(settings, model=model or settings.model, model_url=server)
        if not settings.model:
            return []
        extractor = Extractor(settings, Archive(scratch), "extract", *options, "extract")
        ModelPass(extractor, Briefing(), reader, pages, readings, teaches=False).run()
        return extractor.calls


def _options(kind: type[Block], given: Mapping[str, Any]) -> Block:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise SourceError(explain(error, kind)) from None
