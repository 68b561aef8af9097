"""Whether a page is about one thing, or is a list of things."""

from typing import Literal

from extraction_pipeline.extraction.presets import read_preset
from extraction_pipeline.page import Page
from extraction_pipeline.sources import schema_of

PageKind = Literal["product", "job", "article", "listing", "other"]

# The share of the main content's text from which a list is what the page is for.
_BESIDE_A_TEXT, _TABLE, _ALONE = 0.6, 0.4, 0.25
_MANY = 8  # rows


def page_kind(page: Page) -> PageKind:
    group = page.groups.main
    if _reads_as(page, "product"):
        return "product"
    if _reads_as(page, "job"):
        return "job"
    is_article = _reads_as(page, "article")
    if group is None:
        return "article" if is_article else "other"
    if is_article:
        return (
            "listing" if group.share >= (_TABLE if group.headers else _BESIDE_A_TEXT) else "article"
        )
    # A shop's category may have more text about it than in its cards.
    is_plain = group.is_priced or group.headers or page.pager.has_more or len(group.rows) >= _MANY
    return "listing" if is_plain or group.share >= _ALONE else "other"


def _reads_as(page: Page, preset: str) -> bool:
    return bool(read_preset(schema_of(preset), page).records)
