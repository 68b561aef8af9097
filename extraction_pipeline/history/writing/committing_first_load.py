"""Store the first visit of a long table in batches, so that memory does not grow with it."""

from collections import Counter

from msgspec.structs import replace

from extraction_pipeline.common.records import Packed, PackedRecords
from extraction_pipeline.history.changes_causes import Change
from extraction_pipeline.history.diffing.diff import DiffResult, apply_observation
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.sql import append_columns
from extraction_pipeline.history.state import SourceState
from extraction_pipeline.history.writing.rewriting import Rewriter


def load_first(log: Rewriter, observation: Observation, *, live: bool) -> DiffResult:
    """Add every record to an empty table, in batches, since none depends on another.

    The result counts all changes, but has only the first batch of them.
    """
    total = DiffResult(Packed(Change), Counter(), 0, 0, 0, set())
    for batch in PackedRecords.of(observation.records).batches():
        state = SourceState()
        part = replace(observation, records=batch)
        if part.holding and part.holding.most:  # the limit is for the whole visit
            part.holding = replace(part.holding, most=part.holding.most - total.holds)
        result = apply_observation(state, observation.layout, part)
        log.feed.announce(observation, result.changes, live=live)
        for aspect, texts in state.aspects.items():
            if texts:
                columns = (
                    log.source,
                    aspect,
                    list(texts),
                    list(texts.values()),
                    observation.position,
                )
                append_columns(log.db, "internal.states", [*columns, None])
        total.changes = total.changes or result.changes
        total.kinds += result.kinds
        total.records += result.records
        total.holds += result.holds
    return total
