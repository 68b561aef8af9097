"""Telling what a new release, or the user's mending, reads otherwise from what the site changed.

The pages of the visit before are read again, as this visit was. Whatever then differs from the
table is not the site's doing.
"""

from copy import deepcopy

from msgspec.structs import replace

from extraction_pipeline.extraction import Learned
from extraction_pipeline.fetching import Crawl
from extraction_pipeline.visits.job import Job
from extraction_pipeline.visits.manifests import Result
from extraction_pipeline.visits.selector_stage import read_crawl


def read_again(job: Job, earlier: Crawl, result: Result, learned: Learned) -> Result:
    """The earlier pages' readings. Those with the same bytes as now take them from `result`."""
    same = {
        (page.role, page.url): now
        for page in earlier.pages
        if (now := result.pages.get(page.role, {}).get(page.url)) and now.digest == page.digest
    }
    others = [
        replace(page, example=True) if (page.role, page.url) in same else page
        for page in earlier.pages
    ]
    again = read_crawl(job, replace(earlier, pages=others), deepcopy(learned), None)
    for (role, url), page in same.items():
        again.pages[role][url] = page
    return again
