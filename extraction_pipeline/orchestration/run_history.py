"""Keep Dagster's history small: shorten the logs of unchanged visits, and delete old runs.

A run's events take about 0.2 MB, even if its visit changed nothing. Dagster can only delete a whole
run, and leaves its check results behind, so this module works on the tables of its event log. It
touches only the SQLite log in a data folder's own Dagster home. In the SQL, `:table` is the asset
`latest/<source>`, `:changes` is the asset `record_changes`, and a report is a materialization of
`:table`.

`:keeps_partition` is true if the run is the last one of its partition. Its materializations then
stay, so that the UI still shows that day as filled.
"""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy

from extraction_pipeline.orchestration.instance import (
    BUSY_SECONDS,
    DATABASES,
    STORAGES,
    dagster_home,
    open_instance,
)
from extraction_pipeline.orchestration.names import DefinitionNames
from extraction_pipeline.orchestration.partitions import SOURCE_TAG, source_of
from extraction_pipeline.settings import Settings

# The run of an unchanged visit has this tag. Its value says whether the log is shortened yet.
UNCHANGED_TAG = "extraction/unchanged"
WHOLE, SHORTENED = "whole log", "short log"
NOTE = "This visit changed nothing, so the events of its steps were dropped to save space."

# The events to drop: all but the run's start, its success, and what fills a kept partition.
STEP_EVENTS = """
    SELECT id FROM event_logs WHERE run_id = :run
    AND dagster_event_type NOT IN ('PIPELINE_START', 'PIPELINE_SUCCESS')
    AND NOT (:keeps_partition AND dagster_event_type = 'ASSET_MATERIALIZATION'
        AND partition IS NOT NULL)
"""
# Reduce a run's materializations to the fact that they filled their partition. Only that of
# `record_changes` keeps its metadata, which has the visit's figures. '$.nothing' removes nothing.
MATERIALIZATION = "$.dagster_event.event_specific_data.materialization"
TRIM_MATERIALIZATIONS = f"""
    UPDATE event_logs SET event = json_remove(
        event, '$.dagster_event.logging_tags', '$.dagster_event.solid_handle',
        '$.dagster_event.step_handle', '{MATERIALIZATION}.tags',
        iif(asset_key = :changes, '$.nothing', '{MATERIALIZATION}.metadata_entries')
    ) WHERE run_id = :run AND dagster_event_type = 'ASSET_MATERIALIZATION'
"""
DELETE_TAGS = """
    DELETE FROM asset_event_tags WHERE event_id IN (SELECT id FROM event_logs WHERE run_id = :run)
"""
# All of the run's checks passed. Their results stay only if an earlier failure on that partition
# would otherwise be shown again.
DELETE_PASSES = """
    DELETE FROM asset_check_executions AS own
    WHERE asset_key IN (:table, :changes) AND run_id = :run
    AND NOT (:keeps_partition AND asset_key = :changes AND EXISTS (
        SELECT * FROM asset_check_executions WHERE execution_status <> 'SUCCEEDED'
        AND asset_key = :changes AND partition = own.partition
    ))
"""
TABLE_REPORTS = """
    SELECT id FROM event_logs
    WHERE asset_key = :table AND dagster_event_type = 'ASSET_MATERIALIZATION'
"""
# A command stores its reports outside any run, with an empty `run_id`, and names the run in their
# metadata. `+run_id` stops SQLite from using that column's index, and so scanning all events
# without a run.
REPORTS_OF_RUN = f"""
    {TABLE_REPORTS} AND +run_id = '' AND instr(event, :run)
    AND id > (SELECT min(id) FROM event_logs WHERE run_id = :run)
"""
# A table's reports from before a day, except its newest.
OLD_REPORTS = f"""
    {TABLE_REPORTS} AND timestamp < :before AND id < (SELECT max(id) FROM ({TABLE_REPORTS}))
"""
DELETE_RESULTS = """
    DELETE FROM asset_check_executions WHERE run_id IN (SELECT value FROM json_each(:runs))
"""


def note_unchanged_visit(
    instance: dg.DagsterInstance, names: DefinitionNames, run: dg.DagsterRun
) -> None:
    """Tag the run of a visit that changed nothing, and shorten the logs of earlier such runs.

    This run and the one before it stay whole, so that the latest events are always there.
    """
    source = source_of(run) or ""
    if not _has_own_event_log(instance) or run.job_name not in names.visit_jobs(source):
        return
    tags = {UNCHANGED_TAG: WHOLE, SOURCE_TAG: source}
    earlier = dg.RunsFilter(tags=tags, statuses=[dg.DagsterRunStatus.SUCCESS])
    # The visit is stored by now, so a busy or full disk must not fail it.
    with suppress(sqlalchemy.exc.OperationalError):
        # The newest comes first, and stays whole.
        for each in instance.get_runs(earlier)[1:]:
            _shorten(instance, names, each, source)
        instance.add_run_tags(run.run_id, {UNCHANGED_TAG: WHOLE})


def prune_runs(
    settings: Settings, sources: Sequence[str], first_kept: date, *, dry_run: bool
) -> int:
    """Delete the finished runs of these sources, or of all, from before a day, and count them.

    Each source's newest run stays. A Dagster home that the user chose is left alone.
    """
    if settings.dagster_home or not dagster_home(settings).exists():
        return 0
    before = datetime.combine(first_kept, time(), UTC)
    with open_instance(settings) as instance:
        if not _has_own_event_log(instance):
            return 0
        old = _old_runs(instance, sources, before)
        if dry_run or not old:
            return len(old)
        for run_id in old:
            instance.delete_run(run_id)
        with _connection(instance) as db:
            _execute(db, DELETE_RESULTS, {"runs": json.dumps(list(old))})
            for source in set(old.values()):
                values = {
                    "table": DefinitionNames().latest(source).to_string(),
                    "before": str(first_kept),
                }
                _delete_reports(db, OLD_REPORTS, values)
    _vacuum(dagster_home(settings) / DATABASES)
    return len(old)


def _shorten(
    instance: dg.DagsterInstance, names: DefinitionNames, run: dg.DagsterRun, source: str
) -> None:
    """Drop a run's step events. A day's last run keeps those that fill its partition."""
    partition = [run.tags["dagster/partition"]]
    stored = dg.AssetRecordsFilter(names.key("record_changes"), asset_partitions=partition)
    latest = instance.fetch_materializations(stored, limit=1).records
    values = {
        "run": run.run_id,
        "table": names.latest(source).to_string(),
        "changes": names.key("record_changes").to_string(),
        "keeps_partition": not latest or latest[0].run_id == run.run_id,
    }
    with _connection(instance) as db:
        _execute(db, TRIM_MATERIALIZATIONS, values)
        _execute(db, DELETE_TAGS, values)
        _delete_reports(db, REPORTS_OF_RUN, values)
        _delete_events(db, STEP_EVENTS, values)
        _execute(db, DELETE_PASSES, values)
    instance.report_engine_event(NOTE, run)
    instance.add_run_tags(run.run_id, {UNCHANGED_TAG: SHORTENED})


def _old_runs(
    instance: dg.DagsterInstance, sources: Sequence[str], before: datetime
) -> dict[str, str]:
    """Return the source of each run that may be deleted, by the run's id."""
    old, newest = {}, {}
    for run in instance.get_runs(dg.RunsFilter(created_before=before)):
        # A click on a source's asset makes a run with no partition.
        selected = [key.path[-1] for key in run.asset_selection or ()]
        is_click = len(selected) == 1 and run.asset_selection == {
            DefinitionNames().latest(selected[0])
        }
        source = selected[0] if is_click else source_of(run)
        if not (source and run.is_finished) or (sources and source not in sources):
            continue
        if source not in newest:
            newest[source] = instance.get_run_ids(dg.RunsFilter(tags={SOURCE_TAG: source}), limit=1)
        if run.run_id not in newest[source]:
            old[run.run_id] = source
    return old


def _delete_reports(db: sqlalchemy.Connection, reports: str, values: dict[str, Any]) -> None:
    """Delete materializations of a source's table, with the checks that passed on them."""
    passed = f"""
        FROM asset_check_executions WHERE asset_key = :table AND execution_status = 'SUCCEEDED'
        AND materialization_event_storage_id IN ({reports})
    """
    _delete_events(db, f"SELECT evaluation_event_storage_id {passed}", values)
    _execute(db, f"DELETE {passed}", values)
    _delete_events(db, reports, values)


def _delete_events(db: sqlalchemy.Connection, events: str, values: dict[str, Any]) -> None:
    _execute(db, f"DELETE FROM asset_event_tags WHERE event_id IN ({events})", values)
    _execute(db, f"DELETE FROM event_logs WHERE id IN ({events})", values)


def _execute(db: sqlalchemy.Connection, sql: str, values: dict[str, Any]) -> None:
    db.execute(sqlalchemy.text(sql), values)


def _connection(instance: dg.DagsterInstance) -> Any:
    storage: Any = instance.event_log_storage
    return storage.index_connection()


def _has_own_event_log(instance: dg.DagsterInstance) -> bool:
    """Return True if the event log is of the kind that a data folder's own home has."""
    return type(instance.event_log_storage).__name__ == STORAGES["event_log_storage"][1]


def _vacuum(folder: Path) -> None:
    """Give the space of deleted runs back to the disk, unless the databases stay busy."""
    for name in ("event_log.db", "runs.db"):
        db = sqlite3.connect(folder / name, timeout=BUSY_SECONDS)
        with closing(db), suppress(sqlite3.OperationalError):
            db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
