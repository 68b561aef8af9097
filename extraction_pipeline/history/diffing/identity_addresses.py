"""Decide whether two addresses, or the records under them, are the same item."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from urllib.parse import urlsplit

from extraction_pipeline.common.records_records import Values
from extraction_pipeline.common.values import fold, same_currency
from extraction_pipeline.common.values.urls import names_variant, parameters_of, without_parameters
from extraction_pipeline.history.layout import TableLayout

MOST_CHANGING = 20  # parameters that are tried, the commonest first
_NAMES_ITEM = re.compile(r"p|p?id|(?:products?|item|job|article)_?id", re.IGNORECASE)
# As a parameter or as a column, it tells how an item was reached and not what it is.
_NAMES_ROUTE = re.compile(
    r"c?path|cid|(?:id_)?(?:sub_?)?cat(?:egory|egories)?(?:_?id)?|collection|breadcrumbs?|from",
    re.IGNORECASE,
)


def changing_parameters(
    pairs: Iterable[tuple[str, str]], *tables: Collection[tuple[str, Hashable]]
) -> set[str]:
    """Return the URL parameters that change for one item and tell no two items apart.

    `pairs` has each item's old and new address.

    Each of `tables` has the address and the rest of the key of all records at one time.
    """
    differing = Counter(
        name
        for old, new in pairs
        for name in dict(sorted(parameters_of(old) ^ parameters_of(new)))
        if not (_NAMES_ITEM.fullmatch(name) or names_variant(name))
    )
    found: set[str] = set()
    for name, _ in differing.most_common(MOST_CHANGING):
        trial = found | {name}
        if all(
            len({(without_parameters(url, trial), rest) for url, rest in table}) == len(set(table))
            for table in tables
        ):
            found = trial
    return found


def product_identifiers(
    layout: TableLayout, values: Values, address: str, canonical: str = ""
) -> list[Hashable]:
    """Return the identifiers that one product's records on a site share, under any address."""
    parts = urlsplit(address)
    name = fold(str(values.get(layout.name_column or "") or ""))
    parameters = parameters_of(address)
    variant = frozenset(each for each in parameters if names_variant(each[0]))
    marks: list[Hashable] = [("canonical", canonical)] if canonical else []
    marks += [(code, str(values[code])) for code in layout.code_columns if values.get(code)]
    slug, own = item_part(address)
    is_telling = own or any(word.isdigit() or word in name for word in re.findall(r"[^\W_]+", slug))
    if name and is_telling and "price" in layout.columns:
        marks.append(("slug", slug, own, parts.fragment))
    site = parts.netloc.removeprefix("www.")
    return [(site, name, variant, key_beside_address(layout, values), mark) for mark in marks]


def have_different_ids(one: str, other: str) -> bool:
    """Return True for `?id=4` and `?id=9`, which the site keeps as two items, however alike."""
    ours, theirs = dict(parameters_of(one)), dict(parameters_of(other))
    shared = (name for name in ours.keys() & theirs.keys() if _NAMES_ITEM.fullmatch(name))
    return any(ours[name] != theirs[name] for name in shared)


def item_part(address: str) -> tuple[str, frozenset[tuple[str, str]]]:
    """Return an address's last path segment and its parameters, except category parameters."""
    slug = urlsplit(address).path.rstrip("/").rpartition("/")[2].lower()
    own = (each for each in parameters_of(address) if not _NAMES_ROUTE.fullmatch(each[0]))
    return slug, frozenset(own)


def key_beside_address(layout: TableLayout, values: Values) -> Hashable:
    """Return the normalized values of a record's key fields, other than its link."""
    return identity_of(layout, values, [name for name in layout.key if name != layout.link_column])


def identity_of(layout: TableLayout, values: Values, names: Sequence[str]) -> tuple[str, ...]:
    """Return the normalized values of these columns, or () if none has a value."""
    parts = []
    for name in names:
        value = values.get(name) if name in layout.columns else None
        parts.append("" if value is None else str(layout.columns[name].datatype.identity(value)))
    return tuple(parts) if any(parts) else ()


def differing_columns(layout: TableLayout, one: Values, other: Values) -> list[str]:
    """Return the columns in which two records have different values, except link and category."""
    differing = []
    for name, column in layout.declared.items():
        if name == layout.link_column or _NAMES_ROUTE.fullmatch(name):
            continue
        a, b = one.get(name), other.get(name)
        if a is None or b is None or column.datatype.identity(a) == column.datatype.identity(b):
            continue
        is_currency = column.field != name
        if not (is_currency and same_currency(a, b)):
            differing.append(name)
    return differing
