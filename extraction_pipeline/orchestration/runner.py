"""Materialize partitions from a command, with no daemon."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from typing import Any

import dagster as dg

from extraction_pipeline.history import Warehouse
from extraction_pipeline.orchestration.committing import RECEIPT, Receipt
from extraction_pipeline.orchestration.factory import visit_job
from extraction_pipeline.orchestration.instance import open_instance
from extraction_pipeline.orchestration.orphans import end_orphans
from extraction_pipeline.orchestration.partitions import MODE_TAG, partition_key
from extraction_pipeline.orchestration.steps import INTERRUPTED, Pipeline
from extraction_pipeline.orchestration.tables import table_events
from extraction_pipeline.settings import Settings
from extraction_pipeline.visits import Mode, Progress, Report, work_folder

# The caller tells the user what happened; the full log is in Dagster's UI.
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass
class Materialized:
    reports: list[Report]
    warnings: list[str]
    error: str  # why the run failed, if it did


class Runner:
    def __init__(self, settings: Settings, instance: dg.DagsterInstance, first_day: date) -> None:
        self._instance, self._first_day = instance, first_day
        self._pipeline = Pipeline(settings, publishes=False)
        self._job = visit_job(self._pipeline, first_day)
        self._committed: dict[str, str] = {}  # each source's last run that stored a snapshot

    def materialize(
        self, source: str, day: date, mode: Mode, progress: Progress | None = None
    ) -> Materialized:
        self._pipeline.on_progress = progress
        self._pipeline.sources.pop(source, None)  # its file may have been edited
        key = partition_key(day, source)
        tags: dict[str, str] = {MODE_TAG: mode}
        options: dict[str, Any] = {"instance": self._instance, "run_config": QUIET}
        result: dg.ExecuteInProcessResult | dg.JobExecutionResult
        if self._pipeline.settings.broker:
            tags |= self._job.get_tags_for_partition_key(key, None)
            result = dg.execute_job(self._job_for_workers(), tags=tags, **options)
        else:
            result = self._job.execute_in_process(
                partition_key=key, tags=tags, raise_on_error=False, **options
            )
        receipt, path = Receipt(), f"{work_folder(source, result.run_id)}/{RECEIPT}"
        with suppress(FileNotFoundError):  # the run ended before its last step
            receipt = self._pipeline.archive.load(path, Receipt)
        if any(report.status != "failed" for report in receipt.reports):
            self._committed[source] = result.run_id
        error = "" if result.success else _error_of(result)
        return Materialized(receipt.reports, receipt.warnings, error)

    def publish(self) -> None:
        pipeline = self._pipeline
        Warehouse(pipeline.settings).publish()
        for event in table_events(
            pipeline.settings, pipeline.names, self._committed, pipeline.sources
        ):
            self._instance.report_runless_asset_event(event)

    def _job_for_workers(self) -> Any:
        os.environ.update(self._pipeline.settings.as_env())
        arguments = (self._first_day.isoformat(),)
        return dg.build_reconstructable_job(__name__, rebuild_job.__name__, arguments)


def rebuild_job(first_day: str) -> dg.JobDefinition:
    """The runner's job, in the process of a worker and with that worker's settings."""
    pipeline = Pipeline(Settings.from_env(), publishes=False)
    return visit_job(pipeline, date.fromisoformat(first_day))


@contextmanager
def open_runner(settings: Settings, first_day: date) -> Iterator[Runner]:
    """The warehouse is published once, after the last run."""
    with open_instance(settings) as instance:
        end_orphans(settings, instance)
        runner = Runner(settings, instance, first_day)
        try:
            yield runner
        finally:
            runner.publish()


def _error_of(result: dg.ExecuteInProcessResult | dg.JobExecutionResult) -> str:
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        said = failure.user_failure_data.description if failure.user_failure_data else ""
        kind = failure.error.cls_name if failure.error else ""
        if said == INTERRUPTED or kind == "DagsterExecutionInterruptedError":
            raise KeyboardInterrupt
        if said and not (failure.error and failure.error.cause):
            return said
        if failure.error:
            # Not an expected error, so its traceback is worth having.
            return (failure.error.cause or failure.error).to_string()
    return f"run {result.run_id} failed; see it with `extraction-pipeline ui`"
