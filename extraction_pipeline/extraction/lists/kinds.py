"""Tell whether an HTML page is about one thing, or is a list of things.

`add` and `inspect_page` ask `page_kind`. A page is a product, a job or an article if that preset
can read it. It is a listing if its main list holds enough of its text.
"""

from typing import Literal
from urllib.parse import urlsplit

from extraction_pipeline.common.values import resolve_url
from extraction_pipeline.extraction.presets import read_preset
from extraction_pipeline.page import Page
from extraction_pipeline.page.groups import RepeatedGroup
from extraction_pipeline.page.long_tables import shorten_long_tables
from extraction_pipeline.sources import schema_of

PageKind = Literal["product", "job", "article", "listing", "other"]

# The share of the main text that a list needs for the page to be a listing.
_SHARE_OF_LIST_IN_ARTICLE = 0.6
_SHARE_OF_TABLE_IN_ARTICLE = 0.4
_SHARE_OF_SHORT_LIST = 0.3
_SHARE_OF_LONG_LIST = 0.1
_SHARE_OF_PRICE_LIST = 0.8  # with this much, it is a listing even if it also reads as a product
_LONG_LIST_ROWS = 8


def page_kind(page: Page) -> PageKind:
    """Classify a page as a product, a job, an article, a listing or something else."""
    page = shorten_long_tables(page).page
    group = page.groups.main
    if group and _is_price_list(page, group) and not page.schema_org.subject_name:
        return "listing"
    if _reads_as(page, "product"):
        return "product"
    if _reads_as(page, "job"):
        return "job"
    is_article = _reads_as(page, "article")
    if is_article and group and not (group.rows[0].grid or _links_within_site(page, group)):
        return "article"  # the list is only the article's sections, ranking or comments
    if group and group.share >= _least_share(page, group, is_article):
        return "listing"
    return "article" if is_article else "other"


def _is_price_list(page: Page, group: RepeatedGroup) -> bool:
    """Return True if a list with prices makes up nearly the whole page."""
    if len(group.rows) < 3 or group.share < _SHARE_OF_PRICE_LIST:
        return False
    if group.is_priced or not group.headers:
        return group.is_priced
    # A table counts if the page has amounts of money, and all of them are in it.
    return 0 < sum(len(page.amounts.inside(row)) for row in group.rows) == len(list(page.amounts))


def _links_within_site(page: Page, group: RepeatedGroup) -> bool:
    return leads_to_own_pages(page, group) or page.pager.has_more


def leads_to_own_pages(page: Page, group: RepeatedGroup) -> bool:
    """Return True if the titles of most rows are links to the site's other pages."""
    base, targets = page.locale.base_url, set()
    for _, cell, link in group.titles:
        if cell and link and link.start <= cell.start < link.end:
            targets.add((resolve_url(link.attribute("href"), base) or base).partition("#")[0])
    own = [url for url in targets - {base} if urlsplit(url).netloc == urlsplit(base).netloc]
    return len(own) > len(group.rows) / 2


def _least_share(page: Page, group: RepeatedGroup, is_article: bool) -> float:
    """Return the share of the page's text that a list needs to make the page a listing."""
    if is_article:
        return _SHARE_OF_TABLE_IN_ARTICLE if group.headers else _SHARE_OF_LIST_IN_ARTICLE
    if group.is_priced and group.has_cards:
        return 0  # a shop's category may have far more text about it than in its cards
    is_long = group.headers or page.pager.has_more or len(group.rows) >= _LONG_LIST_ROWS
    return _SHARE_OF_LONG_LIST if is_long else _SHARE_OF_SHORT_LIST


def _reads_as(page: Page, preset: str) -> bool:
    return bool(read_preset(schema_of(preset), page).records)
