"""Search a page for a field whose locators no longer fit, by weighing independent clues.

After a redesign, "$21.00" may be taken as the price because JSON-LD declares it and its class is
named "cost". No single guess is enough: a candidate needs the last known value, the user's selector
or two kinds of clue, and it must clearly beat every other candidate.

Subclasses of `Search` propose the candidates: a single value, a list, or a listing's column.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import fmean
from typing import Any, NamedTuple

from extraction_pipeline.extraction.ranking import Candidate, rank, weights
from extraction_pipeline.extraction.selectors import shapes
from extraction_pipeline.extraction.selectors.learning.training import find_visible
from extraction_pipeline.extraction.selectors.reading.scopes import page_scope
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page import Page
from extraction_pipeline.page.search import Occurrence

# Each kind of clue, with the words that name it in a repair's log. weights.toml describes them.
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
# A candidate that nothing vouches for must resemble the field's samples this well.
LIKELY = 0.55
ITEMS_COMPARED = 60

Features = dict[str, float]


class Hint(NamedTuple):
    """Hold a value that something other than the visible page suggests, such as JSON-LD."""

    value: Any
    kind: str  # one of CLUES
    strength: float = 1.0  # above 1 if it comes from a locator that was right before

    @property
    def is_proven_metadata(self) -> bool:
        """Return True if it comes from metadata that gave the field's value before."""
        return self.kind in ("data", "meta") and self.strength > 1


class SearchResult(NamedTuple):
    """Hold the value that a search found, if any, with the kinds of clue for it and its score."""

    value: Any = None
    kinds: Sequence[str] = ()
    score: float = 0.0
    is_suspicious: bool = False  # something may be the value, so the field cannot be called absent


@dataclass
class Search(ABC):
    """Search one page for one field. A candidate's `origin` is the value that it would give."""

    page: Page
    target: TargetField
    samples: Sequence[Any]  # values that the field has had; for a list field, their items
    hints: Sequence[Hint] = ()
    is_new_layout: bool = False  # no template recognizes the page
    alike: Sequence[Page] = ()  # further pages of its layout

    table = "repair"  # the name of its weights in weights.toml

    @abstractmethod
    def candidates(self) -> Iterable[Candidate[Any] | None]:
        """Return what `weigh` makes of everything on the page that may be the field."""

    @abstractmethod
    def is_related(self, one: Any, other: Any) -> bool:
        """Return True if two candidates are wider and narrower views of one thing."""

    def agreement(self, hint: Hint, value: Any) -> float:
        """Score from 0 to 1 how nearly a candidate's value is the one that a hint suggests."""
        return self.target.key(hint.value) == self.target.key(value)

    def refine(self, best: Candidate[Any], ranked: list[Candidate[Any]]) -> Any:
        """Return the value to take, once the best candidate is trusted."""
        return best.origin

    def is_suspicious(self, ranked: list[Candidate[Any]]) -> bool:
        """Return True if some candidate is good enough that the field may not be absent."""
        return bool(ranked) and ranked[0].score >= weights(self.table)["markup"]

    def run(self) -> SearchResult:
        """Return the value that the clues support, if one can be trusted."""
        ranked = rank(filter(None, self.candidates()), self.table).ranked
        rivals = (each for each in ranked[1:] if not self.is_related(ranked[0].origin, each.origin))
        # Rank again, so that the best need only lead the first candidate that is really another.
        best = rank([*ranked[:1], *islice(rivals, 1)], self.table).best
        if best and self.is_trusted(best):
            return SearchResult(self.refine(best, ranked), self.kinds(best.features), best.score)
        return SearchResult(is_suspicious=self.is_suspicious(ranked))

    def weigh(
        self, value: Any, items: Sequence[Any], features: Features, *, is_vouched: bool
    ) -> Candidate[Any] | None:
        """Add the hints' clues to the `features` of a value's place, and return the candidate.

        Return None if its `items`, the single values in it, are too unlike the samples. They may
        be less alike if a hint agrees, or if the proposer has other evidence (`is_vouched`).
        """
        is_unopposed = not has_objection(features)
        for hint in self.hints:
            if agreement := self.agreement(hint, value):
                is_vouched = True
                add_clue(features, hint.kind, hint.strength * agreement)
                # That the page also shows what its metadata declares is a clue of its own.
                is_declared = hint.kind == "data" or hint.is_proven_metadata
                add_clue(features, "place", is_declared and agreement == 1 and is_unopposed)
        likeness, kinds = self.likeness(items), self.kinds(features)
        # Three kinds of clue, or the user's selector, outweigh any lack of resemblance.
        is_certain = len(kinds) > 2 or "written" in kinds
        if likeness < (shapes.PLAUSIBLE if is_vouched else LIKELY) and not is_certain:
            return None
        features["likeness"] = likeness - shapes.USUAL_LIKENESS
        # A table may weigh the resemblance a second time, if nothing vouches for the value.
        features["unvouched_likeness"] = 0 if is_vouched else features["likeness"]
        return Candidate(value, features, value)

    def is_trusted(self, candidate: Candidate[Any]) -> bool:
        """Return True if a candidate scores enough, and has a decisive clue or several kinds."""
        kinds = self.kinds(candidate.features)
        is_attested = len(kinds) > 1 or not _SUFFICIENT.isdisjoint(kinds)
        return is_attested and candidate.score >= weights(self.table)["minimum"]

    def kinds(self, features: Mapping[str, float]) -> list[str]:
        """Return the kinds of clue among the features that are strong enough to count."""
        table = weights(self.table)
        return [k for k in features if k in CLUES and table[k] * features[k] >= table["faint"]]

    def likeness(self, items: Sequence[Any]) -> float:
        """Score from 0 to 1 how well some single values resemble the samples, on average."""
        return fmean(
            shapes.resemblance(e, self.target, self.samples) for e in items[:ITEMS_COMPARED]
        )

    def visible(self, value: Any) -> list[Occurrence]:
        """Return the places where the page shows a single value."""
        return find_visible(page_scope(self.page), self.target, value)


def add_clue(features: Features, kind: str, strength: float) -> None:
    """Record a clue. Clues of one kind fail together, so only the strongest counts."""
    if strength > features.get(kind, 0):
        features[kind] = strength


def has_objection(features: Features) -> bool:
    """Return True if a place has a feature that counts against it, such as being in a menu.

    Every feature that is neither a clue nor "likeness" is taken to be such a one.
    """
    return any(features[name] for name in features.keys() - {*CLUES, "likeness"})
