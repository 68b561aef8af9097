"""`correct`: learn from the user's word on one record, and read the last visit's pages again."""

import uuid
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from extraction_pipeline.archive import Archive
from extraction_pipeline.errors import PipelineError, UsageError
from extraction_pipeline.extraction import Learned, Reader
from extraction_pipeline.fetching import Crawl
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.page import Page
from extraction_pipeline.records import Record, Values
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Field, Role, Source
from extraction_pipeline.sources.validation_messages import suggestion
from extraction_pipeline.values import InvalidValue
from extraction_pipeline.visits.archived import correcting_visit
from extraction_pipeline.visits.commit_stage import commit_visits, finish_run
from extraction_pipeline.visits.context_stage import load_context
from extraction_pipeline.visits.job import Job
from extraction_pipeline.visits.manifests import Context, Manifest, VisitOutcome
from extraction_pipeline.visits.model_stage import read_by_model
from extraction_pipeline.visits.sanitize_stage import sanitize_visits
from extraction_pipeline.visits.selector_stage import read_by_selectors

# By field, the values as typed: none, one, or the items of a list.
Typed = Mapping[str, Sequence[str]]


def correct_record(settings: Settings, source: Source, key: str, typed: Typed) -> list[Row]:
    """Returns the changes that follow, in this record and in others. An error stores nothing."""
    for name in typed.keys() - source.table.fields.keys():
        mend = suggestion(name, source.table.fields)
        raise UsageError(f"{source.name} has no field `{name}`. {mend}")
    warehouse = Warehouse(settings)
    [stored] = warehouse.last_known([(source.name, key)])
    job = Job(settings, source, Archive(settings.archive), uuid.uuid4().hex)
    manifest = load_context(job, datetime.now(UTC).date(), "visit")
    try:
        context = job.get(manifest.context, Context)
        crawl = job.get_if_kept(context.memory.crawl, Crawl)
        if not (crawl and context.observed_at):
            raise PipelineError(
                f"The archive lacks the last visit's pages. `run {source.name}` first."
            )
        learned = job.get(manifest.learned, Learned)
        said = _teach(job, crawl, learned, Record(stored["page"], stored["record"]), typed)
        visit = correcting_visit(source.name, context.observed_at)
        # Until it is known to be sound, the visit is not listed in the archive.
        unlisted = replace(visit, crawl=context.memory.crawl)
        manifest = replace(manifest, visits=[unlisted], learned=job.put("taught", learned))
        manifest = _read(job, manifest, said)
        job.archive.save(visit.crawl, crawl)
        commit_visits(job, manifest)
    finally:
        finish_run(job, manifest)
    sql = "SELECT key, kind, field, old, new FROM changes WHERE source = ? AND visit = ?"
    return warehouse.query(f"{sql} ORDER BY key <> ?, key, field", [source.name, visit.id, key])


def _teach(job: Job, crawl: Crawl, learned: Learned, stored: Record, typed: Typed) -> Values:
    """Learn each field on the first of the record's pages that shows it. Return the values."""
    source, problems = job.source, dict[str, str]()
    urls: dict[Role, str] = {"main": stored.url}
    if follow := source.options.follow:
        urls["detail"] = stored.values.get(follow.link) or ""
    unlearned, said = set(typed), Values()
    for role, url in urls.items():
        schema = source.schemas[role]
        # A value that a record lacks must not come back from its other page.
        names = [n for n in typed if n in schema.fields and (n in unlearned or not typed[n])]
        pages = job.pages(crawl, role, {})
        if not names:
            continue
        if not (page := pages.open(url)):
            raise PipelineError(f"The last visit did not get {url}. `run {source.name}` first.")
        values = {name: value for name, value in stored.values.items() if name in schema.columns}
        for name in names:
            values |= _parsed(name, source.table.fields[name], typed[name], page)
        reader = Reader(schema, role, learned)
        failed = reader.correct(page, Record(url, values), names, pages)
        reader.remember()
        problems = failed | problems
        unlearned -= set(names) - failed.keys()
        said |= {name: values[name] for name in names if name not in failed}
    if unlearned:
        reasons = "; ".join(f"{name}: {problems[name]}" for name in sorted(unlearned))
        raise PipelineError(f"Nothing was changed. {reasons}.")
    return said


def _parsed(name: str, field: Field, texts: Sequence[str], page: Page) -> Values:
    if not texts:
        if field.required:
            raise UsageError(f"`{name}` is required, so every record has one. Give its value.")
        return {name: None}
    if len(texts) > 1 and not field.many:
        raise UsageError(f"`{name}` holds one value, and was given {len(texts)}.")
    items: list[Any] = []
    for text in texts:
        try:
            items.append(field.datatype.parse(text, page.locale).value)
        except InvalidValue as error:
            raise UsageError(f"`{name}`: {text!r} {error}.") from None
    return {name: items if field.many else items[0]}


def _read(job: Job, manifest: Manifest, said: Values) -> Manifest:
    manifest = sanitize_visits(job, read_by_model(job, read_by_selectors(job, manifest)))
    outcome = job.get(manifest.visits[0].outcome, VisitOutcome)
    if outcome.status == "failed":
        raise PipelineError(
            f"Nothing was changed, as no page could then be read: {outcome.message}"
        )
    if not any(said.items() <= record.values.items() for record in outcome.records):
        raise PipelineError(
            "Nothing was changed: what was learned does not read that value back. "
            "Give the field a `css` selector."
        )
    return manifest
