"""Take visits out of a source's history, and move that history to another name."""

from collections.abc import Collection, Mapping
from datetime import datetime

from extraction_pipeline.history.changes import holds_in
from extraction_pipeline.history.sql import identifier, scalar
from extraction_pipeline.history.sql_moments import END_OF_TIME, position_of, stored_time
from extraction_pipeline.history.tables.views import refresh_views
from extraction_pipeline.history.writing.committing_clock import CLOCK_WARNING
from extraction_pipeline.history.writing.rewriting import Rewriter

TABLES = (
    *("internal.snapshots", "internal.layouts", "internal.states"),
    *("feed", "selector_sets", "repairs", "rejections", "llm_calls", "unread_links"),
)


def undo_visits(log: Rewriter, visits: Collection[str], retimed: Mapping[str, datetime]) -> None:
    """Delete visits, retract their changes in the feed, and rebuild what follows.

    The `retimed` visits stay, under the times given.
    """
    db, source = log.db, log.source
    where = "WHERE source = ? AND visit IN (SELECT unnest(?::VARCHAR[]))"
    sql = f"SELECT min(position) FROM internal.snapshots {where}"
    first = scalar(db, sql, [source, [*visits, *retimed]])
    for visit in visits:
        log.feed.retract(visit)
    for table in ("internal.snapshots", "rejections", "unread_links"):
        db.execute(f"DELETE FROM {table} {where}", [source, list(visits)])
    for visit, moment in retimed.items():
        moment, position = stored_time(moment), position_of(moment, visit)
        first = min(first, position)
        if stored := log.catalog.attempt(visit)[0]:
            observation = log.files.load(stored.records_file)
            observation.observed_at = moment
            log.save_again(stored, observation)
        message = scalar(db, f"SELECT message FROM internal.snapshots {where}", [source, [visit]])
        message = message.partition(CLOCK_WARNING)[0].rstrip("; ")
        log.update(visit, {"observed_at": moment, "position": position, "message": message})
        for table in ("repairs", "rejections"):
            db.execute(f"UPDATE {table} SET observed_at = ? {where}", [moment, source, [visit]])
    rebuild(log, first)


def move_history(log: Rewriter, former: str) -> None:
    """Give a source the history of another name, along with any visits that it has had."""
    db, source = log.db, log.source
    own = log.catalog.since("")
    # The former name's selectors are the newest: they have the user's pins and corrections.
    shift = scalar(db, "SELECT max(version) FROM selector_sets WHERE source = ?", [source]) or 0
    for table, column in (("selector_sets", "version"), ("repairs", "selector_version")):
        db.execute(f"UPDATE {table} SET {column} = {column} + ? WHERE source = ?", [shift, former])
    db.execute("DELETE FROM internal.states WHERE source = ?", [source])
    for table in TABLES:
        db.execute(f"UPDATE {table} SET source = ? WHERE source = ?", [source, former])
    _drop_views(log, former)
    rebuild(log, own[0].position if own else END_OF_TIME)


def rebuild(log: Rewriter, first: str = "") -> None:
    """Work out the table and the log from the visits' files, from this position to the end."""
    # The fate of a change that was held at that point depends on the visits from there on.
    holds = holds_in(log.state_after(log.catalog.place(first).before))
    earlier = [hold.since for own in holds.values() for hold in own if hold.awaited]
    log.rewrite(min([first, *earlier]), END_OF_TIME)
    if log.catalog.layouts():
        refresh_views(log.db, log.source)
    else:
        _drop_views(log, log.source)


def _drop_views(log: Rewriter, source: str) -> None:
    for schema in ("latest", "history"):
        log.db.execute(f"DROP VIEW IF EXISTS {schema}.{identifier(source)}")
    log.db.execute("DELETE FROM internal.views WHERE source = ?", [source])
