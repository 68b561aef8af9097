"""Set up and open the Dagster home of a data folder, and give its runs one code location."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import dagster as dg
import yaml
from filelock import FileLock

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.orchestration import storage
from extraction_pipeline.orchestration.names import DefinitionNames
from extraction_pipeline.orchestration.storage import from_stored_form
from extraction_pipeline.settings import Settings

# Set up and open the Dagster home of a data folder.
# --------------------------------------------------------------------------------------------------

# Marks databases whose set-up was not cut short.
READY = "ready"
CONFIG: dict[str, Any] = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    "concurrency": {"runs": {"max_concurrent_runs": 4}},
    "compute_logs": {
        "module": "dagster.core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    },
}


def dagster_home(settings: Settings) -> Path:
    """Return the configured Dagster home, or else the one in the data folder."""
    return Path(settings.dagster_home or settings.data / "dagster").resolve()


@contextmanager
def open_instance(settings: Settings) -> Iterator[dg.DagsterInstance]:
    """Open the Dagster instance, and set up its home first if need be."""
    home = dagster_home(settings)
    home.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        # Two processes that set up a new home at once break its databases.
        with FileLock(home / "setup.lock"):
            ours = home == settings.data / "dagster" and _write_config(home)
            ready = home / storage.DATABASES / READY
            if ours and not ready.exists():
                shutil.rmtree(ready.parent, ignore_errors=True)
            instance = stack.enter_context(dg.DagsterInstance.from_config(os.fspath(home)))
            if ours:
                ready.touch()
                stack.enter_context(storage.keep_connections(instance, ready.parent))
        yield instance


def _write_config(home: Path) -> bool:
    """Set the storage paths, which change when the folder is moved, and keep the user's edits.

    Return False if the user has chosen some other storage.
    """
    path = home / "dagster.yaml"
    try:
        written = yaml.safe_load(path.read_bytes()) if path.exists() else None
    except yaml.YAMLError as error:
        raise PipelineError(f"{path} is not valid YAML. Mend it or delete it.\n{error}") from None
    if not isinstance(written, dict | None):
        raise PipelineError(f"{path} should hold keys such as `telemetry:`. Mend it or delete it.")
    config = deepcopy(written or CONFIG)
    storages = storage.storage_config(home)
    ours = [key for key in storages if not written or _is_ours(config.get(key), storages[key])]
    if ours and "run_coordinator" not in config:
        # By default a run waits up to five seconds, which is longer than a small visit takes.
        config.setdefault("run_queue", {"dequeue_interval_seconds": 1})
    logs = config.get("compute_logs") or {}
    if logs.get("class") == CONFIG["compute_logs"]["class"]:
        logs.update(CONFIG["compute_logs"])  # an earlier release named a private module
    config |= {key: storages[key] for key in ours}
    if config != written:
        partial = path.with_suffix(".partial")
        partial.write_text(yaml.safe_dump(config), encoding="utf-8")
        partial.replace(path)
    return len(ours) == len(storages)


def _is_ours(written: dict[str, Any] | None, wanted: dict[str, Any]) -> bool:
    if not written or written.get("module") not in (storage.__name__, wanted["module"]):
        return False
    folder = Path(str(written.get("config", {}).get("base_dir")))
    # The first release named classes of its own, which stored the same tables.
    is_our_class = written["module"] == storage.__name__ or written.get("class") == wanted["class"]
    return is_our_class and folder.parts[-2:] == ("dagster", storage.DATABASES)


# Give `ui`, workspace.yaml and every command's runs the same code location.
# --------------------------------------------------------------------------------------------------
# The UI can re-execute only a run that says where its code is, and a run that was made outside the
# UI says nothing of that.

# Dagster names a location after its module, so `-m` and workspace.yaml agree.
CODE_LOCATION = "extraction_pipeline.orchestration.definitions"
# The name in the workspace.yaml of earlier releases, which their stored runs still have.
FORMER_LOCATION = "extraction_pipeline"
REPOSITORY = "__repository__"
# The UI lists a job's runs by this tag.
REPOSITORY_TAG = ".dagster/repository"
RECENT_RUNS = 1000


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
    """Give the recent visits that an earlier release stored today's location."""
    for run in instance.get_runs(dg.RunsFilter(job_name=DefinitionNames().job), limit=RECENT_RUNS):
        named = run.remote_job_origin.location_name if run.remote_job_origin else None
        if run.is_finished and named in (None, FORMER_LOCATION):
            set_location(instance, run.run_id, CODE_LOCATION)
