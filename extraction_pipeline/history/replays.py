"""Merge a replay of a visit into the visit's stored observation."""

from msgspec.structs import replace

from extraction_pipeline.history.observations import Observation
from extraction_pipeline.records import Record
from extraction_pipeline.values.urls import bare_url


def overlay(earlier: Observation, replay: Observation) -> Observation:
    """Return the replay, with the earlier reading's values wherever it read nothing."""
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
    unpaired = {record.key: record for record in earlier.records}
    # Another release may spell the same address otherwise.
    respelt = {
        bare_url(key): key for key in unpaired.keys() - {each.key for each in replay.records}
    }
    records = []
    for record in replay.records:
        key = record.key if record.key in unpaired else respelt.get(bare_url(record.key), "")
        records.append(_filled(record, unpaired.pop(key, None), standing))
    held = set(replay.held_keys)
    records += [
        _filled(Record(record.url, {}, key=key, traits=record.traits), record, standing)
        for key, record in unpaired.items()
        if key in held or not replay.complete
    ]
    # Whether selectors need repair depends on when the pages are read; the causes must not.
    same_values = _values(records, standing) == _values(earlier.records, standing)
    return replace(
        replay,
        layout=replace(replay.layout, columns=columns),
        complete=replay.complete or earlier.complete,
        held_keys=replay.held_keys if replay.complete else sorted(held | set(earlier.held_keys)),
        unkeyed=replay.unkeyed if replay.complete else earlier.unkeyed,
        repaired=sorted({*earlier.repaired, *([] if same_values else replay.repaired)}),
        records=records,
        redirects=earlier.redirects | replay.redirects,
        rereading=replay.rereading or earlier.rereading,
        rulings=earlier.rulings,
        listed=replay.listed or earlier.listed,
        overlapping=earlier.overlapping,
    )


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


def _values(records: list[Record], names: list[str]) -> dict[str, list[object]]:
    return {record.key: [record.values.get(name) for name in names] for record in records}
