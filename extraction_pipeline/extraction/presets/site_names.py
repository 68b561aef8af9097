"""The name of the site itself, which pages add to their titles."""

import re

from extraction_pipeline.page import Page

TITLE_SEPARATOR = re.compile(r" (?:[-–—|•·»«/]|::) | ?｜ ?")
_HOST = re.compile(r"//(?:www\.)?([^/:?#]+)")


def is_site_name(page: Page, text: str) -> bool:
    host = _HOST.search(page.final_url or page.url)
    labels = host[1].split(".") if host else []
    names = [page.data.meta.get("og:site_name", ""), "".join(labels), *labels[:-1]]
    return (name := _letters(text)) != "" and name in map(_letters, names)


def without_site_name(page: Page, title: str) -> str:
    marks = list(TITLE_SEPARATOR.finditer(title))
    for mark in (*marks[-2:], *marks[:1]):
        before, after = title[: mark.start()], title[mark.end() :]
        if is_site_name(page, after):
            return before
        if is_site_name(page, before):
            return after
    return title


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))
