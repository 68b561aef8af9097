"""Relearn a field from the user's correction of one record."""

from collections.abc import Sequence
from dataclasses import replace as replace_fields
from itertools import islice

from msgspec.structs import replace

from extraction_pipeline.extraction.selectors.learner import MISSED, Lesson, learn
from extraction_pipeline.extraction.selectors.learning.templates import learn_template
from extraction_pipeline.extraction.selectors.learning.training import TrainingPage
from extraction_pipeline.extraction.selectors.pages import Pages, document_of
from extraction_pipeline.extraction.selectors.reading.corrections import row_of
from extraction_pipeline.extraction.selectors.reading.hits import apply_locator
from extraction_pipeline.extraction.selectors.reading.scopes import Document, Scope
from extraction_pipeline.extraction.selectors.reading.templates import (
    TemplateResult,
    apply_template,
)
from extraction_pipeline.extraction.selectors.reading.voting import decide
from extraction_pipeline.extraction.selectors.store import TemplateStore
from extraction_pipeline.extraction.selectors.stored import Correction, FieldRule
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.records import Record

# Further pages on which the new locators are compared with the old ones.
PAGES_COMPARED = 8
HOW = "from the user's correction"
PINNED = "it is pinned, so it does not learn; correct its selector, or unpin it"


def correct(
    store: TemplateStore, document: Document, record: Record, names: Sequence[str], pages: Pages
) -> dict[str, str]:
    """Relearn the named fields from a corrected record, and return why any was not learned."""
    problems = {name: PINNED for name in names if store.is_pinned(name)}
    schema, training = store.schema, store.training_page(document, [record])
    others = {n: v for n, v in record.values.items() if n in schema.fields and n not in names}
    identity = ({n: others[n] for n in schema.key if n in others} or others) if schema.many else {}
    for name in (name for name in names if name not in problems):
        correction = Correction(name, training.url, identity, record.values.get(name))
        for template in list(store.templates):
            before = apply_template(document, template, schema)
            if before.is_recognized and name in template.rules:
                correction = _relearn(store, before, training, correction, pages)
        if correction.value is not None and not _holds(store, document, correction):
            learn(store, Lesson([training], HOW, {name: MISSED}))
            if not _holds(store, document, correction):
                problems[name] = (
                    f"{str(correction.value)[:60]!r} is not found in this record on "
                    f"{training.url}; type it as the page shows it"
                )
                continue
        store.remember(correction)
    return problems


def _holds(store: TemplateStore, document: Document, correction: Correction) -> bool:
    extracted = apply_template(document, store.apply(document).template, store.schema)
    index, key = row_of(correction, extracted), store.target(correction.field).key
    result = None if index is None else extracted.rows[index].get(correction.field)
    return result is not None and key(result.value) == key(correction.value)


def _relearn(
    store: TemplateStore,
    before: TemplateResult,
    training: TrainingPage,
    correction: Correction,
    pages: Pages,
) -> Correction:
    """Repair one template, and return the correction with the value that it rejects."""
    name, template = correction.field, before.template
    if (index := row_of(correction, before)) is None:
        return correction
    old, result = template.rules[name], before.rows[index][name]
    target = replace_fields(store.target(name), profile=old.profile)
    if target.key(result.value) == target.key(correction.value):
        return correction
    others = _other_records(store, before, index, pages)
    if correction.value is None:
        rule = _without_place(old, before.scopes[index], others, target)
    else:
        # What was learned of the wrong place, such as its label, must not guide the search.
        targets = store.targets | {name: replace_fields(target, profile=None)}
        learned = learn_template(template, [training], store.schema, targets, [name], {})
        if learned is None or learned.records != template.records:
            return correction
        rule = _with_fallback(learned.rules[name], old, others, target)
    mended = replace(template, rules=template.rules | {name: rule})
    after = apply_template(before.document, mended, store.schema)
    why = {name: "the user said that its value is wrong"}
    store.record_repair(before, after, [{name: result.value}], why, HOW)
    store.keep(mended)
    return replace(correction, rejected=result.value) if result.value is not None else correction


def _other_records(
    store: TemplateStore, extracted: TemplateResult, index: int, pages: Pages
) -> list[Scope]:
    if store.schema.many:
        return [scope for number, scope in enumerate(extracted.scopes) if number != index]
    urls = (url for url in pages.urls if url != extracted.document.page.url)
    documents = filter(None, (document_of(pages, url) for url in islice(urls, PAGES_COMPARED)))
    template = extracted.template
    return [
        each for each in documents if apply_template(each, template, store.schema).is_recognized
    ]


def _loses_values(
    new: FieldRule, old: FieldRule, others: Sequence[Scope], target: TargetField
) -> bool:
    renewed = replace_fields(target, profile=new.profile)
    return any(
        decide(old, scope, target).state == "value" != decide(new, scope, renewed).state
        for scope in others
    )


def _with_fallback(
    new: FieldRule, old: FieldRule, others: Sequence[Scope], target: TargetField
) -> FieldRule:
    """Keep the old locators as fallbacks if the new ones miss values in other records."""
    if not (new.profile and old.profile and _loses_values(new, old, others, target)):
        return new
    first = 1 + max(locator.variant for locator in new.locators)
    kept = [
        replace(locator, fallback=True, variant=first + locator.variant)
        for locator in old.locators
        if not locator.confirming
    ]
    profile = replace(new.profile, lookalikes=old.profile.lookalikes)
    return replace(new, locators=new.locators + kept, profile=profile)


def _without_place(
    rule: FieldRule, scope: Scope, others: Sequence[Scope], target: TargetField
) -> FieldRule:
    """Drop the locators that find a value here, if the rest serve the other records."""
    hits = ((locator, apply_locator(locator, scope, target)) for locator in rule.locators)
    silent = [locator for locator, hit in hits if not hit or hit.state != "value"]
    narrowed = replace(rule, locators=silent)
    is_enough = any(not locator.confirming for locator in silent)
    return narrowed if is_enough and not _loses_values(narrowed, rule, others, target) else rule
