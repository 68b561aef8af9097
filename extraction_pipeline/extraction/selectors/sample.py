"""Supply other pages of the same layout, to compare with a page that is being learned from.

On one page, the example "Fox" may stand after "Maker:" and in a menu of brands. Other pages of the
layout show which of the two places changes with the product.
"""

from contextlib import suppress
from urllib.parse import urlsplit

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction.pages import PageSet
from extraction_pipeline.extraction.selectors.learning.paths import step_with_parent
from extraction_pipeline.extraction.selectors.reading.scopes import as_html, page_scope
from extraction_pipeline.page import Page

SAMPLE_SIZE = 12  # pages of one site
# Pages that share this much of their markup are taken to have one layout.
SAME_LAYOUT = 0.35


class PageSample:
    """Keep a few pages of a site open, so that all that is learned in a visit shares them."""

    def __init__(self) -> None:
        self._pages = PageSet([], lambda _: None)
        self._host: str | None = None
        self._opened: list[Page] = []

    def draw_from(self, pages: PageSet) -> None:
        """Take later samples from these pages, unless the current page set is at least as large."""
        if len(pages.urls) > len(self._pages.urls):
            self._pages, self._host = pages, None

    def alike(self, page: Page) -> list[Page]:
        """Return the other pages of the sample that have this page's layout."""
        if (host := urlsplit(page.url).netloc) != self._host:
            self._host = host
            urls = [url for url in self._pages.urls if urlsplit(url).netloc == host]
            # Sample evenly, since neighbouring pages tend to share a category and a state.
            spread = {urls[n * len(urls) // SAMPLE_SIZE] for n in range(SAMPLE_SIZE) if urls}
            self._opened = open_pages(self._pages, *sorted(spread))
        return [
            each for each in self._opened if each.url != page.url and is_same_layout(page, each)
        ]


def open_pages(pages: PageSet, *urls: str) -> list[Page]:
    """Return those of the pages that can be opened and parsed. Reading reports why others fail."""
    opened = []
    for url in urls:
        with suppress(PipelineError):
            if page := pages.open(url):
                opened.append(page_scope(as_html(page)).page)  # making the scope parses the page
    return opened


def is_same_layout(one: Page, other: Page) -> bool:
    """Return True if two pages share enough of the markup of their main content."""
    if one is other:
        return True
    ours, theirs = one.part(_markup), other.part(_markup)
    return len(ours & theirs) >= SAME_LAYOUT * len(ours | theirs)


def _markup(page: Page) -> set[str]:
    """Return the kinds of element in the main content, such as "div.offer > b.price"."""
    main = (each for each in page.text_index.elements if not page.regions.is_aside(each.node))
    return set(map(step_with_parent, main))
