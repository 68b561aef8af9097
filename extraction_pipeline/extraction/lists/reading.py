"""Tell whether an HTML page is a list, and read its main list as a CSV file is read.

`page_kind` tells a listing from a page about one thing. `list_rows` cuts the list, be it a table or
cards, into named columns of texts. `read_list` infers fields from them, for `add`, `inspect_page`
and `infer: true`. `TableReader` reads a source's declared fields from a table with headings, so
that such a source needs no selectors.

A *path* here is a column's heading, quoted for JMESPath by `joined_path`. A column `is_usual` if it
becomes a field by default, and `is_headed` if it is one of a table's own columns. A group's `share`
is its part of the main content's text.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Literal
from urllib.parse import urlsplit

from extraction_pipeline.common.records import Record, Values
from extraction_pipeline.common.values import resolve_url
from extraction_pipeline.common.values.columns import Notation
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction.lists.cards import card_columns
from extraction_pipeline.extraction.lists.columns import ListColumn, split_reference
from extraction_pipeline.extraction.lists.tables import table_columns
from extraction_pipeline.extraction.paths import PathReader
from extraction_pipeline.extraction.paths.cells import with_nulls
from extraction_pipeline.extraction.paths.inference import InferredTable, column_type, infer_columns
from extraction_pipeline.extraction.paths.matching import path_by_values
from extraction_pipeline.extraction.paths.names import field_name, number_repeats
from extraction_pipeline.extraction.paths.rows import PageRows, records_in
from extraction_pipeline.extraction.presets import read_preset
from extraction_pipeline.page import Page, Region
from extraction_pipeline.page.formats import ColumnTable, joined_path
from extraction_pipeline.page.formats.grids import column_names, drop_rows, total_rows
from extraction_pipeline.page.groups import RepeatedGroup
from extraction_pipeline.page.long_tables import shorten_long_tables
from extraction_pipeline.sources import schema_of

_BLANK = re.compile(r"[-–—?]{0,3}|n/a", re.IGNORECASE)  # what a list shows for a missing value

LISTS_SEARCHED = 10  # the best lists of a page, among which a known table is looked for

PageKind = Literal["product", "job", "article", "listing", "other"]

# The share of the main text that a list needs for the page to be a listing.
_SHARE_OF_LIST_IN_ARTICLE = 0.6
_SHARE_OF_TABLE_IN_ARTICLE = 0.4
_SHARE_OF_SHORT_LIST = 0.3
_SHARE_OF_LONG_LIST = 0.1
_SHARE_OF_PRICE_LIST = 0.8  # with this much, it is a listing even if it also reads as a product
_LONG_LIST_ROWS = 8


@dataclass(frozen=True)
class InferredList(InferredTable):
    """Hold the table that was inferred from a page's main list, with its records."""

    rows: PageRows
    paths: dict[str, str]  # by field

    @cached_property
    def records(self) -> list[Record]:
        """Return the records. All have the same fields, so a value that cannot be read is null."""
        columns = {}
        for name, field in self.fields.items():
            column = self.rows.column(name, field, self.paths[name])
            currencies = column.currencies and with_nulls(column.currencies)
            columns[name] = column._replace(values=with_nulls(column.values), currencies=currencies)
        return records_in(self.rows, columns, method="preset")


def read_list(page: Page) -> InferredList | None:
    """Return the page's main list, or None if the main content has no list of records."""
    if not (group := _main_list(page)):
        return None
    rows, columns = list_rows(page, group)
    paths = {name: path for name, path in rows.field_paths.items() if columns[path].is_usual}
    types = {name: columns[path].type for name, path in paths.items() if columns[path].type}
    if not (table := infer_columns(rows, paths, types=types)):
        return None
    return InferredList(**vars(table), rows=rows, paths=paths)


def list_rows(
    page: Page, group: RepeatedGroup, notations: dict[str, Notation] | None = None
) -> tuple[PageRows, dict[str, ListColumn]]:
    """Return a list's rows, and its columns by path.

    `group` must be from the page as `shorten_long_tables` returns it. `notations` says, by path,
    how each column wrote its numbers and dates before.
    """
    # `short` lacks the middle rows of long tables, and `omitted` has those rows.
    short, omitted = shorten_long_tables(page)
    listed = table_columns(short, group, omitted) if group.headers else card_columns(short, group)
    columns = []
    for column in listed:
        column.texts = {n: t for n, t in column.texts.items() if not _BLANK.fullmatch(t)}
        if column.texts or group.headers:
            # Texts such as "2024/117: Road works" also give a column of references and one of
            # names. In a list with prices, those two never become fields by default.
            columns += [column, *split_reference(column, is_usual=not group.is_priced)]
    numbers = sorted({number for column in columns for number in column.texts})
    cells = []
    for column in columns:
        # A gap in a table's own column is an empty cell, as in a CSV file. Elsewhere it is no cell.
        missing = "" if column.is_headed else None
        cells.append([column.texts.get(number, missing) for number in numbers])
    headed = [own for own, column in zip(cells, columns, strict=True) if column.is_headed]
    drop_rows(cells, total_rows(headed))
    headings = column_names(_heading(short, *pair) for pair in zip(columns, cells, strict=True))
    by_path = {joined_path("", name): each for name, each in zip(headings, columns, strict=True)}
    # Columns that only some pages have come last, so that they take no other column's name.
    paths = sorted(by_path, key=lambda path: not by_path[path].is_usual)
    names = number_repeats(by_path[path].field or field_name(path) or "text" for path in paths)
    table = ColumnTable(dict(zip(headings, cells, strict=True)))
    return PageRows(short, table, notations, dict(zip(names, paths, strict=True))), by_path


def _heading(page: Page, column: ListColumn, cells: list[str | None]) -> str:
    """Return a column's name, or the name of its type if the page gives it none."""
    if field_name(joined_path("", column.name)) or column.is_headed:
        return column.name
    return column.type or column_type(PageRows(page, ColumnTable({"value": cells})), "value").name


def has_main_table(page: Page) -> bool:
    """Return True if the page's main list is a table with headings."""
    return bool((group := _main_list(page)) and group.headers)


def _main_list(page: Page) -> RepeatedGroup | None:
    return shorten_long_tables(page).page.groups.main if page.format == "html" else None


class TableReader(PathReader):
    """Read a table with its headings as paths, and find a renamed column by its values."""

    def _rows(self, page: Page, known: Iterable[Values]) -> PageRows:
        if page.format != "html":
            return super()._rows(page, known)
        short = shorten_long_tables(page).page
        usual = self._usual_table(short)
        if group := usual or short.groups.main:
            rows, _ = list_rows(page, group, self._store.notations())
            # Once paths are learned, a list with other headings must have the known records.
            if usual or not self.has_learned or self._has_known_records(rows, known):
                return rows
        if short.health.is_empty:  # the page itself says that its list has nothing
            return PageRows(page, [])
        raise PipelineError("has no table with the usual headings, and no list with their values")

    def _usual_table(self, page: Page) -> RepeatedGroup | None:
        """Return the table whose headings are the known ones, though another may be longer.

        Over half of its headings must be known, as a field's path or as a *landmark*, which is any
        path that the first visit saw.
        """
        known = set(self._store.template.landmarks)
        known.update(path for name in self._schema.fields for path in self._store.paths(name))

        def overlap(group: RepeatedGroup) -> int:
            return sum(joined_path("", heading) in known for heading in group.headers)

        lists = islice(page.groups, LISTS_SEARCHED if known else 0)
        tables = [
            group
            for group in lists
            if group.region is Region.MAIN or group is page.groups.main
            if 2 * overlap(group) > sum(map(bool, group.headers))
        ]
        return max(tables, key=overlap, default=None)

    def _has_known_records(self, rows: PageRows, known: Iterable[Values]) -> bool:
        """Return True if the rows have known key values, so they are the old table redesigned."""
        field, values = self._known_keys(known)
        return any(
            path_by_values(rows.sample, name="", field=field, candidates=[path], known=values)
            for path in rows.paths
        )


def page_kind(page: Page) -> PageKind:
    """Classify a page as a product, a job, an article, a listing or something else.

    A page that is nearly all a list of prices is a listing. Otherwise, it is a product or a job if
    that preset reads a record from it. What remains is a listing if its main list has a large
    enough share of the text. If the page also reads as an article, that list must be a table, lead
    to the site's other pages, or have a further page.
    """
    page = shorten_long_tables(page).page
    group = page.groups.main
    # `subject_name` is set if the page's schema.org data describes exactly one product.
    if group and _is_price_list(page, group) and not page.schema_org.subject_name:
        return "listing"
    if _reads_as(page, "product"):
        return "product"
    if _reads_as(page, "job"):
        return "job"
    is_article = _reads_as(page, "article")
    is_table = group and group.rows[0].grid
    if is_article and group and not (is_table or _links_within_site(page, group)):
        return "article"  # the list is only the article's sections, ranking or comments
    if group and group.share >= _least_share(page, group, is_article):
        return "listing"
    return "article" if is_article else "other"


def _is_price_list(page: Page, group: RepeatedGroup) -> bool:
    """Return True if a list with prices makes up nearly the whole page."""
    if len(group.rows) < 3 or group.share < _SHARE_OF_PRICE_LIST:
        return False
    if group.is_priced or not group.headers:
        return group.is_priced
    # A table counts if the page has amounts of money, and all of them are in it.
    return 0 < sum(len(page.amounts.inside(row)) for row in group.rows) == len(list(page.amounts))


def _links_within_site(page: Page, group: RepeatedGroup) -> bool:
    return leads_to_own_pages(page, group) or page.pager.has_more


def leads_to_own_pages(page: Page, group: RepeatedGroup) -> bool:
    """Return True if the titles of most rows are links to the site's other pages."""
    base, targets = page.locale.base_url, set()
    for _, cell, link in group.titles:
        if cell and link and link.start <= cell.start < link.end:
            targets.add((resolve_url(link.attribute("href"), base) or base).partition("#")[0])
    own = [url for url in targets - {base} if urlsplit(url).netloc == urlsplit(base).netloc]
    return len(own) > len(group.rows) / 2


def _least_share(page: Page, group: RepeatedGroup, is_article: bool) -> float:
    """Return the share of the page's text that a list needs to make the page a listing."""
    if is_article:
        return _SHARE_OF_TABLE_IN_ARTICLE if group.headers else _SHARE_OF_LIST_IN_ARTICLE
    if group.is_priced and group.has_cards:
        return 0  # a shop's category may have far more text about it than in its cards
    is_long = group.headers or page.pager.has_more or len(group.rows) >= _LONG_LIST_ROWS
    return _SHARE_OF_LONG_LIST if is_long else _SHARE_OF_SHORT_LIST


def _reads_as(page: Page, preset: str) -> bool:
    return bool(read_preset(schema_of(preset), page).records)
