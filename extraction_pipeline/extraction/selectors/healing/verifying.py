"""A repair is tried on the pages at hand before it is kept."""

from collections import Counter
from collections.abc import Sequence

from extraction_pipeline.extraction.selectors.learning.cases import Case, Lesson
from extraction_pipeline.extraction.selectors.learning.prominence import is_teaser, unwanted_flags
from extraction_pipeline.extraction.selectors.learning.spots import visible_spots
from extraction_pipeline.extraction.selectors.library import Library
from extraction_pipeline.extraction.selectors.outcomes import Outcome
from extraction_pipeline.extraction.selectors.pages import Pages, view_of
from extraction_pipeline.extraction.selectors.reading.sheets import Sheet, read_sheet
from extraction_pipeline.extraction.selectors.state import Template
from extraction_pipeline.extraction.selectors.target import Target


def is_improvement(before: Sheet, after: Sheet, outcome: Outcome) -> bool:
    """The new template reads the page that it was learned from, and no worse than the old one."""
    if not after.is_recognized or not after.rows:
        return False
    if not outcome.recognized or outcome.template != before.template.number:
        return True
    return (
        after.merit[1] > before.merit[1] if outcome.is_grave else after.merit[1] >= before.merit[1]
    )


def contradicted_fields(
    library: Library, template: Template, urls: Sequence[str], pages: Pages
) -> list[str]:
    """The fields that mostly read something new on pages which still show their known value."""
    balance: Counter[str] = Counter()
    for url in () if library.schema.many else urls:
        if not (known := pages.known(url)) or not (view := view_of(pages, url)):
            continue
        sheet, lesson = read_sheet(view, template, library.schema), Lesson(view)
        for name, verdict in sheet.rows[0].items() if sheet.rows and sheet.is_recognized else ():
            target, old = library.target(name), known[0].get(name)
            if verdict.state != "value" or old is None or target.field.many:
                continue
            if target.key(verdict.value) == target.key(old):
                balance[name] -= 1
            elif _still_shown(lesson, target, old):
                balance[name] += 1
    return [
        name for name, against in balance.items() if against > 1 and not library.is_pinned(name)
    ]


def _still_shown(lesson: Lesson, target: Target, value: object) -> bool:
    outline = lesson.outline
    return any(
        not (spot.span or spot.element.is_aside or is_teaser(spot.element, outline))
        and not unwanted_flags(spot, target)
        for spot in visible_spots(Case(outline, lesson.view, value), target, value)
    )
