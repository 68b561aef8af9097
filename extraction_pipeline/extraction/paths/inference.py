"""Infer the fields, types and key of a page's data when no schema is given."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from extraction_pipeline.common.lexicon import LEXICON
from extraction_pipeline.common.records import Values
from extraction_pipeline.common.values.columns import ColumnType, infer_type
from extraction_pipeline.common.values.text import is_opaque_code
from extraction_pipeline.extraction.paths import names
from extraction_pipeline.extraction.paths.matching import path_by_name
from extraction_pipeline.extraction.paths.rows import SAMPLE_ROWS, PageRows
from extraction_pipeline.page import Page
from extraction_pipeline.page.formats import (
    WHOLE,
    ColumnTable,
    default_records_path,
    key_words,
    records_at,
    search,
)
from extraction_pipeline.page.formats.merchant import REDUNDANT_KEYS, is_merchant_feed
from extraction_pipeline.sources import Field, currency_column

# Choose the fields that identify a table's rows.
# --------------------------------------------------------------------------------------------------

MAX_KEY_PARTS = 3
KEY_CANDIDATES = 8  # the first columns, among which a key of several parts is looked for
MAX_KEY_LENGTH = 120  # on average; a longer text is prose, which gets edited
KEY_SAMPLE_ROWS = 200
CODES = ("id", "rowid", "uuid", "guid", "pk", "key", "sku", "gtin")
ADDRESSES = ("url", "slug")
LABELS = ("name", "title")

# "12 min", "4.5/5", "1:02:33", "3rd" and "$5-$10", but not the code "24-100" or "1A".
_MEASUREMENT = re.compile(
    r"[#=~<>]?[-+]?\d[\d.,]*(?: [^\W\d]+\.?(?: ago)?|%|st|nd|rd|th|\.|=| ?/ ?(?:5|10|100))"
    r"|\d+(?::\d\d)+(?:\.\d+)?|[#=]\d+|.*[$€£¥].*|[-+]?\d{1,3}[.,]\d{3}"
)


def choose_key(columns: Mapping[str, list[Any]], fields: Mapping[str, Field]) -> list[str]:
    """Return the fields that tell the rows apart and are the least likely to change.

    The list is empty if only positions and measurements tell them apart.
    """
    filled = {name: values for name, values in columns.items() if None not in values}

    def is_unique(key: tuple[str, ...], rows: int | None = None) -> bool:
        parts = [[_identity(fields[name], each) for each in filled[name][:rows]] for name in key]
        return len(set(zip(*parts, strict=True))) == len(parts[0])

    keys = _candidates(filled, fields)
    return list(
        next((key for key in keys if is_unique(key, KEY_SAMPLE_ROWS) and is_unique(key)), ())
    )


def fallback_key(columns: Mapping[str, list[Any]]) -> list[str]:
    """Return the key of a table with no identifying column: all filled ones but row numbers."""
    filled = [name for name, values in columns.items() if None not in values]
    return [name for name in filled if not _is_position(name, columns[name])] or list(columns)


def more_stable_key(
    key: list[str],
    first: Mapping[str, list[Any]],
    again: Iterable[Values],
    fields: Mapping[str, Field],
) -> list[str]:
    """Return another key if a second fetch shows most rows under new ids, or else this one.

    `first` has the columns of the first look, and `again` the records of the second.
    """
    others = {name: first[name] for name in fields if name in first and name not in key}
    if not (set(key) <= first.keys() and (other := choose_key(others, fields))):
        return key

    def values_of(row: Mapping[str, Any], names: list[str]) -> list[Any]:
        return [row.get(name) for name in names]

    ids_now = {str(values_of(row, other)): values_of(row, key) for row in again}
    rows = [dict(zip(first, values, strict=True)) for values in zip(*first.values(), strict=True)]
    moved = 0
    for row in rows:
        id_now = ids_now.get(str(values_of(row, other)))
        if id_now is not None and id_now != values_of(row, key):
            moved += 1
    return other if 2 * moved > len(rows) else key


def _candidates(
    columns: Mapping[str, list[Any]], fields: Mapping[str, Field]
) -> Iterator[tuple[str, ...]]:
    """Yield the possible keys, the best first."""
    steady = [name for name, values in columns.items() if not _is_position(name, values)]

    def called(concepts: tuple[str, ...]) -> list[str]:
        return [n for each in concepts for n in steady if n == each or names.is_called(each, n)]

    ids = [name for name in columns if names.is_identifier(name) and not _is_rank(name)]
    # A site does not renumber an id that is part of each row's own address.
    links = [columns[name] for name in columns if fields[name].datatype.is_address]
    yield from (
        (name,) for name in ids if any(_links_end_with_ids(columns[name], each) for each in links)
    )
    labels = [name for name in steady if _is_label(name, fields[name], columns[name])]
    own_code = [name for name in labels[:1] if _is_code(name)]
    # Try consecutive numbers last, since they may have been assigned for this export alone.
    codes = [*called(CODES), *own_code, *called(ADDRESSES)]
    codes.sort(key=lambda name: _has_no_gaps(columns[name]))
    yield from ((name,) for name in (*codes, *called(LABELS)))
    # A date may differ in every row by chance, and say when the row was last changed.
    is_dated = {name: fields[name].datatype.is_temporal and name != steady[0] for name in labels}
    yield from _combinations([name for name in labels if not is_dated[name]])
    # An id that counts the rows may be renumbered, but it is still a better key than a date.
    yield from ((name,) for name in ids)
    yield from _combinations(labels)
    yield from (tuple(labels[:size]) for size in range(MAX_KEY_PARTS + 1, len(labels) + 1))
    yield from ((name,) for name in steady[:1] if _has_fixed_digits(columns[name]))


def _combinations(labels: list[str]) -> Iterator[tuple[str, ...]]:
    for size in range(1, MAX_KEY_PARTS + 1):
        yield from combinations(labels[:KEY_CANDIDATES], size)


def _links_end_with_ids(ids: list[Any], links: list[Any]) -> bool:
    pairs = zip(ids[:KEY_SAMPLE_ROWS], links, strict=False)
    return all(str(link).endswith((f"/{each}", f"={each}")) for each, link in pairs)


def _is_label(name: str, field: Field, values: list[Any]) -> bool:
    """Return True if a column says which row this is, as opposed to measuring it."""
    datatype = field.datatype
    sample = [str(value) for value in values[:KEY_SAMPLE_ROWS]]
    if datatype.is_numeric:
        return field.type == "integer" and (_is_code(name) or names.is_called("period", name))
    if datatype.is_flag or names.is_called("modified", name) or names.is_called("image", name):
        return False
    is_prose = sum(map(len, sample)) > MAX_KEY_LENGTH * len(sample) and not datatype.is_address
    return not is_prose and (_is_code(name) or not all(map(_MEASUREMENT.fullmatch, sample)))


def _is_code(name: str) -> bool:
    return names.is_identifier(name) or bool(LEXICON["key_code"].search(key_words(name)))


def _is_rank(name: str) -> bool:
    return names.is_called("rank", name)


def _is_position(name: str, values: list[Any]) -> bool:
    """Return True for a rank, and for any column that counts the rows from the first."""
    texts = [str(value).strip("#=.") for value in values[:KEY_SAMPLE_ROWS]]
    if not all(map(str.isdecimal, texts)):
        return False
    counts = ([str(number) for number in range(first, first + len(texts))] for first in (0, 1))
    return _is_rank(name) or (len(texts) > 1 and texts in counts)


def _has_no_gaps(values: list[Any]) -> bool:
    first = values[0]
    return type(first) is int and len(values) > 2 and values == [*range(first, first + len(values))]


def _has_fixed_digits(values: list[Any]) -> bool:
    """Return True for sorted whole numbers that all have the same length, as codes do."""
    are_whole = all(type(value) is int and value >= 100 for value in values)
    return are_whole and values == sorted(values) and len(str(values[0])) == len(str(values[-1]))


def _identity(field: Field, value: Any) -> str:
    is_exact = isinstance(value, str) and is_opaque_code(value)
    return str(value if is_exact else field.datatype.identity(value))


# Infer the fields, types and key of a page's data when no schema is given.
# --------------------------------------------------------------------------------------------------

NO_KEY = (
    "No column names the rows, so the key is all of their values, and a row that changes will "
    "show as removed and added. Set `key` if you know better."
)
MAX_COLUMNS = 100
MAX_NESTED_COLUMNS = 20
MAX_GROUP_KEYS = 3  # the most keys of a group besides its list, such as id, name and slug


@dataclass(frozen=True)
class InferredTable:
    """Describe the table that was inferred from a page."""

    path: str  # to the records
    many: bool
    fields: dict[str, Field]  # with a `path` only where the name would not find it
    key: list[str]
    filled: list[str]  # the fields that every row has one value for
    doubts: list[str]  # what the user should know, each with the key that settles it
    first_rows: dict[str, list[Any]]  # by field, the first values of those that are filled


def infer_table(page: Page, path: str | None = None) -> InferredTable | None:
    """Name, type and key the records of a page's data. Raises PipelineError if it is cut off."""
    path = path or _main_records(page)
    if not (found := records_at(page, path or WHOLE)):
        return None
    rows = PageRows(page, found)
    if isinstance(found, ColumnTable):
        many = True
    else:
        many = found != [page.document] and (len(found) > 1 or bool(path))
    table = infer_columns(rows, names.field_names(_column_paths(rows, many)), path or WHOLE, many)
    if table and isinstance(found, ColumnTable):
        table.doubts.extend(found.doubts)
    return table


def infer_columns(
    rows: PageRows,
    paths: dict[str, str],
    records_path: str = WHOLE,
    many: bool = True,
    types: dict[str, str] | None = None,
) -> InferredTable | None:
    """Type the columns at `paths`, which go by their names. `types` has those that are known."""
    fields: dict[str, Field] = {}
    columns: dict[str, list[Any]] = {}
    doubts = []
    for name, path in paths.items():
        kind = ColumnType(types[name]) if types and name in types else column_type(rows, path)
        is_list = any(isinstance(value, list) for value in rows.raw(path))
        field = Field.model_validate({"type": kind.name} | ({"many": True} if is_list else {}))
        if field.datatype.is_numeric and (unit := rows.parser(field, path).unit):
            field = field.model_copy(update={"description": f"in {unit}"})
        path = rows.as_text(path) if field.datatype.is_text else path
        is_implied = path_by_name(rows.sample, name, field, nested=True) == path
        fields[name] = field if is_implied else field.model_copy(update={"path": path})
        columns[name] = rows.values(field, path)
        if kind.doubt:
            doubts.append(f"`{name}` is kept as text, because {kind.doubt}, and give it its type.")
    for name in [currency_column(name) for name in fields if fields[name].datatype.is_money]:
        fields.pop(name, None)  # the price brings this column
    scalars = {name: columns[name] for name, field in fields.items() if not field.many}
    if not scalars:
        return None
    filled = [name for name, values in scalars.items() if None not in values]
    first_rows = {name: scalars[name][:SAMPLE_ROWS] for name in filled}
    key = choose_key(scalars, fields) if many else []
    if many and not key:
        key = fallback_key(scalars)
        doubts.append(NO_KEY)
    return InferredTable(records_path, many, fields, key, filled, doubts, first_rows)


def column_type(rows: PageRows, path: str) -> ColumnType:
    """Infer a column's type from its values and its name."""
    if rows.page.format == "feed" and path == "id":
        return ColumnType("text")  # a guid only happens to be an address or a number
    cells = rows.items(path)
    is_quoted = not rows.is_table and str in map(type, cells)
    parser = rows.parser(Field(type="number"), path)
    return infer_type(cells, parser, names.hints_of(path, is_quoted=is_quoted))


def has_field_called(name: str, fields: dict[str, Field]) -> bool:
    """Return True if a field has this name or a synonym of it."""
    return any(each == name or names.is_called(name, each) for each in fields)


def _main_records(page: Page) -> str | None:
    """Return the main list's path, or None if the document is one item, such as a product."""
    path = default_records_path(page)
    if not path or page.format not in ("json", "html"):
        return path
    document = page.document
    if not isinstance(document, dict):
        return _ungrouped(document, path)
    is_named = any(names.is_called("name", key) for key in document)
    has_code = any(key_words(key) in ("id", "sku", "price") for key in document)
    return None if is_named and has_code else _ungrouped(document, path)


def _ungrouped(document: Any, path: str) -> str:
    """Return the path to the groups' items if each row is a mere group, such as a category."""
    groups = [row for row in search(path, document) or () if isinstance(row, dict)]
    keys = {key: None for group in groups for key in group}
    lists = [key for key in keys if any(isinstance(group.get(key), list) for group in groups)]
    if len(lists) != 1 or len(keys) > MAX_GROUP_KEYS + 1 or not lists[0].isascii():
        return path
    inner = f"{path.removeprefix(WHOLE)}[].{lists[0]}[]" if lists[0].isidentifier() else path
    first = next(iter(search(inner, document) or ()), None)
    is_named = isinstance(first, dict) and any(names.is_called("name", key) for key in first)
    is_part = LEXICON["key_parts"].fullmatch(key_words(lists[0]))
    return inner if first and is_named and len(first) >= len(keys) and not is_part else path


def _column_paths(rows: PageRows, many: bool) -> list[str]:
    """Return the paths to make columns of: the plain keys, and nested ones with values."""
    plain = [path for path in rows.paths if len(names.steps_of(path)) < 2 and "[]" not in path]
    nested = [path for path in rows.paths if path not in plain and rows.sample.shows(path)]
    nested = [path for path in nested if not path.startswith(("_", "tables"))]
    nested.sort(key=lambda path: ("[]" in path, len(names.steps_of(path))))
    parents = {path.partition(".")[0].removesuffix("[]") for path in rows.paths if "." in path}
    chosen = {*nested[:MAX_NESTED_COLUMNS]}
    # An empty column of a table is still one of its columns.
    keeps_empty = (rows.is_table or rows.page.format == "json") and many
    headed = [p for p in plain if p not in parents and not re.fullmatch(r'"column \d+"', p)]
    chosen.update(p for p in plain if rows.shows(p) or (keeps_empty and p in headed))
    # These belong to the request, and change with a row's place in the reply.
    chosen -= {"_score", "_index", "sort"} if "_source" in parents else set()
    chosen -= {"cursor"} if "node" in parents else set()
    if is_merchant_feed(rows.page):
        chosen = (chosen | {"list_price"}) - REDUNDANT_KEYS
    return [path for path in rows.paths if path in chosen][:MAX_COLUMNS]
