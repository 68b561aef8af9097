"""Decides which pages go through the browser, and remembers it."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

from extraction_pipeline.errors import PipelineError, SourceError
from extraction_pipeline.fetching.browser import Browser
from extraction_pipeline.fetching.fetcher import Fetched, Fetcher
from extraction_pipeline.fetching.health import diagnose
from extraction_pipeline.fetching.launching import NoBrowser
from extraction_pipeline.fetching.pages import Crawl, DataTest, PageError
from extraction_pipeline.fetching.targets import PageRequest
from extraction_pipeline.page import Page
from extraction_pipeline.page.health import SMALL_PAGE_BYTES
from extraction_pipeline.sources import Source

TRIALS = 3  # for each role and host: pages probed, and false alarms
REMEMBERED = timedelta(days=30)  # then the plain page gets another chance


@dataclass
class RenderHistory:
    """What this visit has found out about one role's pages on one host."""

    probed: int = 0
    plain_has_data: bool = False
    false_alarms: int = 0  # pages that seemed to need a browser, and did not
    deciding: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def is_settled(self) -> bool:
        return self.plain_has_data or self.probed >= TRIALS


class Renderer:
    def __init__(
        self,
        source: Source,
        fetcher: Fetcher,
        browser: Browser,
        has_data: DataTest,
        last: Crawl | None,
    ) -> None:
        self.advice: list[str] = []
        self._fetcher, self._browser, self._has_data = fetcher, browser, has_data
        self._mode = source.options.fetch.render
        paginate = source.options.paginate
        self._has_actions = bool(source.options.fetch.steps or (paginate and paginate.in_browser))
        if self._has_actions and self._mode == "never":
            raise SourceError(f"{source.path}: `paginate` needs a browser. Remove `render: never`.")
        self._today = datetime.now(UTC).date()
        oldest = (self._today - REMEMBERED).isoformat()
        known = last.memory.get("render", {}) if last else {}
        # "role host" to the day on which it was found to need a browser
        self.needs: dict[str, str] = {name: day for name, day in known.items() if day > oldest}
        self._histories: defaultdict[str, RenderHistory] = defaultdict(RenderHistory)

    async def fetch(self, target: PageRequest) -> Fetched:
        if self._mode == "never" or not target.address or target.body:
            return await self._fetcher.plain(target)
        name = f"{target.role} {urlsplit(target.address).hostname}"
        is_required = self._mode == "always" or (self._has_actions and target.role == "main")
        if is_required or name in self.needs:
            return await self._render(target)
        plain = await self._fetcher.plain(target)
        history = self._histories[name]
        if (
            plain.page.outcome != "ok"
            or plain.page.kind != "html"
            or history.false_alarms >= TRIALS
        ):
            return plain
        # Once it is settled, only a page that may be a bare shell gets a second look.
        is_small = plain.document is not None and len(plain.document.body) <= SMALL_PAGE_BYTES
        if history.is_settled and not (is_small and await asyncio.to_thread(self._is_shell, plain)):
            return plain
        async with history.deciding:
            if name not in self.needs:
                return await self._try(target, plain, name)
        return await self._render(target)

    async def load_more(self, target: PageRequest, plain: Fetched, *, is_sure: bool) -> Fetched:
        """The page with all that a button or scrolling adds. `is_sure` that something will."""
        if self._mode == "never" or target.body or not self._browser.is_available:
            if is_sure:
                why = "remove `render: never`" if self._mode == "never" else NoBrowser()
                plain.cut_short = f"only a browser can load the rest of it: {why}"
            return plain
        rendered = await self._render(replace(target, loads_more=True))
        if rendered.has_grown or rendered.next_link:
            return rendered
        if is_sure:
            plain.cut_short = rendered.cut_short or rendered.page.reason
        return plain

    async def _try(self, target: PageRequest, plain: Fetched, name: str) -> Fetched:
        history = self._histories[name]
        if history.false_alarms >= TRIALS:
            return plain
        if history.is_settled and not await asyncio.to_thread(self._is_shell, plain):
            return plain
        was_settled = history.is_settled
        if not await asyncio.to_thread(self._lacks_data, plain, history):
            history.false_alarms += was_settled
            return plain
        if not self._browser.is_available:
            history.false_alarms = TRIALS
            self.advice.append(f"{target.url} may need a browser. {NoBrowser()}")
            return plain
        rendered = await self._render(target)
        if await asyncio.to_thread(self._gained, plain, rendered):
            if not history.plain_has_data:
                self.needs[name] = self._today.isoformat()
            return rendered
        history.false_alarms += 1
        # An empty shell says nothing about the site, so what became of it in the browser stands.
        is_shell = await asyncio.to_thread(self._is_shell, plain)
        return rendered if is_shell and rendered.page.outcome != "ok" else plain

    async def _render(self, target: PageRequest) -> Fetched:
        try:
            reply = await self._browser.render(target)
        except PageError as error:
            return self._fetcher.failure(target, error)
        fetched = await self._fetcher.file(target, reply)
        page = fetched.page
        # Most pages lose a side request now and then, which matters only if they show no data.
        if reply.lost and page.outcome == "ok" and await asyncio.to_thread(self._is_bare, fetched):
            page.outcome, page.reason = "failed", f"its scripts could not load data ({reply.lost})"
        return fetched

    def _parsed(self, fetched: Fetched) -> Page | None:
        try:
            document = self._fetcher.document(fetched)
            return document if document.health.is_markup else None
        except PipelineError as error:
            fetched.page.outcome, fetched.page.reason = "refused", str(error)
            return None

    def _is_shell(self, fetched: Fetched) -> bool:
        document = self._parsed(fetched)
        return document is not None and document.health.may_be_shell

    def _is_bare(self, fetched: Fetched) -> bool:
        if not (document := self._parsed(fetched)):
            return False
        has_data = self._has_data(document, fetched.page.role)
        return document.health.may_be_shell if has_data is None else not has_data

    def _lacks_data(self, plain: Fetched, history: RenderHistory) -> bool:
        """Whether rendering could help."""
        if not (document := self._parsed(plain)):
            return False
        has_data, health = self._has_data(document, plain.page.role), document.health
        history.probed += 1
        history.plain_has_data |= bool(has_data)
        return health.may_be_shell if has_data is None else not has_data and health.has_scripts

    def _gained(self, plain: Fetched, rendered: Fetched) -> bool:
        if rendered.page.outcome != "ok" or not (after := self._parsed(rendered)):
            return False
        if self._has_data(after, rendered.page.role):
            return True
        # The extractors may not know this layout yet, but a shell that filled is the better page.
        before = self._parsed(plain)
        if before and before.health.may_be_shell and after.health.shows_more_than(before):
            if verdict := diagnose(after):
                rendered.page.outcome, rendered.page.reason = verdict
            return not verdict
        return False
