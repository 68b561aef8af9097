"""Definitions for a data folder."""

import re
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from datetime import date
from pathlib import Path

import dagster as dg

from extraction_pipeline.alerts import send_alerts
from extraction_pipeline.orchestration.assets import build_assets
from extraction_pipeline.orchestration.cluster import celery_executor
from extraction_pipeline.orchestration.orphans import alive, orphan_sensor
from extraction_pipeline.orchestration.partitions import MODE_TAG, day_by_source, partition_key
from extraction_pipeline.orchestration.resources import MANIFESTS, PIPELINE, ManifestStore, Pipeline
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source, load_sources

JOB = "visit_source"


def build_definitions(data: str | Path | None = None) -> dg.Definitions:
    """The assets, checks, job and schedules, to merge into your own Dagster project.

    `data` defaults to EXTRACTION_DATA, then ./data.
    """
    return scheduled_definitions(Settings.from_env(data))


def standalone_definitions(settings: Settings) -> dg.Definitions:
    """For a code location of our own, where we may choose the executor of every run."""
    extras = dg.Definitions(executor=_executor(settings), sensors=[orphan_sensor(settings)])
    return dg.Definitions.merge(scheduled_definitions(settings), extras)


def scheduled_definitions(settings: Settings) -> dg.Definitions:
    sources, _ = load_sources(settings)
    schedules = [_schedule(source) for source in sources if source.options.schedule]
    timed = dg.Definitions(schedules=schedules, sensors=[_alert_sensor(settings)])
    return dg.Definitions.merge(job_definitions(Pipeline(settings)), timed)


def job_definitions(pipeline: Pipeline, first_day: date | None = None) -> dg.Definitions:
    settings = pipeline.settings
    assets = build_assets(settings, day_by_source(settings, first_day))

    @dg.resource(description="The data folder and the settings from the environment.")
    def pipeline_of_run(context: dg.InitResourceContext) -> Iterator[Pipeline]:
        # On a cluster a run outlives the workers of its steps.
        with (
            alive(settings, context.run.run_id)
            if context.run and not settings.broker
            else nullcontext()
        ):
            yield replace(pipeline, sources={})

    job = dg.define_asset_job(
        JOB,
        selection=assets,
        description="Visit a source, or replay a past day, and write what changed.",
        executor_def=_executor(settings),
    )
    resources = {PIPELINE: pipeline_of_run, MANIFESTS: ManifestStore(pipeline)}
    return dg.Definitions(assets=assets, jobs=[job], resources=resources)


def _executor(settings: Settings) -> dg.ExecutorDefinition:
    # On one machine, a process for each step would cost more than most visits do.
    return celery_executor(settings) if settings.broker else dg.in_process_executor


def _alert_sensor(settings: Settings) -> dg.SensorDefinition:
    @dg.sensor(minimum_interval_seconds=60, default_status=dg.DefaultSensorStatus.RUNNING)
    def send_waiting_alerts(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Tries failed deliveries again, and tells of sources that have gone stale."""
        sources, _ = load_sources(settings)
        for warning in (each for source in sources for each in send_alerts(settings, source)):
            context.log.warning(warning)
        return dg.SkipReason("Alerts need no run.")

    return send_waiting_alerts


def _schedule_name(source: str) -> str:
    """Dagster takes only letters, digits and `_`, so a checksum keeps a-b apart from a_b."""
    plain = re.sub(r"\W", "_", source)
    return f"visit_{plain}" + f"_{zlib.crc32(source.encode()):08x}" * (plain != source)


def _schedule(source: Source) -> dg.ScheduleDefinition:
    def request_visit(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        key = partition_key(context.scheduled_execution_time.date(), source.name)
        return dg.RunRequest(partition_key=key, tags={MODE_TAG: "visit"})

    return dg.ScheduleDefinition(
        name=_schedule_name(source.name),
        job_name=JOB,
        cron_schedule=source.options.schedule,
        execution_timezone="UTC",
        execution_fn=request_visit,
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description=f"Visits {source.name}.",
    )
