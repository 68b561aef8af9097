"""Decodes the JSON that pages embed in their scripts."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

MAX_REPAIRED_LENGTH = 100_000  # repair is a hundred times slower than decoding
MAX_FAILED_STARTS = 50  # a failure costs a pass over the script, and code is full of near misses

_DECODER = json.JSONDecoder(strict=False)
_WRAPPING = re.compile(r"\A(?:\s|<!--|<!\[CDATA\[|/\*|\*/|//)*")
# An object with a quoted key, a list of them, or a string that is handed to JSON.parse.
_START = re.compile(r"""[=(:,]\s*(?:(?=(?:\[\s*)?\{\s*")|(JSON\.parse\(\s*)(?=["']))""")
_SINGLE_QUOTED = re.compile(r"'((?:[^'\\]++|\\.)*+)'")
_NOT_JSON_IN_STRING = re.compile(r"""\\x([0-9a-fA-F]{2})|\\.|\"""")


def decode_json(text: str) -> Any:
    """Parse JSON, or return None if the text is not JSON."""
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return None


def decode_json_leniently(text: str) -> Any:
    """Parse JSON, forgiving what templates get wrong, such as raw newlines and stray commas."""
    if (value := decode_json(text)) is not None:
        return value
    text = _WRAPPING.sub("", text).rstrip(" \t\r\n;/*->").removesuffix("]]").rstrip(" \t\r\n;/*")
    # Text that was cut off may end inside a number: 12 for 129.
    if not text.endswith(("}", "]")) or len(text) > MAX_REPAIRED_LENGTH:
        return None
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError):
        return _repaired(text)


def _repaired(text: str) -> Any:
    import json_repair

    try:
        return json_repair.loads(text, skip_json_loads=True)
    except (ValueError, RecursionError):
        return None


def assigned_values(code: str) -> Iterator[Any]:
    """Yield the JSON that a script assigns or passes, as in `window.state = {"a": 1}`."""
    position = failures = 0
    while failures < MAX_FAILED_STARTS and (start := _START.search(code, position)):
        try:
            read = _parsed_string if start[1] else _DECODER.raw_decode
            value, position = read(code, start.end())
        except (ValueError, RecursionError):
            position, failures = start.end(), failures + 1
        else:
            yield value


def _parsed_string(code: str, start: int) -> tuple[Any, int]:
    if quoted := _SINGLE_QUOTED.match(code, start):
        text = _DECODER.decode(f'"{_NOT_JSON_IN_STRING.sub(_json_escape, quoted[1])}"')
        return decode_json(text), quoted.end()
    text, end = _DECODER.raw_decode(code, start)
    return decode_json(text), end


def _json_escape(match: re.Match[str]) -> str:
    if match[1]:
        return f"\\u00{match[1]}"
    return {'"': '\\"', "\\'": "'"}.get(match[0], match[0])
