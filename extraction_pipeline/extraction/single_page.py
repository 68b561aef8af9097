"""Read one page outside a visit, by itself or with what earlier calls have learned."""

import zlib
from copy import deepcopy
from dataclasses import replace

from extraction_pipeline.common.records_records import Reading
from extraction_pipeline.extraction.combining import combine
from extraction_pipeline.extraction.learned import Learned
from extraction_pipeline.extraction.llm import Answers, Briefing, LlmExtractor
from extraction_pipeline.extraction.model_pass import ModelPass, layout_of
from extraction_pipeline.extraction.pages_pages import PageSet
from extraction_pipeline.extraction.reader import Reader
from extraction_pipeline.extraction.single_page_cache import Cache, PageState
from extraction_pipeline.page import Page
from extraction_pipeline.sources import Example, Schema

# After this many answers that taught nothing, calls no longer wait for one another to learn.
MOST_BARREN_ANSWERS = 2
# A field that the model did not find is looked for on this many pages that bring new markup, and
# then on one such page in so many.
FIRST_SEARCHES, SEARCHED_ONE_IN = 3, 25
NOT_FOUND = "the model found no such value on other pages of this site, so it was not asked"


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
            if cache.site() != attempt.before:
                attempt = _Attempt(page, schema, cache)
            if attempt.may_teach:
                reading = attempt.finish(extractor)
                cache.save_site(attempt.site)
                return reading
    reading = attempt.finish(extractor)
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
        taught = [_spelled(example) for example in stored]
        self._examples = [each for each in schema.examples if _spelled(each) not in taught]
        schema = replace(schema, examples=(*stored, *self._examples))
        self._pages = PageSet.of(page, {page.url: self._known.records})
        self._reader = Reader(schema, "main", site.learned)
        self._readings = self._reader.read_pages(self._pages)
        self._search_if_due()

    @property
    def may_teach(self) -> bool:
        """Return True if the model's answer for this page could spare other pages a call."""
        reading, reader = self._readings[self._page.url], self._reader
        settled = reader.usual.unseen | reader.model_only | reader.usual.unlearnable.keys()
        has_gaps = not reading.whole or bool(reading.unread.keys() - settled)
        is_learnable = bool(reader.schema.fields.keys() - reader.model_only)
        return has_gaps and is_learnable and self.site.barren_answers < MOST_BARREN_ANSWERS

    @property
    def is_worth_saving(self) -> bool:
        """Return True if selectors or searches changed. Statistics alone change with any page."""
        site, before = self.site, self.before
        has_learned = site.learned.selectors != before.learned.selectors
        return has_learned or site.searches != before.searches

    def finish(self, extractor: LlmExtractor | None) -> Reading:
        """Ask the model if need be, save the page's state, and return the reading."""
        reader, site, url = self._reader, self.site, self._page.url
        reader.usual.answers = self._known.answers
        if extractor:
            earlier = Answers(self._cache.archive, reader.usual.answers) if url else None
            model = ModelPass(
                extractor, Briefing(), reader, self._pages, self._readings, earlier=earlier
            )
            model.run()
            if model.answers and model.answers[url].records:
                site.barren_answers = 0 if model.taught else site.barren_answers + 1
                self._note_search()
        reading = self._readings[url]
        if reading.whole:
            # A value that was not read this time is still a clue for healing.
            known = combine(reader.schema, reading, Reading(url, self._known.records)).records
            self._cache.save_page(PageState(known, reader.usual.answers))
        reader.remember()
        reader.usual.answers, reader.usual.visits_without_looking = {}, 0
        if not reader.wanted_examples():
            site.examples += [example.model_dump(mode="json") for example in self._examples]
        reading.unread |= dict.fromkeys(reading.unread.keys() & reader.usual.unseen, NOT_FOUND)
        return reading

    def _search_if_due(self) -> None:
        """Let the model look again for the fields that it has not found, if the page is new."""
        site, unseen = self.site, self._reader.usual.unseen
        is_sampled = zlib.crc32(self._page.body) % SEARCHED_ONE_IN == 0
        is_due = site.searches < FIRST_SEARCHES or is_sampled
        if unseen and is_due and not layout_of(self._page) <= site.searched:
            unseen.clear()

    def _note_search(self) -> None:
        if self._reader.usual.unseen and not (kinds := layout_of(self._page)) <= self.site.searched:
            self.site.searched |= kinds
            self.site.searches += 1


def _spelled(example: Example) -> object:
    return example.model_dump(mode="json")["values"]
