"""Say where the data lives, and read what the environment configures."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

VARIABLES = {
    "model": "EXTRACTION_MODEL",
    "model_url": "EXTRACTION_MODEL_URL",
    "browser": "EXTRACTION_BROWSER",
    "archive_url": "EXTRACTION_ARCHIVE",
    "broker": "EXTRACTION_BROKER",
    "dagster_home": "DAGSTER_HOME",
}


@dataclass(frozen=True)
class Settings:
    """Hold the data folder and the choices that come from the environment."""

    data: Path
    model: str | None = None  # provider/name
    model_url: str | None = None
    browser: str | None = None  # an executable, or a remote endpoint
    archive_url: str | None = None  # any fsspec URL
    broker: str | None = None  # a Redis URL; when set, Celery workers run the steps
    dagster_home: str | None = None  # the user's own; by default it is in the data folder
    model_key: str | None = field(default=None, repr=False)  # by default the provider's variable

    @classmethod
    def from_env(cls, data: str | Path | None = None) -> Self:
        """Read the settings from the environment. `data` overrides EXTRACTION_DATA."""
        folder = Path(data or os.environ.get("EXTRACTION_DATA") or "data").expanduser().resolve()
        return cls(folder, **{key: os.environ.get(name) or None for key, name in VARIABLES.items()})

    def as_env(self) -> dict[str, str]:
        """Return the variables that give a child process these settings."""
        chosen = {name: getattr(self, key) or "" for key, name in VARIABLES.items()}
        return chosen | {"EXTRACTION_DATA": str(self.data)}

    @property
    def sources(self) -> Path:
        """Return the folder of source files."""
        return self.data / "sources"

    @property
    def comparison(self) -> Path:
        """Return the path of the file that declares product matches and exchange rates."""
        return self.data / "compare.yaml"

    @property
    def archive(self) -> str:
        """Return the archive's URL or folder."""
        return self.archive_url or str(self.data / "archive")

    @property
    def state(self) -> Path:
        """Return the folder of the working warehouse, the ledgers and the locks."""
        return self.data / "state"

    @property
    def published(self) -> Path:
        """Return the copy of the warehouse that users query."""
        return self.data / "extractions.duckdb"
