"""Replay a source's history to show what its rules would have sent. Nothing is sent or stored."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from extraction_pipeline.history import Warehouse
from extraction_pipeline.outputs.alerts.builder import AlertCursor, DigestBuilder
from extraction_pipeline.outputs.alerts.digest_digest import Digest
from extraction_pipeline.outputs.alerts.outbox_collecting import PendingSections, due_digests
from extraction_pipeline.sources import Source
from extraction_pipeline.sources.alert_rules import AlertOptions, resolve_rules
from extraction_pipeline.sources.schedules import next_tick

TIMES = """
    SELECT DISTINCT observed_at FROM snapshots
    WHERE observed_at >= ? AND (source = ? OR ? AND added + changed + removed > 0) ORDER BY 1
"""


def past_digests(
    warehouse: Warehouse, source: Source, options: AlertOptions, since: datetime
) -> Iterator[Digest]:
    """Yield the digests that the rules would have sent from `since` on.

    Backfills and imports count as if they had been visits at their time.
    """
    rules = resolve_rules(options, source.table.fields)
    has_rivals = any(rule.event == "rival" for rule in rules)
    times = [row["observed_at"] for row in warehouse.query(TIMES, [since, source.name, has_rivals])]
    if not times:
        return
    start = times[0] - timedelta(microseconds=1)
    news = DigestBuilder(
        warehouse, source, rules, AlertCursor(start, (start, "")), options.message, is_trial=True
    )
    collected = PendingSections(start)
    for moment in times:
        if options.digest and (due := next_tick(options.digest, collected.since)) <= moment:
            yield from due_digests(collected, source.name, options.digest, [], due)
            collected.since = moment
        yield from due_digests(collected, source.name, options.digest, news.read(moment), moment)
    if options.digest:
        end = min(next_tick(options.digest, collected.since), datetime.now(UTC))
        yield from due_digests(collected, source.name, None, [], end)
