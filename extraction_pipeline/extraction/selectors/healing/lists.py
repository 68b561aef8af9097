"""Search for a list of values in a layout that its locators do not fit."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

from extraction_pipeline.extraction.ranking import Candidate, rank
from extraction_pipeline.extraction.selectors.healing.values import (
    Features,
    FieldSearch,
    Hint,
    SearchResult,
    add_clue,
    after_label,
    choose,
    is_suspicious,
    is_trusted,
    kinds_of,
)
from extraction_pipeline.extraction.selectors.learning.paths import element_words
from extraction_pipeline.extraction.selectors.learning.prominence import (
    is_by_heading,
    name_score,
    names_field,
)
from extraction_pipeline.extraction.selectors.reading.hits import (
    HEADING_TAGS,
    parse_hit,
    raw_text,
    without_bullet,
    without_repeated_lists,
)
from extraction_pipeline.extraction.selectors.reading.xpaths import Location
from extraction_pipeline.extraction.selectors.shapes import (
    PLAUSIBLE,
    USUAL_LIKENESS,
    resemblance,
    shared_vocabulary,
)
from extraction_pipeline.page import Element
from extraction_pipeline.page.content.labels import MAX_LABEL_LENGTH
from extraction_pipeline.page.dom.elements import LINE, tokens, without_marks

# The items of one list have a common ancestor at most this many levels up.
LEVELS = 5
LONGEST_ITEM = 2000
FEW = 4  # the most items that a byline under the heading is taken to have
MOST_ITEMS = 500
ITEMS_COMPARED = 60
# Two items count as the same at this word overlap, and two lists at this similarity.
SAME_ITEM, SAME_LIST = 0.45, 0.55
# A longer list that contains the best one may replace it if it scores within this margin.
SECTION_MARGIN = 1.0
# Its extra items must also resemble the samples at least this well, relative to the best list's.
FURTHER_ITEMS = 0.75
# A text is split into items only if each part resembles the samples more than this.
LIKE_AN_ITEM = 0.6
# How many texts may stand between a heading and the list that it announces.
HEADING_REACH = 8
_SEPARATOR = re.compile(r"\s*[,;&]\s*|\s+(?:and|und|et|y|e|en)\s+")

TABLE = "repair_list"  # the table of weights in weights.toml

Group = tuple[Element, ...]


def search_list(search: FieldSearch) -> SearchResult:
    """Return the list on the page that the clues support, if one can be trusted."""
    best, ranked = choose(_Lists(search).candidates(), TABLE, _is_related)
    if not best:
        return SearchResult(is_suspicious=is_suspicious(ranked, TABLE))
    longer = (each.origin for each in ranked if _completes(each, best, search))
    whole = max(longer, key=len, default=best.origin)
    return SearchResult(_without_remarks(whole, search), kinds_of(best.features, TABLE))


def _completes(
    other: Candidate[list[Any]], best: Candidate[list[Any]], search: FieldSearch
) -> bool:
    """Return True if `other` contains all of the best list, and scores nearly as well."""
    is_attested = is_trusted(other, TABLE) and best.score - other.score < SECTION_MARGIN
    is_exact = max(best.features.get("known", 0), best.features.get("data", 0)) >= 1
    is_whole = len(best.origin) > 1 and set(best.origin) < set(other.origin)
    if not (is_attested and is_whole) or is_exact:
        return False
    # Judge the extra items alone, so that many good items cannot hide unrelated text after them.
    further = [item for item in other.origin if item not in best.origin]
    return _likeness(further, search) >= FURTHER_ITEMS * _likeness(best.origin, search)


def _likeness(values: list[Any], search: FieldSearch) -> float:
    some = values[:ITEMS_COMPARED]
    return sum(resemblance(each, search.target, search.samples) for each in some) / len(some)


def _without_remarks(items: list[Any], search: FieldSearch) -> list[Any]:
    """Cut bracketed remarks off the items, if metadata that was right before lacks them."""
    for hint in search.hints:
        if hint.is_proven_metadata and search.target.is_text and len(hint.value) == len(items):
            pairs = zip(items, hint.value, strict=True)
            if all(ours == theirs or ours.startswith(f"{theirs} (") for ours, theirs in pairs):
                return list(hint.value)
    return items


def _is_related(one: list[Any], other: list[Any]) -> bool:
    """Return True if one list is a part of the other, or is made of parts of its items."""
    ours, theirs = (set(tokens(" ".join(map(str, each)))) for each in (one, other))
    return 2 * len(ours & theirs) >= min(len(ours), len(theirs))


class _Lists:
    """Propose and weigh the lists on a page that may be the field's."""

    def __init__(self, search: FieldSearch) -> None:
        self.search, self.target, self.document = search, search.target, search.document
        self._has_separators = any(_SEPARATOR.search(str(each)) for each in search.samples)
        self._values: dict[int, list[Any]] = {}
        self._matches: dict[tuple[int, Any], tuple[int, float]] = {}
        self._hints = [each._replace(value=self._itemized(each.value)) for each in search.hints]
        self._words = [
            [frozenset(tokens(str(item))) for item in hint.value[:ITEMS_COMPARED]]
            for hint in self._hints
        ]
        texts = self.document.texts
        self._headings = [
            number
            for number, text in enumerate(texts)
            if len(text.text) <= MAX_LABEL_LENGTH and names_field(text.text, self.target) >= 0.5
        ]
        # Maps the id of the text before an element to the number of texts back to the heading.
        self._reach = {
            id(texts[number + step - 1]): step
            for step in range(HEADING_REACH, 0, -1)
            for number in self._headings
            if number + step < len(texts)
        }

    def candidates(self) -> Iterator[Candidate[list[Any]]]:
        for group in dict.fromkeys([*self._groups(), *self._sections()]):
            values = without_repeated_lists(
                [value for element in group for value in self._read(element)]
            )
            if 0 < len(values) <= MOST_ITEMS and (found := self._weigh(values, group)):
                yield found
        for hint in self._hints:
            if found := self._as_hinted(hint):
                yield found

    def _groups(self) -> Iterator[Group]:
        """Return the elements at one depth under one ancestor: all, and those of each class."""
        groups: dict[tuple[object, ...], list[Element]] = defaultdict(list)
        is_link = self.target.field.datatype.is_address
        index = self.document.index
        for element in self.document.elements:
            if (
                element.tag in ("a", "img")
                if is_link
                else 0 < index.length(element) <= LONGEST_ITEM
            ):
                path = index.tag_paths[element.index]
                name = "".join(element.classes[:1])
                for ancestor in islice(element.upwards(), 1, LEVELS + 1):
                    groups[ancestor.index, path].append(element)
                    groups[ancestor.index, path, name].append(element)
        return map(tuple, groups.values())

    def _sections(self) -> Iterator[Group]:
        """Yield the paragraphs under a heading that names the field, up to a gap or heading."""
        for number in self._headings:
            heading = self.document.texts[number].element.wrappers()[-1]
            siblings = self.document.children(heading.parent)
            section: list[Element] = []
            for sibling in siblings[siblings.index(heading) + 1 :] if siblings else ():
                is_end = self._is_like(sibling, heading)
                if section and (is_end or not sibling.size):
                    yield tuple(section)
                    if is_end:
                        break
                section += [sibling] if sibling.size and not is_end else []

    def _is_like(self, element: Element, heading: Element) -> bool:
        if element.tag in HEADING_TAGS:
            return True
        index = self.document.index
        ours, theirs = ([e.tag for e in index.inside([each])] for each in (element, heading))
        return 0 < index.length(element) <= MAX_LABEL_LENGTH and ours == theirs and len(ours) > 1

    def _read(self, element: Element) -> list[Any]:
        if element.index not in self._values:
            text, machine = raw_text(Location(element.node, None), self.target) or ("", False)
            locale = self.document.locale
            hits = (
                parse_hit(t, self.target, locale, machine=machine)
                for t in self._split(element, text)
            )
            self._values[element.index] = [b.value for b in hits if b.state == "value"]
        return self._values[element.index]

    def _split(self, element: Element, text: str) -> list[str]:
        if not self.target.is_text:
            return [text]
        if sum(child.tag == "br" for child in element.node.iter()) > 1:
            return [*map(without_bullet, text.split(LINE))]
        return self._itemized([without_bullet(after_label(text, self.target))])

    def _itemized(self, items: list[Any]) -> list[Any]:
        """Split "A, B and C" into three items, if each is more like an item than the whole is."""
        if not self.target.is_text or len(items) > 1 or self._has_separators:
            return items
        parts = _SEPARATOR.split(without_marks(items[0]))
        if len(parts) == 1 or not all(parts):
            return items
        worst = min(_likeness([part], self.search) for part in parts)
        as_one = _likeness([without_marks(items[0])], self.search)
        return parts if worst > max(LIKE_AN_ITEM, as_one) else items

    def _similarity(self, number: int, values: list[Any]) -> float:
        """Score from 0 to 1 how nearly a list has a hint's items, however they are reworded."""
        best: dict[int, float] = {}
        for value in values[:ITEMS_COMPARED]:
            if (number, value) not in self._matches:
                self._matches[number, value] = self._closest(number, value)
            index, share = self._matches[number, value]
            best[index] = max(share, best.get(index, 0))
        return 2 * sum(best.values()) / (len(values[:ITEMS_COMPARED]) + len(self._words[number]))

    def _closest(self, number: int, value: Any) -> tuple[int, float]:
        words = frozenset(tokens(str(value)))
        shares = [
            2 * len(words & each) / (len(words) + len(each) or 1) for each in self._words[number]
        ]
        share = max(shares)
        return shares.index(share), share if share >= SAME_ITEM else 0.0

    def _weigh(self, values: list[Any], group: Group) -> Candidate[list[Any]] | None:
        search, first = self.search, group[0]
        features: Features = {}
        for number, hint in enumerate(self._hints):
            if (similarity := self._similarity(number, values)) >= SAME_LIST:
                add_clue(features, hint.kind, hint.share * similarity)
                add_clue(features, "place", similarity == 1 and hint.corroborates)
        is_hinted = bool(features)
        add_clue(features, "markup", self._markup_score(group))
        add_clue(features, "label", self._label_score(first, len(values)))
        if not features or names_field(str(values[0]), self.target) == 1:
            return None
        likeness = _likeness(values, search)
        size = search.profile.size
        kinds = kinds_of(features, TABLE)
        is_well_attested = len(kinds) > 2 and not {"data", "meta"}.isdisjoint(kinds)
        # The more evidence there is for a list, the less it needs to resemble the samples.
        if likeness < PLAUSIBLE * (0.5 if is_well_attested else 1 if is_hinted else 1.4):
            return None
        if len(values) == 1 and size > FEW and not is_hinted:
            return None
        is_byline = max(len(values), size) <= FEW and is_by_heading(first, self.document)
        add_clue(features, "place", is_byline)
        features |= search.objections(first) | {
            "wording": len(values) > 2
            and shared_vocabulary([*map(str, values)], search.samples, 1) >= 0.5,
            "likeness": likeness - USUAL_LIKENESS,
            "unvouched_likeness": 0 if is_hinted else likeness - USUAL_LIKENESS,
            "unusual_size": abs(math.log(len(values) / max(size, 1))),
            "list_item": first.tag == "li",
        }
        return Candidate(values, features, values)

    def _markup_score(self, group: Group) -> float:
        own = min(name_score(element, self.target) for element in (group[0], group[-1]))
        around = islice(group[0].shared_ancestor(group[-1]).upwards(), 3 if len(group) > 2 else 0)
        return max([own, *(0.8 * self.target.named_by(element_words(each)) for each in around)])

    def _label_score(self, first: Element, size: int) -> float:
        if after_label(first.text, self.target) != first.text:
            return 1.0
        step = self._reach.get(id(self.document.text_before(first)), 0)
        return 1.0 if step == 1 else 0.9 if step and size > 2 else 0.0

    def _as_hinted(self, hint: Hint) -> Candidate[list[Any]] | None:
        """Propose a hint's items if the page shows them all, or the field was never visible."""
        items = hint.value
        if not all(map(self.search.visible, items[:ITEMS_COMPARED])):
            agreeing = {each.kind: each.share for each in self._hints if each.value == items}
            return None if self.search.profile.tag else Candidate(items, agreeing, items)
        weighed = (
            self._weigh(items, (each.element,)) for each in self.search.visible(items[0])[:20]
        )
        for found in rank(filter(None, weighed), TABLE).ranked[:1]:
            return Candidate(items, {**found.features, "unbounded": 1}, items)
        return None
