"""Read one page for `extract`, by itself or with what earlier calls have learned.

With `extract(..., cache=PATH)`, the first page of a site goes to the model, and the selectors that
are learned from its answer are saved at PATH. Later calls, in any thread or process, read by those
selectors and repair them. While one call is learning, the others wait for it rather than all asking
the model.

`reader.usual` is the part of `SiteState.learned` that holds statistics, so a change to it is saved
with the site. Its `unseen` fields are those that the model did not find, and is no longer asked
for. A "search" is asking for them again. A reader's "main" role means a page that is not a detail
page.
"""

import hashlib
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct, field

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.locking import locked
from extraction_pipeline.common.records import Reading, Record
from extraction_pipeline.errors import SourceError
from extraction_pipeline.extraction.combining import combine
from extraction_pipeline.extraction.learned import Learned
from extraction_pipeline.extraction.llm import Answers, Briefing, LlmExtractor
from extraction_pipeline.extraction.model_pass import ModelPass, layout_of
from extraction_pipeline.extraction.pages import PageSet
from extraction_pipeline.extraction.reader import Reader
from extraction_pipeline.page import Page
from extraction_pipeline.sources import Example, Schema

T = TypeVar("T")
# After this many answers that taught nothing, calls no longer wait for one another to learn.
MOST_USELESS_ANSWERS = 2
# If the model did not find a field, ask again on the first FIRST_SEARCHES pages with new markup,
# and after that on one such page in SEARCHED_ONE_IN.
FIRST_SEARCHES, SEARCHED_ONE_IN = 3, 25
NOT_FOUND = "the model found no such value on other pages of this site, so it was not asked"


class SiteState(Struct):
    """Hold what is known of one site's pages under one schema."""

    learned: Learned = field(default_factory=Learned)
    examples: list[dict[str, Any]] = []  # those already learned from
    # Digests of the markup on the pages where the model did not find some field.
    searched: set[int] = set()
    searches: int = 0  # how many such pages there were
    # How many of the model's answers in a row taught nothing.
    useless_answers: int = 0


class PageState(Struct):
    """Hold one URL's last records for repairs, and the model's answers for reuse."""

    records: list[Record] = []
    answers: dict[str, str] = {}  # by URL, the digest under which the model's Answer is stored


class Cache:
    """Load and save what is known of one site and one page under a schema.

    Each file is replaced whole, so a reader needs no lock. A damaged one is learned anew.
    """

    def __init__(self, path: str | os.PathLike[str], schema: Schema, url: str) -> None:
        self.folder = Path(path).expanduser().resolve()
        self._site = f"sites/{_digest(schema.fingerprint, urlsplit(url).netloc)}"
        # Without an address, nothing tells that two calls are about the same page.
        self._page = url and f"addresses/{_digest(schema.fingerprint, url)}"
        try:
            (self.folder / "sites").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SourceError(
                f"`cache` cannot be kept in {self.folder}: {error.strerror}. "
                "Give a folder that can be written, or a path where nothing is yet."
            ) from None
        self.archive = Archive(str(self.folder))

    def site(self) -> SiteState:
        """Return the site's stored state, or an empty one."""
        return self._load(self._site, SiteState) or SiteState()

    def page(self) -> PageState:
        """Return the page's stored state, or an empty one."""
        return self._load(self._page, PageState) or PageState()

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep all others from changing what is known of this site."""
        with locked(self.folder / f"{self._site}.lock", "another call that is learning this site"):
            yield

    def save_site(self, state: SiteState) -> None:
        """Replace the site's state. The caller holds the lock."""
        self.archive.save(f"{self._site}.zst", state)

    def save_page(self, state: PageState) -> None:
        """Replace the page's state, if the page has a URL and the state has changed."""
        if self._page and state != self.page():
            self.archive.save(f"{self._page}.zst", state)

    def _load(self, name: str, kind: type[T]) -> T | None:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return self.archive.load(f"{name}.zst", kind) if name else None
        return None


def _digest(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode(errors="replace")).hexdigest()[:32]


def read_alone(page: Page, schema: Schema, extractor: LlmExtractor | None) -> Reading:
    """Read a page with nothing learned, and ask the model, if there is one, for the rest."""
    pages = PageSet.of(page)
    reader = Reader(schema, "main", Learned())
    readings = reader.read_pages(pages)
    if extractor:
        ModelPass(extractor, Briefing(), reader, pages, readings, teaches=False).run()
    return readings[page.url]


def read_with_cache(
    page: Page, schema: Schema, extractor: LlmExtractor | None, cache: Cache
) -> Reading:
    """Read by what the cache knows, and add to it. One call learns while the others wait."""
    attempt = _Attempt(page, schema, cache)
    if extractor and attempt.may_teach:
        with cache.lock():
            # Another call may have learned the site while we waited for the lock.
            if cache.site() != attempt.before:
                attempt = _Attempt(page, schema, cache)
            if attempt.may_teach:
                reading = attempt.finish(extractor)
                cache.save_site(attempt.site)
                return reading
    reading = attempt.finish(extractor)
    # If another call has saved its state meanwhile, ours is dropped, and can be learned again.
    if attempt.is_worth_saving:
        with cache.lock():
            if cache.site() == attempt.before:
                cache.save_site(attempt.site)
    return reading


class _Attempt:
    """Read the page once, with the cache as it stood when the attempt began."""

    def __init__(self, page: Page, schema: Schema, cache: Cache) -> None:
        self._page, self._cache = page, cache
        self.before = cache.site()
        self._known = cache.page()
        self.site = site = deepcopy(self.before)
        # A caller may pass the same examples with every page, though only one page shows them.
        stored = [Example(**example) for example in site.examples]
        taught = [_values_as_json(example) for example in stored]
        self._examples = [each for each in schema.examples if _values_as_json(each) not in taught]
        schema = replace(schema, examples=(*stored, *self._examples))
        self._pages = PageSet.of(page, {page.url: self._known.records})
        self._reader = Reader(schema, "main", site.learned)
        self._readings = self._reader.read_pages(self._pages)
        self._search_if_due()

    @property
    def may_teach(self) -> bool:
        """Return True if the model's answer for this page could spare other pages a call.

        The reading must be incomplete, or lack a field for which a selector may yet be learned.
        That excludes fields that the model did not find, that only it can read, or for which its
        selectors have failed (`unlearnable`).
        """
        reading, reader = self._readings[self._page.url], self._reader
        settled = reader.usual.unseen | reader.model_only | reader.usual.unlearnable.keys()
        has_gaps = not reading.whole or bool(reading.unread.keys() - settled)
        is_learnable = bool(reader.schema.fields.keys() - reader.model_only)
        return has_gaps and is_learnable and self.site.useless_answers < MOST_USELESS_ANSWERS

    @property
    def is_worth_saving(self) -> bool:
        """Return True if selectors or searches changed. Statistics alone change with any page."""
        site, before = self.site, self.before
        has_learned = site.learned.selectors != before.learned.selectors
        return has_learned or site.searches != before.searches

    def finish(self, extractor: LlmExtractor | None) -> Reading:
        """Ask the model if need be, save the page's state, and return the reading."""
        reader, site, url = self._reader, self.site, self._page.url
        # The model's stored answers belong to this page. They are lent to the site's statistics,
        # where `ModelPass` looks for them, and taken out again below.
        reader.usual.answers = self._known.answers
        if extractor:
            earlier = Answers(self._cache.archive, reader.usual.answers) if url else None
            model = ModelPass(
                extractor, Briefing(), reader, self._pages, self._readings, earlier=earlier
            )
            model.run()
            if model.answers and model.answers[url].records:
                site.useless_answers = 0 if model.taught else site.useless_answers + 1
                self._note_search()
        reading = self._readings[url]
        if reading.whole:
            # A value that was not read this time is still a clue for healing.
            known = combine(reader.schema, reading, Reading(url, self._known.records)).records
            self._cache.save_page(PageState(known, reader.usual.answers))
        reader.remember()
        # Calls are not visits, so `_search_if_due` decides when to look again, and not this count.
        reader.usual.answers, reader.usual.visits_without_looking = {}, 0
        # Keep the new examples once the selectors have learned from all of them.
        if not reader.wanted_examples():
            site.examples += [example.model_dump(mode="json") for example in self._examples]
        reading.unread |= dict.fromkeys(reading.unread.keys() & reader.usual.unseen, NOT_FOUND)
        return reading

    def _search_if_due(self) -> None:
        """Let the model look again for the fields that it has not found, if the page is new."""
        site, unseen = self.site, self._reader.usual.unseen
        is_sampled = zlib.crc32(self._page.body) % SEARCHED_ONE_IN == 0
        is_due = site.searches < FIRST_SEARCHES or is_sampled
        # `layout_of` gives a digest of each kind of element on the page. The page is new if it has
        # a kind that no searched page had.
        if unseen and is_due and not layout_of(self._page) <= site.searched:
            unseen.clear()

    def _note_search(self) -> None:
        """Remember this page's markup if it is new, and the model did not find some field."""
        if self._reader.usual.unseen and not (kinds := layout_of(self._page)) <= self.site.searched:
            self.site.searched |= kinds
            self.site.searches += 1


def _values_as_json(example: Example) -> object:
    return example.model_dump(mode="json")["values"]
