"""page_markdown: the first pages that need the model, as it will see them.

Selectors usually take over after a page or two, so further pages are converted on demand.
"""

import msgspec

from extraction_pipeline.errors import describe_error
from extraction_pipeline.fetching import Crawl, open_page
from extraction_pipeline.visits.job import Job
from extraction_pipeline.visits.manifests import Manifest, Result, Visit

FIRST_PAGES = 3
SHOWN_CHARACTERS = 4000


def convert_pages(job: Job, manifest: Manifest) -> Manifest:
    usable = [visit for visit in manifest.visits if not visit.failure]
    converted = _convert(job, usable[-1]) if usable else {}
    facts: dict[str, object] = {"pages converted": len(converted)}
    if converted:
        url, sample = next(iter(converted.items()))
        facts |= {
            "file": job.put("markdown", converted),
            "sample page": url,
            "sample characters": len(sample),
            "sample": sample[:SHOWN_CHARACTERS],
        }
    return msgspec.structs.replace(manifest, facts=facts)


def _convert(job: Job, visit: Visit) -> dict[str, str]:
    results = job.get(visit.result, Result).pages
    healthy = [
        (page, result.reading)
        for page in job.get(visit.crawl, Crawl).pages
        if (result := results.get(page.role, {}).get(page.url)) and result.step != "unhealthy"
    ]
    waiting = [page for page, reading in healthy if not reading.whole or reading.unread]
    extractor, converted = job.extractor(), {}
    for page in waiting[:FIRST_PAGES] or [page for page, _ in healthy[:1]]:
        try:
            document = open_page(page, job.archive, job.source)
            converted[page.url] = extractor.markdown(document, job.source.schemas[page.role])
        except Exception as error:
            converted[page.url] = describe_error(error)
    return converted
