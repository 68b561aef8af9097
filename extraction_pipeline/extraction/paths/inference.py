"""Infer the fields, types and key of a page's data when no schema is given.

`add` and `inspect_page` call `infer_table`. For `[{"SKU": "K1", "Price": "$5"}, ...]`, it gives the
fields `sku` (text) and `price` (price), and the key `sku`.
"""

import re
from dataclasses import dataclass
from typing import Any

from extraction_pipeline.common.lexicon import LEXICON
from extraction_pipeline.common.values.column_types import ColumnType, infer_type
from extraction_pipeline.extraction.paths import names
from extraction_pipeline.extraction.paths.keys import NO_KEY, choose_key, fallback_key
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

MAX_COLUMNS = 100
MAX_NESTED_COLUMNS = 20
MAX_GROUP_KEYS = 3  # the most keys of a group besides its list, such as id, name and slug


@dataclass(frozen=True)
class InferredTable:
    """Describe the table that was inferred from a page."""

    path: str  # to the records
    many: bool  # the page has a list of records, and not just one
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
        # It is one record if it is the whole document, or a single row that no path led to.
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
    """Give each column a type, and choose the key.

    `paths` has each column's path by its field's name, and `types` has the types already known.
    """
    fields: dict[str, Field] = {}
    columns: dict[str, list[Any]] = {}
    doubts = []
    for name, path in paths.items():
        kind = ColumnType(types[name]) if types and name in types else column_type(rows, path)
        is_list = list in map(type, rows.raw(path))
        field = Field.model_validate({"type": kind.name, "many": is_list})
        if field.datatype.is_numeric and (unit := rows.parser(field, path).unit):
            field = field.model_copy(update={"description": f"in {unit}"})
        # If the values are HTML, the path `body` becomes `text(body)`, which drops the markup.
        path = rows.as_text(path) if field.datatype.is_text else path
        # The source needs no `path` for a field whose name alone would find the same one.
        is_implied = path_by_name(rows.sample, name, field, nested=True) == path
        fields[name] = field if is_implied else field.model_copy(update={"path": path})
        columns[name] = rows.values(field, path)
        if kind.doubt:
            doubts.append(f"`{name}` is kept as text, because {kind.doubt}, and give it its type.")
    for name in [currency_column(name) for name in fields if fields[name].datatype.is_money]:
        fields.pop(name, None)  # every price field has this column already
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


def _main_records(page: Page) -> str | None:
    """Return the main list's path, or None if the document is one item, such as a product."""
    path = default_records_path(page)
    if not path or page.format not in ("json", "html"):
        return path
    document = page.document
    if not isinstance(document, dict):
        return _ungrouped(document, path)
    # An object with a name and an id, SKU or price is one item, whatever lists it has.
    is_named = any(names.is_called("name", key) for key in document)
    has_code = any(key_words(key) in ("id", "sku", "price") for key in document)
    return None if is_named and has_code else _ungrouped(document, path)


def _ungrouped(document: Any, path: str) -> str:
    """Return the path to the groups' items if each row is only a group, such as a category.

    For `[{"name": "Tea", "items": [...]}, ...]`, the records are the items and not the categories.

    A group has one list and at most MAX_GROUP_KEYS other keys. The list's key must need no quotes
    in a path. Its first item must have a name, and at least as many keys as the groups. A list such
    as `variants` or `images` describes its record, and so never counts.
    """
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
    """Return the paths to make columns of: the plain keys, and nested ones with values.

    `rows.shows(path)` says that some row has a value there.
    """
    plain = [path for path in rows.paths if len(names.steps_of(path)) < 2 and "[]" not in path]
    nested = [path for path in rows.paths if path not in plain and rows.sample.shows(path)]
    # Leave out an API's own keys, such as `_links`, and the tables of a PDF. Prefer the paths that
    # are in no list, and then the shortest.
    nested = [path for path in nested if not path.startswith(("_", "tables["))]
    nested.sort(key=lambda path: ("[]" in path, len(names.steps_of(path))))
    parents = {path.partition(".")[0].removesuffix("[]") for path in rows.paths if "." in path}
    chosen = {*nested[:MAX_NESTED_COLUMNS]}
    # An empty column is kept if it has a heading, since it may get values later.
    keeps_empty = (rows.is_table or rows.page.format == "json") and many
    headed = [p for p in plain if p not in parents and not re.fullmatch(r'"column \d+"', p)]
    chosen.update(p for p in plain if rows.shows(p) or (keeps_empty and p in headed))
    # Elasticsearch and GraphQL add these keys, which change with a row's place in the reply.
    chosen -= {"_score", "_index", "sort"} if "_source" in parents else set()
    chosen -= {"cursor"} if "node" in parents else set()
    # A Google Merchant feed has a `list_price` only during a sale, so keep it even if it is empty.
    if is_merchant_feed(rows.page):
        chosen = (chosen | {"list_price"}) - REDUNDANT_KEYS
    return [path for path in rows.paths if path in chosen][:MAX_COLUMNS]
