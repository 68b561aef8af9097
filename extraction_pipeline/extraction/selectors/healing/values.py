"""The search for a single value in a layout that its locators do not fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from extraction_pipeline.extraction.selectors.healing import hints as clues
from extraction_pipeline.extraction.selectors.healing.hints import Candidate, Hint, SearchResult
from extraction_pipeline.extraction.selectors.learning.outline import Outline
from extraction_pipeline.extraction.selectors.learning.profiles import priced
from extraction_pipeline.extraction.selectors.learning.prominence import (
    PROSE,
    in_heading,
    is_by_heading,
    is_caption,
    is_teaser,
    label_of,
    names_field,
    naming,
    unwanted_flags,
)
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase
from extraction_pipeline.extraction.selectors.reading import amounts
from extraction_pipeline.extraction.selectors.reading.hits import parse, read_match, successor_of
from extraction_pipeline.extraction.selectors.reading.xpaths import Location
from extraction_pipeline.extraction.selectors.shapes import PLAUSIBLE, resemblance
from extraction_pipeline.extraction.selectors.stored import FieldProfile, Locator
from extraction_pipeline.extraction.selectors.substrings import LONGEST_LABEL
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.extraction.selectors.vocabulary import name_match
from extraction_pipeline.page.occurrences import Occurrence
from extraction_pipeline.page.text import plain, squash
from extraction_pipeline.page.text_index import Element

PROPOSALS_TRIED = 40
OCCURRENCES_TRIED = 20
# What is left of a clue that has the value within a longer text, as a title with the site's name.
WITHIN = 0.75
# A new amount is near its old one when the smaller is at least half of the larger.
NEAR_AMOUNT = 0.75
_ANY_ELEMENT = Locator("structure")


@dataclass
class FieldSearch:
    """What there is to go by, for one field on one page."""

    outline: Outline
    target: TargetField
    hints: list[Hint]
    samples: Sequence[Any]
    is_new_layout: bool

    @property
    def case(self) -> TrainingCase:
        return TrainingCase(self.outline, self.outline.document, None)

    @property
    def profile(self) -> FieldProfile:
        return self.target.profile or FieldProfile()


def search_value(search: FieldSearch) -> SearchResult:
    target = search.target
    prices = _current_prices(search)
    values = [hint.value for hint in search.hints]
    values += [*_successors(search), *_proposals(search), *prices[:PROPOSALS_TRIED]]
    distinct = {target.key(value): value for value in reversed(values)}
    candidates = [c for value in distinct.values() if (c := _candidate(value, search, prices))]
    candidates.sort(key=lambda candidate: -candidate.score)
    if not candidates:
        return SearchResult(is_suspicious=bool(prices))
    best = candidates[0]
    rivals = (each for each in candidates[1:] if not _overlap(best.value, each.value, target))
    rival = next(rivals, None)
    if best.is_trusted and not clues.is_contested(best, rival, target):
        return SearchResult(best.value, best.kinds)
    return SearchResult(is_suspicious=best.score >= clues.MARKUP or bool(prices))


def _overlap(one: Any, other: Any, target: TargetField) -> bool:
    return target.is_text and (squash(one) in squash(other) or squash(other) in squash(one))


def _candidate(value: Any, search: FieldSearch, prices: list[Any]) -> Candidate[Any] | None:
    target = search.target
    likeness = resemblance(value, target, search.samples)
    occurrences = [s for s in search.case.visible(target, value) if _may_be_it(s, search)]
    placed = [_at(occurrence, value, search) for occurrence in occurrences[:OCCURRENCES_TRIED]]
    if not search.profile.tag:  # it was not visible before either
        placed.append(Candidate(value))
    if not placed:
        return None
    candidate = max(placed, key=lambda each: each.score)
    for hint in search.hints:
        agreement = _agreement(hint, value, target)
        candidate.add(hint.kind, hint.weight * agreement)
        if agreement == 1 and clues.corroborates(hint) and occurrences and not candidate.adjustment:
            candidate.add("place", clues.CIRCUMSTANCE)
    if likeness < PLAUSIBLE and len(candidate.kinds) < 3 and "written" not in candidate.kinds:
        return None
    if target.is_numeric:
        _weigh_amount(candidate, search, prices)
    candidate.adjustment += (likeness - 0.75) / 2
    return candidate


def _weigh_amount(candidate: Candidate[Any], search: FieldSearch, prices: list[Any]) -> None:
    known = [hint.value for hint in search.hints if hint.kind == "known"]
    if candidate.value in _successors(search):
        candidate.add("successor", clues.KNOWN)
    # In a familiar layout, the only amount that is left has been there all along.
    if search.is_new_layout and set(prices) == {candidate.value} and candidate.adjustment >= 0:
        candidate.add("only", clues.ONLY)
    is_near = known and resemblance(candidate.value, search.target, known) >= NEAR_AMOUNT
    if is_near and candidate.clues.keys() & {"markup", "label", "only", "data", "proposed"}:
        candidate.add("known", clues.CIRCUMSTANCE)


def _agreement(hint: Hint, value: Any, target: TargetField) -> float:
    if target.key(hint.value) == target.key(value):
        return 1.0
    if target.is_text and hint.kind in ("data", "meta"):
        ours, theirs = squash(value), squash(hint.value)
        shorter, longer = sorted((ours, theirs), key=len)
        is_at_an_end = longer.startswith(shorter) or longer.endswith(shorter)
        return WITHIN * (is_at_an_end and len(shorter) >= len(longer) / 3)
    return 0.0


def _may_be_it(occurrence: Occurrence, search: FieldSearch) -> bool:
    if not search.target.is_numeric:
        return True
    if occurrence.element.is_aside or is_teaser(occurrence.element, search.outline):
        return False
    is_lookalike = (
        amounts.looks_of(occurrence.element.node, occurrence.shown) in search.profile.lookalikes
    )
    return not is_lookalike and not unwanted_flags(occurrence, search.target)


def _at(occurrence: Occurrence, value: Any, search: FieldSearch) -> Candidate[Any]:
    """A value with the clues that its place gives."""
    element, target, outline = occurrence.element, search.target, search.outline
    label = label_of(occurrence, outline)
    is_labelled = names_field(label, target)
    is_part = occurrence.span is not None and squash(occurrence.text) != squash(occurrence.shown)
    candidate = Candidate(occurrence.shown if target.is_text else value)
    candidate.add("label", clues.LABEL * is_labelled * (is_labelled > 0.5))
    candidate.add("markup", clues.MARKUP * markup_match(element, target))
    if search.is_new_layout and search.profile.tag != "h1" and is_by_heading(element, outline):
        # Much stands near the heading, so that counts in full only for what is named as well.
        candidate.add("place", clues.CIRCUMSTANCE * (1 if candidate.kinds else 0.5))
    if is_part and not is_labelled:
        candidate.adjustment -= (
            0.7 + min(len(occurrence.text) - len(occurrence.shown), PROSE) / PROSE
        )
    is_mislabelled = (
        target.is_numeric and not is_labelled and is_caption(label, occurrence, outline)
    )
    candidate.adjustment -= clues.MISLABELLED * is_mislabelled
    candidate.adjustment -= clues.ASIDE * element.is_aside + clues.HIDDEN * element.is_hidden
    return candidate


def markup_match(element: Element, target: TargetField) -> float:
    """From 0 to 1: how well an element's names, or its being the main heading, suit the field."""
    profile = target.profile or FieldProfile()
    is_title = target.is_text and name_match(target.name, frozenset({"title"})) == 1
    if profile.tag != "h1" and not is_title:
        return naming(element, target)
    if in_heading(element):
        was_beside_it = profile.tag != "h1" and profile.by_heading
        return 0.6 if was_beside_it else 1.0
    return 0.6 * naming(element, target)  # pages call a great many things a title or a name


def _proposals(search: FieldSearch) -> Iterator[Any]:
    """The values of the elements that are named or labelled like the field."""
    target, outline = search.target, search.outline
    longest = 4 * max((len(str(sample)) for sample in search.samples), default=0) + PROSE
    ranked = []
    for element in outline.elements:
        is_link = target.field.datatype.is_address and element.tag in ("a", "img")
        is_text = 0 < element.size <= longest and not target.field.datatype.is_address
        if element.is_aside or not (is_link or is_text):
            continue
        label = label_of(Occurrence(element, ""), outline)
        if strength := max(markup_match(element, target), names_field(label, target)):
            ranked.append((strength, element))
        elif is_text and (rest := after_label(element.text, target)) != element.text:
            yield from _parsed(rest, search)
    for _, element in sorted(ranked, key=lambda pair: -pair[0])[:PROPOSALS_TRIED]:
        hit = read_match(
            Location(element.node, None), _ANY_ELEMENT, target, outline.document.locale
        )
        if target.is_text:
            yield from _parsed(after_label(element.text, target), search)
        elif hit and hit.state == "value":
            yield hit.value


def _parsed(text: str, search: FieldSearch) -> Iterator[Any]:
    hit = parse(text, search.target, search.outline.document.locale)
    is_label = search.target.is_text and names_field(hit.text, search.target) == 1
    if hit.state == "value" and not (is_label and len(hit.text.split()) == 1):
        yield hit.value


def after_label(text: str, target: TargetField) -> str:
    """A text without the field's label at its start."""
    for mark in (":", "\n", "\0", " "):
        label, _, rest = text.partition(mark)
        is_set_off = mark != " " or name_match(target.name, frozenset({"byline"})) == 1
        is_label = is_set_off and len(label) <= LONGEST_LABEL and squash(rest)
        if is_label and names_field(plain(label), target) == 1:
            return rest.strip(" \0\n:")
    return text


def _current_prices(search: FieldSearch) -> list[Any]:
    """The amounts in the main part of the page that nothing marks as something else."""
    if not search.target.field.datatype.is_money:
        return []
    outline = search.outline
    return [
        hit.value
        for hit in priced(search.case, search.target)
        if (element := outline.of(hit.node))
        and _may_be_it(Occurrence(element, element.text), search)
    ]


def _successors(search: FieldSearch) -> list[Any]:
    """The amounts that stand beside the field's value where that is struck out."""
    target, locale = search.target, search.outline.document.locale
    found = []
    for value in {w.value for w in search.hints} if target.is_numeric else ():
        for occurrence in search.case.visible(target, value):
            flags = unwanted_flags(occurrence, target)
            is_apart = occurrence.element.is_aside or is_teaser(occurrence.element, search.outline)
            if flags and flags <= amounts.OUTDATED and not is_apart:
                old = parse(occurrence.shown, target, locale)
                if new := successor_of(old, occurrence.element.node, target, locale):
                    found.append(new.value)
    return found
