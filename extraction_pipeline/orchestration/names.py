"""What one pipeline's definitions are called. A key prefix keeps two pipelines apart."""

import re
import zlib
from dataclasses import dataclass

import dagster as dg

GROUP = "extraction"


@dataclass(frozen=True)
class Names:
    prefix: tuple[str, ...] = ()
    group: str = GROUP

    def key(self, *path: str) -> dg.AssetKey:
        return dg.AssetKey([*self.prefix, *path])

    def latest(self, source: str) -> dg.AssetKey:
        # A file whose name no table can have still needs a place to say so.
        return self.key(
            "latest", source if re.fullmatch(r"[\w.-]+", source, re.A) else plain(source)
        )

    def of(self, name: str) -> str:
        """For a job, schedule, sensor, op or resource."""
        return plain("_".join([*self.prefix, name]))

    def of_source(self, verb: str, source: str) -> str:
        return self.of(f"{verb}_{plain(source)}")

    @property
    def broken_group(self) -> str:
        return f"{self.group}_broken_sources"

    @property
    def context_step(self) -> str:
        return self.key("extraction_context").to_python_identifier()

    @property
    def pipeline(self) -> str:
        return self.of("extraction_pipeline")

    @property
    def manifests(self) -> str:
        return self.of("extraction_manifests")

    @property
    def job(self) -> str:
        return self.of("visit_source")


def plain(name: str) -> str:
    """Dagster takes only letters, digits and `_`, so a checksum keeps a-b apart from a_b."""
    letters = re.sub(r"\W", "_", name, flags=re.ASCII)
    if letters == name:
        return name
    return f"{letters}_{zlib.crc32(name.encode(errors='replace')):08x}"
