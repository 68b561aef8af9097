"""Group the offers that are for the same product. Doubtful ones stay apart.

Two offers with one GTIN are one `Match`, unless one is a pack of six and the other is not.
`prices.py` calls `match_offers`, and then compares the prices within each match.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Literal, NamedTuple, TypeVar

from extraction_pipeline.history.comparison.offers import Offer
from extraction_pipeline.history.comparison.packaging import Packaging

T = TypeVar("T")
MatchedBy = Literal["declared", "gtin", "mpn"]

# If more than this many kinds of offer (see `_Kind`) share a code, only identical kinds are merged.
MAX_KINDS = 50


@dataclass(eq=False)
class Match:
    """Hold the offers for one product, and how each was matched."""

    offers: list[Offer]
    declared_name: str = ""
    matched_by: dict[Offer, MatchedBy] = field(default_factory=dict)


def are_rivals(offers: Sequence[Offer]) -> bool:
    """Return True if several shops make these offers, or the user has listed them together."""
    # A source that is a list of links can have many shops. `product` is the offer's value in the
    # user's `compare_by` column.
    shops = {(offer.source, offer.shop) for offer in offers}
    return len(shops) > 1 or sum(bool(offer.product) for offer in offers) > 1


class _Kind(NamedTuple):
    """Hold everything that could tell apart offers with the same code."""

    declared_name: str
    gtins: frozenset[str]
    packagings: frozenset[Packaging]
    variants: frozenset[frozenset[str]]


def match_offers(offers: Iterable[Offer], declared: Mapping[Offer, str]) -> list[Match]:
    """Group offers by declared product, then by GTIN, then by part number.

    Every offer is in exactly one match, most of them alone. `declared` maps offers to the product
    names that the user gave.
    """
    matches = []
    for name, group in group_by(offers, declared.get).items():
        if name is None:
            matches += [Match([offer]) for offer in group]
        else:
            matches.append(Match(group, str(name), dict.fromkeys(group, "declared")))
    matches = _joined(matches, "gtin", lambda offer: offer.gtin)
    return _joined(matches, "mpn", lambda offer: offer.part_number)


def group_by(items: Iterable[T], key: Callable[[T], Hashable]) -> dict[Hashable, list[T]]:
    """Group items into lists by key, keeping their order."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _joined(matches: list[Match], by: MatchedBy, code: Callable[[Offer], Hashable]) -> list[Match]:
    """Merge the matches whose offers share a code and do not contradict each other."""
    owner = {offer: match for match in matches for offer in match.offers}
    for shared, offers in group_by(owner, code).items():
        if not shared or len(offers) == 1:
            continue
        # A GTIN identifies one variant, unless a shop uses the same GTIN for several variants.
        variants = {(offer.shop, offer.variant) for offer in offers}
        shops = {offer.shop for offer in offers}
        by_variant = by == "mpn" or len(variants) > len(shops)
        offers_by_match = group_by(offers, owner.get).values()
        for first, *others in _mergeable_groups(offers_by_match, owner, by_variant):
            whole = owner[first]
            for part in (owner[offer] for offer in others):
                whole.offers += part.offers
                whole.matched_by |= part.matched_by
                whole.declared_name = whole.declared_name or part.declared_name
                owner |= dict.fromkeys(part.offers, whole)
            if are_rivals(whole.offers):
                for offer in whole.offers:
                    whole.matched_by.setdefault(offer, by)
    return list(dict.fromkeys(owner.values()))


def _mergeable_groups(
    parts: Iterable[list[Offer]], owner: Mapping[Offer, Match], by_variant: bool
) -> Iterator[list[Offer]]:
    """Yield the groups of matches to merge, with one offer standing for each match.

    Each of `parts` has those offers of one match that have the shared code. `owner` gives each
    offer's match. With `by_variant`, offers must also agree in their variant and colour.
    """

    def kind(part: list[Offer]) -> _Kind:
        match = owner[part[0]]
        # The user may have put different packs into one product, so only those of its offers that
        # have this code must fit.
        packagings = (offer.packaging for offer in (part if match.declared_name else match.offers))
        return _Kind(
            match.declared_name,
            frozenset(offer.gtin for offer in match.offers) - {""},
            frozenset(each._replace(variant=frozenset()) for each in packagings),
            frozenset(offer.packaging.variant for offer in part if by_variant),
        )

    kinds = {
        kind(group[0]): [part[0] for part in group] for group in group_by(parts, kind).values()
    }
    if len(kinds) > MAX_KINDS:
        yield from kinds.values()
        return
    for group in _connected(list(kinds)):
        # If A fits both B and C, but B and C conflict, A is ambiguous. Merge only if all pairs fit.
        if all(_are_compatible(*pair) for pair in combinations(group, 2)):
            yield [offer for each in group for offer in kinds[each]]
        else:
            # Fall back to the kinds with just the same packaging and variant.
            for alike in group_by(group, lambda each: (each.packagings, each.variants)).values():
                if all(_are_compatible(*pair) for pair in combinations(alike, 2)):
                    yield [offer for each in alike for offer in kinds[each]]
                else:
                    yield from (kinds[each] for each in alike)


def _connected(kinds: Sequence[_Kind]) -> list[list[_Kind]]:
    """Group the kinds that fit each other, directly or through other kinds."""
    groups: list[list[_Kind]] = []
    for kind in kinds:
        near = [group for group in groups if any(_are_compatible(kind, other) for other in group)]
        groups = [group for group in groups if group not in near]
        groups.append([*(other for group in near for other in group), kind])
    return groups


def _are_compatible(one: _Kind, other: _Kind) -> bool:
    """Return True if nothing shows that the two are different products."""
    # Each declared name has one match, so two kinds that both have a name are different products.
    if one.declared_name and other.declared_name:
        return False
    if one.gtins and other.gtins and not one.gtins & other.gtins:
        return False
    if one.variants and not one.variants & other.variants:
        return False
    return not any(
        ours.contradicts(theirs) for ours in one.packagings for theirs in other.packagings
    )
