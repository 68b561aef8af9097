"""Run a coroutine for synchronous callers."""

import asyncio
import contextvars
import threading
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine and return its result. An interrupt cancels it and waits for its cleanup.

    The loop has a thread of its own: the caller may have a loop already, as a notebook does, and an
    exception that a signal handler raises inside a loop's callback would be swallowed.
    """
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    loop = runner.get_loop()
    task = loop.create_task(work, context=contextvars.copy_context())
    finished = threading.Event()

    def serve() -> None:
        try:
            with runner:
                runner.run(asyncio.wait([task]))
        finally:
            finished.set()

    threading.Thread(target=serve, name="fetching", daemon=True).start()
    try:
        finished.wait()
    except BaseException:
        with suppress(RuntimeError):  # the loop has just closed
            loop.call_soon_threadsafe(task.cancel)
        finished.wait()
        raise
    return task.result()
