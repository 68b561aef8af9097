"""Do the work of `record_changes`, the last asset: commit, publish, alert, and report the result.

The step also saves a `RunSummary` in the run's work folder. The command that started the run prints
it, and its presence shows a repeated step that the commit is done.
"""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from msgspec import Struct
from msgspec.structs import replace

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.orchestration.assets.checks import (
    CHECKS,
    CheckResults,
    read_check_results,
    table_reports,
)
from extraction_pipeline.orchestration.assets.metadata import as_metadata
from extraction_pipeline.orchestration.assets.steps import (
    NOTHING_ARCHIVED,
    NOTHING_WAITING,
    StepContext,
    pipeline_of,
    tables_in_run,
)
from extraction_pipeline.orchestration.run_history import note_unchanged_visit
from extraction_pipeline.outputs.alerts import send_alerts, send_rival_alerts
from extraction_pipeline.visits import (
    Manifest,
    SourceJob,
    VisitSummary,
    commit_visits,
    finish_run,
    work_folder,
)
from extraction_pipeline.visits.run_control import judge_unfetched

SUMMARY_FILE = "receipt"
SHOWN_CHANGES = 50
KINDS = ("added", "changed", "removed")
# The number of a source's rows in the change feed, which grows with every change or retraction.
CHANGE_COUNT = "SELECT count(*) AS length FROM feed WHERE source = ?"


class RunSummary(Struct):
    """Carry a run's results, through its work folder, to the command that started it."""

    reports: list[VisitSummary] = []
    warnings: list[str] = []


def commit(
    context: dg.AssetExecutionContext, job: SourceJob, manifest: Manifest | None
) -> Iterator[Any]:
    """Store the waiting work now, if there is any, and return its Dagster events.

    `manifest` describes the work of the earlier steps, and is None if none is waiting. In this
    module, `facts` are what Dagster shows as metadata. They are None if this call stored nothing.
    """
    source = job.source.name
    # A cluster hands a step out again if its worker dies, even just after the commit.
    if not manifest or job.archive.exists(f"{work_folder(source, job.run)}/{SUMMARY_FILE}"):
        facts = None
    elif manifest.mode == "replay":
        facts = _replay_facts(_store(context, job, manifest))
    else:
        facts = _visit_facts(source, _store(context, job, manifest)[-1])
    verdict = read_check_results(job.settings, [source])[source]
    # A replay's facts have no counts, so a replay never counts as unchanged. The run of an
    # unchanged, healthy visit is tagged, so that its log can be shortened later.
    is_unchanged = facts and all(facts.get(kind) == 0 for kind in KINDS)
    if is_unchanged and all(each.passed for each in verdict.results.values()):
        note_unchanged_visit(context.instance, pipeline_of(context).names, context.run)
    return _events(context, verdict, facts, has_stored=bool(facts and manifest and manifest.visits))


def fail_if_unfetched(context: StepContext, job: SourceJob, manifest: Manifest) -> Manifest:
    """Fail a visit that got no page at `pages`, so that re-executing it fetches again.

    `_store` logs the failed visit, and then raises the error.
    """
    if failed := judge_unfetched(job, manifest):
        _store(context, job, failed)
    return manifest


def _store(context: StepContext, job: SourceJob, manifest: Manifest) -> list[VisitSummary]:
    """Commit, publish and send alerts. Then raise PipelineError if the visit failed."""
    reports = _replay(job, manifest) if manifest.mode == "replay" else commit_visits(job, manifest)
    if pipeline_of(context).publishes:
        Warehouse(job.settings).publish()
    warnings = send_alerts(job.settings, job.source) + send_rival_alerts(job.settings, job.source)
    job.put(SUMMARY_FILE, RunSummary(reports, warnings))
    finish_run(job, manifest)
    for warning in warnings:
        context.log.warning(warning)
    # A replayed day fails only if all of its visits failed.
    if reports and all(report.status == "failed" for report in reports):
        raise PipelineError(reports[-1].message or "the visit failed")
    return reports


def _events(
    context: dg.AssetExecutionContext,
    verdict: CheckResults,
    facts: dict[str, Any] | None,
    *,
    has_stored: bool,
) -> Iterator[Any]:
    """Yield the step's result and its checks, and perhaps the events of `latest/<source>`.

    `has_stored` says that at least one visit was committed. Only then is the table materialized.
    """
    # A check is tied to the materialization before it.
    if facts:
        yield dg.MaterializeResult(metadata=as_metadata(facts))
    else:
        context.log.warning(NOTHING_WAITING)
        yield dg.AssetObservation(
            context.asset_key, partition=context.partition_key, metadata={"status": NOTHING_WAITING}
        )
    yield from (verdict.results[name] for name in CHECKS)
    pipeline = pipeline_of(context)
    source = verdict.health.name
    # Report the table here, unless someone else will: a command does so after its last run, and so
    # does the table's own step, if this run has one.
    if pipeline.publishes and source not in tables_in_run(context):
        runs = {source: context.run.run_id} if has_stored else {}
        yield from table_reports(
            pipeline.settings, context.instance, pipeline.names, {source: verdict}, runs
        )


def _replay(job: SourceJob, manifest: Manifest) -> list[VisitSummary]:
    """Commit a replay. If it changed no history, report none of its visits' old changes."""
    before = _change_count(job)
    reports = commit_visits(job, manifest)
    if _change_count(job) > before:
        return reports
    return [replace(each, added=0, changed=0, removed=0, changes=[]) for each in reports]


def _change_count(job: SourceJob) -> int:
    rows = Warehouse(job.settings).query(CHANGE_COUNT, [job.source.name])
    return int(rows[0]["length"]) if rows else 0


def _snapshot_facts(report: VisitSummary) -> dict[str, Any]:
    return {
        "status": report.status,
        "note": report.message,
        "visited at": dg.MetadataValue.timestamp(report.observed_at),
        "snapshot": report.version,
        "dagster/partition_row_count": report.records,
    }


def _visit_facts(source: str, report: VisitSummary) -> dict[str, Any]:
    columns = ("key", "kind", "field", "old", "new")
    shown = [{name: row[name] for name in columns} for row in report.changes[:SHOWN_CHANGES]]
    counts = {kind: getattr(report, kind) for kind in KINDS}
    total = sum(counts.values())
    since = f"{report.observed_at:%Y-%m-%dT%H:%M:%S.%f}"
    rest = (
        f"{len(shown)} of {total:,}. For all: extraction-pipeline changes {source} --since {since}"
    )
    return {
        **_snapshot_facts(report),
        **counts,
        "removals waiting for another visit": report.held_removals,
        "changes shown": rest if total > len(shown) else "",
        "changes": shown,
    }


def _replay_facts(reports: list[VisitSummary]) -> dict[str, Any]:
    """Describe a replay, whose visits' changes are old ones and so are not listed."""
    if not reports:
        return {"status": NOTHING_ARCHIVED}
    return {
        "replay": "This is a replay of archived pages, and no new visit.",
        "visits replayed": len(reports),
        **_snapshot_facts(reports[-1]),
    }
