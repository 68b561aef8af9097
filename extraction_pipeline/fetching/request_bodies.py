"""Fills a source's `fetch.body` in for one page."""

import json
import re
from typing import Any, NamedTuple
from urllib.parse import quote_plus

from extraction_pipeline.sources import expand_secrets
from extraction_pipeline.sources.secrets import SECRET

SLOT = re.compile(rf'{SECRET.pattern}|"\{{cursor\}}"|\{{(?:page|cursor)\}}')


class RequestBody(NamedTuple):
    content: bytes
    media_type: str


def request_body(declared: Any, number: int, cursor: str | None) -> RequestBody | None:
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
    """A value that is only a slot gets the slot's type."""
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
    """In one pass, so that a site's cursor is never taken for the name of a secret."""

    def value(slot: re.Match[str]) -> str:
        if slot[0] == '"{cursor}"':
            return json.dumps(cursor)
        known = {"{page}": str(number), "{cursor}": cursor or ""}
        return str(escape(known[slot[0]] if slot[0] in known else expand_secrets(slot[0])))

    return SLOT.sub(value, text)
