"""Notices a page that is signed out, and signs in by the source's steps if it declares any."""

import asyncio

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching.browser.browser import Browser
from extraction_pipeline.fetching.health import diagnose
from extraction_pipeline.fetching.http.access_logins import login_path, write_login
from extraction_pipeline.fetching.http.client import HttpClient
from extraction_pipeline.fetching.pages import DataTest, PageError
from extraction_pipeline.fetching.session.fetcher import FetchedDocument, Fetcher
from extraction_pipeline.fetching.session.login_session_marks import Fetch, SignedInMarkers
from extraction_pipeline.fetching.targets import PageRequest, listed_address
from extraction_pipeline.page.css import select
from extraction_pipeline.page.css_selecting import validate_css
from extraction_pipeline.sources import Source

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
        sign = form and form.signed_in
        self._sign = validate_css(source, "sign_in.signed_in", sign) if sign else None
        self._signing_in = asyncio.Lock()
        self._sign_ins = 0
        self._failure: PageError | None = None
        # Sites lock an account whose password is tried over and over.
        self._has_worked = True

    async def fetch(self, target: PageRequest, fetch: Fetch) -> FetchedDocument:
        """Fetch a page. If it is signed out and the source can sign in, do so and try again."""
        if not target.address:
            return await fetch(target)
        try:
            if not self._client.access.login:
                await self._renew(0)
            used = self._sign_ins
            fetched = await fetch(target)
            is_out = await self._is_signed_out(target, fetched, fetch)
            if is_out and await self._renew(used):
                used, fetched = self._sign_ins, await fetch(target)
                is_out = await self._is_signed_out(target, fetched, fetch)
        except PageError as error:
            return self._fetcher.failure(target, error)
        if is_out and (self._form or fetched.page.outcome == "ok"):
            fetched.page.outcome = "login"
            fetched.page.reason = STILL_OUT if self._form else EXPIRED
        self._has_worked |= used == self._sign_ins and fetched.page.outcome == "ok"
        return fetched

    async def _renew(self, used: int) -> bool:
        """Sign in if allowed, and return True if the login is newer than `used`.

        Raises PageError.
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
            if self._sign:
                return not select(document, self._sign)
            verdict = diagnose(document)
            is_wall = verdict is not None and verdict[0] == "login"
            return is_wall and not self._has_data(document, page.role)
        except PipelineError:
            return False  # the readers report it
