"""Propose the single values that a field may have after a redesign, with the clues for each.

The candidates are the hinted values, the texts of elements that are named or labelled like the
field and, for a price, the page's amounts that have the field's role.

A hint is a value that JSON-LD, an old locator or the last visit suggests. A role says what an
amount is, such as today's price or a fee. `target.usual` records how the field looked when it was
learned. weights.toml describes the features, and `Search` the methods that are overridden here.

A place is "foreign" if the field does not belong there, as in a sidebar. `is_subject=True` says
that the value is of the page's one record, so that a teaser for another page is foreign too.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

from extraction_pipeline.extraction.ranking import Candidate, score
from extraction_pipeline.extraction.selectors.healing.search import (
    Features,
    Hint,
    Search,
    add_clue,
    has_objection,
)
from extraction_pipeline.extraction.selectors.learning import prominence
from extraction_pipeline.extraction.selectors.reading import roles
from extraction_pipeline.extraction.selectors.reading.hits import read_match
from extraction_pipeline.extraction.selectors.reading.scopes import page_scope
from extraction_pipeline.extraction.selectors.reading.xpaths import Match
from extraction_pipeline.extraction.selectors.shapes import USUAL_LIKENESS, resemblance
from extraction_pipeline.extraction.selectors.stored import Locator
from extraction_pipeline.extraction.selectors.target import OUTDATED, TargetField, synonyms_of
from extraction_pipeline.page import Element, Page, role_for_field
from extraction_pipeline.page.comparing import is_boilerplate
from extraction_pipeline.page.content.amount_parsing import OFFERS
from extraction_pipeline.page.content.labels import MAX_LABEL_LENGTH
from extraction_pipeline.page.dom.elements import letters_and_digits, without_marks
from extraction_pipeline.page.search import Occurrence

PROPOSALS_TRIED = 40
OCCURRENCES_TRIED = 20
WITH_AFFIX = 0.75  # the strength of a hint that has the value as a part of a longer text
_IN_HEADING = "<h1>"  # the word under which the index lists the elements of the heading


class ValueSearch(Search):
    """Search for the value of a field that is not a number."""

    def candidates(self) -> Iterator[Candidate[Any] | None]:
        values = [*(hint.value for hint in self.hints), *self._proposals()]
        # Of equal values, the first one's spelling is kept.
        distinct = {self.target.key(value): value for value in reversed(values)}
        return map(self._candidate, distinct.values())

    def is_related(self, one: Any, other: Any) -> bool:
        return self.target.overlaps(one, other)

    def agreement(self, hint: Hint, value: Any) -> float:
        """Also accept metadata that adds an affix to a text, as "Title - Site name" does."""
        exact = super().agreement(hint, value)
        if exact or not self.target.is_text or hint.kind not in ("data", "meta"):
            return exact
        shorter, longer = sorted(map(letters_and_digits, (hint.value, value)), key=len)
        is_at_an_end = longer.startswith(shorter) or longer.endswith(shorter)
        return WITH_AFFIX if is_at_an_end and 3 * len(shorter) >= len(longer) else 0

    def _candidate(self, value: Any) -> Candidate[Any] | None:
        """Weigh a value at the best place that shows it."""
        shown = [
            each for each in self.visible(value) if self._may_be_it(each.element, value, each.shown)
        ]
        places = [(self._features(each), each.shown) for each in shown[:OCCURRENCES_TRIED]]
        if not self.target.usual.tag:  # it was learned from metadata, so it need not be visible
            places.append(({}, value))
        if not places:
            return None
        features, text = max(places, key=lambda place: score(place[0], self.table))
        value = text if self.target.is_text else value  # as the page spells it
        # A hint, a name, a label or a role stands behind each value that is proposed here. So it is
        # "vouched for", and may resemble the field's earlier values less closely.
        candidate = self.weigh(value, [value], features, is_vouched=True)
        if not shown:
            # `weigh` adds "place" for a declared value, on the assumption that the page shows it.
            # The candidate holds this same dict, so the clue is taken from it too.
            features.pop("place", None)
        return candidate

    def _may_be_it(self, element: Element, value: Any, text: str) -> bool:
        """Return False for what all pages of the layout say, unless the field had that value."""
        has_had_it = self.target.key(value) in map(self.target.key, self.samples)
        return has_had_it or not is_boilerplate(self.page, element, self.alike)

    def _features(self, occurrence: Occurrence) -> Features:
        """Return the clues for and the objections to one place."""
        page, target, element = self.page, self.target, occurrence.element
        label = prominence.label_of(occurrence, page)
        labelled = prominence.label_score(label, target)
        features = target.objections(page, element.node, is_subject=True)
        add_clue(features, "label", labelled if labelled > 0.5 else 0)
        add_clue(features, "markup", markup_match(element, target))
        # The distance from the heading counts only in a new layout, and not for the field that
        # was the heading itself.
        if (
            self.is_new_layout
            and target.usual.tag != "h1"
            and prominence.is_by_heading(element, page)
        ):
            # Many things are near the heading, so count that in full only with another clue.
            features["place"] = 1 if self.kinds(features) else 0.5
        elif self.is_new_layout and target.is_numeric and page.text_index.heading:
            # This counts against a number far from the heading, if the field used to be near it.
            features["left_the_heading"] = target.usual.by_heading
        if not labelled:
            if letters_and_digits(occurrence.text) != letters_and_digits(occurrence.shown):
                features |= prominence.mention_features(occurrence)
            # A number has a label, and that label is not the field's.
            features["mislabelled"] = target.is_numeric and _is_caption(label, occurrence, page)
        return features

    def _proposals(self) -> Iterator[Any]:
        """Yield the values of the elements that are named or labelled like the field."""
        page, target = self.page, self.target
        index = page.part(_index_by_words)
        words = {_IN_HEADING, letters_and_digits(target.usual.label), *target.usual.words}
        words = words.union(*synonyms_of(target.name)) - {""}
        indexed = {element for word in words for element in index.get(word, ())}
        strengths = {each: self._strength(each) for each in indexed if self._may_hold_it(each)}
        ranked = sorted(filter(strengths.get, strengths), key=lambda e: (-strengths[e], e.index))
        own = (each for each in ranked if not target.is_foreign(page, each.node, is_subject=False))
        for element in islice(own, PROPOSALS_TRIED):
            text = prominence.after_label(element.text, target)
            # With None, the element itself is read, which skips a struck-out number in it.
            part = text if target.is_text or text != element.text else None
            hit = read_match(
                Match(element.node, part), Locator("structure"), target, page_scope(page)
            )
            # An element that says only "Brand" is the label of the field `brand`, not its value.
            is_the_label = " " not in text and prominence.label_score(text, target) == 1
            if hit and hit.state == "value" and not is_the_label:
                yield hit.value

    def _may_hold_it(self, element: Element) -> bool:
        """Return True for a link or image if the field is an address, or else for a short text."""
        if self.target.datatype.is_address:
            return element.tag in ("a", "img")
        return 0 < self.page.text_index.length(element) <= self._longest

    @cached_property
    def _longest(self) -> int:
        """Return the most letters that an element with the value may have."""
        return 4 * max((len(str(each)) for each in self.samples), default=0) + prominence.PROSE

    def _strength(self, element: Element) -> float:
        """Score from 0 to 1 how well an element's names or label suit the field."""
        target, label = self.target, prominence.label_of(Occurrence(element, ""), self.page)
        strength = max(markup_match(element, target), prominence.label_score(label, target))
        if strength or target.datatype.is_address:
            return strength
        # Its own text may start with the label, as "Brand: Acme" does.
        return prominence.after_label(element.text, target) != element.text


class NumberSearch(ValueSearch):
    """Search for a number or a price, which must also have the field's role."""

    table = "repair_amount"

    def is_suspicious(self, ranked: list[Candidate[Any]]) -> bool:
        """Also refuse to call a price absent while the page has an amount in the field's role."""
        return super().is_suspicious(ranked) or bool(self._prices)

    def _proposals(self) -> Iterator[Any]:
        yield from self._successors.values()
        yield from super()._proposals()
        yield from self._prices[:PROPOSALS_TRIED]

    def _candidate(self, value: Any) -> Candidate[Any] | None:
        # A hinted value that is now a former price gives way to its successor, the amount beside
        # it.
        is_outdated = self._successors.get(value, value) != value
        if is_outdated or not (candidate := super()._candidate(value)):
            return None
        features = dict(candidate.features)
        add_clue(features, "successor", value in self._successors.values())
        # Being the only amount is a clue in a new layout alone. In a known one, it is likely
        # another amount that was always there.
        is_only = self.is_new_layout and set(self._prices) == {value}
        add_clue(features, "only", is_only and not has_objection(features))
        # Being close to the last stored number is a clue too, but only beside another clue, and not
        # for that very number, which has the clue "known" already.
        known = [hint.value for hint in self.hints if hint.kind in ("known", "earlier")]
        is_near = bool(known) and resemblance(value, self.target, known) >= USUAL_LIKENESS
        is_attested = any(map(features.get, ("markup", "label", "only", "data", "proposed")))
        add_clue(features, "earlier", is_near and is_attested and "known" not in features)
        return Candidate(value, features, value)

    def _may_be_it(self, element: Element, value: Any, text: str) -> bool:
        """Also return False if a number's place, role or markup rules it out."""
        page, node, target = self.page, element.node, self.target
        if target.is_foreign(page, node, is_subject=True) or roles.is_lookalike(node, text, target):
            return False
        # A field such as `member_price` takes a new amount only if the page's words call it that.
        asked = role_for_field(target.name)
        if target.is_money and asked in OFFERS and value not in self.samples:
            cues = (each.cue for each in page.amounts.at(node) if each.value == value)
            if not any(cue and cue.role is asked for cue in cues):
                return False
        fits = roles.fits_role(page_scope(page), node, value, target)
        return fits and super()._may_be_it(element, value, text)

    @cached_property
    def _prices(self) -> list[Any]:
        """Return the page's own amounts that have the field's role."""
        return [
            each.value
            for each in (self.page.amounts if self.target.is_money else ())
            if each.role is self.target.role and not each.is_in_sentence
            if (element := self.page.full_outline.element_of(each.element.node))
            if self._may_be_it(element, each.value, each.snippet)
        ]

    @cached_property
    def _successors(self) -> dict[Any, Any]:
        """Map each hinted value that is now a former price to the amount beside it."""
        scope, target, found = page_scope(self.page), self.target, {}
        for value in {hint.value for hint in self.hints} if target.is_money else ():
            for node in (occurrence.node for occurrence in self.visible(value)):
                if (
                    roles.role_of(scope, node, value, target) in OUTDATED - target.roles
                    and not target.is_foreign(self.page, node, is_subject=True)
                    and (new := roles.amount_with_role_near(scope, node, target))
                ):
                    found[value] = new.value
        return found


def markup_match(element: Element, target: TargetField) -> float:
    """Score from 0 to 1 how well an element's names, or being the heading, suit the field."""
    is_title = target.usual.tag == "h1" or (target.is_text and target.named_like("title") == 1)
    if is_title and prominence.in_heading(element):
        return 1.0
    # Pages call a great many things a title or a name, so those words count for less.
    return (0.6 if is_title else 1) * prominence.name_score(element, target)


def _is_caption(label: str, occurrence: Occurrence, page: Page) -> bool:
    """Return True if the words before a value label it, and are not just the text above."""
    if not label or label in without_marks(occurrence.text):
        return bool(label)
    before = page.text_index.text_before(occurrence.element)
    # The words count if they stand directly in the element around the value, or are set as a label.
    is_around = before is not None and before.element is occurrence.element.wrappers()[-1].parent
    return is_around or page.text_index.follows_label(occurrence.element)


def _index_by_words(page: Page) -> dict[str, list[Element]]:
    """Index elements by the words that name or label them, so that no field scans them all."""
    index = defaultdict(list)
    for element in page.text_index.elements:
        label = prominence.label_of(Occurrence(element, ""), page)
        words = {word for _, names in prominence.names_around(element) for word in names}
        words |= prominence.label_words(label) | {letters_and_digits(label)}
        if element.size:  # its own text may start with a label
            start = page.full_outline.texts[element.start].text[:MAX_LABEL_LENGTH]
            words |= prominence.label_words(start) | {letters_and_digits(start.partition(":")[0])}
            words |= prominence.label_words(start.partition(" ")[0])
        for word in words | {_IN_HEADING} if prominence.in_heading(element) else words:
            index[word].append(element)
    return index
