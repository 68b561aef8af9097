"""Decide whether rows that repeat are records, and not a menu, a filter or paragraphs.

Twelve rows that each have a picture, a linked name and a price are records. Twelve short links such
as "Kettles (12)" are a menu. A `RepeatedGroup` asks this about its rows.

The page's *outline* lists its visible texts in order. A row or an element covers those from
position `start` up to `end`, so `end - start`, or `size`, is its number of texts. A row's `grid`
has its cells if it is from a <table>. A cell's `path` is the tags and classes around it.
"""

from collections import Counter
from collections.abc import Callable
from itertools import groupby
from statistics import median

from propcache import cached_property

from extraction_pipeline.page.analyzed_page import AnalyzedPage
from extraction_pipeline.page.content.labels import is_label
from extraction_pipeline.page.dom.outline import HEADINGS, Element, Text
from extraction_pipeline.page.groups.cells import (
    RowCell,
    cells_of,
)
from extraction_pipeline.page.groups.rows import Row

MOST = 0.6  # the share of rows that counts as "most"
_SAMPLE = 12  # rows by which a group is judged
_MENU_LENGTH = 22  # characters; menu entries are shorter
_SENTENCE_LENGTH = 80  # characters; a longer line is prose
_TEXT_LENGTH = 600  # characters; more prose than this is an article and not a summary
_CARD_SIZE = 80  # a card has fewer texts than this
_UNIFORM = 0.45  # the share of a row's cells that most rows have too
_UNEVEN = 4  # two or three rows are page layout if one is this many times as long as another


class RowClassifier:
    """Judge a repeated group by what most rows of a sample are like."""

    def __init__(self, page: AnalyzedPage, rows: list[Row]) -> None:
        self._page, self._outline = page, page.outline
        self._rows = rows[:: 1 + len(rows) // _SAMPLE]  # spread evenly over the list

    def has_records(self, is_priced: bool) -> bool:
        """Return True if the rows are records, and not a menu, a filter, prose or a layout."""
        rows = self._rows
        if len(rows) < 2 or self._most(self._is_sentence) or self._most(self._is_choice):
            return False
        if self._are_buttons():
            return False
        if self._is_layout() or (not self._is_linked and self._most(self._is_labelled_value)):
            return False
        if is_priced and self._most(self._is_offer):
            # Linked tiles need not be uniform, since a reduced price may have more parts than all
            # the rest of its card.
            return (self._is_linked and all(map(self._is_tile, rows))) or self._is_uniform
        is_list = self._are_teasers() if self._is_linked else self._are_entries()
        return is_list and self._is_uniform

    def has_cards(self) -> bool:
        """Return True if each row presents a separate thing.

        The rows must be small, and lead to pages of their own by a title or with a picture or
        heading. Four or more rows with a picture or heading need no such pages. The ways to buy one
        product are no cards, since they have no page of their own.
        """
        is_presented = self._most(lambda row: self._is_pictured(row) or self._has_heading(row))
        is_named = self._is_linked and self._most(self._is_titled)
        is_small = all(row.end - row.start < _CARD_SIZE for row in self._rows)
        return is_small and (
            is_named or (is_presented and (self._is_linked or len(self._rows) > 3))
        )

    @cached_property
    def _cells(self) -> list[list[RowCell]]:
        return cells_of(self._outline, self._rows)

    @property
    def _is_uniform(self) -> bool:
        """Return True if most rows have the same cells. A layout's parts may only share a class."""
        paths = [{cell.path for cell in row} for row in self._cells]
        counts = Counter(path for row in paths for path in row)
        usual = {path for path, count in counts.items() if count > len(paths) / 2}
        return median(len(row & usual) / max(len(row), 1) for row in paths) >= _UNIFORM

    def _are_teasers(self) -> bool:
        """Return True if rows that link to pages of their own say more than a menu does."""
        # The parts of an article may have links too, so prose counts only if it has linked titles.
        is_text = self._most(lambda row: self._is_section(row) or self._is_chapter(row))
        if (is_text and not self._most(self._is_titled)) or self._most(self._is_submenu):
            return False
        is_long = median(row.length(self._outline) for row in self._rows) >= _MENU_LENGTH
        says_more = is_long or self._most(self._has_parts) or self._most(self._is_pictured)
        return self._most(self._has_heading) or (says_more and len(self._rows) > 2)

    def _are_entries(self) -> bool:
        """Return True if rows with no price and no link still fill the same columns.

        There must be three or more rows, and most must differ. At least two columns, and most of a
        usual row's, must recur in most rows. Rows of prose also need two labels that recur.
        """
        rows = self._rows
        cells = self._cells
        columns = Counter(cell.column for row in cells for cell in row)
        recurring_columns = sum(count > MOST * len(rows) for count in columns.values())
        is_regular = recurring_columns >= max(2, MOST * median(map(len, cells)))
        is_varied = len({tuple(cell.text for cell in row) for row in cells}) > MOST * len(rows)
        labels = Counter(label for row in cells for label in {cell.label for cell in row} if label)
        is_labelled = sum(count > MOST * len(rows) for count in labels.values()) > 1
        is_text = self._most(self._is_section) and not is_labelled
        return len(rows) > 2 and is_regular and is_varied and not is_text

    @cached_property
    def _is_linked(self) -> bool:
        """Return True if most rows lead to a page that no other does."""
        targets = [
            {_target(link) for link in row.links if self._leads_to_subject(link, row)}
            for row in self._rows
        ]
        counts = Counter(target for own in targets for target in own)
        return sum(any(counts[t] == 1 for t in own) for own in targets) >= MOST * len(targets)

    def _leads_to_subject(self, link: Element, row: Row) -> bool:
        """Return True if a link leads to the row's subject, unlike a link in a sentence.

        It does if it has no text, as a picture has none, or if it opens the row after at most one
        short text, or if the three texts on each side of it add little to its line.
        """
        if not link.size:
            return True
        texts, line = self._outline.texts, self._outline.texts[link.start].line
        before, after = (
            sum(len(text.text) for text in near if text.line == line)
            for near in (texts[max(link.start - 3, 0) : link.start], texts[link.end : link.end + 3])
        )
        is_first = before < _MENU_LENGTH and link.start - row.start < 2
        return is_first or before + after < _SENTENCE_LENGTH

    def _is_layout(self) -> bool:
        """Return True for two or three columns of a page: they are uneven, or hold its <h1>."""
        if len(self._rows) > 3:
            return False
        lengths = [row.length(self._outline) for row in self._rows]
        if max(lengths) > _UNEVEN * max(min(lengths), _SENTENCE_LENGTH):
            return True
        h1s = [each for each in self._outline.by_kind["heading"] if each.tag == "h1"]
        return len(h1s) == 1 and any(row.element.holds(h1s[0]) for row in self._rows)

    def _most(self, test: Callable[[Row], bool]) -> bool:
        return sum(map(test, self._rows)) >= MOST * len(self._rows)

    def _texts(self, row: Row) -> list[Text]:
        return self._outline.texts[row.start : row.end]

    def _are_buttons(self) -> bool:
        """Return True if each row is the same single text, such as "Add to cart"."""
        is_single = all(row.end - row.start == 1 for row in self._rows)
        return is_single and len({self._texts(row)[0].text for row in self._rows}) == 1

    def _has_heading(self, row: Row) -> bool:
        return row.has(self._outline, "heading")

    def _is_pictured(self, row: Row) -> bool:
        return bool(row.links) and row.has(self._outline, "image")

    def _is_tile(self, row: Row) -> bool:
        """Return True for a picture and a few words, all about one page."""
        is_brief = row.length(self._outline) < 2 * _SENTENCE_LENGTH
        return is_brief and len(set(map(_target, row.links))) == 1 and self._is_pictured(row)

    def _has_parts(self, row: Row) -> bool:
        """Return True if a row has more than a name and a count, as in "Kettles (12)"."""
        return sum(not text.text.strip("()[] ").isdecimal() for text in self._texts(row)) > 1

    def _is_offer(self, row: Row) -> bool:
        """Return True if a row has a name and prices, unlike prose that mentions a sum."""
        amounts = self._page.amounts.inside(row)
        priced = {amount.position for amount in amounts}
        # The name is a linked picture, or a text with no price that is a link or over three
        # characters long.
        is_named = self._is_pictured(row) or any(
            place not in priced and (len(text.text) > 3 or text.element.tag == "a")
            for place, text in enumerate(self._texts(row), row.start)
        )
        if amounts and all(amount.is_in_sentence for amount in amounts):
            return False
        # An amount `is_named` if its markup or its label calls it a price.
        has_price_tag = any(each.is_named and not each.is_in_sentence for each in amounts)
        is_card = has_price_tag and row.length(self._outline) < _TEXT_LENGTH
        is_prose = not is_card and self._is_section(row) and not self._is_titled(row)
        return (is_named or self._has_heading(row)) and not is_prose

    def _is_sentence(self, row: Row) -> bool:
        """Return True for a paragraph or bullet point of running text, which may have links."""
        texts = self._texts(row)
        if row.element.tag in ("ul", "ol") and not row.links:
            return True  # a text's bullet points
        if row.element.tag not in ("p", "li") or texts[0].line != texts[-1].line:
            return False
        linked = sum(len(text.text) for text in texts if is_link_text(text))
        is_mostly_words = row.length(self._outline) - linked > max(linked, _SENTENCE_LENGTH)
        return is_mostly_words and not self._is_titled(row)

    def _is_section(self, row: Row) -> bool:
        """Return True for a row of sentences, with at most a heading or a question besides."""
        lines = self._line_lengths(row)
        prose = sum(length for length in lines if length > _SENTENCE_LENGTH)
        if row.element.tag in ("tr", "dt") or prose <= MOST * sum(lines):
            return False
        if prose > _TEXT_LENGTH:
            return True
        # Three kinds of short cells beside the prose, such as a name, a date and a place, make it a
        # record.
        cells = self._cells[self._rows.index(row)]
        return len({cell.path for cell in cells if len(cell.text) <= _SENTENCE_LENGTH}) < 3

    def _is_chapter(self, row: Row) -> bool:
        """Return True for a heading and what follows it, with no element around them."""
        return len(row.elements) > 1 and row.element.tag in HEADINGS

    def _line_lengths(self, row: Row) -> list[int]:
        lines = groupby(self._texts(row), key=lambda text: text.line)
        return [sum(len(text.text) for text in line) for _, line in lines]

    def _is_titled(self, row: Row) -> bool:
        """Return True if a row has a link as its title, or an action link such as "Read more"."""
        headings = row.inside(self._outline, "heading")[:1]
        # A title's link starts at one of these positions.
        places = {row.start, *(heading.start for heading in headings)}
        first = self._texts(row)[0]
        if len(first.text) < _MENU_LENGTH and first.element.end == row.start + 1:
            places.add(row.start + 1)  # after a date or a number
        return any(
            link.start in places or self._page.lexicon["row_action"].fullmatch(text.lower())
            for link in row.links
            for text in [self._outline.text_of(link)]
        )

    def _is_submenu(self, row: Row) -> bool:
        """Return True for a caption followed by three or more short links and little else."""
        if row.grid or len({_target(link) for link in row.links}) < 3:
            return False
        short = (t for t in self._texts(row)[1:] if len(t.text) < 2 * _MENU_LENGTH)
        return sum(map(is_link_text, short)) >= 0.9 * (row.end - row.start - 1)

    def _is_choice(self, row: Row) -> bool:
        """Return True for an option of a filter or a form, but not for a card with a checkbox."""
        kinds = {each.attribute("type") for each in row.inside(self._outline, "input")}
        # Hidden inputs and quantities do not count. An option has at most three texts.
        is_ticked = row.element.tag in ("label", "button") or bool(kinds - {"hidden", "number"})
        return is_ticked and not row.grid and row.end - row.start < 4 and not self._is_pictured(row)

    def _is_labelled_value(self, row: Row) -> bool:
        """Return True for a label with its value. Such rows together describe one thing."""
        if row.grid:
            first = row.grid.cells[0]
            is_term = first is not None and first.tag == "th"
            has_colon = self._texts(row)[0].text.endswith(":")
            return len(row.grid.cells) == 2 and (is_term or has_colon)
        return row.end - row.start <= 2 and is_label(self._outline, row.start)


def _target(link: Element) -> str:
    return link.attribute("href").partition("#")[0]


def is_link_text(text: Text) -> bool:
    """Return True if a text stands within three levels of a link."""
    return any(each.tag == "a" for each in text.element.upwards(3))
