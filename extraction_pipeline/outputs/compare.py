"""Suggest offers that may be the same product, for `compare --suggest` and the report.

The offers that `compare` has not matched are paired by a shared code or by similar names, such as
"Steel Kettle 1.7 l" and "Kettle, steel, 1.7 l". The user confirms a pair by copying it into
compare.yaml.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import count
from typing import NamedTuple

import yaml

from extraction_pipeline.common.values import fold
from extraction_pipeline.history.comparison.offers import Offer
from extraction_pipeline.history.comparison.products import Match, group_by

LEAST_LIKENESS = 0.6  # the share of two names' words that they must have in common
# To keep the work linear, look up only a name's LOOKED_UP rarest words, skip those that more than
# MAX_NAMESAKES offers have, and score only the SHORTLIST offers with the most hits.
LOOKED_UP, MAX_NAMESAKES, SHORTLIST = 4, 100, 10


class Suggestion(NamedTuple):
    """Hold two offers that may be the same product, and the reason."""

    offer: Offer
    other: Offer
    why: str


def suggest_matches(matches: Sequence[Match], sources: Collection[str] = ()) -> list[Suggestion]:
    """Return likely pairs, the likeliest first.

    Each of `matches` is one product, with the offers that are already known to be of it. A pair
    would join two products. It is skipped if either already has an offer in the other offer's
    shop, or if compare.yaml names both, which declares them to be different.
    """
    product_of = {
        offer: match
        for match in matches
        for offer in match.offers
        if not sources or offer.source in sources
    }
    found = []
    # The shops in which each product has an offer already, or a suggested one.
    used = {(match, offer.shop) for match in matches for offer in match.offers}
    for _, offer, other, why in sorted(_candidates(list(product_of)), key=lambda each: -each[0]):
        places = {(product_of[offer], other.shop), (product_of[other], offer.shop)}
        are_both_named = product_of[offer].declared_name and product_of[other].declared_name
        if not (places & used or are_both_named):
            used |= {(product_of[offer], each.shop) for each in product_of[other].offers}
            used |= {(product_of[other], each.shop) for each in product_of[offer].offers}
            found.append(Suggestion(offer, other, why))
    return found


def _candidates(offers: list[Offer]) -> Iterator[tuple[float, Offer, Offer, str]]:
    """Yield scored pairs of offers from different shops that share a code or have similar names."""
    words = {offer: set(re.findall(r"[^\W\d_]+|\d+", fold(offer.name))) for offer in offers}
    index: defaultdict[object, list[Offer]] = defaultdict(list)
    for offer in offers:
        for term in filter(None, (*words[offer], offer.gtin, offer.part_number)):
            index[term].append(offer)
    for offer in offers:
        shared = [word for word in words[offer] if len(index[word]) > 1]
        rarest = sorted(shared, key=lambda word: (len(index[word]), word))[:LOOKED_UP]
        hits = Counter(
            other
            for term in filter(None, (offer.gtin, offer.part_number, *rarest))
            if len(index[term]) <= MAX_NAMESAKES
            for other in index[term]
            if other.shop > offer.shop  # another shop, and each pair only once
        )
        for other, _ in hits.most_common(SHORTLIST):
            both = words[offer] & words[other]
            sizes = len(words[offer]) + len(words[other])
            likeness = 2 * len(both) / max(sizes, 1)
            # A shared code scores above 1, so it outranks any likeness of names. It does not count
            # if the conditions differ, as with a new item and a used one.
            if code := _shared_code(offer, other):
                if offer.packaging.condition == other.packaging.condition:
                    yield 1 + likeness, offer, other, f"same {code}, but check the pack and size"
            elif likeness >= LEAST_LIKENESS and not _differ(offer, other):
                yield likeness, offer, other, f"names {likeness:.0%} alike"


def _shared_code(offer: Offer, other: Offer) -> str:
    if offer.gtin and other.gtin:
        return "GTIN" if offer.gtin == other.gtin else ""
    return "part number" if offer.part_number and offer.part_number == other.part_number else ""


def _differ(offer: Offer, other: Offer) -> bool:
    """Return True if two offers that share no code have conflicting codes or packaging."""
    has_codes = (offer.gtin and other.gtin) or (offer.part_number and other.part_number)
    return bool(has_codes) or offer.packaging.contradicts(other.packaging)


def as_declarations(suggestions: Sequence[Suggestion], matches: Sequence[Match]) -> str:
    """Write suggestions as a `same` block for compare.yaml, with each offer under one product."""
    declared = {offer: match.declared_name for match in matches for offer in match.offers}
    taken = set(declared.values())
    # For each product's name, the offers to list under it, each with the text of its YAML comment.
    products: dict[str, dict[Offer, str]] = {}
    placed: dict[Offer, str] = {}  # the name that each offer is listed under
    for offer, other, why in suggestions:
        name = placed.get(offer) or placed.get(other) or declared[offer] or declared[other]
        if not name:
            numbered = (f"{offer.name} #{n}" if n > 1 else offer.name for n in count(1))
            name = next(each for each in numbered if each not in taken)
            taken.add(name)
        for each, remark in ((offer, ""), (other, f" ({why})")):
            if each not in placed and not declared[each]:
                placed[each] = name
                products.setdefault(name, {})[each] = f"{each.name}{remark}"
    lines = ["same:"]
    for name, offers in products.items():
        lines.append(f"  {_quoted(name)}:")
        for own in group_by(offers, lambda each: each.source).values():
            keys = ", ".join(_quoted(each.key) for each in own)
            keys = f"[{keys}]" if len(own) > 1 else keys
            remark = "".join(filter(str.isprintable, "; ".join(offers[each] for each in own)))
            lines.append(f"    {_quoted(own[0].source)}: {keys}  # {remark}")
    return "\n".join(lines) + "\n"


def _quoted(text: str) -> str:
    if re.fullmatch(r"\w[\w ./-]*\w", text) and text.lower() != "null":
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf).strip()
