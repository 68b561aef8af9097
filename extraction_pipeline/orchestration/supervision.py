"""Keep two runs of one source from overlapping, however they were started.

Two visits at once would double the site's load, and each would work from an outdated snapshot.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg
from filelock import FileLock, Timeout

from extraction_pipeline.settings import Settings

POLL_SECONDS = 0.05
# A run whose next step has not started after this long is taken to be dead.
SECONDS_BETWEEN_STEPS = 120


@contextmanager
def source_lock(
    settings: Settings,
    instance: dg.DagsterInstance,
    source: str,
    tell: Callable[[str], object],
    run_id: str = "",
) -> Iterator[None]:
    """Wait for the source's turn, and hold it. The system frees the lock if the process dies.

    An executor may give each step a process of its own. So a run that passes its `run_id` keeps
    its turn between two of its steps.
    """
    path = _path(settings, source)
    lock = FileLock(path)
    last_run = path.with_suffix(".run")

    def take_turn() -> bool:
        with suppress(Timeout):
            lock.acquire(timeout=0)
            if not _is_between_steps(instance, last_run, run_id):
                return True
            lock.release()
        return False

    if not take_turn():
        tell(f"Waiting for another command to finish its visit of {source}.")
        while not take_turn():
            time.sleep(POLL_SECONDS)
    try:
        last_run.unlink(missing_ok=True)
        yield
    finally:
        with suppress(OSError):
            if run_id:
                last_run.write_text(run_id, encoding="ascii")
        lock.release()


def is_locked(settings: Settings, source: str) -> bool:
    """Return True if some process is at work on the source."""
    with suppress(Timeout), FileLock(_path(settings, source), timeout=0):
        return False
    return True


def _is_between_steps(instance: dg.DagsterInstance, last_run: Path, own_run: str) -> bool:
    try:
        run_id, age = last_run.read_text(encoding="ascii"), time.time() - last_run.stat().st_mtime
    except FileNotFoundError:
        return False
    if run_id == own_run or abs(age) > SECONDS_BETWEEN_STEPS:
        return False
    run = instance.get_run_by_id(run_id)
    return bool(run and not run.is_finished)


def _path(settings: Settings, source: str) -> Path:
    return settings.state / "sources" / f"{source}.lock"
