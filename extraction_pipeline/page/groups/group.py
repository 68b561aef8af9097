"""Describe one list on a page: its rows, their cells and prices, and its score.

`finder.py` makes a `RepeatedGroup` of each set of repeated elements, such as twelve
`<li class="card">`. Readers take the best one from `page.groups.main`.

The page's *outline* lists its visible texts in order, and a row covers those from position `start`
up to `end`. A row's `grid` has its cells if it is from a <table>, and is None otherwise. An
*amount* is a sum of money, and its role is CURRENT if it is today's price.
"""

import re
from dataclasses import replace
from math import sqrt

from propcache import cached_property

from extraction_pipeline.page.analyzed_page import AnalyzedPage
from extraction_pipeline.page.content.amount_parsing import Amount, PriceRole, cue_before
from extraction_pipeline.page.content.regions import Region
from extraction_pipeline.page.dom.outline import Outline
from extraction_pipeline.page.groups.cards import is_sponsored, recommended_cards
from extraction_pipeline.page.groups.cells import RowCell, cells_of
from extraction_pipeline.page.groups.row_classifier import MOST, RowClassifier, is_link_text
from extraction_pipeline.page.groups.rows import Row, text_between
from extraction_pipeline.page.groups.titles import Title, titles_of

# A row scores the square root of its length, times 1 plus the weight of each such part that it has.
_WEIGHTS = {"price": 1.5, "headers": 1.5, "link": 0.5, "image": 0.5, "heading": 0.5}
_FEATURED = 0.1  # the share of its score that a featured box, such as a carousel, keeps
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
        # The row of column names, in a table that is made of elements such as <div>.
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
        # The first row that has a cell for each name shows which column each name belongs to.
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
        recommended = recommended_cards([row.element.node for row in self.rows], self._page.lexicon)

        def is_paid(row: Row) -> bool:
            if row.element.node.mem_id in recommended:
                return True
            texts = [text.text for text in self._outline.texts[row.start : row.end]]
            return is_sponsored(row.element.node, self._page.lexicon, texts)

        own = self.rows if self.headers else [row for row in self.rows if not is_paid(row)]
        # Some sites put the word in every card, and let a style sheet choose where it shows.
        # So if nine rows in ten seem to be adverts, none is taken for one.
        own = self._without_banners(own if len(own) > 0.1 * len(self.rows) else self.rows)
        if len(own) == len(self.rows):
            return self
        rows = [*filter(None, [self.head]), *own]
        return RepeatedGroup(self._page, rows, self.region, is_featured=self.is_featured)

    def _without_banners(self, rows: list[Row]) -> list[Row]:
        """Drop from a list of offers the rows with no price that lead elsewhere on the site.

        Most rows must have a price. A row without one is dropped if it has links, and none is in a
        folder that all the priced rows link to, such as "/products/".
        """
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
        # Where a row has several sums, a column's header may say what each is for. A *cue* is
        # the role that words such as "RRP" give to a sum.
        for cell, header in zip(row.grid.cells, self.headers, strict=False):
            cue = cue_before(header.lower(), self._page.lexicon) if len(amounts) > 1 else None
            if cell and cue and len(own := inside(cell)) == 1:
                named = replace(own[0], cue=cue, role=cue.role)
                amounts = [named if each is own[0] else each for each in amounts]
        # Ignore the headers if they leave the row with no current price.
        is_offered = any(amount.role is PriceRole.CURRENT for amount in amounts)
        return amounts if is_offered else [each for part in row.parts for each in inside(part)]

    @cached_property
    def has_cards(self) -> bool:
        """Return True if each row has a heading, a picture or a page of its own."""
        return self._classifier.has_cards()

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
        return total * (_FEATURED if self.is_featured else 1)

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
        return bool(self.headers) or self._classifier.has_records(self.is_priced)

    @cached_property
    def length(self) -> int:
        """Return the number of characters in all rows."""
        return sum(row.length(self._outline) for row in self.rows)

    def only_wraps(self, inner: "RepeatedGroup") -> bool:
        """Return True if its rows are sections that hold little but another list's rows."""
        # The inner list must have more rows, hold most of this one's text, and lie within it.
        if self.headers or len(inner.rows) <= len(self.rows) or inner.length < MOST * self.length:
            return False
        starts_inside = self.rows[0].start <= inner.rows[0].start < self.rows[0].end
        if not starts_inside or inner.rows[-1].end > self.rows[-1].end:
            return False
        # Two cases are no wrapping: `inner` is this very list before its adverts were dropped, or
        # it is a list of titles inside priced cards, and so only a part of those cards.
        if inner.without_adverts is self or (self.is_priced and not inner.is_priced):
            return False
        return inner.has_cards and inner.has_records

    @cached_property
    def _classifier(self) -> RowClassifier:
        return RowClassifier(self._page, self.rows)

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
        cells.append(("sequel", "", row.grid.sequel))  # a second <tr> that belongs to the row
        return [
            RowCell(text_between(self._outline, e.start, e.end), e, e.start, e.end, column, label)
            for column, label, e in cells
            if e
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
