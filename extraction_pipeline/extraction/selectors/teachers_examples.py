"""Learn selectors from a source's examples. Each example value is used once."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

from extraction_pipeline.common.records_records import Record
from extraction_pipeline.common.values import InvalidValue
from extraction_pipeline.extraction.pages_pages import PageSet
from extraction_pipeline.extraction.selectors.learner import Lesson, learn
from extraction_pipeline.extraction.selectors.learning.templates_landmarks import is_same_layout
from extraction_pipeline.extraction.selectors.learning.training import TrainingPage
from extraction_pipeline.extraction.selectors.store import TemplateStore
from extraction_pipeline.extraction.selectors.store_sampling import document_of
from extraction_pipeline.page import Page
from extraction_pipeline.sources import Example, Field

# Example pages that are open at once, and so can be learned from together.
PAGES_AT_ONCE = 8
_THOUSANDS_OR_DECIMALS = re.compile(r"(\d{1,3})[.,](\d{3})")
FROM_EXAMPLES = "from the source's examples"


def untaught_pages(store: TemplateStore) -> list[str]:
    """Return the URLs of the examples that have a value not yet learned from."""
    examples = store.schema.examples
    return list(dict.fromkeys(each.url for each in examples if _fresh_names(store, each)))


def teach_examples(store: TemplateStore, pages: PageSet) -> dict[str, str]:
    """Learn from the new examples, and return why any field is still without a rule."""
    urls = untaught_pages(store)
    problems: dict[str, str] = {}
    used: list[Example] = []
    for start in range(0, len(urls), PAGES_AT_ONCE):
        training_pages = []
        for url in urls[start : start + PAGES_AT_ONCE]:
            examples = [each for each in store.schema.examples if each.url == url]
            if document := document_of(pages, url):
                records = [_record(store, each, document.page, problems) for each in examples]
                training_pages.append(store.training_page(document, records))
                used += examples
            else:
                names = (name for each in examples for name in _fresh_names(store, each))
                unopened = f"the example's page {url} could not be fetched; check its `url`"
                problems = dict.fromkeys(names, unopened) | problems
        for group in _by_layout(training_pages):
            learn(store, Lesson(group, FROM_EXAMPLES))
            problems |= group[0].doubts
    unlearned = {name for name, target in store.targets.items() if not target.profile}
    # A value that was not found stays due, so that its message does, until the field is learned.
    marks = {
        _mark(e, name) for e in used for name in _fresh_names(store, e) if name not in unlearned
    }
    store.state.taught = sorted({*store.state.taught, *marks})
    return {name: problem for name, problem in problems.items() if name in unlearned}


def _mark(example: Example, name: str) -> str:
    """Return the digest by which an example value is remembered as used."""
    said = repr((example.url, str(example.values[name]))).encode(errors="replace")
    return f"{name} {hashlib.sha256(said).hexdigest()[:12]}"


def _fresh_names(store: TemplateStore, example: Example) -> list[str]:
    return [
        name
        for name, value in example.values.items()
        if name in store.schema.fields
        and value not in (None, "", [])
        and not store.is_pinned(name)
        and _mark(example, name) not in store.state.taught
    ]


def _record(store: TemplateStore, example: Example, page: Page, problems: dict[str, str]) -> Record:
    record = Record(example.url, {})
    for name in _fresh_names(store, example):
        raw = example.values[name]
        try:
            record.values[name] = _canonical(store.schema.fields[name], raw, page)
        except InvalidValue as error:
            problems[name] = f"the example value {raw!r} {error}; correct it"
        else:
            problems[name] = (
                f"the example value {str(raw)[:60]!r} is not found on {example.url}; "
                "type it as the page shows it today"
            )
    return record


def _canonical(field: Field, raw: Any, page: Page) -> Any:
    items = raw if field.many and isinstance(raw, list) else [raw]
    values = [_as_meant(field, item, page) for item in items]
    return values if field.many else values[0]


def _as_meant(field: Field, item: Any, page: Page) -> Any:
    """Parse an example value. The page decides whether "1.250" means its "1,250"."""
    value = field.datatype.parse(item, page.locale).value
    if field.datatype.is_numeric and (parts := _THOUSANDS_OR_DECIMALS.fullmatch(str(item))):
        whole = field.datatype.parse(parts[1] + parts[2], page.locale).value
        if not page.find(value, field) and page.find(whole, field):
            return whole
    return value


def _by_layout(training_pages: list[TrainingPage]) -> Iterator[list[TrainingPage]]:
    while training_pages:
        first = training_pages[0].document
        group = [each for each in training_pages if is_same_layout(first, each.document)]
        yield group
        training_pages = [
            each for each in training_pages if all(each is not member for member in group)
        ]
