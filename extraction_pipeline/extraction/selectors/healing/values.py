"""Search for a single value in a layout that its locators do not fit, by weighing clues."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from extraction_pipeline.extraction.ranking import Candidate, rank, weights
from extraction_pipeline.extraction.selectors.describing import format_locator
from extraction_pipeline.extraction.selectors.learning.metadata import named_metadata
from extraction_pipeline.extraction.selectors.learning.prominence import (
    PROSE,
    in_heading,
    is_by_heading,
    is_caption,
    label_of,
    label_words,
    mention_features,
    name_score,
    names_around,
    names_field,
)
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase
from extraction_pipeline.extraction.selectors.reading import roles
from extraction_pipeline.extraction.selectors.reading.hits import apply_locator, read_match
from extraction_pipeline.extraction.selectors.reading.scopes import PageScope
from extraction_pipeline.extraction.selectors.reading.voting import is_non_positional
from extraction_pipeline.extraction.selectors.reading.xpaths import Location
from extraction_pipeline.extraction.selectors.shapes import PLAUSIBLE, USUAL_LIKENESS, resemblance
from extraction_pipeline.extraction.selectors.stored import FieldProfile, FieldRule, Locator
from extraction_pipeline.extraction.selectors.target import (
    OUTDATED,
    TargetField,
    meanings_of,
    name_match,
)
from extraction_pipeline.page import Element, Page, PriceRole, role_for_field
from extraction_pipeline.page.comparing import is_boilerplate
from extraction_pipeline.page.content.amount_parsing import OFFERS
from extraction_pipeline.page.content.labels import MAX_LABEL_LENGTH
from extraction_pipeline.page.dom.elements import letters_and_digits, without_marks
from extraction_pipeline.page.search import Occurrence

# Collect independent clues that something on a page is a field's value, and weigh them.
# --------------------------------------------------------------------------------------------------

T = TypeVar("T")
Features = dict[str, float]

RULES_TRIED = 4

# Each kind of clue, with the words that name it in a repair's log.
CLUES = {
    "known": "last known values",
    "earlier": "earlier values",
    "successor": "the struck-out old value",
    "survivors": "surviving locators",
    "written": "the written selector",
    "proposed": "the model's selector",
    "data": "JSON-LD",
    "meta": "meta tags",
    "markup": "element names",
    "label": "labels",
    "only": "being the only candidate",
    "place": "nearness to the heading",
    "shape": "the shape of values",
    "wording": "usual words",
    "title": "being the records' title",
    "role": "the role of amounts",
}
# One clue of these kinds is enough. Any other needs a second kind beside it.
_SUFFICIENT = frozenset({"known", "written", "successor"})


class SearchResult(NamedTuple):
    """Hold the value that a search found, if any, and the kinds of clue for it."""

    value: Any = None
    kinds: Sequence[str] = ()
    # Something may be the value, so the field cannot be called absent.
    is_suspicious: bool = False


class Hint(NamedTuple):
    """Hold a value that something other than the visible page suggests."""

    value: Any
    kind: str
    share: float = 1.0  # its strength; above 1 if it comes from a locator that was right before

    @property
    def is_proven_metadata(self) -> bool:
        """Return True if it comes from metadata that gave the field's value before."""
        return self.kind in ("data", "meta") and self.share > 1

    @property
    def corroborates(self) -> bool:
        """Return True if the page's showing this value counts as a further clue."""
        return self.kind == "data" or self.is_proven_metadata


def add_clue(features: Features, kind: str, share: float) -> None:
    """Record a clue. Clues of one kind fail together, so only the strongest counts."""
    if share > features.get(kind, 0):
        features[kind] = share


def kinds_of(features: Mapping[str, float], table: str) -> list[str]:
    """Return the kinds of clue among the features that are strong enough to count.

    `table` is the name of a table of weights in weights.toml.
    """
    known = weights(table)
    return [k for k, share in features.items() if k in CLUES and known[k] * share >= known["faint"]]


def is_trusted(candidate: Candidate[Any], table: str) -> bool:
    """Return True if a candidate scores enough, and has a decisive clue or several kinds."""
    kinds = kinds_of(candidate.features, table)
    is_attested = len(kinds) > 1 or not _SUFFICIENT.isdisjoint(kinds)
    return is_attested and candidate.score >= weights(table)["minimum"]


def choose(
    candidates: Iterable[Candidate[T]], table: str, is_related: Callable[[T, T], bool]
) -> tuple[Candidate[T] | None, list[Candidate[T]]]:
    """Return the candidate to trust, if any, and all of them in order.

    A candidate that `is_related` to the first, as a wider or narrower view of it, is no rival.
    """
    if not (ranked := rank(candidates, table).ranked):
        return None, []
    rivals = (each for each in ranked[1:] if not is_related(ranked[0].origin, each.origin))
    best = rank([ranked[0], *islice(rivals, 1)], table).best
    return best if best and is_trusted(best, table) else None, ranked


def is_suspicious(ranked: list[Candidate[T]], table: str) -> bool:
    """Return True if the best candidate scores so well that the field may not be absent."""
    return bool(ranked) and ranked[0].score >= weights(table)["markup"]


def surviving_hints(
    rules: Sequence[FieldRule], document: PageScope, target: TargetField
) -> Iterator[Hint]:
    """Yield what the locators of earlier layouts still find."""
    shares = weights("clue")
    for locator in dict.fromkeys(loc for rule in rules[:RULES_TRIED] for loc in rule.locators):
        if not (hit := apply_locator(locator, document, target)) or hit.state != "value":
            continue
        if locator.kind in ("data", "meta"):
            yield Hint(hit.value, locator.kind, shares["proven"])
        elif hit.ambiguous or not is_non_positional(locator):
            yield Hint(hit.value, "markup", shares["unsure"])
        elif locator.kind in ("written", "label"):
            yield Hint(hit.value, locator.kind)
        else:
            yield Hint(
                hit.value, "markup", shares["repetition" if locator.confirming else "proven"]
            )


def metadata_hints(document: PageScope, target: TargetField) -> Iterator[Hint]:
    """Yield what JSON-LD and meta tags give for the field, unless they were wrong before."""
    for locator, values in named_metadata(document, target).items():
        if not (target.profile and format_locator(locator) in target.profile.misleading):
            yield Hint(values if target.field.many else values[0], locator.kind)


# Search for a single value in a layout that its locators do not fit.
# --------------------------------------------------------------------------------------------------

PROPOSALS_TRIED = 40
OCCURRENCES_TRIED = 20
_ANY_ELEMENT = Locator("structure")


@dataclass
class FieldSearch:
    """Hold the hints and samples for finding one field on one page."""

    document: PageScope
    target: TargetField
    hints: list[Hint]
    samples: Sequence[Any]
    is_new_layout: bool
    alike: Sequence[PageScope] = ()  # further pages of its layout

    @property
    def profile(self) -> FieldProfile:
        """Return the field's profile, or an empty one."""
        return self.target.profile or FieldProfile()

    @property
    def table(self) -> str:
        """Return the name of the table of weights for this field's type."""
        return "repair_amount" if self.target.is_numeric else "repair"

    def visible(self, value: Any) -> list[Occurrence]:
        """Return the places where the page shows a value."""
        return TrainingCase(self.document, None).visible(self.target, value)

    def objections(self, element: Element) -> Features:
        """Return the features that count against an element's place."""
        return self.target.objections(self.document.page, element.node, is_subject=True)

    def is_boilerplate(self, element: Element, value: Any) -> bool:
        """Return True for what all pages of the layout say, unless the field has had that value."""
        if self.target.key(value) in map(self.target.key, self.samples):
            return False
        return is_boilerplate(self.document.page, element, [each.page for each in self.alike])

    def may_be_it(self, element: Element, value: Any, text: str) -> bool:
        """Return True unless a number's place, role or markup rules it out as the field's value."""
        page, node, target = self.document.page, element.node, self.target
        if target.is_foreign(page, node, is_subject=True):
            return False
        if self._asked_role and value not in self.samples:
            cues = (each.cue for each in page.amounts.at(node) if each.value == value)
            if not any(cue and cue.role is self._asked_role for cue in cues):
                return False
        is_lookalike = roles.amount_signature(node, text) in self.profile.lookalikes
        return not is_lookalike and roles.fits_role(self.document, node, value, target)

    @cached_property
    def _asked_role(self) -> PriceRole | None:
        """Return the special role that a field's name asks for, as `member_price` does, or None."""
        role = role_for_field(self.target.name)
        return role if self.target.is_money and role in OFFERS else None

    @cached_property
    def prices(self) -> list[Any]:
        """Return the page's own amounts that have the field's role."""
        amounts = self.document.page.amounts if self.target.is_money else ()
        return [
            each.value
            for each in amounts
            if each.role is self.target.role and not each.is_in_sentence
            if self.may_be_it(each.element, each.value, each.snippet)
            if (element := self.document.element_of(each.element.node))
            if not self.is_boilerplate(element, each.value)
        ]

    @cached_property
    def successors(self) -> dict[Any, Any]:
        """Map each hinted value that is now a former price to the amount beside it."""
        page = self.document.page
        target = self.target
        found = {}
        for value in {hint.value for hint in self.hints} if target.is_money else ():
            for node in (occurrence.node for occurrence in self.visible(value)):
                if (
                    roles.role_of(self.document, node, value, target) in OUTDATED - target.roles
                    and not target.is_foreign(page, node, is_subject=True)
                    and (new := roles.amount_with_role_near(self.document, node, target))
                ):
                    found[value] = new.value
        return found


def search_value(search: FieldSearch) -> SearchResult:
    """Return the value on the page that the clues support, if one can be trusted."""
    target = search.target
    values = [hint.value for hint in search.hints]
    values += [*search.successors.values(), *_proposals(search), *search.prices[:PROPOSALS_TRIED]]
    distinct = {target.key(value): value for value in reversed(values)}
    candidates = filter(None, (_candidate(value, search) for value in distinct.values()))

    def overlap(one: Any, other: Any) -> bool:
        return target.is_text and (
            letters_and_digits(one) in letters_and_digits(other)
            or letters_and_digits(other) in letters_and_digits(one)
        )

    best, ranked = choose(candidates, search.table, overlap)
    if best:
        return SearchResult(best.origin, kinds_of(best.features, search.table))
    return SearchResult(is_suspicious=is_suspicious(ranked, search.table) or bool(search.prices))


def _candidate(value: Any, search: FieldSearch) -> Candidate[Any] | None:
    target = search.target
    if target.is_money and search.successors.get(value, value) != value:
        return None
    occurrences = [
        each
        for each in search.visible(value)
        if not target.is_numeric or search.may_be_it(each.element, value, each.shown)
        if not search.is_boilerplate(each.element, value)
    ]
    placed = [
        Candidate(value, _features_at(each, search), each.shown if target.is_text else value)
        for each in occurrences[:OCCURRENCES_TRIED]
    ]
    if not search.profile.tag:  # it was not visible before either
        placed.append(Candidate(value, {}, value))
    if not placed:
        return None
    place = rank(placed, search.table).ranked[0]
    features = dict(place.features)
    is_unopposed = not any(share for name, share in features.items() if name not in CLUES)
    for hint in search.hints:
        if target.key(hint.value) == target.key(value):
            add_clue(features, hint.kind, hint.share)
            add_clue(features, "place", hint.corroborates and is_unopposed)
    if not occurrences:
        features.pop("place", None)
    likeness = resemblance(value, target, search.samples)
    kinds = kinds_of(features, search.table)
    if likeness < PLAUSIBLE and len(kinds) < 3 and "written" not in kinds:
        return None
    if target.is_numeric:
        _add_amount_clues(features, value, search, is_unopposed)
    return Candidate(value, features | {"likeness": likeness - USUAL_LIKENESS}, place.origin)


def _add_amount_clues(
    features: Features, value: Any, search: FieldSearch, is_unopposed: bool
) -> None:
    add_clue(features, "successor", value in search.successors.values())
    # Being the only amount is a clue in a new layout alone. In a known one, it is likely another
    # amount that was always there.
    is_only = search.is_new_layout and set(search.prices) == {value}
    add_clue(features, "only", is_only and is_unopposed)
    known = [hint.value for hint in search.hints if hint.kind in ("known", "earlier")]
    is_near = known and resemblance(value, search.target, known) >= USUAL_LIKENESS
    is_attested = any(map(features.get, ("markup", "label", "only", "data", "proposed")))
    add_clue(features, "earlier", bool(is_near and is_attested and "known" not in features))


def _features_at(occurrence: Occurrence, search: FieldSearch) -> Features:
    element, target, document = occurrence.element, search.target, search.document
    label = label_of(occurrence, document)
    labelled = names_field(label, target)
    features = search.objections(element)
    add_clue(features, "label", labelled if labelled > 0.5 else 0)
    add_clue(features, "markup", markup_match(element, target))
    if search.is_new_layout and search.profile.tag != "h1" and is_by_heading(element, document):
        # Many things are near the heading, so count that in full only with a label or markup clue.
        features["place"] = 1 if kinds_of(features, search.table) else 0.5
    elif search.is_new_layout and target.is_numeric and document.heading:
        features["left_the_heading"] = search.profile.by_heading
    if not labelled:
        is_part = occurrence.span and letters_and_digits(occurrence.text) != letters_and_digits(
            occurrence.shown
        )
        features |= mention_features(occurrence) if is_part else {}
        features["mislabelled"] = target.is_numeric and is_caption(label, occurrence, document)
    return features


def markup_match(element: Element, target: TargetField) -> float:
    """Score from 0 to 1 how well an element's names, or being the heading, suit the field."""
    profile = target.profile or FieldProfile()
    is_title = target.is_text and name_match(target.name, frozenset({"title"})) == 1
    if profile.tag != "h1" and not is_title:
        return name_score(element, target)
    if in_heading(element):
        return 1.0
    return 0.6 * name_score(element, target)  # pages call a great many things a title or a name


class _WordIndex:
    """Index elements by the words that name or label them, so that no field scans them all."""

    def __init__(self, page: Page) -> None:
        document = PageScope(page)
        self._elements: dict[str, list[Element]] = defaultdict(list)
        for element in document.elements:
            label = label_of(Occurrence(element, ""), document)
            words = {word for _, names in names_around(element) for word in names}
            words |= label_words(label) | {letters_and_digits(label)}
            if element.size:
                opening = document.outline.texts[element.start].text[:MAX_LABEL_LENGTH]
                words |= label_words(opening) | {letters_and_digits(opening.partition(":")[0])}
                words |= label_words(opening.partition(" ")[0])
            for word in words | ({"<h1>"} if in_heading(element) else set()):
                self._elements[word].append(element)

    def elements_for(self, target: TargetField) -> list[Element]:
        profile = target.profile or FieldProfile()
        words = {"<h1>", letters_and_digits(profile.label), *profile.words}.union(
            *meanings_of(target.name)
        )
        found = {each for word in words if word for each in self._elements.get(word, ())}
        return sorted(found, key=lambda element: element.index)


def _proposals(search: FieldSearch) -> Iterator[Any]:
    """Yield the values of the elements that are named or labelled like the field."""
    target, document = search.target, search.document
    longest = 4 * max((len(str(sample)) for sample in search.samples), default=0) + PROSE
    ranked = []
    for element in document.page.part(_WordIndex).elements_for(target):
        is_link = target.field.datatype.is_address and element.tag in ("a", "img")
        is_text = 0 < document.index.length(element) <= longest
        if not (is_link if target.field.datatype.is_address else is_text):
            continue
        label = label_of(Occurrence(element, ""), document)
        if strength := max(markup_match(element, target), names_field(label, target)):
            ranked.append((strength, element))
        elif not is_link and after_label(element.text, target) != element.text:
            ranked.append((1, element))
    own = (
        element
        for _, element in sorted(ranked, key=lambda pair: -pair[0])
        if not target.is_foreign(document.page, element.node, is_subject=False)
    )
    for element, _ in zip(own, range(PROPOSALS_TRIED), strict=False):
        text = after_label(element.text, target)
        part = text if target.is_text or text != element.text else None
        hit = read_match(Location(element.node, part), _ANY_ELEMENT, target, document)
        if hit and hit.state == "value" and (" " in text or names_field(text, target) < 1):
            yield hit.value


def after_label(text: str, target: TargetField) -> str:
    """Return a text without the field's label at its start."""
    for mark in (":", "\n", "\0", " "):
        label, _, rest = text.partition(mark)
        is_set_off = mark != " " or name_match(target.name, frozenset({"byline"})) == 1
        is_label = is_set_off and len(label) <= MAX_LABEL_LENGTH and rest
        if is_label and names_field(without_marks(label), target) == 1 and letters_and_digits(rest):
            return rest.strip(" \0\n:")
    return text
