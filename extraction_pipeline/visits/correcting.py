"""Learn from the user's correction of one record, and read the last visit's pages again.

After `correct shop steel price=24.90`, selectors are learned that give that price on that record's
archived page. All pages of the last visit are then read with them, and the result is committed as a
visit whose changes have the cause "correction". Nothing is fetched.
"""

import uuid
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.records import Evidence, Record, Values
from extraction_pipeline.errors import PipelineError, UsageError
from extraction_pipeline.extraction import Learned, Reader
from extraction_pipeline.extraction.combining import pair_records
from extraction_pipeline.extraction.llm import Answers
from extraction_pipeline.extraction.llm.client.replies import is_derived
from extraction_pipeline.fetching import Crawl
from extraction_pipeline.history import VisitOutcome, Warehouse
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.page import Page
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Role, Source
from extraction_pipeline.sources.yaml_file import suggestion
from extraction_pipeline.visits.archived import correcting_visit
from extraction_pipeline.visits.job import SourceJob
from extraction_pipeline.visits.manifests import (
    ExtractionContext,
    Manifest,
    VisitReadings,
)
from extraction_pipeline.visits.stages.extraction_context import load_context
from extraction_pipeline.visits.stages.llm_records import read_by_model
from extraction_pipeline.visits.stages.record_changes import commit_visits, finish_run
from extraction_pipeline.visits.stages.sanitized_records import sanitize_visits
from extraction_pipeline.visits.stages.selector_records import read_by_selectors
from extraction_pipeline.visits.typed_values import corrected_value, top_field_of

CORRECTED = "corrected by the user; it stands until the record's text changes"

# Maps a field, or a path into one, to what the user typed: nothing, one value, or a list's items.
Typed = Mapping[str, Sequence[str]]


def correct_record(settings: Settings, source: Source, key: str, typed: Typed) -> list[Row]:
    """Learn from the values typed for one record, and read the last visit's pages again.

    Return the changes that follow, in this record and in others. An error stores nothing.
    """
    for path in typed:
        name = top_field_of(path, source.table.fields)
        if name not in source.table.fields:
            mend = suggestion(name, source.table.fields)
            raise UsageError(f"{source.name} has no field `{name}`. {mend}")
        if name in source.table.listed:
            raise UsageError(f"`{name}` comes from {source.options.url_lists[0]}. Mend it there.")
    warehouse = Warehouse(settings)
    [stored] = warehouse.last_known([(source.name, key)])
    job = SourceJob(settings, source, Archive(settings.archive), uuid.uuid4().hex)
    manifest = load_context(job, datetime.now(UTC).date(), "visit")
    try:
        context = job.get(manifest.context, ExtractionContext)
        crawl = job.get_if_kept(context.memory.crawl, Crawl)
        if not (crawl and context.observed_at):
            raise PipelineError(
                f"The archive lacks the last visit's pages. `run {source.name}` first."
            )
        learned = job.get(manifest.learned, Learned)
        record = Record(stored["page"], stored["record"])
        corrected = _teach(job, crawl, learned, record, typed)
        _forget_readings(job, context, set(_pages_of(source, record).values()))
        manifest.context = job.put("context", context)
        visit = correcting_visit(source.name, context.observed_at)
        # List the visit in the archive only after the corrected values have been read back.
        # Saving a crawl at `visit.crawl` lists it, so until then it borrows the last visit's crawl.
        unlisted = replace(visit, crawl=context.memory.crawl)
        manifest = replace(manifest, visits=[unlisted], learned=job.put("taught", learned))
        manifest = _read_back(job, manifest, corrected)
        job.archive.save(visit.crawl, crawl)
        commit_visits(job, manifest)
    finally:
        finish_run(job, manifest)
    sql = "SELECT key, kind, field, old, new FROM changes WHERE source = ? AND visit = ?"
    return warehouse.query(f"{sql} ORDER BY key <> ?, key, field", [source.name, visit.id, key])


def _pages_of(source: Source, record: Record) -> dict[Role, str]:
    """Return the URL of the record's listed page, and of its detail page if it has one.

    They are keyed by their roles, "main" and "detail".
    """
    urls: dict[Role, str] = {"main": record.url}
    if follow := source.options.follow:
        urls["detail"] = record.values.get(follow.link) or ""
    return urls


def _teach(job: SourceJob, crawl: Crawl, learned: Learned, stored: Record, typed: Typed) -> Values:
    """Learn each field on the first of the record's pages that shows it. Return the values."""
    source, problems = job.source, dict[str, str]()
    fields = {path: top_field_of(path, source.table.fields) for path in typed}
    unlearned, corrected = set(fields.values()), Values()
    for role, url in _pages_of(source, stored).items():
        schema = source.schemas[role]
        # Teach an empty value on both the list and the detail page, or the other would refill it.
        paths = [
            path
            for path, name in fields.items()
            if name in schema.fields and (name in unlearned or not typed[path])
        ]
        names = list(dict.fromkeys(fields[path] for path in paths))
        pages = job.pages(crawl, role, last_records={})
        if not names:
            continue
        if not (page := pages.open(url)):
            raise PipelineError(f"The last visit did not get {url}. `run {source.name}` first.")
        values = {name: value for name, value in stored.values.items() if name in schema.columns}
        for path in paths:
            values[fields[path]] = corrected_value(
                values, source.table.fields, path, typed[path], page
            )
        reader = Reader(schema, role, learned)
        failed = reader.correct(page, Record(url, values), names, pages)
        # `failed` has the reason for each field that was not learned. No selector can read a nested
        # value or one that the model decides, so for those its answer is what has to change.
        by_model = {
            name for name in failed if name in reader.model_only or is_derived(schema.fields[name])
        }
        if by_model and _correct_answer(job, reader, page, Record(url, values), by_model):
            failed = {name: why for name, why in failed.items() if name not in by_model}
        reader.remember()
        # If a field fails on both pages, report the first page's reason.
        problems = failed | problems
        unlearned -= set(names) - failed.keys()
        corrected |= {name: values[name] for name in names if name not in failed}
    if unlearned:
        reasons = "; ".join(f"{name}: {problems[name]}" for name in sorted(unlearned))
        raise PipelineError(f"Nothing was changed. {reasons}.")
    return corrected


def _correct_answer(
    job: SourceJob, reader: Reader, page: Page, corrected: Record, names: set[str]
) -> bool:
    """Put the user's values into the model's last answer, until the record's text changes.

    Return False if the model gave no such record.
    """
    schema = reader.schema
    answers = Answers(job.archive, reader.usual.answers)
    reading = job.extractor().recall(page, schema, answers)
    if not (reading and (record := next(pair_records(schema, [corrected], reading.records))[1])):
        return False
    # For a page with one record, `pair_records` may give a copy, and the original must be edited.
    record = reading.records[0] if not schema.many else record
    for name in names:
        record.values[name] = corrected.values[name]
        record.evidence[name] = Evidence("model", note=CORRECTED)
    job.extractor().remember(page, schema, answers, reading)
    return True


def _forget_readings(job: SourceJob, context: ExtractionContext, urls: set[str]) -> None:
    """Have these pages read again, though neither they nor the selectors have changed."""
    if result := job.get_if_kept(context.memory.result, VisitReadings):
        for pages in result.pages.values():
            for url in pages.keys() & urls:
                # A reading is reused only if it has the digest of its page.
                pages[url].digest = ""
        context.memory.result = job.put("result.earlier", result)


def _read_back(job: SourceJob, manifest: Manifest, corrected: Values) -> Manifest:
    """Run the reading stages, and raise PipelineError unless they give the corrected values."""
    manifest = sanitize_visits(job, read_by_model(job, read_by_selectors(job, manifest)))
    outcome = job.get(manifest.visits[0].outcome, VisitOutcome)
    if outcome.status == "failed":
        raise PipelineError(
            f"Nothing was changed, as no page could then be read: {outcome.message}"
        )
    if not any(corrected.items() <= record.values.items() for record in outcome.records):
        raise PipelineError(
            "Nothing was changed: what was learned does not read that value back. "
            "Give the field a `css` selector."
        )
    return manifest
