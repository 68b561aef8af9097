"""Define a schedule for each source that names one, and for each whose file is broken."""

from datetime import UTC
from typing import Any

import dagster as dg

from extraction_pipeline.orchestration.jobs import executor
from extraction_pipeline.orchestration.names import MODE_TAG, partition_key
from extraction_pipeline.orchestration.names_names import DefinitionNames
from extraction_pipeline.orchestration.supervision import is_locked
from extraction_pipeline.orchestration.supervision_supervision import Supervisor
from extraction_pipeline.sources import Source
from extraction_pipeline.sources.loading import BrokenSource
from extraction_pipeline.sources.schedules import split_schedule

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
