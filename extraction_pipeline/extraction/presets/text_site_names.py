"""Recognize the name of the site itself, which pages add to their titles."""

import re

from extraction_pipeline.extraction.presets.text_lines import linked_path, own_paths, text_in
from extraction_pipeline.page import Page

TITLE_SEPARATOR = re.compile(r" (?:[-–—|•·»«/]|::) | ?｜ ?")
_HOST = re.compile(r"//(?:www\.)?([^/:?#]+)")


def is_site_name(page: Page, text: str) -> bool:
    """Return True if a text is the site's name, whatever its case and punctuation."""
    return _letters(text) in page.part(_site_names)


def without_site_name(page: Page, title: str) -> str:
    """Return a title without the site's name at its start or end."""
    marks = list(TITLE_SEPARATOR.finditer(title))
    for mark in (*marks[-2:], *marks[:1]):
        before, after = title[: mark.start()], title[mark.end() :]
        if is_site_name(page, after):
            return before
        if is_site_name(page, before):
            return after
    return title


def _site_names(page: Page) -> set[str]:
    """Collect the site's names from a meta tag, the host and any heading that links home."""
    host = _HOST.search(page.final_url or page.url)
    labels = host[1].split(".") if host else []
    names = [page.data.meta.get("og:site_name", ""), "".join(labels), *labels[:-1]]
    if own_paths(page) != {""}:
        headings = page.outline.by_kind["heading"]
        names += [text_in(page, each) for each in headings if linked_path(page, each) == ""]
    return set(map(_letters, names)) - {""}


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))
