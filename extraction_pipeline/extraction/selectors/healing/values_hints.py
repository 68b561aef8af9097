"""Collect independent clues that something on a page is a field's value, and weigh them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from extraction_pipeline.extraction.ranking import Candidate, rank, weights
from extraction_pipeline.extraction.selectors.describing import format_locator
from extraction_pipeline.extraction.selectors.learning.metadata import named_metadata
from extraction_pipeline.extraction.selectors.reading.hits import apply_locator
from extraction_pipeline.extraction.selectors.reading.scopes import PageScope
from extraction_pipeline.extraction.selectors.reading.voting import is_non_positional
from extraction_pipeline.extraction.selectors.stored import FieldRule
from extraction_pipeline.extraction.selectors.target import TargetField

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
    share: float = 1.0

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
    """Return the kinds of clue among the features that are strong enough to count."""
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
    """Return True if the best candidate is too likely for the field to be called absent."""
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
