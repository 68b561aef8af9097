"""Turn a page's main list into rows, and those into fields and records."""

import re
from dataclasses import dataclass

from extraction_pipeline.common.records_records import Record
from extraction_pipeline.common.values.columns_columns import Notation
from extraction_pipeline.extraction.lists.columns import card_columns
from extraction_pipeline.extraction.lists.columns_columns import ListColumn, split_reference
from extraction_pipeline.extraction.lists.columns_tables import table_columns
from extraction_pipeline.extraction.paths.cells import with_nulls
from extraction_pipeline.extraction.paths.inference import InferredTable, column_type, infer_columns
from extraction_pipeline.extraction.paths.names import field_name, number_repeats
from extraction_pipeline.extraction.paths.rows import PageRows
from extraction_pipeline.extraction.paths.rows_records import records_in
from extraction_pipeline.page import Page
from extraction_pipeline.page.formats import ColumnTable, joined_path
from extraction_pipeline.page.formats.grids_grids import column_names
from extraction_pipeline.page.formats.grids_totals import total_rows
from extraction_pipeline.page.groups import RepeatedGroup
from extraction_pipeline.page.long_tables import shorten_long_tables

_BLANK = re.compile(r"[-–—?]*|n/a", re.IGNORECASE)


@dataclass(frozen=True)
class InferredList(InferredTable):
    """Hold the table that was inferred from a page's main list, with its records."""

    records: list[Record]


def read_list(page: Page) -> InferredList | None:
    """Return the page's main list, or None if the main content has no list of records."""
    group = shorten_long_tables(page).page.groups.main if page.format == "html" else None
    if group is None:
        return None
    rows, columns = list_rows(page, group)
    paths = {name: path for name, path in rows.field_paths.items() if columns[path].is_usual}
    types = {name: columns[path].type for name, path in paths.items() if columns[path].type}
    if not (table := infer_columns(rows, paths, types=types)):
        return None
    read = {}
    for name, field in table.fields.items():
        column = rows.column(name, field, paths[name])
        # All records have the same fields, so a value that cannot be read is null.
        currencies = column.currencies and with_nulls(column.currencies)
        read[name] = column._replace(values=with_nulls(column.values), currencies=currencies)
    return InferredList(**vars(table), records=records_in(rows, read, method="preset"))


def list_rows(
    page: Page, group: RepeatedGroup, notations: dict[str, Notation] | None = None
) -> tuple[PageRows, dict[str, ListColumn]]:
    """Return the texts of a list that the abridged page has, and its columns by their paths."""
    short, omitted = shorten_long_tables(page)
    listed = list(
        table_columns(short, group, omitted) if group.headers else card_columns(short, group)
    )
    columns = []
    for column in listed:
        column.texts = {n: t for n, t in column.texts.items() if t[3:] or not _BLANK.fullmatch(t)}
        if column.texts or group.headers:
            columns += [column, *split_reference(column, is_usual=not group.is_priced)]
    numbers = sorted({number for column in columns for number in column.texts})
    cells = []
    for column in columns:
        missing = "" if column.is_headed else None
        cells.append([column.texts.get(number, missing) for number in numbers])
    headed = [own for own, column in zip(cells, columns, strict=True) if column.is_headed]
    for number in reversed(total_rows(headed)):
        for own in cells:
            del own[number]
    headings = column_names(_heading(short, *pair) for pair in zip(columns, cells, strict=True))
    by_path = {joined_path("", name): each for name, each in zip(headings, columns, strict=True)}
    # Columns that only some pages have come last, so that they take no other column's name.
    paths = sorted(by_path, key=lambda path: not by_path[path].is_usual)
    names = number_repeats(by_path[path].field or field_name(path) or "text" for path in paths)
    table = ColumnTable(dict(zip(headings, cells, strict=True)))
    return PageRows(short, table, notations, dict(zip(names, paths, strict=True))), by_path


def _heading(page: Page, column: ListColumn, cells: list[str | None]) -> str:
    """Name a column that the page does not name after its type."""
    if field_name(joined_path("", column.name)) or column.is_headed:
        return column.name
    return column.type or column_type(PageRows(page, ColumnTable({"value": cells})), "value").name
