"""Diff each visit against the snapshot before it, and write what changed."""

from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct

from extraction_pipeline.common.records import Rejection, Repair
from extraction_pipeline.extraction import Learned
from extraction_pipeline.extraction.selectors import upgraded
from extraction_pipeline.fetching.archiving import has_own_pages
from extraction_pipeline.history import HoldSettings, SecondLookNeeded, Snapshot, Warehouse
from extraction_pipeline.sources.options import HoldOptions
from extraction_pipeline.visits.archived import is_correction
from extraction_pipeline.visits.job import EXPIRY, SourceJob, close_folder, code_digest
from extraction_pipeline.visits.manifests import (
    CarriedState,
    ExtractionContext,
    Manifest,
    Status,
    Visit,
    VisitOutcome,
)
from extraction_pipeline.visits.stages.second_look import SecondLook
from extraction_pipeline.visits.stages.selector_records import reading_digest

# Enough to show the model what a key looks like.
REMEMBERED_KEYS = 20
MOST_HOLDS = 200_000  # held changes per visit; each takes about 2 kB of memory


class VisitSummary(Struct):
    """Summarize one committed visit, for display."""

    observed_at: datetime
    version: int
    status: Status
    message: str
    pages: int
    records: int
    added: int
    changed: int
    removed: int
    held_removals: int
    rejections: int
    first_rejection: str
    unread: dict[str, str]
    repairs: list[Repair]
    changes: list[dict[str, Any]]
    held_changes: int = 0
    held: list[dict[str, Any]] = []  # the first of them, as rows of the view `held`


def commit_visits(job: SourceJob, manifest: Manifest) -> list[VisitSummary]:
    """Commit the visits. A live one first takes a second look at what it found missing."""
    if not _may_look_again(job, manifest):
        return _commit(job, manifest, can_look_again=False)
    if has_own_pages(job.source):
        manifest = SecondLook(job, manifest).at_own_pages()
    try:
        return _commit(job, manifest, can_look_again=True)
    except SecondLookNeeded as needed:
        manifest = SecondLook(job, manifest).at_lists(needed.pages)
    return _commit(job, manifest, can_look_again=False)


def _may_look_again(job: SourceJob, manifest: Manifest) -> bool:
    """Return True for a live visit that follows a snapshot, and that no other has overtaken."""
    if not any(visit.live and visit.result and not visit.failure for visit in manifest.visits):
        return False
    began_after = job.get(manifest.context, ExtractionContext).observed_at
    newest = Warehouse(job.settings).previous(job.source.name).observed_at
    return began_after is not None and began_after == newest


def _commit(job: SourceJob, manifest: Manifest, *, can_look_again: bool) -> list[VisitSummary]:
    warehouse = Warehouse(job.settings)
    name = job.source.name
    learned, context = (
        job.get(manifest.learned, Learned),
        job.get(manifest.context, ExtractionContext),
    )
    # A pin or rollback that came during the visit outranks what the visit learned.
    previous = warehouse.previous(name)
    is_current = upgraded(previous.selectors or {}) == context.selectors
    selectors = learned.selectors if is_current and learned.selectors != context.selectors else None
    evidence_at = msgspec.convert(previous.memory or {}, CarriedState).evidence_at
    reports = []
    for visit in manifest.visits:
        outcome = job.get(visit.outcome, VisitOutcome)
        # Do not warn about a damaged expiry file of an old run, since it holds no data.
        if damaged := [path for path in job.archive.take_damaged() if not path.endswith(EXPIRY)]:
            outcome.message = "; ".join(filter(None, [outcome.message, _damage_warning(damaged)]))
        overlapping = visit.live and _overlaps(manifest, evidence_at)
        if visit.live and not overlapping:
            evidence_at = datetime.now(UTC)
        snapshot = _snapshot(job, visit, outcome, learned, selectors, evidence_at)
        snapshot.overlapping, snapshot.can_look_again = overlapping, can_look_again
        commit = warehouse.commit(snapshot)
        reports.append(
            VisitSummary(
                observed_at=visit.observed_at,
                version=commit.version,
                status=commit.status,
                message=commit.message,
                pages=outcome.pages.get("all", 0),
                records=commit.records,
                added=commit.added,
                changed=commit.changed,
                removed=commit.removed,
                held_removals=commit.held_removals,
                rejections=len(outcome.rejections),
                first_rejection=_described(outcome.rejections[0]) if outcome.rejections else "",
                unread=outcome.unread,
                repairs=outcome.repairs,
                changes=commit.sample,
                held_changes=commit.held_changes,
                held=msgspec.to_builtins(commit.held),
            )
        )
    return reports


def finish_run(job: SourceJob, manifest: Manifest) -> None:
    """Clear the work files that neither the next visit nor one under way can need."""

    def needed() -> list[str]:
        newest = Warehouse(job.settings).previous(job.source.name).memory
        began_with = job.get(manifest.context, ExtractionContext).memory
        return [msgspec.convert(newest, CarriedState).result, began_with.result]

    close_folder(job.archive, job.source.name, job.run, needed)


def _overlaps(manifest: Manifest, evidence_at: datetime | None) -> bool:
    """Return True if this run was requested before the last non-overlapping visit ended."""
    if not (manifest.requested_at and evidence_at):
        return False
    # A time in the future was written by a clock that was ahead.
    return manifest.requested_at < evidence_at <= datetime.now(UTC)


def _damage_warning(paths: list[str]) -> str:
    more = f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
    return (
        f"the archive's file {paths[0]}{more} was damaged, as by a power loss, so what was needed "
        "is fetched or read again; `verify` checks the rest"
    )


def _described(rejection: Rejection) -> str:
    return f"{rejection.path or 'a record'} on {rejection.url}: {rejection.reason}"


def _hold_settings(options: HoldOptions | bool, *exempt: str) -> HoldSettings | None:
    if isinstance(options, bool):
        return HoldSettings(exempt=exempt, most=MOST_HOLDS) if options else None
    return HoldSettings(options.factor, options.visits, (*options.exempt, *exempt), MOST_HOLDS)


def _snapshot(
    job: SourceJob,
    visit: Visit,
    outcome: VisitOutcome,
    learned: Learned,
    selectors: dict[str, Any] | None,
    evidence_at: datetime | None,
) -> Snapshot:
    source = job.source
    some_keys = [record.key for record in outcome.records[:REMEMBERED_KEYS]]
    memory = CarriedState(
        visit.crawl,
        visit.result,
        source.definition,
        learned.usual,
        some_keys,
        code_digest(),
        reading_digest(job, learned),
        evidence_at=evidence_at,
    )
    return Snapshot(
        source=source.name,
        visit=visit.id,
        observed_at=visit.observed_at,
        live=visit.live,
        schema=source.table,
        definition=source.definition,
        status=outcome.status,
        message=outcome.message,
        records=outcome.records,
        held_keys=outcome.held_keys,
        unkeyed=outcome.unkeyed,
        gone_pages=outcome.gone_pages,
        listed=outcome.listed,
        unread_links=outcome.unread_links,
        confirm_removal=source.options.confirm_removal,
        holding=_hold_settings(source.options.hold, *source.options.list_columns),
        window=outcome.window,
        redirects=outcome.redirects,
        merged=outcome.merged,
        merges_addresses=source.options.merge_addresses,
        rereading=outcome.rereading,
        correction=is_correction(visit.id),
        pages=outcome.pages.get("all", 0),
        failed_pages=outcome.pages.get("failed", 0),
        fast_pages=outcome.pages.get("fast", 0),
        model_pages=outcome.pages.get("model", 0),
        unchanged_pages=outcome.pages.get("unchanged", 0),
        unread=outcome.unread,
        repairs=outcome.repairs,
        rejections=outcome.rejections,
        llm_calls=visit.llm_calls,
        selectors=None if outcome.status == "failed" else selectors,
        memory=msgspec.to_builtins(memory),
    )
