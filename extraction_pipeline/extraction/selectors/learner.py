"""Bring the templates in line with a lesson: pages, and values that they are known to show.

Every teacher goes through `learn`: the source's examples, the user's corrections, a page's own
list, the search that heals a broken page, and the model. They differ only in their lessons.

A field's profile is what it looked like when it was last known to be right: sample values, its
label, its tag and so on. A field that has no profile has not been learned yet.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as replace_fields
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from extraction_pipeline.common.records import Values
from extraction_pipeline.extraction.selectors.breakage import Breakage
from extraction_pipeline.extraction.selectors.learning.listings import pair_up
from extraction_pipeline.extraction.selectors.learning.rules import overlap
from extraction_pipeline.extraction.selectors.learning.templates import ROWS_TRIED, learn_template
from extraction_pipeline.extraction.selectors.learning.training import TrainingPage
from extraction_pipeline.extraction.selectors.reading.templates import (
    TemplateResult,
    apply_template,
    price_pairs,
    scopes_of,
)
from extraction_pipeline.extraction.selectors.store import TemplateStore
from extraction_pipeline.extraction.selectors.stored import Locator, Template
from extraction_pipeline.extraction.selectors.target import TargetField

# A list counts as correctly read if it overlaps the trusted list by this share.
SAME_LIST = 0.9
CONTRADICTED = Breakage("wrong", "its locators gave another value than the trusted one")
MISSED = Breakage("lost", "its locators did not find the trusted value")


@dataclass
class Lesson:
    """Hold what a teacher says about some pages of one layout."""

    pages: Sequence[TrainingPage]  # each with its trusted records
    how: str  # describes the teacher in the log of repairs
    # The fields to learn, and why. By default, those whose trusted values are not read.
    faults: Mapping[str, Breakage] | None = None
    is_new_layout: bool = False  # even if a template seems to recognize it
    known: Sequence[Values] = ()  # the first page's records at its last good reading
    proposed: Mapping[str, Locator] = field(default_factory=dict)  # kept if they give the values
    # Lets the teacher drop or amend the new template's rules, in place, before it is judged.
    revise: Callable[[Template], None] | None = None


def learn(store: TemplateStore, lesson: Lesson) -> bool:
    """Learn a template from a lesson, and keep it if it reads better. Return True if it is kept."""
    document, schema = lesson.pages[0].document, store.schema
    before = store.apply(document, lesson.known)
    # Template 0 is the user's own selectors, so it is never a layout that was learned.
    is_familiar = before.is_recognized and before.template.number and not lesson.is_new_layout
    old = before.template if is_familiar else None
    faults = find_faults(store, old, lesson.pages) if lesson.faults is None else lesson.faults
    if not faults or not (template := _new_template(store, old, faults, lesson)):
        return False
    if lesson.revise:
        lesson.revise(template)
    scopes = scopes_of(document, template, schema.many)
    after = apply_template(
        document, template, schema, lesson.known, scopes if old else scopes[:ROWS_TRIED]
    )
    if not (template.rules and after.is_recognized and after.rows):
        return False
    if old and not _is_better(store, before, after, faults, lesson.pages):
        return False
    keep(store, before, after, faults, lesson)
    return True


def keep(
    store: TemplateStore,
    before: TemplateResult,
    after: TemplateResult,
    faults: Mapping[str, Breakage],
    lesson: Lesson,
) -> None:
    """Store a new template, and log the repair of each field that had been learned before."""
    repaired = {
        name: fault.why
        for name, fault in faults.items()
        if fault.level != "new" and store.target(name).profile
    }
    if repaired:
        read = [{name: result.value for name, result in row.items()} for row in before.rows]
        store.record_repair(before, after, lesson.known or read, repaired, lesson.how)
    # A rule that proved wrong is as wrong in the templates that were copied from this one.
    for name in _wrong(faults) & before.template.rules.keys() & after.template.rules.keys():
        wrong = before.template.rules[name]
        for template in store.templates:
            if template.rules.get(name) == wrong:
                template.rules[name] = after.template.rules[name]
    store.keep(after.template)


def _wrong(faults: Mapping[str, Breakage]) -> set[str]:
    return {name for name, fault in faults.items() if fault.level == "wrong"}


def _new_template(
    store: TemplateStore, old: Template | None, faults: Mapping[str, Breakage], lesson: Lesson
) -> Template | None:
    """Learn the faulty fields in the page's own template, in a copy of it, or in a blank one."""
    schema = store.schema
    blank = store.blank_template()
    wrong = _wrong(faults)
    base, names = (old, list(faults)) if old else (blank, list(schema.fields))
    if old and any(_is_learned(old, name) for name in faults.keys() - wrong):
        # Locators that found nothing here may still suit other pages, so learn in a copy.
        base = replace(old, number=blank.number, url="")
        failed = [name for name, fault in faults.items() if fault.is_serious]
        if schema.many and failed:
            # The record element may have moved. Field locators are relative to it, so relearn all.
            names = list(schema.fields)
            # Also discard the locator of the record element, so that it is learned again, if
            # several fields failed, or the schema's only field did, or a required field did.
            if len(failed) > 1 or len(names) == 1 or schema.fields[failed[0]].required:
                base.records = None
    names = [name for name in names if not _is_frozen(store, base, name)]
    targets = store.targets
    for name in wrong:
        # What was learned of the wrong place, such as its label, must not guide the search.
        targets[name] = replace_fields(targets[name], profile=None)
    given = {**store.given, **lesson.proposed}
    if template := learn_template(base, lesson.pages, schema, targets, names, given):
        _add_former_prices(template, store)
    return template


def _is_learned(template: Template, name: str) -> bool:
    return name in template.rules and template.rules[name].profile is not None


def _is_frozen(store: TemplateStore, template: Template, name: str) -> bool:
    """Return True for a pinned field, unless its profile has yet to be learned."""
    lacks_profile = name in template.rules and not _is_learned(template, name)
    return store.is_pinned(name) and bool(store.target(name).profile) and not lacks_profile


def _add_former_prices(template: Template, store: TemplateStore) -> None:
    """Add a rule for the former price to a layout that was learned from pages with no sale.

    There was no element to learn from. So the rule gets a "role" locator, which takes the amount
    beside today's price that the page presents as a former price, as by striking it out.
    """
    for name, price in price_pairs(store.targets):
        if price in template.rules and name not in template.rules and (rules := store.rules(name)):
            written = [each for each in rules[0].locators if each.kind == "written"]
            template.rules[name] = replace(rules[0], locators=[*written, Locator("role")])


def find_faults(
    store: TemplateStore, template: Template | None, pages: Sequence[TrainingPage]
) -> dict[str, Breakage]:
    """Return the fields whose trusted values a template does not read, each with its fault."""
    faults = {}
    for training in pages:
        read = _values_read(store, template, training) if template else {}
        for name, values in _trusted_values(store, training).items():
            target = store.target(name)
            found = read.get(name, [])
            if store.is_pinned(name) and target.profile:
                continue
            share = _share_read(target, values, found)
            if share < 1 or not (template and _is_learned(template, name)):
                is_wrong = share < 0.5 and len(found) >= len(values)
                faults[name] = CONTRADICTED if is_wrong else MISSED
    return faults


def _is_better(
    store: TemplateStore,
    before: TemplateResult,
    after: TemplateResult,
    faults: Mapping[str, Breakage],
    pages: Sequence[TrainingPage],
) -> bool:
    """Return True if a template reads more of the trusted values, or else more values at all.

    Where no value was missing, it is enough to read as many.
    """

    def merit(result: TemplateResult) -> tuple[float, int]:
        agreement = 0.0
        for training in pages:
            read = _values_read(store, result.template, training)
            for name, values in _trusted_values(store, training).items():
                if name in faults:
                    agreement += _share_read(store.target(name), values, read.get(name, []))
        return agreement, result.value_count

    old, new = merit(before), merit(after)
    was_missing = any(
        fault.is_serious and _is_learned(before.template, name) for name, fault in faults.items()
    )
    # Some trusted value must be read. Compare by agreement first, then by the number of values.
    return new[0] > 0 and (new > old if was_missing else new >= old)


def _trusted_values(store: TemplateStore, training: TrainingPage) -> dict[str, list[Any]]:
    """Return the values of a page's trusted records by field, without nulls."""
    values = defaultdict(list)
    for record in training.records:
        for name in store.schema.fields:
            if record.values.get(name) not in (None, []):
                values[name].append(record.values[name])
    return values


def _values_read(
    store: TemplateStore, template: Template, training: TrainingPage
) -> dict[str, list[Any]]:
    """Return what a template reads on a page by field. Of a long list, read the trusted records."""
    scopes = scopes_of(training.document, template, store.schema.many)
    if len(scopes) > ROWS_TRIED:
        scopes = [scope for _, scope in pair_up(training, scopes, store.targets)]
    rows = apply_template(training.document, template, store.schema, scopes=scopes).rows
    return {
        name: [row[name].value for row in rows if row[name].state == "value"]
        for name in template.rules
    }


def _share_read(target: TargetField, trusted: list[Any], read: list[Any]) -> float:
    """Return the share of the trusted values that are among those read."""
    if not target.field.many:
        keys = set(map(target.key, read))
        return fmean(target.key(value) in keys for value in trusted)
    lists = [list(map(target.key, each)) for each in read]
    return fmean(
        any(overlap(list(map(target.key, value)), each) >= SAME_LIST for each in lists)
        for value in trusted
    )
