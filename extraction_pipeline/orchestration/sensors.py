"""Define the sensors, which do the work that falls between runs.

`check_sources` keeps Dagster's checks and tables in step with the warehouse, since a source can go
stale and a command such as `held accept` can change data with no run. `send_waiting_alerts` retries
alerts, and `end_killed_runs` marks dead runs as failed. A sensor's own docstring is its description
in the UI.

`verdicts` has the present results of each source's checks, by the source's name. Dagster stores a
check as PLANNED from the start of a run until that run evaluates it.
"""

import json
import zlib
from collections.abc import Iterator, Mapping
from datetime import timedelta

import dagster as dg
import sqlalchemy

from extraction_pipeline.history.database.published import last_changes
from extraction_pipeline.orchestration.assets.checks import (
    CHECKS,
    CheckResults,
    check_evaluations,
    data_version,
    read_check_results,
    table_events,
)
from extraction_pipeline.orchestration.assets.steps import NOTHING_ARCHIVED
from extraction_pipeline.orchestration.names import DefinitionNames
from extraction_pipeline.orchestration.partitions import (
    OFFERED_DAYS,
    partition_key,
    split_key,
    today,
)
from extraction_pipeline.orchestration.supervision import end_orphans
from extraction_pipeline.outputs.alerts import send_alerts
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import load_sources

ENDED_BADLY = [dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]


def source_sensor(settings: Settings, names: DefinitionNames) -> dg.SensorDefinition:
    """Define the sensor that refreshes the checks, and reports tables changed outside runs."""

    @dg.sensor(
        name=names.of("check_sources"),
        minimum_interval_seconds=30,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def check_sources(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Keeps the checks in step with `status`, and reports tables changed outside runs."""
        instance = context.instance
        # The cursor has each source's last change number and the checksum, as of the last tick.
        seen = json.loads(context.cursor or "{}")
        verdicts = read_check_results(settings)
        changes = last_changes(settings)
        moved = [
            name for name in verdicts if changes.get(name) != seen.get("changes", {}).get(name)
        ]
        _report_tables(settings, instance, names, {name: verdicts[name] for name in moved})
        _prepare_first_visit(instance, names, verdicts)
        outdated = list(_outdated_table_checks(instance, names, verdicts))
        # Going through every partition is slow, so do it only if the checksum has changed.
        checksum = _state_checksum(instance, verdicts)
        if outdated or checksum != seen.get("checksum"):
            _report_partitions(instance, names.key("record_changes"), verdicts)
        return dg.SensorResult(
            asset_events=outdated,
            cursor=json.dumps({"changes": changes, "checksum": checksum}),
        )

    return check_sources


def alert_sensor(settings: Settings, names: DefinitionNames) -> dg.SensorDefinition:
    """Define the sensor that retries failed alerts, and alerts on stale sources."""

    @dg.sensor(
        name=names.of("send_waiting_alerts"),
        minimum_interval_seconds=60,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def send_waiting_alerts(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Tries failed deliveries again, and alerts on sources that have gone stale."""
        sources, _ = load_sources(settings)
        for warning in (each for source in sources for each in send_alerts(settings, source)):
            context.log.warning(warning)
        return dg.SkipReason("Alerts need no run.")

    return send_waiting_alerts


def orphan_sensor(settings: Settings) -> dg.SensorDefinition:
    """Define the sensor that ends killed runs every minute."""

    @dg.sensor(minimum_interval_seconds=60, default_status=dg.DefaultSensorStatus.RUNNING)
    def end_killed_runs(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Marks runs whose process was killed as failed, which frees their places in the queue."""
        return dg.SkipReason(f"Ended {end_orphans(settings, context.instance)} runs.")

    return end_killed_runs


def _prepare_first_visit(
    instance: dg.DagsterInstance, names: DefinitionNames, verdicts: Mapping[str, CheckResults]
) -> None:
    """In a new data folder, report the oldest day as empty, as a replay of it would.

    Until `record_changes` has some materialization, the UI warns that a source's asset "may fail".
    """
    asset = names.key("record_changes")
    # `health.source` is None if the source's file is broken or removed.
    sources = [name for name, each in verdicts.items() if each.health.source]
    is_new = not any(each.has_table for each in verdicts.values())
    if sources and is_new and not instance.get_latest_materialization_event(asset):
        partition = partition_key(today() - timedelta(days=OFFERED_DAYS), sources[0])
        event = dg.AssetMaterialization(
            asset, partition=str(partition), metadata={"status": NOTHING_ARCHIVED}
        )
        instance.report_runless_asset_event(event)


def _report_tables(
    settings: Settings,
    instance: dg.DagsterInstance,
    names: DefinitionNames,
    verdicts: Mapping[str, CheckResults],
) -> None:
    """Materialize those of these tables whose current data version Dagster does not have yet."""
    runs = dict.fromkeys(verdicts, "")  # an empty run id says that no run wrote the table
    for event in table_events(settings, names, verdicts, runs):
        last = instance.get_latest_materialization_event(event.asset_key)
        if data_version(event) != data_version(last.asset_materialization if last else None):
            instance.report_runless_asset_event(event)


def _state_checksum(instance: dg.DagsterInstance, verdicts: Mapping[str, CheckResults]) -> int:
    """Return a checksum of all that can make a partition's stored result wrong."""
    passed = {name: [each.passed for each in v.results.values()] for name, v in verdicts.items()}
    failures = instance.get_runs_count(dg.RunsFilter(statuses=ENDED_BADLY))
    return zlib.crc32(repr((today(), passed, failures)).encode())


def _outdated_table_checks(
    instance: dg.DagsterInstance, names: DefinitionNames, verdicts: Mapping[str, CheckResults]
) -> Iterator[dg.AssetCheckEvaluation]:
    """Yield the checks of the sources' tables whose stored result differs from the present one."""
    present = [
        each
        for source, verdict in verdicts.items()
        for each in check_evaluations(instance, verdict, names.latest(source))
    ]
    keys = [each.asset_check_key for each in present]
    records = instance.event_log_storage.get_latest_asset_check_execution_by_key(keys)
    for each in present:
        record = records.get(each.asset_check_key)
        # A run that was to evaluate the check leaves it as planned if that run dies.
        if record and record.status.value == "PLANNED":
            if not _is_under_way(instance, record.run_id):
                yield each
        elif not record or _as_stored(record.evaluation) != _as_stored(each):
            yield each


def _as_stored(evaluation: dg.AssetCheckEvaluation | None) -> object:
    """Return the parts of a check's result that tell whether it has changed."""
    if not evaluation:
        return None
    target = evaluation.target_materialization_data
    facts = dict(evaluation.metadata)
    return evaluation.passed, evaluation.severity, facts, target and target.storage_id


def _report_partitions(
    instance: dg.DagsterInstance, asset: dg.AssetKey, verdicts: Mapping[str, CheckResults]
) -> None:
    """Show a fault on today's partition, and clear it from every partition once it is over."""
    keys = [dg.AssetCheckKey(asset, name) for name in CHECKS]
    stored = {
        (info.partition_key, info.check_key.name): info
        for info in instance.event_log_storage.get_asset_check_partition_info(keys)
        if info.partition_key and split_key(info.partition_key)[1] in verdicts
    }
    # A stored result is outdated if it is a failure that is over, or if a dead run left it planned.
    outdated = set()
    for (partition, name), info in stored.items():
        passes = verdicts[split_key(partition)[1]].results[name].passed
        status = info.latest_execution_status.value
        if (status == "FAILED" and passes) or (
            status == "PLANNED" and not _is_under_way(instance, info.latest_planned_run_id)
        ):
            outdated.add((partition, name))
    # Today's partition is also outdated if a check fails now, and the partition does not show it.
    for source, verdict in verdicts.items():
        partition = str(partition_key(today(), source))
        for name in CHECKS:
            if last := stored.get((partition, name)):
                shows_no_fault = last.latest_execution_status.value == "SUCCEEDED"
            else:
                # The partition has no result yet, so a fault needs reporting. But before a source's
                # first visit, report only the check `fresh` as failing.
                shows_no_fault = bool(verdict.health.visits) or name == "fresh"
            if shows_no_fault and not verdict.results[name].passed:
                outdated.add((partition, name))
    for partition in sorted({partition for partition, _ in outdated}):
        for each in check_evaluations(
            instance, verdicts[split_key(partition)[1]], asset, partition
        ):
            if (partition, each.check_name) in outdated:
                _forget_runless_result(instance, each)
                instance.report_runless_asset_event(each)


def _is_under_way(instance: dg.DagsterInstance, run_id: str) -> bool:
    run = instance.get_run_by_id(run_id)
    return bool(run and not run.is_finished)


def _forget_runless_result(instance: dg.DagsterInstance, check: dg.AssetCheckEvaluation) -> None:
    """Delete the result that a sensor last reported for this check and partition.

    Dagster allows only one such result for each, so the old one must go before another is stored.
    It stays in the event log.
    """
    if connect := getattr(instance.event_log_storage, "index_connection", None):
        columns = ("asset_key", "check_name", "run_id", "partition")
        table = sqlalchemy.table("asset_check_executions", *map(sqlalchemy.column, columns))
        values = (check.asset_key.to_string(), check.check_name, "", check.partition)
        with connect() as db:
            db.execute(table.delete().filter_by(**dict(zip(columns, values, strict=True))))
