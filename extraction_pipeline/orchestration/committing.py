"""The work of `record_changes`: commit, publish, alert, and show what happened."""

from typing import Any

import dagster as dg
from msgspec import Struct

from extraction_pipeline.alerts import send_alerts, send_rival_alerts
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.orchestration.checks import check_results, standing_evaluations
from extraction_pipeline.orchestration.metadata import as_metadata
from extraction_pipeline.orchestration.steps import StepContext, pipeline_of
from extraction_pipeline.orchestration.tables import table_events
from extraction_pipeline.visits import Job, Manifest, Report, commit_visits, finish_run
from extraction_pipeline.visits.fetch_faults import judge_unfetched

RECEIPT = "receipt"
SHOWN_CHANGES = 50
NOTHING_WAITING = "No new visit is waiting. Materialize all the assets of this partition for one."


class Receipt(Struct):
    """Left in the run's work folder for the command that started it, which may be elsewhere."""

    reports: list[Report] = []
    warnings: list[str] = []


def commit(context: dg.AssetExecutionContext, job: Job, manifest: Manifest) -> list[Any]:
    """Returns the events that tell of it."""
    pipeline, partition = pipeline_of(context), context.partition_key
    if earlier := _earlier_reports(job, manifest):
        if failure := _failure_of(earlier):
            raise PipelineError(f"{NOTHING_WAITING} The last one failed: {failure}")
        context.log.warning(NOTHING_WAITING)
        status = {"status": NOTHING_WAITING}
        return [
            dg.AssetObservation(context.asset_key, partition=partition, metadata=status),
            *standing_evaluations(context.instance, pipeline.names, partition, []),
            *_no_check_results(context),
        ]
    if not (reports := _store(context, job, manifest)):
        status = {"status": "no visit was archived on this day"}
        return [dg.MaterializeResult(metadata=status), *_no_check_results(context)]
    # A check that came before its materialization would not be tied to it.
    result: dg.MaterializeResult[Any] = dg.MaterializeResult(
        metadata=as_metadata(_facts(job.source.name, reports)),
        check_results=list(check_results(job.source, reports, live=manifest.mode == "visit")),
    )
    published = {job.source.name: job.run} if pipeline.publishes else {}
    return [result, *table_events(job.settings, pipeline.names, published, pipeline.sources)]


def fail_if_unfetched(context: StepContext, job: Job, manifest: Manifest) -> Manifest:
    """A visit that got no page ends at `pages`, so that re-executing from there fetches again."""
    if failed := judge_unfetched(job, manifest):
        _store(context, job, failed)
    return manifest


def _store(context: StepContext, job: Job, manifest: Manifest) -> list[Report]:
    """Raises PipelineError for a failed visit, once it is logged and told."""
    reports = commit_visits(job, manifest)
    if pipeline_of(context).publishes:
        Warehouse(job.settings).publish()
    warnings = send_alerts(job.settings, job.source) + send_rival_alerts(job.settings, job.source)
    job.put(RECEIPT, Receipt(reports, warnings))
    if reports:
        job.archive.save(_reports_path(manifest), reports)
    finish_run(job, manifest)
    for warning in warnings:
        context.log.warning(warning)
    if failure := _failure_of(reports):
        raise PipelineError(failure)
    return reports


def _no_check_results(context: dg.AssetExecutionContext) -> list[dg.Output[None]]:
    """Each check is an output that the step must give, with a verdict or without."""
    return [dg.Output(None, name) for name in context.op_def.outs if name != "result"]


def _earlier_reports(job: Job, manifest: Manifest) -> list[Report]:
    """Those of a run that has committed these very records."""
    found = job.get_if_kept(_reports_path(manifest), list[Report]) if manifest.visits else None
    return found or []


def _reports_path(manifest: Manifest) -> str:
    return f"{manifest.visits[-1].outcome}.committed"


def _failure_of(reports: list[Report]) -> str:
    """A replayed day stands if any of its visits does."""
    failed = reports and all(report.status == "failed" for report in reports)
    return (reports[-1].message or "the visit failed") if failed else ""


def _facts(source: str, reports: list[Report]) -> dict[str, Any]:
    last = reports[-1]
    columns = ("key", "kind", "field", "old", "new")
    changes = [{name: row[name] for name in columns} for r in reports for row in r.changes]
    counts = {
        kind: sum(getattr(report, kind) for report in reports)
        for kind in ("added", "changed", "removed")
    }
    shown, total = changes[:SHOWN_CHANGES], sum(counts.values())
    since = f"{reports[0].observed_at:%Y-%m-%dT%H:%M:%S.%f}"
    rest = (
        f"{len(shown)} of {total:,}. For all: extraction-pipeline changes {source} --since {since}"
    )
    return {
        "status": last.status,
        "note": last.message,
        "visited at": dg.MetadataValue.timestamp(last.observed_at),
        "snapshot": last.version,
        "dagster/partition_row_count": last.records,
        **counts,
        "removals waiting for another visit": last.held_removals,
        "changes shown": rest if total > len(shown) else "",
        "changes": shown,
    }
