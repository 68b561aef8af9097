"""Read the pages of one source with no language model, by whichever readers its fields need.

Each field of a schema goes to one reader. With `preset: product` and an extra field that has a
`css` selector, the preset reads the name and price, selectors read the extra field, and `combine`
joins the two readings of each page. JSON, feeds and tables are read by paths instead.

A *path* is a JMESPath expression. A field is *embedded* if it has one, which on an HTML page leads
into the page's own JSON. A *reading* holds one page's records. It is `whole` if none of them is
missing, and its `unread` has the fields that were not extracted, each with the reason.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from extraction_pipeline.common.records import Reading, Record, Repair
from extraction_pipeline.extraction.columns import withhold_vanished
from extraction_pipeline.extraction.combining import combine, context_names
from extraction_pipeline.extraction.inferred import read_inferred
from extraction_pipeline.extraction.learned import Learned, SourceStatistics
from extraction_pipeline.extraction.lists import TableReader, has_main_table
from extraction_pipeline.extraction.pages import PageSet
from extraction_pipeline.extraction.paths import PathReader
from extraction_pipeline.extraction.preset_checks import PresetColumns, PresetCorrections
from extraction_pipeline.extraction.presets import PresetReader, read_preset
from extraction_pipeline.extraction.selectors import (
    FROM_MODEL,
    SelectorQuestion,
    Selectors,
    describe,
)
from extraction_pipeline.page import Page
from extraction_pipeline.sources import Schema
from extraction_pipeline.sources.schema import PRESET_FIELDS

PAGES_THAT_TEACH = 4  # selectors for a misread field are learned from this many pages
# How selectors were learned, for the log of repairs.
FROM_LAST_VISIT = "from the last known values"
FROM_PRESET = "from the keys that the preset read"
# Why a field has no value or cannot be corrected, with what the user can do.
NEEDS_MODEL = "only a model can read this; set EXTRACTION_MODEL"
NEEDS_TEACHING = "nothing is learned yet; add `examples` or `css`, or set EXTRACTION_MODEL"
NEEDS_ADDRESS = (
    "the links of a saved page need its address; add `context: {base_url: https://...}`, "
    "or set another `key`"
)
NEEDS_PATH = "it is read from data, not from a page's layout; give the field its `path`"
NEEDS_DESCRIPTION = "only the model reads it, and it has not read this record yet; `run` first"
NEEDS_CONTEXT = "it comes from the source's `context`; edit it there"


class Reader:
    """Give each field of a schema to the preset, selectors or paths, and join their readings.

    `role` is the kind of page: "main" for a listed page, or "detail" for one that a record links
    to. `learned` has the stored selectors and statistics, and `remember` updates it.
    """

    def __init__(self, schema: Schema, role: str, learned: Learned) -> None:
        self.schema = _with_context_optional(schema)
        # What earlier visits found to be usual for this kind of page.
        self.usual = learned.usual.setdefault(role, SourceStatistics())
        self._learned = learned

        # Sort the fields by who reads them. A taught field has an example, a selector or a path.
        embedded = {name for name, spec in schema.fields.items() if spec.path}
        self.taught = embedded | {name for example in schema.examples for name in example.values}
        self.taught |= {name for name, spec in schema.fields.items() if spec.selector}
        self.from_context = context_names(schema) - self.taught
        # Without a path, only the model can give a nested value. The same goes for a `judgement`,
        # which is a value that it writes itself, such as a summary, unless that field is taught.
        self.model_only = {
            name
            for name, spec in schema.fields.items()
            if name not in embedded
            if spec.datatype.is_nested or (spec.judgement and name not in self.taught)
        }
        from_preset: set[str] = set()
        if schema.preset:
            # `variant` is the column that `variants: true` adds.
            from_preset = {*PRESET_FIELDS[schema.preset], "variant"} - self.taught
        from_selectors = schema.fields.keys() - from_preset - self.model_only - embedded
        # No selectors are needed if the source's `context` gives all these fields fixed values.
        if from_selectors <= self.from_context:
            from_selectors = set()
        if from_selectors and schema.many:
            from_selectors |= set(schema.key)  # records of two readers are paired by their key
        self._from_layout = from_preset | from_selectors

        # `asked` is the schema for the language model. It is never asked for a document's fields,
        # since copying a document out would cost too many tokens.
        self._never_asked = from_preset if schema.preset == "document" else set()
        self.asked = self.schema
        if self._never_asked:
            self.asked = self.schema.only(schema.fields.keys() - self._never_asked)

        self._selector_sets: dict[str, Selectors] = {}
        self._selector_schema = self.schema.only(from_selectors)
        self._by_selectors = (
            self._selectors(role, self._selector_schema) if from_selectors else None
        )
        self._preset = self.schema.only(from_preset) if from_preset else None
        self._backup: Selectors | None = None
        self._corrections: PresetCorrections | None = None
        if self._preset:
            # The backup is learned from the model, for pages that the preset cannot read.
            self._backup = self._selectors(f"{role}_backup", self._preset)
            # These selectors take the preset's place for a field that it is known to misread.
            overruling = self._selectors(f"{role}_corrected", self._preset)
            self._corrections = PresetCorrections(self._preset, overruling)

        self._path_sets: dict[str, PathReader] = {}
        self._paths = self._path_reader(f"{role}_paths", self.schema)
        # Fields from an HTML page's own JSON, beside those that it shows.
        self._embedded = (
            self._path_reader(f"{role}_embedded", self.schema.only(embedded | set(schema.key)))
            if embedded
            else None
        )
        self._is_all_paths = bool(schema.path) or embedded == schema.fields.keys()
        self._has_selectors = bool(
            schema.css
            or any(spec.selector for spec in schema.fields.values())
            # `describe` lists the stored selectors, so this asks whether any were learned.
            or describe(learned.selectors.get(role, {}))
        )
        self._may_be_table = _infers_columns(schema) and not self._has_selectors

    @property
    def repairs(self) -> list[Repair]:
        """Return all the repairs of selectors and paths during this visit."""
        readers: list[Selectors | PathReader] = [
            *self._selector_sets.values(),
            *self._path_sets.values(),
        ]
        return [repair for reader in readers for repair in reader.repairs]

    @property
    def has_preset(self) -> bool:
        """Return True if a preset reads some of the fields."""
        return self._preset is not None

    def wanted_examples(self) -> list[str]:
        """Return the URLs of the example pages that the selectors still have to learn from."""
        return self._by_selectors.wanted_examples() if self._by_selectors else []

    def fields_needing_a_model(self) -> list[str]:
        """Return the fields that no preset, selector, example or context accounts for."""
        # With either option, the fields are found in the page's data or its main list.
        if self.schema.path or self.schema.infer:
            return [name for name, spec in self.schema.fields.items() if spec.judgement]
        stored = [self._paths.dump(), *(each.dump() for each in self._selector_sets.values())]
        learned = {row["field"] for each in stored for row in describe(each)}
        covered = self.taught | self.from_context | learned
        covered |= self._preset.fields.keys() if self._preset else set()
        return [name for name in self.schema.fields if name not in covered]

    def lacks(self, reading: Reading) -> bool:
        """Return True if the model could add to this reading."""
        # `unseen` has the fields that the model did not find, and is no longer asked about.
        is_unread = bool(reading.unread.keys() - self.usual.unseen - self._never_asked)
        if "text" in self._never_asked:  # the model cannot stand in for a document's text
            return reading.whole and is_unread
        return not reading.whole or is_unread

    def read_pages(self, pages: PageSet) -> dict[str, Reading]:
        """Teach the examples, read, guard, and repair what can be repaired without a model."""
        # Opening every page to learn its format would slow the usual source, which is all HTML. So
        # only the first is tested, and later those that gave no record as HTML.
        begins_with_data = self._data_pages(pages, pages.urls[:1])
        data = self._data_pages(pages, pages.urls) if begins_with_data else {}
        html = pages.only(url for url in pages.urls if url not in data) if data else pages
        readings = self._read_html(html) if html.urls or not data else {}
        unread = [url for url in html.urls if url not in readings or not readings[url].records]
        readings |= self._paths.read_pages(pages.only([*data, *self._data_pages(pages, unread)]))
        return {url: self._with_reasons(readings.get(url) or Reading(url)) for url in pages.urls}

    def reads_by_path(self, page: Page) -> bool:
        """Return True if a page is read as data, by paths, and not by a preset or selectors."""
        if self.schema.preset == "document":
            return False
        if page.format == "feed" and self._has_selectors:  # CSS can read XML too
            return self._is_all_paths
        if self._may_be_table and (self._paths.has_learned or has_main_table(page)):
            return True
        return self._is_all_paths or page.format not in ("html", "text")

    def read_without_learning(self, page: Page, pages: PageSet) -> Reading:
        """Read a page with what is known now, learning nothing. Many threads may call this."""
        if self.reads_by_path(page):
            return self._paths.read(page)
        reading = read_preset(self._preset, page) if self._preset else Reading(page.url)
        for selectors in filter(None, (self._by_selectors, self._backup)):
            # The backup is used only if the reading still lacks something.
            if selectors is self._by_selectors or not _is_settled(reading):
                found = selectors.read(page, pages.known(page.url))
                reading = combine(self.schema, reading, found)
        if self._embedded:
            reading = combine(self.schema, reading, self._embedded.read(page))
        return reading

    def learn(
        self, page: Page, records: list[Record], pages: PageSet, misread: Collection[str] = ()
    ) -> bool:
        """Derive selectors from the model's records, and return True if anything was learned.

        For the `misread` fields, they will overrule the preset.
        """
        if self.reads_by_path(page):
            return self._paths.learn(page, records)
        learned = bool(self._by_selectors and self._by_selectors.learn([(page, records)], pages))
        if misread and self._corrections and len(records) == 1:
            values = {name: records[0].values[name] for name in misread}
            lesson = page, [Record(page.url, values, records[0].evidence)]
            learned |= self._corrections.learn([lesson], pages, FROM_MODEL, overrules=True)
        preset_fails = self._preset and not _is_settled(read_preset(self._preset, page))
        if preset_fails and self._backup and self._backup.learn([(page, records)], pages):
            return True
        return learned

    def correct(
        self, page: Page, record: Record, names: list[str], pages: PageSet
    ) -> dict[str, str]:
        """Relearn fields from a record as the user gives it. Return why any was not learned."""
        if self.reads_by_path(page):
            return self._paths.correct(page, record, names)
        problems = {name: NEEDS_PATH for name in names if self.schema.fields[name].path}
        problems |= dict.fromkeys(self.model_only.intersection(names), NEEDS_DESCRIPTION)
        problems |= dict.fromkeys(self.from_context.intersection(names), NEEDS_CONTEXT)
        names = [name for name in names if name not in problems]
        if self._preset and self._corrections:
            read = read_preset(self._preset, page)
            if by_preset := [name for name in names if name in self._preset.fields]:
                problems |= self._corrections.correct(page, record, read, by_preset, pages)
            names = [name for name in names if name not in by_preset]
        if names and self._by_selectors:
            problems |= self._by_selectors.correct(page, record, names, pages)
        return problems

    def repair_with(
        self, ask: Callable[[SelectorQuestion], str | None], pages: PageSet, urls: list[str]
    ) -> bool:
        """Repair selectors with those that `ask` proposes, and return True if any was repaired."""
        urls = [url for url in urls if not self._data_pages(pages, [url])]
        return bool(self._by_selectors and self._by_selectors.repair_with(ask, pages, urls))

    def remember(self) -> None:
        """Write what this reader has learned into the Learned that it was given."""
        for name, selectors in self._selector_sets.items():
            has_learned = selectors.learned or selectors.state.corrections
            # The main set is always stored, and another only if it has learned something or was
            # stored before.
            if selectors is self._by_selectors or has_learned or name in self._learned.selectors:
                self._learned.selectors[name] = selectors.dump()
        for name, paths in self._path_sets.items():
            if paths.has_learned:
                self._learned.selectors[name] = paths.dump()
                self.usual.statistics[name] = paths.statistics()

    def _path_reader(self, name: str, schema: Schema) -> PathReader:
        stored, statistics = self._learned.selectors.get(name), self.usual.statistics.get(name)
        # Only the reader of the whole schema may read a table, and not that of the embedded fields.
        kind = TableReader if schema is self.schema and _infers_columns(schema) else PathReader
        self._path_sets[name] = kind(schema, stored, statistics)
        return self._path_sets[name]

    def _selectors(self, name: str, schema: Schema) -> Selectors:
        stored = self._learned.selectors.get(name)
        self._selector_sets[name] = Selectors(replace(schema, preset=None), stored)
        return self._selector_sets[name]

    def _data_pages(self, pages: PageSet, urls: Sequence[str]) -> dict[str, None]:
        """Return the URLs that are read by paths, as an ordered set."""

        def is_data(url: str) -> bool:
            try:
                return bool((page := pages.open(url)) and self.reads_by_path(page))
            except Exception:  # the reader will hit the same error and report it
                return False

        return dict.fromkeys(filter(is_data, urls))

    def _read_html(self, pages: PageSet) -> dict[str, Reading]:
        readings = PresetReader(self._preset, pages).read_pages() if self._preset else {}
        if self._backup and self._backup.learned:
            failing = [url for url, reading in readings.items() if not _is_settled(reading)]
            self._merge(readings, self._backup.read_pages(pages.only(failing)))
        if self._corrections:
            self._corrections.apply(readings, pages)
            self._check_columns(self._corrections, readings, pages)
        if self._by_selectors:
            self._merge(readings, self._read_by_selectors(self._by_selectors, pages, readings))
        # Withhold a field that vanished from most pages. After an upgrade the preset's fields are
        # exempt, since it may be their last values that were misread.
        checked = (
            self.schema.only(self._from_layout) if pages.is_read_alike else self._selector_schema
        )
        self.usual.vanished = withhold_vanished(checked, readings, pages, self.usual.vanished)
        if self._embedded:
            self._merge(readings, self._embedded.read_pages(pages))
        return readings

    def _check_columns(
        self, corrections: PresetCorrections, readings: dict[str, Reading], pages: PageSet
    ) -> None:
        """Check the preset's columns. If it misreads one, learn selectors from the last values.

        Only a source with one record to a page is checked.
        """
        if not self._preset or self.schema.many or self.schema.variants:
            return
        columns = PresetColumns(self._preset, readings, pages)
        columns.drop_fillers()
        columns.drop_foreign_amounts()
        # `is_read_alike` is False after an upgrade or an edit of the source. Then it is the last
        # values that may have been misread.
        if not pages.is_read_alike:
            return
        learned = False
        for name, cells in columns.withhold_misread().items():
            opened = ((pages.open(cell.url), cell) for cell in cells[:PAGES_THAT_TEACH])
            lessons = [
                (page, [Record(cell.url, {name: cell.old})]) for page, cell in opened if page
            ]
            # Each cell has one page's `old` and `new` value. If the preset only lost values, the
            # selectors fill its gaps. If it read other values, they overrule it.
            overrules = any(cell.new is not None for cell in cells)
            learned |= corrections.learn(lessons, pages, FROM_LAST_VISIT, overrules=overrules)
        if learned:
            corrections.apply(readings, pages)

    def _read_by_selectors(
        self, selectors: Selectors, pages: PageSet, by_preset: dict[str, Reading]
    ) -> dict[str, Reading]:
        if self.schema.infer:
            return read_inferred(self._selector_schema, selectors, pages)
        readings = selectors.read_pages(pages)
        if not (self.schema.many and by_preset):
            return readings
        # A listing's extra fields are joined to the preset's by key, so learn the key from it.
        for url, reading in readings.items():
            lacks_key = not reading.records or reading.unread.keys() & set(self.schema.key)
            if lacks_key and by_preset[url].records and (page := pages.open(url)):
                learned = selectors.learn([(page, by_preset[url].records)], pages, FROM_PRESET)
                return selectors.read_pages(pages) if learned else readings
        return readings

    def _merge(self, readings: dict[str, Reading], further: dict[str, Reading]) -> None:
        for url, reading in further.items():
            earlier = readings.get(url)
            readings[url] = combine(self.schema, earlier, reading) if earlier else reading

    def _with_reasons(self, reading: Reading) -> Reading:
        """Give a reason for every field and page that has no value."""
        # A saved file has no address to resolve relative links against, so a URL key stays empty.
        if reading.records and not reading.url.startswith("http"):
            for name in self.schema.key:
                has_none = not any(record.values.get(name) for record in reading.records)
                if has_none and self.schema.fields[name].datatype.is_address:
                    reading.unread[name] = NEEDS_ADDRESS
        if not reading.whole:
            reading.problem = reading.problem or NEEDS_TEACHING
        for name in self.schema.fields.keys() - reading.unread.keys():
            if reading.records and not any(name in record.values for record in reading.records):
                reading.unread[name] = NEEDS_MODEL if name in self.model_only else NEEDS_TEACHING
        # A field that the context fills is not missing, unless the preset is meant to read it.
        for name in self.from_context.difference(self._preset.fields if self._preset else ()):
            reading.unread.pop(name, None)
        return reading


def _infers_columns(schema: Schema) -> bool:
    """Return True if nothing but the page's own list says where the fields are."""
    return schema.infer and not (schema.path or schema.preset or schema.examples)


def _is_settled(reading: Reading) -> bool:
    return reading.whole and not reading.unread


def _with_context_optional(schema: Schema) -> Schema:
    """Make the fields that the context fills optional, and take them out of the key."""
    supplied = context_names(schema)
    if not supplied:
        return schema
    fields = {
        name: spec.model_copy(update={"required": False}) if name in supplied else spec
        for name, spec in schema.fields.items()
    }
    key = tuple(name for name in schema.key if name not in supplied)
    # `model` is the user's Pydantic class, which would still require those fields.
    return replace(schema, fields=fields, key=key, model=None)
