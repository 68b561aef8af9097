"""End killed runs in Dagster, where they would stay "started" and hold a place in the queue."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg
from filelock import FileLock, Timeout

from extraction_pipeline.settings import Settings


@contextmanager
def hold_run_lock(settings: Settings, run: str) -> Iterator[None]:
    """Hold a lock while the run goes on. The system frees it when the process dies."""
    marker = _folder(settings) / f"{run}.run"
    with FileLock(marker.with_suffix(".lock")):
        marker.touch()
        try:
            yield
        finally:
            marker.unlink(missing_ok=True)
    marker.with_suffix(".lock").unlink(missing_ok=True)


def end_orphans(settings: Settings, instance: dg.DagsterInstance) -> int:
    """Mark as failed each unfinished run whose process has died, and return how many."""
    ended = 0
    for marker in _folder(settings).glob("*.run"):
        lock = marker.with_suffix(".lock")
        with suppress(Timeout), FileLock(lock, timeout=0):
            run = instance.get_run_by_id(marker.stem) if marker.exists() else None
            if run and not run.is_finished:
                instance.report_run_failed(run, "The process of this run was killed.")
                ended += 1
            marker.unlink(missing_ok=True)
            lock.unlink(missing_ok=True)
    return ended


def orphan_sensor(settings: Settings) -> dg.SensorDefinition:
    """Define the sensor that ends killed runs every minute."""

    @dg.sensor(minimum_interval_seconds=60, default_status=dg.DefaultSensorStatus.RUNNING)
    def end_killed_runs(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Marks runs whose process was killed as failed, which frees their places in the queue."""
        return dg.SkipReason(f"Ended {end_orphans(settings, context.instance)} runs.")

    return end_killed_runs


def _folder(settings: Settings) -> Path:
    return settings.state / "runs"
