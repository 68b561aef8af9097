"""Define the schedules and sensors that start runs and update Dagster between them."""

import json
import zlib
from collections.abc import Iterator, Mapping
from datetime import UTC, timedelta
from typing import Any

import dagster as dg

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
from extraction_pipeline.orchestration.jobs import executor
from extraction_pipeline.orchestration.names import (
    MODE_TAG,
    OFFERED_DAYS,
    DefinitionNames,
    partition_key,
    split_key,
    today,
)
from extraction_pipeline.orchestration.storage import forget_runless_result
from extraction_pipeline.orchestration.supervision import Supervisor, is_locked
from extraction_pipeline.outputs.alerts import send_alerts
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source, load_sources
from extraction_pipeline.sources.loading import BrokenSource
from extraction_pipeline.sources.schedules import split_schedule

# Define a schedule for each source that names one, and for each whose file is broken.
# --------------------------------------------------------------------------------------------------

UNFINISHED = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]


def schedule_of(
    supervisor: Supervisor,
    names: DefinitionNames,
    source: Source | BrokenSource,
    visit: list[dg.AssetKey],
) -> dg.ScheduleDefinition:
    """Define a source's schedule, which runs the `visit` assets and then the source's own.

    It has a job of its own, because an asset's page shows the schedules of the jobs that hold it.
    """
    job = dg.define_asset_job(
        names.visit_jobs(source.name)[1],
        selection=[*visit, names.latest(source.name)],
        description="What a source's schedule runs. To visit now, materialize its last asset.",
        executor_def=executor(supervisor),
    )
    if isinstance(source, BrokenSource):
        details = _failing(source)
    else:
        details = _visiting(supervisor, source, job.name)
    return dg.ScheduleDefinition(
        name=names.of_source("visit", source.name),
        job=job,
        default_status=dg.DefaultScheduleStatus.RUNNING,
        **details,
    )


def _visiting(supervisor: Supervisor, source: Source, job: str) -> dict[str, Any]:
    """Return the arguments of a schedule that visits a source."""

    def request_visit(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        # Runs that wait for one slow source would take every place in the queue.
        earlier = dg.RunsFilter(job_name=job, statuses=UNFINISHED)
        if is_locked(supervisor.settings, source.name) and context.instance.get_runs_count(earlier):
            return dg.SkipReason("The previous scheduled visit has not ended yet.")
        day = context.scheduled_execution_time.astimezone(UTC).date()
        return dg.RunRequest(
            partition_key=partition_key(day, source.name), tags={MODE_TAG: "visit"}
        )

    cron, zone = split_schedule(source.options.schedule or "")
    return {
        "cron_schedule": cron,
        "execution_timezone": zone,
        "execution_fn": request_visit,
        "description": f"Visits {source.name}.",
    }


def _failing(source: BrokenSource) -> dict[str, Any]:
    """Return the arguments of a schedule that fails with the file's mistake at each tick."""

    def fail(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        raise dg.Failure(f"{source.error}\nMend the file, and reload the definitions.")

    return {
        "cron_schedule": "*/5 * * * *",
        "execution_fn": fail,
        "description": f"Broken, so not visited. {source.error}",
    }


# Define the sensors that update Dagster between runs, as time passes and commands change data.
# --------------------------------------------------------------------------------------------------

ENDED_BADLY = [dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]


def source_sensor(settings: Settings, names: DefinitionNames) -> dg.SensorDefinition:
    """Define the sensor that refreshes the checks, and reports tables changed outside runs."""

    @dg.sensor(
        name=names.of("check_sources"),
        minimum_interval_seconds=30,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def check_sources(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Keeps the checks in step with `status`, and tells of tables that no run changed."""
        instance = context.instance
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
        news = _state_checksum(instance, verdicts)
        if outdated or news != seen.get("news"):
            _report_partitions(instance, names.key("record_changes"), verdicts)
        return dg.SensorResult(
            asset_events=outdated,
            cursor=json.dumps({"changes": changes, "news": news}),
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
        """Tries failed deliveries again, and tells of sources that have gone stale."""
        sources, _ = load_sources(settings)
        for warning in (each for source in sources for each in send_alerts(settings, source)):
            context.log.warning(warning)
        return dg.SkipReason("Alerts need no run.")

    return send_waiting_alerts


def _prepare_first_visit(
    instance: dg.DagsterInstance, names: DefinitionNames, verdicts: Mapping[str, CheckResults]
) -> None:
    """In a new data folder, report the oldest day as empty, as a replay of it would.

    Until `record_changes` has some materialization, the UI warns that a source's asset "may fail".
    """
    asset = names.key("record_changes")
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
    """Materialize those of these tables whose content Dagster has not been told of."""
    for event in table_events(settings, names, verdicts, dict.fromkeys(verdicts, "")):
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
    present = [
        each
        for source, verdict in verdicts.items()
        for each in check_evaluations(instance, verdict, names.latest(source))
    ]
    keys = [each.asset_check_key for each in present]
    records = instance.event_log_storage.get_latest_asset_check_execution_by_key(keys)
    for each in present:
        record = records.get(each.asset_check_key)
        if record and record.status.value == "PLANNED":
            if not _is_under_way(instance, record.run_id):
                yield each
        elif not record or _as_stored(record.evaluation) != _as_stored(each):
            yield each


def _as_stored(evaluation: dg.AssetCheckEvaluation | None) -> object:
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
    outdated = set()
    for (partition, name), info in stored.items():
        passes = verdicts[split_key(partition)[1]].results[name].passed
        status = info.latest_execution_status.value
        if (status == "FAILED" and passes) or (
            status == "PLANNED" and not _is_under_way(instance, info.latest_planned_run_id)
        ):
            outdated.add((partition, name))
    for source, verdict in verdicts.items():
        partition = str(partition_key(today(), source))
        for name in CHECKS:
            if last := stored.get((partition, name)):
                shows_no_fault = last.latest_execution_status.value == "SUCCEEDED"
            else:
                # Before a source's first visit, report only the check `fresh` as failing.
                shows_no_fault = bool(verdict.health.visits) or name == "fresh"
            if shows_no_fault and not verdict.results[name].passed:
                outdated.add((partition, name))
    for partition in sorted({partition for partition, _ in outdated}):
        for each in check_evaluations(
            instance, verdicts[split_key(partition)[1]], asset, partition
        ):
            if (partition, each.check_name) in outdated:
                forget_runless_result(instance, each)
                instance.report_runless_asset_event(each)


def _is_under_way(instance: dg.DagsterInstance, run_id: str) -> bool:
    run = instance.get_run_by_id(run_id)
    return bool(run and not run.is_finished)
