"""Dagster's SQLite storage, with its connections kept open.

As shipped it builds an engine for every event and a database for every run, which costs a small
source more than all of its real work. A data folder's dagster.yaml names these classes.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import sqlalchemy
from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage
from dagster._core.storage.event_log.polling_event_watcher import SqlPollingEventWatcher
from dagster._core.storage.runs import SqliteRunStorage
from dagster._core.storage.schedules import SqliteScheduleStorage
from dagster._core.storage.sqlite import create_db_conn_string
from dagster._serdes import ConfigurableClassData

BUSY_SECONDS = 60
# Marks databases that are set up, so that opening them need not load every migration.
READY = "ready"


class EventLogStorage(ConsolidatedSqliteEventLogStorage):
    def run_connection(self, run_id: str | None) -> AbstractContextManager[sqlalchemy.Connection]:
        return self.index_connection()

    def index_connection(self) -> AbstractContextManager[sqlalchemy.Connection]:
        return _engine(self._conn_string).begin()

    def has_table(self, table_name: str) -> bool:
        return sqlalchemy.inspect(_engine(self._conn_string)).has_table(table_name)

    # An open connection writes to the journal only, which the inherited file watcher would miss.
    def watch(self, run_id: str, cursor: str | None, callback: Callable[..., None]) -> None:
        self._watcher.watch_run(run_id, cursor, callback)

    def end_watch(self, run_id: str, handler: Callable[..., None]) -> None:
        self._watcher.unwatch_run(run_id, handler)

    def dispose(self) -> None:
        self._watcher.close()

    @cached_property
    def _watcher(self) -> SqlPollingEventWatcher:
        return SqlPollingEventWatcher(self)


class RunStorage(SqliteRunStorage):
    @classmethod
    def from_config_value(
        cls, inst_data: ConfigurableClassData | None, config_value: Any
    ) -> "RunStorage":
        folder = config_value["base_dir"]
        if Path(folder, READY).exists():
            return cls(create_db_conn_string(folder, "runs"), inst_data)
        return cls.from_local(folder, inst_data)

    @contextmanager
    def connect(self) -> Iterator[sqlalchemy.Connection]:
        with _engine(self._conn_string).begin() as connection:
            yield connection


class ScheduleStorage(SqliteScheduleStorage):
    @classmethod
    def from_config_value(
        cls, inst_data: ConfigurableClassData | None, config_value: Any
    ) -> "ScheduleStorage":
        folder = config_value["base_dir"]
        if not Path(folder, READY).exists():
            cls.from_local(folder, inst_data)
        return cls(create_db_conn_string(folder, "schedules"), inst_data)


@cache
def _engine(url: str) -> sqlalchemy.Engine:
    engine = sqlalchemy.create_engine(url, connect_args={"timeout": BUSY_SECONDS}, max_overflow=-1)

    @sqlalchemy.event.listens_for(engine, "connect")
    def relax_syncing(connection: Any, _: Any) -> None:
        # In WAL mode a power cut can then lose the last events, but not damage the file.
        connection.execute("PRAGMA synchronous=NORMAL")

    return engine
