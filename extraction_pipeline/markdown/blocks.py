"""Group lines of Markdown into blocks that may not be cut, such as a card or a table row.

A long page is sent to the model in chunks, and a chunk ends only between two blocks. That keeps a
product's name and its price in one request.
"""

import re
from typing import NamedTuple

from msgspec import Struct
from selectolax.lexbor import LexborNode

from extraction_pipeline.page import Outline

# A repeated element that is longer than this is taken for a section of the page, and not for a
# record. Only its children can be records.
MAX_RECORD_CHARACTERS = 3_000
# The line under a table's head, such as "| --- | :---: |".
_TABLE_RULE = re.compile(r"\|? *:?-{3,}[-:| ]*")
# The marker of a list item, such as "- " or "2. ".
_ITEM = re.compile(r"(?:[-*+]|[0-9]+[.)]) ")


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
    if stop <= start:
        return 0
    return lines[stop - 1].end - (lines[start - 1].end if start else 0)


class Block(NamedTuple):
    """Hold a piece of Markdown that must stay in one chunk."""

    text: str
    header: str = ""  # the head of this row's table, to repeat where a chunk starts with it
    # For each line of an HTML page's text, the index of its element in the page's full outline.
    # It is -1 for a line that comes from no element, such as a blank one.
    elements: tuple[int, ...] = ()


class Child(Struct, gc=False):
    """Record which lines a child element produced."""

    tag: str
    first_class: str
    start: int
    stop: int


def record_spans(children: list[Child], lines: list[MarkdownLine]) -> list[Span]:
    """Return the spans of the children that look like records: alike, short and multi-line."""
    by_tag: dict[str, list[Child]] = {}
    for child in children:
        if child.stop - child.start > 1:
            by_tag.setdefault(child.tag, []).append(child)
    return [
        Span(child.start, child.stop)
        for siblings in by_tag.values()
        for child in _records_among(siblings)
        if characters(lines, child.start, child.stop) <= MAX_RECORD_CHARACTERS
    ]


def _records_among(siblings: list[Child]) -> list[Child]:
    """Return those of some siblings with one tag that look like records.

    List items and rows always do. Others must be three or more, or two with the same first class.
    """
    if siblings[0].tag in ("li", "tr"):
        return siblings
    if len(siblings) == 1 or (
        len(siblings) == 2 and siblings[0].first_class != siblings[1].first_class
    ):
        return []
    *others, longest = sorted(siblings, key=lambda child: child.stop - child.start)
    # A sibling with over four times the lines of any other is the listing itself, not a record.
    dwarfs = longest.stop - longest.start > 4 * (others[-1].stop - others[-1].start)
    return others if dwarfs else siblings


def html_blocks(
    lines: list[MarkdownLine], records: list[Span], outline: Outline | None = None
) -> list[Block]:
    """Group lines into blocks, with one block for each outermost span in `records`.

    With an outline, each block also tells which elements its lines come from.
    """
    outermost: dict[int, int] = {}
    for start, stop in records:
        outermost[start] = max(stop, outermost.get(start, 0))
    blocks = []
    start = 0
    while start < len(lines):
        stop = outermost.get(start) or _end_of_section(lines, start, outermost)
        # Set a block of several lines apart by blank lines, unless it is in a list or a quote.
        if stop - start > 1 and not lines[start].prefix:
            lines[start].gap = True
            if stop < len(lines):
                lines[stop].gap = True
        text = "\n".join("\n" * line.gap + line.prefix + line.text for line in lines[start:stop])
        text = text if start else text.lstrip("\n")
        elements = _element_indexes(lines[start:stop], outline) if outline else []
        # Count from the end, since the first block has lost its leading blank line.
        rows = text.count("\n") + 1
        blocks.append(Block(text, lines[start].header, tuple(elements[-rows:])))
        start = stop
    return blocks


def _element_indexes(lines: list[MarkdownLine], outline: Outline) -> list[int]:
    indexes = []
    for line in lines:
        node = line.node
        element = outline.element_of(node.parent if node and node.is_text_node else node)
        rows = line.text.count("\n") + 1
        indexes += [-1] * line.gap + [element.index if element else -1] * rows
    return indexes


def _end_of_section(lines: list[MarkdownLine], start: int, record_starts: dict[int, int]) -> int:
    """Return where the block at `start` ends. A section of up to 12 lines stays whole.

    In some listings, a record is just a heading and the lines below it, with no element around
    them.
    """
    stop = start + 1
    if not lines[start].text.startswith("#"):
        return stop
    while stop < len(lines) and not lines[stop].text.startswith("#"):
        line = lines[stop]
        if stop in record_starts or line.prefix or line.text.startswith("|"):
            break
        stop += 1
        if stop - start > 12 or characters(lines, start, stop) > MAX_RECORD_CHARACTERS:
            return start + 1
    return stop


def text_blocks(text: str) -> list[Block]:
    """Split Markdown or plain text into short sections, list items and rows, unchanged.

    A block starts at a heading, at a table's row, or when the last one has grown too long. Outside
    a block that opens with a heading, each list item and paragraph starts one too. The rule under a
    table's head stays with that head.
    """
    lines = text.split("\n")
    groups: list[list[str]] = []
    headers: list[str] = []
    header, size = "", 0
    for index, line in enumerate(lines):
        previous = lines[index - 1] if index else ""
        if "|" not in line:
            header = ""
        is_rule = "|" in previous and "|" in line and _TABLE_RULE.fullmatch(line.strip())
        size += len(line)
        under_heading = bool(groups) and groups[-1][0].startswith("#")
        starts = line.startswith(("#", "|")) or bool(header) or size > MAX_RECORD_CHARACTERS
        if not under_heading:
            starts |= bool(_ITEM.match(line) or (line.strip() and not previous.strip()))
        if not groups or (starts and not is_rule):
            groups.append([])
            headers.append(header)
            size = len(line)
        groups[-1].append(line)
        if is_rule:
            header = f"{previous}\n{line}"
    return [Block("\n".join(group), head) for group, head in zip(groups, headers, strict=True)]
