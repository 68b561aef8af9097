"""Checks and translates the CSS selectors that a source gives for fetching."""

from extraction_pipeline.errors import SourceError
from extraction_pipeline.page.css import is_css, translate_selector
from extraction_pipeline.sources import Source


def validate_css(source: Source, key: str, selector: str) -> str:
    """Return a selector, or raise SourceError naming its key if it is not valid CSS."""
    if not is_css(selector):
        raise SourceError(f"{source.path}: `{key}` is not a CSS selector: {selector}. Mend it.")
    return selector


def as_playwright(selector: str) -> str:
    """Translate a source's CSS selector into Playwright's syntax."""
    return "css=" + translate_selector(selector, ":has-text({0})")
