"""Signs in by a source's declared steps, and again when the session has expired."""

import asyncio
from collections.abc import Awaitable, Callable

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching.browser import Browser
from extraction_pipeline.fetching.client import Client
from extraction_pipeline.fetching.fetcher import Fetched, Fetcher
from extraction_pipeline.fetching.health import diagnose
from extraction_pipeline.fetching.logins import login_path, write_login
from extraction_pipeline.fetching.pages import DataTest, PageError
from extraction_pipeline.fetching.selecting import checked_css
from extraction_pipeline.fetching.targets import PageRequest, listed_address
from extraction_pipeline.page.css import select
from extraction_pipeline.sources import Source
from extraction_pipeline.sources.fetch_options import SignIn

MAX_SIGN_INS = 10  # in one visit
STILL_OUT = "is still signed out after `fetch.sign_in`; check its steps and the password"


class LoginRenewal:
    def __init__(
        self,
        source: Source,
        form: SignIn,
        client: Client,
        browser: Browser,
        fetcher: Fetcher,
        has_data: DataTest,
    ) -> None:
        self._source, self._form, self._client = source, form, client
        self._browser, self._fetcher, self._has_data = browser, fetcher, has_data
        self._address = listed_address(source, form.url)
        self._sign = form.signed_in and checked_css(source, "sign_in.signed_in", form.signed_in)
        self._signing_in = asyncio.Lock()
        self._sign_ins = 0
        self._failure: PageError | None = None
        # Sites lock an account whose password is tried over and over.
        self._has_worked = True

    async def fetch(
        self, target: PageRequest, fetch: Callable[[PageRequest], Awaitable[Fetched]]
    ) -> Fetched:
        if not target.address:
            return await fetch(target)
        try:
            if not self._client.access.login:
                await self._renew(0)
            used = self._sign_ins
            fetched = await fetch(target)
            is_out = await asyncio.to_thread(self._is_signed_out, fetched)
            if is_out and await self._renew(used):
                used, fetched = self._sign_ins, await fetch(target)
                is_out = await asyncio.to_thread(self._is_signed_out, fetched)
        except PageError as error:
            return self._fetcher.failure(target, error)
        if is_out:
            fetched.page.outcome, fetched.page.reason = "login", STILL_OUT
        self._has_worked |= used == self._sign_ins and fetched.page.outcome == "ok"
        return fetched

    async def _renew(self, used: int) -> bool:
        """Whether there is a newer login than the one `used`. Raises PageError."""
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

    def _is_signed_out(self, fetched: Fetched) -> bool:
        """This blocks."""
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
