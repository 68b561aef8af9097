"""One host's delay, concurrency and pauses, shared by every process of this user.

All state is in small files under locks that the operating system drops with their process.
"""

import asyncio
import hashlib
import os
import struct
import tempfile
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from filelock import lock_descriptor

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching import limits
from extraction_pipeline.fetching.pages import PageError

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
        self.name = name
        self.delay = delay
        self.failures = 0  # pages in a row that got no answer
        self._slots = deque(map(str, slots))
        self._stem = str(folder / hashlib.sha256(name.encode()).hexdigest()[:24])
        self._in_line = asyncio.Lock()
        # While this process holds all the slots, it need not poll their files.
        self._free_here = asyncio.Semaphore(len(slots))

    @asynccontextmanager
    async def slot(self, *, counted: bool = True) -> AsyncIterator[None]:
        """Hold one of the host's slots. A request that is not `counted` delays no other."""
        async with self._free_here, AsyncExitStack() as held:
            async with self._in_line:
                # Whoever waits holds the turnstile, so a busy process cannot keep every slot.
                turnstile = await self._take(deque(["turnstile"]))
                try:
                    held.callback(os.close, await self._take(self._slots))
                finally:
                    os.close(turnstile)
                await self.pace(counted=counted)
            yield

    async def pace(self, *, counted: bool = True) -> None:
        """Wait until the next request may start. Raises PageError during a long pause."""
        while True:
            with self._times() as times:
                now = time.time()
                # No delay or pause is this long, so a clock that was ahead wrote it.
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

    async def _take(self, names: deque[str]) -> int:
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
