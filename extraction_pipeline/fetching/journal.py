"""Notes a visit's pages as they come, so that the run after a killed one need not fetch them."""

import asyncio
import time
import uuid
from collections.abc import Iterable

from extraction_pipeline.archive import Archive
from extraction_pipeline.fetching.pages import FetchedPage

# A file is written when either has passed, so a short visit writes none and starts afresh.
BATCH_PAGES = 100
BATCH_SECONDS = 30


class Journal:
    def __init__(self, archive: Archive, folder: str, abandoned: Iterable[str]) -> None:
        """Takes over the `abandoned` journals' folders, so that each is resumed only once."""
        self._archive, self._folder = archive, folder
        self._batch: list[FetchedPage] = []
        self._since = time.monotonic()
        self.resumed: dict[tuple[str, str], FetchedPage] = {}
        for other in abandoned:
            pages = [page for name in archive.names(other) for page in self._load(other, name)]
            if pages:
                self._save(pages)
                archive.delete_folder(other)
            pages.sort(key=lambda page: page.fetched_at.timestamp() if page.fetched_at else 0)
            self.resumed |= {(page.role, page.url): page for page in pages}

    async def note(self, page: FetchedPage) -> None:
        self._batch.append(page)
        if len(self._batch) >= BATCH_PAGES or time.monotonic() > self._since + BATCH_SECONDS:
            batch, self._batch, self._since = self._batch, [], time.monotonic()
            await asyncio.to_thread(self._save, batch)

    def _save(self, pages: list[FetchedPage]) -> None:
        self._archive.save(f"{self._folder}/{uuid.uuid4().hex}", pages)

    def _load(self, folder: str, name: str) -> list[FetchedPage]:
        try:
            return self._archive.load(f"{folder}/{name}", list[FetchedPage])
        except FileNotFoundError:
            return []
