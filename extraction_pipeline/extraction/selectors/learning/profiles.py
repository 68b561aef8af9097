"""Build a field's profile, which records how the field looks while its value is known to be right.

The profile of a price may have the sample "24.90", the class word "price" and the label "Now:".
Reading checks values against it, and healing finds the field by it after a redesign.

A `case` is one field's trusted value in one record. `target.usual` is the field's earlier profile,
whose samples and phrases are carried over. `FieldProfile` says what each attribute means.
"""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

from extraction_pipeline.extraction.ranking import page_features
from extraction_pipeline.extraction.selectors.describing import format_locator
from extraction_pipeline.extraction.selectors.learning.metadata import named_metadata
from extraction_pipeline.extraction.selectors.learning.paths import names_of
from extraction_pipeline.extraction.selectors.learning.prominence import in_heading, is_by_heading
from extraction_pipeline.extraction.selectors.learning.scalars import column_heading, stable_label
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase
from extraction_pipeline.extraction.selectors.reading import hits, roles
from extraction_pipeline.extraction.selectors.stored import FieldProfile, Locator
from extraction_pipeline.extraction.selectors.target import TargetField, items_of
from extraction_pipeline.page import Amount, PriceRole
from extraction_pipeline.page.dom.elements import (
    letters_and_digits,
    space_seams,
    tokens,
    without_marks,
)
from extraction_pipeline.page.groups.cards import is_truncated
from extraction_pipeline.page.search import Occurrence

SAMPLES_KEPT = 24
LOOKALIKES_KEPT = 16
LONGEST_SAMPLE = 200
LONGEST_SNIPPET = 400
# Metadata agrees with a value if their first LETTERS_COMPARED letters are this similar.
SIMILAR, LETTERS_COMPARED = 0.8, 300


def profile_of(
    cases: Sequence[TrainingCase], case: TrainingCase, occurrence: Occurrence | None
) -> FieldProfile:
    """Describe a field by the values of all `cases`, and by the place where one `case` shows it."""
    target, page, is_page = case.target, case.page, case.scope.is_page
    many = target.field.many
    values = [item for each in cases for item in items_of(each.value)]
    samples = [
        v[:LONGEST_SAMPLE] if isinstance(v, str) else v for v in values + target.usual.samples
    ]
    profile = FieldProfile(
        samples=list(dict.fromkeys(samples))[:SAMPLES_KEPT],
        phrases=dict(target.usual.phrases),
        size=len(items_of(case.value)),
        subheadings=many and target.is_text and _has_subheadings(case),
        completes=target.completes and not is_page and not any(map(is_truncated, values)),
        misleading=_misleading_metadata(case) if is_page else [],
    )
    if occurrence is None:  # only metadata has the value
        return profile
    element = occurrence.element
    # These are the element and its ancestors that add no text, so the last is the outermost.
    wrappers = element.wrappers()
    if target.datatype.is_flag and not many and (phrase := letters_and_digits(occurrence.shown)):
        profile.phrases[phrase] = case.value
    profile.snippet = " ".join((wrappers[-1].node.html or "").split())[:LONGEST_SNIPPET]
    names = (name for each in wrappers for name in names_of(each))
    profile.words = next((sorted(name.words) for name in names if name.words), [])
    heading = "" if is_page else column_heading(element, page)
    profile.label = heading or stable_label(occurrence, case)
    profile.spaced = target.is_text and _is_spaced(occurrence, case)
    profile.tag = "h1" if in_heading(element) else element.tag
    profile.linked = not (many or occurrence.span) and any(each.tag == "a" for each in wrappers)
    profile.by_heading = is_page and is_by_heading(element, page)
    profile.places = sorted(page_features(page, element.node, is_subject=is_page))
    if target.is_numeric and not occurrence.attribute:
        profile.flags = sorted(roles.flags_of(element.node))
    if not many:
        # `as_named` leaves out the role that was learned before, so that it cannot decide the new
        # one.
        profile.role = roles.role_of(case.scope, element.node, case.value, target.as_named())
    return profile


def _is_spaced(occurrence: Occurrence, case: TrainingCase) -> bool:
    """Return True if the trusted value has spaces where only CSS sets its parts apart.

    An example is "Red Large" for `<b>Red</b><b>Large</b>`. The occurrence's text has a mark at each
    such seam, which `without_marks` drops and `space_seams` turns into a space.
    """
    text = occurrence.text[slice(*occurrence.span)] if occurrence.span else occurrence.text
    trusted = [tokens(item) for item in items_of(case.value)]
    joined, spaced = tokens(without_marks(text)), tokens(without_marks(space_seams(text)))
    return joined not in trusted and spaced in trusted


def _has_subheadings(case: TrainingCase) -> bool:
    """Return True if the trusted list counts a few headings, such as "Sauce:", as items."""
    results = [
        hits.is_subheading(item, each.wrappers()[-1].node)
        for item in case.value[:60]
        for each in case.page.text_index.enclosing(letters_and_digits(item), case.roots)[:1]
    ]
    return 0 < sum(results) < len(results) / 2


def _misleading_metadata(case: TrainingCase) -> list[str]:
    """Return the metadata that is named like the field, but has another value."""

    def letters(items: list[Any]) -> str:
        return letters_and_digits("".join(map(str, items)))

    wanted, misleading = letters(items_of(case.value)), []
    for locator, values in named_metadata(case.page, case.target).items():
        said = letters(values)
        matcher = SequenceMatcher(
            a=wanted[:LETTERS_COMPARED], b=said[:LETTERS_COMPARED], autojunk=False
        )
        if matcher.ratio() < SIMILAR and not (case.target.is_text and wanted in said):
            misleading.append(format_locator(locator))
    return misleading


def find_lookalikes(
    locators: list[Locator], cases: Sequence[TrainingCase], target: TargetField
) -> list[str]:
    """Return the signatures of the other amounts, which must never take the value's place.

    A signature is an amount's parent's classes, its own and its words: "box|price|gift wrap". It is
    "||" if there are none. The first match of each locator is taken to be right. Its other matches
    and the page's other amounts are lookalikes, unless a right one has the same signature.
    """
    right: set[str] = set()
    others: set[str] = set()
    for case in cases:
        for locator in locators:
            first = hits.apply_locator(locator, case.scope, target)
            if first and first.node is not None:
                right.add(roles.amount_signature(first.node, first.text))
            for match in hits.locate(locator, case.scope)[: hits.MATCHES_COMPARED]:
                other = hits.read_match(match, locator, target, case.scope)
                # A "refused" match is a number in the wrong role, such as a struck-out price.
                if other and other.node is not None and other.state in ("value", "refused"):
                    others.add(roles.amount_signature(other.node, other.text))
        for amount in case.page.amounts if case.scope.is_page and target.is_money else ():
            signature = roles.amount_signature(amount.element.node, amount.snippet)
            if _may_show_the_field(amount, case, target):
                right.add(signature)
            elif amount.value != case.value and signature.strip("|"):
                others.add(signature)
    return sorted(others - right)[:LOOKALIKES_KEPT]


def _may_show_the_field(amount: Amount, case: TrainingCase, target: TargetField) -> bool:
    """Return True if an amount repeats the value, or is the former price.

    The price takes the former price's markup once the sale is over.
    """
    is_former = amount.role is PriceRole.FORMER and target.role is PriceRole.CURRENT
    if not is_former and (amount.value != case.value or amount.role is not target.role):
        return False
    return not target.is_foreign(case.page, amount.element.node, is_subject=True)
