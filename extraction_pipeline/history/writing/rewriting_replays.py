"""Merge a replay of a visit into the visit's stored observation."""

from collections.abc import Iterator

from msgspec.structs import replace

from extraction_pipeline.common.records import RecordMap, packed_if_long
from extraction_pipeline.common.records_records import Record
from extraction_pipeline.common.values.urls import bare_url
from extraction_pipeline.history.layout import digest_of
from extraction_pipeline.history.observations import Observation


def merge_replay(earlier: Observation, replay: Observation) -> Observation:
    """Merge a replay into the stored observation, keeping old values wherever it read nothing."""
    if earlier.layout.key != replay.layout.key:
        # The two readings' records cannot be paired, so the one that saw the whole site stands.
        return earlier if earlier.complete and not replay.complete else replay
    columns = dict(replay.layout.columns)
    for name, column in earlier.layout.columns.items():
        columns.setdefault(name, replace(column, retired=True))
    standing = [
        name
        for name, column in earlier.layout.columns.items()
        if column.declaration == columns[name].declaration
    ]
    held = set(replay.held_keys)
    records = packed_if_long(_merged(earlier, replay, standing))
    # Whether selectors need repair depends on when the pages are read; the causes must not.
    is_unrepaired = not replay.repaired or (
        _values(records, standing) == _values(earlier.records, standing)
    )
    return replace(
        replay,
        layout=replace(replay.layout, columns=columns),
        complete=replay.complete or earlier.complete,
        held_keys=replay.held_keys if replay.complete else sorted(held | set(earlier.held_keys)),
        unkeyed=replay.unkeyed if replay.complete else earlier.unkeyed,
        repaired=sorted({*earlier.repaired, *([] if is_unrepaired else replay.repaired)}),
        records=records,
        redirects=earlier.redirects | replay.redirects,
        rereading=replay.rereading or earlier.rereading,
        rulings=earlier.rulings,
        listed=replay.listed or earlier.listed,
        overlapping=earlier.overlapping,
    )


def _merged(earlier: Observation, replay: Observation, standing: list[str]) -> Iterator[Record]:
    """Yield the replay's records, then the earlier ones that it is no evidence against."""
    unpaired = RecordMap(earlier.records)
    held = set(replay.held_keys)
    # Another release may spell the same address otherwise.
    unread = set(unpaired).difference(each.key for each in replay.records)
    respelt = {bare_url(key): key for key in unread}
    for record in replay.records:
        key = record.key if record.key in unpaired else respelt.get(bare_url(record.key), "")
        yield _filled(record, unpaired.pop(key, None), standing)
    for key, record in unpaired.items():
        if key in held or not replay.complete:
            yield _filled(Record(record.url, {}, key=key, traits=record.traits), record, standing)


def _filled(record: Record, earlier: Record | None, standing: list[str]) -> Record:
    """Fill in the `standing` columns that a record lacks from its earlier reading."""
    if earlier is None:
        return record
    gaps = [name for name in standing if name in earlier.values and name not in record.values]
    if not gaps:
        return record
    evidence = {name: earlier.evidence[name] for name in gaps if name in earlier.evidence}
    values = {name: earlier.values[name] for name in gaps}
    return replace(record, values=record.values | values, evidence=record.evidence | evidence)


def _values(records: list[Record], names: list[str]) -> dict[str, str]:
    return {each.key: digest_of([each.values.get(name) for name in names]) for each in records}
