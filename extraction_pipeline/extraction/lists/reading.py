"""Turns the columns of a page's main list into fields and records."""

import re
from dataclasses import dataclass, replace
from itertools import combinations

from extraction_pipeline.extraction.lists.cards import card_columns
from extraction_pipeline.extraction.lists.columns import ListColumn, reference_apart
from extraction_pipeline.extraction.lists.tables import table_columns
from extraction_pipeline.extraction.lists.types import infer_type
from extraction_pipeline.page import Page
from extraction_pipeline.page.groups import RepeatedGroup
from extraction_pipeline.records import Evidence, Record
from extraction_pipeline.sources import currency_column
from extraction_pipeline.values import FIELD_TYPES, InvalidValue

MAX_NAME_LENGTH = 40
_BLANK = re.compile(r"[-–—?]*|n/a", re.IGNORECASE)
_KEY_FIELDS = 6  # the first ones, among which a key is sought


@dataclass(frozen=True)
class InferredList:
    fields: dict[str, str]  # each name's type
    key: tuple[str, ...]  # empty if no field or pair of fields tells the records apart
    records: list[Record]


def read_list(page: Page) -> InferredList | None:
    """None if the main content has no list of records."""
    group = page.groups.main if page.format == "html" else None
    if group is None:
        return None
    columns = list((table_columns if group.headers else card_columns)(page, group))
    if not group.is_priced:
        columns = [part for column in columns for part in (column, *reference_apart(column))]
    columns = _named([_typed(page, column) for column in _filled(columns)])
    records = _records(page, group, columns)
    fields = {column.name: column.type for column in columns}
    return InferredList(fields, _key(fields, records), records) if records else None


def _filled(columns: list[ListColumn]) -> list[ListColumn]:
    columns = [
        replace(each, texts={n: t for n, t in each.texts.items() if not _BLANK.fullmatch(t)})
        for each in columns
    ]
    return [column for column in columns if column.texts]


def _typed(page: Page, column: ListColumn) -> ListColumn:
    type_name = column.type or infer_type(column.name, column.texts.values(), page.locale)
    return replace(column, type=type_name)


def _named(columns: list[ListColumn]) -> list[ListColumn]:
    """As a source file and SQL take them: in lower case, with underscores, and each once."""
    taken: set[str] = set()
    named = []
    for column in columns:
        words = re.findall(r"[^\W_]+", column.name.replace("#", " number ").lower())
        base = "_".join(words)[:MAX_NAME_LENGTH].rstrip("_") or column.type
        name = base = f"column_{base}" if base[0].isdigit() else base
        number = 1
        while name in taken or currency_column(name) in taken:
            name = f"{base}_{(number := number + 1)}"
        taken |= {name, currency_column(name)} if FIELD_TYPES[column.type].is_money else {name}
        named.append(replace(column, name=name))
    return named


def _records(page: Page, group: RepeatedGroup, columns: list[ListColumn]) -> list[Record]:
    records = [Record(page.url, {}) for _ in group.rows]
    for column in columns:
        datatype = FIELD_TYPES[column.type]
        for number, record in enumerate(records):
            text = column.texts.get(number, "")
            try:
                value, currency = datatype.parse(text, page.locale)
                record.evidence[column.name] = Evidence("preset", text[:200], "the page's list")
            except InvalidValue:
                value = currency = None
            record.values[column.name] = value
            if datatype.is_money:
                record.values[currency_column(column.name)] = currency
    return [record for record in records if record.evidence]


def _key(fields: dict[str, str], records: list[Record]) -> tuple[str, ...]:
    """An address, or else words: numbers such as a rank or a price change from day to day."""
    types = {name: FIELD_TYPES[type_name] for name, type_name in fields.items()}
    identifiers = [name for name in fields if name in ("url", "id", "sku")]
    words = [name for name, each in types.items() if each.is_text or each.is_temporal]
    names = list(dict.fromkeys(identifiers + words))[:_KEY_FIELDS]
    for key in (*combinations(names, 1), *combinations(names, 2)):
        values = {tuple(types[n].identity(record.values[n]) for n in key) for record in records}
        if len(values) == len(records) and not any(None in each for each in values):
            return key
    return ()
