"""Set up and open Dagster's instance, which keeps the runs and events of a data folder.

Its home is `dagster/` in the data folder, with a dagster.yaml and three SQLite databases. If the
user sets DAGSTER_HOME, or names other storage in that dagster.yaml, we open it as it is.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy
import yaml
from filelock import FileLock

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.settings import Settings

# A file of this name marks databases whose set-up was not cut short.
READY = "ready"
# The first release's dagster.yaml names storage classes in this module, which no longer exists.
# They stored the same tables as Dagster's own classes, so the file is rewritten to name those.
FORMER_STORAGE_MODULE = "extraction_pipeline.orchestration.storage"
CONFIG: dict[str, Any] = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    "concurrency": {"runs": {"max_concurrent_runs": 4}},
    "compute_logs": {
        "module": "dagster.core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    },
}

DATABASES = "databases"
BUSY_SECONDS = 60
# The default event log makes a database for every run, which costs more than a small visit.
STORAGES = {
    "run_storage": ("dagster.core.storage.runs", "SqliteRunStorage"),
    "event_log_storage": ("dagster.core.storage.event_log", "ConsolidatedSqliteEventLogStorage"),
    "schedule_storage": ("dagster.core.storage.schedules", "SqliteScheduleStorage"),
}


@contextmanager
def open_instance(settings: Settings) -> Iterator[dg.DagsterInstance]:
    """Open the Dagster instance, and set up its home first if need be."""
    home = dagster_home(settings)
    home.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        # Two processes that set up a new home at once break its databases.
        with FileLock(home / "setup.lock"):
            # Only the data folder's own home, with the storage that we set up, is ever reset or
            # tuned.
            ours = home == settings.data / "dagster" and _write_config(home)
            ready = home / DATABASES / READY
            if ours and not ready.exists():
                shutil.rmtree(ready.parent, ignore_errors=True)
            instance = stack.enter_context(dg.DagsterInstance.from_config(os.fspath(home)))
            if ours:
                ready.touch()
                stack.enter_context(_keep_connections(instance, ready.parent))
        yield instance


def dagster_home(settings: Settings) -> Path:
    """Return the configured Dagster home, or else the one in the data folder."""
    return Path(settings.dagster_home or settings.data / "dagster").resolve()


def from_stored_form(kind: str, **fields: object) -> Any:
    """Build a record that Dagster does not export, from the form in which it stores it.

    That form is stable, since every later Dagster must read the runs of an earlier one.
    """
    return dg.deserialize_value(json.dumps({"__class__": kind, **fields}))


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
    storages = _storage_config(home)
    # The storage sections that we may rewrite: all in a new file, and else those that we wrote.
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
    """Return True if a storage section of dagster.yaml is ours, and not the user's own choice."""
    if not written:
        return False
    is_our_class = written.get("module") == FORMER_STORAGE_MODULE or all(
        written.get(key) == wanted[key] for key in ("module", "class")
    )
    folder = Path(str(written.get("config", {}).get("base_dir")))
    return is_our_class and folder.parts[-2:] == ("dagster", DATABASES)


def _storage_config(home: Path) -> dict[str, dict[str, Any]]:
    """Return the storage sections of dagster.yaml for a home."""
    return {
        key: {"module": module, "class": name, "config": {"base_dir": os.fspath(home / DATABASES)}}
        for key, (module, name) in STORAGES.items()
    }


def _keep_connections(instance: dg.DagsterInstance, folder: Path) -> AbstractContextManager[object]:
    """Make the instance reuse its database engines until the returned context exits.

    Dagster builds an engine for every event, which costs more than a small visit's real work. This
    replaces its methods that connect, so a Dagster that connects otherwise is only slower.
    """
    events, runs = _engine(folder / "event_log.db"), _engine(folder / "runs.db")
    vars(instance.event_log_storage).update(
        run_connection=lambda run_id=None: events.begin(),
        index_connection=events.begin,
        has_table=cache(lambda table_name: sqlalchemy.inspect(events).has_table(table_name)),
    )
    vars(instance.run_storage).update(connect=runs.begin)
    disposal = ExitStack()
    disposal.callback(events.dispose)
    disposal.callback(runs.dispose)
    return disposal


def _engine(file: Path) -> sqlalchemy.Engine:
    url = sqlalchemy.URL.create("sqlite", database=os.fspath(file))
    engine = sqlalchemy.create_engine(url, connect_args={"timeout": BUSY_SECONDS}, max_overflow=-1)

    @sqlalchemy.event.listens_for(engine, "connect")
    def relax_syncing(connection: Any, _: Any) -> None:
        # In WAL mode a power cut can then lose the last events, but not damage the file.
        connection.execute("PRAGMA synchronous=NORMAL")

    return engine
