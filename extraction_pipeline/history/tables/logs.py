"""Log how the data came about: selector sets, repairs, rejections, unread links and model calls.

Each has a table that users can query. A commit passes its `Snapshot` to the `log_` functions, which
add no row twice if the visit is committed again.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import astuple

from extraction_pipeline.common.records import LlmCall
from extraction_pipeline.history.layout import digest_of
from extraction_pipeline.history.snapshot import Snapshot
from extraction_pipeline.history.sql import (
    Connection,
    append_rows,
    bind_parameters,
    now,
    scalar,
    stored_time,
)
from extraction_pipeline.history.state import to_json


def latest_selectors(db: Connection, source: str) -> tuple[int, dict[str, Any] | None]:
    """Return the version and content of a source's latest selectors, or (0, None)."""
    version = scalar(db, "SELECT max(version) FROM selector_sets WHERE source = ?", [source])
    if version is None:
        return 0, None
    sql = "SELECT selectors FROM selector_sets WHERE source = ? AND version = ?"
    return version, msgspec.json.decode(scalar(db, sql, [source, version]))


def save_selectors(
    db: Connection, source: str, selectors: dict[str, Any], reason: str, visit: str | None = None
) -> int:
    """Store the selectors as a new version if they are new, and return the latest version."""
    version, latest = latest_selectors(db, source)
    text = to_json(selectors)
    if digest_of(latest) == digest_of(selectors):
        return version
    # A commit that is repeated must not undo a rollback that came in between.
    sql = "SELECT count(*) FROM selector_sets WHERE source = ? AND visit = ? AND selectors = ?"
    if scalar(db, sql, [source, visit, text]):
        return version
    append_rows(db, "selector_sets", [(source, version + 1, now(), visit, reason, text)])
    return version + 1


def log_learning(db: Connection, snapshot: Snapshot) -> None:
    """Store the selectors that a visit learned, and its repairs that are not logged yet."""
    version = None
    if snapshot.selectors is not None:
        fields = ", ".join(sorted({repair.field for repair in snapshot.repairs}))
        reason = f"repaired {fields}" if snapshot.repairs else "learned"
        version = save_selectors(db, snapshot.source, snapshot.selectors, reason, snapshot.visit)
    if not snapshot.repairs:
        return
    logged = _logged(db, snapshot, "SELECT field, url, selectors_after FROM repairs")
    repairs = [
        (
            *_visit_columns(snapshot),
            *(each.field, each.url, each.why, each.how),
            *(each.selectors_before, each.selectors_after),
            *(to_json(each.values_before), to_json(each.values_after)),
            version,
        )
        for each in snapshot.repairs
        if (each.field, each.url, each.selectors_after) not in logged
    ]
    append_rows(db, "repairs", repairs)


def log_rejections(db: Connection, snapshot: Snapshot) -> None:
    """Store the values that a visit dropped."""
    if snapshot.rejections:
        origin = _visit_columns(snapshot)
        append_rows(db, "rejections", ((*origin, *astuple(each)) for each in snapshot.rejections))


def log_unread_links(db: Connection, snapshot: Snapshot) -> None:
    """Store the listed links that a live visit could not read, in place of earlier ones.

    If earlier ones stayed, a dead link would add a row on every visit.
    """
    if snapshot.live:
        db.execute("DELETE FROM unread_links WHERE source = ?", [snapshot.source])
        if snapshot.unread_links:
            origin = _visit_columns(snapshot)
            append_rows(
                db, "unread_links", ((*origin, *each) for each in snapshot.unread_links.items())
            )


def log_llm_calls(db: Connection, snapshot: Snapshot) -> None:
    """Store a visit's new model calls.

    They add up over all attempts at the visit, because each was paid for.
    """
    if not snapshot.llm_calls:
        return
    logged = {call for (call,) in _logged(db, snapshot, "SELECT id FROM llm_calls")}
    calls = [call for call in snapshot.llm_calls if call.id not in logged]
    append_llm_calls(db, snapshot.source, snapshot.visit, calls)


def append_llm_calls(db: Connection, source: str, visit: str, calls: Sequence[LlmCall]) -> None:
    """Append model calls to the table `llm_calls`."""
    append_rows(
        db, "llm_calls", ((source, visit, *bind_parameters(astuple(call))) for call in calls)
    )


def _visit_columns(snapshot: Snapshot) -> tuple[object, ...]:
    return snapshot.source, snapshot.visit, stored_time(snapshot.observed_at)


def _logged(db: Connection, snapshot: Snapshot, select: str) -> list[tuple[Any, ...]]:
    sql = f"{select} WHERE source = ? AND visit = ?"
    return db.execute(sql, [snapshot.source, snapshot.visit]).fetchall()
