"""Compares a name with what the page calls itself."""

import re
from collections.abc import Iterable
from functools import lru_cache

from extraction_pipeline.page import Page
from extraction_pipeline.values import clean_text

MAX_TITLE_LENGTH = 500

# Scripts written without spaces are compared by character.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W_\u0e00-\u0e7f\u3040-\u9fff]+")


def page_titles(page: Page) -> list[str]:
    meta, title = page.data.meta, page.tree.css_first("title")
    titles = (meta.get("og:title"), meta.get("twitter:title"), title and title.text())
    return [clean_text(title)[:MAX_TITLE_LENGTH] for title in titles if title]


def likeness(name: str, titles: Iterable[str]) -> float:
    """From 0 to 1, for the closest title. A title may add to a name, as it adds the site's."""
    words, best = _words(name[:MAX_TITLE_LENGTH]), 0.0
    for title in titles:
        if shared := len(words & (others := _words(title[:MAX_TITLE_LENGTH]))):
            best = max(best, shared / len(words) * (shared / len(others)) ** 0.4)
    return best


@lru_cache(maxsize=256)
def _words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text.casefold()))
