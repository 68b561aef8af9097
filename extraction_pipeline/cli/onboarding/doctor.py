"""Check that a user's setup can make a visit, for the `doctor` command.

`examine` checks the data folder, the sources, the browser and the connection to the language model,
and says how to mend each fault. With `--model`, `try_model` also scores that model on a few small
pages whose right answers are known.
"""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal, NamedTuple

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.records import LlmCall, Reading, Values
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction import Learned, Reader, context_record
from extraction_pipeline.extraction.llm import LlmExtractor, check_model
from extraction_pipeline.fetching import check_browser
from extraction_pipeline.history import Warehouse
from extraction_pipeline.outputs.alerts import check_alerts
from extraction_pipeline.page import Page
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source, expand_secrets, find_files, load_sources, schema_of
from extraction_pipeline.sources.options import LlmOptions, MarkdownOptions

LOW_DISK_BYTES = 500_000_000

State = Literal["ok", "note", "fault"]


class Diagnostic(NamedTuple):
    """Hold the result of one of `doctor`'s checks."""

    subject: str
    state: State
    detail: str


def examine(settings: Settings) -> list[Diagnostic]:
    """Check the data folder, each source, the browser and each language model in use."""
    sources, broken = load_sources(settings)
    results = [_run_check("data folder", partial(_check_data, settings))]
    if not sources and not broken:
        results.append(Diagnostic("sources", "note", "None yet. Make one with `add URL`."))
    results += [Diagnostic(f"source {each.name}", "fault", each.error) for each in broken]
    results += [
        _run_check(f"source {source.name}", partial(_check_source, settings, source))
        for source in sources
    ]
    always_renders = any(source.options.fetch.render == "always" for source in sources)
    # A missing browser is a fault only if a source always needs one, or if the user named one.
    failing: State = "fault" if always_renders or settings.browser else "note"
    results.append(_run_check("browser", partial(check_browser, settings), failing))
    models = [settings, *(source.options.llm.applied_to(settings) for source in sources)]
    in_use = [each for each in dict.fromkeys(models) if each.model]
    results += [_run_check("model", partial(check_model, each)) for each in in_use]
    if not in_use:
        mend = "None set. Presets and selectors need none. To use one, set EXTRACTION_MODEL."
        results.append(Diagnostic("model", "note", mend))
    return results


def _run_check(subject: str, check: Callable[[], str], failing: State = "fault") -> Diagnostic:
    """Run a check. It returns a description if all is well, and otherwise raises PipelineError."""
    try:
        return Diagnostic(subject, "ok", check())
    except PipelineError as error:
        return Diagnostic(subject, failing, str(error))


def _check_data(settings: Settings) -> str:
    """Check that the data folder can be written, has space, and is in a known format."""
    nearest = next(path for path in (settings.data, *settings.data.parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        mend = "Mend its permissions, or choose another with --data."
        raise PipelineError(f"Cannot write in {nearest}: {error.strerror}. {mend}") from None
    if (free := shutil.disk_usage(nearest).free) < LOW_DISK_BYTES:
        raise PipelineError(f"Only {free / 1e6:.0f} MB is free. Make room, or run `prune`.")
    # Opening the archive and the warehouse raises if a newer release wrote them.
    Archive(settings.archive)
    stored = Warehouse(settings).sources()
    return f"{settings.data}: {free / 1e9:.0f} GB free; sources with data: {len(stored)}"


def _check_source(settings: Settings, source: Source) -> str:
    """Check that a source's variables and files exist, and that its fields can be read."""
    options = source.options
    # This raises if a `${NAME}` in these keys is not set.
    expand_secrets(options.model_dump_json(include={"urls", "sitemaps", "fetch"}))
    for entry in (*options.urls, *options.url_lists):
        # Check local files, except those whose name changes with the visit's date.
        if "://" not in entry and "{date}" not in entry and not find_files(source, entry):
            raise PipelineError(f"No file matches `{entry}`. Paths start at {source.path.parent}.")
    learned = Learned(Warehouse(settings).previous(source.name).selectors or {})
    has_model = bool(options.llm.applied_to(settings).model)
    for role, schema in source.schemas.items():
        context_record(schema)  # raises if an entry of `context` does not fit its field
        reader = Reader(schema, role, learned)
        if not has_model and (names := reader.fields_needing_a_model()):
            raise PipelineError(
                f"Nothing can read {', '.join(names)}. "
                "Add `examples` or `css`, or set EXTRACTION_MODEL."
            )
    alerts = f"; {check_alerts(source)}" if options.alerts else ""
    schedule = f"schedule {options.schedule}" if options.schedule else "no schedule"
    return f"{len(source.table.fields)} fields, {schedule}{alerts}"


_NAME = {"required": True, "description": "the product's name"}
_PRICE = {"type": "price", "description": "what a buyer pays today"}


class KnownPage(NamedTuple):
    """Hold a test page with its fields and its right answers."""

    subject: str
    html: str
    fields: dict[str, Any]
    records: list[Values]  # as they would be stored; None where the page has no value


PAGES = (
    KnownPage(
        "a sale",
        "<h1>Harbour Kettle</h1><p><del>$39.00</del> $24.90</p><p>Shipping: $4.50</p>"
        "<p>Item no. HK-17</p><p>Sold out</p>",
        {"name": _NAME, "price": _PRICE, "sku": "text", "in_stock": "boolean"},
        [{"name": "Harbour Kettle", "price": "24.90", "sku": "HK-17", "in_stock": False}],
    ),
    KnownPage(
        "a listing",
        "<ul><li><h3>Alder Mug</h3>£8.50<li><h3>Birch Tray</h3>Coming soon"
        "<li><h3>Cedar Bowl</h3>£14.00</ul>",
        {"name": _NAME, "price": _PRICE},
        [
            {"name": "Alder Mug", "price": "8.50"},
            {"name": "Birch Tray", "price": None},
            {"name": "Cedar Bowl", "price": "14.00"},
        ],
    ),
    KnownPage(
        "a German page",
        "<html lang=de><h1>Espressomaschine Lago</h1><p>Passende Mühle: 199,00 €</p>"
        "<p>Preis der Maschine: 1.249,00 €</p><p>Lieferbar ab 3. März 2031</p>",
        {"name": _NAME, "price": _PRICE, "available_from": "date"},
        [{"name": "Espressomaschine Lago", "price": "1249.00", "available_from": "2031-03-03"}],
    ),
    KnownPage(
        "a job with no salary",
        "<h1>Night Baker</h1><p>Millrace Bakery, founded in Leeds, is hiring for its shop in York."
        "</p><p>You get a £300 travel pass.</p>",
        {"title": {"required": True}, "company": "text", "city": "text", "salary": "price"},
        [{"title": "Night Baker", "company": "Millrace Bakery", "city": "York", "salary": None}],
    ),
)


class TrialResult(NamedTuple):
    """Hold a model's score and cost on one test page, or on all."""

    page: str
    right: int
    wrong: int  # values that grounding let through
    missed: int
    seconds: float
    tokens: int
    dollars: float | None
    faults: str


def try_model(settings: Settings) -> Iterator[TrialResult]:
    """Yield the model's result on each test page, and then the total. Raises ModelUnavailable."""
    extractor = LlmExtractor(
        settings,
        archive=None,
        source_name="doctor",
        options=LlmOptions(),
        markdown=MarkdownOptions(),
        run="doctor",
    )
    results = []
    for known in PAGES:
        schema = schema_of(known.fields, many=len(known.records) > 1)
        started = time.monotonic()
        earlier = len(extractor.calls)
        reading = extractor.read(Page(known.html.encode(), encoding="utf-8"), schema)
        seconds = round(time.monotonic() - started, 1)
        results.append(_scored(known, reading, seconds, extractor.calls[earlier:]))
        yield results[-1]
    yield _total(results)


def _total(results: list[TrialResult]) -> TrialResult:
    """Add up the results. The cost is unknown if that of any page is."""
    costs = [each.dollars for each in results if each.dollars is not None]
    return TrialResult(
        page="all",
        right=sum(each.right for each in results),
        wrong=sum(each.wrong for each in results),
        missed=sum(each.missed for each in results),
        seconds=round(sum(each.seconds for each in results), 1),
        tokens=sum(each.tokens for each in results),
        dollars=round(sum(costs), 6) if len(costs) == len(results) else None,
        faults="",
    )


def _scored(
    known: KnownPage, reading: Reading, seconds: float, calls: list[LlmCall]
) -> TrialResult:
    """Compare the model's reading of a page with the known answers."""
    right, wrong, missed = 0, [], []
    # A listing's records are matched by name. A page's only record matches whatever its name.
    key = "name" if len(known.records) > 1 else ""
    by_name = {record.values.get(key): record.values for record in reading.records}
    for expected in known.records:
        found = by_name.pop(expected.get(key), None)
        for name, value in expected.items():
            given = (found or {}).get(name)
            if found and given == value:
                right += 1
            elif given is None:
                missed.append(f"no {name}")
            else:
                wrong.append(f"{name} is not {given}")
    wrong += [f"{name} is no record" for name in by_name]
    costs = [call.cost for call in calls if call.cost is not None]
    why_missed = [reading.problem] if reading.problem else list(dict.fromkeys(missed))
    return TrialResult(
        page=known.subject,
        right=right,
        wrong=len(wrong),
        missed=len(missed),
        seconds=seconds,
        tokens=sum(call.input_tokens + call.output_tokens for call in calls),
        dollars=round(sum(costs), 6) if costs else None,
        faults="; ".join(wrong + why_missed),
    )


def advice(total: TrialResult) -> tuple[bool, str]:
    """Return whether the model is good enough, and a sentence that says so."""
    if total.wrong:
        return False, "This model picks wrong values from the page. Choose a stronger one."
    if total.missed > total.right // 4:  # more than one miss for every four right values
        return False, "This model misses many values. Choose a stronger one, or give examples."
    return True, "This model reads simple pages well. Try it on your own with `preview`."
