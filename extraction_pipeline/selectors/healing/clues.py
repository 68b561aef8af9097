"""The independent signs that something on a page is a field's value, and what each counts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from extraction_pipeline.selectors.learning.metadata import page_metadata
from extraction_pipeline.selectors.reading.ballots import Ballot, cast, parse
from extraction_pipeline.selectors.reading.view import View
from extraction_pipeline.selectors.state import Locator, Rule
from extraction_pipeline.selectors.target import Target
from extraction_pipeline.selectors.vocabulary import meanings_of, name_match, words_of

T = TypeVar("T")

KNOWN = 3.0  # the value that this very item had
STALE = 1.0  # the value that this address had, for what may be another item
WRITTEN = 3.0  # the user's selector finds it
PROPOSED = 1.5  # the model's selector finds it
DATA = 2.0  # JSON-LD has it, where it was before or under the field's name
LABEL = 2.0  # the words before it are the old label, or the field's name
MARKUP = 1.5  # its element is named or placed as before, or named after the field
META = 1.2  # a meta tag has it
CIRCUMSTANCE = 0.8  # it is the only one of its type, or near the heading, or near its old amount
# Counted against a place in side matter, and against one that is hidden.
ASIDE, HIDDEN = 2.0, 0.7

# A clue fainter than this adds to the score, but is not counted as a kind of its own.
FAINT = 0.7
LEAST_SCORE = 2.0
MARGIN = 0.8
RULES_TRIED = 4

# Their names are of the site or its parts, not of what the page is about.
_SIDE_TYPES = frozenset(
    {"WebSite", "Organization", "NewsMediaOrganization", "Person", "BreadcrumbList", "ItemList"}
    | {"ImageObject", "VideoObject", "SiteNavigationElement", "FAQPage", "Review", "Comment"}
)
_HOLDER_KEYS = frozenset({"name", "url", "value", "text", "contentUrl"})
_TRANSPARENT_KEYS = frozenset({"mainEntity", "offers", "priceSpecification", "aggregateRating"})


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
        is_known = self.clues.get("known", 0) > STALE or "written" in self.kinds
        return (is_known or len(self.kinds) >= 2) and self.score >= LEAST_SCORE


class Finding(NamedTuple):
    """The end of a search."""

    value: Any = None
    kinds: Sequence[str] = ()
    # Something may be the value, so the field cannot be called absent.
    is_suspicious: bool = False


class Witness(NamedTuple):
    """A value that something other than the visible page speaks for."""

    value: Any
    kind: str
    weight: float


def survivors(rules: Sequence[Rule], view: View, target: Target) -> Iterator[Witness]:
    """What the locators of earlier layouts still find."""
    for locator in dict.fromkeys(loc for rule in rules[:RULES_TRIED] for loc in rule.locators):
        ballot = cast(locator, view, target)
        if ballot and ballot.state == "value":
            yield Witness(ballot.value, *_worth(locator, ballot))


def _worth(locator: Locator, ballot: Ballot) -> tuple[str, float]:
    if locator.kind == "written" and locator.unique and not ballot.ambiguous:
        return "written", WRITTEN
    if locator.kind in ("data", "meta"):
        return locator.kind, DATA if locator.kind == "data" else META
    if locator.kind == "label":
        return "label", LABEL
    is_sure = locator.kind != "position" and locator.unique and not ballot.ambiguous
    return "markup", MARKUP if is_sure else FAINT / 2


def named_metadata(view: View, target: Target) -> Iterator[Witness]:
    """What JSON-LD and meta tags say under the field's name."""
    found: dict[Locator, list[Any]] = defaultdict(list)
    for locator, text, _ in page_metadata(view):
        if _is_named(locator, target):
            ballot = parse(text, target, view.locale, machine=True)
            if ballot.state == "value":
                found[locator].append(ballot.value)
    for locator, values in found.items():
        weight = DATA if locator.kind == "data" else META
        yield Witness(values if target.field.many else values[0], locator.kind, weight)


def _is_named(locator: Locator, target: Target) -> bool:
    if locator.path:
        keys = [key for key in locator.path[2:] if key not in _TRANSPARENT_KEYS]
        keys = keys[:-1] if len(keys) == 2 and keys[1] in _HOLDER_KEYS else keys
        is_own = len(keys) == 1 and locator.path[1] not in _SIDE_TYPES
        words = words_of(keys[0]) if is_own else frozenset()
        # A key may repeat its item's type, as in a Recipe's recipeIngredient.
        words = words - words_of(locator.path[1]) or words
    else:
        name = locator.css.partition("=")[2] or "title"
        words = words_of(name.replace(".", ":").rpartition(":")[2])
    synonyms = frozenset().union(*meanings_of(target.name))
    is_about_it = name_match(target.name, words) >= 0.5 and words <= synonyms
    return bool(words) and is_about_it
