"""Plan the keys of a source that visits the links in a sheet, for `add rivals.csv`.

The sheet's other columns become `list_columns`, each with a field's name and a type.
"""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from extraction_pipeline.cli.onboarding.options import AddOptions
from extraction_pipeline.cli.onboarding.source_file import SourcePlan
from extraction_pipeline.common.values import Locale
from extraction_pipeline.common.values.column_types import infer_type
from extraction_pipeline.common.values.columns import ColumnParser, notation_of
from extraction_pipeline.errors import UsageError
from extraction_pipeline.extraction.paths.names import field_name, hints_of
from extraction_pipeline.fetching.url_lists import LinkTable, read_link_table
from extraction_pipeline.sources.yaml_file import suggestion
from extraction_pipeline.visits.watch_lists import PREFIX, column_headings, heading_path

# Other columns stay text. A whole number is often a code, and a later row may have letters in it.
KEPT_TYPES = ("price", "decimal", "number", "date")


class WatchList:
    """Hold a list of addresses that was given to `add`."""

    def __init__(self, options: AddOptions) -> None:
        self._path = Path(options.address)
        if not self._path.is_file():
            raise UsageError(f"--compare-by needs a CSV or Excel file, and {options.url} is none.")
        self._table: LinkTable = read_link_table(
            self._path, wide=bool(options.compare_by), encoding=options.csv_options.encoding
        )
        self._headings = column_headings(self._table)
        self._compare_by = options.compare_by and self._column_named(options.compare_by)

    @property
    def first_link(self) -> str:
        """Return the first address in the list."""
        return self._table.links[0].url

    def complete(self, plan: SourcePlan, taken: Collection[str]) -> SourcePlan:
        """Add the list's columns to a plan. `taken` names the columns that the pages fill."""
        names = {name: f"{PREFIX}{name}" if name in taken else name for name in self._headings}
        columns = {names[name]: self._type_of(name) for name in self._headings}
        doubts = [
            f"the column {self._headings[name]!r} is kept as `{new}`, since the pages give `{name}`"
            for name, new in names.items()
            if new != name
        ]
        count = len({link.url for link in self._table.links})
        return replace(
            plan,
            found=f"a list of {count:,} link{'s' * (count != 1)}",
            first_link=self.first_link,
            list_columns=columns,
            compare_by=names[self._compare_by] if self._compare_by else None,
            doubts=[*plan.doubts, *doubts],
        )

    def _column_named(self, typed: str) -> str:
        by_heading = {heading.casefold(): name for name, heading in self._headings.items()}
        name = by_heading.get(typed.strip().casefold()) or field_name(heading_path(typed))
        if name in self._headings:
            return name
        mend = "Give it a first row of headings."
        if self._headings:
            mend = suggestion(typed, self._headings.values())
        raise UsageError(
            f"--compare-by: {self._path} has no column `{typed}` beside its links. {mend}"
        )

    def _type_of(self, name: str) -> str:
        if name == self._compare_by:
            return "text"
        heading = self._headings[name]
        cells = self._table.columns[heading]
        # `machine=False`: people typed these cells, so they are not in a program's number format.
        parser = ColumnParser(cells, Locale(), notation_of(cells), machine=False)
        kind = infer_type(cells, parser, hints_of(heading_path(heading), is_quoted=True)).name
        return kind if kind in KEPT_TYPES else "text"
