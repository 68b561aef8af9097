"""Convert the first pages that need the model to the Markdown that it will see.

Selectors usually take over after a page or two, so further pages are converted on demand. The
asset shows a sample, so that users can see what the model is given.
"""

from collections.abc import Iterator

import msgspec

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction import Learned, Reader
from extraction_pipeline.extraction.llm import PromptPage
from extraction_pipeline.fetching import Crawl
from extraction_pipeline.markdown import Block
from extraction_pipeline.visits.job import SourceJob
from extraction_pipeline.visits.manifests import Manifest, Visit, VisitReadings

FIRST_PAGES = 3
SHOWN_CHARACTERS = 4000

# Pages by group, and then by URL. In the saved file, a group is "<visit id> <role>", where the role
# is "main" or "detail". `stored_markdown` returns one visit's, so there it is the role alone.
Converted = dict[str, dict[str, list[Block]]]


def convert_pages(job: SourceJob, manifest: Manifest) -> Manifest:
    """Convert the first pages that need the model to Markdown, and save the result."""
    converted: Converted = {}
    facts: dict[str, object] = {}
    for visit in (visit for visit in manifest.visits if not visit.failure):
        for role, url, view in _pages_needing_model(job, visit, job.get(manifest.learned, Learned)):
            try:
                converted.setdefault(f"{visit.id} {role}", {})[url] = view.blocks
            except PipelineError:
                continue  # the model's step meets it again, and reports it with the page
            facts = facts or {
                "sample page": url,
                "sample characters": len(view.text),
                "sample": view.text[:SHOWN_CHARACTERS],
            }
    if converted:
        facts["file"] = job.put("markdown", converted)
    else:
        facts["status"] = "Nothing to do: no page needs the model"
    facts = {"pages converted": sum(map(len, converted.values())), **facts}
    return msgspec.structs.replace(manifest, facts=facts)


def stored_markdown(job: SourceJob, manifest: Manifest, visit: Visit) -> Converted:
    """Load a visit's Markdown by role and URL, from the manifest that `convert_pages` gave."""
    stored = job.get_if_kept(manifest.facts.get("file", ""), Converted) or {}
    return {role: stored.get(f"{visit.id} {role}", {}) for role in job.source.schemas}


def _pages_needing_model(
    job: SourceJob, visit: Visit, learned: Learned
) -> Iterator[tuple[str, str, PromptPage]]:
    """Yield the first pages of each role that selectors could not read in full."""
    results = job.get(visit.result, VisitReadings).pages
    for role, schema in job.source.schemas.items():
        reader = Reader(schema, role, learned)
        read = results.get(role, {}).items()
        # A "fast" page was just read without the model, and is neither unchanged nor unhealthy.
        urls = [url for url, page in read if page.step == "fast" and reader.lacks(page.reading)]
        pages = job.pages(job.get(visit.crawl, Crawl), role, last_records={}) if urls else None
        for url in urls[:FIRST_PAGES]:
            if pages and (page := pages.open(url)):
                yield role, url, PromptPage(page, reader.asked, job.source.options.markdown)
