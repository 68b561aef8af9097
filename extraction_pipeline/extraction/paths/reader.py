"""Read one schema's records by paths during one visit, and repair the paths that break.

A field with no `path` gets one on the first visit, by its name or by an example's value. If an API
later renames `price` to `pricing.amount`, the new path is found because it has the values that the
last visit stored. The paths are kept in a `PathStore`.

"Key" has two meanings here: a JSON key or column heading within a path, and `schema.key`, the
fields that identify a record.

`PageRows` holds one page's rows. It `shows` a path if some row has a value there, and the path
`fits` a field if most of those values are of the field's type. A column's *notation* is how it
writes its values, such as its decimal mark and the order of day and month. A field is *pinned* if
the user has forbidden repairs of its path.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from extraction_pipeline.common.records import (
    Reading,
    Record,
    Repair,
    Values,
    garbage_collection_paused,
)
from extraction_pipeline.common.values import InvalidValue
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction.pages import PageSet
from extraction_pipeline.extraction.paths import matching
from extraction_pipeline.extraction.paths.cells import UNREAD, is_filled
from extraction_pipeline.extraction.paths.rows import PageRows, ValueColumn, records_of
from extraction_pipeline.extraction.paths.store import PathStore
from extraction_pipeline.page import Page
from extraction_pipeline.page.formats import (
    WHOLE,
    default_records_path,
    list_paths,
    records_at,
    stated_error,
)
from extraction_pipeline.page.formats.merchant import next_price_change
from extraction_pipeline.sanitizing.cleaning import shown
from extraction_pipeline.sources import Field, Schema
from extraction_pipeline.sources.schema import PRESET_FIELDS

KEYS_SHOWN = 12
VANISHED = "no record has `{}` any more; it becomes null if the next visit agrees"


class KnownValues:
    """Iterate lazily over the last visit's values, which only a repair needs to unpack."""

    def __init__(self, pages: Collection[list[Record]]) -> None:
        self._pages = pages

    def __iter__(self) -> Iterator[Values]:
        return (record.values for records in self._pages for record in records)


class PathReader:
    """Read pages by paths, and learn and repair those. It touches no network, disk or clock."""

    def __init__(
        self,
        schema: Schema,
        stored: dict[str, Any] | None = None,
        statistics: dict[str, Any] | None = None,
    ) -> None:
        self._schema = schema
        self._store = PathStore(schema, stored)
        # For each field whose JSON key or column has vanished, when a page last lacked it.
        self._vanished_before: dict[str, str] = dict(statistics or {})
        self._vanished = dict(self._vanished_before)  # the same, as updated by this visit

    @property
    def repairs(self) -> list[Repair]:
        """Return the repairs made during this visit."""
        return self._store.repairs

    @property
    def has_learned(self) -> bool:
        """Return True if the path of any field has been learned."""
        return bool(self._store.template.rules)

    def dump(self) -> dict[str, Any]:
        """Return the learned paths in the form in which they are stored."""
        return self._store.dump()

    def statistics(self) -> dict[str, Any]:
        """Return the state that the next visit's reader takes as `statistics`.

        It has no counts. For each field whose JSON key or column has vanished, it has the fetch
        time of the last page that lacked it.
        """
        return self._vanished

    def read(self, page: Page) -> Reading:
        """Read one page on a copy of the reader, so that many threads may call this at once."""
        return type(self)(self._schema, self.dump()).read_pages(PageSet.of(page))[page.url]

    def read_pages(self, pages: PageSet) -> dict[str, Reading]:
        """Return each page's reading by URL, learning and repairing paths on the way."""
        # Throughout this class, `known` has the records' values at their last good reading.
        known = KnownValues(pages.last_records.values())
        readings: dict[str, Reading] = {}
        # How many pages were read before the last change to a path, and to a column's notation.
        before_path = before_notation = 0
        for number, url in enumerate(pages.urls):
            edits, notation_edits = self._store.edits, self._store.notation_edits
            readings[url] = self._read_page(pages, url, known)
            if self._store.edits != edits:
                before_path = number
            if self._store.notation_edits != notation_edits:
                before_notation = number
        # A later page may settle a path, or an order of dates, that an earlier one left in doubt.
        # So read again all pages before a new notation, and those before a new path that had a gap.
        for number, url in enumerate(pages.urls[: max(before_path, before_notation)]):
            if number < before_notation or readings[url].unread or not readings[url].whole:
                readings[url] = self._read_page(pages, url, known)
        return readings

    def learn(self, page: Page, records: Sequence[Record]) -> bool:
        """Use trusted records to find the paths of fields that could not be matched by name."""
        edits = self._store.edits
        with suppress(PipelineError):
            rows = self._rows(page, [])
            for name in self._schema.fields:
                if not self._store.paths(name):
                    values = [record.values.get(name) for record in records]
                    self._adopt(rows, name, self._by_values(rows, name, values))
        return self._store.edits != edits

    def correct(self, page: Page, record: Record, names: list[str]) -> dict[str, str]:
        """Read fields from the columns that have the corrected values. Return the failures.

        `record` has the right values, and `names` lists the fields that were corrected. A field is
        changed only if it has a learned path and none is declared, and exactly one column has its
        value in the record's row.
        """
        rows, problems = self._rows(page, []), {}
        number = self._row_of(rows, record, names)
        for name in names:
            field = self._schema.fields[name]
            wanted = record.values.get(name)
            paths = rows.paths if number is not None and is_filled(wanted) else []
            found = [path for path in paths if rows.values(field, path)[number or 0] == wanted]
            if len(found) == 1 and self._store.paths(name) and not field.path:
                self._store.repair(rows, name, found[0], known=[])
            else:
                problems[name] = "no single column has this value; give the field its `path`"
        return problems

    def _row_of(self, rows: PageRows, record: Record, corrected: list[str]) -> int | None:
        """Return the number of the one row that has a record's other values."""
        numbers = set(range(len(rows)))
        key = self._schema.key
        # Match by the identifying fields, or by all other fields if one of those was corrected.
        for name in key if set(corrected).isdisjoint(key) else record.values:
            if name in self._schema.fields and name not in corrected and self._store.paths(name):
                values = rows.values(self._schema.fields[name], self._store.paths(name)[0])
                numbers = {each for each in numbers if values[each] == record.values.get(name)}
        return numbers.pop() if len(numbers) == 1 else None

    @garbage_collection_paused()
    def _read_page(self, pages: PageSet, url: str, known: Iterable[Values]) -> Reading:
        try:
            if not (page := pages.open(url)):
                return Reading(url, problem="the page could not be opened")
            known = known if self._schema.many else pages.known(url)
            return self._read_rows(self._rows(page, known), known)
        except PipelineError as error:
            return Reading(url, problem=str(error))

    def _rows(self, page: Page, known: Iterable[Values]) -> PageRows:
        """Find a page's rows, following their list if it has moved. Raises PipelineError."""
        if error := stated_error(page):
            raise PipelineError(f"reports an error: {shown(error)}")
        can_move = page.format in ("json", "html", "excel")  # the records may move to another path
        path = self._store.records_path if can_move else self._schema.path
        if not path:
            is_list = self._schema.many or page.format == "excel"
            path = default_records_path(page) if is_list else WHOLE
        found = records_at(page, path) if path else None
        is_missing = can_move and self._schema.many and not found
        if is_missing and (moved := matching.list_by_values(page, *self._known_keys(known))):
            self._store.move_records(page.url, moved)
            path, found = moved, records_at(page, moved)
        if found is None or path is None:
            where = f" at `{path}`" if path else ""
            lists = _listed(list_paths(page.document))
            raise PipelineError(f"has no records{where}; set `path`. Its lists: {lists}")
        if not self._schema.many and len(found) != 1:
            raise PipelineError(f"has {len(found):,} records, not one; set `records: many`")
        if can_move and found:
            self._store.note_records(path)
        return PageRows(page, found, self._store.notations())

    def _known_keys(self, known: Iterable[Values]) -> tuple[Field, list[Any]]:
        """Return the first identifying field with its known values, which recognize the list."""
        name = next(iter(self._schema.key or self._schema.fields))
        values = [each.get(name) for each in known] or self._store.samples(name)
        return self._schema.fields[name], values

    def _read_rows(self, rows: PageRows, known: Iterable[Values]) -> Reading:
        url, schema = rows.page.url, self._schema
        reading = Reading(url, whole=True, expires=next_price_change(rows.page))
        if not len(rows):
            return reading
        columns: dict[str, ValueColumn] = {}
        # Read the identifying fields (`schema.key`) first. They match each row to its known values.
        for name in dict.fromkeys([*schema.key, *schema.fields]):
            try:
                path = self._path(rows, name, columns, known)
                columns[name] = self._column(reading, rows, name, path)
            except InvalidValue as doubt:
                reading.unread[name] = str(doubt)
        self._store.note_keys(rows)
        unread_keys = [name for name in schema.key if name in reading.unread]
        if unread_keys or not any(column.has_values for column in columns.values()):
            reasons = (f"{name}: {reading.unread[name]}" for name in unread_keys or reading.unread)
            why = next(reasons, "has no value for any field")
            return Reading(url, unread=reading.unread, rejections=reading.rejections, problem=why)
        for name, column in columns.items():
            if column.rejections and name not in schema.key:
                self._report_stale_values(reading, name, columns, known)
        reading.records = records_of(rows, columns, schema)
        return reading

    def _report_stale_values(
        self, reading: Reading, name: str, columns: dict[str, ValueColumn], known: Iterable[Values]
    ) -> None:
        """Report a field as not extracted if an old value stays where a new one does not fit."""
        column = columns[name]
        before = self._known_values(name, columns, known)
        pairs = zip(column.values, before, strict=False)
        if any(new is UNREAD and is_filled(old) for new, old in pairs):
            first = column.rejections[0]
            reading.unread[name] = (
                f"`{column.path}` has {first.value!r}, which {first.reason}, so an old value "
                "stays; give the field another type if that is as it should be"
            )

    def _column(self, reading: Reading, rows: PageRows, name: str, path: str | None) -> ValueColumn:
        """Read a field, or give nulls if it has no path. Raise InvalidValue if no value fits."""
        field = self._schema.fields[name]
        if path is None:
            nulls = [None] * len(rows)
            return ValueColumn("", nulls, nulls if field.datatype.is_money else None, [])
        column = rows.column(name, field, path)
        reading.rejections += column.rejections
        if column.rejections and not column.has_values:
            first = column.rejections[0]
            raise InvalidValue(f"`{path}` has {first.value!r}: {first.reason}")
        return column

    def _path(
        self, rows: PageRows, name: str, columns: dict[str, ValueColumn], known: Iterable[Values]
    ) -> str | None:
        """Return a field's path on this page, learning or repairing it if need be.

        Return None if the field is absent, and raise InvalidValue if that cannot be told.
        `columns` has the fields of this page that were read so far.
        """
        field = self._schema.fields[name]
        paths = self._store.paths(name)
        # 1. The field has no path yet, so find one.
        if not paths:
            return self._first_path(rows, name)
        # 2. The usual case: a stored path has values, and they fit the field's type.
        for path in paths:
            if rows.shows(path) and rows.mostly_fits(field, path):
                self._adopt(rows, name, path)
                return path
        # 3. The path has never had a value, so there is nothing to repair it from.
        if not self._store.samples(name):
            return self._never_shown(rows, name, paths[0])
        # The stored paths fail here. A replacement must be a new path that no field reads.
        # `same_role` drops those that name a former price, such as `regular_price`, unless the
        # field is a former price itself.
        new = matching.same_role(name, paths[0], self._store.new_paths(rows))
        named = None if field.path else matching.path_by_name(rows, name, field, nested=False)
        named = named if named in new else None
        # 4. On the first visit nothing was renamed: the files just differ in their headings. Keep
        # the path that matches the field's name as an alternative.
        if self._store.is_first_visit:
            if named:
                self._store.add(name, named)
            return named or paths[0]
        # 5. Repair the path: by the known values, by the old JSON key, or else by the field's name.
        if not self._store.is_pinned(name):
            before = self._known_values(name, columns, known)
            if repaired := self._repaired(rows, name, new, before) or named:
                self._store.repair(rows, name, repaired, before)
                self._vanished.pop(name, None)
                return repaired
        # 6. There is no repair, but the old path has values. Those that do not fit are rejected
        # later.
        if rows.shows(paths[0]):
            return paths[0]
        # 7. The old path has no values, so the field is absent. If its JSON key or column is gone
        # too, `_check_absence` raises unless that can be trusted.
        suspects = [path for path in new if rows.sample.fits(field, path)]
        if not rows.has_keys(paths[0]):
            self._check_absence(rows, name, suspects)
        return None

    def _first_path(self, rows: PageRows, name: str) -> str | None:
        """Find a field's path for the first time, by the examples' values or by its name."""
        schema, field = self._schema, self._schema.fields[name]
        if field.judgement:  # it is derived, as a summary is, and stands under no key
            raise InvalidValue("only a model can read this; set EXTRACTION_MODEL")
        # The user did not name a preset's fields, so they may be absent unless they are required,
        # and a key nested in another is not taken for them. The same goes for `variant`, which is
        # added to the fields of a source that reads variants.
        is_ready_made = name in PRESET_FIELDS.get(schema.preset or "", ()) or name == "variant"
        path = self._by_values(rows, name, self._example_values(rows, name))
        path = path or matching.path_by_name(rows, name, field, nested=not is_ready_made)
        self._adopt(rows, name, path)
        if path or (is_ready_made and not field.required):
            return path
        raise InvalidValue(f"no key has its name; set its `path` to one of: {_listed(rows.paths)}")

    def _never_shown(self, rows: PageRows, name: str, path: str) -> str:
        """Accept a path that never had a value only if its key exists, to catch typos."""
        if rows.shows(path) or rows.has_keys(path):
            return path
        raise InvalidValue(f"no record has `{path}`; set `path` to one of: {_listed(rows.paths)}")

    def _repaired(self, rows: PageRows, name: str, new: list[str], before: list[Any]) -> str | None:
        """Return the new path that has a field's known values or its old key."""
        field, sample = self._schema.fields[name], rows.sample
        # Compare row by row (`aligned`) if these rows' last values are known. Otherwise look for
        # the field's stored samples, in any order.
        if any(map(is_filled, before := before[: len(sample)])):
            path = matching.path_by_values(sample, name, field, new, before, aligned=True)
        else:
            path = matching.path_by_values(sample, name, field, new, self._store.samples(name))
        return path or matching.moved_path(sample, field, self._store.paths(name)[0], new)

    def _known_values(
        self, name: str, columns: dict[str, ValueColumn], known: Iterable[Values]
    ) -> list[Any]:
        """Return the field's last value for each row, matched by the key columns read so far."""
        key = self._schema.key
        if not self._schema.many:
            return [next((each.get(name) for each in known), None)]
        by_key = {str([each.get(part) for part in key]): each.get(name) for each in known}
        parts = [columns[part].values for part in key if part in columns]
        return [by_key.get(str(list(values))) for values in zip(*parts, strict=True)]

    def _check_absence(self, rows: PageRows, name: str, suspects: list[str]) -> None:
        """Raise InvalidValue unless a missing key can be trusted to mean null.

        `suspects` are new paths whose values fit the field, so the key may have been renamed to
        one.
        """
        old = self._store.paths(name)[0]
        if suspects or self._schema.fields[name].required:
            keys = _listed(suspects or rows.paths)
            pinned = ", and it is pinned" if self._store.is_pinned(name) else ""
            raise InvalidValue(f"`{old}` is gone{pinned}; set its `path`, perhaps to: {keys}")
        now = rows.page.fetched_at.isoformat() if rows.page.fetched_at else ""
        # A key that every record used to have must also be missing from a later fetch. So raise
        # unless an earlier visit missed it too, on a page that was fetched before this one.
        if not self._store.is_sparse(name) and now <= self._vanished_before.get(name, now):
            self._vanished[name] = max(now, self._vanished.get(name, now))
            raise InvalidValue(VANISHED.format(old))

    def _adopt(self, rows: PageRows, name: str, path: str | None) -> None:
        """Store a path that works, so that its field no longer counts as vanished."""
        if path:
            self._store.learn(rows, name, path)
            # If it first vanished in this visit, on another page, then that note must stay.
            if name in self._vanished_before:
                self._vanished.pop(name, None)

    def _by_values(self, rows: PageRows, name: str, values: list[Any]) -> str | None:
        field = self._schema.fields[name]
        if not any(map(is_filled, values)):
            return None
        return matching.path_by_values(rows, name, field, rows.paths, values)

    def _example_values(self, rows: PageRows, name: str) -> list[Any]:
        """Parse the values that the source's examples give for a field."""
        typed = [{"value": example.values.get(name)} for example in self._schema.examples]
        return PageRows(rows.page, typed).values(self._schema.fields[name], "value")


def _listed(paths: Iterable[str]) -> str:
    every = list(paths)
    return ", ".join(every[:KEYS_SHOWN] + (["..."] if every[KEYS_SHOWN:] else [])) or "none"
