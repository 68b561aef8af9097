"""Teach the learner from the user's correction of one record, and store the correction.

After `correct` says that a product's brand is "Acme", the brand's locators are learned again from
that page. The old ones stay as fallbacks if other records need them. The store then
keeps the rejected value from being read again.
"""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from extraction_pipeline.common.records import Record
from extraction_pipeline.extraction.pages import PageSet
from extraction_pipeline.extraction.selectors.breakage import Breakage
from extraction_pipeline.extraction.selectors.learner import MISSED, Lesson, keep, learn
from extraction_pipeline.extraction.selectors.learning.rules import as_fallbacks
from extraction_pipeline.extraction.selectors.learning.training import TrainingPage
from extraction_pipeline.extraction.selectors.reading.hits import read_value
from extraction_pipeline.extraction.selectors.reading.scopes import Scope, page_scope
from extraction_pipeline.extraction.selectors.reading.templates import (
    TemplateResult,
    apply_template,
    row_values,
)
from extraction_pipeline.extraction.selectors.reading.voting import vote_on_field
from extraction_pipeline.extraction.selectors.sample import open_pages
from extraction_pipeline.extraction.selectors.store import TemplateStore, row_of
from extraction_pipeline.extraction.selectors.stored import Correction, FieldRule, Template
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page import Page

# Further pages on which the new locators are compared with the old ones.
PAGES_COMPARED = 8
HOW = "from the user's correction"
CORRECTED = Breakage("wrong", "the user said that its value is wrong")
PINNED = "it is pinned, so it does not learn; correct its selector, or unpin it"


def correct(
    store: TemplateStore,
    page: Page,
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
    training = store.training_page(page, [record])
    others = {n: v for n, v in record.values.items() if n in schema.fields and n not in names}
    # Identify a listing's record by its uncorrected key fields, or else by all uncorrected fields.
    identity = ({n: others[n] for n in schema.key if n in others} or others) if schema.many else {}
    for name in (name for name in names if name not in problems):
        value, key = record.values.get(name), store.target(name).key
        correction = Correction(name, page.url, identity, value)
        read = _value_read(store, page, correction)
        if key(read) != key(value):
            _relearn(store, training, correction, pages)
            correction = replace(correction, rejected=read)
        if by_preset:
            rejected = by_preset.values.get(name, correction.rejected)
            correction = replace(correction, rejected=rejected, key=by_preset.key)
        # A value must now be read back. An absence is always stored, since the store enforces it.
        if value is None or key(_value_read(store, page, correction)) == key(value):
            store.add_correction(correction)
        else:
            problems[name] = (
                f"{str(value)[:60]!r} is not found in this record on {page.url}; "
                "type it as the page shows it"
            )
    return problems


def _value_read(store: TemplateStore, page: Page, correction: Correction) -> Any:
    """Return what the locators now read in the corrected place, or None.

    Stored corrections are not applied, since they would hide a value that the user has rejected.
    """
    result = store.apply(page, corrected=False)
    index = row_of(correction, result)
    return None if index is None else row_values(result.rows[index]).get(correction.field)


def _relearn(
    store: TemplateStore, training: TrainingPage, correction: Correction, pages: PageSet
) -> None:
    """Teach one corrected value, without losing the values of the other records."""
    name, page = correction.field, training.page
    before = store.apply(page, corrected=False)
    old = before.template.rules.get(name)
    index = row_of(correction, before)
    # No rule reads this record, so there are no old locators to keep.
    if old is None or index is None or not before.is_recognized:
        if correction.value is not None:
            learn(store, Lesson([training], HOW, {name: MISSED}))
        return
    others = _other_records(store, before, index, pages)

    def target_of(rule: FieldRule) -> TargetField:
        return TargetField(name, store.schema.fields[name], rule.profile)

    def finds_value(rule: FieldRule, scope: Scope) -> bool:
        return vote_on_field(rule, scope, target_of(rule)).state == "value"

    def loses_values(new: FieldRule) -> bool:
        return any(finds_value(old, each) and not finds_value(new, each) for each in others)

    def keep_fallbacks(template: Template) -> None:
        new = template.rules[name]
        if new.profile and old.profile and loses_values(new):
            # Locators of one `variant` are expected to agree, so the old ones get new numbers. The
            # old `lookalikes`, the amounts known not to be this field, still apply.
            fallbacks = as_fallbacks(old, 1 + max(each.variant for each in new.locators))
            profile = replace(new.profile, lookalikes=old.profile.lookalikes)
            template.rules[name] = replace(new, locators=new.locators + fallbacks, profile=profile)

    lesson = Lesson([training], HOW, {name: CORRECTED}, revise=keep_fallbacks)
    if correction.value is not None:
        learn(store, lesson)
        return
    # The user says that the value is absent, so there is nothing to learn. Only drop the locators
    # that wrongly find one, unless other records would lose their values.
    scope, target = before.scopes[index], target_of(old)
    narrowed = replace(
        old, locators=[e for e in old.locators if read_value(e, scope, target) is None]
    )
    # At least one locator must remain that can supply a value (`own`), and not only confirm it.
    if narrowed.own and not loses_values(narrowed):
        template = replace(before.template, rules=before.template.rules | {name: narrowed})
        keep(store, before, apply_template(page, template, store.schema), {name: CORRECTED}, lesson)


def _other_records(
    store: TemplateStore, result: TemplateResult, index: int, pages: PageSet
) -> list[Scope]:
    """Return the other records of a listing, or else some other pages of the same template."""
    if store.schema.many:
        return [scope for number, scope in enumerate(result.scopes) if number != index]
    urls = [url for url in pages.urls if url != result.page.url][:PAGES_COMPARED]
    results = (
        apply_template(page, result.template, store.schema) for page in open_pages(pages, *urls)
    )
    return [page_scope(each.page) for each in results if each.is_recognized]
