"""Where the data lives, and what the environment configures."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class Settings:
    data: Path
    model: str | None = None  # provider/name
    model_url: str | None = None
    browser: str | None = None  # an executable, or a remote endpoint
    archive_url: str | None = None  # any fsspec URL

    @classmethod
    def from_env(cls, data: str | Path | None = None) -> Self:
        env = os.environ
        return cls(
            data=Path(data or env.get("EXTRACTION_DATA") or "data").expanduser().resolve(),
            model=env.get("EXTRACTION_MODEL") or None,
            model_url=env.get("EXTRACTION_MODEL_URL") or None,
            browser=env.get("EXTRACTION_BROWSER") or None,
            archive_url=env.get("EXTRACTION_ARCHIVE") or None,
        )

    @property
    def sources(self) -> Path:
        return self.data / "sources"

    @property
    def archive(self) -> str:
        return self.archive_url or str(self.data / "archive")

    @property
    def state(self) -> Path:
        """The pipeline's own files: the working warehouse, ledgers and locks."""
        return self.data / "state"

    @property
    def published(self) -> Path:
        """The copy of the warehouse that users query."""
        return self.data / "extractions.duckdb"
