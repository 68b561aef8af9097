"""Choose the cell that names each row of a list, and the link that is the row's own.

Each cell gets a score from signs such as being a heading, being the row's link, or repeating the
`alt` of its picture. The column that wins in most rows then gets a bonus in all of them, so that
an odd card does not take its badge or its brand for its title.
"""

import re
from collections import Counter
from itertools import chain
from typing import NamedTuple
from urllib.parse import unquote

from extraction_pipeline.page.analyzed_page import AnalyzedPage
from extraction_pipeline.page.dom.elements import letters_and_digits, tokens
from extraction_pipeline.page.dom.outline import HEADINGS, Element
from extraction_pipeline.page.groups.cards import DESCRIBING, complete_truncated_text
from extraction_pipeline.page.groups.cells import RowCell, is_amount
from extraction_pipeline.page.groups.rows import Row

# What each sign adds to a cell's score. `_TitleSigns.score` says when it holds.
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
    # A text or link that over a third of the rows share names none of them.
    most = max(2, len(rows) / 3)
    common = {text for counts in (texts, targets) for text, n in counts.items() if n > most}
    # A name may have a sum in it, as "Gift Card $50" has.
    # So a sum counts against a cell only in a column where at least half of the cells have one.
    sums = Counter(cell.column for row in cells for cell in row if is_amount(page, cell))
    shown = Counter(cell.column for row in cells for cell in row)
    priced = {column for column, count in sums.items() if 2 * count >= shown[column]}
    scored = []
    for row, own in zip(rows, cells, strict=True):
        links = [link for link in row.links if _href(link) not in common] or row.links
        evidence = _TitleSigns(page, row, links)
        # A button such as "Add to cart" and a label such as "Price:" are no candidates.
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
        # The bonus is 2 for a column that won in every row. A title needs a total above zero.
        totals = {c: score + 2 * votes[c.column] / len(rows) for c, score in scores.items()}
        best = max(totals, key=totals.__getitem__, default=None)
        titles.append(evidence.title(best if best and totals[best] > 0 else None))
    return titles


class _TitleSigns:
    """Score a row's cells as its title, using its links, images and attributes."""

    def __init__(self, page: AnalyzedPage, row: Row, links: list[Element]) -> None:
        self._page, self._links = page, links
        self._images = row.inside(page.outline, "image")
        self._link = max(links, key=self._link_weight, default=None)
        # In a list of companies, the company's page is the row's own.
        # So a side link counts against a cell only if the row has a better link with a text.
        self._has_own_link = any(link.size and self._link_weight(link) for link in links)
        self._address = letters_and_digits(unquote(_href(self._link))) if self._link else ""
        self._descriptions = [
            " ".join(text.split())
            for element in (*links, *self._images[:3], row.element)
            for name in DESCRIBING
            if (text := element.attribute(name))
        ]
        self._description_letters = list(map(letters_and_digits, self._descriptions))

    def _link_weight(self, link: Element) -> float:
        """Score a link as the row's own. A button, or a link to a tag or an author, gets zero."""
        outline = self._page.outline
        text = outline.text_of(link).lower()
        if self._page.lexicon["row_action"].fullmatch(text) or _is_side_link(link):
            return 0
        is_headed = any(each.tag in HEADINGS for each in link.upwards(3))
        marks = is_headed or outline.inside(link, "heading"), outline.inside(link, "image")
        # A link gets 1, and up to 1 more for each of a heading, a picture and the length of its
        # text.
        return 1 + sum(map(bool, marks)) + min(len(text) / _USUAL_LENGTH, 1)

    def score(self, cell: RowCell, common: set[str], priced: set[str]) -> float:
        """Score a cell. `common` has the texts of many rows, and `priced` the columns of money."""
        # The cell's element and up to two ancestors, while they add at most two texts.
        around = list(cell.element.upwards(levels=3, size=cell.element.size + 2))
        link = self._link_around(cell)
        words = tokens(cell.text)
        text = letters_and_digits(cell.text)
        named = next((each for each in around if each.is_named("heading_markup")), None)
        words_in_address = sum(word in self._address for word in words if len(word) > 2)
        overlaps = (_overlap(text, each) for each in self._description_letters)
        is_name = self._page.lexicon["title_header"].search
        features = {
            "heading": any(each.tag in HEADINGS for each in around),
            "named_title": named is not None or bool(is_name(cell.label.lower())),
            "own_link": bool(link and self._link and _href(link) == _href(self._link)),
            "names_picture": max(overlaps, default=0),
            "words_in_address": words_in_address / max(len(words), 2),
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
        """Return the title that a cell gives. With no cell, the first picture's `alt` is taken."""
        if not cell:
            alts = (" ".join(image.attribute("alt").split()) for image in self._images[:1])
            return Title("".join(alts), None, self._link)
        return Title(self._full_text(cell), cell, self._link_around(cell) or self._link)

    def _full_text(self, cell: RowCell) -> str:
        own = (" ".join(each.attribute("title").split()) for each in cell.element.upwards(3))
        return complete_truncated_text(cell.text, chain(own, self._descriptions))

    def _link_around(self, cell: RowCell) -> Element | None:
        return next((link for link in self._links if link.start <= cell.start < link.end), None)


def _is_side_link(link: Element) -> bool:
    return bool(_SIDE_ADDRESS.search(_href(link)))


def _is_named_otherwise(element: Element) -> bool:
    """Return True if an element's class or id calls it a brand, a price, a badge or the like."""
    return element.is_named("side_text_markup") or element.is_named("remark_markup")


def _overlap(one: str, other: str) -> float:
    """Return how much of the longer text the shorter one covers, or 0 if it is no part of it."""
    shorter, longer = sorted((one, other), key=len)
    return len(shorter) / len(longer) if shorter and shorter in longer else 0


def _href(link: Element) -> str:
    return link.attribute("href").strip().partition("#")[0]
