"""Cut rows into cells, line the cells up in columns, and choose each row's title."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice, pairwise
from typing import NamedTuple
from urllib.parse import unquote

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.lexicon import Lexicon
from extraction_pipeline.page.analyzed_page import AnalyzedPage
from extraction_pipeline.page.dom.elements import (
    BLOCK_TAGS,
    is_named,
    letters_and_digits,
    link_target,
    marked_text,
    names_in,
    neighbour,
    tokens,
)
from extraction_pipeline.page.dom.outline import HEADINGS, Element, Outline
from extraction_pipeline.page.dom.visibility import hides_content
from extraction_pipeline.page.groups.rows import Row, element_signature, is_emphasis, text_between

# Judge a single card of a list: whether it is an advert or a recommendation, and its full title.
# --------------------------------------------------------------------------------------------------

# Attributes that may spell out a card's full title.
DESCRIBING = ("title", "alt", "aria-label", "data-name", "data-title")
_CUT = re.compile(r"(.+?)\s*(?:\.\.\.?|…)")  # "A very long na…"
_MAX_TEXTS = 80  # of a card
_MARKS = " *·•|ⓘℹ️[]()"
# A shelf is a box of other items, such as "Recommended". Its caption is looked for before the card
# and its ancestors, this many levels in all.
_SHELF_LEVELS = 3
_MAX_CAPTION_LENGTH = 80
_NO_CAPTION = "a, button, select, img, :is(div, ul):empty"


def is_sponsored(card: LexborNode, lexicon: Lexicon, texts: Sequence[str] | None = None) -> bool:
    """Return True if a card is marked as an advert. A caller may pass its `texts` if at hand."""
    attributes = card.attributes
    flags = (value for name, value in attributes.items() if "sponsored" in name)
    if is_named(names_in(attributes), "advert_markup") or {None, "", "1", "true"} & {*flags}:
        return True
    rels = (link.attrs.get("rel") or "" for link in card.css("a[href]") if link_target(link))
    if "sponsored" in next(rels, "") and all("sponsored" in rel for rel in rels):
        return True
    says_so = lexicon["sponsored"]
    for badge in card.css("img[alt], [aria-label]")[:_MAX_TEXTS]:
        if says_so.fullmatch(
            (badge.attrs.get("aria-label") or badge.attrs.get("alt") or "").lower()
        ):
            return True
    if texts is None:
        is_said = says_so.search(card.text(separator=" ").lower())
        texts = re.split(r"[\0\n]", marked_text(card, hides_content)) if is_said else []
    return 1 < len(texts) < _MAX_TEXTS and any(
        says_so.fullmatch(t.strip(_MARKS).lower()) for t in texts
    )


def recommended_cards(cards: Sequence[LexborNode], lexicon: Lexicon) -> set[int]:
    """Return the `mem_id` of trailing cards that stand under words such as "Recommended".

    `Regions` recognizes such a box only by a heading or a class. Between the cards of a list, a
    plain caption is enough.
    """
    found: set[int] = set()
    in_the_list: set[int] = set()  # the recommended cards that are siblings of the list's own
    is_shelved = is_apart = False
    for before, card in pairwise(cards):
        previous = neighbour(card, "prev")
        if previous is None or previous.mem_id != before.mem_id:
            captions = _captions(card, before)
            is_shelved = any(lexicon["shelf_heading"].match(text) for text in captions)
            is_apart = _parent_id(card) != _parent_id(before)
        if is_shelved:
            (found if is_apart else in_the_list).add(card.mem_id)
    # If those are over half of all cards, the box was empty and the list just continues.
    return found | in_the_list if 2 * len(in_the_list) <= len(cards) else found


def _parent_id(node: LexborNode) -> int | None:
    return None if node.parent is None else node.parent.mem_id


def _captions(card: LexborNode, before: LexborNode) -> Iterator[str]:
    """Yield the short texts between two cards, and the `aria-label` of boxes that start there."""
    around = {node.mem_id for node in _upwards(before)}
    for level, node in enumerate(islice(_upwards(card), _SHELF_LEVELS)):
        if node.mem_id in around:
            return
        if level:
            yield (node.attrs.get("aria-label") or "").lower()
        if (caption := neighbour(node, "prev")) and caption.mem_id not in around:
            text = " ".join(caption.text().lower().split())
            # An empty element in it is a placeholder for cards that a script will load.
            if len(text) <= _MAX_CAPTION_LENGTH and not caption.css_first(_NO_CAPTION):
                yield text


def _upwards(node: LexborNode | None) -> Iterator[LexborNode]:
    while node is not None and node.is_element_node:
        yield node
        node = node.parent


def is_truncated(text: str) -> bool:
    """Return True if a text ends in an ellipsis."""
    return text.endswith(("..", "…"))


def complete_truncated_text(text: str, descriptions: Iterable[str]) -> str:
    """Complete a text that ends in an ellipsis, if one of its card's descriptions has it whole."""
    if (
        not is_truncated(text)
        or not (cut := _CUT.fullmatch(text))
        or not (start := letters_and_digits(cut[1]))
    ):
        return text
    inner = []
    for whole in descriptions:
        if (
            letters_and_digits(whole).startswith(start)
            and letters_and_digits(whole) != start
            and not is_truncated(whole)
        ):
            return whole
        if (place := whole.find(cut[1])) > 0 and not is_truncated(whole):
            inner.append(whole[place:])
    # The full text may start inside a description, as in alt="Picture of <title>".
    return min((each for each in inner if letters_and_digits(each) != start), key=len, default=text)


def descriptions_of(node: LexborNode, card: LexborNode) -> Iterator[str]:
    """Yield the `title`, `alt` and similar attributes in a card, those near `node` first."""
    described = ", ".join(f"[{name}]" for name in DESCRIBING)
    for each in islice((*(node.parent or node).css(described), *card.css(described)), _MAX_TEXTS):
        yield from (" ".join((each.attrs.get(name) or "").split()) for name in DESCRIBING)


# Cut rows into cells, and say which cells of different rows are one column.
# --------------------------------------------------------------------------------------------------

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
    texts = outline.texts[row.start : min(row.end, row.start + 4 * MAX_CELLS)]
    own: Counter[Element] = Counter()
    first: dict[Element, int] = {}  # where an element's sentences start
    lines: Counter[int] = Counter()
    for position, text in enumerate(texts, row.start):
        lines[text.line] += len(text.text)
        if _WORD.search(text.text) and not text.text.endswith((":", "：")):
            own[text.element] += len(text.text)
            if len(text.text) > _PHRASE:
                first.setdefault(text.element, position)

    def place(position: int) -> tuple[Element, int]:
        text = outline.texts[position]
        owner = _phrase_owner(text.element, own, first)
        # A label ends a run of texts, and so does a line, unless it is a line of prose.
        if text.text.endswith((":", "：")) and position <= first.get(owner, position):
            return owner, -position - 1
        return owner, 0 if lines[text.line] > _PROSE else text.line

    for (owner, _), run in groupby(range(row.start, row.start + len(texts)), key=place):
        positions = list(run)
        start, end = positions[0], positions[-1] + 1
        if _WORD.search(words := text_between(outline, start, end)):
            yield RowCell(_SEPARATORS.sub("", words), owner, start, end, _column_name(owner, row))


def _phrase_owner(element: Element, own: Counter[Element], first: dict[Element, int]) -> Element:
    """Return the element whose phrase this one is part of."""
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
    """
    path = []
    for each in element.upwards(4):
        is_top = each.depth <= row.element.depth
        if each.tag == "td" and each.parent:
            before = (cell.mem_id for cell in each.parent.node.iter())
            path.append(f"td{[*before].index(each.node.mem_id)}")
            break
        if not is_emphasis(each):
            path.append(each.tag if is_top else element_signature(each))
        if is_top or "." in element_signature(each):
            break
    return " ".join(reversed(path))


def _split_label(cell: RowCell) -> tuple[str, str]:
    found = _LABELLED.fullmatch(cell.text)
    return (found[1], found[2]) if found else ("", cell.text)


def _labelled(pieces: list[RowCell], labels: set[str]) -> Iterator[RowCell]:
    pending = ""
    for cell in pieces:
        label, rest = _split_label(cell)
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


# Choose the cell that names a row, and the link that is the row's own.
# --------------------------------------------------------------------------------------------------

_WEIGHTS = {
    "heading": 2.0,
    "named_title": 1.5,
    "own_link": 1.5,
    "names_picture": 2.0,
    "words_in_address": 1.5,
    "length": 1.0,
    "named_otherwise": -2.5,
    "side_link": -3.0,
    "same_in_most_rows": -3.0,
    "amount": -4.0,
    "no_letters": -2.0,
    "prose": -1.5,
}
_LINKED_TWICE = 0.3  # the bonus for a URL that the row links to more than once
_USUAL_LENGTH, _PROSE_LENGTH = 30, 200  # characters
# A link that is not the row's own: to its company, author or tag, or to an action such as "add to
# cart".
_SIDE_ADDRESS = re.compile(
    r"(?:^|[/?&=])(?:compan(?:y|ies)|employers?|authors?|users?|member(?:s|list)|profile|tags?"
    r"|brands?|vendors?|cart|wishlist|compare|login|signin|quick-?view|add[-_]to[-_]cart)\b",
    re.IGNORECASE,
)


class Title(NamedTuple):
    """Hold a row's title, with the cell that shows it and the row's own link."""

    text: str  # whole, even if the page cuts it short; empty if the row has none
    cell: RowCell | None
    link: Element | None


def titles_of(page: AnalyzedPage, rows: list[Row], cells: list[list[RowCell]]) -> list[Title]:
    """Choose each row's title, favouring the column that wins in most rows."""
    is_action = page.lexicon["row_action"].fullmatch
    texts = Counter(text for row in cells for text in {cell.text for cell in row})
    targets = Counter(href for row in rows for href in {_href(link) for link in row.links})
    most = max(2, len(rows) / 3)
    common = {text for counts in (texts, targets) for text, n in counts.items() if n > most}
    # A name may have a sum in it, as "Gift Card $50" has.
    sums = Counter(cell.column for row in cells for cell in row if is_amount(page, cell))
    shown = Counter(cell.column for row in cells for cell in row)
    priced = {column for column, count in sums.items() if 2 * count >= shown[column]}
    scored = []
    for row, own in zip(rows, cells, strict=True):
        links = [link for link in row.links if _href(link) not in common] or row.links
        evidence = _TitleSigns(page, row, links)
        words = [c for c in own if not (is_action(c.text.lower()) or c.text.endswith((":", "：")))]
        scored.append((evidence, {cell: evidence.score(cell, common, priced) for cell in words}))
    votes = Counter(max(each, key=each.__getitem__).column for _, each in scored if each)
    titles = []
    for own, (evidence, scores) in zip(cells, scored, strict=True):
        # A word such as "DELETE" is usually a button. It is a title if it occurs once, in the
        # column where the other rows have their titles.
        for cell in own if scores else ():
            is_name = texts[cell.text] == 1 and 2 * votes[cell.column] > len(rows)
            if is_name and is_action(cell.text.lower()):
                scores[cell] = evidence.score(cell, common, priced)
        totals = {c: score + 2 * votes[c.column] / len(rows) for c, score in scores.items()}
        best = max(totals, key=totals.__getitem__, default=None)
        titles.append(evidence.title(best if best and totals[best] > 0 else None))
    return titles


class _TitleSigns:
    """Score a row's cells as its title, using its links, images and attributes."""

    def __init__(self, page: AnalyzedPage, row: Row, links: list[Element]) -> None:
        self._page, self._links = page, links
        self._images = row.inside(page.outline, "image")
        counts = Counter(map(_href, links))
        self._link = max(
            links,
            key=lambda link: (
                self._link_weight(link) + (_LINKED_TWICE if counts[_href(link)] > 1 else 0)
            ),
            default=None,
        )
        # In a list of companies, the company's page is the row's own.
        self._has_own_link = any(link.size and self._link_weight(link) for link in links)
        self._address = letters_and_digits(unquote(_href(self._link))) if self._link else ""
        self._descriptions = [
            " ".join(text.split())
            for element in (*links, *self._images[:3], row.element)
            for name in DESCRIBING
            if (text := element.attribute(name))
        ]
        self._squashed = list(map(letters_and_digits, self._descriptions))

    def _link_weight(self, link: Element) -> float:
        outline = self._page.outline
        text = outline.text_of(link).lower()
        if self._page.lexicon["row_action"].fullmatch(text) or _is_side_link(link):
            return 0
        is_headed = any(each.tag in HEADINGS for each in link.upwards(3))
        marks = is_headed or outline.inside(link, "heading"), outline.inside(link, "image")
        return 1 + sum(map(bool, marks)) + min(len(text) / _USUAL_LENGTH, 1)

    def score(self, cell: RowCell, common: set[str], priced: set[str]) -> float:
        around = list(cell.element.upwards(3, cell.element.size + 2))
        link = self._link_around(cell)
        words = tokens(cell.text)
        text = letters_and_digits(cell.text)
        named = next((each for each in around if each.is_named("heading_markup")), None)
        shown = sum(word in self._address for word in words if len(word) > 2)
        is_name = self._page.lexicon["title_header"].search
        features = {
            "heading": any(each.tag in HEADINGS for each in around),
            "named_title": named is not None or bool(is_name(cell.label.lower())),
            "own_link": bool(link and self._link and _href(link) == _href(self._link)),
            "names_picture": max(
                (_overlap(text, each) for each in self._squashed),
                default=0,
            ),
            "words_in_address": shown / max(len(words), 2),
            "length": min(len(cell.text) / _USUAL_LENGTH, 1),
            "named_otherwise": any(map(_is_named_otherwise, (cell.element, named or cell.element))),
            "side_link": bool(link and _is_side_link(link) and self._has_own_link),
            "same_in_most_rows": cell.text in common,
            "amount": cell.column in priced and is_amount(self._page, cell),
            "no_letters": not any(map(str.isalpha, cell.text)),
            "prose": len(cell.text) > _PROSE_LENGTH,
        }
        return sum(_WEIGHTS[name] * value for name, value in features.items())

    def title(self, cell: RowCell | None) -> Title:
        if not cell:
            alts = (" ".join(image.attribute("alt").split()) for image in self._images[:1])
            return Title("".join(alts), None, self._link)
        cell = self._with_its_heading(cell)
        return Title(self._full_text(cell), cell, self._link_around(cell) or self._link)

    def _with_its_heading(self, cell: RowCell) -> RowCell:
        """Widen a cell to its whole linked heading, as in "<span>owner /</span> name"."""
        outline = self._page.outline
        link = self._link_around(cell)
        if not (link and link.parent and link.parent.tag in HEADINGS and 1 < link.size < 4):
            return cell
        texts = outline.texts[link.start : link.end]
        is_one_phrase = texts[0].line == texts[-1].line and texts[-1].element is link
        if not is_one_phrase or any(_is_named_otherwise(text.element) for text in texts):
            return cell
        words = text_between(outline, link.start, link.end)
        return replace(cell, text=words, start=link.start, end=link.end)

    def _full_text(self, cell: RowCell) -> str:
        own = (" ".join(each.attribute("title").split()) for each in cell.element.upwards(3))
        return complete_truncated_text(cell.text, chain(own, self._descriptions))

    def _link_around(self, cell: RowCell) -> Element | None:
        return next((link for link in self._links if link.start <= cell.start < link.end), None)


def _is_side_link(link: Element) -> bool:
    return bool(_SIDE_ADDRESS.search(_href(link)))


def _is_named_otherwise(element: Element) -> bool:
    return element.is_named("side_text_markup") or element.is_named("remark_markup")


def _overlap(one: str, other: str) -> float:
    shorter, longer = sorted((one, other), key=len)
    return len(shorter) / len(longer) if shorter and shorter in longer else 0


def _href(link: Element) -> str:
    return link.attribute("href").strip().partition("#")[0]
