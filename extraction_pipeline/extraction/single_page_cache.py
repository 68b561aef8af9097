"""Keep what `extract` learns in a folder that many threads and processes share."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct, field

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.locking import locked
from extraction_pipeline.common.records_records import Record
from extraction_pipeline.errors import SourceError
from extraction_pipeline.extraction.learned import Learned
from extraction_pipeline.sources import Schema

T = TypeVar("T")


class SiteState(Struct):
    """Hold what is known of one site's pages under one schema."""

    learned: Learned = field(default_factory=Learned)
    examples: list[dict[str, Any]] = []  # those that have taught
    # The kinds of elements on the pages where the model looked for a field in vain.
    searched: set[int] = set()
    searches: int = 0
    # How many of the model's answers in a row taught nothing.
    barren_answers: int = 0


class PageState(Struct):
    """Hold what one URL last gave, for repairs and to spare the model what is unchanged."""

    records: list[Record] = []
    answers: dict[str, str] = {}


class Cache:
    """Load and save what is known of one site and one page under a schema.

    Each file is replaced whole, so a reader needs no lock. A damaged one is learned anew.
    """

    def __init__(self, path: str | os.PathLike[str], schema: Schema, url: str) -> None:
        self.folder = Path(path).expanduser().resolve()
        self._site = f"sites/{_digest(schema.fingerprint, urlsplit(url).netloc)}"
        # Without an address, nothing tells that two calls are about the same page.
        self._page = url and f"addresses/{_digest(schema.fingerprint, url)}"
        try:
            (self.folder / "sites").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SourceError(
                f"`cache` cannot be kept in {self.folder}: {error.strerror}. "
                "Give a folder that can be written, or a path where nothing is yet."
            ) from None
        self.archive = Archive(str(self.folder))

    def site(self) -> SiteState:
        """Return the site's stored state, or an empty one."""
        return self._load(self._site, SiteState) or SiteState()

    def page(self) -> PageState:
        """Return the page's stored state, or an empty one."""
        return self._load(self._page, PageState) or PageState()

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep all others from changing what is known of this site."""
        with locked(self.folder / f"{self._site}.lock", "another call that is learning this site"):
            yield

    def save_site(self, state: SiteState) -> None:
        """Replace the site's state. The caller holds the lock."""
        self.archive.save(f"{self._site}.zst", state)

    def save_page(self, state: PageState) -> None:
        """Replace the page's state, if the page has a URL and the state has changed."""
        if self._page and state != self.page():
            self.archive.save(f"{self._page}.zst", state)

    def _load(self, name: str, kind: type[T]) -> T | None:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return self.archive.load(f"{name}.zst", kind) if name else None
        return None


def _digest(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode(errors="replace")).hexdigest()[:32]
