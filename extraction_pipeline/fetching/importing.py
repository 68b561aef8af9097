"""Import saved pages and WARC files as past visits, for the `import` command.

`Importer` archives the pages, and groups them into visits by the time of their capture. `as_crawl`
then follows the source's `urls` and pagination through one visit's pages, as a live crawl would.
If a page is missing on the way, the visit is incomplete, and so it removes no record.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

from msgspec.structs import replace

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.values import clean_url
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching import limits
from extraction_pipeline.fetching.archiving import (
    archive_response,
    describe_failures,
    makes_incomplete,
)
from extraction_pipeline.fetching.crawling.pagination import Paginator
from extraction_pipeline.fetching.files import read_saved
from extraction_pipeline.fetching.health import judge_redirect
from extraction_pipeline.fetching.pages import (
    REDIRECTS,
    Crawl,
    FetchedPage,
    HttpResponse,
    PageError,
    open_page,
)
from extraction_pipeline.fetching.secrets import Secrets
from extraction_pipeline.fetching.targets import (
    PageRequest,
    listed_targets,
    sitemap_files,
    web_address,
)
from extraction_pipeline.fetching.warc import Capture, is_warc, read_warc
from extraction_pipeline.page import Page
from extraction_pipeline.sources import Role, Source

MISSING = "is not among the imported pages, so this visit removes nothing"

VISIT_GAP = timedelta(hours=1)  # captures further apart belong to different visits
SAME_MOMENT = timedelta(minutes=1)  # times this close count as one


@dataclass
class ImportedPage:
    """Hold one imported page or redirect, with the time of its capture."""

    identity: str  # its URL without tracking parts, or the path of a listed file
    at: datetime
    page: FetchedPage
    leads_to: str = ""  # the target, if it is a redirect


def import_pages(
    source: Source,
    archive: Archive,
    paths: list[Path],
    at: datetime | None,
    first_visit: datetime | None = None,
) -> Iterator[tuple[datetime, Crawl]]:
    """Yield the visits that the files hold, each with its time, oldest first.

    A WARC has its own times. A saved page is filed under `at`, or else the file's time. Every file
    is read before the first visit is given, so a bad one imports nothing.
    """
    # Distrust a recent modification time: copying a file resets it, and would misdate the page.
    # A time is recent if it is in the last day, or after the source's `first_visit`.
    recent = datetime.now(UTC) - timedelta(days=1)
    importer = Importer(source, archive, min(first_visit or recent, recent))
    for path in paths:
        if is_warc(path):
            importer.add_warc(path)
        else:
            importer.add_file(path, at and at.replace(tzinfo=at.tzinfo or UTC))
    visits = [
        (moment, as_crawl(source, archive, moment, found)) for moment, found in importer.visits()
    ]
    visits = [(moment, crawled) for moment, crawled in visits if crawled.pages]
    if not visits:
        raise PipelineError(
            f"No page of the source {source.name} is in {', '.join(map(str, paths[:3]))}. "
            "Add the pages' addresses to its `urls`."
        )
    if visits[-1][0] > datetime.now(UTC) + SAME_MOMENT:
        raise PipelineError(f"{visits[-1][0]:%Y-%m-%d %H:%M} UTC is in the future. Mend the time.")
    yield from visits


class Importer:
    """Archive the pages of saved files and WARCs, and group them into visits by time."""

    def __init__(self, source: Source, archive: Archive, trusted_before: datetime) -> None:
        """Start an import. A file's own time is used only if it lies before `trusted_before`."""
        self._source, self._archive, self._trusted_before = source, archive, trusted_before
        today = datetime.now(UTC).date()
        self._listed = listed_targets(source, today)
        on_the_web = [t for t in (*self._listed, *sitemap_files(source, today)) if t.address]
        self._hosts = {urlsplit(target.address).netloc for target in on_the_web}
        self._secrets = Secrets([t.url for t in on_the_web], [t.address for t in on_the_web])
        self._entries: list[ImportedPage] = []
        # A WARC's "revisit" record has no body, and repeats an earlier capture. It names that by
        # its "payload", a digest of the body, or else only by its address.
        self._by_payload: dict[str, FetchedPage] = {}
        self._by_address: defaultdict[str, list[ImportedPage]] = defaultdict(list)
        self._revisits: list[tuple[Capture, ImportedPage]] = []

    def add_warc(self, path: Path) -> None:
        """Add a WARC file's captures from the source's hosts."""
        for capture in read_warc(path, lambda address: urlsplit(address).netloc in self._hosts):
            self._add(capture, clean_url(capture.address))

    def add_file(self, path: Path, at: datetime | None) -> None:
        """Add a saved page, dated `at` or else by the file's modification time."""
        try:
            reply = read_saved(path)
            target = self._page_of(path, reply)
        except PageError as error:
            raise PipelineError(f"{path} {error}.") from None
        moment = at or datetime.fromtimestamp(path.stat().st_mtime, UTC)
        if not at and moment >= self._trusted_before:
            raise PipelineError(
                f"{path} is dated {moment:%Y-%m-%d %H:%M} UTC, which may be when it was copied. "
                "Say when the page was saved, as in --at 2025-11-28."
            )
        reply.address = reply.address or target.address
        self._add(Capture(target.address, moment, reply), target.identity)

    def visits(self) -> Iterator[tuple[datetime, dict[str, ImportedPage]]]:
        """Yield each visit's start time and its pages by identity, oldest first."""
        self._fill_revisits()
        visit: dict[str, ImportedPage] = {}
        started = latest = datetime.min.replace(tzinfo=UTC)
        for entry in sorted(self._entries, key=lambda entry: entry.at):
            if entry.at - latest > VISIT_GAP or _starts_new_visit(visit.get(entry.identity), entry):
                if entry.at == started:
                    raise PipelineError(
                        f"Two versions of {entry.page.url or entry.identity} have the same time. "
                        "Import them one by one, each with its own time."
                    )
                if visit:
                    yield started, visit
                visit, started = {}, entry.at
            visit[entry.identity], latest = entry, entry.at
        if visit:
            yield started, visit

    def _add(self, capture: Capture, identity: str) -> None:
        page = FetchedPage(self._secrets.hide(clean_url(capture.address)), fetched_at=capture.at)
        entry = ImportedPage(identity, capture.at, page)
        reply = capture.reply
        if isinstance(reply, PageError):
            page.outcome, page.reason = reply.outcome, str(reply)
        elif reply.status in REDIRECTS:
            entry.leads_to = reply.address
            self._hosts.add(urlsplit(reply.address).netloc)
        elif not reply.is_page:  # a script, an image or the like
            return
        elif capture.revisits:
            self._revisits.append((capture, entry))
        else:
            # With "" as the address asked for, no redirect is judged. `_copy_for_request` does it.
            archive_response(page, "", reply, self._source, self._archive, self._secrets)
            self._by_payload[capture.payload] = page
            self._by_address[identity].append(entry)
        self._entries.append(entry)

    def _fill_revisits(self) -> None:
        """Give each revisit record the page that it repeats.

        Call this once all files are read, since files and records come in any order.
        """
        for capture, entry in self._revisits:
            first = self._by_payload.get(capture.payload) if capture.payload else None
            earlier = [e for e in self._by_address[clean_url(capture.revisits)] if e.at <= entry.at]
            if not capture.payload and earlier:
                first = max(earlier, key=lambda each: each.at).page
            page = entry.page
            if first:
                entry.page = replace(first, url=page.url, final_url="", fetched_at=entry.at)
            else:
                page.outcome = "failed"
                page.reason = "is in an earlier WARC file; import both together"

    def _page_of(self, path: Path, reply: HttpResponse) -> PageRequest:
        """Work out which of the source's pages a saved file is.

        It is a listed file with the same path, or else with the same name. Failing that, it is the
        page at the address that it was saved from, if that is on one of the source's hosts. If the
        source lists only one page, it is that one, unless the two have addresses on different
        hosts.
        """
        files = [target for target in self._listed if target.path]
        same = [t for t in files if t.path and t.path.samefile(path)]
        same = same or [t for t in files if t.path and t.path.name == path.name]
        if len(same) == 1:
            return same[0]
        options = self._source.options
        has_others = options.follow or options.paginate or options.sitemaps
        only = self._listed[0] if len(self._listed) == 1 else None
        is_alone = only and not has_others and not only.template
        # The page's canonical link is consulted only if the source has several pages to choose
        # from.
        address = reply.address or (None if is_alone else _own_address(reply))
        if address and urlsplit(address).netloc in self._hosts:
            return PageRequest(address, address)
        if only and not (address and only.address):
            return only
        raise PageError(
            "failed",
            f"was saved from {address}, which the source does not list; add it to `urls`"
            if address
            else "does not tell which page it is; add the file to `urls`, or import a WARC",
        )


def as_crawl(
    source: Source, archive: Archive, at: datetime, entries: dict[str, ImportedPage]
) -> Crawl:
    """Build a crawl from one visit's imported pages, marked incomplete if any may be missing."""
    visit = PastVisit(source, archive, entries)
    for target in listed_targets(source, at.date()):
        visit.add_listing(target)
    options = source.options
    if options.sitemaps or (options.whole_site and options.url_pattern):
        visit.add_rest("main", options.url_pattern or "")
    if options.follow:
        visit.add_rest("detail", "")
    problems = describe_failures(
        [page for page in visit.pages if makes_incomplete(page, source)] + visit.gaps
    )
    paginate = options.paginate
    if options.sitemaps or options.whole_site or (paginate and paginate.in_browser):
        problems.append("Imported pages cannot show that none is missing, so nothing is removed")
    return Crawl(visit.pages, not problems, problems)


class PastVisit:
    """Collect imported pages in the order in which a crawl would have reached them."""

    def __init__(self, source: Source, archive: Archive, entries: dict[str, ImportedPage]) -> None:
        self.pages: list[FetchedPage] = []
        self.gaps: list[FetchedPage] = []
        self._source, self._archive, self._entries = source, archive, entries
        self._asked: set[str] = set()
        self._reached: set[str] = set()

    def add_listing(self, target: PageRequest | None) -> None:
        """Add a listed page and its further pages, and note a gap where one was not imported."""
        paginator = Paginator(self._source)
        while target and target.identity not in self._asked:
            if not (page := self._find(target)):
                self.gaps.append(FetchedPage(target.url, reason=MISSING))
                return
            # A page that was reached by counting up, and does not exist, is past the end.
            if target.via == "guess" and page.outcome == "gone":
                return
            self.pages.append(page)
            try:
                target = self._after(paginator, target, page) if page.outcome == "ok" else None
            except PipelineError as error:
                self.gaps.append(FetchedPage(page.url, reason=str(error)))
                return

    def add_rest(self, role: Role, pattern: str) -> None:
        """Add the remaining HTML pages whose URLs match the pattern.

        Redirects go first, so that a page is filed under the address that linked to it.
        """
        for entry in sorted(self._entries.values(), key=lambda entry: not entry.leads_to):
            is_free = entry.identity not in self._reached and entry.page.kind == "html"
            if is_free and re.search(pattern, entry.page.url):
                page = self._find(PageRequest(entry.page.url, entry.identity, role=role))
                self.pages += [page] if page else []

    def _find(self, target: PageRequest) -> FetchedPage | None:
        """Return the imported page for a request, following imported redirects."""
        self._asked.add(target.identity)
        identity = target.identity
        for _ in range(limits.MAX_REDIRECTS + 1):
            self._reached.add(identity)
            if not (entry := self._entries.get(identity)):
                return None
            if not entry.leads_to:
                return _copy_for_request(entry.page, target)
            identity = clean_url(entry.leads_to)
        return None

    def _after(
        self, paginator: Paginator, target: PageRequest, page: FetchedPage
    ) -> PageRequest | None:
        if not target.address or not (target.template or self._source.options.paginate):
            return None
        return paginator.after(target, open_page(page, self._archive, self._source))


def _copy_for_request(found: FetchedPage, target: PageRequest) -> FetchedPage:
    """Return a copy of an imported page under the request's URL, role and position."""
    reached = found.final_url or found.url
    page = replace(found, url=target.url, role=target.role, position=target.position)
    page.final_url = "" if reached == target.url else reached
    if (
        page.outcome == "ok"
        and target.address
        and (verdict := judge_redirect(target.address, reached))
    ):
        page.outcome, page.reason = verdict
    return page


def _own_address(reply: HttpResponse) -> str | None:
    try:
        page = Page(reply.body, encoding=reply.encoding)
        return page.links.canonical or web_address(page.data.meta.get("og:url") or "")
    except PipelineError as error:
        raise PageError("refused", str(error)) from None


def _starts_new_visit(earlier: ImportedPage | None, entry: ImportedPage) -> bool:
    """Return True if a repeated page starts a new visit, and is not a retry or a duplicate.

    `earlier` is the same page in the current visit. After a redirect or a failure, this one is a
    retry. With the same content at the same moment, it is a duplicate.
    """
    if earlier is None or earlier.leads_to or earlier.page.outcome not in ("ok", "gone"):
        return False
    return earlier.page.digest != entry.page.digest or entry.at - earlier.at > SAME_MOMENT
