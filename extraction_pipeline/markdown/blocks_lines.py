"""Finished lines of Markdown, and the runs of them that came from one element."""

from typing import NamedTuple

from msgspec import Struct
from selectolax.lexbor import LexborNode


class MarkdownLine(Struct, gc=False):
    """Hold one finished line of Markdown, with its layout and its source node."""

    text: str
    end: int  # how many characters the page has up to the end of this line
    prefix: str = ""  # list markers, indentation and quotation marks
    gap: bool = False  # a blank line comes before it
    header: str = ""  # for a table's row, the table's head
    node: LexborNode | None = None  # where its text starts


class Span(NamedTuple):
    """Name the range `lines[start:stop]`."""

    start: int
    stop: int


def characters(lines: list[MarkdownLine], start: int, stop: int) -> int:
    """Return the number of characters in `lines[start:stop]`, in constant time."""
    return lines[stop - 1].end - (lines[start - 1].end if start else 0) if stop > start else 0
