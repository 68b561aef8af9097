"""Check what a visit depends on, and say how to mend each fault."""

import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction import Learned, Reader, context_record
from extraction_pipeline.extraction.llm import check_model
from extraction_pipeline.fetching import check_browser
from extraction_pipeline.history import Warehouse
from extraction_pipeline.outputs.alerts import check_alerts
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source, expand_secrets, find_files, load_sources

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
    expand_secrets(options.model_dump_json(include={"urls", "sitemaps", "fetch"}))
    for entry in (*options.urls, *options.url_lists):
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
