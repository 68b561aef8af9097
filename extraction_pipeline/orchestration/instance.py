"""The Dagster home of a data folder."""

import os
import shutil
from pathlib import Path
from typing import Any

import dagster as dg
import yaml
from filelock import FileLock

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.orchestration import storage
from extraction_pipeline.settings import Settings

DATABASES = "databases"
STORAGES = {
    "run_storage": storage.RunStorage,
    "event_log_storage": storage.EventLogStorage,
    "schedule_storage": storage.ScheduleStorage,
}
CONFIG: dict[str, Any] = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    "concurrency": {"runs": {"max_concurrent_runs": 4}},
    "compute_logs": {
        "module": "dagster._core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    },
}


def dagster_home(settings: Settings) -> Path:
    return Path(settings.dagster_home or settings.data / "dagster").resolve()


def open_instance(settings: Settings) -> dg.DagsterInstance:
    home = dagster_home(settings)
    home.mkdir(parents=True, exist_ok=True)
    # Two processes that set up a new home at once break its databases.
    with FileLock(home / "setup.lock"):
        if home != settings.data / "dagster":
            return dg.DagsterInstance.from_config(os.fspath(home))
        _write_config(home)
        ready = home / DATABASES / storage.READY
        if not ready.exists():
            shutil.rmtree(ready.parent, ignore_errors=True)  # left by a set-up that was killed
        instance = dg.DagsterInstance.from_config(os.fspath(home))
        ready.parent.mkdir(exist_ok=True)
        ready.touch()
        return instance


def _write_config(home: Path) -> None:
    """Set the storage paths, which change when the folder is moved, and keep the user's edits."""
    path = home / "dagster.yaml"
    try:
        written = yaml.safe_load(path.read_bytes()) if path.exists() else None
    except yaml.YAMLError as error:
        raise PipelineError(f"{path} is not valid YAML. Mend it or delete it.\n{error}") from None
    config = dict(written or CONFIG)
    for key, kind in STORAGES.items():
        if not written or config.get(key, {}).get("module") == storage.__name__:
            place = {"base_dir": os.fspath(home / DATABASES)}
            config[key] = {"module": storage.__name__, "class": kind.__name__, "config": place}
    if config != written:
        partial = path.with_suffix(".partial")
        partial.write_text(yaml.safe_dump(config), encoding="utf-8")
        partial.replace(path)
