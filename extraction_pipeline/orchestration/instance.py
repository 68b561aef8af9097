"""The Dagster home of a data folder."""

import os
from pathlib import Path
from typing import Any

import dagster as dg
import yaml
from filelock import FileLock

from extraction_pipeline.settings import Settings

STORAGE = "extraction_pipeline.orchestration.storage"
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
        if home == settings.data / "dagster":
            _write_config(home)
        return dg.DagsterInstance.from_config(os.fspath(home))


def _write_config(home: Path) -> None:
    """Set the storage paths, which change when the folder is moved, and keep the user's edits."""
    path = home / "dagster.yaml"
    written = yaml.safe_load(path.read_bytes()) if path.exists() else None
    config = dict(written or CONFIG)
    for key, name in (("run_storage", "RunStorage"), ("event_log_storage", "EventLogStorage")):
        if not written or config.get(key, {}).get("module") == STORAGE:
            place = {"base_dir": os.fspath(home / "history")}
            config[key] = {"module": STORAGE, "class": name, "config": place}
    if config != written:
        partial = path.with_suffix(".partial")
        partial.write_text(yaml.safe_dump(config), encoding="utf-8")
        partial.replace(path)
