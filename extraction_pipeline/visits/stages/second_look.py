"""Look a second time at what a visit found missing, before any record is removed.

"Gone" means removed from the site. An item with its own page is gone if two fetches of that page
both show a `RemovalSign`. A row of a list is gone if it is still missing when the list is crawled
again. The findings are written into the visit's crawl, so that a replay has the same result.

The stage `record_changes` calls `at_own_pages` before it commits, and `at_lists` if the commit
finds that records are missing.

A "listing" is all the pages of one list, named by its first page's URL. An item's own page is a
listing of one page. The source's own pages have the role "main", as opposed to those that `follow`
opens. A crawl's `memory` is a dict that it passes on to the next visit.
"""

from collections import Counter
from enum import Enum, auto
from urllib.parse import urlsplit

from msgspec.structs import replace

from extraction_pipeline.errors import PipelineError, describe_error
from extraction_pipeline.extraction import Learned
from extraction_pipeline.fetching import Crawl, FetchedPage, crawl_again, diagnose, open_page
from extraction_pipeline.fetching.archiving import describe_failures, has_own_pages
from extraction_pipeline.fetching.crawling.listings import group_by_listing
from extraction_pipeline.fetching.health import SOFT_404, has_menus_of
from extraction_pipeline.history import VisitOutcome
from extraction_pipeline.page import Page
from extraction_pipeline.visits.job import SourceJob
from extraction_pipeline.visits.manifests import (
    ExtractionContext,
    Manifest,
    VisitReadings,
)
from extraction_pipeline.visits.probe import ReaderProbe
from extraction_pipeline.visits.stages.llm_records import read_by_model
from extraction_pipeline.visits.stages.page_markdown import convert_pages
from extraction_pipeline.visits.stages.sanitized_records import sanitize_visits
from extraction_pipeline.visits.stages.selector_records import read_by_selectors

UNPROVED = "its record stays until a visit proves that it is gone"
# The key in a crawl's memory for the pages that looked gone twice, but need another visit as proof.
SEEMED_GONE = "seemed gone"


class RemovalSign(Enum):
    """Name how an item's page shows that the item may be gone."""

    STATUS = auto()  # 404 or 410
    NOT_FOUND = auto()  # it says so, under status 200
    REDIRECT = auto()  # to the home page, or up to its category
    NO_ITEM = auto()  # it shows no item, and none of the site's lists links to it


class SecondLook:
    """Check one live visit's missing records again. Each method returns the manifest to commit."""

    def __init__(self, job: SourceJob, manifest: Manifest) -> None:
        self._job, self._manifest = job, manifest
        [self._visit] = manifest.visits
        self._context = job.get(manifest.context, ExtractionContext)
        self._crawl = job.get(self._visit.crawl, Crawl)
        self._previous = job.get_if_kept(self._context.memory.crawl, Crawl)
        self._probe = ReaderProbe(job.source, job.get(manifest.learned, Learned))
        # The item pages that none of the site's lists links to.
        self._unlisted = set(self._crawl.memory.get("unlisted", ()))
        self._last = self._previous or Crawl(complete=False)
        self._last_pages = {page.url: page for page in self._last.pages if page.role == "main"}

    def at_own_pages(self) -> Manifest:
        """Fetch the items' pages that seem gone once more, and settle which of them are."""
        result = self._job.get(self._visit.result, VisitReadings)
        read = {url for url, page in result.pages["main"].items() if page.reading.records}
        pages = [listing[0] for listing in group_by_listing(self._crawl).values()]
        signs = {p.url: sign for p in pages if p.url not in read and (sign := self._sign_of(p))}
        # A suspect is fetched again. A page that the last visit found gone needs no second fetch.
        suspects = [page for page in pages if page.url in signs and self._needs_judging(page)]
        gone = [page for page in pages if page.url in signs and self._was_gone(page)]
        if not (suspects or gone):
            return self._manifest
        recovered = self._settle(suspects, signs, pages, read) if suspects else {}
        for page in gone:
            _mark_as_gone(page)
        self._crawl.gone = [
            page.url
            for page in (*suspects, *gone)
            if page.outcome == "gone" and page.url not in recovered
        ]
        if recovered:
            self._replace(recovered)
            return self._read_anew()
        # No page came back, so nothing needs reading again. Only drop these pages' readings.
        for page in (*suspects, *gone):
            result.pages["main"].pop(page.url, None)
        self._job.archive.save(self._visit.crawl, self._crawl)
        self._job.archive.save(self._visit.result, result)
        return sanitize_visits(self._job, self._manifest)

    def at_lists(self, last_seen_on: set[str]) -> Manifest:
        """Crawl again the lists that contain `last_seen_on`, the pages of the missing rows."""
        listings = group_by_listing(self._crawl)
        starts = [listings[url][0] for url in self._lists_of(last_seen_on, listings)]
        starts = [page for page in starts if page.status]  # A saved file has no HTTP status.
        if not starts:
            return self._manifest
        again = self._fetch(starts)
        walked = group_by_listing(again)
        if not again.complete:
            return self._as_incomplete(again.problems)
        if all(_digests(pages) == _digests(listings[url]) for url, pages in walked.items()):
            return self._manifest
        first_look = replace(self._crawl, memory=dict(self._crawl.memory))
        first_keys = self._keys(self._manifest)
        self._replace(walked)
        # Under "listing <URL>", a crawl remembers how that list ended.
        self._crawl.memory |= {k: v for k, v in again.memory.items() if k.startswith("listing ")}
        manifest = self._read_anew()
        outcome = self._job.get(manifest.visits[0].outcome, VisitOutcome)
        if outcome.status != "complete":
            self._crawl = first_look
            self._manifest = self._read_anew()
            return self._as_incomplete([outcome.message])
        # A row is missing only if both looks lack it. So the keys that only the first look saw go
        # into `held_keys`, which keeps their records from being removed.
        self._crawl.seen_once = sorted(first_keys - self._keys(manifest))
        outcome.held_keys.update(self._crawl.seen_once)
        self._job.archive.save(self._visit.crawl, self._crawl)
        self._job.archive.save(manifest.visits[0].outcome, outcome)
        return manifest

    def _settle(
        self,
        suspects: list[FetchedPage],
        signs: dict[str, RemovalSign],
        pages: list[FetchedPage],
        read: set[str],
    ) -> dict[str, list[FetchedPage]]:
        """Fetch the suspects again, mark each as gone or failed, and return those that are back.

        `signs` has each suspect's sign at the first look. `pages` has all the visit's item pages,
        and `read` the URLs of those that gave records.
        """
        # A page that was healthy a moment ago shows whether its site still answers properly.
        hosts = set(map(_host, suspects))
        pages_per_host = Counter(map(_host, pages))
        controls = {_host(p): p for p in pages if p.url in read and _host(p) in hosts}
        again = {page.url: page for page in self._fetch([*suspects, *controls.values()]).pages}
        unhealthy_hosts = {
            host for host, p in controls.items() if not self._is_healthy(again.get(p.url))
        }
        recovered: dict[str, list[FetchedPage]] = {}
        unproved: list[FetchedPage] = []
        seemed_gone: list[str] = []
        for page in suspects:
            second = again.get(page.url)
            sign = signs[page.url]
            host = _host(page)
            # The page is back if it is healthy now. The second fetch says nothing if it is missing,
            # shows another sign, or came while the host's control page was unhealthy. Otherwise the
            # sign has repeated: that is proof, or else it is noted as evidence for the next visit.
            if second and self._is_healthy(second):
                recovered[page.url] = [second]
            elif not second or self._sign_of(second) is not sign or host in unhealthy_hosts:
                unproved.append(page)
            elif self._is_proved(
                page, sign, controls.get(host), is_alone=pages_per_host[host] == 1
            ):
                _mark_as_gone(page)
            else:
                seemed_gone.append(page.url)
                unproved.append(page)
        for page in unproved:
            page.outcome, page.reason = "failed", f"{page.reason or 'shows no item'}; {UNPROVED}"
        self._crawl.memory[SEEMED_GONE] = seemed_gone
        self._crawl.problems += describe_failures(unproved)
        self._crawl.complete &= not unproved
        return recovered

    def _lists_of(self, pages: set[str], listings: dict[str, list[FetchedPage]]) -> list[str]:
        """Return the first page of each list that has or had one of these pages."""
        start_of = {
            page.url: start
            for known in (group_by_listing(self._last), listings)
            for start, members in known.items()
            for page in members
        }
        # A page that is in neither visit may have been part of any list.
        if pages - start_of.keys() and not has_own_pages(self._job.source):
            return list(listings)
        starts = {start_of[url] for url in pages if url in start_of}
        # An address with `{date}` changes each day, so a list's old address matches none of
        # today's.
        if self._job.source.dated_urls and starts - listings.keys():
            return list(listings)
        return [start for start in listings if start in starts]

    def _sign_of(self, page: FetchedPage) -> RemovalSign | None:
        """Return how a page shows that its item may be gone, or None if it does not."""
        if not page.status:  # It is a saved file, or the site gave no answer.
            return None
        if page.outcome == "gone":
            return RemovalSign.STATUS
        # A "soft 404" is a page that says "not found" under status 200, or else such a redirect.
        if page.outcome == "soft_404":
            _, not_found_reason = SOFT_404
            return (
                RemovalSign.NOT_FOUND if page.reason == not_found_reason else RemovalSign.REDIRECT
            )
        if page.outcome != "ok" or not (document := self._open(page)):
            return None
        if verdict := diagnose(document):
            is_not_found = verdict == SOFT_404 and not self._probe.read_item(document)
            return RemovalSign.NOT_FOUND if is_not_found else None
        is_unlisted = self._job.source.options.whole_site and page.url in self._unlisted
        return RemovalSign.NO_ITEM if is_unlisted and not self._probe.read_item(document) else None

    def _is_healthy(self, page: FetchedPage | None) -> bool:
        return page is not None and page.outcome == "ok" and not self._sign_of(page)

    def _was_gone(self, page: FetchedPage) -> bool:
        last = self._last_pages.get(page.url)
        return last is not None and last.outcome == "gone"

    def _needs_judging(self, page: FetchedPage) -> bool:
        """Return True if the page may have a stored record, and was not already found gone."""
        is_new_address = page.url not in self._last_pages and self._last.complete
        return not is_new_address and not self._was_gone(page)

    def _is_proved(
        self, page: FetchedPage, sign: RemovalSign, control: FetchedPage | None, is_alone: bool
    ) -> bool:
        """Return True if a page that has shown the same sign twice is really gone.

        `control` is a healthy page of the same host. `is_alone` means the host has no other page.
        """
        seemed_gone_before = page.url in self._last.memory.get(SEEMED_GONE, ())
        # A site whose pages are all gone looks the same as one that is broken.
        if not (control or is_alone):
            return seemed_gone_before and sign is not RemovalSign.NO_ITEM
        if sign is RemovalSign.STATUS:
            return True
        # A notice without the site's menus may come from a proxy, whatever it says.
        reference = control or self._last_pages.get(page.url)
        document = self._open(page)
        healthy = self._open(reference) if reference else None
        has_site_menus = bool(document and healthy and has_menus_of(document, healthy))
        if sign is RemovalSign.NO_ITEM:
            # A page without an item is the weakest sign. It counts only if the lists dropped it at
            # this same visit, or if the last visit saw a sign too.
            has_just_left_its_lists = page.url not in self._last.memory.get("unlisted", ())
            return has_site_menus and (has_just_left_its_lists or seemed_gone_before)
        # A notice or a redirect needs one more piece of evidence.
        return (
            seemed_gone_before
            or page.url in self._unlisted
            or (has_site_menus and sign is RemovalSign.NOT_FOUND)
        )

    def _replace(self, listings: dict[str, list[FetchedPage]]) -> None:
        """Put these listings in place of the first look's."""
        first_look = group_by_listing(self._crawl)
        others = [page for page in self._crawl.pages if page.role != "main" or page.example]
        main = [page for url in first_look for page in listings.get(url, first_look[url])]
        self._crawl.pages = main + others

    def _fetch(self, starts: list[FetchedPage]) -> Crawl:
        job = self._job
        try:
            return crawl_again(
                job.source,
                job.settings,
                job.archive,
                starts,
                previous=self._previous,
                probe=self._probe,
                day=self._visit.observed_at.date(),
            )
        except PipelineError as error:
            return Crawl(complete=False, problems=[describe_error(error)])

    def _as_incomplete(self, problems: list[str]) -> Manifest:
        """Mark the visit as incomplete, so that it removes no row."""
        self._crawl.complete = False
        self._crawl.problems += [f"on a second look for missing records, {p}" for p in problems]
        self._job.archive.save(self._visit.crawl, self._crawl)
        return sanitize_visits(self._job, self._manifest)

    def _read_anew(self) -> Manifest:
        """Read the crawl as it now stands, from what was known before this visit."""
        job, context = self._job, self._context
        job.archive.save(self._visit.crawl, self._crawl)
        learned = job.put("learned.again", Learned(context.selectors, context.memory.usual))
        manifest = replace(self._manifest, learned=learned)
        for stage in (read_by_selectors, convert_pages, read_by_model, sanitize_visits):
            manifest = stage(job, manifest)
        return manifest

    def _keys(self, manifest: Manifest) -> set[str]:
        outcome = self._job.get(manifest.visits[0].outcome, VisitOutcome)
        return outcome.held_keys.union(record.key for record in outcome.records)

    def _open(self, page: FetchedPage) -> Page | None:
        try:
            return open_page(page, self._job.archive, self._job.source) if page.digest else None
        except PipelineError:
            return None


def _mark_as_gone(page: FetchedPage) -> None:
    page.outcome, page.reason = "gone", page.reason or "no longer shows an item"


def _host(page: FetchedPage) -> str:
    return urlsplit(page.url).netloc


def _digests(pages: list[FetchedPage]) -> list[tuple[str, str]]:
    return [(page.outcome, page.digest) for page in pages]
