"""Bring the templates in line with a lesson: pages, and values that they are known to show.

Every teacher goes through `learn`: the source's examples, the user's corrections, a page's own
list, the search that heals a broken page, and the model. They differ only in their lessons.

Locators that gave a wrong value are replaced. Those that only found nothing may still suit other
pages, so they stay in their template, and the new ones go into a copy of it.

A fault's level is "wrong" if the field gave another value than the trusted one, "lost" or "gone" if
it gave none (these two are "serious"), "weak" if few locators found it, and "new" if only the
user's selector has read it so far. A field has a `profile` once it is learned. A "pinned" field is
one that the user has forbidden us to repair. A "written" locator is a selector that the user wrote.
A template's "landmarks" are elements near the values, by which its layout is recognized.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from extraction_pipeline.common.records import Repair, Values
from extraction_pipeline.extraction.selectors.breakage import Breakage
from extraction_pipeline.extraction.selectors.describing import format_locator
from extraction_pipeline.extraction.selectors.learning.listings import pair_up
from extraction_pipeline.extraction.selectors.learning.rules import list_overlap
from extraction_pipeline.extraction.selectors.learning.templates import ROWS_TRIED, learn_template
from extraction_pipeline.extraction.selectors.learning.training import TrainingPage
from extraction_pipeline.extraction.selectors.reading.records import scopes_of
from extraction_pipeline.extraction.selectors.reading.templates import (
    TemplateResult,
    apply_template,
    price_pairs,
    row_values,
)
from extraction_pipeline.extraction.selectors.store import TemplateStore
from extraction_pipeline.extraction.selectors.stored import Locator, Template
from extraction_pipeline.extraction.selectors.target import TargetField, has_value

# A list counts as correctly read if it overlaps the trusted list by this share.
SAME_LIST = 0.9
VALUES_LOGGED = 3
# The field name under which a repair of a listing's record selector is logged.
RECORD_ELEMENT = "(record)"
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
    page, schema = lesson.pages[0].page, store.schema
    before = store.apply(page, lesson.known)
    # Template 0 is the user's own selectors, so it is never a layout that was learned.
    is_familiar = before.is_recognized and before.template.number and not lesson.is_new_layout
    old = before.template if is_familiar else None
    faults = find_faults(store, old, lesson.pages) if lesson.faults is None else lesson.faults
    if not faults or not (template := _new_template(store, old, faults, lesson)):
        return False
    if lesson.revise:
        lesson.revise(template)
    scopes = scopes_of(page, template, schema.many)
    # A repair is compared with the old template on all rows. A new layout needs only a sample.
    scopes = scopes if old else scopes[:ROWS_TRIED]
    after = apply_template(page, template, schema, lesson.known, scopes)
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
        store.repairs += _repairs(store, before, after, repaired, lesson)
    # A rule that proved wrong is as wrong in the templates that were copied from this one.
    for name in _wrong(faults) & before.template.rules.keys() & after.template.rules.keys():
        wrong = before.template.rules[name]
        for template in store.templates:
            if template.rules.get(name) == wrong:
                template.rules[name] = after.template.rules[name]
    store.keep(after.template)


def _repairs(
    store: TemplateStore,
    before: TemplateResult,
    after: TemplateResult,
    causes: dict[str, str],
    lesson: Lesson,
) -> Iterator[Repair]:
    """Yield a log entry for the records' element and for each field whose locators changed."""
    old, new, url = before.template, after.template, after.page.url
    known = lesson.known or list(map(row_values, before.rows))
    if old.records and new.records and old.records != new.records:
        # The record element has no value of its own, so the number of records is logged instead.
        yield Repair(
            field=RECORD_ELEMENT,
            url=url,
            why="it no longer matches the page's records",
            how=lesson.how,
            selectors_before=[format_locator(old.records)],
            selectors_after=[format_locator(new.records)],
            values_before=[len(known)],
            values_after=[len(after.rows)],
        )
    for name, cause in causes.items():
        rule = old.rules.get(name) or store.rules(name)[0]
        if name in new.rules and rule.locators != new.rules[name].locators:
            earlier = [values[name] for values in known if values.get(name) is not None]
            earlier = earlier or (rule.profile.samples if rule.profile else [])
            yield Repair(
                field=name,
                url=url,
                why=cause,
                how=lesson.how,
                selectors_before=[*map(format_locator, rule.locators)],
                selectors_after=[*map(format_locator, new.rules[name].locators)],
                values_before=earlier[:VALUES_LOGGED],
                values_after=after.values(name)[:VALUES_LOGGED],
            )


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
        # Some locators only found nothing, so learn in a copy. `learn_template` takes an empty URL
        # to mean that the layout is not yet described, and finds new landmarks for it.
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
        targets[name] = TargetField(name, schema.fields[name])
    given = {name: rule.locators[0] for name, rule in store.written.rules.items()}
    given |= lesson.proposed
    if template := learn_template(base, lesson.pages, schema, targets, names, given):
        _add_former_prices(template, store)
    return template


def _is_learned(template: Template, name: str) -> bool:
    return name in template.rules and template.rules[name].profile is not None


def _is_frozen(store: TemplateStore, template: Template, name: str) -> bool:
    """Return True for a pinned field, unless its profile has yet to be learned."""
    # A pinned selector is learned once in each template that has it, only to give it a profile.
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
    for name, share, is_all_filled in _agreements(store, template, pages):
        if store.is_pinned(name) and store.target(name).profile:
            continue
        if share < 1 or not (template and _is_learned(template, name)):
            # The locators are wrong if they gave enough values, but under half of the trusted ones.
            # Otherwise they only missed some.
            faults[name] = CONTRADICTED if share < 0.5 and is_all_filled else MISSED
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
        agreements = _agreements(store, result.template, pages)
        return sum(share for name, share, _ in agreements if name in faults), result.value_count

    # A merit is (agreement with the trusted values, number of values read).
    old, new = merit(before), merit(after)
    was_missing = any(
        fault.is_serious and _is_learned(before.template, name) for name, fault in faults.items()
    )
    # Some trusted value must be read. Compare by agreement first, then by the number of values.
    return new[0] > 0 and (new > old if was_missing else new >= old)


def _agreements(
    store: TemplateStore, template: Template | None, pages: Sequence[TrainingPage]
) -> Iterator[tuple[str, float, bool]]:
    """Compare what a template reads with the trusted values, for each page and each field.

    Yield the field's name, the share of its trusted values that are read, and whether at least as
    many values are read as are trusted.
    """
    for training in pages:
        result = template and _read_trusted(store, template, training)
        for name, target in store.targets.items():
            if trusted := list(filter(has_value, (e.values.get(name) for e in training.records))):
                read = result.values(name) if result else []
                share = fmean(_is_among(value, read, target) for value in trusted)
                yield name, share, len(read) >= len(trusted)


def _read_trusted(
    store: TemplateStore, template: Template, training: TrainingPage
) -> TemplateResult:
    """Read a page by a template. Of a long list, read only the trusted records."""
    scopes = scopes_of(training.page, template, store.schema.many)
    if len(scopes) > ROWS_TRIED:
        scopes = [scope for _, scope in pair_up(training, scopes, store.targets)]
    return apply_template(training.page, template, store.schema, scopes=scopes)


def _is_among(value: Any, read: list[Any], target: TargetField) -> bool:
    if target.field.many:
        return any(list_overlap(value, each, target) >= SAME_LIST for each in read)
    return target.key(value) in map(target.key, read)
