"""One schema's paths during one visit."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction.pages import PageSet
from extraction_pipeline.extraction.paths import matching
from extraction_pipeline.extraction.paths.rows import Rows, is_filled
from extraction_pipeline.extraction.paths.store import PathStore
from extraction_pipeline.page import Page
from extraction_pipeline.page.formats import WHOLE, list_paths, main_list, rows_of, stated_error
from extraction_pipeline.records import Evidence, Reading, Record, Repair, Values
from extraction_pipeline.sanitizing.drops import shown
from extraction_pipeline.sources import Schema, currency_column
from extraction_pipeline.sources.preset_fields import PRESET_FIELDS
from extraction_pipeline.values import InvalidValue

KEYS_SHOWN = 12
VANISHED = "no record has `{}` any more; it becomes null if the next visit agrees"


class PathReader:
    """Reads pages, learns and repairs. It touches no network, disk or clock."""

    def __init__(
        self,
        schema: Schema,
        stored: dict[str, Any] | None = None,
        statistics: dict[str, Any] | None = None,
    ) -> None:
        self._schema = schema
        self._store = PathStore(schema, stored)
        # For each field whose key has vanished, when the last page without it was fetched.
        self._vanished_before: dict[str, str] = dict(statistics or {})
        self._vanished = dict(self._vanished_before)

    @property
    def repairs(self) -> list[Repair]:
        return self._store.repairs

    @property
    def has_learned(self) -> bool:
        return bool(self._store.template.rules)

    def dump(self) -> dict[str, Any]:
        return self._store.dump()

    def statistics(self) -> dict[str, Any]:
        return self._vanished

    def read(self, page: Page) -> Reading:
        """On a copy, so that many threads may call it at once."""
        return PathReader(self._schema, self.dump()).read_pages(PageSet.of(page))[page.url]

    def read_pages(self, pages: PageSet) -> dict[str, Reading]:
        known = [record.values for records in pages.last_records.values() for record in records]
        readings: dict[str, Reading] = {}
        outdated: list[str] = []
        for url in pages.urls:
            edits = self._store.edits
            readings[url] = self._read_page(pages, url, known)
            if self._store.edits != edits:
                outdated = list(readings)[:-1]
        # A later page may show the key that an earlier one left in doubt.
        for url in outdated:
            if readings[url].unread or not readings[url].whole:
                readings[url] = self._read_page(pages, url, known)
        return readings

    def learn(self, page: Page, records: Sequence[Record]) -> bool:
        """Find, from trusted records, the paths that no name gave."""
        edits = self._store.edits
        with suppress(PipelineError):
            rows = self._rows(page, [])
            for name in self._schema.fields:
                if not self._store.paths(name):
                    values = [record.values.get(name) for record in records]
                    self._adopt(rows, name, self._by_values(rows, name, values))
        return self._store.edits != edits

    def _read_page(self, pages: PageSet, url: str, known: list[Values]) -> Reading:
        try:
            if not (page := pages.open(url)):
                return Reading(url, problem="the page could not be opened")
            known = known if self._schema.many else pages.known(url)
            return self._read_rows(self._rows(page, known), known)
        except PipelineError as error:
            return Reading(url, problem=str(error))

    def _rows(self, page: Page, known: list[Values]) -> Rows:
        if error := stated_error(page):
            raise PipelineError(f"reports an error: {shown(error)}")
        is_json = page.format in ("json", "html")  # in other formats, the records cannot move
        path = self._store.records_path if is_json else self._schema.path
        path = path or (main_list(page.document) if self._schema.many else WHOLE)
        found = rows_of(page, path) if path else None
        if is_json and self._schema.many and not found and (moved := self._moved_list(page, known)):
            self._store.move_records(page.url, moved)
            path, found = moved, rows_of(page, moved)
        if found is None or path is None:
            where = f" at `{path}`" if path else ""
            lists = _listed(list_paths(page.document))
            raise PipelineError(f"has no records{where}; set `path`. Its lists: {lists}")
        if not self._schema.many and len(found) != 1:
            raise PipelineError(f"has {len(found):,} records, not one; set `records: many`")
        if is_json and found:
            self._store.note_records(path)
        return Rows(page, found)

    def _moved_list(self, page: Page, known: list[Values]) -> str | None:
        name = next(iter(self._schema.key or self._schema.fields))
        values = [each.get(name) for each in known] or self._store.samples(name)
        field = self._schema.fields[name]
        return matching.list_by_values(page, field, values) if values else None

    def _read_rows(self, rows: Rows, known: list[Values]) -> Reading:
        url, schema = rows.page.url, self._schema
        reading = Reading(url, [Record(url, {}) for _ in rows.rows], whole=True)
        if not rows.rows:
            return reading
        # The key comes first, since it pairs the other fields' values with the known ones.
        for name in dict.fromkeys([*schema.key, *schema.fields]):
            try:
                self._fill(reading, rows, name, self._path(rows, name, reading.records, known))
            except InvalidValue as doubt:
                reading.unread[name] = str(doubt)
        self._store.note_keys(rows)
        lost = [name for name in schema.key if name in reading.unread]
        if lost or not any(record.evidence for record in reading.records):
            reasons = (f"{name}: {reading.unread[name]}" for name in lost or reading.unread)
            why = next(reasons, "has no value for any field")
            return Reading(url, unread=reading.unread, rejections=reading.rejections, problem=why)
        return reading

    def _fill(self, reading: Reading, rows: Rows, name: str, path: str | None) -> None:
        field = self._schema.fields[name]
        if path is None:
            nulls = [name, currency_column(name)] if field.datatype.is_money else [name]
            for record in reading.records:
                record.values |= dict.fromkeys(nulls)
            return
        found, rejections = rows.column(name, field, path)
        reading.rejections += rejections
        if rejections and not any(is_filled(values.get(name)) for values in found):
            raise InvalidValue(f"`{path}` has {rejections[0].value!r}: {rejections[0].reason}")
        note = f"data: {path}"
        for record, values, raw in zip(reading.records, found, rows.raw(path), strict=True):
            record.values |= values
            if is_filled(values.get(name)):
                record.evidence[name] = Evidence("selectors", shown(raw), note)

    def _path(
        self, rows: Rows, name: str, records: list[Record], known: list[Values]
    ) -> str | None:
        """None if the field is absent. Raises InvalidValue if that cannot be told."""
        field, paths = self._schema.fields[name], self._store.paths(name)
        if not paths:
            return self._first_path(rows, name)
        for path in paths:
            if rows.shows(path) and (rows.sample.fits(field, path) or rows.fits(field, path)):
                self._adopt(rows, name, path)
                return path
        if not self._store.samples(name):
            return self._never_shown(rows, name, paths[0])
        new = matching.same_role(name, paths[0], self._store.new_paths(rows))
        named = None if field.path else matching.path_by_name(rows, name, field, nested=False)
        named = named if named in new else None
        if self._store.is_first_visit:  # no key was renamed, but files differ in their headings
            if named:
                self._store.add(name, named)
            return named or paths[0]
        if not self._store.is_pinned(name):
            before = self._known_values(name, records, known)
            if repaired := self._repaired(rows, name, new, before) or named:
                self._store.repair(rows, name, repaired, before)
                self._vanished.pop(name, None)
                return repaired
        if rows.shows(paths[0]):
            return paths[0]
        suspects = [path for path in new if rows.sample.fits(field, path)]
        if not rows.has_keys(paths[0]):
            self._check_absence(rows, name, suspects)
        return None

    def _first_path(self, rows: Rows, name: str) -> str | None:
        schema, field = self._schema, self._schema.fields[name]
        if field.judgement:
            raise InvalidValue("only a model can read this; set EXTRACTION_MODEL")
        is_ready_made = name in PRESET_FIELDS.get(schema.preset or "", ()) or name == "variant"
        path = self._by_values(rows, name, self._example_values(rows, name))
        path = path or matching.path_by_name(rows, name, field, nested=not is_ready_made)
        self._adopt(rows, name, path)
        if path or (is_ready_made and not field.required):
            return path
        raise InvalidValue(f"no key has its name; set its `path` to one of: {_listed(rows.paths)}")

    def _never_shown(self, rows: Rows, name: str, path: str) -> str:
        """A path that has never had a value may be mistyped, unless its key is there."""
        if rows.shows(path) or rows.has_keys(path):
            return path
        raise InvalidValue(f"no record has `{path}`; set `path` to one of: {_listed(rows.paths)}")

    def _repaired(self, rows: Rows, name: str, new: list[str], before: list[Any]) -> str | None:
        field, sample = self._schema.fields[name], rows.sample
        if any(map(is_filled, before := before[: len(sample.rows)])):
            path = matching.path_by_values(sample, name, field, new, before, aligned=True)
        else:
            path = matching.path_by_values(sample, name, field, new, self._store.samples(name))
        return path or matching.moved_path(sample, field, self._store.paths(name)[0], new)

    def _known_values(self, name: str, records: list[Record], known: list[Values]) -> list[Any]:
        """For each record, the field's last value. A key is looked for in the same order."""
        key = self._schema.key
        if not self._schema.many:
            return [known[0].get(name) if known else None]
        by_key = {str([each.get(part) for part in key]): each.get(name) for each in known}
        return [by_key.get(str([each.values.get(part) for part in key])) for each in records]

    def _check_absence(self, rows: Rows, name: str, suspects: list[str]) -> None:
        old = self._store.paths(name)[0]
        if suspects or self._schema.fields[name].required:
            keys = _listed(suspects or rows.paths)
            pinned = ", and it is pinned" if self._store.is_pinned(name) else ""
            raise InvalidValue(f"`{old}` is gone{pinned}; set its `path`, perhaps to: {keys}")
        now = rows.page.fetched_at.isoformat() if rows.page.fetched_at else ""
        if not self._store.is_sparse(name) and now <= self._vanished_before.get(name, now):
            self._vanished[name] = max(now, self._vanished.get(name, now))
            raise InvalidValue(VANISHED.format(old))

    def _adopt(self, rows: Rows, name: str, path: str | None) -> None:
        if path:
            self._store.learn(rows, name, path)
            if name in self._vanished_before:
                self._vanished.pop(name, None)

    def _by_values(self, rows: Rows, name: str, values: list[Any]) -> str | None:
        field = self._schema.fields[name]
        if not any(map(is_filled, values)):
            return None
        return matching.path_by_values(rows, name, field, rows.paths, values)

    def _example_values(self, rows: Rows, name: str) -> list[Any]:
        typed = [{"value": example.values.get(name)} for example in self._schema.examples]
        return Rows(rows.page, typed).values(self._schema.fields[name], "value")


def _listed(paths: Iterable[str]) -> str:
    every = list(paths)
    return ", ".join(every[:KEYS_SHOWN] + (["..."] if every[KEYS_SHOWN:] else [])) or "none"
