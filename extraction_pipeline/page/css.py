"""Selectors that a user writes for a page's controls, with parsel's `:contains`."""

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from extraction_pipeline.page.page import Page

_CONTAINS = re.compile(r""":contains\(\s*(?:"([^"]*)"|'([^'"]*)'|([^)"]*))\s*\)""")
# Lexbor's own test looks only at an element's own text.
_IN_LEXBOR = ":is(:lexbor-contains({0}), :has(:lexbor-contains({0})))"


def is_css(selector: str) -> bool:
    try:
        LexborHTMLParser("<p>").css_first(translated(selector, _IN_LEXBOR))
    except SelectolaxError:
        return False
    return True


def select(page: Page, selector: str) -> list[LexborNode]:
    return page.tree.css(translated(selector, _IN_LEXBOR))


def translated(selector: str, contains: str) -> str:
    """`contains` is another engine's way to say it, with {0} for the quoted text."""
    selector = selector.removesuffix("::attr(href)")
    return _CONTAINS.sub(lambda found: contains.format(f'"{"".join(found.groups(""))}"'), selector)
