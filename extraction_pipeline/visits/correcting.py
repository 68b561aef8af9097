"""Learn from the user's correction of one record, and read the last visit's pages again."""

import re
import uuid
from collections.abc import Mapping, Sequence
from copy import deepcopy
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.diffs import keyed_items
from extraction_pipeline.common.records import Evidence, Record, Values
from extraction_pipeline.common.values import InvalidValue
from extraction_pipeline.errors import PipelineError, UsageError
from extraction_pipeline.extraction import Learned, Reader
from extraction_pipeline.extraction.combining import pair_records
from extraction_pipeline.extraction.llm import Answers
from extraction_pipeline.extraction.llm.client.replies import is_derived
from extraction_pipeline.fetching import Crawl
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.page import Page
from extraction_pipeline.sanitizing import sanitize_records
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Field, Role, Schema, Source
from extraction_pipeline.sources.yaml_file import suggestion
from extraction_pipeline.visits.archived import correcting_visit
from extraction_pipeline.visits.job import SourceJob
from extraction_pipeline.visits.manifests import (
    ExtractionContext,
    Manifest,
    VisitOutcome,
    VisitReadings,
)
from extraction_pipeline.visits.stages.extraction_context import load_context
from extraction_pipeline.visits.stages.llm_records import read_by_model
from extraction_pipeline.visits.stages.record_changes import commit_visits, finish_run
from extraction_pipeline.visits.stages.sanitized_records import sanitize_visits
from extraction_pipeline.visits.stages.selector_records import read_by_selectors

# Read the values that the user types for `correct`.
# --------------------------------------------------------------------------------------------------

# One step of a path such as `fixes[CVE-2026-1].severity`.
_STEP = re.compile(r"(?:\[(?P<item>.+?)\])?\.(?P<name>[^.\[]+)")


def top_field_of(path: str, fields: Mapping[str, Field]) -> str:
    """Return the record's field in which a path starts."""
    return path if path in fields else re.split(r"[.\[]", path)[0]


def corrected_value(
    values: Values, fields: Mapping[str, Field], path: str, texts: Sequence[str], page: Page
) -> Any:
    """Return the top-level field's new value, after setting `path` in it to the typed `texts`."""
    top = name = top_field_of(path, fields)
    record = {top: deepcopy(values.get(top))}
    holder: Any = record
    spec, rest = fields[top], path.removeprefix(top)
    while rest:
        if not (step := _STEP.match(rest)) or not spec.fields or spec.many != bool(step["item"]):
            raise UsageError(f"`{path}` names no part of `{top}`. Write it as `changes` prints it.")
        if step["name"] not in spec.fields:
            mend = suggestion(step["name"], spec.fields)
            raise UsageError(f"`{name}` has no field `{step['name']}`. {mend}")
        holder = _item(holder[name], spec, step["item"]) if spec.many else holder[name]
        if not isinstance(holder, dict):
            raise UsageError(f"The record has nothing at `{path}`. `explain` shows its values.")
        name, spec, rest = step["name"], spec.fields[step["name"]], rest[step.end() :]
        holder.setdefault(name, None)
    holder[name] = _parsed(name, spec, texts, page)
    return record[top]


def _item(items: list[Any] | None, spec: Field, label: str) -> Any:
    by_label = keyed_items(items, spec) or {str(n): item for n, item in enumerate(items or ())}
    return by_label.get(label)


def _parsed(name: str, field: Field, texts: Sequence[str], page: Page) -> Any:
    if not texts:
        if field.required:
            raise UsageError(f"`{name}` is required, so every record has one. Give its value.")
        return None
    if len(texts) > 1 and not field.many:
        raise UsageError(f"`{name}` holds one value, and was given {len(texts)}.")
    if field.fields:
        return _parsed_objects(name, field, texts, page)
    items: list[Any] = []
    for text in texts:
        try:
            items.append(field.datatype.parse(text, page.locale).value)
        except InvalidValue as error:
            raise UsageError(f"`{name}`: {text!r} {error}.") from None
    return items if field.many else items[0]


def _parsed_objects(name: str, field: Field, texts: Sequence[str], page: Page) -> Any:
    try:
        decoded = [msgspec.json.decode(text) for text in texts]
    except msgspec.DecodeError:
        example = f"{name}{'[0]' * field.many}.{next(iter(field.fields or ()))}"
        raise UsageError(f"Give `{name}` as JSON, or name one part, as in `{example}`.") from None
    raw = decoded if field.many and not isinstance(decoded[0], list) else decoded[0]
    values, rejections = sanitize_records(Schema({name: field}), [{name: raw}], page.locale, "")
    for fault in rejections:
        raise UsageError(f"`{fault.path or name}`: {fault.reason}.")
    return values[0][name]


# `correct`: learn from the user's values for one record, and read the last visit's pages again.
# --------------------------------------------------------------------------------------------------

CORRECTED = "corrected by the user; it stands until the record's text changes"

# Maps a field, or a path into one, to what the user typed: nothing, one value, or a list's items.
Typed = Mapping[str, Sequence[str]]


def correct_record(settings: Settings, source: Source, key: str, typed: Typed) -> list[Row]:
    """Learn from the values typed for one record, and read the last visit's pages again.

    Return the changes that follow, in this record and in others. An error stores nothing.
    """
    for name in {top_field_of(path, source.table.fields) for path in typed} - {
        *source.table.fields
    }:
        mend = suggestion(name, source.table.fields)
        raise UsageError(f"{source.name} has no field `{name}`. {mend}")
    for name in typed.keys() & source.table.listed:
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
        said = _teach(job, crawl, learned, record, typed)
        _forget_readings(job, context, set(_pages_of(source, record).values()))
        manifest.context = job.put("context", context)
        visit = correcting_visit(source.name, context.observed_at)
        # List the visit in the archive only after the corrected values have been read back.
        unlisted = replace(visit, crawl=context.memory.crawl)
        manifest = replace(manifest, visits=[unlisted], learned=job.put("taught", learned))
        manifest = _read_back(job, manifest, said)
        job.archive.save(visit.crawl, crawl)
        commit_visits(job, manifest)
    finally:
        finish_run(job, manifest)
    sql = "SELECT key, kind, field, old, new FROM changes WHERE source = ? AND visit = ?"
    return warehouse.query(f"{sql} ORDER BY key <> ?, key, field", [source.name, visit.id, key])


def _pages_of(source: Source, record: Record) -> dict[Role, str]:
    urls: dict[Role, str] = {"main": record.url}
    if follow := source.options.follow:
        urls["detail"] = record.values.get(follow.link) or ""
    return urls


def _teach(job: SourceJob, crawl: Crawl, learned: Learned, stored: Record, typed: Typed) -> Values:
    """Learn each field on the first of the record's pages that shows it. Return the values."""
    source, problems = job.source, dict[str, str]()
    fields = {path: top_field_of(path, source.table.fields) for path in typed}
    unlearned, said = set(fields.values()), Values()
    for role, url in _pages_of(source, stored).items():
        schema = source.schemas[role]
        # Teach an empty value on both the list and the detail page, or the other would refill it.
        paths = [
            p for p, n in fields.items() if n in schema.fields and (n in unlearned or not typed[p])
        ]
        names = list(dict.fromkeys(fields[path] for path in paths))
        pages = job.pages(crawl, role, {})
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
        # No selector reads these, so the model's answer is what has to change.
        by_model = {
            name for name in failed if name in reader.model_only or is_derived(schema.fields[name])
        }
        if by_model and _correct_answer(job, reader, page, Record(url, values), by_model):
            failed = {name: why for name, why in failed.items() if name not in by_model}
        reader.remember()
        problems = failed | problems
        unlearned -= set(names) - failed.keys()
        said |= {name: values[name] for name in names if name not in failed}
    if unlearned:
        reasons = "; ".join(f"{name}: {problems[name]}" for name in sorted(unlearned))
        raise PipelineError(f"Nothing was changed. {reasons}.")
    return said


def _correct_answer(
    job: SourceJob, reader: Reader, page: Page, said: Record, names: set[str]
) -> bool:
    """Put the user's values into the model's last answer, until the record's text changes.

    Return False if the model gave no such record.
    """
    schema = reader.schema
    answers = Answers(job.archive, reader.usual.answers)
    reading = job.extractor().recall(page, schema, answers)
    if not (reading and (record := next(pair_records(schema, [said], reading.records))[1])):
        return False
    record = reading.records[0] if not schema.many else record
    for name in names:
        record.values[name] = said.values[name]
        record.evidence[name] = Evidence("model", note=CORRECTED)
    job.extractor().remember(page, schema, answers, reading)
    return True


def _forget_readings(job: SourceJob, context: ExtractionContext, urls: set[str]) -> None:
    """Have these pages read again, though neither they nor the selectors have changed."""
    if result := job.get_if_kept(context.memory.result, VisitReadings):
        for pages in result.pages.values():
            for url in pages.keys() & urls:
                pages[url].digest = ""
        context.memory.result = job.put("result.earlier", result)


def _read_back(job: SourceJob, manifest: Manifest, said: Values) -> Manifest:
    """Run the reading stages, and raise PipelineError unless they give the corrected values."""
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
