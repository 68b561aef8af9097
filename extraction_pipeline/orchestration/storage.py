"""Configure and tune the SQLite storage of a data folder's Dagster home."""

import json
import os
import sqlite3
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from functools import cache
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy

DATABASES = "databases"
BUSY_SECONDS = 60
# The default event log makes a database for every run, which costs more than a small visit.
STORAGES = {
    "run_storage": ("dagster.core.storage.runs", "SqliteRunStorage"),
    "event_log_storage": ("dagster.core.storage.event_log", "ConsolidatedSqliteEventLogStorage"),
    "schedule_storage": ("dagster.core.storage.schedules", "SqliteScheduleStorage"),
}


def storage_config(home: Path) -> dict[str, dict[str, Any]]:
    """Return the storage sections of dagster.yaml for a home."""
    return {
        key: {"module": module, "class": name, "config": {"base_dir": os.fspath(home / DATABASES)}}
        for key, (module, name) in STORAGES.items()
    }


def keep_connections(instance: dg.DagsterInstance, folder: Path) -> AbstractContextManager[object]:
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


def has_own_event_log(instance: dg.DagsterInstance) -> bool:
    """Return True if the event log is of the kind that a data folder's own home has."""
    return type(instance.event_log_storage).__name__ == STORAGES["event_log_storage"][1]


def vacuum(folder: Path) -> None:
    """Give the space of deleted runs back to the disk, unless the databases stay busy."""
    for name in ("event_log.db", "runs.db"):
        db = sqlite3.connect(folder / name, timeout=BUSY_SECONDS)
        with closing(db), suppress(sqlite3.OperationalError):
            db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")


def from_stored_form(kind: str, **fields: object) -> Any:
    """Build a record that Dagster does not export, from the form in which it stores it.

    That form is stable, since every later Dagster must read the runs of an earlier one.
    """
    return dg.deserialize_value(json.dumps({"__class__": kind, **fields}))


def forget_runless_result(instance: dg.DagsterInstance, check: dg.AssetCheckEvaluation) -> None:
    """Delete a check's last result from outside a run, as Dagster keeps one for a partition.

    The earlier result stays in the event log.
    """
    if connect := getattr(instance.event_log_storage, "index_connection", None):
        columns = ("asset_key", "check_name", "run_id", "partition")
        table = sqlalchemy.table("asset_check_executions", *map(sqlalchemy.column, columns))
        values = (check.asset_key.to_string(), check.check_name, "", check.partition)
        with connect() as db:
            db.execute(table.delete().filter_by(**dict(zip(columns, values, strict=True))))


def _engine(file: Path) -> sqlalchemy.Engine:
    url = sqlalchemy.URL.create("sqlite", database=os.fspath(file))
    engine = sqlalchemy.create_engine(url, connect_args={"timeout": BUSY_SECONDS}, max_overflow=-1)

    @sqlalchemy.event.listens_for(engine, "connect")
    def relax_syncing(connection: Any, _: Any) -> None:
        # In WAL mode a power cut can then lose the last events, but not damage the file.
        connection.execute("PRAGMA synchronous=NORMAL")

    return engine
