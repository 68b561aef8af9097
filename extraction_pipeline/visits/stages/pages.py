"""Do the work of the asset `pages`: fetch today's pages, or find the archived ones of a past day.

`gather_pages` takes the run's manifest, and returns it with a `Visit` for each crawl. A live visit
saves its `Crawl` in the archive. If crawling raises an error, the visit is marked as failed, and no
later stage changes any data.

A page's "role" is "main" if it is listed, and "detail" if a record links to it. A crawl's `memory`
is a dict that it passes on to the next visit.
"""

import zlib
from collections import Counter
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, date, datetime, time

import msgspec

from extraction_pipeline.common.archive import ScratchArchive
from extraction_pipeline.errors import describe_error
from extraction_pipeline.extraction import Learned
from extraction_pipeline.extraction.llm import Briefing
from extraction_pipeline.fetching import Crawl, DetailPages, crawl
from extraction_pipeline.fetching.journal import Journal
from extraction_pipeline.fetching.session.revalidation import request_digest
from extraction_pipeline.visits.archived import archived_visits, new_visit
from extraction_pipeline.visits.checks.verdict import usual_counts
from extraction_pipeline.visits.following import WATCHED_ROWS, settled_details, watched_rows
from extraction_pipeline.visits.job import EXPIRY, SourceJob, work_folder
from extraction_pipeline.visits.manifests import ExtractionContext, Manifest, Visit, VisitReadings
from extraction_pipeline.visits.probe import ReaderProbe
from extraction_pipeline.visits.stages.llm_records import ask_model
from extraction_pipeline.visits.stages.selector_records import read_crawl

SHOWN_PAGES = 20


def gather_pages(job: SourceJob, manifest: Manifest) -> Manifest:
    """Fetch a live visit or find a past day's visits, and return the updated manifest."""
    if manifest.mode == "visit":
        visits = [new_visit(job.source.name, datetime.now(UTC), live=True)]
        crawls = [_fetch(job, manifest, visits[0])]
    elif visits := archived_visits(job.archive, job.source.name, manifest.day):
        crawls = [job.get(visit.crawl, Crawl) for visit in visits]
        if all(_is_worth_fetching_again(job, each) for each in crawls):
            visits, crawls = _fetch_dated(job, manifest)
    else:
        visits, crawls = _fetch_dated(job, manifest)
    return msgspec.structs.replace(manifest, visits=visits, facts=page_facts(visits, crawls))


def _is_worth_fetching_again(job: SourceJob, archived: Crawl) -> bool:
    """Return True if a past visit got no page and the source has dated addresses.

    A `{date}` address can still be fetched for that day, so the visit can be retried.
    """
    return bool(job.source.dated_urls) and not any(page.outcome == "ok" for page in archived.pages)


def _fetch_dated(job: SourceJob, manifest: Manifest) -> tuple[list[Visit], list[Crawl]]:
    """Fetch a past day's `{date}` addresses. All others would show today, so they are left out."""
    source, options = job.source, job.source.options
    dated = source.dated_urls
    if not dated:
        return [], []
    limits = {"urls": dated, "url_lists": [], "sitemaps": [], "follow": None}
    past = replace(
        source, options=options.model_copy(update=limits), schemas={"main": source.schemas["main"]}
    )
    visit = new_visit(source.name, datetime.combine(manifest.day, time(), UTC), live=False)
    left_out = len(dated) < len(options.urls) or bool(options.url_lists or options.sitemaps)
    problem = "addresses without {date} cannot be fetched for a past day" if left_out else ""
    return [visit], [_fetch(replace(job, source=past), manifest, visit, problem)]


def _fetch(job: SourceJob, manifest: Manifest, visit: Visit, problem: str = "") -> Crawl:
    """Crawl the source for one visit and save the crawl. A failure is noted on the visit."""
    learned = job.get(manifest.learned, Learned)
    context = job.get(manifest.context, ExtractionContext)
    memory, day = context.memory, visit.observed_at.date()
    previous = job.get_if_kept(memory.crawl, Crawl)
    # `previous` is the last visit's crawl, and `result` is what was read from it.
    result = job.get_if_kept(memory.result, VisitReadings) if job.source.table.many else None
    details, watched = DetailPages(), {}
    if (follow := job.source.options.follow) and previous and result and context.observed_at:
        watched = watched_rows(job.source, previous, result, context.observed_at, visit.observed_at)
        keeps = follow.only_new and not manifest.fetch_again
        # With `only_new`, the settled pages are reused without a request. The watched pages are
        # fetched even if their rows have left the list, as `follow.days` asks.
        details = DetailPages(
            settled_details(job.archive, previous, result) if keeps else {},
            [page for page in previous.pages if page.role == "detail" and page.url in watched],
        )
    try:
        probe = ReaderProbe(job.source, learned)
        journal = _journal(job) if visit.live else None
        fetched = _crawl(job, probe, previous, day, journal, details)
        # If the selectors could not read all links to follow, let the model try, and crawl again.
        # The first crawl is then the previous one.
        if probe.missed_links and _read_listings(job, fetched, learned, visit, probe):
            fetched = _crawl(job, probe, fetched, day, journal, details)
    except Exception as error:
        visit.failure = describe_error(error)
        return Crawl(pages=[], complete=False, problems=[visit.failure], memory={})
    if watched:
        fetched.memory[WATCHED_ROWS] = msgspec.to_builtins(watched)
    if previous and result:
        # Pass on how many records each listing usually has, to tell when one falls short.
        fetched.memory["counts"] = usual_counts(job.source, previous, result)
    if problem:
        fetched = msgspec.structs.replace(
            fetched, complete=False, problems=[*fetched.problems, problem]
        )
    if job.shard:
        # Only a whole visit enters the archive's list.
        visit.crawl = job.put("crawl", fetched)
    else:
        job.archive.save(visit.crawl, fetched)
    return fetched


def _crawl(
    job: SourceJob,
    probe: ReaderProbe,
    previous: Crawl | None,
    day: date,
    journal: Journal | None,
    details: DetailPages,
) -> Crawl:
    return crawl(
        job.source,
        job.settings,
        job.archive,
        previous=previous,
        probe=probe,
        examples=probe.wanted_examples(),
        day=day,
        shard=job.shard,
        progress=job.progress,
        journal=journal,
        details=details,
    )


def _journal(job: SourceJob) -> Journal | None:
    """Open this run's journal, with the pages that unfinished runs had already fetched.

    The journal notes each page as it is fetched, so that a killed run can be resumed. A preview,
    which has a scratch archive, keeps none.
    """
    source = job.source
    if isinstance(job.archive, ScratchArchive) or not source.options.fetch.resume_minutes:
        return None
    # Reuse only pages that were fetched with the same request settings and shard.
    asked = zlib.crc32(f"{request_digest(source)} {job.shard}".encode())
    runs = set(job.archive.names(f"work/{source.name}")) - {job.run}
    folders = (work_folder(source.name, run) for run in sorted(runs))
    abandoned = [
        f"{folder}/journal-{asked}"
        for folder in folders
        # A run that ends sets its folder's expiry to that moment.
        if (expiry := job.get_if_kept(f"{folder}/{EXPIRY}", datetime))
        and expiry > datetime.now(UTC)
    ]
    return Journal(job.archive, f"{work_folder(source.name, job.run)}/journal-{asked}", abandoned)


def _read_listings(
    job: SourceJob, fetched: Crawl, learned: Learned, visit: Visit, probe: ReaderProbe
) -> bool:
    """Read the listings with selectors and the model. Return True if that finds new links.

    The model's replies are cached, so the later stages do not pay for them again.
    """
    listings = replace(
        job, source=replace(job.source, schemas={"main": job.source.schemas["main"]})
    )
    scratch = deepcopy(learned)
    result = read_crawl(listings, fetched, scratch, earlier=None)
    visit.llm_calls += ask_model(
        listings, fetched, scratch, result, Briefing(), visit.id, audits=False
    )
    probe.listed = {url: page.reading.records for url, page in result.pages["main"].items()}
    followed = {page.url for page in fetched.pages}
    link = job.source.options.follow.link if job.source.options.follow else ""
    links = (record.values.get(link) for records in probe.listed.values() for record in records)
    return any(url and url not in followed for url in links)


def page_facts(visits: list[Visit], crawls: list[Crawl]) -> dict[str, object]:
    """Count the fetched pages by outcome, for the stage's metadata."""
    pages = [page for each in crawls for page in each.pages]
    troubled = [page for page in pages if page.outcome != "ok"][:SHOWN_PAGES]
    return {
        "visits": len(visits),
        "pages": len(pages),
        **{f"pages {name}": n for name, n in Counter(page.outcome for page in pages).items()},
        "pages not modified": sum(page.status == 304 for page in pages),
        "pages rendered": sum(page.rendered for page in pages),
        "troubled pages": [
            {"url": page.url, "outcome": page.outcome, "reason": page.reason} for page in troubled
        ],
    }
