"""The checks on `record_changes`: can today's table be trusted?"""

import warnings
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import dagster as dg
import msgspec

from extraction_pipeline.orchestration.metadata import as_metadata
from extraction_pipeline.sources import Source
from extraction_pipeline.sources.schedules import is_stale
from extraction_pipeline.visits import Report

CHECKS = {
    "fresh": "The source has not missed two scheduled visits in a row.",
    "complete": "Every page was fetched and read, so removals can be trusted.",
    "fields_extracted": "Every field was extracted, or is known to be absent.",
    "no_rejections": "No value or record was dropped as invalid.",
    "no_repairs": "The selectors needed no repair. After one, look over the new values.",
}


def check_specs(partitions: dg.PartitionsDefinition[str]) -> list[dg.AssetCheckSpec]:
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        return [
            dg.AssetCheckSpec(
                name, asset="record_changes", description=description, partitions_def=partitions
            )
            for name, description in CHECKS.items()
        ]


def check_results(
    source: Source, reports: list[Report], *, live: bool
) -> Iterator[dg.AssetCheckResult]:
    """Text from pages goes into metadata only, since a description is rendered as Markdown."""
    last_good = reports[-1].last_good_visit if reports else None
    stale = live and is_stale(source.options.schedule, last_good, datetime.now(UTC))
    yield _result("fresh", not stale, {"last good visit": last_good and str(last_good)})

    short = [report for report in reports if report.status != "complete"]
    yield _result("complete", not short, {"why": "; ".join(report.message for report in short)})

    unread = {name: why for report in reports for name, why in report.unread.items()}
    rows = [{"field": name, "why": why} for name, why in unread.items()]
    yield _result("fields_extracted", not unread, {"not extracted": rows})

    rejections = sum(report.rejections for report in reports)
    first = next((report.first_rejection for report in reports if report.rejections), "")
    facts = {"rejections": rejections, "first": first}
    yield _result("no_rejections", not rejections, facts, dg.AssetCheckSeverity.WARN)

    repairs = msgspec.to_builtins([repair for report in reports for repair in report.repairs])
    yield _result("no_repairs", not repairs, {"repairs": repairs}, dg.AssetCheckSeverity.WARN)


def _result(
    name: str,
    passed: bool,
    facts: dict[str, Any],
    severity: dg.AssetCheckSeverity = dg.AssetCheckSeverity.ERROR,
) -> dg.AssetCheckResult:
    metadata = as_metadata(facts)
    return dg.AssetCheckResult(check_name=name, passed=passed, severity=severity, metadata=metadata)
