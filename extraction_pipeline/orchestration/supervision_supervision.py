"""Hold a run's locks, in the process that drives it, for as long as the run lasts."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import dagster as dg

from extraction_pipeline.orchestration.instance_location import location_of, set_location
from extraction_pipeline.orchestration.names import source_of
from extraction_pipeline.orchestration.supervision import source_lock
from extraction_pipeline.orchestration.supervision_orphans import hold_run_lock
from extraction_pipeline.settings import Settings


@dataclass(frozen=True)
class Supervisor:
    """Look after a run from its start to its end."""

    settings: Settings
    location: str | None = None  # for runs that cannot tell where their code is
    # A command waits for the lock before it makes the run, so that Ctrl-C leaves no failed one.
    takes_lock: bool = True

    @contextmanager
    def supervising(
        self, instance: dg.DagsterInstance, run: dg.DagsterRun, tell: Callable[[str], object]
    ) -> Iterator[None]:
        """Make the run re-executable, mark it as alive, and hold its source's lock."""
        if not run.remote_job_origin and (location := self.location or location_of(run)):
            set_location(instance, run.run_id, location)
        with ExitStack() as stack:
            stack.enter_context(hold_run_lock(self.settings, run.run_id))
            if self.takes_lock and (source := source_of(run)):
                stack.enter_context(source_lock(self.settings, instance, source, tell, run.run_id))
            yield
