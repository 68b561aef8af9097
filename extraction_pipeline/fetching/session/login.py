"""Sign in to a site, notice when the login has expired, and renew it.

A source gets its login from a person, through `save_login` and a browser window, or by filling in
the form that `fetch.sign_in` describes. `LoginRenewal` checks each fetched page for signs of being
signed out. Many sites then show no sign-in form, only their public prices, which must not be stored
as changes. `SignedInMarkers` notices that case.
"""

import asyncio
import os
import re
import sys
import zlib
from collections.abc import Awaitable, Callable
from pathlib import Path
from urllib.parse import urlsplit

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching.browser.browser import Browser
from extraction_pipeline.fetching.browser.launching import is_remote, launch, playwright_message
from extraction_pipeline.fetching.event_loop import run_sync
from extraction_pipeline.fetching.health import diagnose
from extraction_pipeline.fetching.http.access import Login, login_of, login_path, write_login
from extraction_pipeline.fetching.http.client import HttpClient
from extraction_pipeline.fetching.pages import DataTest, PageError
from extraction_pipeline.fetching.session.fetcher import FetchedDocument, Fetcher
from extraction_pipeline.fetching.targets import PageRequest, listed_address, web_address
from extraction_pipeline.page.css import select, validate_css
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source

Fetch = Callable[[PageRequest], Awaitable[FetchedDocument]]


class SignedInMarkers:
    """Learn the texts and links that every signed-in page has and a signed-out copy lacks."""

    def __init__(self, fetcher: Fetcher, as_visitor: Fetch, known: list[int] | None) -> None:
        """Start from the last visit's marks.

        A mark is a text or link that only signed-in pages have, such as "Sign out". `known` has
        their checksums, or is None if they were never looked for. `as_visitor` fetches a page
        without the login.
        """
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
        """Return True if the page shows no more than a visitor sees, though earlier pages did.

        While a page has any of the marks, it is signed in, and the marks that it lacks are
        forgotten. An empty set of marks means that the site shows none, so nothing can be told.
        """
        # None means that marks were never sought, so this page is used to learn them below.
        if self._marks == set() or (shown := await self._checksums_of(fetched)) is None:
            return False
        async with self._comparing:
            if self._marks is not None and (kept := self._marks & shown) == self._marks:
                return False
            if self._marks and kept:
                self._marks = kept
                return False
            # No mark is known yet, or none is left. The latter may also be a redesign, so compare
            # with a signed-out copy.
            own = await self._own_marks(target, shown, fetch)
            # Marks were known, and nothing shows that this page has more than a visitor's copy.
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
        own = shown - (await self._checksums_of(public) or set())
        # Fetch a second signed-in copy, to exclude content that changes on every request.
        return own and own & (await self._checksums_of(await fetch(target)) or set())

    async def _checksums_of(self, fetched: FetchedDocument) -> set[int] | None:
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


MAX_SIGN_INS = 10  # in one visit
STILL_OUT = "is still signed out after `fetch.sign_in`; check its steps and the password"
EXPIRED = "shows only what a visitor who is signed out sees; run `login` again"


class LoginRenewal:
    """Wrap page fetches so that an expired login is renewed or reported."""

    def __init__(
        self,
        source: Source,
        client: HttpClient,
        browser: Browser,
        fetcher: Fetcher,
        has_data: DataTest,
        marks: SignedInMarkers | None,
    ) -> None:
        self.marks = marks
        self._source, self._client = source, client
        self._browser, self._fetcher, self._has_data = browser, fetcher, has_data
        self._form = form = source.options.fetch.sign_in
        self._address = listed_address(source, form.url) if form else None
        # `signed_in` is the user's selector for an element that only signed-in pages have.
        sign = form and form.signed_in
        self._signed_in_css = validate_css(source, "sign_in.signed_in", sign) if sign else None
        self._signing_in = asyncio.Lock()
        self._sign_ins = 0
        self._failure: PageError | None = None
        # Sign in again only if the last sign-in worked, since sites lock accounts after repeated
        # failures.
        self._has_worked = True

    async def fetch(self, target: PageRequest, fetch: Fetch) -> FetchedDocument:
        """Fetch a page. If it is signed out and the source can sign in, do so and try again."""
        if not target.address:  # a saved file
            return await fetch(target)
        try:
            if not self._client.access.login:  # none is saved, so sign in before the first page
                await self._renew(used=0)
            used = self._sign_ins
            fetched = await fetch(target)
            is_out = await self._is_signed_out(target, fetched, fetch)
            if is_out and await self._renew(used):
                used, fetched = self._sign_ins, await fetch(target)
                is_out = await self._is_signed_out(target, fetched, fetch)
        except PageError as error:
            return self._fetcher.failure(target, error)
        # With no sign-in form, a page that has already failed keeps its own reason.
        if is_out and (self._form or fetched.page.outcome == "ok"):
            fetched.page.outcome = "login"
            fetched.page.reason = STILL_OUT if self._form else EXPIRED
        # A healthy page that was fetched with the newest login proves that the login works.
        self._has_worked |= used == self._sign_ins and fetched.page.outcome == "ok"
        return fetched

    async def _renew(self, used: int) -> bool:
        """Sign in if allowed, and return True if there is a newer login to retry with.

        `used` is the number of sign-ins that had happened when the page was fetched. Raises
        PageError.
        """
        if not (self._form and self._address):
            return False
        async with self._signing_in:
            if self._failure:
                raise self._failure.with_traceback(None)
            if used == self._sign_ins and self._has_worked and used < MAX_SIGN_INS:
                try:
                    login = await self._browser.sign_in(self._address, self._form.steps)
                except PageError as error:
                    self._failure = PageError("login", f"`fetch.sign_in` failed: {error}")
                    raise self._failure from None
                self._client.use_login(login)
                self._sign_ins, self._has_worked = used + 1, False
                if self._source.options.fetch.login:
                    write_login(login_path(self._source), login)
            return self._sign_ins > used

    async def _is_signed_out(
        self, target: PageRequest, fetched: FetchedDocument, fetch: Fetch
    ) -> bool:
        if self._form is not None and await asyncio.to_thread(self._asks_to_sign_in, fetched):
            return True
        return self.marks is not None and await self.marks.is_signed_out(target, fetched, fetch)

    def _asks_to_sign_in(self, fetched: FetchedDocument) -> bool:
        """Return True for a sign-in wall, or a page without `signed_in`. This blocks."""
        page = fetched.page
        if page.final_url.partition("?")[0] == self._address:
            return True
        if page.outcome != "ok" or page.kind != "html":
            return page.outcome == "login" or page.status == 403
        try:
            document = self._fetcher.document(fetched)
            if self._signed_in_css:
                return not select(document, self._signed_in_css)
            verdict = diagnose(document)
            is_wall = verdict is not None and verdict[0] == "login"
            return is_wall and not self._has_data(document, page.role)
        except PipelineError:
            return False  # the readers report it


def save_login(url: str, path: Path, settings: Settings) -> None:
    """Open `url` in a window and, once it is closed, write the login where only you can read it."""
    if not (address := web_address(url)):
        raise PipelineError(f"{url} is not a web address. Start it with https://.")
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if sys.platform == "linux" and not has_display and not is_remote(settings):
        raise PipelineError(
            "There is no display to open a window on. Run `login` on a desktop and copy its file "
            "here, or declare the form under `fetch.sign_in`."
        )
    login = run_sync(_sign_in(address, settings))
    if not login.cookies and not login.origins:
        raise PipelineError("The site set no cookie, so nothing was saved. Sign in, then close it.")
    write_login(path, login)


async def _sign_in(address: str, settings: Settings) -> Login:
    from playwright.async_api import Error, async_playwright

    async with async_playwright() as driver:
        browser = await launch(driver, settings, headless=False)
        try:
            context = await browser.new_context(no_viewport=True)
            page = await context.new_page()
            closed = asyncio.Event()
            page.on("close", lambda _: closed.set())
            await page.goto(address, wait_until="commit")
            await closed.wait()
            return await login_of(context)
        except Error as error:
            raise PipelineError(
                f"No login was saved ({playwright_message(error)}). Sign in, then close the window "
                "without quitting the browser."
            ) from None
        finally:
            await browser.close()
