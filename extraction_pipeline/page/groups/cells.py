"""Cut the rows of a list that has no headings into cells, and line the cells up in columns.

If each card is like `<h3>Kettle</h3><p>Size: 4</p>`, it gives two cells: "Kettle" in the column
"h3#1", and "4" with the label "Size". Cells of different rows are in one column if they have the
same label or, with no label, the same tags and classes around them.

The page's *outline* lists its visible texts in order. A row or an element covers those from
position `start` up to `end`. Texts that no block separates have the same `line`.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from extraction_pipeline.page.analyzed_page import AnalyzedPage
from extraction_pipeline.page.dom.elements import BLOCK_TAGS
from extraction_pipeline.page.dom.outline import HEADINGS, Element, Outline
from extraction_pipeline.page.groups.rows import Row, element_signature, is_emphasis, text_between

MAX_CELLS = 60  # of one row
_PROSE = 60  # an element with more characters of its own is prose, and its links are part of it
_PHRASE = 20  # a text with more characters than this may start that prose
# "Size: 4" or "Size:".
_LABELLED = re.compile(r"([^\W\d][^:：]{0,30}?) ?(?::\s+|:$|：\s*)(.*)", re.DOTALL)
# A bullet, bar, comma or dash at either end of a text.
_SEPARATORS = re.compile(r"^(?:[|·•,;]|[-–—/] ) ?|(?<! ) ?(?:[|·•,;]| [-–—/])$")
_WORD = re.compile(r"\w")


@dataclass(frozen=True, slots=True)
class RowCell:
    """Hold one value of a row, which covers the outline's texts from `start` up to `end`."""

    text: str
    element: Element
    start: int
    end: int
    column: str  # equal for the cells of one column
    label: str = ""  # a table's header, or the words before it, as in "Size: 4"

    @property
    def path(self) -> str:
        """Return the column without its counter, which a row's look-alike cells share."""
        return self.column.partition("#")[0]


def is_amount(page: AnalyzedPage, cell: RowCell) -> bool:
    """Return True if a cell shows money, and no more words than a price's label has."""
    return any(not amount.is_in_sentence for amount in page.amounts.inside(cell))


def cells_of(outline: Outline, rows: list[Row]) -> list[list[RowCell]]:
    """Split rows that have no headers into cells. A label is attached to the next cell."""
    pieces = [list(_pieces(outline, row)) for row in rows]
    # "Review: a fine kettle" is a title, unless many rows start that way.
    openings = Counter(
        label for row in pieces for label in {_split_label(cell)[0] for cell in row} if label
    )
    labels = {label for label, count in openings.items() if count > max(1, len(rows) / 2)}
    return [_numbered(_labelled(row, labels)) for row in pieces]


def _pieces(outline: Outline, row: Row) -> Iterator[RowCell]:
    """Yield a row's phrases. The texts of one phrase, with its bold words and links, are joined."""
    # A cell may join several texts, so read up to four for each cell that may be kept.
    texts = outline.texts[row.start : min(row.end, row.start + 4 * MAX_CELLS)]
    own: Counter[Element] = Counter()  # the characters directly inside each element
    first: dict[Element, int] = {}  # the position of each element's first text over _PHRASE long
    lines: Counter[int] = Counter()  # the characters on each line
    for position, text in enumerate(texts, row.start):
        lines[text.line] += len(text.text)
        if _WORD.search(text.text) and not text.text.endswith((":", "：")):
            own[text.element] += len(text.text)
            if len(text.text) > _PHRASE:
                first.setdefault(text.element, position)

    def phrase_key(position: int) -> tuple[Element, int]:
        """Return a key that is equal for neighbouring texts of the same phrase."""
        text = outline.texts[position]
        owner = _phrase_owner(text.element, own, first)
        # A text that ends in a colon is a label, unless its owner's prose has already begun.
        is_after_prose_start = position > first.get(owner, position)
        if text.text.endswith((":", "：")) and not is_after_prose_start:
            return owner, -position - 1  # no other text has this key, so the label stands alone
        # A new line starts a new phrase. But long lines are prose and all get the number 0, so that
        # a paragraph with a <br> in it stays one phrase.
        return owner, 0 if lines[text.line] > _PROSE else text.line

    for (owner, _), run in groupby(range(row.start, row.start + len(texts)), key=phrase_key):
        positions = list(run)
        start, end = positions[0], positions[-1] + 1
        if _WORD.search(words := text_between(outline, start, end)):
            yield RowCell(_SEPARATORS.sub("", words), owner, start, end, _column_name(owner, row))


def _phrase_owner(element: Element, own: Counter[Element], first: dict[Element, int]) -> Element:
    """Return the element whose phrase this one is part of.

    The search climbs through inline elements. Inside prose, one belongs to its parent if it comes
    after the prose's start. Elsewhere it must be emphasis or a span with no class, and its parent
    must have words of its own, or be a heading or a link. A <mark> always belongs to its parent.
    `own` and `first` are as in `_pieces`.
    """
    owner = element
    while element.tag not in BLOCK_TAGS and (parent := element.parent):
        is_plain = element.tag in ("span", "font") and not element.attribute("class")
        if own[parent] > _PROSE:
            is_part = element.start > first.get(parent, parent.end)
        else:
            is_phrase = own[parent] or parent.tag in (*HEADINGS, "a")
            is_part = bool(is_phrase) and (is_plain or is_emphasis(element))
        owner = parent if is_part or element.tag == "mark" else owner
        element = parent
    return owner


def _column_name(element: Element, row: Row) -> str:
    """Name a cell's column by its path from the nearest element that has a class.

    Wrappers further out then do not change the name.

    An example is "div.price span". The path has at most four steps, and leaves out emphasis such as
    <b>. It stops early at the row's own element, which gives only its tag, or at a table's cell,
    which gives its place, as in "td2".
    """
    path = []
    for each in element.upwards(4):
        is_top = each.depth <= row.element.depth
        if each.tag == "td" and each.parent:
            siblings = [cell.mem_id for cell in each.parent.node.iter()]
            path.append(f"td{siblings.index(each.node.mem_id)}")
            break
        if not is_emphasis(each):
            path.append(each.tag if is_top else element_signature(each))
        if is_top or "." in element_signature(each):  # with a dot, it has a class
            break
    return " ".join(reversed(path))


def _split_label(cell: RowCell) -> tuple[str, str]:
    found = _LABELLED.fullmatch(cell.text)
    return (found[1], found[2]) if found else ("", cell.text)


def _labelled(pieces: list[RowCell], labels: set[str]) -> Iterator[RowCell]:
    """Attach each label to the value after it. `labels` may also start a text, as in "Size: 4"."""
    pending = ""
    for cell in pieces:
        label, rest = _split_label(cell)
        # A <dt> or <th> is a label even with no colon, unless it is the row's first cell.
        is_term = cell.element.tag in ("dt", "th") and cell is not pieces[0]
        if label and not rest:
            pending = label
        elif is_term and not pending:
            pending = cell.text
        else:
            if label in labels and not pending:
                pending, cell = label, replace(cell, text=rest)
            yield replace(cell, label=pending, column=f"{pending}:") if pending else cell
            pending = ""


def _numbered(cells: Iterator[RowCell]) -> list[RowCell]:
    """Number the cells of one row that look alike, so that their order tells them apart."""
    seen: Counter[str] = Counter()
    numbered = []
    for cell in cells:
        seen[cell.column] += 1
        numbered.append(replace(cell, column=f"{cell.column}#{seen[cell.column]}"))
    return numbered[:MAX_CELLS]
