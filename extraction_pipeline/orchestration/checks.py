"""The checks on `record_changes`: can today's table be trusted?"""

import warnings
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import dagster as dg
import msgspec

from extraction_pipeline.orchestration.metadata import as_metadata
from extraction_pipeline.orchestration.names import Names
from extraction_pipeline.orchestration.partitions import OFFERED_DAYS, partition_key, split_key
from extraction_pipeline.sources import Source
from extraction_pipeline.sources.schedules import is_stale
from extraction_pipeline.visits import Report

CHECKS = {
    "fresh": "The source has not missed two scheduled visits in a row.",
    "complete": "Every page was fetched and read, so removals can be trusted.",
    "fields_extracted": "Every field was extracted, or is known to be absent.",
    "no_rejections": "No value or record was dropped as invalid.",
    "no_repairs": "The selectors needed no repair. After one, look over the new values.",
    "no_held_changes": "No implausible change is waiting for a later visit to confirm it.",
}


def check_specs(names: Names, partitions: dg.PartitionsDefinition[str]) -> list[dg.AssetCheckSpec]:
    asset = names.key("record_changes")
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        return [
            dg.AssetCheckSpec(name, asset=asset, description=description, partitions_def=partitions)
            for name, description in CHECKS.items()
        ]


def check_results(
    source: Source, reports: list[Report], *, live: bool
) -> Iterator[dg.AssetCheckResult]:
    """Text from pages goes into metadata only, since a description is rendered as Markdown."""
    last_good = reports[-1].observed_at
    yield freshness(source, last_good) if live else check_result("fresh", True, {})

    short = [report for report in reports if report.status != "complete"]
    yield check_result(
        "complete", not short, {"why": "; ".join(report.message for report in short)}
    )

    unread = {name: why for report in reports for name, why in report.unread.items()}
    rows = [{"field": name, "why": why} for name, why in unread.items()]
    yield check_result("fields_extracted", not unread, {"not extracted": rows})

    rejections = sum(report.rejections for report in reports)
    first = next((report.first_rejection for report in reports if report.rejections), "")
    facts = {"rejections": rejections, "first": first}
    yield check_result("no_rejections", not rejections, facts, dg.AssetCheckSeverity.WARN)

    repairs = msgspec.to_builtins([repair for report in reports for repair in report.repairs])
    yield check_result("no_repairs", not repairs, {"repairs": repairs}, dg.AssetCheckSeverity.WARN)

    yield check_result(
        "no_held_changes",
        not reports[-1].held_changes,
        _held(source, reports[-1]),
        dg.AssetCheckSeverity.WARN,
    )


def _held(source: Source, report: Report) -> dict[str, Any]:
    if not report.held_changes:
        return {}
    return {
        "held": f"{len(report.held)} of {report.held_changes:,} are shown",
        "changes": report.held,
        "to decide now": f"extraction-pipeline held accept|drop {source.name}",
    }


def freshness(source: Source, last_good: datetime | None) -> dg.AssetCheckResult:
    """A source that was never visited has missed only the visits since its file was saved."""
    schedule = source.options.schedule
    since = last_good or datetime.fromtimestamp(source.path.stat().st_mtime, UTC)
    stale = is_stale(schedule, since, datetime.now(UTC))
    missed = "Two scheduled times" if schedule else "Two days"
    facts = {
        "why": f"{missed} have passed with no good visit." if stale else "",
        "last good visit": dg.MetadataValue.timestamp(last_good) if last_good else "none yet",
    }
    return check_result("fresh", not stale, facts)


def standing_evaluations(
    instance: dg.DagsterInstance, names: Names, partition: str, known: list[dg.AssetCheckResult]
) -> Iterator[dg.AssetCheckEvaluation]:
    """For a run that stored nothing: the last good visit's results stand, beside the `known` ones.

    Without results, Dagster would paint every check of a failed run red.
    """
    asset = names.key("record_changes")
    earlier = last_evaluations(instance, asset, partition)
    unjudged = {"note": "No visit has stored anything lately."}
    results = {name: check_result(name, True, unjudged) for name in CHECKS}
    for name, each in earlier.items():
        facts = {**each.metadata, "note": "As of the last good visit."}
        results[name] = check_result(name, each.passed, facts, each.severity)
    results |= {each.check_name or "": each for each in known}
    for result in results.values():
        yield evaluation(result, asset, partition, earlier.get("complete"))


def last_evaluations(
    instance: dg.DagsterInstance, asset: dg.AssetKey, partition: str
) -> dict[str, dg.AssetCheckEvaluation]:
    """Those of the source's last good visit, on this partition's day or shortly before."""
    day, source = split_key(partition)
    days = [partition_key(day - timedelta(days=ago), source) for ago in range(OFFERED_DAYS)]
    wanted = dg.AssetRecordsFilter(asset, asset_partitions=days)
    for record in instance.fetch_materializations(wanted, limit=OFFERED_DAYS).records:
        logs = instance.all_logs(record.run_id, of_type=dg.DagsterEventType.ASSET_CHECK_EVALUATION)
        found = [entry.get_dagster_event().asset_check_evaluation_data for entry in logs]
        if ours := {each.check_name: each for each in found if each.asset_key == asset}:
            return ours
    return {}


def evaluation(
    result: dg.AssetCheckResult,
    asset: dg.AssetKey,
    partition: str | None = None,
    earlier: dg.AssetCheckEvaluation | None = None,
) -> dg.AssetCheckEvaluation:
    """A result from outside the asset's step. The UI hides one that names no materialization."""
    same = earlier if earlier and earlier.partition == partition else None
    return dg.AssetCheckEvaluation(
        asset_key=asset,
        check_name=result.check_name or "",
        passed=result.passed,
        metadata=result.metadata,
        severity=result.severity,
        partition=partition,
        target_materialization_data=same.target_materialization_data if same else None,
    )


def check_result(
    name: str,
    passed: bool,
    facts: dict[str, Any],
    severity: dg.AssetCheckSeverity = dg.AssetCheckSeverity.ERROR,
) -> dg.AssetCheckResult:
    metadata = as_metadata(facts)
    return dg.AssetCheckResult(check_name=name, passed=passed, severity=severity, metadata=metadata)
