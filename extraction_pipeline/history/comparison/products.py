"""Group the offers that are for the same product, and mark the cheapest."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from itertools import combinations
from typing import Literal, NamedTuple, TypeVar

from msgspec import Struct

from extraction_pipeline.common.values import clean_url, fold
from extraction_pipeline.errors import SourceError
from extraction_pipeline.history.comparison.offers import Offer, Packaging, own_code
from extraction_pipeline.sources.comparison_file import ComparisonFile, ComparisonOptions, Keys
from extraction_pipeline.sources.yaml_file import suggestion

# Group the offers that are for the same product. Doubtful ones stay apart.
# --------------------------------------------------------------------------------------------------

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
        by_variant = by == "mpn" or len(variants) > len({offer.shop for offer in offers})
        for first, *others in _mergeable_groups(
            group_by(offers, owner.get).values(), owner, by_variant
        ):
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
    """Yield the groups of matches to merge, with one offer standing for each match."""

    def kind(part: list[Offer]) -> _Kind:
        match = owner[part[0]]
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
    if one.declared_name and other.declared_name:
        return False
    if one.gtins and other.gtins and not one.gtins & other.gtins:
        return False
    if one.variants and not one.variants & other.variants:
        return False
    return not any(
        ours.contradicts(theirs) for ours in one.packagings for theirs in other.packagings
    )


# Find the records that compare.yaml names, and those that have a code of the user's own.
# --------------------------------------------------------------------------------------------------

MAX_SUGGESTED = 5  # warnings that suggest a key, since each suggestion scans all keys


def named_sources(file: ComparisonFile) -> set[str]:
    """Return the sources that compare.yaml mentions."""
    return {*file.options.ignore, *(name for keys in file.options.same.values() for name in keys)}


class DeclaredMatches:
    """Resolve the user's own matches to offers: `names` maps each to its product.

    `ignored` has the offers under `ignore` in compare.yaml. An entry that names no record only adds
    to `warnings`, since shops drop products.
    """

    def __init__(
        self, file: ComparisonFile, offers: Sequence[Offer], known: Collection[str]
    ) -> None:
        """Look up the file's entries.

        `offers` must include all offers of the sources that the file names. `known` lists every
        source.
        """
        self._file, self._offers = file, offers
        self._known = {*known, *(offer.source for offer in offers)}
        self._named = named_sources(file)
        self.warnings: list[str] = []
        self.ignored = set(self._find(file.options.ignore, "ignore"))
        self.names: dict[Offer, str] = {}
        for name, keys in file.options.same.items():
            for offer in self._find(keys, "same", name):
                if (other := self.names.setdefault(offer, name)) != name:
                    raise SourceError(
                        f"{file.where('same', name, offer.source)}: `{offer.key}` is under both "
                        f"`{other}` and `{name}`. Keep one, or join the two."
                    )
        # Codes that differ only in case are one, under the first spelling.
        spellings = {own_code(name): name for name in file.options.same}
        for offer in offers:
            if offer.product and offer not in self.names:
                self.names[offer] = spellings.setdefault(own_code(offer.product), offer.product)

    def _find(self, keys: Keys, *place: str) -> Iterator[Offer]:
        """Yield the offer that each entry names, and warn if it names none or several."""
        for source, typed_keys in keys.items():
            for number, typed in enumerate(typed_keys):
                index = self._index.get(source, {})
                found = index.get(typed) or index.get(fold(typed)) or index.get(clean_url(typed))
                if found and len(found) == 1:
                    yield found[0]
                else:
                    where = self._file.where(*place, source, number)
                    self.warnings.append(f"{where}: {self._fault(source, typed, found or [])}")

    def _fault(self, source: str, typed: str, found: list[Offer]) -> str:
        """Explain why an entry names no single record, and how to correct it."""
        if source not in self._known:
            mend = suggestion(source, sorted(self._known)) if self._known else "Run it first."
            return f"`{source}` is not a source with prices. {mend}"
        if found:
            return f"`{typed}` is several records of {source}. Give one key, as `{found[0].key}`."
        keys = (offer.key for offer in self._offers if offer.source == source)
        is_early = len(self.warnings) < MAX_SUGGESTED
        close = difflib.get_close_matches(typed, keys, n=1, cutoff=0.8) if is_early else []
        mend = f"Did you mean `{close[0]}`?" if close else "Give its key or its address."
        return f"{source} has no record `{typed}` now. {mend}"

    @cached_property
    def _index(self) -> dict[str, dict[str, list[Offer]]]:
        """Index the offers of each named source by key and by address."""
        index: dict[str, dict[str, list[Offer]]] = {}
        named = [offer for offer in self._offers if offer.source in self._named]
        for offer in named:
            own = index.setdefault(offer.source, {})
            for alias in {fold(offer.key), offer.url, offer.page}:
                own.setdefault(alias, []).append(offer)
        for offer in named:
            index[offer.source][offer.key] = [offer]
        return index


# Compare the offers for each product, and mark the cheapest.
# --------------------------------------------------------------------------------------------------

SOLD_OUT, NO_PRICE = "sold out", "no price"


class ComparedOffer(Struct):
    """Hold one row of the comparison: an offer, its product and how its price compares."""

    product: str  # the declared name, the GTIN, or the brand and part number
    source: str
    key: str
    price: Decimal | None
    currency: str | None
    cheapest: bool
    matched_by: MatchedBy
    name: str
    url: str
    in_stock: bool | None
    compared_price: Decimal | None  # None if it cannot be set against the others
    compared_currency: str | None
    note: str  # why it cannot be the cheapest
    shop: str
    last_seen_at: datetime | None  # when its price was last read
    is_current: bool  # False if that price may be out of date

    @property
    def can_be_bought(self) -> bool:
        """Return True if the offer is current, has a price and is not sold out."""
        return self.is_current and self.note not in (SOLD_OUT, NO_PRICE)


class Comparison(NamedTuple):
    """Hold the result of comparing offers."""

    offers: list[ComparedOffer]  # by product, the cheapest first
    warnings: list[str]  # on entries of compare.yaml that name no record
    matches: list[Match]  # of all the offers that were given, also those that stand alone


def compare_offers(
    offers: Sequence[Offer],
    file: ComparisonFile,
    sources: Collection[str] = (),
    known: Collection[str] = (),
) -> Comparison:
    """Compare the products that several shops in `sources` sell, or in all sources.

    All offers are matched first, because an offer of another source may be what links two.
    `known` has the names of all sources with prices, to check those in compare.yaml against.
    """
    declared = DeclaredMatches(file, offers, known)
    matches = match_offers(
        (each for each in offers if each not in declared.ignored), declared.names
    )
    rows: list[ComparedOffer] = []
    taken: Counter[str] = Counter()
    shared = [match for match in matches if len(match.offers) > 1 and are_rivals(match.offers)]
    for match in sorted(shared, key=lambda each: (not each.declared_name, _sorting_name(each))):
        product = _product_name(match)
        taken[product] += 1
        product += f" #{taken[product]}" if taken[product] > 1 else ""
        chosen = [offer for offer in match.offers if not sources or offer.source in sources]
        if are_rivals(chosen):
            rows += sorted(_rows(product, match, chosen, file.options), key=_rank)
    return Comparison(rows, declared.warnings, matches)


def _sorting_name(match: Match) -> tuple[str, str, str]:
    first = min(match.offers, key=lambda offer: (offer.source, offer.key))
    return (match.declared_name or first.name).casefold(), first.source, first.key


def _product_name(match: Match) -> str:
    """Name a product by its declared name, its GTIN, or its brand and part number."""
    if match.declared_name:
        return match.declared_name
    offers = sorted(match.offers, key=lambda offer: (offer.source, offer.key))
    if gtin := next((offer.gtin for offer in offers if offer.gtin), ""):
        code = gtin.removeprefix("0")
    else:
        code = f"{offers[0].text('brand')} {offers[0].text('mpn')}"
    remarks = offers[0].packaging.remarks
    return f"{code} ({', '.join(remarks)})" if remarks else code


def _rows(
    product: str, match: Match, offers: list[Offer], options: ComparisonOptions
) -> Iterator[ComparedOffer]:
    """Yield a row for each offer of one product, priced in a common currency."""
    currency, rates = _rates(offers, options)
    amounts = {
        offer: offer.price * rates[offer.currency]
        for offer in offers
        if offer.price is not None and offer.price > 0 and offer.currency in rates
    }
    notes = {offer: _why_not_cheapest(offer, offer in amounts) for offer in offers}
    lowest = min((amount for offer, amount in amounts.items() if not notes[offer]), default=None)
    for offer in offers:
        amount = amounts.get(offer)
        yield ComparedOffer(
            product,
            offer.source,
            offer.key,
            offer.price,
            offer.currency,
            cheapest=not notes[offer] and amount == lowest,
            matched_by=match.matched_by[offer],
            name=offer.name,
            url=offer.url,
            in_stock=offer.in_stock,
            compared_price=amount,
            compared_currency=None if amount is None else currency,
            note=notes[offer],
            shop=offer.shop,
            last_seen_at=offer.last_seen_at,
            is_current=not offer.doubt,
        )


def _rates(
    offers: list[Offer], options: ComparisonOptions
) -> tuple[str | None, dict[str | None, Decimal]]:
    """Return the currency to compare in, and the rate to it of each comparable currency."""
    priced = [offer for offer in offers if offer.price is not None]
    current = [offer for offer in priced if not offer.doubt]
    uses = {(offer.shop, offer.currency) for offer in current or priced}
    counts = Counter(currency for _, currency in uses)
    known: dict[str | None, Decimal] = dict(options.rates.items())
    if options.currency and len(counts) > 1 and counts.keys() & {options.currency, *known}:
        return options.currency, known | {options.currency: Decimal(1)}
    # Without rates, compare in the currency that most shops use. A tie gives no comparison.
    leaders = [currency for currency, count in counts.items() if count == max(counts.values())]
    return (leaders[0], {leaders[0]: Decimal(1)}) if len(leaders) == 1 else (None, {})


def _why_not_cheapest(offer: Offer, is_comparable: bool) -> str:
    """Return why an offer cannot be the cheapest, or an empty string."""
    if offer.doubt and offer.price is not None:
        return offer.doubt
    if offer.in_stock is False:
        return SOLD_OUT
    if offer.price is None or offer.price <= 0:
        return NO_PRICE
    if is_comparable:
        return ""
    return f"no rate for {offer.currency}" if offer.currency else "no currency"


def _rank(row: ComparedOffer) -> tuple[object, ...]:
    return bool(row.note), row.compared_price is None, row.compared_price or 0, row.source, row.key
