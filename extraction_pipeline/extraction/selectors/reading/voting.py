"""Let a field's locators vote on its value."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.values import read_stock
from extraction_pipeline.extraction.ranking import weights
from extraction_pipeline.extraction.selectors.reading import roles
from extraction_pipeline.extraction.selectors.reading.hits import (
    Hit,
    Memo,
    amount_hit,
    apply_locator,
    is_foreign,
)
from extraction_pipeline.extraction.selectors.reading.scopes import Scope
from extraction_pipeline.extraction.selectors.stored import UNSEEN_KINDS, FieldRule, Locator
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page import PriceRole
from extraction_pipeline.page.dom.elements import letters_and_digits

NO_MATCH = "its locators match nothing"
BLANK = "its element is empty"

Vote = tuple[Locator, Hit]


@dataclass(slots=True)
class FieldResult:
    """Hold the outcome of the vote on one field of one record."""

    state: Literal["value", "absent", "invalid", "doubt"]
    value: Any = None
    currency: str | None = None
    text: str = ""
    note: str = ""  # who agreed, or why there is no value
    node: LexborNode | None = None
    share: float = 0.0  # the share of the weight of its non-confirming locators that agreed
    kinds: tuple[str, ...] = ()  # of the locators that agreed
    is_one_of_several: bool = False  # a locator that should match one place has several values
    is_certain: bool = False  # an absence that needs no search


def vote_on_field(
    rule: FieldRule, scope: Scope, target: TargetField, known: Any = None
) -> FieldResult:
    """Apply a rule's locators and count their votes. `known` is the last value, if any."""
    memo: Memo = {}

    def votes(*, confirming: bool, fallback: bool = False) -> list[Vote]:
        return [
            (locator, hit)
            for locator in rule.locators
            if locator.confirming == confirming and locator.fallback == fallback
            if (hit := apply_locator(locator, scope, target, memo))
        ]

    own = votes(confirming=False)
    # Skip the count only if several locators agree, or the user wrote the only one.
    is_decisive = len(own) > 1 or rule.locators[0].kind == "written"
    if is_decisive and len(own) == len(rule.locators) and (agreed := _agreed(own)):
        return agreed
    if rule.locators[-1].fallback and not any(is_non_positional(locator) for locator, _ in own):
        own = votes(confirming=False, fallback=True) or own
    if _may_have_moved(rule, own, target):
        own = [vote for vote in own if not is_foreign(vote[1], scope, target)]
    is_settled = target.is_text and _is_unanimous(rule, own, known)
    confirmations = (
        [] if is_settled else [vote for vote in votes(confirming=True) if vote[1].state == "value"]
    )
    votes_by_outcome: dict[object, list[Vote]] = defaultdict(list)
    for vote in own:
        if vote[1].state == "value" or is_non_positional(vote[0]) or not _has_non_positional(rule):
            votes_by_outcome[_outcome(vote[1], target)].append(vote)
    if not votes_by_outcome:
        return _without_value(confirmations)
    for vote in confirmations:
        if (stance := _outcome(vote[1], target)) in votes_by_outcome:
            votes_by_outcome[stance].append(vote)
    winners, *others = sorted(votes_by_outcome.values(), key=_support, reverse=True)
    if target.field.many:
        # Prefer the user's selector, since learned locators often find only part of a list.
        winners = next((c for c in others if c[0][0].kind == "written" and c[0][1].value), winners)
    hit = winners[0][1]
    if others and winners is not others[0] and _is_dispute(winners, others[0], target):
        rival = others[0][0][1].text
        return FieldResult("doubt", note=f"its locators disagree ({hit.text!r} or {rival!r})")
    if hit.state != "value":
        return _unusable(winners[0], scope, target)
    is_price = target.is_money and not target.field.many
    if is_price and (sale := _sale_beside(hit, confirmations, scope, target)):
        winners = [(locator, sale) for locator, _ in winners if not locator.confirming]
    result = _winning_result(rule, winners, confirmations, target)
    return _objection(rule, winners, confirmations, target, known) or result


def _agreed(votes: list[Vote]) -> FieldResult | None:
    """Return the result if every locator reads the same value, which is the usual case."""
    hit = votes[0][1]
    for _, other in votes:
        if other.state != "value" or other.value != hit.value or other.ambiguous or other.reason:
            return None
    kinds, note = _explained(tuple([locator for locator, _ in votes]))
    return FieldResult("value", hit.value, hit.currency, hit.text, note, hit.node, 1.0, kinds)


def _sale_beside(
    hit: Hit, confirmations: list[Vote], scope: Scope, target: TargetField
) -> Hit | None:
    """Return a lower price beside the hit, if a confirming locator reads that price too.

    The hit is then taken to be a former price that a style sheet strikes out.
    """
    vouched = {each.value for _, each in confirmations if float(each.value) < float(hit.value)}
    if not vouched or hit.node is None or target.role is not PriceRole.CURRENT:
        return None
    beside = (each for each in scope.amounts.around(hit.node) if each.value in vouched)
    if not (lower := roles.sole_amount(beside, target)):
        return None
    lookalikes = target.profile.lookalikes if target.profile else []
    if roles.amount_signature(lower.element.node, lower.snippet) in lookalikes:
        return None
    return amount_hit(lower, target, scope, f"{hit.text} has a lower price beside it")


def _may_have_moved(rule: FieldRule, own: list[Vote], target: TargetField) -> bool:
    """Return True if a locator fails, disagrees or stands alone, so the place needs checking."""
    if not own or target.field.pinned or not target.profile or target.profile.places is None:
        return False
    is_all = len(own) >= max(2, len(_peers(rule, own)))
    return not is_all or any(hit.value != own[0][1].value for _, hit in own)


def _is_unanimous(rule: FieldRule, own: list[Vote], known: Any) -> bool:
    """Return True if all the field's own locators read the known value."""
    is_all = len(own) == sum(not locator.confirming for locator in rule.locators)
    return is_all and known is not None and all(hit.value == known for _, hit in own)


def is_non_positional(locator: Locator) -> bool:
    """Return True if a locator identifies its element, and does not merely count its way there."""
    return locator.unique and locator.kind != "position"


def _has_non_positional(rule: FieldRule) -> bool:
    return any(is_non_positional(locator) and not locator.confirming for locator in rule.locators)


def _outcome(hit: Hit, target: TargetField) -> object:
    return (hit.state, target.key(hit.value))


def _is_newly_ambiguous(vote: Vote) -> bool:
    """Return True if a locator that was unique now matches several values."""
    return vote[0].unique and vote[1].ambiguous


def _support(votes: list[Vote]) -> float:
    """Sum the votes' weights. Further locators of one kind count for less."""
    shares = weights("vote")
    by_kind: dict[tuple[str, bool], list[float]] = defaultdict(list)
    for locator, hit in votes:
        weight = locator.weight * (
            shares["ambiguous"] if _is_newly_ambiguous((locator, hit)) else 1
        )
        weight *= shares["confirming"] if locator.confirming else 1
        by_kind[locator.kind, locator.confirming].append(weight)
    return sum(max(w) + shares["same_kind"] * (sum(w) - max(w)) for w in by_kind.values())


def _is_dispute(winners: list[Vote], rivals: list[Vote], target: TargetField) -> bool:
    if _support(winners) >= weights("vote")["lead"] * _support(rivals):
        return False
    if any(is_non_positional(loc) for loc, _ in winners) and not any(
        is_non_positional(loc) for loc, _ in rivals
    ):
        return False
    ours, theirs = winners[0][1].value, rivals[0][1].value
    if isinstance(ours, list) and isinstance(theirs, list):
        return set(ours).isdisjoint(theirs)
    if target.is_text and ours and theirs:
        # It is no dispute if one text contains the other, as with a nested element.
        return letters_and_digits(ours) not in letters_and_digits(theirs) and letters_and_digits(
            theirs
        ) not in letters_and_digits(ours)
    return True


def _without_value(confirmations: list[Vote]) -> FieldResult:
    for locator, hit in confirmations:
        if locator.kind in UNSEEN_KINDS:
            return FieldResult("doubt", note=f"only the page's metadata has it ({hit.text!r})")
    return FieldResult("absent", note=NO_MATCH)


def _unusable(vote: Vote, scope: Scope, target: TargetField) -> FieldResult:
    locator, hit = vote
    is_sold_out = target.is_numeric and read_stock(hit.text, scope.document.locale) is False
    if hit.state in ("blank", "other") or is_sold_out:
        return FieldResult("absent", note=BLANK, share=1.0)
    if target.is_numeric and locator.kind == "position" and not any(map(str.isdigit, hit.text)):
        return FieldResult("absent", note=NO_MATCH)
    if hit.state == "invalid":
        return FieldResult("invalid", text=hit.text, note=hit.reason)
    return FieldResult("doubt", note=f"{hit.text!r} {hit.reason}")


def _winning_result(
    rule: FieldRule, winners: list[Vote], confirmations: list[Vote], target: TargetField
) -> FieldResult:
    hit = winners[0][1]
    kinds, agreed = _explained(tuple(locator for locator, _ in winners))
    notes = [agreed, hit.reason]
    notes += [
        f"overruled {locator.kind}, which says {other.text[:60]}"
        for locator, other in _dissent(confirmations, hit, target)
    ]
    agreeing = sum(locator.weight for locator, _ in winners if not locator.confirming)
    share = min(1.0, agreeing / sum(locator.weight for locator in _peers(rule, winners)))
    currency = hit.currency or next((b.currency for _, b in winners if b.currency), None)
    note = "; ".join(filter(None, notes))
    return FieldResult(
        "value",
        hit.value,
        currency,
        hit.text,
        note,
        hit.node,
        share,
        kinds,
        any(map(_is_newly_ambiguous, winners)),
    )


@lru_cache(maxsize=1024)
def _explained(locators: tuple[Locator, ...]) -> tuple[tuple[str, ...], str]:
    """Return the locators' kinds, and a note such as "found by its locators (class +1.5)"."""
    counted: dict[str, float] = {}
    for locator in locators:
        share = weights("vote")["confirming"] if locator.confirming else 1
        counted.setdefault(locator.kind, locator.weight * share)
    shares = ", ".join(f"{kind} {weight:+.1f}" for kind, weight in counted.items())
    return tuple(counted), f"found by its locators ({shares})"


def _peers(rule: FieldRule, winners: list[Vote]) -> list[Locator]:
    """Return the locators that should have agreed."""
    variant = winners[0][0].variant
    return [loc for loc in rule.locators if loc.variant == variant and not loc.confirming]


def _dissent(confirmations: list[Vote], hit: Hit, target: TargetField) -> list[Vote]:
    key = target.key(hit.value)
    return [v for v in confirmations if v[0].kind in UNSEEN_KINDS and target.key(v[1].value) != key]


def _objection(
    rule: FieldRule, winners: list[Vote], confirmations: list[Vote], target: TargetField, known: Any
) -> FieldResult | None:
    """Return a result that overrules an unconfirmed value, if it is not to be trusted."""
    hit = winners[0][1]
    if rule.profile is None or any(locator.confirming for locator, _ in winners):
        return None
    is_ambiguous = all(vote[1].ambiguous for vote in winners) and any(
        map(_is_newly_ambiguous, winners)
    )
    if target.is_numeric and is_ambiguous:
        return FieldResult("invalid", text=hit.text, note="is one of several amounts that match")
    if target.key(known) == target.key(hit.value):
        return None
    firm = list(filter(is_non_positional, _peers(rule, winners)))
    standing = sum(is_non_positional(locator) for locator, _ in winners)
    if firm and not (standing or target.field.datatype.is_flag or hit.reason):
        # Only position points here. When a value is removed, the next element takes its position.
        if target.is_numeric:
            return FieldResult("doubt", note=f"only its position points to {hit.text!r}")
        return FieldResult("absent", note=NO_MATCH)
    dissent = _dissent(confirmations, hit, target)
    is_shaky = not firm or (standing < len(firm) and not target.is_text)
    if dissent and is_shaky and not (target.field.many or hit.reason):
        said = dissent[0][1].text
        return FieldResult("doubt", note=f"it reads {hit.text!r}, and the metadata says {said!r}")
    return None
