"""Give readers the pages of a visit that passed the health checks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from extraction_pipeline.common.records_records import Record, Values
from extraction_pipeline.page import Page


@dataclass
class PageSet:
    """Hold the URLs to read, a way to load each page, and their last records."""

    urls: Sequence[str]  # those to read; an example's page can be opened without being here
    load: Callable[[str], Page | None]
    last_records: Mapping[str, list[Record]] = field(default_factory=dict)
    is_local: bool = False  # `load` needs no connection, so a forked process can call it
    # The last records were read by this release and definition, so only the site has changed.
    is_read_alike: bool = False

    @classmethod
    def of(cls, page: Page, last_records: Mapping[str, list[Record]] | None = None) -> Self:
        """Return a set of one page that is already loaded."""
        return cls([page.url], {page.url: page}.get, last_records or {})

    def open(self, url: str) -> Page | None:
        """Load a page, or return None if it is not available."""
        return self.load(url)

    def known(self, url: str) -> list[Values]:
        """Return the values of a page's last records."""
        return [record.values for record in self.last_records.get(url, ())]

    def only(self, urls: Iterable[str]) -> Self:
        """Return the same set with only these URLs to read."""
        return replace(self, urls=list(urls))
