"""Decide whether two addresses, or the records under them, are the same item.

`/kettles/steel` and `/sale/steel` may be one product, while `/p?id=4` and `/p?id=9` are two.
`matching.py` uses these rules to find a stored record under a new address, and
`visits/checks/duplicates.py` uses them to merge the copies of a product within one visit.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from urllib.parse import urlsplit

from extraction_pipeline.common.records import Record, Values
from extraction_pipeline.common.values import fold, same_currency
from extraction_pipeline.common.values.urls import names_variant, parameters_of, without_parameters
from extraction_pipeline.history.layout import TableLayout

# Trying a parameter takes a pass over the table, so only this many of the commonest are tried.
MOST_TRIED = 20
# URL parameters that identify an item: "p", "id", "pid", "product_id", "jobId".
_ITEM_ID_PARAMETER = re.compile(r"p|p?id|(?:products?|item|job|article)_?id", re.IGNORECASE)
# Columns that say where an item was found, not what it is: "category", "sub_category_id".
_CATEGORY_COLUMN = re.compile(
    r"(?:sub_?)?cat(?:egory|egories)?(?:_?id)?|collection|breadcrumbs?", re.IGNORECASE
)


def changing_parameters(
    pairs: Iterable[tuple[str, str]], *tables: Collection[tuple[str, Hashable]]
) -> set[str]:
    """Return the URL parameters that change for one item and tell no two items apart.

    `pairs` has each item's old and new address. Each of `tables` has the address and the rest of
    the key of all records at one time. If `/job?no=1&t=a` became `/job?no=1&t=b`, and the addresses
    stay distinct without `t`, the result is {"t"}.
    """
    differing = Counter(
        name
        for old, new in pairs
        # `dict` counts a name once, though it is there with its old and its new value.
        for name in dict(sorted(parameters_of(old) ^ parameters_of(new)))
        if not _names_item(name)
    )
    found: set[str] = set()
    for name, _ in differing.most_common(MOST_TRIED):
        trial = found | {name}
        if all(
            len({(without_parameters(url, trial), rest) for url, rest in table}) == len(set(table))
            for table in tables
        ):
            found = trial
    return found


def category_parameters(layout: TableLayout, records: Iterable[Record]) -> set[str]:
    """Return the parameters of a list's links that only say which list an item was found in.

    On the page "Kettles" all links have `shelf=1`, and on "Sale" all have `shelf=2`. Such a
    parameter has one value on each page, and most items have only one of its values. A parameter
    that chooses a store or a currency fails the second test, since most items appear under each of
    its values.
    """
    on_page = defaultdict[str, defaultdict[str, list[str]]](lambda: defaultdict(list))
    of_item = defaultdict[str, defaultdict[Hashable, set[str]]](lambda: defaultdict(set))
    for record in records:
        item = identity_of(layout, record.values, [layout.name_column or ""])
        for name, value in parameters_of(layout.address_of(record)):
            on_page[name][record.url].append(value)
            of_item[name][item].add(value)

    def follows_page(name: str) -> bool:
        pages = on_page[name].values()
        has_list = any(len(values) > 1 for values in pages)
        return has_list and all(len(set(values)) == 1 for values in pages)

    def divides_items(name: str) -> bool:
        items = of_item[name].values()
        return sum(len(values) == 1 for values in items) > len(items) / 2

    candidates = (name for name in on_page if not _names_item(name))
    return {name for name in candidates if follows_page(name) and divides_items(name)}


def product_identifiers(
    layout: TableLayout, record: Record, canonical: str = "", ignored: Collection[str] = ()
) -> list[Hashable]:
    """Return identifiers for a record. Two records that share one may be the same product.

    Each has the host, the name and the variant, and one of these: the `canonical` address, a code
    such as a GTIN, or the end of the address without the `ignored` parameters.
    """
    values, address = record.values, layout.address_of(record)
    parts = urlsplit(address)
    name = fold(str(values.get(layout.name_column or "") or ""))
    variant = frozenset(pair for pair in parameters_of(address) if names_variant(pair[0]))
    proofs: list[Hashable] = [("canonical", canonical)] if canonical else []
    proofs += [(code, str(values[code])) for code in layout.code_columns if values.get(code)]
    slug, parameters = item_part(address, ignored)
    # The end counts only if it has parameters, a number or a word of the name. One such as
    # "index.html" says nothing.
    slug_words = re.findall(r"[^\W_]+", slug)
    is_specific = parameters or any(word.isdigit() or word in name for word in slug_words)
    # Only a table of products, which is one with a `price`, is matched by the address's end.
    if name and is_specific and "price" in layout.columns:
        proofs.append(("slug", slug, parameters, parts.fragment))
    host = parts.netloc.removeprefix("www.")
    return [(host, name, variant, key_beside_address(layout, values), proof) for proof in proofs]


def have_different_ids(one: str, other: str) -> bool:
    """Return True for `?id=4` and `?id=9`, which the site keeps as two items, however alike."""
    ours, theirs = dict(parameters_of(one)), dict(parameters_of(other))
    shared = (name for name in ours.keys() & theirs.keys() if _ITEM_ID_PARAMETER.fullmatch(name))
    return any(ours[name] != theirs[name] for name in shared)


def item_part(url: str, ignored: Collection[str] = ()) -> tuple[str, frozenset[tuple[str, str]]]:
    """Return an address's last path segment and its parameters, except the `ignored` ones."""
    slug = urlsplit(url).path.rstrip("/").rpartition("/")[2].lower()
    return slug, frozenset(pair for pair in parameters_of(url) if pair[0] not in ignored)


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
        ours, theirs = one.get(name), other.get(name)
        says_where = name == layout.link_column or _CATEGORY_COLUMN.fullmatch(name)
        if ours is None or theirs is None or says_where:
            continue
        if column.datatype.identity(ours) == column.datatype.identity(theirs):
            continue
        # A currency column belongs to its price's field, as `price_currency` does to `price`.
        is_currency = column.field != name
        if not (is_currency and same_currency(ours, theirs)):
            differing.append(name)
    return differing


def _names_item(parameter: str) -> bool:
    return bool(_ITEM_ID_PARAMETER.fullmatch(parameter)) or names_variant(parameter)
