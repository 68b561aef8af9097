"""Choose the fields that identify a table's rows, which `add` writes as the source's `key`.

A good key is unique, and stays with its row when the table changes. For the columns Rank, Town and
Population, all three may be unique today, but only Town still names the same row tomorrow.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from typing import Any

from extraction_pipeline.common.lexicon import LEXICON
from extraction_pipeline.common.records import Values
from extraction_pipeline.common.values.text import is_opaque_code
from extraction_pipeline.extraction.paths import names
from extraction_pipeline.page.formats import key_words
from extraction_pipeline.sources import Field

MAX_KEY_PARTS = 3
KEY_CANDIDATES = 8  # the first columns, among which a key of several parts is looked for
MAX_KEY_LENGTH = 120  # on average; a longer text is prose, which gets edited
KEY_SAMPLE_ROWS = 200
# The usual names of key columns, each group with its best name first.
CODES = ("id", "rowid", "uuid", "guid", "pk", "key", "sku", "gtin")
ADDRESSES = ("url", "slug")
LABELS = ("name", "title")  # only the usual names; `_is_label` accepts many other columns

# "12 min", "4.5/5", "1:02:33", "3rd" and "$5-$10", but not the code "24-100" or "1A".
_MEASUREMENT = re.compile(
    r"[#=~<>]?[-+]?\d[\d.,]*(?: [^\W\d]+\.?(?: ago)?|%|st|nd|rd|th|\.|=| ?/ ?(?:5|10|100))"
    r"|\d+(?::\d\d)+(?:\.\d+)?|[#=]\d+|.*[$€£¥].*|[-+]?\d{1,3}[.,]\d{3}"
)


NO_KEY = (
    "No column names the rows, so the key is all of their values, and a row that changes will "
    "show as removed and added. Set `key` if you know better."
)


def choose_key(columns: Mapping[str, list[Any]], fields: Mapping[str, Field]) -> list[str]:
    """Return the fields that tell the rows apart and are the least likely to change.

    `columns` has each field's values, row by row. The result is empty if only positions and
    measurements tell the rows apart.
    """
    filled = {name: values for name, values in columns.items() if None not in values}

    def is_unique(key: tuple[str, ...], rows: int | None = None) -> bool:
        parts = [[_identity(fields[name], each) for each in filled[name][:rows]] for name in key]
        return len(set(zip(*parts, strict=True))) == len(parts[0])

    for key in _candidates(filled, fields):
        if is_unique(key, KEY_SAMPLE_ROWS) and is_unique(key):
            return list(key)
    return []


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

    `first` has the columns of the first fetch, and `again` the records of the second.

    The rows of the two fetches are matched by the best key among the other columns.
    """
    others = {name: first[name] for name in fields if name in first and name not in key}
    if not (set(key) <= first.keys() and (other := choose_key(others, fields))):
        return key

    def values_of(row: Mapping[str, Any], names: list[str]) -> list[Any]:
        return [row.get(name) for name in names]

    # By each row's `other` key, the id that the row has in the second fetch.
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
    """Yield the possible keys, the best first.

    A *label* is a column that says which row this is, such as a town, and does not measure it.

    The order is: an id that ends its row's address; a column named as a code, an address or a
    title; up to three labels without dates; any other id; labels with dates; and more labels.
    """
    usable = [name for name, values in columns.items() if not _is_position(name, values)]

    def called(concepts: tuple[str, ...]) -> list[str]:
        return [n for each in concepts for n in usable if n == each or names.is_called(each, n)]

    ids = [name for name in columns if names.is_identifier(name) and not _is_rank(name)]
    # A site does not renumber an id that is part of each row's own address.
    links = [columns[name] for name in columns if fields[name].datatype.is_address]
    yield from (
        (name,) for name in ids if any(_links_end_with_ids(columns[name], each) for each in links)
    )
    labels = [name for name in usable if _is_label(name, fields[name], columns[name])]
    own_code = [name for name in labels[:1] if _is_code(name)]  # the first label, if it is a code
    # Try consecutive numbers last, since they may have been assigned for this export alone.
    codes = [*called(CODES), *own_code, *called(ADDRESSES)]
    codes.sort(key=lambda name: _has_no_gaps(columns[name]))
    yield from ((name,) for name in (*codes, *called(LABELS)))
    # A date may differ in every row by chance, and say when the row was last changed.
    # So dates come late, except one in the first usable column.
    is_dated = {name: fields[name].datatype.is_temporal and name != usable[0] for name in labels}
    yield from _combinations([name for name in labels if not is_dated[name]])
    # An id that counts the rows may be renumbered, but it is still a better key than a date.
    yield from ((name,) for name in ids)
    yield from _combinations(labels)
    # Last come the keys of more than MAX_KEY_PARTS parts, made of the first labels.
    yield from (tuple(labels[:size]) for size in range(MAX_KEY_PARTS + 1, len(labels) + 1))


def _combinations(labels: list[str]) -> Iterator[tuple[str, ...]]:
    for size in range(1, MAX_KEY_PARTS + 1):
        yield from combinations(labels[:KEY_CANDIDATES], size)


def _links_end_with_ids(ids: list[Any], links: list[Any]) -> bool:
    """Return True if each row's address ends in its id, as "/item/17" or "?id=17" does."""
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
    """Return True if a name is that of an id or of any other code, not only one of `CODES`."""
    return names.is_identifier(name) or bool(LEXICON["key_code"].search(key_words(name)))


def _is_rank(name: str) -> bool:
    return names.is_called("rank", name)


def _is_position(name: str, values: list[Any]) -> bool:
    """Return True for a rank, and for any column that counts the rows from the first."""
    texts = [str(value).strip("#=.") for value in values[:KEY_SAMPLE_ROWS]]
    if not all(map(str.isdecimal, texts)):
        return False
    # The rows may be numbered 0, 1, 2 or 1, 2, 3.
    numberings = ([str(number) for number in range(first, first + len(texts))] for first in (0, 1))
    return _is_rank(name) or (len(texts) > 1 and texts in numberings)


def _has_no_gaps(values: list[Any]) -> bool:
    """Return True for consecutive whole numbers, such as 501, 502, 503."""
    first = values[0]
    return type(first) is int and len(values) > 2 and values == [*range(first, first + len(values))]


def _identity(field: Field, value: Any) -> str:
    """Return the text by which keys are compared. It ignores case, except in codes like `aB3x`."""
    is_exact = isinstance(value, str) and is_opaque_code(value)
    return str(value if is_exact else field.datatype.identity(value))
