"""The pages of a visit, as selectors see them."""

from collections.abc import Sequence
from typing import Protocol

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction.selectors.reading.scopes import Document
from extraction_pipeline.page import Page
from extraction_pipeline.records import Values


class Pages(Protocol):
    """The healthy pages at hand. `open` is called from several threads."""

    is_local: bool  # `open` needs no connection, so a forked process can call it

    @property
    def urls(self) -> Sequence[str]:
        """The pages to read now."""

    def open(self, url: str) -> Page | None:
        """Any healthy page of this visit, an example's too."""

    def known(self, url: str) -> list[Values]:
        """A page's records at its last good reading."""


def document_of(pages: Pages, url: str) -> Document | None:
    """None for a page that cannot be opened, of which its own reading tells the cause."""
    try:
        page = pages.open(url)
        return Document(page) if page else None
    except PipelineError:
        return None
