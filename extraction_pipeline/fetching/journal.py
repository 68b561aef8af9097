"""Note which pages a visit has fetched so far, so that an interrupted visit can be resumed.

The pages' bodies are already in the archive. The journal only adds their `FetchedPage` entries, in
the run's work folder. The next run loads the journals of unfinished runs, and does not request
those pages again if they are recent enough.
"""

import asyncio
import time
import uuid
from collections.abc import Iterable

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.fetching.pages import (
    FetchedPage,
)

# Write a batch when either limit is reached. A short visit writes none, and starts afresh.
BATCH_PAGES = 100
BATCH_SECONDS = 30

# A page, with the number of the listed address from which it was reached by paging.
Entry = tuple[int, FetchedPage]


class Journal:
    """Write fetched pages to the archive in batches, and load those of interrupted visits."""

    def __init__(self, archive: Archive, folder: str, abandoned: Iterable[str]) -> None:
        """Take over the `abandoned` journals' folders, so that each is resumed only once."""
        self._archive, self._folder = archive, folder
        self._batch: list[Entry] = []
        self._since = time.monotonic()
        entries: list[Entry] = []
        for other in abandoned:
            if found := [each for name in archive.names(other) for each in self._load(other, name)]:
                self._save(found)
                archive.delete_folder(other)
                entries += found
        entries.sort(
            key=lambda entry: entry[1].fetched_at.timestamp() if entry[1].fetched_at else 0
        )
        # The entries are sorted oldest first, so the newest wins in both of these.
        self.resumed = {(page.role, page.url): page for _, page in entries}
        # For each paged list, the last page that the interrupted visit reached. A first page,
        # whose `position` is 0, does not count.
        self.reached = {listing: page for listing, page in entries if page.position}

    async def note(self, listing: int, page: FetchedPage) -> None:
        """Record a fetched page, and write the batch if it is full or old enough."""
        self._batch.append((listing, page))
        if len(self._batch) >= BATCH_PAGES or time.monotonic() > self._since + BATCH_SECONDS:
            batch, self._batch, self._since = self._batch, [], time.monotonic()
            await asyncio.to_thread(self._save, batch)

    def _save(self, entries: list[Entry]) -> None:
        self._archive.save(f"{self._folder}/{uuid.uuid4().hex}", entries)

    def _load(self, folder: str, name: str) -> list[Entry]:
        try:
            return self._archive.load(f"{folder}/{name}", list[Entry])
        except FileNotFoundError:
            return []
