"""Merge a replay of a visit into what that visit read before, so that nothing known is lost.

A backfill reads a visit's archived pages again. If the first reading had {name, price} and the
replay extracts only {name, brand}, the visit then has {name, price, brand}.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from extraction_pipeline.common.records import Record, RecordMap, packed_if_long
from extraction_pipeline.common.values.urls import bare_url
from extraction_pipeline.history.layout import digest_of
from extraction_pipeline.history.observations import Observation


def merge_replay(earlier: Observation, replay: Observation) -> Observation:
    """Merge a replay into the stored observation, keeping old values wherever it read nothing.

    An observation is what one visit read. Beside its records it has these notes:

    - `held_keys` are the keys of records that are on the pages but could not be used, and `unkeyed`
      has the rows whose key could not be read. Both keep a stored record from being removed.
    - `rereading` exists only on the first visit after an upgrade or an edit of the source. It is
      the previous visit's pages, read again by the new code. The diff uses it to tell the site's
      own changes from those that the upgrade or edit caused.
    - `listed` tells which pages the source's `url_lists` named.

    The replay's `rereading` and `listed` are newer, so they are taken if it has them.
    """
    if earlier.layout.key != replay.layout.key:
        # The two readings' records cannot be paired, so prefer the one that is complete.
        return earlier if earlier.complete and not replay.complete else replay
    columns = dict(replay.layout.columns)
    # A field that the user has since removed keeps its column, marked as retired.
    for name, column in earlier.layout.columns.items():
        columns.setdefault(name, replace(column, retired=True))
    unchanged_columns = [
        name
        for name, column in earlier.layout.columns.items()
        if column.declaration == columns[name].declaration
    ]
    unusable = set(replay.held_keys)
    records = packed_if_long(_merged(earlier, replay, unchanged_columns))
    # A replay may repair selectors that the original visit did not. Ignore that repair if the
    # values are the same, so that the causes of changes do not depend on when the pages were read.
    repaired = set(earlier.repaired)
    if replay.repaired:
        before = _digests(earlier.records, unchanged_columns)
        if _digests(records, unchanged_columns) != before:
            repaired.update(replay.repaired)
    return replace(
        replay,
        layout=replace(replay.layout, columns=columns),
        complete=replay.complete or earlier.complete,
        held_keys=replay.held_keys
        if replay.complete
        else sorted(unusable | set(earlier.held_keys)),
        unkeyed=replay.unkeyed if replay.complete else earlier.unkeyed,
        repaired=sorted(repaired),
        records=records,
        redirects=earlier.redirects | replay.redirects,
        rereading=replay.rereading or earlier.rereading,
        listed=replay.listed or earlier.listed,
        # Only the stored visit has the user's decisions on held changes, and knows whether it
        # overlapped the run before it.
        rulings=earlier.rulings,
        overlapping=earlier.overlapping,
    )


def _merged(
    earlier: Observation, replay: Observation, unchanged_columns: list[str]
) -> Iterator[Record]:
    """Yield the replay's records, then the earlier ones that it does not prove absent."""
    unpaired = RecordMap(earlier.records)
    unusable = set(replay.held_keys)
    # Another release may spell the same address otherwise.
    unread = set(unpaired).difference(each.key for each in replay.records)
    respelt = {bare_url(key): key for key in unread}
    for record in replay.records:
        key = record.key if record.key in unpaired else respelt.get(bare_url(record.key), "")
        yield _filled(record, unpaired.pop(key, None), unchanged_columns)
    for key, record in unpaired.items():
        # Filling an empty record keeps only the values whose field was not edited since.
        if key in unusable or not replay.complete:
            yield _filled(
                Record(record.url, {}, key=key, traits=record.traits), record, unchanged_columns
            )


def _filled(record: Record, earlier: Record | None, unchanged_columns: list[str]) -> Record:
    """Fill a record's gaps from its earlier reading, in columns whose definition is unchanged."""
    if earlier is None:
        return record
    gaps = [
        name for name in unchanged_columns if name in earlier.values and name not in record.values
    ]
    if not gaps:
        return record
    evidence = {name: earlier.evidence[name] for name in gaps if name in earlier.evidence}
    values = {name: earlier.values[name] for name in gaps}
    return replace(record, values=record.values | values, evidence=record.evidence | evidence)


def _digests(records: list[Record], names: list[str]) -> dict[str, str]:
    """Return, by key, a digest of each record's values in these columns."""
    return {each.key: digest_of([each.values.get(name) for name in names]) for each in records}
