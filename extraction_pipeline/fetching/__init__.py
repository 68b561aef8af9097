"""Get a source's pages into the archive, and tell healthy pages from the rest."""

from extraction_pipeline.fetching.browser.browser import check_browser
from extraction_pipeline.fetching.browser.launching import find_browser
from extraction_pipeline.fetching.crawling.crawler import crawl, crawl_again
from extraction_pipeline.fetching.crawling.survey import SiteSurvey, survey_site
from extraction_pipeline.fetching.health import diagnose
from extraction_pipeline.fetching.importing import import_pages
from extraction_pipeline.fetching.pages import (
    Crawl,
    DetailPages,
    FetchedPage,
    Outcome,
    PageProbe,
    open_page,
)
from extraction_pipeline.fetching.session.login import save_login

__all__ = [
    "Crawl",
    "DetailPages",
    "FetchedPage",
    "Outcome",
    "PageProbe",
    "SiteSurvey",
    "check_browser",
    "crawl",
    "crawl_again",
    "diagnose",
    "find_browser",
    "import_pages",
    "open_page",
    "save_login",
    "survey_site",
]
