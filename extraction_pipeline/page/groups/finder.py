"""Find every list on a page, and choose the one that is the page's own.

Readers ask `page.groups`. On a shop's category page, the menu, the filters, a "Best sellers"
carousel and the product grid all repeat. The first two are no records, and the carousel scores low,
so `page.groups.main` is the grid.

The page's *outline* lists its visible texts in order. A row or an element covers those from
position `start` up to `end`, and its `size` is their number. A *region* is a part of the page, such
as its main content or its sidebar.
"""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import zip_longest
from operator import attrgetter

from propcache import cached_property

from extraction_pipeline.page.analyzed_page import AnalyzedPage
from extraction_pipeline.page.content.labels import is_label
from extraction_pipeline.page.content.regions import Region
from extraction_pipeline.page.dom.outline import HEADINGS, Element
from extraction_pipeline.page.formats.grids import total_rows
from extraction_pipeline.page.groups.group import RepeatedGroup
from extraction_pipeline.page.groups.rows import (
    Row,
    build_rows,
    element_signature,
    repeated_elements,
)
from extraction_pipeline.page.groups.tables import HtmlTable, TableRow, read_tables

_SEARCHED = (Region.MAIN, Region.SIDEBAR, Region.COMMENTS)
_LAYOUT_CELL = 40  # a table with a cell of this many text nodes is probably page layout


class GroupFinder:
    """Find the lists of records on a page, and rank them."""

    def __init__(self, page: AnalyzedPage) -> None:
        self._page, self._outline = page, page.outline
        self._featured_boxes = FeaturedBoxes(page)

    def __iter__(self) -> Iterator[RepeatedGroup]:
        """Yield the lists of records, the highest score first. No two overlap.

        Judging a list takes far longer than finding it, so each is judged when its turn comes.
        """
        taken = bytearray(len(self._outline.texts))  # 1 for each text of a list already yielded
        for group in self._ranked():
            if any(taken.find(1, row.start, row.end) >= 0 for row in group.rows):
                continue
            # Skip menus and prose, and sections that hold little but the cards of another list.
            if group.has_records and not any(map(group.only_wraps, self._candidates)):
                yield group
                for row in group.rows:
                    taken[row.start : row.end] = b"\1" * (row.end - row.start)

    @property
    def all(self) -> list[RepeatedGroup]:
        """Return all lists of records, the highest score first."""
        return list(self)

    @cached_property
    def main(self) -> RepeatedGroup | None:
        """Return the best list of the main content. The page may still be about something else."""
        return next((group for group in self if group.region is Region.MAIN), None)

    @property
    def lists_offers(self) -> bool:
        """Return True if priced cards make up most of the page, as in a shop's category."""
        main = self.main
        return bool(main and main.is_priced and main.has_cards and main.share >= 0.5)

    def of_elements(self, elements: list[Element]) -> RepeatedGroup:
        """Make a group of elements that are known to be rows, such as a selector's matches."""
        rows = [Row.of(self._outline, element) for element in elements]
        return RepeatedGroup(self._page, rows, Region.MAIN)

    @cached_property
    def tables(self) -> list[HtmlTable]:
        """Return the page's tables that hold data and are not layout."""
        return [table for table in read_tables(self._outline) if _holds_data(table)]

    def _ranked(self) -> Iterator[RepeatedGroup]:
        """Yield the candidates without their adverts, by their score after that removal.

        Finding adverts is slow and only lowers a score, so it is done from the top, as needed.
        """
        # These have lost their adverts, and the best is last. It is yielded once no candidate that
        # is still to come can beat it.
        waiting: list[RepeatedGroup] = []
        for group in self._candidates:
            while waiting and waiting[-1].score >= group.score:
                yield waiting.pop()
            insort(waiting, group.without_adverts, key=attrgetter("score"))
        yield from reversed(waiting)

    @cached_property
    def _candidates(self) -> list[RepeatedGroup]:
        return sorted(self._find_candidates(), key=lambda group: -group.score)

    def _find_candidates(self) -> Iterator[RepeatedGroup]:
        """Yield the possible lists: first the rows of data tables, then other repeated elements."""
        # The second search skips the children of these elements, since they are table rows or cells
        # that the first one covered.
        table_parents: set[Element | None] = set()
        for tables in _alike_tables(self.tables):
            grid = [
                row for table in tables for row in table.rows if not self._is_totals_row(row, table)
            ]
            # A record may take two <tr> elements. `row.sequel` is then the second, and otherwise
            # None.
            rows = [
                Row.of(self._outline, *filter(None, (row.element, row.sequel)), grid=row)
                for row in grid
            ]
            if not tables[0].headers and is_label(self._outline, rows[0].start):
                # A record may be a run of rows such as "Case: ...", "Judge: ..." and "Date: ...".
                # Such runs are used if there are fewer of them than an average table has rows.
                labelled = build_rows(self._outline, [row.element for row in grid])
                rows = labelled if len(labelled) < len(rows) / len(tables) else rows
            if tables[0].headers or not self._are_fields(rows):
                yield from self._by_region(rows, _shared_headers(tables))
            if tables[0].headers:
                table_parents.update(row.element for row in grid)
        table_parents.update(row.element.parent for table in self.tables for row in table.rows)
        for found in repeated_elements(self._outline, self._may_hold_records):
            if not any(each.parent in table_parents for each in found):
                rows = build_rows(self._outline, self._with_priced_siblings(found))
                if not self._are_fields(rows):
                    yield from self._by_region(rows, [])

    def _is_totals_row(self, row: TableRow, table: HtmlTable) -> bool:
        """Return True for a last row of totals. Its numbers add up, or its markup sets it apart."""
        opening = self._outline.texts[row.element.start].text.lower().rstrip(" :")
        is_last = row is table.rows[-1] and len(table.rows) > 1
        if not (is_last and self._page.lexicon["row_of_sums"].fullmatch(opening)):
            return False
        # It is set apart if it has a tag, or a "total" class, that the three rows above lack.
        if self._markup_of(row) - set().union(*map(self._markup_of, table.rows[-4:-1])):
            return True
        texts = (
            [self._outline.text_of(cell) if cell else None for cell in each.cells]
            for each in table.rows
        )
        return len(table.rows) - 1 in total_rows(list(zip_longest(*texts)))

    def _markup_of(self, row: TableRow) -> set[tuple[str, bool]]:
        """Return the tags in a row, except links, each with whether it is named "total"."""
        # `last` is the index of the last element inside the row, so this is the row and all in it.
        inner = self._outline.elements[row.element.index : row.element.last + 1]
        return {(each.tag, "total" in each.names) for each in inner if each.tag != "a"}

    def _with_priced_siblings(self, members: list[Element]) -> list[Element]:
        """Add the siblings with the same class and a price, whatever parts they have or lack.

        They are added only if they are fewer than the members.
        """
        shapes = {shape for shape in map(element_signature, members) if "." in shape}  # "li.card"
        known = set(members)
        amounts_in = self._page.amounts.inside
        parents = {member.parent for member in members} if shapes else set()
        others = [
            sibling
            for parent in parents
            if parent and amounts_in(parent)
            for sibling in self._outline.children(parent)
            if sibling not in known and element_signature(sibling) in shapes and amounts_in(sibling)
        ]
        if len(others) >= len(members):
            return members
        return sorted([*members, *others], key=lambda element: element.index)

    def _may_hold_records(self, element: Element) -> bool:
        return self._page.regions.of(element.node) in _SEARCHED

    def _by_region(self, rows: list[Row], headers: list[str]) -> Iterator[RepeatedGroup]:
        """Group rows by region, since a sidebar or a carousel may share their markup."""
        places: defaultdict[tuple[Region, bool], list[Row]] = defaultdict(list)
        for row in rows:
            region = self._page.regions.of(row.element.node)
            places[region, self._featured_boxes.contain(row.element)].append(row)
        for (region, is_featured), own in places.items():
            if region in _SEARCHED:
                yield RepeatedGroup(self._page, own, region, headers, is_featured)

    def _are_fields(self, rows: list[Row]) -> bool:
        """Return True if these are only the parts of larger rows.

        Such parts repeat the same labels in each larger row, or share one link there. If every
        card has the lines "Colour" and "Size", those lines are fields and the cards are the rows.
        """
        by_parent: defaultdict[Element | None, list[Row]] = defaultdict(list)
        for row in rows:
            by_parent[row.element.parent].append(row)
        if len(by_parent) < 2:
            return False
        openings = Counter(
            text
            for own in by_parent.values()
            for text in {self._outline.texts[row.start].text for row in own}
        )
        # Count the rows whose first text opens a row under several parents, and over half of them.
        labels = sum(count for count in openings.values() if count > max(1, len(by_parent) / 2))
        targets = {link.attribute("href") for row in rows for link in row.links}
        is_evenly_split = len({len(own) for own in by_parent.values()}) == 1
        are_single_texts = all(row.end - row.start == 1 for row in rows)
        share_links = 0 < len(targets) <= len(by_parent)
        # Each parent has equally many rows, and these are single texts or have, on average, at most
        # one link target for each parent.
        is_one_each = is_evenly_split and (are_single_texts or share_links)
        return is_one_each or labels > len(rows) / 2


class FeaturedBoxes:
    """Detect the boxes of featured items on one page, which rank below its other lists."""

    def __init__(self, page: AnalyzedPage) -> None:
        self._page = page
        self._known: dict[Element, bool] = {}

    def contain(self, row: Element) -> bool:
        """Return True if a row stands inside a carousel or a box of featured items."""
        climbed, box = [], row.parent
        # Climb until a box is cached, or contains the page's main heading or its <main>. Such a box
        # is the page's own content, so it is never a featured box.
        while box and box not in self._known and not self._page.regions.holds_heading(box.node):
            climbed.append(box)
            box = box.parent
        is_inside = box is not None and self._known.get(box, False)
        for each in reversed(climbed):
            is_inside = self._known[each] = is_inside or self._is_featured_box(each)
        return is_inside

    def _is_featured_box(self, box: Element) -> bool:
        if not box.parent or not box.size:
            return False
        if box.is_named("showcase_markup"):
            return True
        # Its heading is its first text, or the one before it.
        outline = self._page.outline
        for text in outline.texts[max(box.start - 1, 0) : box.start + 1]:
            heading = next((e for e in text.element.upwards(3) if e.tag in HEADINGS), None)
            if heading and not self._page.regions.holds_heading(heading.node):
                # A heading that lies deeper inside the box belongs to one of its cards.
                is_own = heading.parent is box or not box.holds(heading)
                words = outline.text_of(heading).lower()
                if is_own and self._page.lexicon["showcase_heading"].fullmatch(words):
                    return True
        return False


def _alike_tables(tables: list[HtmlTable]) -> list[list[HtmlTable]]:
    """Group the tables that are parts of one list.

    A list may be set as a table for each day or category, whose name may be its first header.
    """
    alike: defaultdict[object, list[HtmlTable]] = defaultdict(list)
    for table in tables:
        headers = [header.casefold() for header in table.headers]
        shape = len(table.rows[0].cells), table.element.depth
        # Tables match by their headers, without the first if there are over two. Those that have no
        # headers match by their width and their depth in the page.
        alike[tuple(headers[1:] if len(headers) > 2 else headers) or shape].append(table)
    return list(alike.values())


def _shared_headers(tables: list[HtmlTable]) -> list[str]:
    """Return each column's header if all the tables agree on it, and otherwise an empty one."""
    columns = zip(*(table.headers for table in tables), strict=False)
    return [own[0] if len(set(map(str.casefold, own))) == 1 else "" for own in columns]


def _holds_data(table: HtmlTable) -> bool:
    """Return True if all cells are small, or if the table has headers and over two rows."""
    sizes = [cell.size for row in table.rows for cell in row.cells if cell]
    return max(sizes) < _LAYOUT_CELL or (bool(table.headers) and len(table.rows) > 2)
