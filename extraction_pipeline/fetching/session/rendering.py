"""Decide which pages go through the browser, and remember it.

With `render: auto`, one page of each template is fetched both ways. The template is rendered from
then on if the rendered copy shows values that the plain one does not, and otherwise stays plain.

Here a *template* is a checksum of a page's scripts and heading tag (`_template_of`). It is known
only after a plain fetch, so decisions are filed first by the *kind* of address, such as "main
shop.example/product/*". A *shell* is a page that is empty until its scripts run.
"""

import asyncio
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from extraction_pipeline.errors import PipelineError, SourceError
from extraction_pipeline.fetching.browser.browser import Browser
from extraction_pipeline.fetching.browser.launching import BrowserUnavailable
from extraction_pipeline.fetching.health import diagnose
from extraction_pipeline.fetching.pages import Crawl, DataTest, PageError
from extraction_pipeline.fetching.session.fetcher import FetchedDocument, Fetcher
from extraction_pipeline.fetching.site_addresses import address_pattern
from extraction_pipeline.fetching.targets import PageRequest
from extraction_pipeline.page import Page, Region
from extraction_pipeline.page.health import SMALL_PAGE_BYTES
from extraction_pipeline.sources import Role, Source

TRIALS = 3  # the most pages of a template to compare, if none shows data either way
MOST_COMPARED = 12  # comparisons per host and visit; other templates wait for the next visit
REMEMBERED = timedelta(days=30)  # then a template is compared again
_SCRIPT = re.compile(rb"<script([^>]*)>")
_SOURCE = re.compile(rb"""src=["']?([^"'?\s]*)""")
_HEADING = re.compile(rb"<h1[^>]*>")

# The values that the readers get from a page, or None if they cannot tell yet.
ValueReader = Callable[[Page, Role], set[str] | None]


class RenderDecision(NamedTuple):
    """Record whether a template is rendered, and when that was decided."""

    is_rendered: bool
    day: str  # of the comparison


class Renderer:
    """Fetch each page in the way that its source or its template calls for."""

    def __init__(
        self,
        source: Source,
        fetcher: Fetcher,
        browser: Browser,
        has_data: DataTest,
        read_values: ValueReader,
        last: Crawl | None,
    ) -> None:
        self.advice: list[str] = []
        self._fetcher, self.browser = fetcher, browser
        self._has_data, self._read_values = has_data, read_values
        self._mode = source.options.fetch.render
        paginate = source.options.paginate
        self._has_actions = bool(source.options.fetch.steps or (paginate and paginate.in_browser))
        if self._has_actions and self._mode == "never":
            raise SourceError(f"{source.path}: `paginate` needs a browser. Remove `render: never`.")
        self._today = datetime.now(UTC).date()
        self._definition = source.definition
        known = last.memory.get("templates", {}) if last else {}
        # After the source is edited, compare again: its new fields may need a browser.
        is_edited = last is not None and last.memory.get("compared for") != source.definition
        # By the kind of address, and then by the template.
        self._choices: defaultdict[str, dict[str, RenderDecision]] = defaultdict(dict)
        for kind, choices in known.items():
            for template, (is_rendered, day) in choices.items():
                # A decision to render is kept even when old, and holds until the next comparison.
                if is_rendered or (self._is_recent(day) and not is_edited):
                    self._choices[kind][template] = RenderDecision(is_rendered, day)
        self._trials: Counter[str] = Counter()  # comparisons, by host and by "kind template"
        self._deciding: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # by host

    @property
    def memory(self) -> dict[str, Any]:
        """Return the choices for each template, for the next visit."""
        choices = {kind: own for kind, own in self._choices.items() if own}
        return {"templates": choices, "compared for": self._definition} if choices else {}

    async def fetch(self, target: PageRequest) -> FetchedDocument:
        """Fetch a page plainly, in the browser, or both ways to see which it needs."""
        # A saved file has no address, and a request with a body is a POST. Neither is rendered.
        if self._mode == "never" or not target.address or target.body:
            return await self._fetcher.plain(target)
        host = urlsplit(target.address).netloc
        kind = f"{target.role} {host}{address_pattern(target.url)}"
        choices = self._choices[kind].values()
        is_required = self._mode == "always" or (self._has_actions and target.role == "main")
        # Skip the plain fetch if every template of this kind is rendered, and one of those
        # decisions is recent.
        all_are_rendered = bool(choices) and all(choice.is_rendered for choice in choices)
        if is_required or (all_are_rendered and any(self._is_recent(each.day) for each in choices)):
            return await self._render(target)
        plain = await self._fetcher.plain(target)
        if plain.page.outcome != "ok" or plain.page.kind != "html" or plain.document is None:
            return plain
        template = _template_of(plain.document.body)
        if not await self._is_settled(kind, template, plain):
            # Check again under the lock, since another page may have settled it meanwhile.
            async with self._deciding[host]:
                if not await self._is_settled(kind, template, plain) and (
                    compared := await self._compare(target, plain, host, kind, template)
                ):
                    return compared
        return await self._render(target) if self._needs_browser(kind, template) else plain

    def _needs_browser(self, kind: str, template: str) -> bool:
        if choice := self._choices[kind].get(template):
            return choice.is_rendered
        # With no decision for this URL pattern, use that for the same template under another
        # pattern.
        alike = (own[template] for own in self._choices.values() if template in own)
        return any(choice.is_rendered for choice in alike)

    async def load_more(
        self, target: PageRequest, plain: FetchedDocument, *, is_sure: bool
    ) -> FetchedDocument:
        """Return the page with all that a button or scrolling adds, or else the plain copy.

        `is_sure` means that the page is known to have more, so a failure to load it is recorded on
        the plain copy.
        """
        if self._mode == "never" or target.body or not self.browser.is_available:
            if is_sure:
                why = "remove `render: never`" if self._mode == "never" else BrowserUnavailable()
                plain.cut_short = f"only a browser can load the rest of it: {why}"
            return plain
        rendered = await self._render(replace(target, loads_more=True))
        # The click or the scrolling added to the page, or led on to a next page.
        if rendered.has_grown or rendered.next_link:
            return rendered
        if is_sure:
            plain.cut_short = rendered.cut_short or rendered.page.reason
        return plain

    def _is_recent(self, day: str) -> bool:
        return day > (self._today - REMEMBERED).isoformat()

    async def _is_settled(self, kind: str, template: str, plain: FetchedDocument) -> bool:
        """Return True if this page needs no comparison.

        A page that looks empty until its scripts run is compared even if its template was plain
        before.
        """
        if self._trials[f"{kind} {template}"] >= TRIALS:
            return True
        choice = self._choices[kind].get(template)
        if choice is None or not self._is_recent(choice.day):
            return False
        is_small = plain.document is not None and len(plain.document.body) <= SMALL_PAGE_BYTES
        if choice.is_rendered or not is_small or self._fetcher.is_unchanged(plain.page):
            return True
        return not await asyncio.to_thread(self._is_shell, plain)

    async def _compare(
        self, target: PageRequest, plain: FetchedDocument, host: str, kind: str, template: str
    ) -> FetchedDocument | None:
        """Render a page too, record whether its template needs that, and return the better copy.

        Return None without rendering if a browser would not change the page, if the host has had
        its comparisons for this visit, or if there is no browser.
        """
        name = f"{kind} {template}"
        document = await asyncio.to_thread(self._parsed, plain)
        if not document or not document.health.may_differ_in_browser:
            self._trials[name] = TRIALS  # no more comparisons of this template in this visit
            return None
        if self._trials[host] >= MOST_COMPARED:
            return None
        if not self.browser.is_available:
            self._trials[name] = TRIALS
            if not self.advice and await asyncio.to_thread(self._is_bare, plain):
                self.advice.append(f"{target.url} may need a browser. {BrowserUnavailable()}")
            return None
        self._trials.update([host, name])
        rendered = await self._render(target)
        has_gained = await asyncio.to_thread(self._rendering_adds_values, plain, rendered)
        # The status is 0 if the browser got no reply at all.
        has_answer = has_gained or rendered.page.status != 0
        was_rendered = template in self._choices[kind] and self._choices[kind][template].is_rendered
        # A failure does not undo a decision to render. Report it, and not the plain copy.
        if was_rendered and rendered.page.outcome != "ok":
            return rendered
        is_bare = not has_gained and await asyncio.to_thread(self._is_bare, plain)
        # A page with no data either way proves nothing, so it decides only on the last trial.
        if has_answer and (not is_bare or self._trials[name] >= TRIALS):
            self._choices[kind][template] = RenderDecision(has_gained, self._today.isoformat())
        # If the plain copy is an empty shell, report the browser's failure and not the shell.
        has_failed = rendered.page.outcome != "ok" and await asyncio.to_thread(
            self._is_shell, plain
        )
        return rendered if has_gained or has_failed else plain

    async def _render(self, target: PageRequest) -> FetchedDocument:
        try:
            reply = await self.browser.render(target)
        except PageError as error:
            return self._fetcher.failure(target, error)
        fetched = await self._fetcher.archive_reply(target, reply)
        page = fetched.page
        # A failed background request is common, and matters only if the page shows no data.
        if reply.lost and page.outcome == "ok" and await asyncio.to_thread(self._is_bare, fetched):
            page.outcome, page.reason = "failed", f"its scripts could not load data ({reply.lost})"
        return fetched

    def _parsed(self, fetched: FetchedDocument) -> Page | None:
        try:
            document = self._fetcher.document(fetched)
            return document if document.health.is_markup else None
        except PipelineError as error:
            fetched.page.outcome, fetched.page.reason = "refused", str(error)
            return None

    def _is_shell(self, fetched: FetchedDocument) -> bool:
        """Return True if the page may be an empty frame that scripts fill in."""
        document = self._parsed(fetched)
        return document is not None and document.health.may_be_shell

    def _is_bare(self, fetched: FetchedDocument) -> bool:
        """Return True if the page shows no data or, when that is unknown, may be an empty shell."""
        if not (document := self._parsed(fetched)):
            return False
        has_data = self._has_data(document, fetched.page.role)
        return document.health.may_be_shell if has_data is None else not has_data

    def _rendering_adds_values(self, plain: FetchedDocument, rendered: FetchedDocument) -> bool:
        """Return True if the rendered copy shows values that the plain one does not."""
        before, after = self._parsed(plain), self._parsed(rendered)
        if rendered.page.outcome != "ok" or not (before and after):
            return False
        # Read the rendered copy first, since an example's values may be found only there.
        if values := self._read_values(after, plain.page.role):
            return not values <= (self._read_values(before, plain.page.role) or set())
        # The readers may not know this layout yet. If scripts filled an empty page, prefer the
        # result.
        if before.health.may_be_shell and after.health.shows_more_than(before):
            if verdict := diagnose(after):
                rendered.page.outcome, rendered.page.reason = verdict
            return not verdict
        # Otherwise, rendering must add a sum of money, or more new texts than the page had in all.
        old, new = _main_content(before), _main_content(after)
        return bool(_amounts(after) - _amounts(before)) or len(new - old) > len(old)


def _template_of(body: bytes) -> str:
    """Name a page's template by its heading's tag and its scripts, which needs no parsing.

    JSON scripts, digits and the queries of script addresses are ignored, so "app.12.js?v=3" and
    "app.13.js" give the same name.
    """
    scripts = [tag for tag in _SCRIPT.findall(body) if b"json" not in tag]
    names = [found[1] if (found := _SOURCE.search(tag)) else b"inline" for tag in scripts]
    heading = _HEADING.search(body)
    outline = b" ".join([*sorted(names), heading[0] if heading else b""])
    return format(zlib.crc32(re.sub(rb"\d+", b"", outline)), "x")


def _main_content(page: Page) -> set[str]:
    return {text.text for text in page.main_texts}


def _amounts(page: Page) -> set[tuple[str, object]]:
    main = (each for each in page.amounts if page.regions.of(each.element.node) is Region.MAIN)
    return {(amount.value, amount.role) for amount in main}
