"""Edit a source's history for the user: undo visits, rename it, or accept or drop held changes.

Each edit changes the stored visits, and then has the `Rewriter` work out the changes again from
some "position" on. That is a visit's time and id as one text, and "" comes before all of them.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime

from extraction_pipeline.history.diffing.holds import holds_in
from extraction_pipeline.history.observations import Ruling
from extraction_pipeline.history.sql import (
    END_OF_TIME,
    identifier,
    position_of,
    scalar,
    stored_time,
)
from extraction_pipeline.history.tables.views import refresh_views
from extraction_pipeline.history.writing.committing import CLOCK_WARNING
from extraction_pipeline.history.writing.rewriting import Rewriter

# The tables that have a column `source`, except those that are worked out from these.
TABLES = (
    *("internal.snapshots", "internal.layouts", "internal.states"),
    *("feed", "selector_sets", "repairs", "rejections", "llm_calls", "unread_links"),
)


def undo_visits(writer: Rewriter, visits: Collection[str], retimed: Mapping[str, datetime]) -> None:
    """Delete visits, retract their rows in the change feed, and rebuild what follows.

    The `retimed` visits stay, under the times given.
    """
    db, source = writer.db, writer.source
    where = "WHERE source = ? AND visit IN (SELECT unnest(?::VARCHAR[]))"
    sql = f"SELECT min(position) FROM internal.snapshots {where}"
    first = scalar(db, sql, [source, [*visits, *retimed]])
    for visit in visits:
        writer.feed.retract(visit)
    for table in ("internal.snapshots", "rejections", "unread_links"):
        db.execute(f"DELETE FROM {table} {where}", [source, list(visits)])
    for visit, moment in retimed.items():
        moment, position = stored_time(moment), position_of(moment, visit)
        first = min(first, position)
        stored, _was_live = writer.catalog.attempt(visit)
        if stored:  # a failed visit has no snapshot, and so no file
            observation = writer.files.load(stored.records_file)
            observation.observed_at = moment
            writer.save_again(stored, observation)
        message = scalar(db, f"SELECT message FROM internal.snapshots {where}", [source, [visit]])
        # The warning about a wrong clock ends the message, and no longer applies.
        message = message.partition(CLOCK_WARNING)[0].rstrip("; ")
        writer.update(visit, {"observed_at": moment, "position": position, "message": message})
        for table in ("repairs", "rejections"):
            db.execute(f"UPDATE {table} SET observed_at = ? {where}", [moment, source, [visit]])
    rebuild(writer, first)


def move_history(writer: Rewriter, former: str) -> None:
    """Give a source the history of another name, along with any visits that it has had."""
    db, source = writer.db, writer.source
    own = writer.catalog.since("")
    # The former name's selectors are the newest: they have the user's pins and corrections.
    shift = scalar(db, "SELECT max(version) FROM selector_sets WHERE source = ?", [source]) or 0
    for table, column in (("selector_sets", "version"), ("repairs", "selector_version")):
        db.execute(f"UPDATE {table} SET {column} = {column} + ? WHERE source = ?", [shift, former])
    # The new name's own visits are diffed again below, on top of the former name's.
    db.execute("DELETE FROM internal.states WHERE source = ?", [source])
    for table in TABLES:
        db.execute(f"UPDATE {table} SET source = ? WHERE source = ?", [source, former])
    _drop_views(writer, former)
    rebuild(writer, own[0].position if own else END_OF_TIME)


def rebuild(writer: Rewriter, first: str = "") -> None:
    """Work out the table and the log from the visits' files, from this position to the end."""
    # The fate of a change that was held at that point depends on the visits from there on.
    preceding_snapshot = writer.catalog.place(first).before
    holds = holds_in(writer.state_after(preceding_snapshot))
    # `since` is where a hold began, and `awaited` is set if later visits can confirm it.
    earlier = [hold.since for own in holds.values() for hold in own if hold.awaited]
    writer.rewrite(min([first, *earlier]), END_OF_TIME)
    if writer.catalog.layouts():
        refresh_views(writer.db, writer.source)
    else:
        _drop_views(writer, writer.source)


def _drop_views(writer: Rewriter, source: str) -> None:
    for schema in ("latest", "history"):
        writer.db.execute(f"DROP VIEW IF EXISTS {schema}.{identifier(source)}")
    writer.db.execute("DELETE FROM internal.views WHERE source = ?", [source])


def settle_holds(
    writer: Rewriter, ruling: Ruling, keys: Collection[str], fields: Collection[str]
) -> int:
    """Accept or drop the held changes of these keys and fields, and return how many.

    No keys, or no fields, means all. The decision is stored with the visit that first saw the
    change, so that it survives a replay.
    """
    # The keys and fields to settle, by the position of the visit that first saw them.
    chosen: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    newest = writer.catalog.place(END_OF_TIME).before
    for key, holds in holds_in(writer.state_after(newest)).items():
        for hold in holds:
            is_named = (not keys or key in keys) and (not fields or hold.field in fields)
            if is_named and not hold.dropped:
                chosen[hold.since].append((key, hold.field))
    if not chosen:
        return 0
    for stored in writer.catalog.since(min(chosen)):
        if stored.position in chosen:
            observation = writer.files.load(stored.records_file)
            for key, field in chosen[stored.position]:
                observation.rulings.setdefault(key, {})[field] = ruling
            writer.save_again(stored, observation)
    # The rewrite goes on past `through` for as long as the later states come out differently.
    writer.rewrite(first=min(chosen), through=max(chosen))
    refresh_views(writer.db, writer.source)
    return sum(map(len, chosen.values()))
