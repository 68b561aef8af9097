"""Decide when each request may go, by robots.txt, rate limits, pauses and retries.

Both the HTTP client and the browser ask `Politeness` before each request. A host's limits hold
across all of a user's processes, so two runs that visit one shop do not double its load. For that,
`HostThrottle` keeps its state in small locked files, whose locks end with their process.

A *shard* is (index, count), when several workers share a visit. Each gets its share of the limits.
"""

import asyncio
import hashlib
import os
import struct
import tempfile
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from itertools import chain
from pathlib import Path

from filelock import lock_descriptor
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
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching import limits
from extraction_pipeline.fetching.http.access import ROBOT_NAME, Origin, origin_of
from extraction_pipeline.fetching.pages import HttpResponse, PageError
from extraction_pipeline.sources.options import FetchOptions

POLL_SECONDS = 0.01
TIMES = struct.Struct("dd")  # when the next request may start, and when a pause ends


def lock_folder() -> Path:
    """Create and return the private folder for this user's host locks.

    It lies outside the data folder, since all data folders share a host's rate limit.
    """
    user = os.getuid() if hasattr(os, "getuid") else None
    folder = Path(tempfile.gettempdir()) / f"extraction-pipeline-hosts-{user or 0}"
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise PipelineError(f"Cannot make {folder}: {error.strerror}. Set TMPDIR.") from error
    if user is not None and folder.lstat().st_uid != user:
        raise PipelineError(f"{folder} belongs to another user. Remove it, or set TMPDIR.")
    return folder


class HostThrottle:
    """Limit the rate and the concurrency of requests to one host."""

    def __init__(self, folder: Path, name: str, slots: list[int], delay: float) -> None:
        """`slots` numbers the lock files that this process may take. A request holds one."""
        self.name = name
        self.delay = delay
        self.failures = 0  # pages in a row that got no answer, or status 429 or 503
        self._slots = deque(map(str, slots))
        self._stem = str(folder / hashlib.sha256(name.encode()).hexdigest()[:24])
        self._in_line = asyncio.Lock()
        # While this process holds all the slots, it need not poll their files.
        self._free_here = asyncio.Semaphore(len(slots))

    @asynccontextmanager
    async def slot(self, *, counted: bool = True) -> AsyncIterator[None]:
        """Wait for one of the host's `concurrency` slots, and hold it for one request.

        A request that is not `counted`, such as that for robots.txt, is exempt from `delay`.
        """
        async with self._free_here, AsyncExitStack() as held:
            async with self._in_line:
                # Processes wait for a slot one at a time, behind this lock, so a busy one cannot
                # starve others.
                turnstile = await self._lock_one_of(deque(["turnstile"]))
                try:
                    held.callback(os.close, await self._lock_one_of(self._slots))
                finally:
                    os.close(turnstile)
                await self.pace(counted=counted)
            yield

    async def pace(self, *, counted: bool = True) -> None:
        """Wait until the next request may start. Raises PageError during a long pause."""
        while True:
            with self._times() as times:
                now = time.time()
                # Discard times beyond the longest possible wait. A clock that was ahead wrote them.
                latest = now + max(self.delay, limits.MAX_DEFERRAL_SECONDS)
                times[:] = [0 if each > latest else each for each in times]
                next_start, paused_until = times
                wait = max(next_start if counted else 0, paused_until) - now
                if wait <= 0:
                    if counted and self.delay:
                        times[0] = now + self.delay
                    return
            self._defer_past_limit(paused_until)
            await asyncio.sleep(wait)

    def pause(self, seconds: float) -> None:
        """Hold back everyone's requests. Raises PageError if a visit will not wait that long."""
        with self._times() as times:
            times[1] = max(times[1], time.time() + min(seconds, limits.MAX_DEFERRAL_SECONDS))
        self._defer_past_limit(times[1])

    def _defer_past_limit(self, paused_until: float) -> None:
        """Raise PageError if the pause lasts longer than a visit waits."""
        if paused_until - time.time() > limits.MAX_PAUSE_SECONDS:
            until = datetime.fromtimestamp(paused_until, UTC)
            raise PageError(
                "deferred",
                f"{self.name} asked for no requests until {until:%Y-%m-%d %H:%M} UTC; "
                "run again after that",
            )

    async def _lock_one_of(self, names: deque[str]) -> int:
        """Lock one of the named files. Closing the descriptor frees it."""
        while True:
            for _ in range(len(names)):
                names.rotate()  # the one taken longest ago is the likeliest to be free
                descriptor = self._open(names[0])
                if lock_descriptor(descriptor, blocking=False):
                    return descriptor
                os.close(descriptor)
            await asyncio.sleep(POLL_SECONDS)

    @contextmanager
    def _times(self) -> Iterator[list[float]]:
        """Lock and yield the next start time and the end of the pause, and save any change."""
        descriptor = self._open("times")
        try:
            # Held for microseconds and never across an await, so it is safe to block.
            lock_descriptor(descriptor, poll_interval=0.001)
            stored = TIMES.unpack(os.read(descriptor, TIMES.size).ljust(TIMES.size, b"\0"))
            times = list(stored)
            yield times
            if tuple(times) != stored:
                os.lseek(descriptor, 0, os.SEEK_SET)
                os.write(descriptor, TIMES.pack(*times))
        except OSError as error:
            raise _unusable(self._stem, error) from error
        finally:
            os.close(descriptor)

    def _open(self, name: str) -> int:
        flags = os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0)
        try:
            return os.open(f"{self._stem}.{name}", flags, 0o600)
        except OSError as error:
            raise _unusable(self._stem, error) from error


def _unusable(path: str, error: OSError) -> PipelineError:
    return PipelineError(
        f"Cannot use the lock files at {path}: {error.strerror}. Free some space, or set TMPDIR."
    )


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
        # Each shard takes its own run of the host's slots: with 8 slots and 2 shards, 0-3 and 4-7.
        # If there are more shards than slots, they wrap around and share.
        first = index * self.concurrency
        self._slots = [(first + slot) % options.concurrency for slot in range(self.concurrency)]
        self._hosts: dict[Origin, HostThrottle] = {}
        self._robots: dict[Origin, asyncio.Task[Protego | PageError]] = {}

    def host(self, url: URL) -> HostThrottle:
        """Return the rate limiter for a URL's origin."""
        origin = origin_of(url)
        if origin not in self._hosts:
            # With 2 shards and a delay of 1 s, each shard's share is one request in 2 s.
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
        # Many pages wait for this one task, so cancelling one of them must not cancel it.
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
        # Tenacity sees the finished first try again, so that it counts it and waits. After that
        # come new calls of `attempt`, without end, since it never returns None.
        tries = chain([first], iter(attempt, None))

        async def next_try() -> HttpResponse:
            return await next(tries)

        retrying = AsyncRetrying(
            retry=retry_if_exception_type(NoResponse) | retry_if_result(_is_transient),
            stop=stop_after_attempt(self._options.retries + 1),
            wait=wait_exponential_jitter(BACKOFF_SECONDS, max=30, jitter=BACKOFF_SECONDS / 2),
            # When the tries run out, return the last reply or raise the last error.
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
        if not self._options.robots:  # then the file was read only for the sitemaps that it names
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
    """Return True for a status that is worth a retry, or any error with a Retry-After header."""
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
