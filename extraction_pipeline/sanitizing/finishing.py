"""Validate, key and deduplicate a visit's records, however they were extracted.

The `sanitized_records` step calls `finish_records`. A key stays the same from visit to visit and is
easy to type: with `key: [sku, size]`, the values "K-129" and "XL" give "k-129 | xl". Records with
one key are merged if they agree, and are otherwise rejected without counting as removed.

A canonical value is one that is already parsed into its stored form, such as "24.90" for a price.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from extraction_pipeline.common.records import (
    LINK_NAMES,
    Columns,
    Evidence,
    PackedRecords,
    Record,
    Rejection,
    Values,
    garbage_collection_paused,
)
from extraction_pipeline.common.values import InvalidValue, clean_url, fold, same_currency
from extraction_pipeline.common.values.text import is_opaque_code
from extraction_pipeline.sanitizing.cleaning import Checker, Drops, shown
from extraction_pipeline.sanitizing.user_classes import validated_values
from extraction_pipeline.sources import Field, Schema, check_constraints, has_constraints

SEPARATOR = " | "
_PLAIN_CODE = re.compile(r"[A-Za-z0-9_./-]*")


class Finished(NamedTuple):
    """Hold a visit's valid records, and what is known about the rejected ones."""

    records: list[Record]  # keyed, and unique
    rejections: list[Rejection]
    held_keys: set[str]  # keys of rejected records, which must not count as removed
    unkeyed: list[Values]  # rejected records with no key; each could be any stored record


def finish_records(schema: Schema, records: list[Record]) -> Finished:
    """Check and key records whose values are canonical. Only their `key` is set in place."""
    # `pack_finished` has already keyed and checked these records under the same schema.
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
            by_key[key] = _merge_duplicates(schema, group)
        except InvalidValue as error:
            if apart := _keyed_by_case(schema, group):
                del by_key[key]
                by_key |= {record.key: record for record in apart}
                continue
            drops.url = group[0].url
            drops.add("", key, str(error))
            held_keys.add(key)
            del by_key[key]
    return Finished(list(by_key.values()), drops.rejections, held_keys, unkeyed)


@garbage_collection_paused()
def pack_finished(
    schema: Schema, url: str, columns: Columns, evidence: Iterable[dict[str, Evidence]]
) -> PackedRecords:
    """Key and pack the records of one page's long table, which is given by column.

    UNSET stands for a value that was not extracted, and `evidence` has an item for each row. If all
    records are valid and unique, the result is marked so that `finish_records` can skip it.
    """
    size = len(next(iter(columns.values())))
    checked = {}
    screen = _QuickCheck(schema)
    for name in {*screen.names, *schema.key}:
        values = columns.get(name, [None] * size)
        checked[name] = [None if value is UNSET else value for value in values]
    keys = _keys_of(schema, url, checked) if schema.key else [clean_url(url, schema.lexicon)] * size
    packed = PackedRecords.of_columns(url, keys, columns, evidence)
    if screen.passes(checked) and all(keys) and len(set(keys)) == size:
        packed.finished_for = schema.fingerprint
    return packed


def record_key(schema: Schema, record: Record) -> str | None:
    """Return the record's key, or None if a required part or every part is missing.

    If the schema names no key fields, the key is the page's cleaned URL.
    """
    if not schema.key:
        return clean_url(record.url, schema.lexicon)
    if len(schema.key) == 1:
        field = schema.fields[schema.key[0]]
        return _key_text(field, record.values.get(schema.key[0])) or None
    parts = []
    for name in schema.key:
        field = schema.fields[name]
        part = _key_text(field, record.values.get(name))
        if not part and field.required:
            return None
        parts.append(part.replace("\\", "\\\\").replace("|", "\\|"))
    # Empty parts at the end are dropped, so a product with no variant has just its URL as its key.
    while parts and not parts[-1]:
        parts.pop()
    return SEPARATOR.join(parts) or None


def _keyed_by_case(schema: Schema, records: list[Record]) -> list[Record]:
    """Give keys of their own to records whose codes, such as aB3x and Ab3X, differ only in case.

    Return no records unless that tells them all apart.
    """
    codes = [
        " ".join(text for name in schema.key if is_opaque_code(text := str(each.values.get(name))))
        for each in records
    ]
    if len(set(codes)) < len(records):
        return []
    pairs = zip(records, codes, strict=True)
    return [replace(each, key=f"{each.key} ({code})" if code else each.key) for each, code in pairs]


def _key_text(field: Field, value: Any) -> str:
    """Return the normalized text that stands for a value in a key."""
    if isinstance(value, str):
        return str(field.datatype.identity(value))
    if value is None:
        return ""
    if isinstance(value, list):
        return json.dumps(sorted(_key_text(field, item) for item in value), ensure_ascii=False)
    if type(value) is int:
        return str(value)
    # The float 5.0 gives the same key as the integer 5.
    return json.dumps(value, ensure_ascii=False, sort_keys=True).removesuffix(".0")


def _merge_duplicates(schema: Schema, records: list[Record]) -> Record:
    """Merge the records' values into one record, whatever their order.

    Raise InvalidValue if they conflict.
    """
    merged = Record(records[0].url, {}, key=records[0].key)
    merged.traits = next((each.traits for each in records if each.traits), None)
    links = _links_that_may_differ(schema, records)
    # Of links that may differ the first is kept, and this order makes that the shortest.
    for record in sorted(
        records, key=lambda each: [_shortest_link_key(each, name) for name in links]
    ):
        for name, value in record.values.items():
            if name in links and merged.values.get(name):
                continue
            kept = merged.values.get(name)
            if kept is None or _outranks(schema, name, value, kept):
                merged.values[name] = value
                if evidence := record.evidence.get(name):
                    elsewhere = not evidence.url and record.url != merged.url
                    merged.evidence[name] = (
                        replace(evidence, url=record.url) if elsewhere else evidence
                    )
    return merged


def _links_that_may_differ(schema: Schema, records: list[Record]) -> list[str]:
    """Return the link fields that may differ without a conflict.

    Links may differ if every record is from a different page, since each category page can link to
    the same item by its own URL.
    """
    if len({record.url for record in records}) < len(records):
        return []
    return [name for name in LINK_NAMES if name in schema.fields and name not in schema.key]


def _shortest_link_key(record: Record, name: str) -> tuple[int, str]:
    link = str(record.values.get(name) or "")
    return len(link), link


def _outranks(schema: Schema, name: str, value: Any, kept: Any) -> bool:
    """Return True if `value` should replace `kept`. Raise InvalidValue if they conflict.

    Different values are no conflict if they are two names of one currency, two spellings of a part
    of the key, or texts that differ only in such things as case and spacing.
    """
    if value is None or value == kept:
        return False
    field = schema.fields.get(name)
    if field is None:  # the only columns that are no fields are the currencies of prices
        if same_currency(value, kept):
            return bool(value.isupper())  # "CAD" says more than "$"
    elif name in schema.key or (
        field.datatype.is_text and not field.many and fold(value) == fold(kept)
    ):
        return bool(value < kept)  # pick by sort order, so that the records' order does not matter
    raise InvalidValue(
        f"records with this key differ in `{name}` ({shown(kept)} and {shown(value)}); "
        "add a field that tells them apart to `key`, or a part of the address to `keep_parameters`"
    )


def _keys_of(schema: Schema, url: str, columns: Columns) -> list[str]:
    """Return each row's key, or "" if it has none. The schema must have key fields."""
    first, *others = schema.key
    codes = columns[first]
    # Most long tables are keyed by a code such as "K-100", which only needs lower case.
    is_text = not others and schema.fields[first].type == "text" and set(map(type, codes)) == {str}
    if is_text and _PLAIN_CODE.fullmatch("".join(codes)):
        return list(map(str.lower, codes))
    rows = zip(*(columns[name] for name in schema.key), strict=True)
    records = (Record(url, dict(zip(schema.key, row, strict=True))) for row in rows)
    return [record_key(schema, record) or "" for record in records]


def _valid_records(
    schema: Schema, records: list[Record], drops: Drops, refused: list[Record]
) -> Iterator[Record]:
    """Yield each valid record with its key set, and add the others to `refused`."""
    screen = _QuickCheck(schema)
    for record in records:
        try:
            if not screen.passes({name: [record.values.get(name)] for name in screen.names}):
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
        # A user's class or a nested object always needs the full check, so no such record passes.
        self._applies = not schema.model and not any(field.fields for _, field in fields)
        self._required = [name for name, field in fields if field.required]
        self._constrained = [(name, field) for name, field in fields if has_constraints(field)]
        self.names = {*self._required, *(name for name, _ in self._constrained)}

    def passes(self, columns: Columns) -> bool:
        """Return True if all values are plainly valid. `columns` must have all of `names`."""
        if any(None in columns[name] or "" in columns[name] for name in self._required):
            return False
        try:
            for name, field in self._constrained:
                for value in columns[name]:
                    check_constraints(field, value)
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
