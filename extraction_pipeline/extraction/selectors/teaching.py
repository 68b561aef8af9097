"""Bring the templates in line with values that are known to be right."""

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from extraction_pipeline.extraction.selectors.learning.listings import pair_up
from extraction_pipeline.extraction.selectors.learning.rules import overlap
from extraction_pipeline.extraction.selectors.learning.templates import ROWS_TRIED, learn_template
from extraction_pipeline.extraction.selectors.learning.training import TrainingPage
from extraction_pipeline.extraction.selectors.reading.templates import (
    TemplateResult,
    apply_template,
    scopes_of,
)
from extraction_pipeline.extraction.selectors.store import TemplateStore
from extraction_pipeline.extraction.selectors.stored import Locator, Template
from extraction_pipeline.extraction.selectors.target import TargetField

# A list that shares this much with the taught one is taken as the same.
SAME_LIST = 0.9
CONTRADICTED = "its locators gave another value than the trusted one"
MISSED = "its locators did not find the trusted value"


def teach(
    store: TemplateStore,
    training_pages: Sequence[TrainingPage],
    how: str,
    proposed: Mapping[str, Locator] | None = None,
    only: Collection[str] | None = None,
) -> bool:
    """Learn the fields that the pages' layout does not read right, or `only` some of them.

    Return True if any was learned.
    """
    extracted = store.apply(training_pages[0].document)
    is_familiar = extracted.is_recognized and extracted.template.number > 0
    faults = _faults(store, extracted.template if is_familiar else None, training_pages)
    if only is not None and is_familiar:
        faults = {name: fault for name, fault in faults.items() if name in only}
    if not faults:
        return False
    base, names = store.blank_template(), list(faults)
    if is_familiar and MISSED in faults.values():
        # Those locators may well suit other pages, so they stay, in the template that they have.
        base = replace(extracted.template, number=base.number, url="")
        if store.schema.many and len(faults) > 1:
            base.records = None
    elif is_familiar:
        base = extracted.template
    given = {**store.given, **(proposed or {})}
    template = learn_template(base, training_pages, store.schema, store.targets, names, given)
    if template is None:
        return False
    remaining = _faults(store, template, training_pages)
    if remaining.keys() >= faults.keys() and is_familiar:
        return False
    why = {name: fault or MISSED for name, fault in faults.items() if store.target(name).profile}
    if why:
        after = apply_template(training_pages[0].document, template, store.schema)
        store.record_repair(extracted, after, _as_read(extracted), why, how)
    store.keep(template)
    return True


def _as_read(extracted: TemplateResult) -> list[dict[str, object]]:
    return [{name: result.value for name, result in row.items()} for row in extracted.rows]


def _faults(
    store: TemplateStore, template: Template | None, training_pages: Sequence[TrainingPage]
) -> dict[str, str]:
    """Return why each field misreads its trusted values. The text is "" if it has no rule yet."""
    faults: dict[str, str] = {}
    for training in training_pages:
        extracted = _read(store, template, training) if template else None
        for name, target in store.targets.items():
            values = [v for r in training.records if (v := r.values.get(name)) not in (None, [])]
            if not values or (store.is_pinned(name) and target.profile):
                continue
            rule = template.rules.get(name) if template else None
            if extracted is None:
                faults[name] = MISSED
            elif rule is None or rule.profile is None:
                faults[name] = ""
            elif fault := _fault(extracted, target, values):
                faults[name] = fault
    return faults


def _read(store: TemplateStore, template: Template, training: TrainingPage) -> TemplateResult:
    """Apply a template to a training page, and to only the trusted records of a long listing."""
    scopes = scopes_of(training.document, template, store.schema.many)
    if len(scopes) > ROWS_TRIED:
        scopes = [scope for _, scope in pair_up(training, scopes, store.targets)]
    return apply_template(training.document, template, store.schema, scopes=scopes)


def _fault(extracted: TemplateResult, target: TargetField, values: list[object]) -> str:
    results = [row[target.name] for row in extracted.rows]
    read = [result.value for result in results if result.state == "value"]
    keys = set(map(target.key, read))
    unmet = [value for value in values if target.key(value) not in keys]
    if target.field.many:
        unmet = [value for value in unmet if not any(_is_same(target, value, r) for r in read)]
    if not unmet:
        return ""
    is_wrong = len(read) >= len(values) and 2 * len(unmet) > len(values)
    return CONTRADICTED if is_wrong else MISSED


def _is_same(target: TargetField, one: object, other: object) -> bool:
    ours, theirs = target.key(one), target.key(other)
    return (
        isinstance(ours, tuple) and isinstance(theirs, tuple) and overlap(ours, theirs) >= SAME_LIST
    )
