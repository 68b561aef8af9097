"""Query a page's data with JMESPath, and list the paths that the data offers.

A source's `path` keys are JMESPath expressions. For `{"items": [{"offer": {"price": 5}}]}`,
`main_list` gives "items", `key_paths` of those rows gives ["offer.price"], and `search` gives 5.
"""

import json
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import Any

import jmespath
from jmespath import functions
from jmespath.exceptions import JMESPathError, JMESPathTypeError
from selectolax.lexbor import LexborHTMLParser

from extraction_pipeline.common.lexicon import LEXICON
from extraction_pipeline.common.values import clean_text
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.page.dom.raw_html import check_nesting
from extraction_pipeline.page.parsed_page import ParsedPage

MAX_DEPTH = 8
MAX_PATHS = 2_000
MAX_MINOR_DIGITS = 18
WHOLE = "@"  # JMESPath for the whole document

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")  # the boundary inside "unitPrice"
_BLOCK_TAG = re.compile(r"<(?=/?(?:p|br|div|li|h[1-6]|t[dhr]|blockquote|pre)\b)", re.IGNORECASE)


def markup_text(markup: str) -> str:
    """Return the plain text of an HTML fragment."""
    if "<" not in markup and "&" not in markup:
        return clean_text(markup)
    html = _BLOCK_TAG.sub(" <", markup).encode(errors="replace")
    check_nesting(html, "")
    tree = LexborHTMLParser(html)
    tree.strip_tags(["script", "style"])
    return clean_text(tree.body.text() if tree.body else "")


def key_words(*steps: str) -> str:
    """Spell keys as lower-case words, so that `unitPrice` and `unit_price` are "unit price"."""
    return " ".join(re.findall(r"[^\W_]+", _HUMP.sub(" ", " ".join(steps)).lower()))


def _keyed(objects: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key} | each for key, each in objects.items() if isinstance(each, dict)]


class _Functions(functions.Functions):
    """Add three functions to JMESPath.

    `keyed` turns `{"a": {"x": 1}}` into `[{"key": "a", "x": 1}]`. `text` gives the plain text of
    HTML. `minor_units` turns the amount 350 with 2 digits into 3.50.
    """

    @functions.signature({"types": ["object"]})
    def _func_keyed(self, objects: dict[str, Any]) -> list[dict[str, Any]]:
        return _keyed(objects)

    @functions.signature({"types": ["string"]})
    def _func_text(self, markup: str) -> str:
        return markup_text(markup)

    @functions.signature({"types": ["string", "number"]}, {"types": ["number"]})
    def _func_minor_units(self, amount: str | float, digits: float) -> Decimal | None:
        try:
            return Decimal(str(amount)).scaleb(-min(abs(int(digits)), MAX_MINOR_DIGITS))
        except InvalidOperation:
            return None


_OPTIONS = jmespath.Options(custom_functions=_Functions())
_compiled = lru_cache(maxsize=4096)(jmespath.compile)


def search(path: str, data: Any) -> Any:
    """Evaluate a JMESPath. Return None if the data has nothing there, or has the wrong type."""
    if isinstance(data, dict) and path in data and _IDENTIFIER.fullmatch(path):
        return data[path]  # the usual case, at a tenth of the cost
    try:
        return _compiled(path).search(data, _OPTIONS)
    except (JMESPathTypeError, TypeError):
        return None
    except JMESPathError as error:
        raise PipelineError(f"the path `{path}` cannot be used: {error}") from None


def rows_at_path(page: ParsedPage, path: str | None) -> list[Any] | None:
    """Return the records at a path or in the page's main list, or None if the list is missing."""
    document = page.document
    if not (path := path or main_list(document)):
        return None
    found = search(path, document)
    if not isinstance(found, list):
        return [found] if isinstance(found, dict) and found else None
    if not found and not _is_really_empty(path, document):
        return None
    # Database APIs send each row as an array, and the column names once under "columns".
    parent = path.rpartition(".")[0]
    names = search(joined_path(parent, "columns"), document) if _is_plain(path) else None
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return [
            dict(zip(names, row, strict=True))
            if isinstance(row, list) and len(row) == len(names)
            else row
            for row in found
        ]
    return [row for row in found if row is not None]


def key_paths(rows: Iterable[Any]) -> list[str]:
    """Return the path to each value that some row has, null or not, in the data's order."""
    found: dict[str, None] = {}
    for row in rows:
        found.update(dict.fromkeys(path or WHOLE for path in _leaves(row, "", 0)))
        if len(found) > MAX_PATHS:
            break
    return list(found)


def keys_of(path: str) -> list[str]:
    """Return the keys that a path names, in order."""
    return list(_keys_in(_compiled(path).parsed))


def list_paths(document: Any) -> dict[str, list[Any]]:
    """Return each outermost list, or object of similar objects, by its path."""
    return dict(_lists(document, "", 0))


def main_list(document: Any) -> str | None:
    """Return the path to the list of records that holds the most values.

    A side list, such as `facets` or `links`, is chosen only if there is no other kind. An empty
    list is chosen only if it is the one candidate.
    """
    lists = list_paths(document)
    # A list inside the document must consist of rows. A document that is itself a list always
    # counts, even if it holds plain values. The size is the rows times the first row's values.
    sizes = {
        path: len(rows) * len(key_paths(rows[:1]))
        for path, rows in lists.items()
        if path == WHOLE or all(map(_is_row, rows))
    }
    sizes = {path: size for path, size in sizes.items() if not _is_side_list(path)} or sizes
    best = max(sizes, key=sizes.__getitem__, default=None)
    return best if best and (sizes[best] or len(sizes) == 1) else None


def _is_side_list(path: str) -> bool:
    return any(LEXICON["key_side_list"].fullmatch(key_words(key)) for key in keys_of(path))


def _is_row(value: Any) -> bool:
    """Return True for an object or a list of cells. A list of objects is a table of its own."""
    if isinstance(value, list):
        return not any(isinstance(cell, dict) for cell in value[:1])
    return isinstance(value, dict)


def _lists(value: Any, path: str, depth: int) -> Iterator[tuple[str, list[Any]]]:
    if isinstance(value, list):
        # Some APIs send a pair: facts about the page, and then its records.
        is_pair = list(map(type, value[:3])) == [dict, list]
        yield (f"{path}[1]", value[1]) if is_pair else (path or WHOLE, value)
    elif isinstance(value, dict) and depth < MAX_DEPTH:
        shapes = {tuple(each) if isinstance(each, dict) else () for each in value.values()}
        # Three or more objects with the same two or more keys are records, keyed by their id.
        if len(value) > 2 and len(shapes) == 1 and len(shapes.pop()) > 1:
            yield f"keyed({path or WHOLE})", _keyed(value)
            return
        for key, inner in value.items():
            yield from _lists(inner, joined_path(path, key), depth + 1)


def _leaves(value: Any, path: str, depth: int) -> Iterator[str]:
    """Yield the path to each plain value inside a value.

    A row that is itself a list gives "[0]", "[1]" and so on. An inner list of objects gives paths
    such as "offers[].price", by the keys of its first object.
    """
    if depth > MAX_DEPTH:
        return
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from _leaves(inner, joined_path(path, key), depth + 1)
    elif isinstance(value, list) and not path:
        for index, inner in enumerate(value[:MAX_PATHS]):
            yield from _leaves(inner, f"[{index}]", depth + 1)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        yield from _leaves(value[0], f"{path}[]", depth + 1)
    else:
        yield path


@lru_cache(maxsize=4096)
def joined_path(path: str, key: str) -> str:
    """Append a key to a JMESPath, quoting it if needed."""
    step = key if _IDENTIFIER.fullmatch(key) else json.dumps(key, ensure_ascii=False)
    return f"{path}.{step}" if path else step


def _is_plain(path: str) -> bool:
    """Return True for a path of bare keys, such as "data.items"."""
    return all(map(_IDENTIFIER.fullmatch, path.split(".")))


def _is_really_empty(path: str, document: Any) -> bool:
    """Return True if an empty result means an empty list, and not a renamed key.

    A path such as "data[].items[]" gives [] in both cases. It is trusted if the list before its
    first bracket is empty, or if each of its keys occurs somewhere in the document.
    """
    outer = path.partition("[")[0] or WHOLE
    if outer == path or ((outer == WHOLE or _is_plain(outer)) and search(outer, document) == []):
        return True
    spelt = json.dumps(document, default=str)
    return all(f"{json.dumps(key)}:" in spelt for key in keys_of(path))


def _keys_in(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if node["type"] == "field":
            yield node["value"]
        for child in node["children"]:
            yield from _keys_in(child)
