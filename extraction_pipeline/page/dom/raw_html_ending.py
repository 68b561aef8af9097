"""Finds the tags that a page leaves open. A parser would close them, so this reads the bytes."""

import re
from dataclasses import dataclass

TAIL_BYTES = 8_000  # enough for a stack trace
_VALUE_BYTES = 120

# Unlike those of <li> or <body>, their closing tags are not optional, so minifiers keep them.
_CONTAINER = re.compile(rb"<(/?)(?:div|ul|ol|table|main|section|article|span|a)[\s>]", re.I)
_LIST = re.compile(rb"<(/?)(?:ul|ol|table|main)[\s>]", re.I)
_UNSEEN = re.compile(rb"<!--.*?-->|<(script|style|svg)\b.*?</\1\s*>", re.DOTALL)
_CONTAINER_TAG = re.compile(
    rb"<(/?)(div|ul|ol|table|main|section|article|footer|form|li|tr|td|dd|p|h[1-6]|span|a|b|strong"
    rb"|bdi)(?![\w-])([^<>]*)>"
)
_CLASS = re.compile(rb"""\bclass=["']?([^\s"']*)""")
_TEXT_THEN_BLOCK = re.compile(rb"[^<]*\w[^<]*<(?:br|hr|h\d|p|div|pre|center|html|!doctype)\b")


@dataclass(slots=True)
class OpenTag:
    """Record a start tag whose end tag has not been seen."""

    name: bytes
    kind: tuple[bytes, bytes]  # with its first class
    end: int


def count_unclosed_tags(markup: bytes, *, lists_only: bool = False) -> int:
    """Return how many more container tags the markup opens than it closes."""
    slashes = (_LIST if lists_only else _CONTAINER).findall(markup)
    return slashes.count(b"") - slashes.count(b"/")


def tail_of(body: bytes) -> bytes:
    """Return the last markup, in lower case, without scripts and styles."""
    tail = _UNSEEN.sub(b"", body[-TAIL_BYTES:].lower())
    return re.split(rb"</(?:script|style)\s*>", tail)[-1]  # it may have begun inside one


def ends_inside_a_value(tail: bytes) -> bool:
    """Return True if markup stops in a record's value, whatever the server adds after it."""
    stack: list[OpenTag] = []
    closed: set[tuple[bytes, bytes]] = set()
    values: set[tuple[bytes, bytes]] = set()
    for tag in _CONTAINER_TAG.finditer(tail):
        is_closing, name, attributes = tag.groups()
        if not is_closing:
            named = _CLASS.search(attributes)
            stack.append(OpenTag(name, (name, named[1] if named else b""), tag.end()))
            continue
        while stack and (opened := stack.pop()):
            if opened.name == name:
                closed.add(opened.kind)
                if _is_value(tail[opened.end : tag.start()]):
                    values.add(opened.kind)
                break
    for depth, opened in enumerate(stack[1:], 1):
        is_in_a_record = any(outer.kind in closed for outer in stack[:depth])
        has_text = bool(tail[opened.end : opened.end + _VALUE_BYTES].partition(b"<")[0].strip())
        if is_in_a_record and opened.kind in values and has_text:
            return True
        if opened.name == b"span" and _TEXT_THEN_BLOCK.match(tail, opened.end):
            return True
    return False


def _is_value(markup: bytes) -> bool:
    return len(markup) < _VALUE_BYTES and bool(markup.partition(b"<")[0].strip())
