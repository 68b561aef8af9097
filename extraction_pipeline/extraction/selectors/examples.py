"""Teach the learner from the examples in a source file. Each example value is used once.

An example gives a page's URL and some values that it shows, such as `price: 24.90`. A digest of
each used value is stored, so the user need not update the example when its page changes.
"""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

from extraction_pipeline.common.records import Record, Rejection
from extraction_pipeline.common.values import InvalidValue
from extraction_pipeline.extraction.pages import PageSet
from extraction_pipeline.extraction.selectors.learner import Lesson, find_faults, learn
from extraction_pipeline.extraction.selectors.learning.training import TrainingPage
from extraction_pipeline.extraction.selectors.sample import is_same_layout, open_pages
from extraction_pipeline.extraction.selectors.store import TemplateStore
from extraction_pipeline.extraction.selectors.target import items_of
from extraction_pipeline.page import Page
from extraction_pipeline.sources import Example, Field

# Example pages that are open at once, and so can be learned from together.
PAGES_AT_ONCE = 8
HOW = "from the source's examples"
# Matches "1.250" or "1,250", where the mark may separate thousands or decimals.
_THOUSANDS_OR_DECIMALS = re.compile(r"(\d{1,3})[.,](\d{3})")


def untaught_examples(store: TemplateStore) -> dict[str, list[Example]]:
    """Return the examples by URL, reduced to the values that have not been learned from yet.

    A pinned field is left out, since the user has forbidden changes to its locators.
    """
    by_url: dict[str, list[Example]] = {}
    for example in store.schema.examples:
        values = {
            name: value
            for name, value in example.values.items()
            if name in store.schema.fields and value not in (None, "", [])
            if not store.is_pinned(name) and _digest(example, name) not in store.state.taught
        }
        if values:
            by_url.setdefault(example.url, []).append(Example(url=example.url, values=values))
    return by_url


def teach_examples(store: TemplateStore, pages: PageSet) -> list[Rejection]:
    """Learn from the new examples, and return the values that taught nothing, with the reasons."""
    examples = untaught_examples(store)
    urls = list(examples)
    rejections: list[Rejection] = []
    used: list[Example] = []
    for start in range(0, len(urls), PAGES_AT_ONCE):
        opened: dict[str, TrainingPage] = {}
        for url in urls[start : start + PAGES_AT_ONCE]:
            for page in open_pages(pages, url):  # one page, or none if it cannot be opened
                records = [_parse(store, each, page, rejections) for each in examples[url]]
                opened[url] = store.training_page(page, records)
            if url not in opened:
                reason = f"the example's page {url} could not be fetched; check its `url`"
                rejections += [
                    Rejection(url, n, "", reason) for e in examples[url] for n in e.values
                ]
        for group in _by_layout(list(opened.values())):
            learn(store, Lesson(group, HOW))
        for url, training in opened.items():
            rejections += _unread_values(store, training, examples[url])
            used += examples[url]
    # Don't mark a value as taught while its field is unlearned, so its error repeats each visit.
    # A field has a `profile` once it is learned.
    digests = {_digest(e, name) for e in used for name in e.values if store.target(name).profile}
    store.state.taught = sorted({*store.state.taught, *digests})
    return rejections


def _digest(example: Example, name: str) -> str:
    """Return the field's name and a digest, by which an example value is remembered as used."""
    said = repr((example.url, str(example.values[name]))).encode(errors="replace")
    return f"{name} {hashlib.sha256(said).hexdigest()[:12]}"


def _parse(
    store: TemplateStore, example: Example, page: Page, rejections: list[Rejection]
) -> Record:
    """Parse an example's values into a record, and add the invalid ones to `rejections`."""
    record = Record(example.url, {})
    for name, typed in example.values.items():
        field = store.schema.fields[name]
        try:
            items = [
                _as_meant(field, e, page) for e in (items_of(typed) if field.many else [typed])
            ]
            record.values[name] = items if field.many else items[0]
        except InvalidValue as error:
            reason = f"the example value {typed!r} {error}; correct it"
            rejections.append(Rejection(example.url, name, str(typed), reason))
    return record


def _as_meant(field: Field, item: Any, page: Page) -> Any:
    """Parse an example value. Read "1.250" as 1250 if the page shows only that number."""
    value = field.datatype.parse(item, page.locale).value
    if field.datatype.is_numeric and (parts := _THOUSANDS_OR_DECIMALS.fullmatch(str(item))):
        whole = field.datatype.parse(parts[1] + parts[2], page.locale).value
        if not page.find(value, field) and page.find(whole, field):
            return whole
    return value


def _by_layout(pages: list[TrainingPage]) -> Iterator[list[TrainingPage]]:
    while pages:
        first = pages[0].page
        yield [each for each in pages if is_same_layout(first, each.page)]
        pages = [each for each in pages if not is_same_layout(first, each.page)]


def _unread_values(
    store: TemplateStore, training: TrainingPage, examples: list[Example]
) -> Iterator[Rejection]:
    """Yield a rejection for each example value that no template reads on its page."""
    for example, record in zip(examples, training.records, strict=True):
        alone = [TrainingPage(training.page, [record])]
        faults = [find_faults(store, template, alone) for template in store.templates]
        for name in record.values:
            if all(name in each for each in faults):
                typed = str(example.values[name])
                # `doubts` has the reason if the value was found, but in two places that could be
                # meant.
                reason = training.doubts.get(name) or (
                    f"the example value {typed[:60]!r} is not found on {example.url}; "
                    "type it as the page shows it today"
                )
                yield Rejection(example.url, name, typed, reason)
