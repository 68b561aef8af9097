"""Read JSON as models write it: fenced, wrapped in prose, misquoted or cut short.

The json-repair library mends the syntax. But it would accept a cut-off number, so the unfinished
end is removed first: `{"name": "Mug", "price": 12` gives only the name, as the price may be 129.
"""

import json
import re
from typing import Any, NamedTuple

from extraction_pipeline.errors import ExtractionError

MAX_DEPTH = 100
MAX_REPAIR_LENGTH = 1_000_000
MAX_UNQUOTED_KEYS = 1_000  # in one piece of text that is given to the repair library
# The repair library takes quadratic time on some faults, so long lists are mended item by item.
_REPAIRED_AT_ONCE = 4_000

# A model's thinking. Some servers send only the closing tag, which JSON then follows.
_THINKING = re.compile(r'\s*<think>.*?</think>|.*?</think>(?=\s*(?:```|\[\s*\{|\{\s*"))', re.DOTALL)
_FENCE = re.compile(r"```(?:json\w*)?\s*(?=[\[{])", re.IGNORECASE)
# Where the JSON starts. It does not match a "[1]" or "[see below]" in the prose before it.
_OPENING = re.compile(r"\{|\[\s*(?:[\[\]{\"']|$)")
# A quoted string (group `text`), a bracket or a comma. The group `closed` is missing if a
# double-quoted string is cut off.
_TOKEN = re.compile(
    r"""(?P<text>"(?:[^"\\]|\\.)*+(?P<closed>")?|(?<=[\s\[{,:])'(?:[^'\\\n]|\\.)*+')|[\[\]{},]""",
    re.DOTALL,
)
_UNQUOTED_KEY = re.compile(r"[{,]\s*+\w++\s*+:")
_NEXT_OBJECT = re.compile(r"[\s,]*+\{\s*[\"']")
_CLOSERS = {"{": "}", "[": "]"}


class InvalidJson(ExtractionError, ValueError):
    """Report that a text holds no JSON that can be recovered."""


class Repaired(NamedTuple):
    """Hold a recovered JSON value, and whether its text was cut short."""

    value: Any
    cut_short: bool = False
    unfinished: str = ""  # the end of the text, which was left out


def repair_json(text: str) -> Any:
    """Return the JSON value in the text, repaired if need be, or raise InvalidJson."""
    return read_json(text).value


def read_json(text: str) -> Repaired:
    """Recover the JSON value in the text, leaving out an unfinished end, or raise InvalidJson."""
    try:
        return Repaired(json.loads(text, strict=False))
    except (ValueError, RecursionError):
        text = _from_opening(text)
    end, closers = _complete_part(text)
    unclosed = closers
    if not closers and _NEXT_OBJECT.match(text, end):  # JSON Lines, or a list without brackets
        text = f"[{text}"
        end, closers = _complete_part(text)
        unclosed = closers[:-1]  # the bracket that we added is no sign of a cut
    value = _decode(text[:end] + closers)
    return Repaired(value, bool(unclosed), text[end:].strip(" ,\n") if unclosed else "")


def _from_opening(text: str) -> str:
    """Strip what comes before the JSON: a <think> block, prose or a code fence."""
    if thinking := _THINKING.match(text):
        text = text[thinking.end() :]
    opening, fence = _OPENING.search(text), _FENCE.search(text)
    # A fence counts unless the text starts with JSON, in which case it is inside a string.
    if fence and not (opening and opening.start() == len(text) - len(text.lstrip())):
        fenced, closing, _ = text[fence.end() :].rpartition("\n```")
        return fenced + "\n" if closing else text[fence.end() :]
    if not opening:
        raise InvalidJson(f"Expected a JSON object or list, and got {text.strip()[:80]!r}.")
    return text[opening.start() :]


def _complete_part(text: str) -> tuple[int, str]:
    """Return where the last finished value ends, and the brackets needed to close it.

    A repair library would close `"price": 12` as 12, though the text went on to say 129.
    """
    open_brackets: list[str] = []
    end = 0
    for token in _TOKEN.finditer(text):
        mark = token[0]
        if mark in _CLOSERS:
            open_brackets.append(_CLOSERS[mark])
            if len(open_brackets) > MAX_DEPTH:
                raise InvalidJson(f"The JSON is nested more than {MAX_DEPTH} levels deep.")
        elif mark in ("]", "}"):
            if mark not in open_brackets:
                continue
            while open_brackets.pop() != mark:
                pass
            if not open_brackets:
                return token.end(), ""
        elif token["text"]:
            before = text[max(end, token.start() - 80) : token.start()]
            # A string is a value in a list or after a colon. Otherwise it is a key, which ends
            # nothing.
            is_value = open_brackets[-1] == "]" or before.rstrip().endswith(":")
            closed = token["closed"] or mark[0] == "'"
            # An unescaped quote, as in 27" screen, makes complete JSON look cut off. Treat it as
            # complete if it ends with the outermost closing bracket.
            if not closed and mark.rstrip().endswith(open_brackets[0]):
                return len(text), ""
            if not (is_value and closed):
                continue
        end = token.start() if mark == "," else token.end()
    return end, "".join(reversed(open_brackets))


def _decode(text: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        if len(text) > MAX_REPAIR_LENGTH:
            raise InvalidJson(
                f"The JSON is broken and longer than {MAX_REPAIR_LENGTH:,} characters. "
                "Pass it in smaller parts."
            ) from None
    return _repaired(_with_repaired_items(text) if len(text) > _REPAIRED_AT_ONCE else text)


def _with_repaired_items(text: str) -> str:
    """Return the text with each object of its outermost lists repaired separately."""
    parts: list[str] = []
    open_brackets: list[str] = []
    # `copied` is how much of the text is in `parts`. `start` is where the current object begins,
    # and `item_depth` is how many brackets are open around it, or 0 between objects.
    copied = start = item_depth = 0
    for token in _TOKEN.finditer(text):
        mark = token[0]
        if mark in _CLOSERS:
            if mark == "{" and not item_depth and open_brackets[-1:] == ["]"]:
                start = token.start()
                item_depth = len(open_brackets)
            open_brackets.append(_CLOSERS[mark])
        elif open_brackets[-1:] == [mark]:
            open_brackets.pop()
            if item_depth and len(open_brackets) == item_depth:
                parts += [text[copied:start], json.dumps(_decode(text[start : token.end()]))]
                copied, item_depth = token.end(), 0
    return "".join([*parts, text[copied:]])


def _without_text(token: re.Match[str]) -> str:
    return "" if token["text"] else token[0]


def _repaired(text: str) -> Any:
    """Parse broken JSON with the json-repair library."""
    import json_repair

    if len(_UNQUOTED_KEY.findall(_TOKEN.sub(_without_text, text))) > MAX_UNQUOTED_KEYS:
        raise InvalidJson(f"An object has over {MAX_UNQUOTED_KEYS:,} unquoted keys. Quote them.")
    try:
        return json_repair.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidJson(f"The JSON is beyond repair: {error}") from None
