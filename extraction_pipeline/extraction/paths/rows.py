"""Parse the values that paths give in one page's rows, and make records of them.

`PageRows` wraps the rows, which are JSON objects or a table's columns. Its `column` method reads
one field in all of them, and `records_of` joins such columns into records. The work goes by column
so that a million rows stay cheap, and so that one clear value can settle a whole column's notation.

A column's *notation* is how it writes its values: its decimal mark, the order of day and month, and
its unit. A value that cannot be read is UNREAD in a column, and is left out of its record.
"""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from operator import itemgetter
from typing import Any, NamedTuple

from msgspec import UNSET
from propcache import cached_property

from extraction_pipeline.common.records import (
    Evidence,
    Method,
    Record,
    Rejection,
    batch_size,
)
from extraction_pipeline.common.values.columns import ColumnParser, Notation
from extraction_pipeline.extraction.paths.cells import (
    UNREAD,
    CellReader,
    are_clean,
    column_parser,
    common_value,
    is_filled,
    proven_notation,
    table_notation,
    with_nulls,
)
from extraction_pipeline.extraction.paths.names import (
    currency_of,
    field_names,
    is_called,
    name_of,
)
from extraction_pipeline.page import Page
from extraction_pipeline.page.formats import (
    ColumnTable,
    is_machine_written,
    joined_path,
    key_paths,
    keys_of,
    search,
)
from extraction_pipeline.page.formats.grids import check_size
from extraction_pipeline.sanitizing.cleaning import MAX_SHOWN, shown
from extraction_pipeline.sanitizing.finishing import pack_finished
from extraction_pipeline.sources import Field, Schema, currency_column, has_constraints

SAMPLE_ROWS = 200

# Matches a sign of HTML in a text: "</p>", "<br>" or "&amp;".
_MARKUP = re.compile(r"</[a-z][a-z0-9]*>|<br\s*/?>|&(?:#\d+|amp|nbsp|quot);")

# In a larger table, each cell's evidence would take longer to store than the values do.
MAX_CELLS_WITH_EVIDENCE = 750_000


class ValueColumn(NamedTuple):
    """Hold one field's canonical values, row by row."""

    path: str
    values: list[Any]
    currencies: list[Any] | None  # of a price
    rejections: list[Rejection]

    @property
    def has_values(self) -> bool:
        """Return True if any row has a value."""
        return any(map(is_filled, self.values))


class PageRows:
    """Hold one page's rows, and read their columns by path."""

    def __init__(
        self,
        page: Page,
        rows: list[Any] | ColumnTable,
        notations: Mapping[str, Notation] | None = None,
        field_paths: dict[str, str] | None = None,
    ) -> None:
        """Wrap the rows.

        `notations` says, by path, how the values were written on other pages. `field_paths` has
        each column's path by its field's name, if those names are not made from the headings.
        """
        check_size(len(rows), columns=1)
        self.page, self._rows = page, rows
        self._known = notations or {}
        self._field_paths = field_paths
        self._whole = self  # the full table, if this is a sample of it
        # These two are cached by the path, and by whether the field is an integer.
        self._parsers: dict[tuple[str, bool], ColumnParser] = {}
        self._notations: dict[tuple[str, bool], Notation] = {}
        self._raw: dict[str, list[Any]] = {}
        self._texts: dict[str, list[Any]] = {}  # each path's distinct values, if they are texts
        if isinstance(rows, ColumnTable):
            self._raw = {joined_path("", name): cells for name, cells in rows.columns.items()}

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def is_table(self) -> bool:
        """Return True if people wrote its cells as texts, under headings."""
        return isinstance(self._rows, ColumnTable) or self.page.format in ("csv", "excel", "pdf")

    @cached_property
    def paths(self) -> list[str]:
        """Return the path to every key or column that the rows have."""
        if isinstance(self._rows, ColumnTable):
            return [joined_path("", name) for name in self._rows.columns]
        return key_paths(self._rows)

    @cached_property
    def field_paths(self) -> dict[str, str]:
        """Return the path to each column of a table, by the name that its field gets."""
        return self._whole._field_paths or (field_names(self.paths) if self.is_table else {})

    @cached_property
    def sample(self) -> "PageRows":
        """Return the first rows, which parse their values as the whole table does."""
        if len(self) <= SAMPLE_ROWS:
            return self
        rows = self._rows
        sample = PageRows(
            self.page,
            rows.first(SAMPLE_ROWS) if isinstance(rows, ColumnTable) else rows[:SAMPLE_ROWS],
        )
        sample._whole = self
        return sample

    def raw(self, path: str) -> list[Any]:
        """Return each row's unparsed value at a path."""
        if path not in self._raw:
            self._raw[path] = [search(path, row) for row in self._rows]
        return self._raw[path]

    def shows(self, path: str) -> bool:
        """Return True if some row has a value there."""
        values = self._raw.get(path) or (search(path, row) for row in self._rows)
        return any(map(is_filled, values))

    def has_keys(self, path: str) -> bool:
        """Return True if the keys in a path exist in the rows, even if their values are null."""
        if path in self.paths:
            return True
        wanted = keys_of(path)
        keys = [keys_of(each) for each in self.paths]
        # If `offer` is null or an empty list in every row, `offer.price` may well still exist.
        for each, own_keys in zip(self.paths, keys, strict=True):
            if own_keys == wanted[: len(own_keys)] and not self.shows(each):
                return True
        # The path has a function, pipe, filter or index outside quotes.
        is_computed = bool(re.search(r"[(|?]|\[\d", re.sub(r'"[^"]*"', "", path)))
        # Such a path is never in `paths`, so it is enough that each of its keys occurs somewhere.
        return is_computed and set(wanted) <= {key for ours in keys for key in ours}

    def as_text(self, path: str) -> str:
        """Return the path that gives the text of a value, if that is HTML."""
        values = [value for value in self.sample.raw(path) if value is not None]
        # The cells of an HTML list are plain text already.
        if self._is_html_list or not all(isinstance(value, str) for value in values):
            return path
        # WordPress's API puts HTML under the key `rendered`.
        is_html = path.endswith(".rendered") or any(map(_MARKUP.search, values))
        return f"text({path})" if is_html else path

    def is_textual(self, field: Field, path: str) -> bool:
        """Return True if a field's numbers or dates are written as texts, which have a notation."""
        is_figure = field.datatype.is_numeric or field.datatype.is_temporal
        return is_figure and any(isinstance(value, str) for value in self.raw(path))

    def proven_notation(self, field: Field, path: str) -> Notation:
        """Return how a column writes numbers and dates, as its values show or once showed.

        Only what the values prove counts: "1.234,5" proves a decimal comma, but "1,234" does not.
        """
        is_integer = field.type == "integer"
        if (path, is_integer) not in self._notations:
            cells, known = self.items(path), self._known.get(path)
            self._notations[path, is_integer] = proven_notation(
                cells, known, is_integer=is_integer, machine=self._is_machine_written
            )
        return self._notations[path, is_integer]

    def parser(self, field: Field, path: str) -> ColumnParser:
        """Return the parser for a path's values, with the notation of the whole column."""
        if self._whole is not self:
            return self._whole.parser(field, path)
        machine = self._is_machine_written
        if not (field.datatype.is_numeric or field.datatype.is_temporal):
            return ColumnParser((), self.page.locale, Notation(), machine=machine)
        if (key := (path, field.type == "integer")) not in self._parsers:
            notations = self.proven_notation(field, path), self._table_notation
            self._parsers[key] = column_parser(
                self.page, path, self.items(path), *notations, machine=machine
            )
        return self._parsers[key]

    def items(self, path: str) -> list[Any]:
        """Return a path's values with lists flattened. A column of texts is deduplicated."""
        values = self.raw(path)
        if path in self._texts:
            return self._texts[path]
        if (kinds := set(map(type, values))) <= {str, type(None)}:
            return self._texts.setdefault(path, list(dict.fromkeys(values)))
        if list not in kinds:
            return values
        return [each for value in values for each in (value if type(value) is list else [value])]

    def column(self, name: str, field: Field, path: str) -> ValueColumn:
        """Read a field in every row. Each distinct text is parsed once."""
        cells = self.raw(path)
        is_plain_text = field.datatype.is_text and not (field.many or has_constraints(field))
        if is_plain_text and are_clean(cells):
            return ValueColumn(path, [cell or None for cell in cells], None, [])
        reader = CellReader(self.page, name, field, self.parser(field, path))
        if not field.datatype.is_money:
            values = list(map(itemgetter(0), reader.read_all(cells)))
            return ValueColumn(path, values, None, reader.rejections)
        found = reader.read_all(self._amounts(path), self._currencies(path))
        amounts, currencies = (list(map(itemgetter(part), found)) for part in (0, 1))
        return ValueColumn(path, amounts, currencies, reader.rejections)

    def values(self, field: Field, path: str) -> list[Any]:
        """Return each row's canonical value, or None where there is none."""
        return with_nulls(self.column("value", field, path).values)

    def fits(self, field: Field, path: str) -> bool:
        """Return True if a path has values, and most are of the field's type."""
        column = self.column("value", field, path)
        return sum(map(is_filled, column.values)) > len(column.rejections)

    def mostly_fits(self, field: Field, path: str) -> bool:
        """Return True if a path fits the field in the first rows, or else in all of them."""
        return self.sample.fits(field, path) or (self.sample is not self and self.fits(field, path))

    @property
    def _is_html_list(self) -> bool:
        return self.page.format == "html" and isinstance(self._rows, ColumnTable)

    @property
    def _is_machine_written(self) -> bool:
        return not self._is_html_list and is_machine_written(self.page)

    @cached_property
    def _table_notation(self) -> Notation:
        if not self.is_table:
            return Notation()
        return table_notation([self.sample.raw(path) for path in self.paths])

    def _amounts(self, path: str) -> list[Any]:
        """Return a price's cells, scaled by a sibling key for minor units: 350 and 2 give 3.50."""
        parent = path.rpartition(".")[0]
        siblings = (each for each in self.paths if each.rpartition(".")[0] == parent)
        unit = next((each for each in siblings if is_called("minor_unit", each)), None)
        # A path with a function or an index is left as it is, and so is a cell with a decimal
        # point.
        if not unit or "(" in path or "[" in path:
            return self.raw(path)
        scaled = self.raw(f"minor_units({path}, {unit})")
        amounts = []
        for amount, cell in zip(scaled, self.raw(path), strict=True):
            if isinstance(amount, Decimal) and "." not in str(cell):
                # WooCommerce uses minor units, and writes 0 for a product that has no price.
                amounts.append(amount or None)
            else:
                amounts.append(cell)
        return amounts

    def _currencies(self, path: str) -> list[Any]:
        """Return each row's currency, from the heading, the nearest key or the document's top."""
        if unit := currency_of(path, self.page.locale):
            return [unit] * len(self)
        named = [each for each in self.paths if is_called("currency", each)]
        nearness = {each: _nearness(each, path) for each in named}
        nearest = [each for each in named if nearness[each] == max(nearness.values())]
        if nearest:
            # A row has a currency only if all the equally near keys, and all their items, agree.
            columns = zip(*map(self.raw, nearest), strict=True)
            return [common_value([common_value(sign) for sign in signs]) for signs in columns]
        document = None if self.is_table else self.page.document
        top = document if isinstance(document, dict) else {}
        return [common_value([top[key] for key in top if is_called("currency", key)])] * len(self)


def _nearness(path: str, other: str) -> tuple[int, int]:
    """Rank by shared words, then fewest others: `price_currency` before `shipping.currency`."""
    ours, theirs = (set(name_of(each).split()) for each in (path, other))
    return len(ours & theirs), -len(ours - theirs)


def records_of(rows: PageRows, columns: Mapping[str, ValueColumn], schema: Schema) -> list[Record]:
    """Make a record of each row. A long table's records are packed to save memory."""
    if len(rows) <= batch_size(len(columns)):
        return records_in(rows, columns)
    # Paths are stored and shown as a kind of selector, so their evidence names that method.
    evidence = _evidence(rows, columns, "selectors")
    return pack_finished(schema, rows.page.url, _cells(columns), evidence).as_list()


def records_in(
    rows: PageRows, columns: Mapping[str, ValueColumn], method: Method = "selectors"
) -> list[Record]:
    """Make a record of each row. Each lacks the fields whose values could not be read."""
    cells, records = _cells(columns), []
    by_row = zip(*cells.values(), strict=True)
    for row, evidence in zip(by_row, _evidence(rows, columns, method), strict=False):
        values = {name: value for name, value in zip(cells, row, strict=True) if value is not UNSET}
        records.append(Record(rows.page.url, values, evidence))
    return records


def _cells(columns: Mapping[str, ValueColumn]) -> dict[str, list[Any]]:
    """Return the values of each field and currency, with UNSET where one could not be read."""
    cells = {}
    for name, column in columns.items():
        cells[name] = column.values
        if column.currencies is not None:
            cells[currency_column(name)] = column.currencies
    for name, values in cells.items():
        if UNREAD in values:
            cells[name] = [UNSET if value is UNREAD else value for value in values]
    return cells


def _evidence(
    rows: PageRows, columns: Mapping[str, ValueColumn], method: Method
) -> Iterator[dict[str, Evidence]]:
    """Yield each row's evidence by field, which is empty in a very large table."""
    keeps_evidence = len(rows) * len(columns) <= MAX_CELLS_WITH_EVIDENCE
    read = [
        (name, column.values, rows.raw(column.path), f"data: {column.path}")
        for name, column in columns.items()
        if column.path and keeps_evidence
    ]
    for number in range(len(rows)):
        evidence = {}
        for name, values, texts, note in read:
            value, raw = values[number], texts[number]
            if is_filled(value):
                # A text that equals its value is clean already, so it only needs to be cut short.
                snippet = raw[:MAX_SHOWN] if raw == value and type(raw) is str else shown(raw)
                evidence[name] = Evidence(method, snippet, note)
        yield evidence
