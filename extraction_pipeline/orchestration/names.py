"""Name the assets, jobs, schedules and resources of one pipeline.

A Dagster project can hold several pipelines, each with its own key prefix. With the prefix "web",
the table of the source `kettles` is the asset `web/latest/kettles`, and the job is
`web_visit_source`.
"""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import dagster as dg

GROUP = "extraction"


@dataclass(frozen=True)
class DefinitionNames:
    """Give the keys and names of one pipeline's definitions, with its prefix."""

    prefix: tuple[str, ...] = ()
    group: str = GROUP

    @classmethod
    def with_prefix(cls, key_prefix: str | Sequence[str], group: str = GROUP) -> Self:
        """Return the names for a prefix that is given as "web/shops" or as ["web", "shops"]."""
        parts = key_prefix.split("/") if isinstance(key_prefix, str) else key_prefix
        return cls(tuple(filter(None, parts)), group)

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
            "latest", source if re.fullmatch(r"[\w.-]+", source, re.A) else _dagster_name(source)
        )

    def of(self, name: str) -> str:
        """Return the prefixed name of a job, schedule, sensor, op or resource."""
        return _dagster_name("_".join([*self.prefix, name]))

    def of_source(self, verb: str, source: str) -> str:
        """Return the name of one source's definition, such as `visit_shop`."""
        return self.of(f"{verb}_{_dagster_name(source)}")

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


def _dagster_name(name: str) -> str:
    """Reduce a name to letters, digits and `_` for Dagster. A checksum keeps a-b apart from a_b."""
    letters = re.sub(r"\W", "_", name, flags=re.ASCII)
    if letters == name:
        return name
    return f"{letters}_{zlib.crc32(name.encode(errors='replace')):08x}"
