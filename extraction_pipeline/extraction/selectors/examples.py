"""A source's examples, each value of which teaches once."""

import hashlib
from collections.abc import Iterator
from typing import Any

from extraction_pipeline.extraction.selectors.learning.cases import Lesson
from extraction_pipeline.extraction.selectors.learning.landmarks import is_same_layout
from extraction_pipeline.extraction.selectors.library import Library
from extraction_pipeline.extraction.selectors.pages import Pages, view_of
from extraction_pipeline.extraction.selectors.teaching import teach
from extraction_pipeline.records import Record
from extraction_pipeline.sources import Example, Field
from extraction_pipeline.values import InvalidValue, Locale

# Example pages that are open at once, and so can be learned from together.
PAGES_AT_ONCE = 8
HOW = "from the source's examples"


def untaught_pages(library: Library) -> list[str]:
    examples = library.schema.examples
    return list(dict.fromkeys(each.url for each in examples if _fresh_names(library, each)))


def teach_examples(library: Library, pages: Pages) -> dict[str, str]:
    """Returns why each field that is still without a rule could not be learned."""
    urls = untaught_pages(library)
    problems: dict[str, str] = {}
    used: list[Example] = []
    for start in range(0, len(urls), PAGES_AT_ONCE):
        lessons = []
        for url in urls[start : start + PAGES_AT_ONCE]:
            examples = [each for each in library.schema.examples if each.url == url]
            if view := view_of(pages, url):
                records = [_record(library, each, view.locale, problems) for each in examples]
                lessons.append(Lesson(view, records))
                used += examples
            else:
                names = (name for each in examples for name in _fresh_names(library, each))
                unopened = f"the example's page {url} could not be fetched; check its `url`"
                problems = dict.fromkeys(names, unopened) | problems
        for group in _by_layout(lessons):
            teach(library, group, HOW)
    unlearned = {name for name, target in library.targets.items() if not target.golden}
    # A value that was not found stays due, so that its message does, until the field is learned.
    marks = {
        _mark(e, name) for e in used for name in _fresh_names(library, e) if name not in unlearned
    }
    library.state.taught = sorted({*library.state.taught, *marks})
    return {name: problem for name, problem in problems.items() if name in unlearned}


def _mark(example: Example, name: str) -> str:
    said = repr((example.url, str(example.values[name]))).encode(errors="replace")
    return f"{name} {hashlib.sha256(said).hexdigest()[:12]}"


def _fresh_names(library: Library, example: Example) -> list[str]:
    return [
        name
        for name, value in example.values.items()
        if name in library.schema.fields
        and value not in (None, "", [])
        and not library.is_pinned(name)
        and _mark(example, name) not in library.state.taught
    ]


def _record(library: Library, example: Example, locale: Locale, problems: dict[str, str]) -> Record:
    record = Record(example.url, {})
    for name in _fresh_names(library, example):
        raw = example.values[name]
        try:
            record.values[name] = _canonical(library.schema.fields[name], raw, locale)
        except InvalidValue as error:
            problems[name] = f"the example value {raw!r} {error}; correct it"
        else:
            problems[name] = (
                f"the example value {str(raw)[:60]!r} is not found on {example.url}; "
                "type it as the page shows it today"
            )
    return record


def _canonical(field: Field, raw: Any, locale: Locale) -> Any:
    items = raw if field.many and isinstance(raw, list) else [raw]
    values = [field.datatype.parse(item, locale).value for item in items]
    return values if field.many else values[0]


def _by_layout(lessons: list[Lesson]) -> Iterator[list[Lesson]]:
    while lessons:
        first = lessons[0].outline
        group = [each for each in lessons if is_same_layout(first, each.outline)]
        yield group
        lessons = [each for each in lessons if all(each is not member for member in group)]
