"""Read an HTML table by its headings, as a CSV file is read."""

from collections.abc import Iterable
from itertools import islice

from extraction_pipeline.common.records_records import Values
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction.lists.reading import list_rows
from extraction_pipeline.extraction.paths import PathReader
from extraction_pipeline.extraction.paths.matching import path_by_values
from extraction_pipeline.extraction.paths.rows import PageRows
from extraction_pipeline.page import Page, Region
from extraction_pipeline.page.formats import joined_path
from extraction_pipeline.page.groups import RepeatedGroup
from extraction_pipeline.page.long_tables import shorten_long_tables

LISTS_SEARCHED = 10


def has_main_table(page: Page) -> bool:
    """Return True if the page's main list is a table with headings."""
    group = shorten_long_tables(page).page.groups.main if page.format == "html" else None
    return bool(group and group.headers)


class TableReader(PathReader):
    """Read a table with its headings as paths, and find a renamed column by its values."""

    def _rows(self, page: Page, known: Iterable[Values]) -> PageRows:
        if page.format != "html":
            return super()._rows(page, known)
        short = shorten_long_tables(page).page
        usual = self._usual_table(short)
        if group := usual or short.groups.main:
            rows, _ = list_rows(page, group, self._store.notations())
            if usual or not self.has_learned or self._has_known_records(rows, known):
                return rows
        if short.health.is_empty:
            return PageRows(page, [])
        raise PipelineError("has no table with the usual headings, and no list with their values")

    def _usual_table(self, page: Page) -> RepeatedGroup | None:
        """Return the table whose headings are the known ones, though another may be longer."""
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
        """Tell a redesign of the table from another list that the page has."""
        name = next(iter(self._schema.key or self._schema.fields))
        values = [each.get(name) for each in known] or self._store.samples(name)
        field, sample = self._schema.fields[name], rows.sample
        return any(path_by_values(sample, name, field, [path], values) for path in rows.paths)
