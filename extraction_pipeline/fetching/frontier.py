"""Queue the pages that a visit has yet to fetch, and run a few workers for each host.

A crawler asks `is_new` about each address that it finds, `put`s the new ones, and calls `drain`
with the function that fetches one page. Each host has its own queue, so a slow one delays no other.
"""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from extraction_pipeline.fetching.targets import PageRequest

MAX_WORKERS = 128  # over all hosts; it bounds the bodies in memory and the open files


class Frontier:
    """Queue pages by host, drop duplicates, and keep a visit within `max_pages`."""

    def __init__(self, per_host: int, max_pages: int) -> None:
        self.admitted = 0
        self.overflowed = False
        self.per_host = per_host
        self._max_pages = max_pages
        self._seen: set[tuple[str, str]] = set()
        self._queues: defaultdict[str, deque[PageRequest]] = defaultdict(deque)
        self._workers: Counter[str] = Counter()
        self._room = asyncio.Semaphore(MAX_WORKERS)
        # Set only while `drain` runs. At other times, `put` just queues the page.
        self._add_worker: Callable[[str], object] | None = None

    def is_new(self, target: PageRequest) -> bool:
        """Admit a page and return True, unless it was seen before or `max_pages` is reached."""
        # A page's `identity` is its address without tracking and session parts, and any POST body.
        identity = target.role, target.identity
        if identity in self._seen:
            return False
        if not self.reserve_pages(1):
            return False
        self._seen.add(identity)
        return True

    def reset(self) -> None:
        """Forget the pages that were admitted, so that the visit can start over."""
        self.admitted, self.overflowed = 0, False
        self._seen.clear()

    def reserve_pages(self, pages: int) -> bool:
        """Count pages against `max_pages`. If they don't fit, set `overflowed` and return False."""
        if self.admitted + pages > self._max_pages:
            self.overflowed = True
            return False
        self.admitted += pages
        return True

    def put(self, target: PageRequest) -> None:
        """Add a page to its host's queue."""
        host = urlsplit(target.address).netloc
        self._queues[host].append(target)
        if self._add_worker:
            self._add_worker(host)

    async def drain(self, visit: Callable[[PageRequest], Awaitable[None]]) -> None:
        """Visit every waiting page, and those that are put meanwhile."""

        async def work(host: str) -> None:
            async with self._room:
                while queue := self._queues[host]:
                    await visit(queue.popleft())
                self._workers[host] -= 1

        def add_worker(host: str) -> None:
            if self._workers[host] < self.per_host:
                self._workers[host] += 1
                group.create_task(work(host))

        try:
            async with asyncio.TaskGroup() as group:
                self._add_worker = add_worker
                for host, queue in list(self._queues.items()):
                    for _ in range(min(len(queue), self.per_host)):
                        add_worker(host)
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            self._add_worker = None
