"""Validate, key and deduplicate a visit's records, however they were extracted."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from extraction_pipeline.common.records import PackedRecords, garbage_collection_paused
from extraction_pipeline.common.records_records import Record, Rejection, Values
from extraction_pipeline.common.values import InvalidValue
from extraction_pipeline.sanitizing.cleaning import Checker
from extraction_pipeline.sanitizing.cleaning_drops import Drops
from extraction_pipeline.sanitizing.finishing_duplicates import merge_duplicates
from extraction_pipeline.sanitizing.finishing_keys import keyed_by_case, record_key
from extraction_pipeline.sanitizing.user_classes_user_classes import validated_values
from extraction_pipeline.sources import Schema, check_constraints, has_constraints


class Finished(NamedTuple):
    """Hold a visit's valid records, and what is known about the rejected ones."""

    records: list[Record]  # keyed, and unique
    rejections: list[Rejection]
    held_keys: set[str]  # on the page but set aside, and so not to be removed
    unkeyed: list[Values]  # set aside without a key, so each could be any known record


def finish_records(schema: Schema, records: list[Record]) -> Finished:
    """Check and key records whose values are canonical. Only their `key` is set in place."""
    if isinstance(records, PackedRecords) and records.finished_for == schema.fingerprint:
        return Finished(records, [], set(), [])
    drops, refused = Drops(), list[Record]()
    by_key: dict[str, Record] = {}
    repeated: dict[str, list[Record]] = {}
    for record in _valid_records(schema, records, drops, refused):
        first = by_key.setdefault(record.key, record)
        if first is not record:
            repeated.setdefault(record.key, [first]).append(record)
    keys = [record_key(schema, record) for record in refused]
    held_keys = {key for key in keys if key and key not in by_key}
    unkeyed = [record.values for record, key in zip(refused, keys, strict=True) if not key]
    for key, group in repeated.items():
        try:
            by_key[key] = merge_duplicates(schema, group)
        except InvalidValue as error:
            if apart := keyed_by_case(schema, group):
                del by_key[key]
                by_key |= {record.key: record for record in apart}
                continue
            drops.url = group[0].url
            drops.add("", key, str(error))
            held_keys.add(key)
            del by_key[key]
    return Finished(list(by_key.values()), drops.rejections, held_keys, unkeyed)


@garbage_collection_paused()
def pack_finished(schema: Schema, records: Iterable[Record]) -> PackedRecords:
    """Key a long table's records as they are packed, and note if nothing else is left to do."""
    screen, keys = _QuickCheck(schema), set[str | None]()

    def keyed(record: Record) -> Record:
        key = record_key(schema, record) if screen.passes(record.values) else None
        record.key = key or ""
        keys.add(key)
        return record

    packed = PackedRecords.of(map(keyed, records))
    if len(keys) == len(packed) and None not in keys:
        packed.finished_for = schema.fingerprint
    return packed


def _valid_records(
    schema: Schema, records: list[Record], drops: Drops, refused: list[Record]
) -> Iterator[Record]:
    """Yield each valid record with its key set, and add the others to `refused`."""
    screen = _QuickCheck(schema)
    for record in records:
        try:
            if not screen.passes(record.values):
                drops.url = record.url
                record = _salvaged(schema, record, drops)
            key = record_key(schema, record)
            if key is None:
                raise InvalidValue(f"has no value for its key ({', '.join(schema.key)})")
        except InvalidValue as error:
            drops.url = record.url
            mend = "" if record_key(schema, record) else "; if pages lack it, set another `key`"
            drops.add("", record.values, f"{error}{mend}")
            refused.append(record)
        else:
            record.key = key
            yield record


class _QuickCheck:
    """Recognize plainly valid records quickly, so that they need not be copied."""

    def __init__(self, schema: Schema) -> None:
        fields = schema.fields.items()
        self._applies = not schema.model and not any(field.fields for _, field in fields)
        self._required = [name for name, field in fields if field.required]
        self._constrained = [(name, field) for name, field in fields if has_constraints(field)]

    def passes(self, values: Values) -> bool:
        for name in self._required:
            if values.get(name) in (None, ""):
                return False
        try:
            for name, field in self._constrained:
                check_constraints(field, values.get(name))
        except InvalidValue:
            return False
        return self._applies


def _salvaged(schema: Schema, record: Record, drops: Drops) -> Record:
    """Return a copy of the record without its invalid parts, or raise InvalidValue."""
    values = Checker(drops).clean_object(schema.fields, record.values)
    if schema.model:
        values = validated_values(schema.model, schema.fields, values, drops)
    evidence = {name: proof for name, proof in record.evidence.items() if name in values}
    return Record(record.url, values, evidence, traits=record.traits)
