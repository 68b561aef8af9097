"""Decide one field of one record, by a weighted vote of the field's locators.

If a label and a class read "24.90" and a position reads "4.99", the result is "24.90". If the sides
are too close, the result is a doubt, and the field is not extracted.

A rule has three sorts of locator. Its own locators decide. Fallbacks replace them where they find
nothing. Confirming ones read a copy of the value, as in JSON-LD: they add weight to a value that an
own locator found, and can never supply one.

A locator `identifies` its element if it matched only that one when it was learned, and does not
merely count positions. A field may have several forms in one layout, as a price has in a sale, and
the locators of one form share a `variant`. A "written" locator is the user's own selector.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.values import read_stock
from extraction_pipeline.extraction.ranking import weights
from extraction_pipeline.extraction.selectors.reading import hits, roles
from extraction_pipeline.extraction.selectors.reading.hits import Hit
from extraction_pipeline.extraction.selectors.reading.scopes import Scope
from extraction_pipeline.extraction.selectors.stored import FieldRule, Locator
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page import PriceRole

NO_MATCH = "its locators match nothing"
BLANK = "its element is empty"


@dataclass(slots=True)
class FieldResult:
    """Hold the outcome of the vote on one field of one record."""

    state: Literal["value", "absent", "invalid", "doubt"]
    value: Any = None
    currency: str | None = None
    text: str = ""
    note: str = ""  # which locators agreed, or why there is no value
    node: LexborNode | None = None
    share: float = 0.0  # the share of the weight of its own locators that agreed
    kinds: tuple[str, ...] = ()  # of the locators that agreed
    is_one_of_several: bool = False  # a locator that should match one place has several values
    is_certain: bool = False  # it is absent for a known reason, so healing need not search for it


class Vote(NamedTuple):
    """Hold a locator and what it read."""

    locator: Locator
    hit: Hit

    @property
    def is_newly_ambiguous(self) -> bool:
        """Return True if a locator that matched one place when learned now has several values."""
        return self.locator.unique and self.hit.ambiguous


def vote_on_field(
    rule: FieldRule, scope: Scope, target: TargetField, known: Any = None
) -> FieldResult:
    """Apply a rule's locators and count their votes. `known` is the last stored value, if any."""
    return _Poll(rule, scope, target, known).result()


class _Poll:
    """Collect and count the votes on one field of one record."""

    def __init__(self, rule: FieldRule, scope: Scope, target: TargetField, known: Any) -> None:
        self.rule, self.scope, self.target, self.known = rule, scope, target, known
        self.memo: hits.Memo = {}
        self.confirmations: list[Vote] = []

    def result(self) -> FieldResult:
        locators = self.rule.locators
        own = self._collect()
        if result := self._unanimous_result(own):
            return result
        # Fallbacks come last in a rule. They vote if nothing but a position, at best, has matched.
        if locators[-1].fallback and not _any_identifies(own):
            own = self._collect(fallback=True) or own
        if self._may_have_moved(own):
            # Drop what was found in a part of the page where the field does not belong.
            own = [vote for vote in own if not hits.is_foreign(vote.hit, self.scope, self.target)]
        if not self._is_unchanged_text(own):
            confirming = self._collect(confirming=True)
            self.confirmations = [vote for vote in confirming if vote.hit.state == "value"]
        if not (sides := self._sides(own)):
            if metadata := [hit for locator, hit in self.confirmations if locator.is_metadata]:
                note = f"only the page's metadata has it ({metadata[0].text!r})"
                return FieldResult("doubt", note=note)
            return FieldResult("absent", note=NO_MATCH)
        # A side is a list of votes that read the same thing, so its first vote speaks for it.
        winners, *others = sides
        if self.target.field.many:
            # Prefer the user's selector, since learned locators often find only part of a list.
            written = (side for side in others if side[0].locator.kind == "written")
            winners = next((side for side in written if side[0].hit.value), winners)
        # If the user's selector was the runner-up and has just been preferred, it has no rival.
        if others and winners is not others[0] and self._is_dispute(winners, others[0]):
            texts = f"{winners[0].hit.text!r} or {others[0][0].hit.text!r}"
            return FieldResult("doubt", note=f"its locators disagree ({texts})")
        if winners[0].hit.state != "value":
            return self._result_without_value(winners[0])
        if sale := self._sale_beside(winners[0].hit):
            winners = [Vote(locator, sale) for locator, _ in winners if not locator.confirming]
        return self._objection(winners) or self._winning_result(winners)

    def _collect(self, *, confirming: bool = False, fallback: bool = False) -> list[Vote]:
        return [
            Vote(locator, hit)
            for locator in self.rule.locators
            if locator.confirming == confirming and locator.fallback == fallback
            if (hit := hits.apply_locator(locator, self.scope, self.target, self.memo))
        ]

    def _unanimous_result(self, votes: list[Vote]) -> FieldResult | None:
        """Return the result if every locator reads the same value, which is the usual case."""
        locators = self.rule.locators
        # A learned locator that stands alone has nothing to agree with, and gets the full checks.
        if len(votes) < len(locators) or (len(votes) == 1 and locators[0].kind != "written"):
            return None
        hit = votes[0].hit
        for _, other in votes:
            if (
                other.state != "value"
                or other.value != hit.value
                or other.ambiguous
                or other.reason  # it was chosen by its role, in place of the matched amount
            ):
                return None
        kinds, note = _describe(tuple(locators))
        return FieldResult("value", hit.value, hit.currency, hit.text, note, hit.node, 1.0, kinds)

    def _may_have_moved(self, own: list[Vote]) -> bool:
        """Return True if a locator fails, disagrees or stands alone, so the place is checked."""
        # A pinned selector is used as written, and `places` is None if the field's usual parts of
        # the page were never stored.
        if not own or self.target.field.pinned or self.target.usual.places is None:
            return False
        is_few = len(own) < max(2, len(self._peers(own)))
        return is_few or any(hit.value != own[0].hit.value for _, hit in own)

    def _is_unchanged_text(self, own: list[Vote]) -> bool:
        """Return True if all own locators read the known text, which then needs no confirming."""
        if not self.target.is_text or self.known is None:
            return False
        return len(own) == len(self.rule.own) and all(hit.value == self.known for _, hit in own)

    def _sides(self, own: list[Vote]) -> list[list[Vote]]:
        """Group the votes by what they read, the group with the most support first."""
        sides: dict[object, list[Vote]] = defaultdict(list)
        # A position that holds no value says nothing, if the rule has better locators.
        has_better = any(locator.identifies for locator in self.rule.own)
        for vote in own:
            if vote.hit.state == "value" or vote.locator.identifies or not has_better:
                sides[vote.hit.state, self.target.key(vote.hit.value)].append(vote)
        for vote in self.confirmations:
            if side := sides.get(("value", self.target.key(vote.hit.value))):
                side.append(vote)
        groups = list(sides.values())
        return sorted(groups, key=_support, reverse=True) if len(groups) > 1 else groups

    def _is_dispute(self, winners: list[Vote], rivals: list[Vote]) -> bool:
        """Return True if the runner-up is close behind, and its value is really another."""
        if _support(winners) >= weights("vote")["lead"] * _support(rivals):
            return False
        if _any_identifies(winners) and not _any_identifies(rivals):
            return False
        ours, theirs = winners[0].hit.value, rivals[0].hit.value
        if isinstance(ours, list) and isinstance(theirs, list):
            return set(ours).isdisjoint(theirs)
        return not self.target.overlaps(ours, theirs)

    def _result_without_value(self, vote: Vote) -> FieldResult:
        """Decide whether a place that gave no value means that the field is absent."""
        locator, hit = vote
        is_numeric = self.target.is_numeric
        is_sold_out = is_numeric and read_stock(hit.text, self.scope.page.locale) is False
        # "other" means that the field wants a price that may be absent, such as a former one, and
        # the element has an amount of another role.
        if hit.state in ("blank", "other") or is_sold_out:
            return FieldResult("absent", note=BLANK, share=1.0)
        if is_numeric and locator.kind == "position" and not any(map(str.isdigit, hit.text)):
            return FieldResult("absent", note=NO_MATCH)
        if hit.state == "invalid":
            return FieldResult("invalid", text=hit.text, note=hit.reason)
        return FieldResult("doubt", note=f"{hit.text!r} {hit.reason}")

    def _sale_beside(self, hit: Hit) -> Hit | None:
        """Return a lower price beside the hit, if a confirming locator reads that price too.

        The hit is then taken to be a former price that a style sheet strikes out.
        """
        scope, target = self.scope, self.target
        if not target.is_money or target.field.many or target.role is not PriceRole.CURRENT:
            return None
        confirmed = (vote.hit.value for vote in self.confirmations)
        lower = {value for value in confirmed if float(value) < float(hit.value)}
        if not lower or hit.node is None:
            return None
        beside = (each for each in scope.amounts.around(hit.node) if each.value in lower)
        sale = roles.sole_amount(beside, target)
        if not sale or roles.is_lookalike(sale.element.node, sale.snippet, target):
            return None
        return hits.amount_hit(sale, target, scope, f"{hit.text} has a lower price beside it")

    def _objection(self, winners: list[Vote]) -> FieldResult | None:
        """Return a result that overrules an unconfirmed value, if it is not to be trusted."""
        hit, target = winners[0].hit, self.target
        if self.rule.profile is None or any(locator.confirming for locator, _ in winners):
            return None
        all_ambiguous = all(vote.hit.ambiguous for vote in winners)
        if target.is_numeric and all_ambiguous and any(v.is_newly_ambiguous for v in winners):
            return FieldResult(
                "invalid", text=hit.text, note="is one of several amounts that match"
            )
        # A `reason` means that the value was already chosen by its role.
        if hit.reason or target.key(self.known) == target.key(hit.value):
            return None
        # Count the identifying locators that should have found the value, and those that did. A yes
        # or no (`is_flag`) is accepted from its position alone.
        expected = sum(locator.identifies for locator in self._peers(winners))
        agreeing = sum(locator.identifies for locator, _ in winners)
        if expected and not agreeing and not target.datatype.is_flag:
            # Only position points here. When a value is removed, the next element moves up.
            if target.is_numeric:
                return FieldResult("doubt", note=f"only its position points to {hit.text!r}")
            return FieldResult("absent", note=NO_MATCH)
        # Metadata that disagrees casts doubt on a single value if no locator identifies it or,
        # unless it is a text, if any identifying locator missed it.
        is_weak = not expected or (agreeing < expected and not target.is_text)
        if is_weak and not target.field.many and (dissent := self._dissent(hit)):
            note = f"it reads {hit.text!r}, and the metadata says {dissent[0].hit.text!r}"
            return FieldResult("doubt", note=note)
        return None

    def _winning_result(self, winners: list[Vote]) -> FieldResult:
        hit = winners[0].hit
        kinds, agreed = _describe(tuple(locator for locator, _ in winners))
        notes = [agreed, hit.reason]
        for locator, other in self._dissent(hit):
            notes.append(f"overruled {locator.kind}, which says {other.text[:60]}")
        note = "; ".join(filter(None, notes))
        agreeing = sum(locator.weight for locator, _ in winners if not locator.confirming)
        share = min(1.0, agreeing / sum(locator.weight for locator in self._peers(winners)))
        currency = next((each.currency for _, each in winners if each.currency), None)
        result = FieldResult("value", hit.value, currency, hit.text, note, hit.node, share, kinds)
        result.is_one_of_several = any(vote.is_newly_ambiguous for vote in winners)
        return result

    def _peers(self, votes: list[Vote]) -> list[Locator]:
        """Return the locators that should agree with some votes: those of the same variant."""
        return [each for each in self.rule.own if each.variant == votes[0].locator.variant]

    def _dissent(self, hit: Hit) -> list[Vote]:
        """Return the votes of the metadata that has another value than a hit."""
        key = self.target.key
        metadata = (vote for vote in self.confirmations if vote.locator.is_metadata)
        return [vote for vote in metadata if key(vote.hit.value) != key(hit.value)]


def _any_identifies(votes: list[Vote]) -> bool:
    return any(locator.identifies for locator, _ in votes)


def _support(votes: list[Vote]) -> float:
    """Sum the votes' weights. Further locators of one kind count for less."""
    shares = weights("vote")
    by_kind: dict[tuple[str, bool], list[float]] = defaultdict(list)
    for vote in votes:
        weight = vote.locator.weight * (shares["ambiguous"] if vote.is_newly_ambiguous else 1)
        weight *= shares["confirming"] if vote.locator.confirming else 1
        by_kind[vote.locator.kind, vote.locator.confirming].append(weight)
    return sum(
        max(each) + shares["same_kind"] * (sum(each) - max(each)) for each in by_kind.values()
    )


@lru_cache(maxsize=1024)
def _describe(locators: tuple[Locator, ...]) -> tuple[tuple[str, ...], str]:
    """Return the locators' kinds, and a note such as "found by its locators (class +1.5)"."""
    counted: dict[str, float] = {}
    for locator in locators:
        share = weights("vote")["confirming"] if locator.confirming else 1
        counted.setdefault(locator.kind, locator.weight * share)
    shares = ", ".join(f"{kind} {weight:+.1f}" for kind, weight in counted.items())
    return tuple(counted), f"found by its locators ({shares})"
