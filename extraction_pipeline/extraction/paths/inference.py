"""The table that a page's data holds, with no schema given."""

import re
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from extraction_pipeline.extraction.paths import names
from extraction_pipeline.extraction.paths.matching import path_by_name
from extraction_pipeline.extraction.paths.rows import Rows, is_filled, is_gap
from extraction_pipeline.lexicon import LEXICON
from extraction_pipeline.page import Page
from extraction_pipeline.page.formats import WHOLE, main_list, rows_of, search, words_of
from extraction_pipeline.sources import Field, currency_column
from extraction_pipeline.sources.fields import TypeName

MAX_COLUMNS = 100
MAX_NESTED_COLUMNS = 20
MAX_KEY_PARTS = 3
KEY_CANDIDATES = 8  # the first columns, among which a key of several parts is looked for
MAX_GROUP_KEYS = 3  # beside its list, as a category has an id, a name and a slug
CODES = ("id", "rowid", "uuid", "guid", "pk", "key", "sku", "gtin")
LABELS = ("url", "slug", "name", "title")

_DAY = (
    r"\d{4}[-/]\d\d[-/]\d\d|\d\d?[./]\d\d?[./]\d{4}"
    r"|\d\d?\.?[ -][^\W\d]{3,}\.?[ -]\d{4}|[^\W\d]{3,}\.? \d\d?, \d{4}"
)
_SPELLINGS: dict[TypeName, re.Pattern[str]] = {
    "url": re.compile(r"https?://\S+"),
    "date": re.compile(_DAY),
    "datetime": re.compile(rf"(?:{_DAY})[T ]\d\d?:\d\d.*"),
    "boolean": re.compile("true|false|yes|no", re.IGNORECASE),
    "integer": re.compile(r"0|-?[1-9]\d{0,17}"),
    "number": re.compile(r"-?(?:0|[1-9]\d{0,2}(?:[., ]\d{3})+|[1-9]\d{0,14})(?:[.,]\d+)?"),
}
_MONEY_WORDS = re.compile(r"\b(?:price|cost|salary|fee|rent)$")


@dataclass(frozen=True)
class InferredTable:
    path: str  # to the records
    many: bool
    fields: dict[str, Field]  # with a `path` only where the name would not find it
    key: list[str]
    filled: list[str]  # the fields that every row has one value for


def infer_table(page: Page, path: str | None = None) -> InferredTable | None:
    """Raises PipelineError if the page is cut off."""
    document = page.document
    path = path or (document.get("rows") and "rows" if page.format == "pdf" else _records(page))
    found = rows_of(page, path or WHOLE)
    if not found:
        return None
    rows = Rows(page, found)
    many = found != [document] and (len(found) > 1 or path is not None)
    fields: dict[str, Field] = {}
    columns: dict[str, list[Any]] = {}
    for each in _column_paths(rows, many):
        field, name = _field(rows.sample, each), _free_name(each, fields)
        each = rows.as_text(each) if field.datatype.is_text else each
        is_implied = path_by_name(rows.sample, name, field, nested=True) == each
        fields[name] = field if is_implied else field.model_copy(update={"path": each})
        columns[name] = rows.values(field, each)
    for name in [currency_column(name) for name in fields if fields[name].datatype.is_money]:
        fields.pop(name, None)  # the price brings this column
    scalars = {name: columns[name] for name, field in fields.items() if not field.many}
    if not scalars:
        return None
    filled = [name for name, values in scalars.items() if None not in values]
    return InferredTable(
        path or WHOLE, many, fields, choose_key(scalars, fields) if many else [], filled
    )


def _records(page: Page) -> str | None:
    """The main list, unless the document is one thing and the list merely its images or tags."""
    document, path = page.document, main_list(page.document)
    if not (path and isinstance(document, dict)):
        return path and _ungrouped(document, path)
    is_named = any(names.is_called("name", key) for key in document)
    has_code = any(words_of(key) in ("id", "sku", "price") for key in document)
    return None if is_named and has_code else _ungrouped(document, path)


def _ungrouped(document: Any, path: str) -> str:
    """Where each row is a bare group, such as a category, the named things in the groups."""
    groups = [row for row in search(path, document) or () if isinstance(row, dict)]
    keys = {key: None for group in groups for key in group}
    lists = [key for key in keys if any(isinstance(group.get(key), list) for group in groups)]
    if len(lists) != 1 or len(keys) > MAX_GROUP_KEYS + 1 or not lists[0].isascii():
        return path
    inner = f"{path.removeprefix(WHOLE)}[].{lists[0]}[]" if lists[0].isidentifier() else path
    first = next(iter(search(inner, document) or ()), None)
    is_named = isinstance(first, dict) and any(names.is_called("name", key) for key in first)
    is_part = LEXICON["key_parts"].fullmatch(words_of(lists[0]))
    return inner if first and is_named and len(first) >= len(keys) and not is_part else path


def _column_paths(rows: Rows, many: bool) -> list[str]:
    """All the plain keys, and the nested ones that have values, shallow ones first."""
    plain = [path for path in rows.paths if len(names.steps_of(path)) < 2 and "[]" not in path]
    nested = [path for path in rows.paths if path not in plain and rows.sample.shows(path)]
    nested = [path for path in nested if not path.startswith(("_", "tables"))]
    nested.sort(key=lambda path: ("[]" in path, len(names.steps_of(path))))
    parents = {path.partition(".")[0].removesuffix("[]") for path in rows.paths if "." in path}
    chosen = {*nested[:MAX_NESTED_COLUMNS]}
    # An empty column of a table is still one of its columns.
    keeps_empty = rows.page.format in ("csv", "json") and many
    headed = [p for p in plain if p not in parents and not re.fullmatch(r'"column \d+"', p)]
    chosen.update(p for p in plain if rows.shows(p) or (keeps_empty and p in headed))
    # These belong to the request, and change with a row's place in the reply.
    chosen -= {"_score", "_index", "sort"} if "_source" in parents else set()
    chosen -= {"cursor"} if "node" in parents else set()
    return [path for path in rows.paths if path in chosen][:MAX_COLUMNS]


def _free_name(path: str, fields: dict[str, Field]) -> str:
    base = names.name_of(path).replace(" ", "_") or "value" + "".join(re.findall(r"\d+", path))
    name, number = base, 1
    while name in fields:
        number += 1
        name = f"{base}_{number}"
    return name


def _field(rows: Rows, path: str) -> Field:
    raw = [value for value in rows.raw(path) if is_filled(value)]
    many = any(isinstance(value, list) for value in raw)
    values = [each for value in raw for each in (value if isinstance(value, list) else [value])]
    for kind in _likely_types(rows, path, [v for v in values if is_filled(v) and not is_gap(v)]):
        field = Field(type=kind, many=many)
        # A column of prices may have a few "on request" in it.
        if rows.fits(field, path) if kind == "price" else not rows.column("value", field, path)[1]:
            return field
    return Field(many=many)


def _likely_types(rows: Rows, path: str, values: list[Any]) -> list[TypeName]:
    if not values:
        return []
    name, texts = names.name_of(path), [str(value).strip() for value in values]
    kinds = [kind for kind, form in _SPELLINGS.items() if all(map(form.fullmatch, texts))]
    is_quoted = rows.page.format != "csv" and rows.page.format != "pdf" and str in map(type, values)
    if LEXICON["key_code"].search(name) or (is_quoted and "integer" in kinds):
        kinds = [kind for kind in kinds if kind not in ("integer", "number")]
    is_money = names.is_called("price", path) or names.is_former_price(path)
    found = rows.sample.column("value", Field(type="price"), path)[0] if not kinds else []
    has_signs = bool(found) and all(
        each.get(currency_column("value")) and len(str(raw).split()) < 4
        for each, raw in zip(found, rows.sample.raw(path), strict=True)
        if is_filled(raw) and not is_gap(raw)
    )
    if is_money or _MONEY_WORDS.search(name) or (has_signs and not rows.names_currency):
        kinds.insert(0, "price")
    if names.is_called("in_stock", path):
        kinds.append("boolean")
    if names.is_called("url", path) and all(text.startswith(("/", "http")) for text in texts):
        kinds.append("url")
    return kinds


def has_field_called(name: str, fields: dict[str, Field]) -> bool:
    return any(each == name or names.is_called(name, each) for each in fields)


def choose_key(columns: dict[str, list[Any]], fields: dict[str, Field]) -> list[str]:
    """What tells the rows apart, and is the least likely to change."""

    def is_unique(*chosen: str) -> bool:
        parts = [[str(fields[n].datatype.identity(v)) for v in columns[n]] for n in chosen]
        return len(set(zip(*parts, strict=True))) == len(parts[0])

    filled = [name for name, values in columns.items() if None not in values]

    def called(words: tuple[str, ...]) -> list[str]:
        return [n for word in words for n in filled if n == word or names.is_called(word, n)]

    own_code = [
        n for n in filled[:1] if n.endswith("_id") or LEXICON["key_code"].search(words_of(n))
    ]
    usual = [*called(CODES), *own_code, *called(LABELS)]
    ranks = [n for n in filled if fields[n].datatype.is_numeric and names.is_called("rank", n)]
    steady = [n for n in filled if not (fields[n].datatype.is_fractional or n in ranks)]
    steady = [n for n in steady if not (fields[n].datatype.is_money or fields[n].datatype.is_flag)]
    # A count may differ in every row by chance, so only a year or the first column may be a number.
    numbers = [*filled[:1], *called(("period",))]
    labels = [n for n in steady if n in numbers or not fields[n].datatype.is_numeric]
    options: list[tuple[str, ...]] = [(name,) for name in (*usual, *labels[:1])]
    for size in range(1, MAX_KEY_PARTS + 1):
        options += combinations(labels[:KEY_CANDIDATES], size)
    options += [tuple(steady[:size]) for size in range(2, len(steady) + 1)]
    return list(next((option for option in options if is_unique(*option)), filled or list(columns)))
