"""Decide whether rows that repeat are records, and not a menu, a filter or paragraphs."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from math import sqrt
from statistics import median

from propcache import cached_property

from extraction_pipeline.page.analyzed_page import AnalyzedPage
from extraction_pipeline.page.content.amount_parsing import Amount, PriceRole, cue_before
from extraction_pipeline.page.content.labels import is_label
from extraction_pipeline.page.content.regions import Region
from extraction_pipeline.page.dom.outline import HEADINGS, Element, Outline, Text
from extraction_pipeline.page.groups.cells import (
    RowCell,
    Title,
    cells_of,
    is_sponsored,
    recommended_cards,
    titles_of,
)
from extraction_pipeline.page.groups.rows import Row, text_between

# Tell rows of records from other things that repeat: menus, filters, paragraphs, spec sheets.
# --------------------------------------------------------------------------------------------------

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
        self._rows = rows[:: 1 + len(rows) // _SAMPLE]

    def has_records(self, is_priced: bool) -> bool:
        """Return True if the rows are records, and not a menu, a filter, prose or a layout."""
        rows = self._rows
        if len(rows) < 2 or self._most(self._is_sentence) or self._most(self._is_choice):
            return False
        if all(row.end - row.start == 1 for row in rows) and self._have_equal_texts():
            return False  # identical single texts are buttons, one from each real row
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
            {_target(link) for link in row.links if self._leads_to_subject(link, row)}
            for row in self._rows
        ]
        counts = Counter(target for own in targets for target in own)
        return sum(any(counts[t] == 1 for t in own) for own in targets) >= MOST * len(targets)

    def _leads_to_subject(self, link: Element, row: Row) -> bool:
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


# Rows that repeat, and whether they are records.
# --------------------------------------------------------------------------------------------------

# What a row's length is multiplied by, beyond 1, if it has such a part.
_WEIGHTS = {"price": 1.5, "headers": 1.5, "link": 0.5, "image": 0.5, "heading": 0.5}
_SHOWCASE = 0.1  # the share of its score that a featured box, such as a carousel, keeps
# The "products" of "/products/kettle".
_FOLDER = re.compile(r"(?:(?:https?:)?//[^/]+)?(?!//)/([^/?#]+)/[^/?#]")
_FULL_ROW = 400  # characters; a longer row scores no higher


class RepeatedGroup:
    """Hold a set of repeated rows, and derive their cells, titles, prices and score."""

    def __init__(
        self,
        page: AnalyzedPage,
        rows: list[Row],
        region: Region,
        headers: list[str] | None = None,
        is_featured: bool = False,
    ) -> None:
        self._page, self._outline = page, page.outline
        self.head = rows[0] if not headers and _starts_with_head(page.outline, rows) else None
        self.rows = rows[1:] if self.head else rows
        self.region = region
        self.headers = headers or []  # a table's, by column
        self.is_featured = is_featured  # a carousel, or a few picks such as "Best sellers"

    @cached_property
    def cells(self) -> list[list[RowCell]]:
        """Return the cells of each row."""
        return list(map(self._table_cells, self.rows)) if self.rows[0].grid else self.pieces

    @cached_property
    def pieces(self) -> list[list[RowCell]]:
        """Return the cells of each row, splitting a table's cell that holds several values."""
        if self.rows[0].grid:
            return list(map(self._table_pieces, self.rows))
        cells = cells_of(self._outline, self.rows)
        if self.head is None:
            return cells
        names = [cell.text for cell in cells_of(self._outline, [self.head])[0]]
        whole = next((row for row in cells if len(row) == len(names)), [])
        labels = {cell.column: name for cell, name in zip(whole, names, strict=False)}
        return [[replace(c, label=labels.get(c.column, c.label)) for c in row] for row in cells]

    @cached_property
    def titles(self) -> list[Title]:
        """Return each row's title and its own link."""
        return titles_of(self._page, self.rows, self.pieces)

    @cached_property
    def without_adverts(self) -> "RepeatedGroup":
        """Return the group without sponsored cards, banners and trailing recommendations."""
        shelved = recommended_cards([row.element.node for row in self.rows], self._page.lexicon)

        def is_paid(row: Row) -> bool:
            if row.element.node.mem_id in shelved:
                return True
            texts = [text.text for text in self._outline.texts[row.start : row.end]]
            return is_sponsored(row.element.node, self._page.lexicon, texts)

        own = self.rows if self.headers else [row for row in self.rows if not is_paid(row)]
        # Some sites put the word in every card, and let a style sheet choose where it shows.
        own = self._without_banners(own if len(own) > 0.1 * len(self.rows) else self.rows)
        if len(own) == len(self.rows):
            return self
        rows = [*filter(None, [self.head]), *own]
        return RepeatedGroup(self._page, rows, self.region, is_featured=self.is_featured)

    def _without_banners(self, rows: list[Row]) -> list[Row]:
        """Drop from a list of offers the rows with no price that lead elsewhere on the site."""
        offers = {r for r in rows if any(a.role is PriceRole.CURRENT for a in self.amounts_in(r))}
        if self.headers or not MOST * len(rows) < len(offers) < len(rows):
            return rows
        shared = set.intersection(*map(_folders, offers)) - {""}
        return [r for r in rows if r in offers or not (shared and r.links) or shared & _folders(r)]

    @cached_property
    def is_priced(self) -> bool:
        """Return True if at least a third of the rows show a price. Sold-out ones may show none."""
        return sum(bool(self.amounts_in(row)) for row in self.rows) >= len(self.rows) / 3

    def amounts_in(self, row: Row, title: RowCell | None = None) -> list[Amount]:
        """Return a row's amounts.

        An amount in the title ("Gift Card $50") counts only if the row has no other.
        """
        inside = self._page.amounts.inside
        if title and (in_title := inside(title)):
            return [each for each in self.amounts_in(row) if each not in in_title] or in_title
        if not row.grid:
            return inside(row)
        amounts = [amount for part in row.parts for amount in inside(part)]
        # Where a row has several sums, a column's header may say what each is for.
        for cell, header in zip(row.grid.cells, self.headers, strict=False):
            cue = cue_before(header.lower(), self._page.lexicon) if len(amounts) > 1 else None
            if cell and cue and len(own := inside(cell)) == 1:
                named = replace(own[0], cue=cue, role=cue.role)
                amounts = [named if each is own[0] else each for each in amounts]
        is_offered = any(amount.role is PriceRole.CURRENT for amount in amounts)
        return amounts if is_offered else [each for part in row.parts for each in inside(part)]

    @cached_property
    def has_cards(self) -> bool:
        """Return True if each row has a heading, a picture or a page of its own."""
        return RowClassifier(self._page, self.rows).has_cards()

    @cached_property
    def score(self) -> float:
        """Score how likely this is the page's own list.

        Many short rows outweigh a few long sections.
        """
        total = 0.0
        for row in self.rows:
            features = {
                "price": self.amounts_in(row),
                "headers": self.headers,
                "link": row.links,
                "image": row.has(self._outline, "image"),
                "heading": row.has(self._outline, "heading"),
            }
            weight = 1 + sum(_WEIGHTS[name] for name, found in features.items() if found)
            total += weight * sqrt(min(row.length(self._outline), _FULL_ROW))
        return total * (_SHOWCASE if self.is_featured else 1)

    @cached_property
    def share(self) -> float:
        """Return the group's share of the main content's text, not counting other links' text."""
        inside = {place for row in self.rows for place in range(row.start, row.end)}
        rest = sum(
            len(text.text)
            for place, text in enumerate(self._outline.texts)
            if place not in inside and not is_link_text(text)
            if self._page.regions.of(text.element.node) is Region.MAIN
        )
        return self.length / (self.length + rest)

    @cached_property
    def has_records(self) -> bool:
        """Return True unless this is a menu, a tag cloud, a filter, a spec sheet or prose."""
        return bool(self.headers) or RowClassifier(self._page, self.rows).has_records(
            self.is_priced
        )

    @cached_property
    def length(self) -> int:
        """Return the number of characters in all rows."""
        return sum(row.length(self._outline) for row in self.rows)

    def only_wraps(self, inner: "RepeatedGroup") -> bool:
        """Return True if its rows are sections that hold little but another list's rows."""
        if self.headers or len(inner.rows) <= len(self.rows) or inner.length < MOST * self.length:
            return False
        is_around = self.rows[0].start <= inner.rows[0].start < self.rows[0].end
        is_around = is_around and inner.rows[-1].end <= self.rows[-1].end
        is_whole = inner.is_priced or not self.is_priced
        is_other = is_around and inner.without_adverts is not self
        return is_other and is_whole and inner.has_cards and inner.has_records

    def _table_pieces(self, row: Row) -> list[RowCell]:
        """Split a table row's cells further, since one may hold a name and more."""
        return [
            replace(piece, column=f"{cell.column} {piece.column}", label=cell.label or piece.label)
            for cell in self._table_cells(row)
            for piece in cells_of(self._outline, [Row.of(self._outline, cell.element)])[0]
        ]

    def _table_cells(self, row: Row) -> list[RowCell]:
        assert row.grid
        labels = dict(enumerate(self.headers))
        cells = [(str(n), labels.get(n, ""), cell) for n, cell in enumerate(row.grid.cells)]
        return [
            RowCell(
                text_between(self._outline, cell.start, cell.end),
                cell,
                cell.start,
                cell.end,
                column,
                label,
            )
            for column, label, cell in [*cells, ("sequel", "", row.grid.sequel)]
            if cell
        ]


def _folders(row: Row) -> set[str]:
    """Return the first path segment of each of a row's links, such as "products"."""
    found = (_FOLDER.match(link.attribute("href")) for link in row.links)
    return {match[1] if match else "" for match in found}


def _starts_with_head(outline: Outline, rows: list[Row]) -> bool:
    """Return True if the first row holds headers, as in a table made of other elements."""

    def is_head(row: Row) -> bool:
        around = outline.texts[row.start].element.upwards(3)
        is_declared = any(each.attribute("role") == "columnheader" for each in around)
        return is_declared or row.element.is_named("head_markup")

    return len(rows) > 2 and is_head(rows[0]) and not is_head(rows[1])
