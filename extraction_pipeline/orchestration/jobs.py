"""Define the jobs that visit a source, and the schedules that start them.

`visit_source` is the job for any source's partition. Each scheduled source also has a job of its
own.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import UTC, date
from typing import Any

import dagster as dg

from extraction_pipeline.orchestration.assets.graph import build_assets
from extraction_pipeline.orchestration.assets.steps import ManifestStore, Pipeline
from extraction_pipeline.orchestration.cluster import celery_executor
from extraction_pipeline.orchestration.names import DefinitionNames
from extraction_pipeline.orchestration.partitions import MODE_TAG, day_by_source, partition_key
from extraction_pipeline.orchestration.supervision import Supervisor, is_locked
from extraction_pipeline.sources import Source
from extraction_pipeline.sources.loading import BrokenSource
from extraction_pipeline.sources.schedules import split_schedule

UNFINISHED = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]


def visit_definitions(
    supervisor: Supervisor,
    names: DefinitionNames,
    pipeline_from: Callable[[Any], Pipeline],
    first_day: date | None = None,
    needs: set[str] | None = None,
) -> dg.Definitions:
    """Define a visit's assets, with their job and resources.

    `pipeline_from` builds a run's Pipeline from the run's resources, and `needs` has the keys of
    the resources that it reads. `first_day` is the day of the first partition.
    """
    settings = supervisor.settings
    partitions = day_by_source(settings, first_day)
    assets = build_assets(names, partitions, on_cluster=bool(settings.broker))

    @dg.resource(required_resource_keys=needs)
    def pipeline(context: dg.InitResourceContext) -> Iterator[Pipeline]:
        """The warehouse, archive, browser and model, as one run uses them."""
        run, instance, log = context.run, context.instance, context.log
        # On a cluster a run outlives the workers of its steps, so its executor supervises it.
        with ExitStack() as stack:
            if run and instance and log and not settings.broker:
                stack.enter_context(supervisor.supervising(instance, run, log.warning))
            yield pipeline_from(context.resources)

    @dg.io_manager(required_resource_keys={names.pipeline})
    def manifests(context: dg.InitResourceContext) -> ManifestStore:
        """Keeps the small messages between a visit's assets in the archive."""
        return ManifestStore(getattr(context.resources, names.pipeline))

    job = dg.define_asset_job(
        names.job,
        selection=assets,
        description="Visit a source, or replay a past day, and write what changed.",
        executor_def=executor(supervisor),
    )
    resources = {names.pipeline: pipeline, names.manifests: manifests}
    return dg.Definitions(assets=assets, jobs=[job], resources=resources)


def executor(supervisor: Supervisor) -> dg.ExecutorDefinition:
    """Return the Celery executor if a broker is set, and else the in-process one."""
    if supervisor.settings.broker:
        return celery_executor(supervisor)
    # On one machine, a process for each step would cost more than most visits do.
    return dg.in_process_executor


def schedule_of(
    supervisor: Supervisor,
    names: DefinitionNames,
    source: Source | BrokenSource,
    visit: list[dg.AssetKey],
) -> dg.ScheduleDefinition:
    """Define a source's schedule, which runs the `visit` assets and then the source's own.

    It has a job of its own, because an asset's page shows the schedules of the jobs that hold it.
    """
    _, own_job_name = names.visit_jobs(source.name)
    job = dg.define_asset_job(
        own_job_name,
        selection=[*visit, names.latest(source.name)],
        description="What a source's schedule runs. To visit now, materialize its last asset.",
        executor_def=executor(supervisor),
    )
    if isinstance(source, BrokenSource):
        details = _failing_schedule(source)
    else:
        details = _visiting_schedule(supervisor, source, job.name)
    return dg.ScheduleDefinition(
        name=names.of_source("visit", source.name),
        job=job,
        default_status=dg.DefaultScheduleStatus.RUNNING,
        **details,
    )


def _visiting_schedule(supervisor: Supervisor, source: Source, job: str) -> dict[str, Any]:
    """Return the arguments of a schedule that visits a source."""

    def request_visit(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        # Skip this tick if the source is being visited and an earlier run of this schedule has not
        # ended. Runs that wait for one slow source would take every place in the queue.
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


def _failing_schedule(source: BrokenSource) -> dict[str, Any]:
    """Return the arguments of a schedule that fails with the file's mistake at each tick."""

    def fail(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        raise dg.Failure(f"{source.error}\nMend the file, and reload the definitions.")

    return {
        "cron_schedule": "*/5 * * * *",
        "execution_fn": fail,
        "description": f"Broken, so not visited. {source.error}",
    }
