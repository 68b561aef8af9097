"""Look after a run while it lasts: hold its locks, and record where its code is.

There are two file locks, and the system frees both when a process dies. The source's lock keeps two
runs of one source from overlapping: they would double the site's load, and each would work from an
outdated snapshot. The run's lock shows that its process is alive. Without it, a killed run would
stay "started" in Dagster and hold a place in the queue.

Dagster's UI re-executes only a run that names its code location. A run that a command such as `run`
made names none, so `Supervisor` adds it when the run starts.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import dagster as dg
from filelock import FileLock, Timeout

from extraction_pipeline.orchestration.instance import from_stored_form
from extraction_pipeline.orchestration.names import DefinitionNames
from extraction_pipeline.orchestration.partitions import source_of
from extraction_pipeline.settings import Settings

POLL_SECONDS = 0.05
# A run whose next step has not started after this long is taken to be dead.
SECONDS_BETWEEN_STEPS = 120


# Dagster names a location after its module, so `-m` and workspace.yaml agree.
CODE_LOCATION = "extraction_pipeline.orchestration.definitions"
# The location's name in the workspace.yaml of earlier releases, which their stored runs still have.
FORMER_LOCATION = "extraction_pipeline"
REPOSITORY = "__repository__"
# The UI lists a job's runs by this tag.
REPOSITORY_TAG = ".dagster/repository"
RECENT_RUNS = 1000  # older runs of an earlier release can be viewed, but not re-executed


@dataclass(frozen=True)
class Supervisor:
    """Look after a run from its start to its end."""

    settings: Settings
    location: str | None = None  # the code location, for runs that name none themselves
    # A command waits for the lock before it makes the run, so that Ctrl-C leaves no failed one.
    takes_lock: bool = True

    @contextmanager
    def supervising(
        self, instance: dg.DagsterInstance, run: dg.DagsterRun, warn: Callable[[str], object]
    ) -> Iterator[None]:
        """Make the run re-executable, mark it as alive, and hold its source's lock."""
        if not run.remote_job_origin and (location := self.location or location_of(run)):
            set_location(instance, run.run_id, location)
        with ExitStack() as stack:
            stack.enter_context(_hold_run_lock(self.settings, run.run_id))
            if self.takes_lock and (source := source_of(run)):
                stack.enter_context(source_lock(self.settings, instance, source, warn, run.run_id))
            yield


@contextmanager
def source_lock(
    settings: Settings,
    instance: dg.DagsterInstance,
    source: str,
    warn: Callable[[str], object],
    run_id: str = "",
) -> Iterator[None]:
    """Wait for the source's lock and hold it. `warn` is called with a message if there is a wait.

    An executor may give each step a process of its own, and the lock is then free between two
    steps. So a run that passes its `run_id` leaves it in a file, and other runs wait until that run
    has finished.
    """
    path = _source_lock_path(settings, source)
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
        warn(f"Waiting for another command to finish its visit of {source}.")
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
    with suppress(Timeout), FileLock(_source_lock_path(settings, source), timeout=0):
        return False
    return True


def end_orphans(settings: Settings, instance: dg.DagsterInstance) -> int:
    """Mark as failed each unfinished run whose process has died, and return how many.

    A run holds the lock `<id>.lock` while its marker `<id>.run` exists. So a marker whose lock is
    free was left by a dead process.
    """
    ended = 0
    for marker in _run_locks_folder(settings).glob("*.run"):
        lock = marker.with_suffix(".lock")
        with suppress(Timeout), FileLock(lock, timeout=0):
            run = instance.get_run_by_id(marker.stem) if marker.exists() else None
            if run and not run.is_finished:
                instance.report_run_failed(run, "The process of this run was killed.")
                ended += 1
            marker.unlink(missing_ok=True)
            lock.unlink(missing_ok=True)
    return ended


def location_of(run: dg.DagsterRun) -> str | None:
    """Return the name of the run's code location, if it is known."""
    if run.remote_job_origin:
        return run.remote_job_origin.location_name
    code = run.job_code_origin.repository_origin.code_pointer if run.job_code_origin else None
    return CODE_LOCATION if getattr(code, "module", None) == CODE_LOCATION else None


def set_location(instance: dg.DagsterInstance, run_id: str, location: str) -> None:
    """Record where the run's code is."""
    instance.add_run_tags(run_id, {REPOSITORY_TAG: f"{REPOSITORY}@{location}"})
    if run := instance.get_run_by_id(run_id):
        # Dagster does not export the classes of a run's origin, so it is built from the JSON form
        # in which Dagster stores it.
        repository = {
            "__class__": "ExternalRepositoryOrigin",
            "repository_name": REPOSITORY,
            "repository_location_origin": {
                "__class__": "RegisteredRepositoryLocationOrigin",
                "location_name": location,
            },
        }
        origin = from_stored_form(
            "ExternalPipelineOrigin",
            external_repository_origin=repository,
            pipeline_name=run.job_name,
        )
        instance.run_storage.replace_job_origin(run, origin)


def locate_earlier_runs(instance: dg.DagsterInstance) -> None:
    """Migrate the recent runs that an earlier release stored to today's code location."""
    for run in instance.get_runs(dg.RunsFilter(job_name=DefinitionNames().job), limit=RECENT_RUNS):
        named = run.remote_job_origin.location_name if run.remote_job_origin else None
        if run.is_finished and named in (None, FORMER_LOCATION):
            set_location(instance, run.run_id, CODE_LOCATION)


@contextmanager
def _hold_run_lock(settings: Settings, run: str) -> Iterator[None]:
    """Hold a lock while the run goes on. The system frees it when the process dies."""
    marker = _run_locks_folder(settings) / f"{run}.run"
    with FileLock(marker.with_suffix(".lock")):
        marker.touch()
        try:
            yield
        finally:
            marker.unlink(missing_ok=True)
    marker.with_suffix(".lock").unlink(missing_ok=True)


def _is_between_steps(instance: dg.DagsterInstance, last_run: Path, own_run: str) -> bool:
    """Return True if another run released the lock a moment ago, and has not finished yet."""
    try:
        run_id, age = last_run.read_text(encoding="ascii"), time.time() - last_run.stat().st_mtime
    except FileNotFoundError:
        return False
    if run_id == own_run or abs(age) > SECONDS_BETWEEN_STEPS:
        return False
    run = instance.get_run_by_id(run_id)
    return bool(run and not run.is_finished)


def _source_lock_path(settings: Settings, source: str) -> Path:
    return settings.state / "sources" / f"{source}.lock"


def _run_locks_folder(settings: Settings) -> Path:
    return settings.state / "runs"
