"""Gets a source's pages into the archive, and tells healthy pages from the rest."""

from extraction_pipeline.fetching.browser import check_browser
from extraction_pipeline.fetching.crawler import crawl, crawl_again
from extraction_pipeline.fetching.health import diagnose
from extraction_pipeline.fetching.importing import import_pages
from extraction_pipeline.fetching.launching import find_browser
from extraction_pipeline.fetching.manual_login import save_login
from extraction_pipeline.fetching.pages import (
    Crawl,
    DetailPages,
    FetchedPage,
    Outcome,
    PageProbe,
    open_page,
)
from extraction_pipeline.fetching.survey import SiteSurvey, survey_site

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
