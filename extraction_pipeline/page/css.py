"""Selectors that a user writes for a page's controls, with parsel's `:contains`."""

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from extraction_pipeline.page.page import Page

_CONTAINS = re.compile(r""":contains\(\s*(?:"([^"]*)"|'([^'"]*)'|([^)"]*))\s*\)""")
# Lexbor's own test looks only at an element's own text.
_IN_LEXBOR = ":is(:lexbor-contains({0}), :has(:lexbor-contains({0})))"


def is_css(selector: str) -> bool:
    """Return True if a selector is valid CSS, with `:contains` allowed."""
    try:
        LexborHTMLParser("<p>").css_first(translate_selector(selector, _IN_LEXBOR))
    except SelectolaxError:
        return False
    return True


def select(page: Page, selector: str) -> list[LexborNode]:
    """Return the nodes of a page that match a user's selector."""
    return page.tree.css(translate_selector(selector, _IN_LEXBOR))


def translate_selector(selector: str, contains: str) -> str:
    """Rewrite `:contains` for another engine, and drop a trailing `::attr(href)`.

    `contains` is that engine's syntax, with {0} for the quoted text.
    """
    selector = selector.removesuffix("::attr(href)")
    return _CONTAINS.sub(lambda found: contains.format(f'"{"".join(found.groups(""))}"'), selector)
