"""Bringing the templates in line with values that are known to be right."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from extraction_pipeline.extraction.selectors.learning.cases import Lesson
from extraction_pipeline.extraction.selectors.learning.rules import overlap
from extraction_pipeline.extraction.selectors.learning.templates import learn_template
from extraction_pipeline.extraction.selectors.library import Library
from extraction_pipeline.extraction.selectors.reading.sheets import Sheet, read_sheet
from extraction_pipeline.extraction.selectors.state import Locator, Template
from extraction_pipeline.extraction.selectors.target import Target

# A list that shares this much with the taught one is taken as the same.
SAME_LIST = 0.9
CONTRADICTED = "its locators gave another value than the trusted one"
MISSED = "its locators did not find the trusted value"


def teach(
    library: Library,
    lessons: Sequence[Lesson],
    how: str,
    proposed: Mapping[str, Locator] | None = None,
) -> bool:
    """Learn the fields that the lessons' layout does not read right. True if any was learned."""
    sheet = library.sheet(lessons[0].view)
    is_familiar = sheet.is_recognized and sheet.template.number > 0
    faults = _faults(library, sheet.template if is_familiar else None, lessons)
    if not faults:
        return False
    base, names = library.blank_template(), list(faults)
    if is_familiar and MISSED in faults.values():
        # Those locators may well suit other pages, so they stay, in the template that they have.
        base = replace(sheet.template, number=base.number, url="")
        if library.schema.many and len(faults) > 1:
            base.records = None
    elif is_familiar:
        base = sheet.template
    given = {**library.given, **(proposed or {})}
    template = learn_template(base, lessons, library.schema, library.targets, names, given)
    if template is None:
        return False
    remaining = _faults(library, template, lessons)
    if len(remaining) >= len(faults) and is_familiar:
        return False
    after = read_sheet(lessons[0].view, template, library.schema)
    why = {name: fault or MISSED for name, fault in faults.items() if library.target(name).golden}
    if why:
        library.record_repair(sheet, after, _as_read(sheet), why, how)
    library.keep(template)
    return True


def _as_read(sheet: Sheet) -> list[dict[str, object]]:
    return [{name: verdict.value for name, verdict in row.items()} for row in sheet.rows]


def _faults(
    library: Library, template: Template | None, lessons: Sequence[Lesson]
) -> dict[str, str]:
    """What is wrong with each field that has a trusted value; nothing, where it has no rule."""
    faults: dict[str, str] = {}
    for lesson in lessons:
        sheet = read_sheet(lesson.view, template, library.schema) if template else None
        for name, target in library.targets.items():
            values = [v for r in lesson.records if (v := r.values.get(name)) not in (None, [])]
            if not values or (library.is_pinned(name) and target.golden):
                continue
            rule = template.rules.get(name) if template else None
            if sheet is None:
                faults[name] = MISSED
            elif rule is None or rule.golden is None:
                faults[name] = ""
            elif fault := _fault(sheet, target, values):
                faults[name] = fault
    return faults


def _fault(sheet: Sheet, target: Target, values: list[object]) -> str:
    verdicts = [row[target.name] for row in sheet.rows]
    read = [verdict.value for verdict in verdicts if verdict.state == "value"]
    keys = set(map(target.key, read))
    unmet = [value for value in values if target.key(value) not in keys]
    if target.field.many:
        unmet = [value for value in unmet if not any(_is_same(target, value, r) for r in read)]
    if not unmet:
        return ""
    is_wrong = len(read) >= len(values) and 2 * len(unmet) > len(values)
    return CONTRADICTED if is_wrong else MISSED


def _is_same(target: Target, one: object, other: object) -> bool:
    ours, theirs = target.key(one), target.key(other)
    return (
        isinstance(ours, tuple) and isinstance(theirs, tuple) and overlap(ours, theirs) >= SAME_LIST
    )
