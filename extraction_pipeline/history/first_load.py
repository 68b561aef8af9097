"""Store the first visit of a long table in batches, so that memory does not grow with it."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from msgspec.structs import replace

from extraction_pipeline.history.diffing import DiffResult, advance
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.rewriting import Rewriter
from extraction_pipeline.history.sql import append_columns
from extraction_pipeline.history.state import SourceState
from extraction_pipeline.packed_records import collector_paused, in_batches
from extraction_pipeline.records import Record

BATCHES_AT_ONCE = 3


@collector_paused()
def load_first(log: Rewriter, observation: Observation, *, live: bool) -> DiffResult:
    """Add every record to an empty table, where none depends on another.

    The result has only the first batch's changes, and counts the others as `more_added`.
    """
    total = DiffResult([], 0, 0, False, set())
    for batch in _batches(observation.records):
        state = SourceState()
        result = advance(state, observation.layout, replace(observation, records=batch))
        log.feed.announce_added(observation, result.changes, live=live)
        for aspect, texts in state.aspects.items():
            columns = (log.source, aspect, list(texts), list(texts.values()), observation.position)
            append_columns(log.db, "internal.states", [*columns, None])
        total.changes = total.changes or result.changes
        total.records += result.records
        total.holds |= result.holds
    total.more_added = total.records - len(total.changes)
    return total


def _batches(records: Sequence[Record]) -> Iterator[list[Record]]:
    packed = in_batches(records)
    while batch := list(chain.from_iterable(islice(packed, BATCHES_AT_ONCE))):
        yield batch
