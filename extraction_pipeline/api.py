"""Give Python programs the functions that work on one page, with no Dagster and no database.

    page = fetch("https://shop.example/kettle")   # by the pipeline's own fetcher
    extract(page, "product").data["price"]        # by the same readers as a visit
    inspect_page(page.text, url=page.url).kind    # with no schema and no model

`fetch` and `extract` each have an asynchronous form.
"""

import asyncio
import os
import tempfile
import threading
import uuid
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field, replace
from functools import wraps
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.records import LlmCall, Reading, Record, Rejection
from extraction_pipeline.errors import ExtractionError, FetchError, SourceError
from extraction_pipeline.extraction import context_record, with_context
from extraction_pipeline.extraction.lists import PageKind, page_kind, read_list
from extraction_pipeline.extraction.llm import LlmExtractor
from extraction_pipeline.extraction.llm.client.model import Model, Task
from extraction_pipeline.extraction.paths import PathReader, infer_table
from extraction_pipeline.extraction.single_page import Cache, read_alone, read_with_cache
from extraction_pipeline.fetching.event_loop import run_sync
from extraction_pipeline.fetching.health import judge_content
from extraction_pipeline.fetching.secrets import without_userinfo
from extraction_pipeline.fetching.session.session import open_session
from extraction_pipeline.fetching.targets import PageRequest, request_body, web_address
from extraction_pipeline.markdown import Markup, markup_bytes
from extraction_pipeline.page import Kind, Page
from extraction_pipeline.page.long_tables import shorten_long_tables
from extraction_pipeline.sanitizing import Decoded, python_values, sanitize_canonical
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import (
    Declared,
    Example,
    Field,
    Schema,
    Source,
    SourceFile,
    schema_of,
)
from extraction_pipeline.sources.options import FetchOptions, LlmOptions, MarkdownOptions
from extraction_pipeline.sources.user_classes import is_tabular, record_encoding
from extraction_pipeline.sources.yaml_file import explain, suggestion

EXTRACTIONS_AT_ONCE = 64

Arguments = ParamSpec("Arguments")
Options = TypeVar("Options", bound=BaseModel)

# `extract_async` runs here. The event loop's own pool is small, and a caller's client needs it to
# look up hosts.
_workers = ThreadPoolExecutor(EXTRACTIONS_AT_ONCE, "extract")
# Set by `extract_async`, so that the worker thread can reach the caller's event loop.
_task: ContextVar[Task | None] = ContextVar("task", default=None)


@dataclass(frozen=True)
class FetchResult:
    """Hold a fetched page, which can be passed to `extract`."""

    url: str  # after redirects
    status: int
    format: Kind  # as `extract` takes it
    rendered: bool
    content: bytes = field(repr=False)
    encoding: str | None = field(default=None, repr=False)  # as the server declared it

    @property
    def text(self) -> str:
        """Return the decoded page, or a PDF's text."""
        return Page(self.content, self.url, encoding=self.encoding, kind=self.format).text


async def fetch_async(
    url: str, *, render: Literal["auto", "never", "always"] | bool = "auto", **options: Any
) -> FetchResult:
    """Fetch one page, within robots.txt, and in a browser if `render` or the page asks for one.

    `options` are the keys of a source file's `fetch` block, such as `headers` and `timeout`.
    Raises FetchError for an error, a wall or a page that is cut off.
    """
    if not (address := web_address(url)):
        raise SourceError("`url` must start with https:// or http://.")
    mode = ("always" if render else "never") if isinstance(render, bool) else render
    source = _source(options | {"render": mode})
    body = source.options.fetch.body
    first_page_body = request_body(body, number=0, cursor=None)
    # The address may come from a page, so nothing in it is filled from the environment.
    target = PageRequest(without_userinfo(url), address, body=first_page_body)
    with tempfile.TemporaryDirectory() as scratch:
        settings = Settings.from_env()
        archive = Archive(scratch)
        # With no schema, the test of whether a page has the wanted data answers None for "unknown".
        async with open_session(source, settings, archive, [target], lambda *_: None) as session:
            fetched = await session.fetch(target)
            if (page := fetched.page).outcome != "ok":
                raise FetchError(f"{target.url}: {page.reason}", page.status)
            document = await asyncio.to_thread(session.fetcher.document, fetched)
    final_url = page.final_url or target.url
    return FetchResult(
        final_url, page.status, page.kind, page.rendered, document.body, document.encoding
    )


def _blocking(
    function: Callable[Arguments, Coroutine[Any, Any, FetchResult]],
) -> Callable[Arguments, FetchResult]:
    """Return a plain function with the same signature, which waits for the coroutine."""

    @wraps(function, assigned=["__module__", "__doc__"])
    def fetch(*args: Arguments.args, **kwargs: Arguments.kwargs) -> FetchResult:
        return run_sync(function(*args, **kwargs))

    return fetch


fetch = _blocking(fetch_async)


def _source(given: dict[str, Any]) -> Source:
    """Return a source that has nothing but these options, for the fetcher to read them from."""
    file = SourceFile.model_construct(fetch=_options(FetchOptions, given))
    return Source("fetch", Path("fetch"), file, {"main": schema_of("document")})


@dataclass(frozen=True)
class Extracted:
    """Hold what `extract` read from a page, with its evidence and its cost."""

    data: Any  # a dict, or an instance of the user's class; a list of those with `many`
    unread: dict[str, str]  # the fields that were not extracted, and why
    rejections: list[Rejection]
    complete: bool  # false if the page may have further records
    input_tokens: int
    output_tokens: int
    # By field, how each value was read and how the page shows it; a list of those with `many`.
    evidence: Any = None
    cost: float | None = 0.0  # in US dollars; None if the model's price is not known


def extract(
    content: "Markup | FetchResult",
    schema: Declared,
    *,
    url: str = "",
    format: Kind = "html",
    many: bool = False,
    examples: Sequence[Mapping[str, Any]] | Mapping[str, Any] = (),
    context: Mapping[str, Any] | None = None,
    model: str | None = None,
    model_url: str | None = None,
    client: Any = None,
    llm: Mapping[str, Any] | bool | None = None,
    markdown: Mapping[str, Any] | None = None,
    cache: str | os.PathLike[str] | None = None,
) -> Extracted:
    """Extract one record from a page or, with `many`, all of its records.

    `content` is text, bytes, a BeautifulSoup tree or tag, or what `fetch` returned.
    `schema` is a Pydantic class, a dict of fields as in a source file, or a preset's name.
    `context`, `llm` and `markdown` are as in a source file, and each example is one record's
    values. The model defaults to EXTRACTION_MODEL, and is asked only for what nothing else reads.
    `client` is your own OpenAI, Anthropic or Gemini client, with `model` as that client names it,
    or a function from a list of chat messages to the reply's text. `cache` is a folder that
    keeps what is learned, so that later pages of a template need no model.

    Raises ExtractionError when the page gives no trustworthy record.
    """
    if isinstance(content, FetchResult):
        url, format = url or content.url, content.format
        body, charset = content.content, content.encoding
    else:
        body, charset = markup_bytes(content)
    if format not in get_args(Kind):
        raise SourceError(f"`format` cannot be {format!r}. {suggestion(format, get_args(Kind))}")
    examples = [examples] if isinstance(examples, Mapping) else examples
    taught = [Example(url=url, values=dict(values)) for values in examples]
    decoded = None
    # Fields cannot express every class, such as one with a dict in it. Such a class is read as
    # stand-in fields, and `decoded` turns their values back into an instance.
    if isinstance(schema, type) and issubclass(schema, BaseModel) and not is_tabular(schema):
        encoding = record_encoding(schema)
        decoded = Decoded(schema, encoding.decode)
        schema = encoding.field.fields or {}
    declared = schema_of(schema, many=many, examples=taught, context=context)
    page = Page(
        body,
        url,
        encoding=charset,
        kind=format,
        context=declared.context,
        lexicon=declared.lexicon,
        field_names=declared.fields,
    )
    if verdict := judge_content(page):
        _, reason = verdict
        raise ExtractionError(f"No record was extracted: {reason}.")
    llm_options = _options(LlmOptions, {} if llm is None else llm)
    markdown_options = _options(MarkdownOptions, markdown or {})
    store = None if cache is None else Cache(cache, declared, url)
    with nullcontext(store.folder) if store else tempfile.TemporaryDirectory() as folder:
        settings = llm_options.applied_to(Settings.from_env(folder))
        extractor = None
        if llm_options.enabled and (chosen := _chosen_model(settings, model, model_url, client)):
            extractor = LlmExtractor(
                settings,
                archive=store.archive if store else None,
                source_name="extract",
                options=llm_options,
                markdown=markdown_options,
                run=uuid.uuid4().hex,
                model=chosen,
            )
        if store:
            reading = read_with_cache(page, declared, extractor, store)
        else:
            reading = read_alone(page, declared, extractor)
    calls = [call for call in extractor.calls if not call.cached] if extractor else []
    return _extracted(reading, declared, decoded, calls, many=many)


def _extracted(
    reading: Reading, schema: Schema, decoded: Decoded | None, calls: list[LlmCall], *, many: bool
) -> Extracted:
    """Validate a reading's records, and add their evidence and the cost of the model's calls."""
    # An empty result is valid only for a listing that was read in full.
    if not reading.records and not (many and reading.whole):
        raise _no_record(reading.problem, reading.rejections)
    records = with_context(schema, reading.records, context_record(schema), earlier=[])
    values = [record.values for record in records]
    data, dropped = sanitize_canonical(schema, values if many else values[0], reading.url, decoded)
    # If a preset's rows were all rejected, the page is of another kind, so raise. With the caller's
    # own schema, such rows are only reported as rejections.
    if many and schema.preset and values and not data:
        raise _no_record(reading.problem, dropped)
    # A record that was dropped whole has a path such as "[2]", and its evidence goes with it.
    dropped_paths = {rejection.path for rejection in dropped}
    evidence = [each.evidence for n, each in enumerate(records) if f"[{n}]" not in dropped_paths]
    costs = [call.cost for call in calls if call.input_tokens]
    return Extracted(
        data=data,
        unread=reading.unread,
        rejections=reading.rejections + dropped,
        complete=reading.whole,
        input_tokens=sum(call.input_tokens for call in calls),
        output_tokens=sum(call.output_tokens for call in calls),
        evidence=evidence if many else evidence[0],
        cost=None if None in costs else sum(filter(None, costs), 0.0),
    )


def _no_record(problem: str | None, rejections: list[Rejection]) -> ExtractionError:
    reasons = dict.fromkeys(filter(None, [problem, *(each.reason for each in rejections[:3])]))
    return ExtractionError(f"No record was extracted: {'; '.join(reasons).rstrip('.')}.")


def _awaitable(
    function: Callable[Arguments, Extracted],
) -> Callable[Arguments, Coroutine[Any, Any, Extracted]]:
    """Return a coroutine function with the same signature, which runs in a worker thread."""

    async def extract_async(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Extracted:
        """Run `extract` off the event loop. `client` may be asynchronous."""
        task = Task(asyncio.get_running_loop(), threading.Event())
        variables = copy_context()
        variables.run(_task.set, task)
        try:
            return await asyncio.wrap_future(
                _workers.submit(lambda: variables.run(function, *args, **kwargs))
            )
        finally:
            task.ended.set()

    extract_async.__wrapped__ = function  # type: ignore[attr-defined]
    return extract_async


extract_async = _awaitable(extract)


def _chosen_model(
    settings: Settings, name: str | None, url: str | None, client: Any
) -> Callable[[], Model] | None:
    """Return a function that builds the model once a page needs it, or None if none is set."""
    task = _task.get()
    if client is not None:
        own = replace(Model.from_client(client, name), task=task)
        return lambda: own
    # Use EXTRACTION_MODEL_URL only if the model comes from the environment too.
    server = url or (None if name else settings.model_url)
    settings = replace(settings, model=name or settings.model, model_url=server)
    return (lambda: replace(Model.from_settings(settings), task=task)) if settings.model else None


def _options(kind: type[Options], given: Mapping[str, Any] | bool) -> Options:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise SourceError(explain(error, kind)) from None


@dataclass(frozen=True)
class Inspection:
    """Hold what `inspect_page` found: the page's kind, its records and its next page."""

    kind: PageKind
    records: list[dict[str, Any]]  # empty unless the page is a listing
    next_page: str | None


def inspect_page(content: str | bytes, *, url: str) -> Inspection:
    """Read a page that was fetched from `url`. It uses no network and stores nothing.

    The records are the page's main list, with typed values under inferred names.
    """
    body, encoding = markup_bytes(content)
    page = Page(body, url, encoding=encoding)
    if page.format != "html":
        return _inspect_data(page)
    kind = page_kind(page)
    found = read_list(page) if kind == "listing" else None
    records = _typed(found.records, found.fields) if found else []
    return Inspection(kind, records, shorten_long_tables(page).page.pager.next_url)


def _inspect_data(page: Page) -> Inspection:
    """Inspect JSON, a feed, CSV, a workbook or a PDF."""
    table = infer_table(page) if page.format in ("json", "feed", "csv", "excel", "pdf") else None
    if not (table and table.many):
        return Inspection("other", [], None)
    schema = schema_of(table.fields, many=True, key=table.key, path=table.path)
    return Inspection("listing", _typed(PathReader(schema).read(page).records, table.fields), None)


def _typed(records: list[Record], fields: Mapping[str, Field]) -> list[dict[str, Any]]:
    """Return each record's values as Python objects, with None in each column that it lacks."""
    names = Schema(fields).columns
    rows = ({name: record.values.get(name) for name in names} for record in records)
    return [python_values(fields, row) for row in rows]
