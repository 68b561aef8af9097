"""The independent signs that something on a page is a field's value, and what each counts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

from extraction_pipeline.extraction.selectors.describing import spell
from extraction_pipeline.extraction.selectors.learning.metadata import named_metadata
from extraction_pipeline.extraction.selectors.reading.hits import Hit, apply_locator
from extraction_pipeline.extraction.selectors.reading.json_paths import app_state_leaves
from extraction_pipeline.extraction.selectors.reading.locating import json_text
from extraction_pipeline.extraction.selectors.reading.scopes import Document
from extraction_pipeline.extraction.selectors.stored import FieldRule, Locator
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.extraction.selectors.vocabulary import name_match
from extraction_pipeline.page.text import squash, words_of

T = TypeVar("T")

KNOWN = 3.0  # the value that this very item had
KNOWN_AMOUNT = 2.2  # the same for an amount, which another thing on the page may cost too
STALE = 1.0  # the value that this address had, for what may be another item
WRITTEN = 3.0  # the user's selector finds it
PROPOSED = 1.5  # the model's selector finds it
DATA = 2.0  # JSON-LD has it, where it was before or under the field's name
LABEL = 2.0  # the words before it are the old label, or the field's name
MARKUP = 1.5  # its element is named or placed as before, or named after the field
META = 1.2  # a meta tag has it
STATE = 1.3  # the state of the page's scripts has it under the field's name
ONLY = 1.3  # nothing else of its type is there
CIRCUMSTANCE = 0.8  # it is near the heading, or near its old amount, or has the usual words
# What a locator gains over a mere name, by having found the value in an earlier layout.
PROVEN = 0.5
# Counted against a place that is in side matter, is hidden, or has some other thing's label.
ASIDE, HIDDEN, MISLABELLED = 2.0, 0.7, 1.0

# A clue fainter than this adds to the score, but is not counted as a kind of its own.
FAINT = 0.7
LEAST_SCORE = 2.0
# By how much the best must lead. Amounts are all alike, so their shape settles nothing.
MARGIN, AMOUNT_MARGIN = 0.5, 0.8
RULES_TRIED = 4
STATE_VALUES_TRIED = 12


@dataclass
class Candidate(Generic[T]):
    value: T
    clues: dict[str, float] = field(default_factory=dict)
    adjustment: float = 0.0

    def add(self, kind: str, weight: float) -> None:
        """Clues of one kind fail together, so only the strongest counts."""
        if weight > self.clues.get(kind, 0):
            self.clues[kind] = weight

    @property
    def score(self) -> float:
        return sum(self.clues.values()) + self.adjustment

    @property
    def kinds(self) -> list[str]:
        return [kind for kind, weight in self.clues.items() if weight >= FAINT]

    @property
    def is_trusted(self) -> bool:
        """Known already, or agreed on by independent kinds of clue."""
        is_known = self.clues.get("known", 0) > STALE or bool(
            self.clues.keys() & {"written", "successor"}
        )
        return (is_known or len(self.kinds) >= 2) and self.score >= LEAST_SCORE


class SearchResult(NamedTuple):
    """The end of a search."""

    value: Any = None
    kinds: Sequence[str] = ()
    # Something may be the value, so the field cannot be called absent.
    is_suspicious: bool = False


class Hint(NamedTuple):
    """A value that something other than the visible page speaks for."""

    value: Any
    kind: str
    weight: float


def survivors(
    rules: Sequence[FieldRule], document: Document, target: TargetField
) -> Iterator[Hint]:
    """What the locators of earlier layouts still find."""
    for locator in dict.fromkeys(loc for rule in rules[:RULES_TRIED] for loc in rule.locators):
        hit = apply_locator(locator, document, target)
        if hit and hit.state == "value":
            yield Hint(hit.value, *_worth(locator, hit))


def _worth(locator: Locator, hit: Hit) -> tuple[str, float]:
    is_sure = locator.kind != "position" and locator.unique and not hit.ambiguous
    if locator.kind in ("data", "meta"):
        return locator.kind, PROVEN + (DATA if locator.kind == "data" else META)
    if not is_sure:
        return "markup", FAINT / 2
    if locator.kind == "written":
        return "written", WRITTEN
    if locator.kind == "label":
        return "label", LABEL
    return "markup", MARKUP + (-PROVEN if locator.confirming else PROVEN)


def is_proven_metadata(hint: Hint) -> bool:
    return hint.weight > {"data": DATA, "meta": META}.get(hint.kind, float("inf"))


def corroborates(hint: Hint) -> bool:
    """Whether the page's showing a witness's value, all by itself, is a clue of its own."""
    return hint.kind == "data" or is_proven_metadata(hint)


def namesakes(document: Document, target: TargetField) -> Iterator[Hint]:
    """What JSON-LD and meta tags say under the field's name, unless they were wrong before."""
    for locator, values in named_metadata(document, target).items():
        if not (target.profile and spell(locator) in target.profile.misleading):
            weight = DATA if locator.kind == "data" else META
            yield Hint(values if target.field.many else values[0], locator.kind, weight)


def is_contested(best: Candidate[Any], rival: Candidate[Any] | None, target: TargetField) -> bool:
    margin = AMOUNT_MARGIN if target.is_numeric else MARGIN
    return rival is not None and best.score - rival.score < margin


def in_app_state(document: Document, target: TargetField) -> Iterator[Hint]:
    """Texts that scripts hold under the field's name, unless all things have one of that name."""
    if not target.is_text or name_match(target.name, frozenset({"name"})) == 1:
        return
    found: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
    for path, value in app_state_leaves(document.page.data):
        key = path[-2] if path[-1] in ("name", "fullName", "text") else path[-1]
        if isinstance(value, str) and squash(value) and name_match(target.name, words_of(key)) == 1:
            found[path][json_text(value)] = None
    for texts in islice(found.values(), STATE_VALUES_TRIED):
        yield Hint(list(texts) if target.field.many else next(iter(texts)), "state", STATE)
