"""Materialize partitions from a command, with no daemon."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from typing import Any

import dagster as dg

from extraction_pipeline.orchestration.committing import RECEIPT, Receipt
from extraction_pipeline.orchestration.factory import JOB, job_definitions
from extraction_pipeline.orchestration.instance import open_instance
from extraction_pipeline.orchestration.orphans import end_orphans
from extraction_pipeline.orchestration.partitions import MODE_TAG, partition_key
from extraction_pipeline.orchestration.resources import Pipeline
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
        self._job = job_definitions(self._pipeline, first_day).resolve_job_def(JOB)

    def materialize(
        self, source: str, day: date, mode: Mode, progress: Progress | None = None
    ) -> Materialized:
        self._pipeline.on_progress = progress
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
        error = "" if result.success else _error_of(result)
        return Materialized(receipt.reports, receipt.warnings, error)

    def _job_for_workers(self) -> Any:
        os.environ.update(self._pipeline.settings.as_env())
        arguments = (self._first_day.isoformat(),)
        return dg.build_reconstructable_job(__name__, rebuild_job.__name__, arguments)


def rebuild_job(first_day: str) -> dg.JobDefinition:
    """The runner's job, in the process of a worker and with that worker's settings."""
    pipeline = Pipeline(Settings.from_env(), publishes=False)
    return job_definitions(pipeline, date.fromisoformat(first_day)).resolve_job_def(JOB)


@contextmanager
def open_runner(settings: Settings, first_day: date) -> Iterator[Runner]:
    """Its runs do not publish the warehouse; do that once, after the last."""
    with open_instance(settings) as instance:
        end_orphans(settings, instance)
        yield Runner(settings, instance, first_day)


def _error_of(result: dg.ExecuteInProcessResult | dg.JobExecutionResult) -> str:
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        if failure.user_failure_data and failure.user_failure_data.description:
            return failure.user_failure_data.description
        if failure.error and failure.error.cls_name == "DagsterExecutionInterruptedError":
            raise KeyboardInterrupt
        if failure.error:
            # Not an expected error, so its traceback is worth having.
            return (failure.error.cause or failure.error).to_string()
    return f"run {result.run_id} failed; see it with `extraction-pipeline ui`"
