"""Propose the lists that a list field may have after a redesign, with the clues for each.

The candidates are elements of one kind under one ancestor, the paragraphs under a heading that
names the field, and a hinted list whose items the page shows. Items may have been reworded, so
"2 cups plain flour" still agrees with a known "2 cups flour".

A hint is a value that JSON-LD, an old locator or the last visit suggests. A candidate's `origin` is
its list of items. `target.usual` records how the field looked when it was learned: its `size` is
the number of items, and its `tag` is empty if only metadata had it. An element's `size` is the
number of texts in it. weights.toml describes the features.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache
from itertools import islice
from typing import Any

from extraction_pipeline.extraction.ranking import Candidate, rank
from extraction_pipeline.extraction.selectors.healing.search import (
    ITEMS_COMPARED,
    Hint,
    Search,
    add_clue,
)
from extraction_pipeline.extraction.selectors.learning.paths import element_words
from extraction_pipeline.extraction.selectors.learning.prominence import (
    after_label,
    is_by_heading,
    label_score,
    name_score,
)
from extraction_pipeline.extraction.selectors.reading import hits
from extraction_pipeline.extraction.selectors.reading.xpaths import Match
from extraction_pipeline.extraction.selectors.shapes import shared_vocabulary
from extraction_pipeline.page import Element, Text
from extraction_pipeline.page.content.labels import MAX_LABEL_LENGTH
from extraction_pipeline.page.dom.elements import LINE, letters_and_digits, tokens, without_marks

# The items of one list have a common ancestor at most this many levels up.
LEVELS = 5
LONGEST_ITEM, MOST_ITEMS = 2000, 500
FEW = 4  # the most items that a byline under the heading is taken to have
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
# Matches what separates the names in "Ann, Bob and Cy".
_SEPARATOR = re.compile(r"\s*[,;&]\s*|\s+(?:and|und|et|y|e|en)\s+")

Group = tuple[Element, ...]


class ListSearch(Search):
    """Search for the items of a list field."""

    table = "repair_list"

    def candidates(self) -> Iterator[Candidate[Any] | None]:
        self.hints = [hint._replace(value=self._itemized(hint.value)) for hint in self.hints]
        read = cache(self._read)
        for group in dict.fromkeys([*self._groups(), *self._sections()]):
            items = hits.without_repeated_lists([item for each in group for item in read(each)])
            if 0 < len(items) <= MOST_ITEMS:
                yield self._candidate(items, group)
        yield from map(self._as_hinted, self.hints)

    def is_related(self, one: Any, other: Any) -> bool:
        """Return True if two lists share at least half of the words of the one with fewer."""
        ours, theirs = (_words(" ".join(map(str, items))) for items in (one, other))
        return 2 * len(ours & theirs) >= min(len(ours), len(theirs))

    def agreement(self, hint: Hint, value: Any) -> float:
        wanted, items = tuple(hint.value[:ITEMS_COMPARED]), value[:ITEMS_COMPARED]
        # Sorting leaves each hinted item with the best overlap that any of the items has with it.
        # For example, [(0, 0.5), (0, 0.9), (1, 0.6)] becomes {0: 0.9, 1: 0.6}.
        overlaps = dict(sorted(_closest(item, wanted) for item in items))
        similarity = 2 * sum(overlaps.values()) / (len(items) + len(wanted))
        return similarity if similarity >= SAME_LIST else 0

    def refine(self, best: Candidate[Any], ranked: list[Candidate[Any]]) -> Any:
        """Take a list in several sections whole, and cut off remarks that the metadata lacks."""
        longer = (each.origin for each in ranked if self._continues(each, best))
        items = max(longer, key=len, default=best.origin)
        for hint in self.hints:
            if hint.is_proven_metadata and self.target.is_text and len(hint.value) == len(items):
                pairs = zip(items, hint.value, strict=True)
                if all(ours == theirs or ours.startswith(f"{theirs} (") for ours, theirs in pairs):
                    return list(hint.value)
        return items

    def _continues(self, other: Candidate[Any], best: Candidate[Any]) -> bool:
        """Return True if `other` has all of the best list and more, and scores nearly as well."""
        # A list that fully agrees with the last stored one, or with JSON-LD, is complete.
        is_exact = max(best.features.get("known", 0), best.features.get("data", 0)) >= 1
        if is_exact or len(best.origin) < 2 or not set(best.origin) < set(other.origin):
            return False
        # Judge the extra items alone, so that many good items cannot hide unrelated text.
        further = [item for item in other.origin if item not in best.origin]
        is_alike = self.likeness(further) >= FURTHER_ITEMS * self.likeness(best.origin)
        return is_alike and self.is_trusted(other) and best.score - other.score < SECTION_MARGIN

    def _candidate(self, items: list[Any], group: Group) -> Candidate[Any] | None:
        """Weigh the items that a group of elements shows."""
        target, first, size = self.target, group[0], self.target.usual.size
        is_hinted = any(self.agreement(hint, items) for hint in self.hints)
        markup, label = self._markup_score(group), self._label_score(first, len(items))
        is_too_short = len(items) == 1 and size > FEW
        # Without a hint, a group needs a name or a label that suits the field, and may not be a
        # single item where the list was long.
        if not is_hinted and (is_too_short or not (markup or label)):
            return None
        if label_score(str(items[0]), target) == 1:  # the group starts with the list's heading
            return None
        features = target.objections(self.page, first.node, is_subject=True)
        add_clue(features, "markup", markup)
        add_clue(features, "label", label)
        add_clue(
            features, "place", max(len(items), size) <= FEW and is_by_heading(first, self.page)
        )
        # The candidate holds `features` itself, so those that are set below count in its score.
        # They come after `weigh`, which would take the last two for objections to the place.
        candidate = self.weigh(items, items, features, is_vouched=False)
        # At least half of the items have a word, such as "cup", that some sample has too.
        features["wording"] = (
            len(items) > 2 and shared_vocabulary(items, self.samples, times=1) >= 0.5
        )
        features["unusual_size"] = abs(math.log(len(items) / max(size, 1)))
        features["list_item"] = first.tag == "li"
        return candidate

    def _as_hinted(self, hint: Hint) -> Candidate[Any] | None:
        """Propose a hint's items if the page shows them all, or the field was never visible."""
        items = hint.value
        if not all(map(self.visible, items[:ITEMS_COMPARED])):
            agreeing = {each.kind: each.strength for each in self.hints if each.value == items}
            return None if self.target.usual.tag else Candidate(items, agreeing, items)
        places = (self._candidate(items, (each.element,)) for each in self.visible(items[0])[:20])
        ranked = rank(filter(None, places), self.table).ranked
        # "unbounded" lowers the score, since no element says where each item ends.
        return Candidate(items, {**ranked[0].features, "unbounded": 1}, items) if ranked else None

    def _markup_score(self, group: Group) -> float:
        """Score how well the names of the items, or of their container, suit the field."""
        own = min(name_score(element, self.target) for element in (group[0], group[-1]))
        # For three or more items, the container and its two nearest ancestors count, a little less.
        around = group[0].shared_ancestor(group[-1]).upwards(levels=3) if len(group) > 2 else ()
        return max([own, *(0.8 * self.target.named_by(element_words(each)) for each in around)])

    def _label_score(self, first: Element, size: int) -> float:
        """Score whether the field's name stands at the list's start, or shortly before it."""
        if after_label(first.text, self.target) != first.text:
            return 1.0
        before = self.page.text_index.text_before(first)
        distance = self._distances.get(id(before))
        # Other texts may stand between the heading and the list only if it has over two items.
        return 1.0 if distance == 0 else 0.9 if distance and size > 2 else 0.0

    @cached_property
    def _distances(self) -> dict[int, int]:
        """Map the `id` of each heading that names the field to 0, the next text's to 1, etc."""
        distances, distance = {}, HEADING_REACH
        for text in self.page.full_outline.texts:
            if letters_and_digits(text.text):
                distance = 0 if self._is_heading(text) else distance + 1
                if distance < HEADING_REACH:
                    distances[id(text)] = distance
        return distances

    def _is_heading(self, text: Text) -> bool:
        return len(text.text) <= MAX_LABEL_LENGTH and label_score(text.text, self.target) >= 0.5

    def _groups(self) -> Iterator[Group]:
        """Return the elements at one depth under one ancestor: all, and those of each class."""
        groups: dict[tuple[object, ...], list[Element]] = defaultdict(list)
        index, is_address = self.page.text_index, self.target.datatype.is_address
        for element in index.elements:
            is_short = 0 < index.length(element) <= LONGEST_ITEM
            if element.tag in ("a", "img") if is_address else is_short:
                path, name = index.tag_paths[element.index], "".join(element.classes[:1])
                for ancestor in islice(element.upwards(), 1, LEVELS + 1):
                    groups[ancestor.index, path].append(element)
                    groups[ancestor.index, path, name].append(element)
        return map(tuple, groups.values())

    def _sections(self) -> Iterator[Group]:
        """Yield the paragraphs under a heading that names the field, up to a gap or heading."""
        outline = self.page.full_outline
        for text in filter(self._is_heading, outline.texts):
            # Take the outermost element with only this text, as the <p> of <p><b>Method</b></p>.
            heading = text.element.wrappers()[-1]
            section: list[Element] = []
            for sibling in outline.children(heading.parent or heading):
                if sibling.index <= heading.last:  # it does not come after the heading
                    continue
                is_end = sibling.tag in hits.HEADING_TAGS or self._is_set_like(heading, sibling)
                # An empty element may or may not end the list, so yield what there is, and go on.
                if section and (is_end or not sibling.size):
                    yield tuple(section)
                    if is_end:
                        break
                if sibling.size and not is_end:
                    section.append(sibling)

    def _is_set_like(self, heading: Element, other: Element) -> bool:
        """Return True for a short text with a heading's nested tags, as in <p><b>Method</b></p>."""
        index = self.page.text_index
        ours, theirs = ([e.tag for e in index.inside([each])] for each in (heading, other))
        return len(ours) > 1 and ours == theirs and 0 < index.length(other) <= MAX_LABEL_LENGTH

    def _read(self, element: Element) -> list[Any]:
        """Return the items in one element: itself, its lines, or the names that it lists."""
        target = self.target
        text, machine = hits.raw_text(Match(element.node), target) or ("", False)
        pieces = [text]
        if target.is_text and sum(child.tag == "br" for child in element.node.iter()) > 1:
            pieces = [hits.BULLET.sub("", line) for line in text.split(LINE)]
        elif target.is_text:
            pieces = self._itemized([hits.BULLET.sub("", after_label(text, target))])
        parsed = (
            hits.parse_hit(each, target, self.page.locale, machine=machine) for each in pieces
        )
        return [hit.value for hit in parsed if hit.state == "value"]

    def _itemized(self, items: list[Any]) -> list[Any]:
        """Split "A, B and C" into three items, if each is more like an item than the whole is."""
        if not self.target.is_text or len(items) > 1 or self._items_have_separators:
            return items
        parts = _SEPARATOR.split(whole := without_marks(items[0]))
        if len(parts) == 1 or not all(parts):
            return items
        worst = min(self.likeness([part]) for part in parts)
        return parts if worst > max(LIKE_AN_ITEM, self.likeness([whole])) else items

    @cached_property
    def _items_have_separators(self) -> bool:
        return any(_SEPARATOR.search(str(each)) for each in self.samples)


@lru_cache(maxsize=16384)
def _closest(item: Any, others: tuple[Any, ...]) -> tuple[int, float]:
    """Return the index of the item that shares most words with one, and their overlap or 0."""
    ours = _words(str(item))
    words = (_words(str(other)) for other in others)
    overlaps = [2 * len(ours & each) / (len(ours) + len(each) or 1) for each in words]
    best = max(overlaps)
    return overlaps.index(best), best if best >= SAME_ITEM else 0.0


@lru_cache(maxsize=1024)
def _words(text: str) -> frozenset[str]:
    return frozenset(tokens(text))
