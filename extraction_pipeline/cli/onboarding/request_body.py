"""Parse the body that `add --body` sends, and find its page number, offset or cursor.

For the body `{"q": "tea", "page": 1}`, `paged_body` gives `{"q": "tea", "page": "{page}"}`. A visit
fills in that placeholder to ask for each further page.
"""

import copy
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode

from extraction_pipeline.errors import UsageError
from extraction_pipeline.fetching.crawling.json_pagination import (
    CURSORS,
    OFFSETS,
    PAGES,
    cursor_parameter,
    normalize_key,
)
from extraction_pipeline.page import Page

_PAGE_KEYS = (*PAGES, "paged")
# The start of "query Items { … }" or "{ items … }". In JSON, a quote follows the brace.
_GRAPHQL = re.compile(r"query\b[^=]*[({]|\{\s*[A-Za-z_]")
_CURSOR_VARIABLE = re.compile(r"\b(?:after|cursor)\s*:\s*\$(\w+)")  # "after: $next"
_CURSOR_PARAMETERS = {normalize_key(name or key) for key, name in CURSORS.items()}
_CURSOR_KEYS = (_CURSOR_PARAMETERS - {"offset"}) | {"startcursor"}


def parse_body(typed: str) -> Any:
    """Turn JSON, a GraphQL query or a form into a `fetch.body`. `@name` reads a file."""
    if typed.startswith("@"):
        try:
            typed = Path(typed[1:]).expanduser().read_text(encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise UsageError(f"--body {typed}: cannot read that file. {error}") from None
    text = typed.strip()
    if _GRAPHQL.match(text):
        return {"query": text}
    if not text.startswith(("{", "[")):
        return text
    try:
        # A bare {page} or {cursor} is not valid JSON until it is quoted.
        return json.loads(re.sub(r"(?<=:)\s*(\{(?:page|cursor)\})(?=\s*[,}])", r'"\1"', text))
    except json.JSONDecodeError as error:
        raise UsageError(f"--body is not valid JSON: {error}.") from None


def paged_body(body: Any, reply: Page, rows: int) -> tuple[Any, dict[str, int]]:
    """Return the body with {page} or {cursor} in it, and the keys that `paginate` then needs."""
    if re.search(r"\{(?:page|cursor)\}", str(body)):
        return body, {}
    if isinstance(body, str):
        pairs = parse_qsl(body, keep_blank_values=True)
        form = dict(pairs)
        if len(form) < len(pairs):  # a dict would lose the values of a repeated name
            return body, {}
        paged, paginate = paged_body(form, reply, rows)
        return body if paged == form else urlencode(paged, safe="${}"), paginate
    if not isinstance(body, dict):
        return body, {}
    body = copy.deepcopy(body)
    if variable := _CURSOR_VARIABLE.search(str(body.get("query"))):
        body["variables"] = (body.get("variables") or {}) | {variable[1]: "{cursor}"}
        return body, {}
    for holder, key in _entries(body):
        name, value = normalize_key(key), holder[key]
        if name in _CURSOR_KEYS and not value:
            holder[key] = "{cursor}"
            return body, {}
        if name in (*_PAGE_KEYS, *OFFSETS, "from") and str(value) in ("0", "1"):
            holder[key] = "{page}"
            paginate = {"first": int(value)}
            if name not in _PAGE_KEYS:  # an offset counts rows, not pages
                paginate["step"] = max(rows, 1)
            return body, paginate
    if reply.format == "json" and "query" not in body and (parameter := cursor_parameter(reply)):
        body[parameter] = "{cursor}"
    return body, {}


def _entries(value: Any) -> Iterator[tuple[dict[str, Any], str]]:
    """Yield each key of a nested mapping, with the mapping that holds it."""
    for key, inner in value.items() if isinstance(value, dict) else ():
        yield value, key
        yield from _entries(inner)
