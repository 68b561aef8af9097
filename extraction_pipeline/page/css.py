"""Check and evaluate the CSS selectors that a source file gives for a page's controls.

Examples are `paginate.next` and the target of a browser step. They may use parsel's `:contains`, as
in `a:contains("Next")`, which is rewritten here for Lexbor and for Playwright.
"""

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from extraction_pipeline.errors import SourceError
from extraction_pipeline.page.page import Page
from extraction_pipeline.sources import Source

_CONTAINS = re.compile(r""":contains\(\s*(?:"([^"]*)"|'([^'"]*)'|([^)"]*))\s*\)""")
# Lexbor, the HTML parser, has a test that looks only at an element's own text. `:has` adds the text
# of the elements inside it.
_IN_LEXBOR = ":is(:lexbor-contains({0}), :has(:lexbor-contains({0})))"


def validate_css(source: Source, key: str, selector: str) -> str:
    """Return a selector, or raise SourceError naming its key if it is not valid CSS."""
    try:
        LexborHTMLParser("<p>").css_first(_translated(selector, _IN_LEXBOR))
    except SelectolaxError:
        message = f"{source.path}: `{key}` is not a CSS selector: {selector}. Mend it."
        raise SourceError(message) from None
    return selector


def select(page: Page, selector: str) -> list[LexborNode]:
    """Return the nodes of a page that match a user's selector."""
    return page.tree.css(_translated(selector, _IN_LEXBOR))


def as_playwright(selector: str) -> str:
    """Translate a source's CSS selector into Playwright's syntax."""
    return "css=" + _translated(selector, ":has-text({0})")


def _translated(selector: str, contains: str) -> str:
    """Rewrite `:contains` for another engine, and drop a trailing `::attr(href)`.

    `contains` is that engine's syntax, with {0} for the quoted text.
    """
    selector = selector.removesuffix("::attr(href)")
    return _CONTAINS.sub(lambda found: contains.format(f'"{"".join(found.groups(""))}"'), selector)
