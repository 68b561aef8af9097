"""Markdown back to the text that a reader sees, remembering its links and strike-throughs."""

import re
from typing import NamedTuple

from extraction_pipeline.page import Kind

# Stands where markup parted two texts, so that `~~20~~150` is not one number. It has no width,
# and clean_text drops it.
BREAK = "\u200b"

TARGET = r"""\]\((?P<target>(?:\\.|[^\s()\\]|\([^\s()]*+\))*+)(?: "[^"\n]{0,300}")?\)"""

_STRUCTURE = (
    rf"\\(?P<escaped>[!-/:-@\[-`{{-~])|(?P<strike>~~)|(?P<open>!?\[)|{TARGET}"
    r"|(?m:(?P<marker>^[ >]*+(?:#{1,6} |[-*+] )|^[ >]++))"
)
# Our own Markdown has no emphasis, so there an asterisk is the page's own.
_MARKUP = {
    "html": re.compile(_STRUCTURE),
    "markdown": re.compile(rf"{_STRUCTURE}|(?P<emphasis>\*{{1,3}}+|`++)"),
}

Span = tuple[int, int]


class Plain(NamedTuple):
    text: str
    struck: list[Span]
    links: list[tuple[Span, str]]


def to_plain(markdown: str, kind: Kind) -> Plain:
    """A mark that is never closed is text, as in "2*3" and "[new]"."""
    if kind == "text":
        return Plain(markdown, [], [])
    parts: list[str] = []
    opened: dict[str, list[int]] = {}
    pairs: list[tuple[int, int, str | None]] = []  # two parts' numbers, and a link's target
    position = 0
    for mark in _MARKUP[kind].finditer(markdown):
        parts.append(markdown[position : mark.start()])
        position = mark.end()
        pair = "[" if mark["open"] or mark["target"] is not None else mark[0]
        waiting = opened.setdefault(pair, [])
        if mark["escaped"] or mark["marker"]:
            parts.append(mark["escaped"] or "")
        elif waiting and not mark["open"]:
            first, fill = waiting.pop(), "" if mark.lastgroup == "emphasis" else BREAK
            if fill:
                pairs.append((first, len(parts), mark["target"]))
            parts[first] = fill
            parts.append(fill)
        else:
            if _opens(mark):
                waiting.append(len(parts))
            parts.append(mark[0])
    parts.append(markdown[position:])
    return _assembled(parts, pairs)


def _opens(mark: re.Match[str]) -> bool:
    if mark.lastgroup == "emphasis":
        before = mark.string[mark.start() - 1 : mark.start()]
        lone_star = mark[0] == "*" and before.isalnum()
        return not lone_star and bool(mark.string[mark.end() : mark.end() + 1].strip())
    return mark["target"] is None


def _assembled(parts: list[str], pairs: list[tuple[int, int, str | None]]) -> Plain:
    starts = [0]
    for part in parts:
        starts.append(starts[-1] + len(part))
    plain = Plain("".join(parts), [], [])
    for first, last, target in pairs:
        span = (starts[first], starts[last + 1])
        if target is None:
            plain.struck.append(span)
        else:
            plain.links.append((span, target))
    return plain
