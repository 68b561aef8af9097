"""The rules for every request, plain or rendered: robots.txt, rate limits, retries and pauses."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path

from protego import Protego
from tenacity import (
    AsyncRetrying,
    retry_if_exception_type,
    retry_if_result,
    stop_after_attempt,
    wait_exponential_jitter,
)
from yarl import URL

from extraction_pipeline.common.retry_after import retry_after_seconds
from extraction_pipeline.fetching import limits
from extraction_pipeline.fetching.http.access import ROBOT_NAME, Origin, origin_of
from extraction_pipeline.fetching.http.politeness_hosts import HostThrottle, lock_folder
from extraction_pipeline.fetching.pages import PageError
from extraction_pipeline.fetching.pages_responses import HttpResponse
from extraction_pipeline.sources.options import FetchOptions

TRANSIENT_STATUSES = frozenset({408, 425, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524})
BACKOFF_SECONDS = 0.5
ROBOTS_SECONDS = 600
ROBOTS_BYTES = 512 * 1024  # RFC 9309 lets a crawler ignore the rest

# Sources that share a host read its robots.txt once: origin to expiry and rules.
known_robots: dict[Origin, tuple[float, Protego]] = {}


class NoResponse(PageError):
    """Report a timeout or a lost connection, which is worth a retry."""

    def __init__(self, reason: str) -> None:
        super().__init__("failed", reason)


class Politeness:
    """Apply robots.txt, rate limits and retries to one shard's requests."""

    def __init__(self, options: FetchOptions, shard: tuple[int, int]) -> None:
        self._options = options
        index, self._shards = shard
        self.concurrency = max(1, options.concurrency // self._shards)
        first = index * self.concurrency
        self._slots = [(first + slot) % options.concurrency for slot in range(self.concurrency)]
        self._hosts: dict[Origin, HostThrottle] = {}
        self._robots: dict[Origin, asyncio.Task[Protego | PageError]] = {}

    def host(self, url: URL) -> HostThrottle:
        """Return the rate limiter for a URL's origin."""
        origin = origin_of(url)
        if origin not in self._hosts:
            delay = self._options.delay * self._shards
            name = f"{url.host_subcomponent}:{url.port}"
            self._hosts[origin] = HostThrottle(self._folder, name, self._slots, delay)
        return self._hosts[origin]

    async def check_robots(self, url: URL, get: Callable[[URL], Awaitable[HttpResponse]]) -> None:
        """Raise PageError unless robots.txt allows the URL."""
        if not self._options.robots:
            return
        rules = await self.robots(url, get)
        if isinstance(rules, PageError):
            raise PageError(rules.outcome, str(rules))
        if not rules.can_fetch(str(url), ROBOT_NAME):
            raise PageError(
                "refused", "robots.txt forbids it; with the site's consent, set `robots: false`"
            )

    async def robots(
        self, url: URL, get: Callable[[URL], Awaitable[HttpResponse]]
    ) -> Protego | PageError:
        """Return the origin's robots.txt rules, read once, or the error in reading them."""
        origin = origin_of(url)
        if origin not in self._robots:
            self._robots[origin] = asyncio.create_task(self._read_robots(url, get))
        return await asyncio.shield(self._robots[origin])

    async def retry(self, url: URL, attempt: Callable[[], Awaitable[HttpResponse]]) -> HttpResponse:
        """Try until an answer comes that another try would not change."""
        host = self.host(url)
        if host.failures >= limits.MAX_HOST_FAILURES:
            raise PageError(
                "failed", f"not tried, since {host.name} turned away {host.failures} pages in a row"
            )
        try:
            reply = await self._retrying(attempt)
        except NoResponse:
            host.failures += 1
            raise
        host.failures = host.failures + 1 if reply.status in (429, 503) else 0
        return reply

    def obey_retry_after(self, url: URL, reply: HttpResponse) -> None:
        """Pause the whole host if it asks. Call this before giving up the slot."""
        if reply.status < 400:
            return
        seconds = retry_after_seconds(reply.retry_after)
        if seconds is None and reply.status == 429:
            seconds = 2 * BACKOFF_SECONDS
        if seconds:
            self.host(url).pause(seconds)

    async def _retrying(self, attempt: Callable[[], Awaitable[HttpResponse]]) -> HttpResponse:
        # The first try is made here, since tenacity costs a fifth as much CPU as the request.
        first = asyncio.ensure_future(attempt())
        with suppress(NoResponse):
            if not _is_transient(reply := await first):
                return reply
        tries = chain([first], iter(attempt, None))

        async def next_try() -> HttpResponse:
            return await next(tries)

        retrying = AsyncRetrying(
            retry=retry_if_exception_type(NoResponse) | retry_if_result(_is_transient),
            stop=stop_after_attempt(self._options.retries + 1),
            wait=wait_exponential_jitter(BACKOFF_SECONDS, max=30, jitter=BACKOFF_SECONDS / 2),
            retry_error_callback=lambda state: state.outcome and state.outcome.result(),
        )
        return await retrying(next_try)

    @cached_property
    def _folder(self) -> Path:
        return lock_folder()

    async def _read_robots(
        self, url: URL, get: Callable[[URL], Awaitable[HttpResponse]]
    ) -> Protego | PageError:
        """Read robots.txt or take it from the cache, and apply its crawl delay to the host."""
        expiry, rules = known_robots.get(origin_of(url), (0.0, None))
        if rules is None or expiry < time.monotonic():
            try:
                rules = _parse_robots(await get(url.origin().with_path("/robots.txt")))
            except PageError as error:
                return error
            known_robots[origin_of(url)] = time.monotonic() + ROBOTS_SECONDS, rules
        if not self._options.robots:
            return rules
        delay = rules.crawl_delay(ROBOT_NAME) or 0
        if rate := rules.request_rate(ROBOT_NAME):
            delay = max(delay, rate.seconds / max(rate.requests, 1))
        if delay > limits.MAX_CRAWL_DELAY_SECONDS:
            return PageError(
                "refused",
                f"robots.txt asks for {delay:g} s between requests, and the limit is "
                f"{limits.MAX_CRAWL_DELAY_SECONDS} s",
            )
        host = self.host(url)
        host.delay = max(host.delay, delay * self._shards)
        return rules


def _is_transient(reply: HttpResponse) -> bool:
    """Return True for an error that another try may mend, as any that names a time to retry."""
    return reply.status in TRANSIENT_STATUSES or (reply.status >= 400 and bool(reply.retry_after))


def _parse_robots(reply: HttpResponse) -> Protego:
    # RFC 9309: a missing file allows everything, and an unreachable one nothing.
    if reply.status >= 500 or reply.status == 429:
        raise PageError(
            "blocked" if reply.status == 429 else "failed",
            f"HTTP {reply.status} for robots.txt, so no page of this host was fetched",
        )
    body = reply.body[:ROBOTS_BYTES] if reply.status < 300 else b""
    return Protego.parse(body.decode("utf-8-sig", "replace"))
