"""Get one page into the archive without a browser: from a file, over HTTP, or from its last copy.

`Fetcher.plain` takes a `PageRequest`, which the code calls a "target". It returns the page's entry
for the visit's manifest together with the parsed page. It never raises for a page that fails: the
entry then has the outcome and the reason. Pages from the browser enter by `archive_reply`.

A *shortcut* is a way to reuse the last copy: "lastmod" if the sitemap's date is unchanged, and
"304" for a conditional request. The `Revalidator` says when each is allowed. It has a few pages
downloaded in full as samples, and a shortcut that would have missed a change in one is distrusted.
"""

import asyncio
import dataclasses
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

from msgspec.structs import replace
from yarl import URL

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching.archiving import archive_response
from extraction_pipeline.fetching.files import is_plain_xml, read_saved, unpack_response
from extraction_pipeline.fetching.health import (
    CUT_SHORT,
    LOST_ITS_END,
    OLDER_COPY,
    is_cut_short,
    is_older_copy,
)
from extraction_pipeline.fetching.http.client import HttpClient
from extraction_pipeline.fetching.pages import (
    Crawl,
    FetchedPage,
    HttpResponse,
    PageError,
    open_page,
)
from extraction_pipeline.fetching.session.revalidation import (
    Revalidator,
    Shortcut,
    has_same_content,
    has_same_lastmod,
)
from extraction_pipeline.fetching.targets import PageRequest
from extraction_pipeline.page import Page
from extraction_pipeline.sources import Source


@dataclass(slots=True)
class FetchedDocument:
    """Hold a fetched page's record, its parsed document and what its reply says of paging."""

    page: FetchedPage
    document: Page | None = None  # None after a 304, until someone asks for it
    # The remaining fields are those of the `HttpResponse`, which explains them.
    private: bool = False
    cut_short: str = ""
    next_link: str = ""
    total: int | None = None
    has_grown: bool = False
    page_count: int | None = None

    @property
    def is_paged_by_headers(self) -> bool:
        """Return True if the reply gave a next link, a total or a page count outside its body."""
        return bool(self.next_link) or self.total is not None or self.page_count is not None


class Fetcher:
    """Fetch single pages into the archive, reusing the last visit's copies where that is safe."""

    def __init__(
        self,
        source: Source,
        archive: Archive,
        client: HttpClient,
        previous: Crawl | None,
        shortcuts: Revalidator,
    ) -> None:
        self._shortcuts = shortcuts
        self._source = source
        self._archive = archive
        self._client = client
        self._previous = {page.url: page for page in previous.fetched} if previous else {}

    async def reusable_copy(
        self, target: PageRequest, resumed: FetchedPage | None
    ) -> FetchedDocument | None:
        """Return an archived copy that makes a request unnecessary, or None.

        It is a recent copy from an interrupted visit, or one that its sitemap says has not changed.
        """
        options = self._source.options.fetch
        last = self._previous.get(target.url)
        age = timedelta(minutes=options.resume_minutes)
        if last and last.fetched_at:  # never resume from a copy older than the last visit's
            age = min(age, datetime.now(UTC) - last.fetched_at)
        if resumed and _is_within(resumed, age):
            page = replace(resumed, example=target.via == "example")
        elif (
            last
            and last.fetched_at
            and has_same_lastmod(last, target.lastmod)
            and self._shortcuts.allows("lastmod", target.url)
            and _is_within(last, timedelta(hours=options.recheck_hours))
        ):
            page = self._unchanged(target, last, last.fetched_at)
        else:
            return None
        if page.outcome != "ok" or not await self._is_archived(page):
            return None
        host = URL(page.final_url or target.address, encoded=True).raw_host or ""
        # With `may_be_private=True`, the guard only says whether the host is private. It does not
        # refuse it, and no request is sent to it here.
        is_private = await self._client.resolver.check(host, may_be_private=True)
        # `private` lets the page's links lead to private addresses, as if it had been fetched.
        return FetchedDocument(page, private=is_private and target.may_be_private)

    async def plain(self, target: PageRequest) -> FetchedDocument:
        """Fetch a page without a browser, over HTTP or from a file. A failure is in the result."""
        try:
            if not target.address:  # a saved file
                return await self.archive_reply(
                    target, await asyncio.to_thread(read_saved, target.path)
                )
            last = self._healthy_copy(target.url)
            is_conditional = not target.past_caches and self._shortcuts.allows("304", target.url)
            reply = await self._get(target, last if is_conditional else None)
            if last and is_conditional and reply.status == 304:
                if await self._is_archived(last):
                    page = self._unchanged(target, last, datetime.now(UTC))
                    return FetchedDocument(replace(page, older_since=None), private=reply.private)
                reply = await self._get(target, None)
            fetched = await self.archive_reply(target, reply)
            if last and fetched.page.outcome == "ok":
                return await self._checked(target, fetched, last, reply.has_length)
            return fetched
        except PageError as error:
            return self.failure(target, error)

    async def _checked(
        self, target: PageRequest, fetched: FetchedDocument, last: FetchedPage, has_length: bool
    ) -> FetchedDocument:
        """Compare a healthy page with its last copy, and return the one that should stand.

        If the server sends an older copy than the stored one, for the same request settings, we ask
        once more with `past_caches`. If that is older too, the stored copy stands. A text that came
        without a Content-Length is checked for having been cut off.
        """
        page = fetched.page
        if (
            self._shortcuts.is_same_request
            and is_older_copy(page, last)
            and await self._is_archived(last)
        ):
            if not target.past_caches:
                return await self.plain(dataclasses.replace(target, past_caches=True))
            stored = self._unchanged(target, last, last.fetched_at or datetime.now(UTC))
            stored.older_since = last.older_since or page.fetched_at
            return dataclasses.replace(fetched, page=stored, document=None, cut_short=OLDER_COPY)
        if not has_length and page.kind == "text" and page.digest != last.digest:
            with suppress(PipelineError):  # the last copy is missing from the archive
                await asyncio.to_thread(self._check_end, fetched, FetchedDocument(last))
        return fetched

    def _check_end(self, fetched: FetchedDocument, last: FetchedDocument) -> None:
        """Mark a CSV file as failed if its last copy shows that it was cut off."""
        document = self.document(fetched)
        # Cut-off JSON or PDF fails to parse, but a cut-off CSV file looks valid.
        if document.format == "csv" and is_cut_short(document.body, self.document(last).body):
            fetched.page.outcome, fetched.page.reason = CUT_SHORT

    def _check_shortcuts(
        self, tested: list[Shortcut], fetched: FetchedDocument, last: FetchedPage
    ) -> None:
        """Stop trusting the tested shortcuts if the page's content has changed."""
        with suppress(PipelineError):  # a copy that cannot be read proves nothing
            if not has_same_content(self.document(fetched), self.document(FetchedDocument(last))):
                for shortcut in tested:
                    self._shortcuts.distrust(shortcut)

    def _healthy_copy(self, url: str) -> FetchedPage | None:
        last = self._previous.get(url)
        return last if last and last.outcome == "ok" else None

    async def archive_reply(self, target: PageRequest, reply: HttpResponse) -> FetchedDocument:
        """Archive a reply, judge its health, and return it as the requested page."""
        page = self._new_entry(target)
        secrets = self._client.access.secrets
        last = self._previous.get(target.url)
        document = await asyncio.to_thread(
            archive_response,
            page,
            target.address,
            reply,
            self._source,
            self._archive,
            secrets,
            last,
        )
        # Remember whether the page normally has its closing tags, and fail it if it has lost them.
        if page.outcome == "ok" and page.kind == "html":
            # So far, `page.ends` is what the last visit found.
            if page.ends and not document.health.has_end and document.health.stops_midway:
                page.outcome, page.reason = LOST_ITS_END
            else:
                page.ends = document.health.has_end
        fetched = FetchedDocument(
            page,
            document,
            reply.private,
            reply.cut_short,
            reply.next_link,
            reply.total,
            reply.has_grown,
            reply.page_count,
        )
        # Turn off conditional requests: a 304 says nothing about a POST's result or the paging
        # headers.
        if target.body or fetched.is_paged_by_headers:
            page.etag = page.last_modified = ""
        last = self._healthy_copy(target.url) if page.outcome == "ok" else None
        if last and (tested := self._shortcuts.tested_by(last, page)):
            await asyncio.to_thread(self._check_shortcuts, tested, fetched, last)
        return fetched

    def failure(self, target: PageRequest, error: PageError) -> FetchedDocument:
        """Return the record of a page that could not be fetched, with no secret in its reason."""
        page = self._new_entry(target)
        page.outcome, page.reason = error.outcome, self._client.access.secrets.hide(str(error))
        return FetchedDocument(page)

    def last_copy(self, url: str) -> FetchedPage | None:
        """Return a page as the last visit had it."""
        return self._previous.get(url)

    def is_unchanged(self, page: FetchedPage) -> bool:
        """Return True if a page is as the last visit had it, apart from its tokens."""
        if page.status == 304:
            return True
        last = self._healthy_copy(page.url)
        if not (last and self._shortcuts.is_same_request and last.final_url == page.final_url):
            return False
        # Tokens are nonces and timestamps, and `rest` is a digest of all other bytes.
        has_same_rest = page.tokens and last.tokens and page.tokens.rest == last.tokens.rest
        return page.digest == last.digest or bool(has_same_rest)

    def document(self, fetched: FetchedDocument) -> Page:
        """Return the parsed page, loading it from the archive if needed. This blocks."""
        if fetched.document is None:
            fetched.document = open_page(fetched.page, self._archive, self._source)
        return fetched.document

    def _new_entry(self, target: PageRequest) -> FetchedPage:
        previous = self._previous.get(target.url)
        return FetchedPage(
            target.url,
            target.role,
            fetched_at=datetime.now(UTC),
            example=target.via == "example",
            position=target.position,
            ends=previous is not None and previous.ends,
            lastmod=target.lastmod,
            from_sitemap=target.via == "sitemap",
            may_be_private=target.may_be_private,
        )

    async def _get(self, target: PageRequest, previous: FetchedPage | None) -> HttpResponse:
        get = partial(
            self._client.get,
            target.address,
            may_be_private=target.may_be_private,
            previous=previous,
            body=target.body,
            past_caches=target.past_caches,
        )
        reply = await get()
        if is_plain_xml(reply) and not self._reads_xml(target):
            # Some APIs answer a browser's `Accept` header with XML, and have JSON too.
            other = await get(accept="application/json")
            reply = other if other.status == 304 or "json" in other.media_type else reply
        return unpack_response(reply) if reply.status == 200 else reply

    def _reads_xml(self, target: PageRequest) -> bool:
        """Return True if an XML reply is to be kept, without asking again for JSON.

        That is so if the request is a POST, which must not be sent twice, if the source has
        selectors, or if the last copy was markup too. The kind "html" includes XML.
        """
        schema = self._source.schemas[target.role]
        last = self._healthy_copy(target.url)
        has_selectors = schema.css or any(field.selector for field in schema.fields.values())
        return bool(target.body or has_selectors or (last and last.kind == "html"))

    async def _is_archived(self, page: FetchedPage) -> bool:
        if "://" in self._archive.location:
            return await asyncio.to_thread(self._archive.has_page, page.stored)
        return self._archive.has_page(page.stored)  # a disk check costs less than a thread

    def _unchanged(self, target: PageRequest, previous: FetchedPage, at: datetime) -> FetchedPage:
        """Return the last visit's record of a page, updated to stand for this request."""
        return replace(
            previous,
            role=target.role,
            status=304,
            fetched_at=at,
            lastmod=target.lastmod,
            example=target.via == "example",
            position=target.position,
            from_sitemap=target.via == "sitemap",
            may_be_private=target.may_be_private,
        )


def _is_within(page: FetchedPage, age: timedelta) -> bool:
    return page.fetched_at is not None and timedelta() <= datetime.now(UTC) - page.fetched_at < age
