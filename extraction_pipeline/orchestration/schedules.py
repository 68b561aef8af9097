"""A schedule for each source that names one, and for each whose file cannot say."""

from datetime import UTC

import dagster as dg

from extraction_pipeline.orchestration.names import Names
from extraction_pipeline.orchestration.partitions import MODE_TAG, partition_key
from extraction_pipeline.sources import Source
from extraction_pipeline.sources.loading import BrokenSource
from extraction_pipeline.sources.schedules import split_schedule


def visit_schedule(names: Names, source: Source) -> dg.ScheduleDefinition:
    def request_visit(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        day = context.scheduled_execution_time.astimezone(UTC).date()
        return dg.RunRequest(
            partition_key=partition_key(day, source.name), tags={MODE_TAG: "visit"}
        )

    cron, zone = split_schedule(source.options.schedule or "")
    return dg.ScheduleDefinition(
        name=names.of_source("visit", source.name),
        job_name=names.job,
        cron_schedule=cron,
        execution_timezone=zone,
        execution_fn=request_visit,
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description=f"Visits {source.name}.",
    )


def broken_schedule(names: Names, source: BrokenSource) -> dg.ScheduleDefinition:
    """Stands where the source's schedule stood, and fails with the mistake at each tick."""

    def fail(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        raise dg.Failure(f"{source.error}\nMend the file, and reload the definitions.")

    return dg.ScheduleDefinition(
        name=names.of_source("visit", source.name),
        job_name=names.job,
        cron_schedule="*/5 * * * *",
        execution_fn=fail,
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description=f"Broken, so not visited. {source.error}",
    )
