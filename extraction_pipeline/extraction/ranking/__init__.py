"""Pick among the candidates that presets, selectors and the model propose, or abstain.

A reader describes each candidate by named features, such as {"near_heading": 1, "in_link": 1}.
`rank` multiplies them by one table of weights.toml, and returns the best candidate only if it is
good enough and clearly ahead. `page_features` gives the features that all readers share.
"""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, Generic, TypeVar

from selectolax.lexbor import LexborNode

from extraction_pipeline.page import Page, PriceRole, Region

T = TypeVar("T")

Features = Mapping[str, float]  # mostly true or false, or from 0 to 1

_MAX_EXPLAINED = 4


@dataclass(slots=True, eq=False)
class Candidate(Generic[T]):
    """Hold one proposed value, with the features that it is scored by."""

    value: Any  # canonical; candidates with equal values are no rivals
    features: Features
    origin: T  # what the proposer made it from
    node: LexborNode | None = None
    snippet: str = ""
    score: float = 0.0


@dataclass(frozen=True, slots=True)
class Decision(Generic[T]):
    """Hold the ranked candidates, and the winner if there is one."""

    table: str
    ranked: list[Candidate[T]]  # the best first
    best: Candidate[T] | None = None  # None if the ranker abstains
    rival: Candidate[T] | None = None  # another value that scores too close to the first

    @property
    def explanation(self) -> str:
        """List the top candidate's weightiest features, as "near heading +3.6, declared +2.5"."""
        table = weights(self.table)
        features = self.ranked[0].features if self.ranked else {}
        shares = [(table[name] * share, name) for name, share in features.items() if share]
        shares.sort(key=lambda pair: -abs(pair[0]))
        return ", ".join(f"{n.replace('_', ' ')} {s:+.1f}" for s, n in shares[:_MAX_EXPLAINED])


def rank(candidates: Iterable[Candidate[T]], table: str) -> Decision[T]:
    """Pick the best candidate if it reaches the table's `minimum` and leads by its `margin`."""
    ranked = list(candidates)
    for candidate in ranked:
        candidate.score = score(candidate.features, table)
    ranked.sort(key=lambda candidate: -candidate.score)
    limits = weights(table)
    if not ranked or ranked[0].score < limits["minimum"]:
        return Decision(table, ranked)
    rival = next((other for other in ranked if other.value != ranked[0].value), None)
    if rival and ranked[0].score - rival.score < limits["margin"]:
        return Decision(table, ranked, rival=rival)
    return Decision(table, ranked, ranked[0])


def score(features: Features, table: str) -> float:
    """Return the sum of the features, weighted by one table of weights.toml.

    `table` is that table's name, such as "repair".
    """
    known = weights(table)
    return sum(known[name] * share for name, share in features.items() if share)


@cache
def weights(table: str) -> dict[str, float]:
    """Return a table's weights, with defaults from the table it is `like`, or from `page`."""
    own = dict(_tables()[table])
    return own if table == "page" else {**weights(own.pop("like", "page")), **own}


@cache
def _tables() -> dict[str, dict[str, Any]]:
    return tomllib.loads((files(__package__) / "weights.toml").read_text(encoding="utf-8"))


_ROLE_NAMES = {
    PriceRole.CURRENT: "today's price",
    PriceRole.FORMER: "a former price",
    PriceRole.LOWEST: "the lowest price of 30 days",
    PriceRole.WITHOUT_TAX: "the price without tax",
    PriceRole.PER_UNIT: "a price per unit",
    PriceRole.INSTALMENT: "an instalment",
    PriceRole.SUBSCRIPTION: "a subscription's price",
    PriceRole.USED: "a used item's price",
    PriceRole.MEMBER: "a price for members",
    PriceRole.SHIPPING: "a shipping cost",
    PriceRole.SAVING: "a saving",
    PriceRole.ADD_ON: "an extra charge",
    PriceRole.OTHER: "a threshold or a total",
}


def page_features(
    page: Page,
    node: LexborNode,
    *,
    region: Region = Region.MAIN,
    role: PriceRole | None = None,
    shown_role: PriceRole | None = None,
    is_subject: bool = False,
) -> dict[str, float]:
    """Return the features that count against a node: a wrong region or price role, or a teaser.

    `region` and `role` are those that the field is meant to have, and `shown_role` is the node's.
    `is_subject` says that the value belongs to the page's one record, so it cannot come from a card
    that links to another page.

    Such a card is a "teaser". A region gives a feature such as "in_sidebar".
    """
    found = page.regions.of(node)
    features = {} if found in (region, Region.MAIN) else {f"in_{found}": 1.0}
    if role and shown_role and role is not shown_role:
        features["other_role"] = 1.0
    if is_subject and not features and found is Region.MAIN and page.regions.is_in_teaser(node):
        features["in_teaser"] = 1.0
    return features


def describe_objection(features: dict[str, float], shown_role: PriceRole | None = None) -> str:
    """Put the features of `page_features` in words that complete "The page shows it only ..."."""
    if "other_role" in features and shown_role:
        return f"as {_ROLE_NAMES[shown_role]}"
    places = {
        "in_teaser": "in the card of another page",
        "in_shelf": "among other items",
        "in_furniture": "in a menu, header or footer",
        "in_sidebar": "in a sidebar",
        "in_comments": "in comments or reviews",
        "in_dialog": "in a dialog",
        "in_hidden": "in hidden markup",
    }
    return next((words for name, words in places.items() if name in features), "")
