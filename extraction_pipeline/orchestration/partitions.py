"""Define the partitions of a visit's assets: one for each day and source.

A partition's key looks like "2026-01-31|kettles". Running today's partition visits the site.
Running an earlier one replays the pages that were archived on that day.
"""

from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta

import dagster as dg

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import source_files
from extraction_pipeline.sources.loading import NAME
from extraction_pipeline.visits import Mode, archived_days

MODE_TAG = "extraction/mode"
SOURCE_TAG = "dagster/partition/source"
# How far back the UI offers days with no archived visit, for addresses with {date} in them.
OFFERED_DAYS = 30


def today() -> date:
    """Return the date in UTC, which partitions go by."""
    return datetime.now(UTC).date()


def day_by_source(settings: Settings, first_day: date | None) -> dg.MultiPartitionsDefinition:
    """Define the partitions. By default, they cover the archive and the last OFFERED_DAYS."""
    # A broken source keeps its partitions, so that its run shows the error.
    names = [name for name in source_files(settings) if NAME.fullmatch(name)]
    if first_day is None:
        archive = Archive(settings.archive)
        archived = [day for name in names for day in archived_days(archive, name)[:1]]
        first_day = min([today() - timedelta(days=OFFERED_DAYS), *archived])
    return dg.MultiPartitionsDefinition(
        {
            "day": dg.DailyPartitionsDefinition(start_date=first_day.isoformat(), end_offset=1),
            "source": dg.StaticPartitionsDefinition(names),
        }
    )


def partition_key(day: date, source: str) -> dg.MultiPartitionKey:
    """Return the key of one source's partition for a day."""
    return dg.MultiPartitionKey({"day": day.isoformat(), "source": source})


def split_key(key: str) -> tuple[date, str]:
    """Return the day and the source of a partition's key."""
    day, _, source = key.partition("|")
    return date.fromisoformat(day), source


def source_of(run: dg.DagsterRun) -> str | None:
    """Return the source of the run's partition, or None if it has none of ours."""
    key = run.tags.get("dagster/partition") or run.tags.get("dagster/asset_partition_range_start")
    source = (key or "").partition("|")[2]
    return source if NAME.fullmatch(source) else None


def mode_of(day: date, run_tags: Mapping[str, str], asked_on: date) -> Mode:
    """Choose a visit or a replay by the run's tag, or else by the day it was first asked for.

    So a visit that was queued before midnight, or is retried after it, is still made.
    """
    tagged = run_tags.get(MODE_TAG)
    return "visit" if tagged == "visit" or (tagged != "replay" and day >= asked_on) else "replay"
