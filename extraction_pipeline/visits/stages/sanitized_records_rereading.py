"""Separates the site's changes from those caused by a new release or by the user's edits.

The pages of the visit before are read again, as this visit was. Whatever then differs from the
table is not the site's doing.
"""

from copy import deepcopy

from msgspec.structs import replace

from extraction_pipeline.extraction import Learned
from extraction_pipeline.fetching import Crawl, FetchedPage, open_page
from extraction_pipeline.page.dom.visibility import is_rendered
from extraction_pipeline.visits.job import SourceJob
from extraction_pipeline.visits.manifests import VisitReadings
from extraction_pipeline.visits.stages.selector_records import read_crawl


def read_again(
    job: SourceJob, earlier: Crawl, crawl: Crawl, result: VisitReadings, learned: Learned
) -> VisitReadings:
    """Read the earlier pages with today's readers. Unchanged ones are taken from `result`."""
    rendered = {page.url for page in crawl.pages if page.rendered}
    same = {}
    for page in earlier.pages:
        now = result.pages.get(page.role, {}).get(page.url)
        if not now:
            continue
        # A copy that lacks what the browser saw cannot be read as today's is.
        if now.digest == page.digest or (page.url in rendered and not _has_styles(job, page)):
            same[page.role, page.url] = now
    others = [
        replace(page, example=True) if (page.role, page.url) in same else page
        for page in earlier.pages
    ]
    again = read_crawl(job, replace(earlier, pages=others), deepcopy(learned), None)
    for (role, url), reading in same.items():
        again.pages[role][url] = reading
    return again


def _has_styles(job: SourceJob, page: FetchedPage) -> bool:
    if not page.rendered or page.outcome != "ok":
        return False
    return is_rendered(open_page(page, job.archive, job.source).body)
