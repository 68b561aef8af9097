"""The work of `record_changes`: commit, publish, alert, and show what happened."""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from msgspec import Struct

from extraction_pipeline.alerts import send_alerts
from extraction_pipeline.history import Warehouse
from extraction_pipeline.orchestration.checks import check_results
from extraction_pipeline.orchestration.metadata import as_metadata
from extraction_pipeline.orchestration.resources import job_of, pipeline_of
from extraction_pipeline.visits import Manifest, Report, commit_visits, finish_run

RECEIPT = "receipt"
SHOWN_CHANGES = 100


class Receipt(Struct):
    """Left in the run's work folder for the command that started it, which may be elsewhere."""

    reports: list[Report] = []
    warnings: list[str] = []


def commit(
    context: dg.AssetExecutionContext, manifest: Manifest
) -> Iterator[dg.AssetCheckResult | dg.MaterializeResult[Any]]:
    with job_of(context, manifest) as job:
        reports = commit_visits(job, manifest)
        if pipeline_of(context).publishes:
            Warehouse(job.settings).publish()
        warnings = send_alerts(job.settings, job.source)
        job.put(RECEIPT, Receipt(reports, warnings))
        finish_run(job, manifest)
    for warning in warnings:
        context.log.warning(warning)
    yield from check_results(job.source, reports, live=manifest.mode == "visit")
    # A replayed day stands if any of its visits does.
    if reports and all(report.status == "failed" for report in reports):
        raise dg.Failure(reports[-1].message, allow_retries=False)
    yield dg.MaterializeResult(metadata=as_metadata(_facts(reports)))


def _facts(reports: list[Report]) -> dict[str, Any]:
    if not reports:
        return {"status": "no visit was archived on this day"}
    last = reports[-1]
    columns = ("key", "kind", "field", "old", "new")
    changes = [{name: row[name] for name in columns} for r in reports for row in r.changes]
    return {
        "status": last.status,
        "note": last.message,
        "snapshot": last.version,
        "dagster/partition_row_count": last.records,
        "added": sum(report.added for report in reports),
        "changed": sum(report.changed for report in reports),
        "removed": sum(report.removed for report in reports),
        "removals waiting for another visit": last.held_removals,
        "changes": changes[:SHOWN_CHANGES],
    }
