"""Run the partitions that `run`, `backfill` and `import` ask for, and print each one's summary.

A plan such as {"kettles": [(today, "visit")]} gives the days of each source. With a dozen sources
or more, they are shared among several processes.
"""

from __future__ import annotations

import gc
import multiprocessing
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING

from extraction_pipeline.cli.output import (
    print_run_summary,
    print_wait_messages,
    progress_line,
    say,
)
from extraction_pipeline.common.records import garbage_collection_paused
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.settings import Settings

if TYPE_CHECKING:
    from extraction_pipeline.orchestration.runner import Runner
    from extraction_pipeline.visits import Mode

    Plan = Mapping[str, Sequence[tuple[date, Mode]]]  # each source's days, in order


# A further process must import Dagster, which takes as long as several small visits.
SOURCES_PER_PROCESS = 6
MOST_PROCESSES = 4


def materialize(settings: Settings, plan: Plan) -> bool:
    """Run each planned partition, and return False if any run failed.

    The warehouse is published once, at the end.
    """
    work = [(name, days) for name, days in plan.items() if days]
    if not work:
        return True
    started = datetime.now(UTC)
    count = max(1, min(MOST_PROCESSES, os.cpu_count() or 1, len(work) // SOURCES_PER_PROCESS))
    # Deal the sources out in turn. This process takes the first share, and a child each other.
    own, *others = (dict(work[start::count]) for start in range(count))
    spawning = multiprocessing.get_context("spawn")
    children = [
        spawning.Process(target=_work_as_child, args=(settings, share, started)) for share in others
    ]
    for child in children:
        child.start()
    try:
        succeeded = _materialize_share(settings, own, started)
    finally:
        for child in children:
            child.join()
            Warehouse(settings).publish()  # in case the child was killed before it could
    return succeeded and not any(child.exitcode for child in children)


def _work_as_child(settings: Settings, share: Plan, started: datetime) -> None:
    print_wait_messages()
    try:
        with suppress(KeyboardInterrupt):
            if _materialize_share(settings, share, started):
                return
    except (PipelineError, OSError) as error:
        say(f"Error: {error}")
    sys.exit(1)


def _materialize_share(settings: Settings, share: Plan, started: datetime) -> bool:
    """Run one process's share of the plan, and return False if any run failed."""
    parent = multiprocessing.parent_process()
    partitions = [(name, day, mode) for name, days in share.items() for day, mode in days]
    succeeded = True
    with _start_runner(settings, min(day for _, day, _ in partitions)) as runner:
        for name, day, mode in partitions:
            if parent and not parent.is_alive():  # the command was killed
                return False
            label = name if mode == "visit" else f"{name} {day}"
            with progress_line(label) as progress:
                run = runner.materialize(name, day, mode, progress, requested_at=started)
            print_run_summary(label, run)
            succeeded &= not run.error
    return succeeded


@contextmanager
def _start_runner(settings: Settings, first_day: date) -> Iterator[Runner]:
    """Import Dagster and open a Runner, with the garbage collector kept out of the way.

    Starting loads some 1,500 modules and makes no garbage. The collector would scan them again and
    again, and once more at exit. So it is paused meanwhile, and then told to ignore them.
    """
    is_first_start = "dagster" not in sys.modules
    with ExitStack() as stack:
        with garbage_collection_paused():
            from extraction_pipeline.orchestration.runner import open_runner

            runner = stack.enter_context(open_runner(settings, first_day))
            if is_first_start:
                gc.freeze()
        yield runner
