"""Open a visit's pages, and choose some of a template to compare with the one that teaches."""

from urllib.parse import urlsplit

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction.pages_pages import PageSet
from extraction_pipeline.extraction.selectors.learning.templates_landmarks import is_same_layout
from extraction_pipeline.extraction.selectors.reading.scopes import PageScope

SAMPLE_SIZE = 12  # pages of one site


def document_of(pages: PageSet, url: str) -> PageScope | None:
    """Open a page as a Document, or return None. The page's own reading reports the cause."""
    try:
        page = pages.open(url)
        return PageScope(page) if page else None
    except PipelineError:
        return None


class PageSample:
    """Keep a few pages of a site open, so that all that is learned in a visit shares them."""

    def __init__(self) -> None:
        self._pages: PageSet | None = None
        self._host = ""
        self._documents: list[PageScope] = []

    def draw_from(self, pages: PageSet) -> None:
        """Take later samples from these pages, unless more were at hand before."""
        if self._pages is None or len(pages.urls) > len(self._pages.urls):
            self._pages = pages
            self._host = ""
            self._documents = []

    def alike(self, document: PageScope) -> list[PageScope]:
        """Return the other pages of the sample that have this page's layout."""
        url = document.page.url
        if self._pages and (not self._documents or self._host != urlsplit(url).netloc):
            self._host = urlsplit(url).netloc
            urls = [each for each in self._pages.urls if urlsplit(each).netloc == self._host]
            # Neighbours in a site's order tend to be of one category, and in one state.
            spread = {urls[n * len(urls) // SAMPLE_SIZE] for n in range(SAMPLE_SIZE) if urls}
            opened = (document_of(self._pages, each) for each in sorted(spread))
            self._documents = [each for each in opened if each and each.page.kind == "html"]
        others = (each for each in self._documents if each.page.url != url)
        return [each for each in others if is_same_layout(document, each)]
