"""Run partitions in the calling process, with no daemon.

The commands `run`, `backfill` and `import` use this, and so does the asset `latest/<source>`:

    with open_runner(settings, today()) as runner:
        outcome = runner.materialize("kettles", today(), "visit")
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

import dagster as dg

from extraction_pipeline.common import locking
from extraction_pipeline.history import Warehouse
from extraction_pipeline.orchestration.assets.checks import read_check_results, table_reports
from extraction_pipeline.orchestration.assets.committing import SUMMARY_FILE, RunSummary
from extraction_pipeline.orchestration.assets.steps import INTERRUPTED, Pipeline
from extraction_pipeline.orchestration.cluster import KILLED_STEP
from extraction_pipeline.orchestration.instance import open_instance
from extraction_pipeline.orchestration.jobs import visit_definitions
from extraction_pipeline.orchestration.names import DefinitionNames
from extraction_pipeline.orchestration.partitions import MODE_TAG, partition_key
from extraction_pipeline.orchestration.supervision import (
    CODE_LOCATION,
    Supervisor,
    end_orphans,
    source_lock,
)
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import source_files
from extraction_pipeline.visits import Mode, Progress, VisitSummary, work_folder

# The caller tells the user what happened; the full log is in Dagster's UI.
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass
class RunOutcome:
    """Hold the outcome of one partition's run."""

    run_id: str
    reports: list[VisitSummary]
    warnings: list[str]
    error: str  # why the run failed, if it did


class Runner:
    """Run partitions from the calling process, and publish their tables afterwards.

    `first_day` is the day of the earliest partition that it can run. `location` is the Dagster code
    location to record on each run, so that the UI can re-execute it.
    """

    def __init__(
        self,
        settings: Settings,
        instance: dg.DagsterInstance,
        first_day: date,
        names: DefinitionNames,
        location: str | None,
    ) -> None:
        self._instance, self._first_day, self._location = instance, first_day, location
        # The runs do not publish the warehouse, since `publish` does that once for all of them.
        self._pipeline = Pipeline(settings, names, publishes=False)
        self._job = _visit_job(self._pipeline, first_day, location)
        self._sources: set[str] = set()
        self._committed: dict[str, str] = {}  # each source's last run that stored a snapshot

    def materialize(
        self,
        source: str,
        day: date,
        mode: Mode,
        progress: Progress | None = None,
        *,
        requested_at: datetime | None = None,
        warn: Callable[[str], object] = locking.log.warning,
    ) -> RunOutcome:
        """Run one partition, once no other run of its source is under way.

        `requested_at` is when the user asked for it, which is now by default. `warn` gets a message
        if the run must wait.
        """
        self._pipeline.on_progress = progress
        self._pipeline.sources.pop(source, None)  # its file may have been edited
        self._pipeline.requested_at = requested_at or datetime.now(UTC)
        with source_lock(self._pipeline.settings, self._instance, source, warn):
            self._sources.add(source)
            result = self._execute(partition_key(day, source), {MODE_TAG: mode})
            summary = RunSummary()
            path = f"{work_folder(source, result.run_id)}/{SUMMARY_FILE}"
            with suppress(FileNotFoundError):  # the run ended before its last step
                summary = self._pipeline.archive.load(path, RunSummary)
        if any(report.status != "failed" for report in summary.reports):
            self._committed[source] = result.run_id
        error = "" if result.success else _error_of(result)
        return RunOutcome(result.run_id, summary.reports, summary.warnings, error)

    def publish(self) -> None:
        """Publish the warehouse, and report the table and the health of each source that ran."""
        settings, names = self._pipeline.settings, self._pipeline.names
        Warehouse(settings).publish()
        if sources := sorted(self._sources & source_files(settings).keys()):
            verdicts = read_check_results(settings, sources)
            for event in table_reports(settings, self._instance, names, verdicts, self._committed):
                self._instance.report_runless_asset_event(event)

    def _execute(
        self, key: str, tags: dict[str, str]
    ) -> dg.ExecuteInProcessResult | dg.JobExecutionResult:
        options: dict[str, Any] = {"instance": self._instance, "run_config": QUIET}
        if not self._pipeline.settings.broker:
            return self._job.execute_in_process(
                partition_key=key, tags=tags, raise_on_error=False, **options
            )
        # On a cluster, Dagster needs a job that each process can build anew, by `rebuild_job`. That
        # reads its settings from the environment.
        os.environ.update(self._pipeline.settings.as_env())
        arguments = {
            "first_day": self._first_day.isoformat(),
            "prefix": "/".join(self._pipeline.names.prefix),
            "location": self._location,
            "requested_at": str(self._pipeline.requested_at),
        }
        job = dg.build_reconstructable_job(
            __name__, rebuild_job.__name__, reconstructable_kwargs=arguments
        )
        partition_tags = self._job.get_tags_for_partition_key(key, selected_asset_keys=None)
        return dg.execute_job(job, tags={**tags, **partition_tags}, **options)


def rebuild_job(
    first_day: str, prefix: str, location: str | None, requested_at: str
) -> dg.JobDefinition:
    """Rebuild the runner's job in a worker's process, with that worker's settings."""
    pipeline = Pipeline(Settings.from_env(), DefinitionNames.with_prefix(prefix), publishes=False)
    pipeline.requested_at = datetime.fromisoformat(requested_at)
    return _visit_job(pipeline, date.fromisoformat(first_day), location)


@contextmanager
def open_runner(settings: Settings, first_day: date) -> Iterator[Runner]:
    """Yield a Runner, and publish the warehouse once, after its last run."""
    with open_instance(settings) as instance:
        end_orphans(settings, instance)
        runner = Runner(settings, instance, first_day, DefinitionNames(), CODE_LOCATION)
        try:
            yield runner
        finally:
            runner.publish()


def _visit_job(pipeline: Pipeline, first_day: date, location: str | None) -> dg.JobDefinition:
    # `Runner.materialize` already holds the source's lock when the run starts.
    supervisor = Supervisor(pipeline.settings, location, takes_lock=False)
    definitions = visit_definitions(supervisor, pipeline.names, lambda _: pipeline, first_day)
    return definitions.resolve_job_def(pipeline.names.job)


def _error_of(result: dg.ExecuteInProcessResult | dg.JobExecutionResult) -> str:
    """Return why a run failed, or raise KeyboardInterrupt if it was interrupted."""
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        said = failure.user_failure_data.description if failure.user_failure_data else ""
        kind = failure.error.cls_name if failure.error else ""
        if said == INTERRUPTED or kind == "DagsterExecutionInterruptedError":
            raise KeyboardInterrupt
        # An expected failure has a description, and no exception as its cause.
        if said and not (failure.error and failure.error.cause):
            return said
        if failure.error:
            # Not an expected error, so its traceback is worth having.
            return (failure.error.cause or failure.error).to_string()
    for event in result.all_events:
        if event.is_run_failure and (error := event.job_failure_data.error):
            return KILLED_STEP if KILLED_STEP in error.to_string() else error.to_string()
    return f"run {result.run_id} failed; see it with `extraction-pipeline ui`"
