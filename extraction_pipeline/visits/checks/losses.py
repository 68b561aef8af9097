"""Ask for evidence before a value becomes null, or a list becomes empty.

If an earlier visit read a value and this one finds none, the page is compared with the archived
copy that last showed the value. If other words are in its place, such as "Sign in to see prices",
the value counts as not extracted, so the stored one stays. A whole page counts as unread if none of
its record's values remain, or if it shows a notice instead of its rows.

The stage `sanitized_records` calls `withhold_unproved_losses` before it looks at the records.

`result.last_shown` has those earlier copies, for as long as their values stay unread, so that the
next visit can compare with them too. A page's "role" is "main" if it is listed, and "detail" if a
record links to it. A reading is `whole` if it has all of the page's records, even if that is none.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache

from msgspec.structs import replace

from extraction_pipeline.common.records import Reading, Record
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction.combining import columns_of
from extraction_pipeline.fetching import Crawl, FetchedPage, open_page
from extraction_pipeline.fetching.health import has_menus_of
from extraction_pipeline.page import Page
from extraction_pipeline.page.listing import new_notices
from extraction_pipeline.page.replacements import text_in_place_of
from extraction_pipeline.sanitizing import record_key
from extraction_pipeline.sources import Role
from extraction_pipeline.visits.job import SourceJob
from extraction_pipeline.visits.manifests import PageCopy, PageResult, Visit, VisitReadings

ANOTHER_PAGE = "has nothing of the record that it had, and may be a notice; run again later"
NOTICE = (
    "shows {notice!r} in place of its records; if that is how the site says that there are none, "
    "add it to `phrases: {{empty_notice: ...}}`"
)
SHOWN_CHARACTERS = 80


def withhold_unproved_losses(
    job: SourceJob, visit: Visit, earlier_crawl: Crawl | None, earlier_result: str
) -> Visit:
    """Return the visit, with each vanished value that may still exist marked as not extracted.

    `earlier_result` is the archive path of the last good visit's `VisitReadings`.
    """
    if visit.failure or not earlier_crawl:
        return visit
    crawl, result = job.get(visit.crawl, Crawl), job.get(visit.result, VisitReadings)
    if not _may_have_lost(crawl, result):
        return visit
    if not (earlier := job.get_if_kept(earlier_result, VisitReadings)):
        return visit
    result.last_shown = []
    for role in job.source.schemas:
        copies = [copy for copy in earlier.last_shown if copy.page.role == role]
        copies += _copies(earlier_crawl, earlier, role)
        _LossCheck(job, role, copies, result).run(crawl)
    if not result.last_shown:
        return visit
    return replace(visit, result=job.put(f"{visit.id}.checked", result))


def _may_have_lost(crawl: Crawl, result: VisitReadings) -> bool:
    """Test cheaply whether a value may have vanished, so that most visits skip the full check."""
    for page in crawl.pages:
        read = result.pages.get(page.role, {}).get(page.url)
        if not read or not read.reading.records or read.reading.unread:
            return True
        records = read.reading.records
        is_new_markup = page.kind == "html" and read.step != "unchanged"
        # Changed HTML needs checking if it has a single record, or a record with a null.
        if is_new_markup and (not records[1:] or any(None in r.values.values() for r in records)):
            return True
    return False


def _copies(crawl: Crawl, result: VisitReadings, role: Role) -> Iterator[PageCopy]:
    read = result.pages.get(role, {})
    for page in crawl.pages:
        if page.role == role and page.url in read and read[page.url].reading.records:
            yield PageCopy(page, read[page.url].reading.records)


class _LossCheck:
    """Compare one role's readings with the earlier copies, and amend the result in place."""

    def __init__(
        self, job: SourceJob, role: Role, copies: list[PageCopy], result: VisitReadings
    ) -> None:
        self._job, self._role, self._result = job, role, result
        self._schema = job.source.schemas[role]
        self._copy_at = {copy.page.url: copy for copy in copies}
        self._copies = copies
        self._pages: dict[str, FetchedPage] = {}
        self._open = lru_cache(maxsize=4)(self._load)

    @cached_property
    def _earlier(self) -> dict[str | None, list[tuple[FetchedPage, Record]]]:
        """Index the earlier records by identity. That is never needed for a data file."""
        earlier: dict[str | None, list[tuple[FetchedPage, Record]]] = {}
        for copy in self._copies:
            for record in copy.records:
                earlier.setdefault(self._identity(record), []).append((copy.page, record))
        return earlier

    def run(self, crawl: Crawl) -> None:
        """Check each page, and keep the earlier copy of any page that was not read in full."""
        read = self._result.pages.get(self._role, {})
        for page in (page for page in crawl.pages if page.role == self._role):
            found, copy = read.get(page.url), self._copy_at.get(page.url)
            if found:
                with suppress(PipelineError):  # The earlier copy may have been pruned.
                    self._check_page(page, found, copy)
            if copy and page.outcome != "gone" and not (found and found.reading.whole):
                self._result.last_shown.append(copy)

    def _check_page(self, page: FetchedPage, found: PageResult, copy: PageCopy | None) -> None:
        if copy and (problem := self._why_unusable(page, found.reading, copy)):
            found.reading, found.step = Reading(page.url, problem=problem), "unhealthy"
            # A later repair can use the page's earlier records, so they are carried on.
            self._result.carried[self._role].setdefault(page.url, copy.records)
        if page.kind != "html":
            return
        # Values may be withheld below, and a change to packed records would not be kept.
        found.reading.records = list(found.reading.records)
        for record in found.reading.records:
            self._check_values(page, record, found.reading)

    def _why_unusable(self, page: FetchedPage, reading: Reading, copy: PageCopy) -> str:
        """Return why a page is probably a notice and not the page that it was, or ""."""
        if page.digest == copy.page.digest:
            return ""
        if reading.whole and not reading.records:
            notice = new_notices(self._document(page), self._document(copy.page))
            return NOTICE.format(notice=" ".join(notice)[:SHOWN_CHARACTERS]) if notice else ""
        if self._schema.many or len(reading.records) != 1 or page.kind != "html":
            return ""
        old, new, fields = copy.records[0].values, reading.records[0].values, self._schema.fields
        # Links, flags and the source's fixed `context` values do not show that it is the same page.
        had = [
            name
            for name, field in fields.items()
            if old.get(name) not in (None, [])
            and not (field.datatype.is_address or field.datatype.is_flag)
            and name not in self._schema.context
        ]
        lost = [name for name in had if new.get(name) in (None, [])]
        # On a notice, no old value remains, and its heading is read as a text such as the name.
        has_text = any(fields[name].datatype.is_text and name not in lost for name in had)
        if not has_text or any(new.get(name) == old[name] for name in had):
            return ""
        # Trust the page if it lost under half of its fields and still has the site's menus.
        if 2 * len(lost) < len(had) and has_menus_of(*map(self._document, (page, copy.page))):
            return ""
        return ANOTHER_PAGE

    def _check_values(self, page: FetchedPage, record: Record, reading: Reading) -> None:
        """Withhold each of a record's nulls where other words stand in the old value's place."""
        # A value of None is absent, and one that is left out of `values` was not extracted. Only
        # the first kind is checked, but both keep the earlier copy.
        lacking = [name for name in self._schema.fields if record.values.get(name) is None]
        if not lacking or not (identity := self._identity(record)):
            return
        for old_page, old in self._earlier.get(identity, ()):
            lost = [name for name in lacking if old.values.get(name) is not None]
            for name in (name for name in lost if name in record.values):
                before, now = self._document(old_page), self._document(page)
                text = text_in_place_of(name, self._schema, before, old.values, now, record.values)
                if text:
                    self._withhold(record, name)
                    why = f"{text[:SHOWN_CHARACTERS]!r} stands in its place"
                    reading.unread.setdefault(name, why)
            if any(name not in record.values for name in lost):
                self._result.last_shown.append(PageCopy(old_page, [old]))
            # Each field is judged by the first earlier copy that had it.
            lacking = [name for name in lacking if name not in lost]

    def _withhold(self, record: Record, name: str) -> None:
        for column in columns_of(self._schema, name):
            record.values.pop(column, None)
        record.evidence.pop(name, None)

    def _identity(self, record: Record) -> str | None:
        is_single = not (self._schema.many or self._schema.variants)
        return record.url if is_single else record_key(self._schema, record)

    def _document(self, page: FetchedPage) -> Page:
        """Open a page through the cache, which is keyed by digest since a page is not hashable."""
        self._pages[page.digest] = page
        return self._open(page.digest)

    def _load(self, digest: str) -> Page:
        return open_page(self._pages[digest], self._job.archive, self._job.source)
