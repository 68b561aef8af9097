"""Report on the sources, as status rows for a terminal and as one HTML page.

`source_status` and `write_report` are public: the manual shows them to Python programs.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from extraction_pipeline.common.records import garbage_collection_paused
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.history.summaries import count_changes
from extraction_pipeline.outputs.files import replacing
from extraction_pipeline.outputs.formatting import clip
from extraction_pipeline.outputs.report.browsing import packed_blocks
from extraction_pipeline.outputs.report.contents import read_contents
from extraction_pipeline.outputs.report.health import NOTE_LENGTH, SourceHealth, read_health
from extraction_pipeline.outputs.report.html import render_report
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources.schedules import next_tick

DEFAULT_PERIOD = timedelta(days=7)


def source_status(
    settings: Settings, names: Sequence[str] = (), since: datetime | None = None
) -> list[Row]:
    """Return one flat row of plain JSON for each source.

    Changes, repairs and spend are those from `since` on, as in the report. Without it, changes are
    the last good visit's, and the others cover 30 days.
    """
    since = since and _in_utc(since)
    rows = [_row(health) for health in read_health(settings, names, datetime.now(UTC), since)]
    if since:
        counts = count_changes(Warehouse(settings), [row["source"] for row in rows], since)
        for row in rows:
            row["changes"] = counts[row["source"]].total
    return rows


@garbage_collection_paused()  # it would scan every record of a browsable report again and again
def write_report(
    settings: Settings,
    path: Path,
    names: Sequence[str] = (),
    since: datetime | None = None,
    *,
    browse: bool = False,
) -> None:
    """Write the health of the named sources, or of all, and what happened from `since` on.

    With `browse`, the file also has every record, to search, each with a page of its history.
    """
    now = datetime.now(UTC)
    # In whole minutes, so that the commands that the page quotes cover exactly its period.
    since = since or (now - DEFAULT_PERIOD).replace(second=0, microsecond=0)
    since = _in_utc(since)
    contents = read_contents(settings, names, since, now, browse=browse)
    blocks = packed_blocks(settings, contents) if browse else None
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        file.writelines(render_report(contents, blocks))


def _row(health: SourceHealth) -> Row:
    """Flatten a source's health into the row that `status` prints."""
    good, share = health.last_good, health.fast_path
    notes = [*health.notes]
    if unread := health.unread:
        first = clip(next(iter(unread.values())), NOTE_LENGTH)
        notes.append(f"Not extracted: {', '.join(unread)} ({first})")
    return {
        "source": health.name,
        "state": health.state,
        "last_good": good["observed_at"].isoformat(timespec="seconds") if good else None,
        "next_run": _next_run(health),
        "records": good["records"] if good else None,
        "changes": health.changes,
        "fast_path": None if share is None else round(share, 3),
        "repairs": health.repairs,
        "tokens": health.tokens,
        "spend": None if health.spend is None else round(health.spend, 6),
        "note": " ".join(note if note[-1] in ".?…:" else f"{note}." for note in notes),
    }


def _next_run(health: SourceHealth) -> str | None:
    schedule = health.source.options.schedule if health.source else None
    return next_tick(schedule, datetime.now(UTC)).isoformat() if schedule else None


def _in_utc(moment: datetime) -> datetime:
    """Convert a time to UTC. One without a zone is taken to be in UTC already."""
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
