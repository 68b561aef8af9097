"""Fills a source's `fetch.body` in for one page."""

import json
import re
from typing import Any, NamedTuple
from urllib.parse import quote_plus

from extraction_pipeline.sources import expand_secrets
from extraction_pipeline.sources.secrets import SECRET

SLOT = re.compile(rf'{SECRET.pattern}|"\{{cursor\}}"|\{{(?:page|cursor)\}}')


class RequestBody(NamedTuple):
    """Hold the bytes to POST and their media type."""

    content: bytes
    media_type: str


def request_body(declared: Any, number: int, cursor: str | None) -> RequestBody | None:
    """Fill a page number, a cursor and secrets into a declared body, as JSON or a form."""
    if declared is None:
        return None
    if not isinstance(declared, str):
        text = json.dumps(_filled(declared, number, cursor))
    elif declared.lstrip().startswith(("{", "[")):
        text = _fill(declared, number, cursor, lambda value: json.dumps(value)[1:-1])
    else:
        form = _fill(declared, number, cursor, quote_plus)
        return RequestBody(form.encode(), "application/x-www-form-urlencoded")
    return RequestBody(text.encode(), "application/json")


def _filled(value: Any, number: int, cursor: str | None) -> Any:
    """Fill the placeholders in a JSON value. A value that is only a placeholder gets its type."""
    match value:
        case "{page}":
            return number
        case "{cursor}":
            return cursor
        case str():
            return _fill(value, number, cursor, str)
        case list():
            return [_filled(each, number, cursor) for each in value]
        case dict():
            return {key: _filled(each, number, cursor) for key, each in value.items()}
    return value


def _fill(text: str, number: int, cursor: str | None, escape: Any) -> str:
    """Fill placeholders in one pass, so that a cursor is never taken for a secret's name."""

    def value(slot: re.Match[str]) -> str:
        if slot[0] == '"{cursor}"':
            return json.dumps(cursor)
        known = {"{page}": str(number), "{cursor}": cursor or ""}
        return str(escape(known[slot[0]] if slot[0] in known else expand_secrets(slot[0])))

    return SLOT.sub(value, text)
