"""Notices a login that has expired, where the site then shows its public pages and no wall."""

import asyncio
import re
import zlib
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching.session.fetcher import FetchedDocument, Fetcher
from extraction_pipeline.fetching.targets import PageRequest

Fetch = Callable[[PageRequest], Awaitable[FetchedDocument]]


class SignedInMarkers:
    """Learn the texts and links that every signed-in page has and a signed-out copy lacks."""

    def __init__(self, fetcher: Fetcher, as_visitor: Fetch, known: list[int] | None) -> None:
        """Start from the last visit's marks, as checksums. None means that none were sought."""
        self._fetcher, self._as_visitor = fetcher, as_visitor
        self._marks = None if known is None else set(known)
        self._comparing = asyncio.Lock()

    @property
    def memory(self) -> list[int] | None:
        """Return the marks' checksums for the next visit, or None if none were sought."""
        return None if self._marks is None else sorted(self._marks)

    async def is_signed_out(
        self, target: PageRequest, fetched: FetchedDocument, fetch: Fetch
    ) -> bool:
        """Return True if the page shows no more than a visitor sees, though earlier pages did."""
        if self._marks == set() or (shown := await self._shown(fetched)) is None:
            return False
        async with self._comparing:
            if self._marks is not None and (kept := self._marks & shown) == self._marks:
                return False
            if self._marks and kept:
                self._marks = kept
                return False
            # The marks are gone, as they also are after a redesign.
            own = await self._own_marks(target, shown, fetch)
            if self._marks and not own:
                return True
            self._marks = self._marks if own is None else own
            return False

    async def _own_marks(
        self, target: PageRequest, shown: set[int], fetch: Fetch
    ) -> set[int] | None:
        """Return what only the signed-in page has, or None if the site gave no answer."""
        public = await self._as_visitor(target)
        if public.page.outcome in ("failed", "deferred"):
            return None
        own = shown - (await self._shown(public) or set())
        # A second signed-in copy leaves out what rotates.
        return own and own & (await self._shown(await fetch(target)) or set())

    async def _shown(self, fetched: FetchedDocument) -> set[int] | None:
        is_page = fetched.page.outcome == "ok" and fetched.page.kind == "html"
        return await asyncio.to_thread(self._marks_on, fetched) if is_page else None

    def _marks_on(self, fetched: FetchedDocument) -> set[int] | None:
        """Return checksums of a page's texts and link paths, ignoring their numbers."""
        try:
            page = self._fetcher.document(fetched)
            texts = [text.text for text in page.outline.texts]
            texts += [urlsplit(link).path for link in page.links.anchors]
        except PipelineError:
            return None  # the readers report it
        return {zlib.crc32(re.sub(r"\d+", "0", text).encode()) for text in texts}
