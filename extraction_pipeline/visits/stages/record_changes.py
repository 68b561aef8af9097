"""Commit a run's visits to the warehouse. This is the last stage.

If the commit finds that stored records are missing, it stores nothing and raises
`SecondLookNeeded`. Their pages are then fetched again, and what both looks found is committed.
"""

from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from extraction_pipeline.common.records import Repair
from extraction_pipeline.extraction import Learned
from extraction_pipeline.extraction.selectors import upgraded
from extraction_pipeline.fetching.archiving import has_own_pages
from extraction_pipeline.history import (
    Commit,
    HoldSettings,
    SecondLookNeeded,
    Snapshot,
    VisitOutcome,
    Warehouse,
)
from extraction_pipeline.sources.options import HoldOptions
from extraction_pipeline.visits.archived import is_correction
from extraction_pipeline.visits.code_version import code_digest
from extraction_pipeline.visits.job import EXPIRY, SourceJob, close_folder
from extraction_pipeline.visits.manifests import (
    CarriedState,
    ExtractionContext,
    Manifest,
    Visit,
)
from extraction_pipeline.visits.stages.second_look import SecondLook
from extraction_pipeline.visits.stages.selector_records import reading_digest

# The model's prompt shows this many of the last visit's keys.
REMEMBERED_KEYS = 20
MOST_HOLDS = 200_000  # held changes per visit; each takes about 2 kB of memory


class VisitSummary(Commit, kw_only=True):
    """Summarize one committed visit, for the command line and for Dagster's metadata."""

    observed_at: datetime
    pages: int
    rejections: int
    first_rejection: str
    unread: dict[str, str]
    repairs: list[Repair]


def commit_visits(job: SourceJob, manifest: Manifest) -> list[VisitSummary]:
    """Commit the visits. A live one first takes a second look at what it found missing."""
    if not _may_look_again(job, manifest):
        return _commit(job, manifest, can_look_again=False)
    # If each item has its own page, the pages that seem gone are known before any commit.
    if has_own_pages(job.source):
        manifest = SecondLook(job, manifest).at_own_pages()
    try:
        return _commit(job, manifest, can_look_again=True)
    except SecondLookNeeded as needed:
        manifest = SecondLook(job, manifest).at_lists(needed.pages)
    return _commit(job, manifest, can_look_again=False)


def _may_look_again(job: SourceJob, manifest: Manifest) -> bool:
    """Return True for a live visit, unless it is the first or another was committed meanwhile."""
    if not any(visit.live and visit.result and not visit.failure for visit in manifest.visits):
        return False
    # The context has the time of the visit that was the newest when this one began.
    began_after = job.get(manifest.context, ExtractionContext).observed_at
    newest = Warehouse(job.settings).previous(job.source.name).observed_at
    return began_after is not None and began_after == newest


def _commit(job: SourceJob, manifest: Manifest, *, can_look_again: bool) -> list[VisitSummary]:
    warehouse = Warehouse(job.settings)
    name = job.source.name
    learned = job.get(manifest.learned, Learned)
    context = job.get(manifest.context, ExtractionContext)
    # If the user pinned or rolled back selectors during the visit, discard what it learned.
    previous = warehouse.previous(name)
    # `upgraded` converts stored selectors to today's format, which the context has.
    is_current = upgraded(previous.selectors or {}) == context.selectors
    selectors = learned.selectors if is_current and learned.selectors != context.selectors else None
    # `evidence_at` is the end of the last visit that could confirm a change. A run that was
    # requested before then overlaps it and may have seen the same glitch, so it confirms nothing.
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
        reports.append(_summary(snapshot, warehouse.commit(snapshot)))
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


def _summary(snapshot: Snapshot, commit: Commit) -> VisitSummary:
    first_rejection = ""
    if snapshot.rejections:
        first = snapshot.rejections[0]
        first_rejection = f"{first.path or 'a record'} on {first.url}: {first.reason}"
    return VisitSummary(
        **asdict(replace(commit, held=msgspec.to_builtins(commit.held))),
        observed_at=snapshot.observed_at,
        pages=snapshot.pages.get("all", 0),
        rejections=len(snapshot.rejections),
        first_rejection=first_rejection,
        unread=snapshot.unread,
        repairs=snapshot.repairs,
    )


def _hold_settings(options: HoldOptions | bool, *exempt: str) -> HoldSettings | None:
    if isinstance(options, bool):
        return HoldSettings(exempt=exempt, most=MOST_HOLDS) if options else None
    return HoldSettings(
        factor=options.factor,
        visits=options.visits,
        exempt=(*options.exempt, *exempt),
        most=MOST_HOLDS,
    )


def _snapshot(
    job: SourceJob,
    visit: Visit,
    outcome: VisitOutcome,
    learned: Learned,
    selectors: dict[str, Any] | None,
    evidence_at: datetime | None,
) -> Snapshot:
    """Add the source's settings to an outcome, and what the next visit must remember."""
    source = job.source
    some_keys = [record.key for record in outcome.records[:REMEMBERED_KEYS]]
    memory = CarriedState(
        crawl=visit.crawl,
        result=visit.result,
        definition=source.definition,
        usual=learned.usual,
        some_keys=some_keys,
        code=code_digest(),
        stamp=reading_digest(job, learned),
        evidence_at=evidence_at,
    )
    return Snapshot(
        **asdict(replace(outcome, llm_calls=visit.llm_calls)),
        source=source.name,
        visit=visit.id,
        observed_at=visit.observed_at,
        live=visit.live,
        schema=source.table,
        definition=source.definition,
        confirm_removal=source.options.confirm_removal,
        # The columns of the user's own spreadsheet are never held.
        holding=_hold_settings(source.options.hold, *source.options.list_columns),
        merges_addresses=source.options.merge_addresses,
        correction=is_correction(visit.id),
        selectors=None if outcome.status == "failed" else selectors,
        memory=msgspec.to_builtins(memory),
    )
