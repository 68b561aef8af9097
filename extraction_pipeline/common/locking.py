"""Make processes take turns, by locking a file.

The system releases a lock when its holder dies, so a killed run leaves nothing to clear.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SILENT_SECONDS = 2.0

log = logging.getLogger(__name__)


@contextmanager
def locked(path: Path, awaited: str, silent_seconds: float = SILENT_SECONDS) -> Iterator[None]:
    """Hold a file lock, however long the wait.

    After `silent_seconds` of waiting, log a warning that names what is `awaited`, such as
    "another run".
    """
    from filelock import FileLock, Timeout

    lock = FileLock(path)
    try:
        holding = lock.acquire(silent_seconds, poll_interval=0.005)
    except Timeout:
        log.warning("Waiting for %s.", awaited)
        holding = lock.acquire(poll_interval=0.005)
    with holding:
        yield
