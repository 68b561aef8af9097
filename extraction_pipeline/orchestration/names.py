"""Name one pipeline's definitions and its day × source partitions."""

import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import dagster as dg

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import source_files
from extraction_pipeline.sources.loading import NAME
from extraction_pipeline.visits import Mode, archived_days

# Name one pipeline's definitions. A key prefix keeps two pipelines apart.
# --------------------------------------------------------------------------------------------------

GROUP = "extraction"


@dataclass(frozen=True)
class DefinitionNames:
    """Give the keys and names of one pipeline's definitions, with its prefix."""

    prefix: tuple[str, ...] = ()
    group: str = GROUP

    def key(self, *path: str) -> dg.AssetKey:
        """Return an asset key under the prefix."""
        return dg.AssetKey([*self.prefix, *path])

    def visit_jobs(self, source: str) -> tuple[str, str]:
        """Return the jobs that only visit: the one for all sources, and a schedule's own."""
        return self.job, self.of_source("scheduled_visit", source)

    def latest(self, source: str) -> dg.AssetKey:
        """Return the key of the asset that stands for a source's table."""
        # A source file with an invalid name still needs an asset, to show its error.
        return self.key(
            "latest", source if re.fullmatch(r"[\w.-]+", source, re.A) else dagster_name(source)
        )

    def of(self, name: str) -> str:
        """Return the prefixed name of a job, schedule, sensor, op or resource."""
        return dagster_name("_".join([*self.prefix, name]))

    def of_source(self, verb: str, source: str) -> str:
        """Return the name of one source's definition, such as `visit_shop`."""
        return self.of(f"{verb}_{dagster_name(source)}")

    @property
    def broken_group(self) -> str:
        """Return the asset group for files that have a mistake."""
        return f"{self.group}_broken_sources"

    @property
    def context_step(self) -> str:
        """Return the name of a visit's first step."""
        return self.key("extraction_context").to_python_identifier()

    @property
    def pipeline(self) -> str:
        """Return the key of the resource that gives each step its Pipeline."""
        return self.of("extraction_pipeline")

    @property
    def manifests(self) -> str:
        """Return the key of the I/O manager for manifests."""
        return self.of("extraction_manifests")

    @property
    def job(self) -> str:
        """Return the name of the job that visits a source."""
        return self.of("visit_source")


def dagster_name(name: str) -> str:
    """Reduce a name to letters, digits and `_` for Dagster. A checksum keeps a-b apart from a_b."""
    letters = re.sub(r"\W", "_", name, flags=re.ASCII)
    if letters == name:
        return name
    return f"{letters}_{zlib.crc32(name.encode(errors='replace')):08x}"


# Define the day × source partitions. Today's is a visit; an earlier one replays the archive.
# --------------------------------------------------------------------------------------------------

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
