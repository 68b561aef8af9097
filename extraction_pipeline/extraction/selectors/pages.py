"""Define what selectors need of a visit's pages."""

from collections.abc import Sequence
from typing import Protocol

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction.selectors.reading.scopes import Document
from extraction_pipeline.page import Page
from extraction_pipeline.records import Values


class Pages(Protocol):
    """Give access to a visit's healthy pages. `open` is called from several threads."""

    is_local: bool  # `open` needs no connection, so a forked process can call it

    @property
    def urls(self) -> Sequence[str]:
        """Return the URLs of the pages to read now."""

    def open(self, url: str) -> Page | None:
        """Load any healthy page of this visit, even an example's that is not in `urls`."""

    def known(self, url: str) -> list[Values]:
        """Return a page's records at its last good reading."""


def document_of(pages: Pages, url: str) -> Document | None:
    """Open a page as a Document, or return None. The page's own reading reports the cause."""
    try:
        page = pages.open(url)
        return Document(page) if page else None
    except PipelineError:
        return None
