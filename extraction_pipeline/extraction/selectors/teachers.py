"""Teach the learner from the source's examples and the user's corrections.

A field's profile is what it looked like when it was last known to be right: sample values, its
label, its tag and so on.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace as replace_fields
from itertools import islice
from typing import Any

from msgspec.structs import replace

from extraction_pipeline.common.records import Evidence, Record, Rejection
from extraction_pipeline.common.values import InvalidValue
from extraction_pipeline.extraction.pages import PageSet
from extraction_pipeline.extraction.selectors.breakage import Breakage
from extraction_pipeline.extraction.selectors.learner import (
    MISSED,
    Lesson,
    find_faults,
    keep,
    learn,
)
from extraction_pipeline.extraction.selectors.learning.templates import is_same_layout
from extraction_pipeline.extraction.selectors.learning.training import TrainingPage
from extraction_pipeline.extraction.selectors.reading.checks import row_of
from extraction_pipeline.extraction.selectors.reading.hits import apply_locator
from extraction_pipeline.extraction.selectors.reading.scopes import PageScope, Scope
from extraction_pipeline.extraction.selectors.reading.templates import (
    TemplateResult,
    apply_template,
)
from extraction_pipeline.extraction.selectors.reading.voting import vote_on_field
from extraction_pipeline.extraction.selectors.store import TemplateStore, document_of
from extraction_pipeline.extraction.selectors.stored import Correction, FieldRule, Template
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page import Page
from extraction_pipeline.sources import Example, Field

# Learn selectors from a source's examples. Each example value is used once.
# --------------------------------------------------------------------------------------------------

# Example pages that are open at once, and so can be learned from together.
PAGES_AT_ONCE = 8
# Matches "1.250" or "1,250", where the mark may separate thousands or decimals.
_THOUSANDS_OR_DECIMALS = re.compile(r"(\d{1,3})[.,](\d{3})")
FROM_EXAMPLES = "from the source's examples"


def untaught_pages(store: TemplateStore) -> list[str]:
    """Return the URLs of the examples that have a value not yet learned from."""
    examples = store.schema.examples
    return list(dict.fromkeys(each.url for each in examples if _untaught_fields(store, each)))


def teach_examples(store: TemplateStore, pages: PageSet) -> list[Rejection]:
    """Learn from the new examples, and return the values that taught nothing, with the reasons."""
    urls = untaught_pages(store)
    rejections: list[Rejection] = []
    used: list[Example] = []
    for start in range(0, len(urls), PAGES_AT_ONCE):
        training_pages = []
        for url in urls[start : start + PAGES_AT_ONCE]:
            examples = [each for each in store.schema.examples if each.url == url]
            if document := document_of(pages, url):
                records = [_record(store, each, document.page, rejections) for each in examples]
                training_pages.append(store.training_page(document, records))
                used += examples
            else:
                names = (name for each in examples for name in _untaught_fields(store, each))
                unopened = f"the example's page {url} could not be fetched; check its `url`"
                rejections += [Rejection(url, name, "", unopened) for name in names]
        for group in _by_layout(training_pages):
            learn(store, Lesson(group, FROM_EXAMPLES))
            for training in group:
                rejections += _unread_values(store, training)
    # Don't mark a value as taught while its field is unlearned, so its error repeats each visit.
    marks = {
        _mark(example, name)
        for example in used
        for name in _untaught_fields(store, example)
        if store.target(name).profile
    }
    store.state.taught = sorted({*store.state.taught, *marks})
    return rejections


def _unread_values(store: TemplateStore, training: TrainingPage) -> Iterator[Rejection]:
    """Yield a rejection for each example value that no template reads on its page."""
    for record in training.records:
        alone = [TrainingPage(training.document, [record])]
        faults = [find_faults(store, template, alone) for template in store.templates]
        for name in record.values:
            if all(name in each for each in faults):
                typed = record.evidence[name].note
                reason = training.doubts.get(name) or (
                    f"the example value {typed[:60]!r} is not found on {training.url}; "
                    "type it as the page shows it today"
                )
                yield Rejection(training.url, name, typed, reason)


def _mark(example: Example, name: str) -> str:
    """Return the digest by which an example value is remembered as used."""
    said = repr((example.url, str(example.values[name]))).encode(errors="replace")
    return f"{name} {hashlib.sha256(said).hexdigest()[:12]}"


def _untaught_fields(store: TemplateStore, example: Example) -> list[str]:
    return [
        name
        for name, value in example.values.items()
        if name in store.schema.fields
        and value not in (None, "", [])
        and not store.is_pinned(name)
        and _mark(example, name) not in store.state.taught
    ]


def _record(
    store: TemplateStore, example: Example, page: Page, rejections: list[Rejection]
) -> Record:
    """Parse an example's untaught values into a record. Add invalid ones to `rejections`."""
    record = Record(example.url, {})
    for name in _untaught_fields(store, example):
        raw = example.values[name]
        try:
            record.values[name] = _canonical(store.schema.fields[name], raw, page)
            record.evidence[name] = Evidence("selectors", note=str(raw))  # as the user typed it
        except InvalidValue as error:
            reason = f"the example value {raw!r} {error}; correct it"
            rejections.append(Rejection(example.url, name, str(raw), reason))
    return record


def _canonical(field: Field, raw: Any, page: Page) -> Any:
    items = raw if field.many and isinstance(raw, list) else [raw]
    values = [_as_meant(field, item, page) for item in items]
    return values if field.many else values[0]


def _as_meant(field: Field, item: Any, page: Page) -> Any:
    """Parse an example value. Read "1.250" as 1250 if the page shows only that number."""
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


# Relearn a field from the user's correction of one record.
# --------------------------------------------------------------------------------------------------

# Further pages on which the new locators are compared with the old ones.
PAGES_COMPARED = 8
FROM_CORRECTION = "from the user's correction"
CORRECTED = Breakage("wrong", "the user said that its value is wrong")
PINNED = "it is pinned, so it does not learn; correct its selector, or unpin it"


def correct(
    store: TemplateStore,
    document: PageScope,
    record: Record,
    names: Sequence[str],
    pages: PageSet,
    by_preset: Record | None = None,
) -> dict[str, str]:
    """Relearn the named fields from a corrected record, and return why any was not learned.

    `record` has the user's values, and `names` lists the fields that they corrected. `by_preset` is
    the same record as a preset read it, if one did. Its values are then stored as the rejected
    ones, and its key identifies the record.
    """
    problems = {name: PINNED for name in names if store.is_pinned(name)}
    schema = store.schema
    training = store.training_page(document, [record])
    others = {n: v for n, v in record.values.items() if n in schema.fields and n not in names}
    # Identify a listing's record by its uncorrected key fields, or else by all uncorrected fields.
    identity = ({n: others[n] for n in schema.key if n in others} or others) if schema.many else {}
    for name in (name for name in names if name not in problems):
        correction = Correction(name, training.url, identity, record.values.get(name))
        key = store.target(name).key
        read = _value_read(store, document, correction)
        if key(read) != key(correction.value):
            _relearn(store, training, correction, pages)
            correction = replace(correction, rejected=read)
        if by_preset:
            rejected = by_preset.values.get(name, correction.rejected)
            correction = replace(correction, rejected=rejected, key=by_preset.key)
        is_learned = key(_value_read(store, document, correction)) == key(correction.value)
        if is_learned or correction.value is None:
            store.remember(correction)
        else:
            problems[name] = (
                f"{str(correction.value)[:60]!r} is not found in this record on "
                f"{training.url}; type it as the page shows it"
            )
    return problems


def _read_without_corrections(store: TemplateStore, document: PageScope) -> TemplateResult:
    """Read a page by its best template alone, whatever earlier corrections say."""
    return apply_template(document, store.apply(document).template, store.schema)


def _value_read(store: TemplateStore, document: PageScope, correction: Correction) -> Any:
    """Return what the locators now read in the corrected place, or None."""
    extracted = _read_without_corrections(store, document)
    index = row_of(correction, extracted)
    result = None if index is None else extracted.rows[index].get(correction.field)
    return result.value if result else None


def _relearn(
    store: TemplateStore, training: TrainingPage, correction: Correction, pages: PageSet
) -> None:
    """Teach one corrected value, without losing the values of the other records."""
    name = correction.field
    before = _read_without_corrections(store, training.document)
    old = before.template.rules.get(name)
    index = row_of(correction, before)
    if old is None or index is None or not before.is_recognized:
        if correction.value is not None:
            learn(store, Lesson([training], FROM_CORRECTION, {name: MISSED}))
        return
    target = replace_fields(store.target(name), profile=old.profile)
    others = _other_records(store, before, index, pages)

    def keep_fallbacks(template: Template) -> None:
        template.rules[name] = _with_fallback(template.rules[name], old, others, target)

    lesson = Lesson([training], FROM_CORRECTION, {name: CORRECTED}, revise=keep_fallbacks)
    if correction.value is not None:
        learn(store, lesson)
        return
    # The user says that the value is absent, so there is nothing to learn. Only drop the locators
    # that wrongly find one.
    narrowed = _without_place(old, before.scopes[index], others, target)
    template = replace(before.template, rules=before.template.rules | {name: narrowed})
    after = apply_template(training.document, template, store.schema)
    keep(store, before, after, {name: CORRECTED}, lesson)


def _other_records(
    store: TemplateStore, extracted: TemplateResult, index: int, pages: PageSet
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
    """Return True if the old rule finds a value in some other record, and the new one does not."""
    renewed = replace_fields(target, profile=new.profile)
    return any(
        vote_on_field(old, scope, target).state == "value"
        and vote_on_field(new, scope, renewed).state != "value"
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
    """Drop the locators that find a value in `scope`, unless other records would lose theirs."""
    hits = ((locator, apply_locator(locator, scope, target)) for locator in rule.locators)
    silent = [locator for locator, hit in hits if not hit or hit.state != "value"]
    narrowed = replace(rule, locators=silent)
    is_enough = any(not locator.confirming for locator in silent)
    return narrowed if is_enough and not _loses_values(narrowed, rule, others, target) else rule
