"""Tells rows of records from other things that repeat: menus, filters, paragraphs, spec sheets."""

from collections import Counter
from collections.abc import Callable
from itertools import groupby
from statistics import median

from propcache import cached_property

from extraction_pipeline.page.analyzed_page import AnalyzedPage
from extraction_pipeline.page.content.labels import is_label
from extraction_pipeline.page.dom.outline import HEADINGS, Element, Text
from extraction_pipeline.page.groups.cells_cells import RowCell, cells_of
from extraction_pipeline.page.groups.rows import Row

MOST = 0.6
_SAMPLE = 12  # rows by which a group is judged
_MENU_LENGTH = 22  # characters from which a text is longer than a menu's
_SENTENCE_LENGTH = 80
_TEXT_LENGTH = 600  # characters of sentences that are more than a summary
_CARD_SIZE = 80  # texts
_UNIFORM = 0.45  # the share of a row's cells that most rows have too
_UNEVEN = 4  # times as long as another, from which a few rows are the parts of a layout


class RowClassifier:
    """Judge a repeated group by what most rows of a sample are like."""

    def __init__(self, page: AnalyzedPage, rows: list[Row]) -> None:
        self._page, self._outline = page, page.outline
        self._rows = rows[:: 1 + len(rows) // _SAMPLE]

    def has_records(self, is_priced: bool) -> bool:
        """Return True if the rows are records, and not a menu, a filter, prose or a layout."""
        rows = self._rows
        if len(rows) < 2 or self._most(self._is_sentence) or self._most(self._is_choice):
            return False
        if all(row.end - row.start == 1 for row in rows) and self._have_equal_texts():
            return False  # each row's button
        if self._is_layout() or (not self._is_linked and self._most(self._is_labelled_value)):
            return False
        if is_priced and self._most(self._is_offer):
            # A reduced price may have more parts than all the rest of its card.
            return (self._is_linked and all(map(self._is_tile, rows))) or self._is_uniform
        is_list = self._are_teasers() if self._is_linked else self._are_entries()
        return is_list and self._is_uniform

    def has_cards(self) -> bool:
        """Return True if each row presents a separate thing.

        The ways to buy one product do not, since they have no page of their own.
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
        is_text = self._most(lambda row: self._is_section(row) or self._is_chapter(row))
        is_text = is_text and not self._most(self._is_titled)
        if is_text or self._most(self._is_submenu):
            return False
        is_long = median(row.length(self._outline) for row in self._rows) >= _MENU_LENGTH
        says_more = is_long or self._most(self._has_parts) or self._most(self._is_pictured)
        is_pair = self._most(self._has_parts) and self._most(self._is_titled)
        is_pair = is_pair and not any(link.attribute("rel") for r in self._rows for link in r.links)
        return self._most(self._has_heading) or (says_more and (len(self._rows) > 2 or is_pair))

    def _are_entries(self) -> bool:
        """Return True if rows with no price and no link still fill the same columns."""
        rows = self._rows
        cells = self._cells
        columns = Counter(cell.column for row in cells for cell in row)
        stable = sum(count > MOST * len(rows) for count in columns.values())
        is_regular = stable >= max(2, MOST * median(map(len, cells)))
        is_varied = len({tuple(cell.text for cell in row) for row in cells}) > MOST * len(rows)
        labels = Counter(label for row in cells for label in {cell.label for cell in row} if label)
        is_labelled = sum(count > MOST * len(rows) for count in labels.values()) > 1
        is_text = self._most(self._is_section) and not is_labelled
        return len(rows) > 2 and is_regular and is_varied and not is_text

    @cached_property
    def _is_linked(self) -> bool:
        """Return True if most rows lead to a page that no other does."""
        targets = [
            {_target(link) for link in row.links if self._leads(link, row)} for row in self._rows
        ]
        counts = Counter(target for own in targets for target in own)
        return sum(any(counts[t] == 1 for t in own) for own in targets) >= MOST * len(targets)

    def _leads(self, link: Element, row: Row) -> bool:
        """Return True if a link leads to the row's subject, unlike a link in a sentence."""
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
        lengths = [row.length(self._outline) for row in self._rows]
        heading = self._page.heading
        has_h1 = heading is not None and heading.tag == "h1"
        holders = sum(self._page.regions.holds_heading(row.element.node) for row in self._rows)
        is_uneven = max(lengths) > _UNEVEN * max(min(lengths), _SENTENCE_LENGTH)
        return len(lengths) < 4 and (is_uneven or bool(has_h1 and holders and self._has_one_h1()))

    def _has_one_h1(self) -> bool:
        return sum(each.tag == "h1" for each in self._outline.by_kind["heading"]) == 1

    def _most(self, test: Callable[[Row], bool]) -> bool:
        return sum(map(test, self._rows)) >= MOST * len(self._rows)

    def _texts(self, row: Row) -> list[Text]:
        return self._outline.texts[row.start : row.end]

    def _have_equal_texts(self) -> bool:
        return len({self._outline.texts[row.start].text for row in self._rows}) == 1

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
        is_named = self._is_pictured(row) or any(
            place not in priced and (len(text.text) > 3 or text.element.tag == "a")
            for place, text in enumerate(self._texts(row), row.start)
        )
        is_mention = amounts and all(amount.is_in_sentence for amount in amounts)
        is_tagged = any(each.is_named and not each.is_in_sentence for each in amounts)
        if not (is_tagged and row.length(self._outline) < _TEXT_LENGTH):
            is_mention = is_mention or (self._is_section(row) and not self._is_titled(row))
        return (is_named or self._has_heading(row)) and not is_mention

    def _is_sentence(self, row: Row) -> bool:
        texts = self._texts(row)
        if row.element.tag in ("ul", "ol") and not row.links:
            return True  # a text's bullet points
        if row.element.tag not in ("p", "li") or texts[0].line != texts[-1].line:
            return False
        linked = sum(len(text.text) for text in texts if is_link_text(text))
        is_mostly_words = row.length(self._outline) - linked > max(linked, _SENTENCE_LENGTH)
        return is_mostly_words and not self._is_titled(row) and not self._has_labels(row)

    def _is_section(self, row: Row) -> bool:
        """Return True for a row of sentences, with at most a heading or a question besides."""
        lines = self._lines(row)
        prose = sum(length for length in lines if length > _SENTENCE_LENGTH)
        if row.element.tag in ("tr", "dt") or prose <= MOST * sum(lines):
            return False
        if prose > _TEXT_LENGTH:
            return True
        cells = self._cells[self._rows.index(row)]
        return len({cell.path for cell in cells if len(cell.text) <= _SENTENCE_LENGTH}) < 3

    def _has_labels(self, row: Row) -> bool:
        return sum(text.text.endswith((":", "：")) for text in self._texts(row)[:20]) > 1

    def _is_chapter(self, row: Row) -> bool:
        """Return True for a heading and what follows it, with no element around them."""
        return len(row.elements) > 1 and row.element.tag in HEADINGS

    def _lines(self, row: Row) -> list[int]:
        lines = groupby(self._texts(row), key=lambda text: text.line)
        return [sum(len(text.text) for text in line) for _, line in lines]

    def _is_titled(self, row: Row) -> bool:
        """Return True if a row has a link as its title, or an action link such as "Read more"."""
        headings = row.inside(self._outline, "heading")[:1]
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
        if row.grid or len({_target(link) for link in row.links}) < 3:
            return False
        short = (t for t in self._texts(row)[1:] if len(t.text) < 2 * _MENU_LENGTH)
        return sum(map(is_link_text, short)) >= 0.9 * (row.end - row.start - 1)

    def _is_choice(self, row: Row) -> bool:
        """Return True for an option of a filter or a form, but not for a card with a checkbox."""
        kinds = {each.attribute("type") for each in row.inside(self._outline, "input")}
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
