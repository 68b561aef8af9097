"""Answer a crawl's questions about pages, using the source's readers.

Fetching reads no HTML itself, yet it must know whether a page shows the source's data or needs a
browser, which item it shows, and which detail pages it links to. It asks a `PageProbe`, and
`ReaderProbe` is the one that a visit gives it. A page's *role* is "main" if it is a listed page,
and "detail" if a listed page's record links to it. A reader's `taught` fields are those for which
the source gives an example, a selector or a path.
"""

import zlib
from copy import deepcopy
from typing import Any

from extraction_pipeline.common.records import Reading, Record
from extraction_pipeline.extraction import Learned, PageSet, Reader
from extraction_pipeline.extraction.lists import read_list
from extraction_pipeline.fetching.pages import ItemSummary
from extraction_pipeline.history.layout import layout_of
from extraction_pipeline.page import Page
from extraction_pipeline.sources import Role, Source


class ReaderProbe:
    """Answer a crawl's questions about pages, using the source's readers.

    It learns in memory only. The reading stages learn again, and store what they learn.
    """

    def __init__(self, source: Source, learned: Learned) -> None:
        self.missed_links = False
        self.listed: dict[str, list[Record]] = {}  # records already read from listing pages
        self._source, self._learned = source, learned
        self._layout = layout_of(source.schemas["main"], source.definition)
        self._essential = [n for n, spec in source.schemas["main"].fields.items() if spec.required]
        self._readers = {role: self._fresh_reader(role) for role in source.schemas}

    def wanted_examples(self) -> dict[Role, list[str]]:
        """Return the example pages that the readers have yet to learn from, by role."""
        return {role: reader.wanted_examples() for role, reader in self._readers.items()}

    def has_data(self, page: Page, role: Role) -> bool | None:
        """Return whether a page shows the expected fields, or None if nothing can read it yet."""
        schema = self._source.schemas[role]
        if self._readers[role].reads_by_path(page):
            return bool(self._read(page, role).records)
        # The source takes its fields from the page's main list, so any such list counts.
        if schema.infer:
            return bool(
                self._readers[role].read_without_learning(page, PageSet.of(page)).records
                or read_list(page)
            )
        expected = self._readers[role].taught
        if not (expected or schema.preset or self._learned.selectors.get(role)):
            return None
        records = self._read(page, role).records
        if schema.preset == "product":
            expected = expected | {"price"}
        return bool(records) and all(_values(records, name) for name in expected)

    def values(self, page: Page, role: Role) -> set[str] | None:
        """Return what the readers get from a page, as texts to compare with another copy's."""
        if self._source.options.whole_site:  # most of its pages are not to be learned from
            records = self._readers[role].read_without_learning(page, PageSet.of(page)).records
        else:
            records = self._read(page, role).records
        # Ignore URL fields: scripts often rewrite links and images without adding any data.
        columns = self._source.schemas[role].columns
        names = [name for name, field in columns.items() if not field.datatype.is_address]
        return {f"{name}={value}" for name in names for value in _values(records, name)} or None

    def read_item(self, page: Page) -> ItemSummary | None:
        """Read a page without learning or repairing, since most of a site is of other kinds."""
        reader = self._readers["main"]
        records = reader.read_without_learning(page, PageSet.of(page)).records
        if not records or not all(_values(records, name) for name in self._essential):
            return None
        expected = reader.taught | ({"price"} if reader.schema.preset == "product" else set())
        is_whole = all(_values(records, name) for name in expected)
        if reader.schema.many:
            return ItemSummary(page.heading_text, is_whole=is_whole)
        layout, values = self._layout, records[0].values
        name = values.get(layout.name_column or "") or page.heading_text
        code = next(filter(None, map(values.get, layout.code_columns)), None)
        if reader.schema.preset == "document":  # documents can share a title, so hash the text
            code = zlib.crc32(values["text"].encode())
        return ItemSummary(
            name, values.get(layout.price_column or ""), code and str(code), is_whole
        )

    def links(self, page: Page) -> list[str]:
        """Return the `follow` links of a listed page.

        This sets `missed_links` if some may be missing.
        """
        follow = self._source.options.follow
        records = self.listed.get(page.url)
        if records is None:
            reading = self._read(page, "main")
            records = reading.records
            self.missed_links |= not reading.whole
        links = _values(records, follow.link) if follow else []
        self.missed_links |= bool(records) and not links
        return links

    def _read(self, page: Page, role: Role) -> Reading:
        pages = PageSet.of(page)
        reading = self._readers[role].read_without_learning(page, pages)
        if reading.whole and not reading.unread:
            return reading
        # Learn with a new reader, so that an example that fails on an unrendered page is retried.
        trial = self._fresh_reader(role)
        tried = trial.read_pages(pages)[page.url]
        if not tried.records:
            return reading
        self._readers[role] = trial
        return tried

    def _fresh_reader(self, role: Role) -> Reader:
        return Reader(self._source.schemas[role], role, deepcopy(self._learned))


def _values(records: list[Record], name: str) -> list[Any]:
    return [value for record in records if (value := record.values.get(name)) not in (None, [])]
