"""Describe a source's stored state as Dagster events: its checks, and its table.

Each check states the source's present health, as the command `status` sees it. So a result depends
only on what is stored, and a step, a command and the sensor all give the same one. Text from pages
goes only into metadata, since the UI renders a description as Markdown.

A `verdict` is one source's `CheckResults`, and `verdicts` has them by the source's name. The checks
appear on two assets: on each partition of `record_changes`, and on `latest/<source>`, which stands
for the source's table.
"""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.database.published import describe_tables
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.history.tables.queries import Query, held_query
from extraction_pipeline.orchestration.assets.metadata import as_metadata, table_schema
from extraction_pipeline.orchestration.instance import from_stored_form
from extraction_pipeline.orchestration.names import DefinitionNames
from extraction_pipeline.outputs.report.health import SourceHealth, read_health
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources.schedules import is_stale

CHECKS = {
    "fresh": "The source has not missed two scheduled visits in a row.",
    "complete": "The last visit fetched and read every page, so removals can be trusted.",
    "fields_extracted": "Every field was extracted, or is known to be absent.",
    "no_rejections": "No value or record was dropped as invalid.",
    "no_repairs": "The selectors needed no repair. After one, look over the new values.",
    "no_held_changes": "No implausible change is waiting for a later visit to confirm it.",
}
TABLE_CHECKS = {"file_loads": "The source's file has no mistake.", **CHECKS}
WARN, ERROR = dg.AssetCheckSeverity.WARN, dg.AssetCheckSeverity.ERROR
SHOWN_ROWS = 50
# The first rows that these visits left in a table, each with the number of all of them.
ROWS_OF_VISITS = f"""
    SELECT *, count(*) OVER (PARTITION BY source) AS total FROM {{table}}
    SEMI JOIN (SELECT unnest(?::VARCHAR[]) AS source, unnest(?::VARCHAR[]) AS visit)
        USING (source, visit)
    QUALIFY row_number() OVER (PARTITION BY source ORDER BY {{order}}) <= {SHOWN_ROWS}
    ORDER BY {{order}}
"""

DATA_VERSION_TAG = "dagster/data_version"


@dataclass
class CheckResults:
    """Hold a source's health, and the result of each check."""

    health: SourceHealth
    results: dict[str, dg.AssetCheckResult]

    @property
    def has_table(self) -> bool:
        """Return True if some visit of the source has stored a snapshot."""
        return self.health.last_good is not None


def check_specs(
    asset: dg.AssetKey, partitions: dg.PartitionsDefinition[str] | None = None
) -> list[dg.AssetCheckSpec]:
    """Declare the checks of `record_changes`, which has partitions, or of a source's table."""
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        return [
            dg.AssetCheckSpec(name, asset=asset, description=description, partitions_def=partitions)
            for name, description in (CHECKS if partitions else TABLE_CHECKS).items()
        ]


def read_check_results(settings: Settings, sources: Sequence[str] = ()) -> dict[str, CheckResults]:
    """Evaluate every check of the named sources, or of all, and return the results by source."""
    now = datetime.now(UTC)
    healths = read_health(settings, sources, now)
    good = {each.name: each.last_good["visit"] for each in healths if each.last_good}

    def of_last_good_visits(table: str, order: str) -> Query:
        sql = ROWS_OF_VISITS.format(table=table, order=order)
        return Query(sql, [list(good), list(good.values())])

    answers = Warehouse(settings).query_each(
        of_last_good_visits("rejections", "url, path, reason"),
        of_last_good_visits("repairs", "field, url"),
        held_query(list(good)),
    )
    rejections, repairs, held = map(_by_source, answers)
    verdicts = {}
    for health in healths:
        name = health.name
        results = [
            _file_loads(health),
            _fresh(health, now),
            _complete(health),
            _fields_extracted(health),
            _no_rejections(rejections[name]),
            _no_repairs(repairs[name]),
            _no_held_changes(name, held[name]),
        ]
        verdicts[name] = CheckResults(health, {each.check_name or "": each for each in results})
    return verdicts


def check_evaluations(
    instance: dg.DagsterInstance,
    verdict: CheckResults,
    asset: dg.AssetKey,
    partition: str | None = None,
) -> Iterator[dg.AssetCheckEvaluation]:
    """Yield a source's check results as events on `asset`, for use outside that asset's own step.

    Each event names the asset's latest materialization, because the UI hides a result that does
    not.
    """
    wanted = dg.AssetRecordsFilter(asset, asset_partitions=[partition] if partition else None)
    records = instance.fetch_materializations(wanted, limit=1).records
    target = _target(records[0]) if records else None
    for name in CHECKS if partition else TABLE_CHECKS:
        result = verdict.results[name]
        yield dg.AssetCheckEvaluation(
            asset_key=asset,
            check_name=name,
            passed=result.passed,
            metadata=result.metadata,
            severity=result.severity,
            partition=partition,
            target_materialization_data=target,
        )


def table_reports(
    settings: Settings,
    instance: dg.DagsterInstance,
    names: DefinitionNames,
    verdicts: Mapping[str, CheckResults],
    runs: Mapping[str, str],
) -> Iterator[Any]:
    """Yield the events of `table_events`, and then the checks of every source in `verdicts`.

    Store each event before asking for the next, since the checks look up the latest
    materialization.
    """
    yield from table_events(settings, names, verdicts, runs)
    for source, verdict in verdicts.items():
        yield from check_evaluations(instance, verdict, names.latest(source))


def table_events(
    settings: Settings,
    names: DefinitionNames,
    verdicts: Mapping[str, CheckResults],
    runs: Mapping[str, str],
) -> Iterator[dg.AssetMaterialization]:
    """Yield a materialization of `latest/<source>` for each source in `runs` that has a table.

    `runs` maps a source to the id of the run that wrote its table, or to "" if no run did.
    """
    stored = [name for name in runs if name in verdicts and verdicts[name].has_table]
    for name, table in describe_tables(settings, stored).items():
        facts = {
            "dagster/row_count": table.rows,
            "dagster/column_schema": table_schema(table.columns, verdicts[name].health.source),
            "preview": table.preview,
            "visit": dg.MetadataValue.dagster_run(runs[name]) if runs[name] else "",
        }
        tags = {DATA_VERSION_TAG: table.digest}
        yield dg.AssetMaterialization(names.latest(name), metadata=as_metadata(facts), tags=tags)


def data_version(event: dg.AssetMaterialization | None) -> str | None:
    """Return the digest of the table that a materialization reported, if any."""
    return (event.tags or {}).get(DATA_VERSION_TAG) if event else None


def _target(record: dg.EventLogRecord) -> Any:
    fields = {"storage_id": record.storage_id, "run_id": record.run_id}
    return from_stored_form(
        "AssetCheckEvaluationTargetMaterializationData", timestamp=record.timestamp, **fields
    )


def _by_source(rows: Iterable[Row]) -> dict[str, list[Row]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row["source"]].append(row)
    return grouped


def _file_loads(health: SourceHealth) -> dg.AssetCheckResult:
    # `health.source` is None if the file does not load, and the first note then says why.
    mistake = "" if health.source else health.notes[0]
    return _result("file_loads", not mistake, {"mistake": mistake})


def _fresh(health: SourceHealth, now: datetime) -> dg.AssetCheckResult:
    schedule = health.source.options.schedule if health.source else None
    visited = health.last_good["observed_at"] if health.last_good else None
    # A source that was never visited has missed only the visits since its file was saved.
    saved = health.source.path.stat().st_mtime if health.source else now.timestamp()
    if health.visits and not visited:
        why = "Every visit so far has failed."
    elif is_stale(schedule, visited or datetime.fromtimestamp(saved, UTC), now):
        why = f"{'Two scheduled times' if schedule else 'Two days'} have passed with no good visit."
    else:
        why = ""
    last = dg.MetadataValue.timestamp(visited) if visited else "none yet"
    return _result("fresh", not why, {"why": why, "last good visit": last})


def _complete(health: SourceHealth) -> dg.AssetCheckResult:
    passed = bool(health.source and health.visits) and health.visits[-1]["status"] == "complete"
    # With a broken file or no visit yet, the first note says so.
    why = health.visits[-1]["message"] if health.source and health.visits else health.notes[0]
    facts = {"status": health.state, "why": "" if passed else why}
    return _result("complete", passed, facts, WARN if health.state == "not run" else ERROR)


def _fields_extracted(health: SourceHealth) -> dg.AssetCheckResult:
    if not health.last_good:
        facts = {"why": "No visit has stored anything yet."}
        return _result("fields_extracted", False, facts, ERROR if health.visits else WARN)
    rows = [{"field": name, "why": why} for name, why in health.unread.items()]
    return _result("fields_extracted", not rows, {"not extracted": rows})


def _no_rejections(rows: list[Row]) -> dg.AssetCheckResult:
    first = [{name: row[name] for name in ("url", "path", "value", "reason")} for row in rows]
    facts = {"rejections": rows[0]["total"] if rows else 0, "first": first}
    return _result("no_rejections", not rows, facts, WARN)


def _no_repairs(rows: list[Row]) -> dg.AssetCheckResult:
    hidden = ("source", "visit", "observed_at", "total")
    repairs = [{name: row[name] for name in row if name not in hidden} for row in rows]
    return _result("no_repairs", not rows, {"repairs": repairs}, WARN)


def _no_held_changes(source: str, rows: list[Row]) -> dg.AssetCheckResult:
    shown = rows[:SHOWN_ROWS]
    facts = {
        "held": f"{len(shown)} of {len(rows):,} are shown",
        "changes": shown,
        "to decide now": f"extraction-pipeline held accept|drop {source}",
    }
    return _result("no_held_changes", not rows, facts if rows else {}, WARN)


def _result(
    name: str, passed: bool, facts: dict[str, Any], severity: dg.AssetCheckSeverity = ERROR
) -> dg.AssetCheckResult:
    metadata = as_metadata(facts)
    return dg.AssetCheckResult(check_name=name, passed=passed, severity=severity, metadata=metadata)
