"""The CSS selectors that a source gives for fetching, with parsel's additions."""

import re

from selectolax.lexbor import LexborHTMLParser, SelectolaxError

from extraction_pipeline.errors import SourceError
from extraction_pipeline.sources import Source

CONTAINS = re.compile(r""":contains\(\s*(?:"([^"]*)"|'([^'"]*)'|([^)"]*))\s*\)""")


def as_lexbor(source: Source, key: str, selector: str) -> str:
    """Raises SourceError."""
    # Lexbor's own test looks only at an element's own text.
    css = _translated(selector, ":is(:lexbor-contains({0}), :has(:lexbor-contains({0})))")
    try:
        LexborHTMLParser("<p>").css_first(css)
    except SelectolaxError:
        raise SourceError(
            f"{source.path}: `{key}` is not a CSS selector: {selector}. Mend it."
        ) from None
    return css


def as_playwright(selector: str) -> str:
    return "css=" + _translated(selector, ":has-text({0})")


def _translated(selector: str, contains: str) -> str:
    selector = selector.removesuffix("::attr(href)")
    return CONTAINS.sub(lambda found: contains.format(f'"{"".join(found.groups(""))}"'), selector)
