"""Build the profile by which a field is recognized again in another layout.

A field's profile is what it looked like when it was last known to be right: sample values, its
label, its tag and so on.
"""

from collections.abc import Sequence
from difflib import SequenceMatcher

from msgspec.structs import replace

from extraction_pipeline.extraction.ranking import page_features
from extraction_pipeline.extraction.selectors.describing import format_locator
from extraction_pipeline.extraction.selectors.learning.metadata import named_metadata
from extraction_pipeline.extraction.selectors.learning.paths import name_selectors
from extraction_pipeline.extraction.selectors.learning.prominence import (
    in_heading,
    is_by_heading,
)
from extraction_pipeline.extraction.selectors.learning.scalars import column_heading, stable_label
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase
from extraction_pipeline.extraction.selectors.reading import roles
from extraction_pipeline.extraction.selectors.reading.hits import (
    MATCHES_COMPARED,
    apply_locator,
    is_subheading,
    locate,
    read_match,
)
from extraction_pipeline.extraction.selectors.stored import FieldProfile, FieldRule
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page import Amount, Element, PriceRole
from extraction_pipeline.page.dom.elements import (
    letters_and_digits,
    space_seams,
    tokens,
    without_marks,
)
from extraction_pipeline.page.groups.cells import is_truncated
from extraction_pipeline.page.search import Occurrence

SAMPLES_KEPT = 24
LOOKALIKES_KEPT = 16
LONGEST_SAMPLE = 200
LONGEST_SNIPPET = 400


def profile_of(
    target: TargetField,
    cases: Sequence[TrainingCase],
    case: TrainingCase,
    occurrence: Occurrence | None,
) -> FieldProfile:
    """Describe a field by its trusted values, and by the place where one case shows it."""
    many = target.field.many
    before = target.profile or FieldProfile()
    values = [item for each in cases for item in (each.value if many else [each.value])]
    samples = [v[:LONGEST_SAMPLE] if isinstance(v, str) else v for v in values + before.samples]
    profile = FieldProfile(
        samples=list(dict.fromkeys(samples))[:SAMPLES_KEPT],
        phrases=dict(before.phrases),
        size=len(case.value) if many else 1,
    )
    profile.subheadings = many and target.is_text and any(is_subheading(v, None) for v in values)
    profile.completes = target.completes and not case.is_page and not any(map(is_truncated, values))
    profile.misleading = _misleading_metadata(case, target)
    if occurrence is None:
        return profile
    element = occurrence.element
    if target.field.datatype.is_flag and letters_and_digits(occurrence.shown) and not many:
        profile.phrases[letters_and_digits(occurrence.shown)] = case.value
    profile.snippet = " ".join((element.wrappers()[-1].node.html or "").split())[:LONGEST_SNIPPET]
    profile.words = _own_words(element)
    heading = "" if case.is_page else column_heading(element, case.document)
    profile.label = heading or stable_label(occurrence, case, target)
    profile.spaced = target.is_text and _is_spaced(occurrence, case)
    profile.tag = "h1" if in_heading(element) else element.tag
    profile.linked = not (many or occurrence.span) and any(
        each.tag == "a" for each in element.wrappers()
    )
    profile.by_heading = case.is_page and is_by_heading(element, case.document)
    page = case.document.page
    profile.places = sorted(page_features(page, element.node, is_subject=case.is_page))
    if target.is_numeric and not occurrence.attribute:
        profile.flags = sorted(roles.flags_of(element.node))
    if target.is_money and not many:
        profile.role = roles.role_of(case.scope, element.node, case.value, target.as_named())
    return profile


def _own_words(element: Element) -> list[str]:
    """Return the words of the first meaningful class or id on an element or its wrappers."""
    marks = (mark for each in element.wrappers() for mark in name_selectors(each) if mark.words)
    return next((sorted(mark.words) for mark in marks), [])


def with_lookalikes(
    rule: FieldRule, cases: Sequence[TrainingCase], target: TargetField
) -> FieldRule:
    """Note the other amounts that the locators match, which must never take the value's place."""
    if rule.profile is None or not target.is_numeric or target.field.many:
        return rule
    right: set[str] = set()
    matched: set[str] = set()
    for case in cases:
        for locator in rule.locators:
            first = apply_locator(locator, case.scope, target)
            if first and first.node is not None:
                right.add(roles.amount_signature(first.node, first.text))
            for match in locate(locator, case.scope)[:MATCHES_COMPARED]:
                other = read_match(match, locator, target, case.scope)
                if other and other.node is not None and other.state in ("value", "refused"):
                    matched.add(roles.amount_signature(other.node, other.text))
        if case.is_page and target.field.datatype.is_money:
            for amount in case.document.page.amounts:
                look = roles.amount_signature(amount.element.node, amount.snippet)
                if _may_show_the_field(amount, case, target):
                    right.add(look)
                elif amount.value != case.value and look.strip("|"):
                    matched.add(look)
    return replace(
        rule, profile=replace(rule.profile, lookalikes=sorted(matched - right)[:LOOKALIKES_KEPT])
    )


def _may_show_the_field(amount: Amount, case: TrainingCase, target: TargetField) -> bool:
    """Return True if an amount repeats the value, or is the former price.

    The price takes the former price's markup once the sale is over.
    """
    is_former = amount.role is PriceRole.FORMER and target.role is PriceRole.CURRENT
    if not is_former and (amount.value != case.value or amount.role is not target.role):
        return False
    return not target.is_foreign(case.document.page, amount.element.node, is_subject=True)


def _is_spaced(occurrence: Occurrence, case: TrainingCase) -> bool:
    """Return True if the trusted value has spaces where only CSS sets its parts apart."""
    items = case.value if isinstance(case.value, list) else [case.value]
    text = occurrence.text[slice(*occurrence.span)] if occurrence.span else occurrence.text
    words = [tokens(item) for item in items]
    return (
        tokens(without_marks(text)) not in words
        and tokens(without_marks(space_seams(text))) in words
    )


def _misleading_metadata(case: TrainingCase, target: TargetField) -> list[str]:
    """Return the metadata that is named like the field, but has another value."""
    wanted = letters_and_digits(
        "".join(map(str, case.value)) if target.field.many else str(case.value)
    )
    said = named_metadata(case.scope.document, target) if case.is_page else {}
    return [
        format_locator(locator)
        for locator, values in said.items()
        if SequenceMatcher(
            None, wanted[:300], letters_and_digits("".join(map(str, values)))[:300], False
        ).ratio()
        < 0.8
        and not (target.is_text and wanted in letters_and_digits("".join(values)))
    ]
