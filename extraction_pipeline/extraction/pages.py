"""Hand a visit's pages to a reader, and spread the reading over several cores.

A `PageSet` has the URLs of the pages that passed the health checks, and loads each from the archive
on demand, so that thousands of pages are never in memory at once. `map_pages` runs a function on
each of them: in forked processes if there are hundreds, and otherwise in two threads.
"""

import gc
import os
import pickle
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import BinaryIO, Generic, Self, TypeVar

from extraction_pipeline.common.records import Record, Values
from extraction_pipeline.page import Page


@dataclass
class PageSet:
    """Hold the URLs to read, a way to load each page, and their last records."""

    urls: Sequence[str]  # those to read; an example's page can be opened without being here
    load: Callable[[str], Page | None]
    last_records: Mapping[str, list[Record]] = field(default_factory=dict)
    is_local: bool = False  # `load` needs no connection, so a forked process can call it
    # True if this release and definition read the last records, so any difference is the site's.
    is_read_alike: bool = False

    @classmethod
    def of(cls, page: Page, last_records: Mapping[str, list[Record]] | None = None) -> Self:
        """Return a set of one page that is already loaded."""
        return cls([page.url], {page.url: page}.get, last_records or {})

    def open(self, url: str) -> Page | None:
        """Load a page, or return None if it is not available."""
        return self.load(url)

    def known(self, url: str) -> list[Values]:
        """Return the values of a page's last records."""
        return [record.values for record in self.last_records.get(url, ())]

    def only(self, urls: Iterable[str]) -> Self:
        """Return the same set with only these URLs to read."""
        return replace(self, urls=list(urls))


T = TypeVar("T")

THREADS = 2  # parsing releases the GIL, but the rest of reading a page does not
MOST_PROCESSES = 4
BLOCK = 100  # pages in a row that one process takes, as neighbours tend to share a template


def map_pages(read: Callable[[str], T], urls: Sequence[str], *, may_fork: bool) -> dict[str, T]:
    """Call `read` for each URL in threads or forks, and return the results in order.

    What `read` changes, other than by its result, may be lost.
    """
    # A fork without an exec is safe only on Linux.
    cores = len(os.sched_getaffinity(0)) if may_fork and sys.platform == "linux" else 1
    if (count := min(cores, MOST_PROCESSES, len(urls) // BLOCK)) > 1:
        return _in_processes(read, urls, count)
    if len(urls) < THREADS:
        return {url: read(url) for url in urls}
    with ThreadPoolExecutor(THREADS) as pool:
        return dict(zip(urls, pool.map(read, urls), strict=True))


def _in_processes(read: Callable[[str], T], urls: Sequence[str], count: int) -> dict[str, T]:
    # Deal the pages out in blocks, to each process in turn. This process reads the first share.
    shares = [
        [url for at, url in enumerate(urls) if at // BLOCK % count == n] for n in range(count)
    ]
    children: list[_ForkedReader[T]] = []
    try:
        children.extend(_ForkedReader(read, share) for share in shares[1:])
        results = {url: read(url) for url in shares[0]}
        for child in children:
            results |= child.results()
    finally:
        for child in children:
            child.end()
    # If a child failed, read its pages here, so that the error is raised in this process.
    return {url: results[url] if url in results else read(url) for url in urls}


class _ForkedReader(Generic[T]):
    """Read pages in a fork. A pool's worker would outlive a killed run and keep its locks."""

    def __init__(self, read: Callable[[str], T], urls: Sequence[str]) -> None:
        parent, (reading, writing) = os.getpid(), os.pipe()
        self._pipe: BinaryIO = os.fdopen(reading, "rb")
        self._pid: int | None = None  # stays None if the fork fails, and is 0 in the child
        # Python warns that other threads may hold locks at a fork. Reading takes none of those.
        with suppress(OSError), warnings.catch_warnings(action="ignore"):
            self._pid = os.fork()
        if self._pid == 0:
            try:
                gc.freeze()  # or the collector could close the child's copy of a database
                self._pipe.close()
                # If the parent has died, `getppid` changes, and the remaining pages are skipped.
                results = {url: read(url) for url in urls if os.getppid() == parent}
                with os.fdopen(writing, "wb") as pipe:
                    pickle.dump(results, pipe)
            finally:
                os._exit(0)
        os.close(writing)

    def results(self) -> dict[str, T]:
        try:
            return dict(pickle.load(self._pipe))
        except (EOFError, pickle.UnpicklingError):
            return {}

    def end(self) -> None:
        self._pipe.close()
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)
