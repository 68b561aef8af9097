"""Finding a model's value on the page, in its URL or in the source's context."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from extraction_pipeline.extraction.llm.markup import Span
from extraction_pipeline.extraction.llm.passage import Passage, Spot
from extraction_pipeline.extraction.llm.replies import is_judgement
from extraction_pipeline.page import Page
from extraction_pipeline.records import Evidence, Rejection, Values
from extraction_pipeline.sources import Field, currency_column
from extraction_pipeline.values import clean_url

_ASKS_FOR_OLD = re.compile(
    r"(?<![a-z])(list|old|was|orig\w*|regular|previous|former|before|full|rrp|msrp|compare\w*"
    r"|str[iu]c?k\w*|crossed)(?![a-z])"
)
_NEGATION = re.compile(r"\b(not|never|ignore|instead|after)\b")
# A number with no currency and a word after it counts something else: "19 reviews".
_COUNTED = re.compile(r" ?(?!(each|per|incl?|excl?|plus|only|now|was)\b)[a-z]")
_OTHER_CHARGE = re.compile(r" (delivery|shipping|postage)\b")
_PRICE_PROPERTY = re.compile(r"(price|amount|value)(?<!ratingValue): $", re.IGNORECASE)
_NUMERAL = re.compile(r"[-\d.,'\s]+")
WRITTEN = "; if the model is to write it, declare it `derived: true`, or `Derived[str]` in a class"
_CURRENCY = Field()
_PRICE = Field(type="price")
_MOST_SPOTS = 200  # of one value in one scope; more would say nothing new


class Proof(NamedTuple):
    value: Any  # text takes the page's spelling, so that the model's cannot register as a change
    evidence: Evidence
    currency: str | None = None


class Grounding:
    def __init__(self, page: Page, blocks: Sequence[str]) -> None:
        self._page = page
        self.page = Passage(blocks, page.locale, page.kind)
        self.rejections: list[Rejection] = []

    def reject(self, path: str, value: object, reason: str) -> None:
        self.rejections.append(Rejection(self._page.url, path, str(value)[:200], reason))

    def prove(self, name: str, field: Field, values: Values, scope: Sequence[Span]) -> Proof | None:
        """As much of one field as stands in `scope`. The rest is rejected."""
        return self._field(name, name, field, values, scope)

    def stands(self, name: str, field: Field, value: Any, scope: Sequence[Span]) -> bool:
        """Whether any part of a value stands in `scope`."""
        return any(self._best_spot(*leaf, scope) for leaf in leaves(name, field, value))

    def _field(
        self, path: str, name: str, field: Field, values: Values, scope: Sequence[Span]
    ) -> Proof | None:
        value, currency = values[name], values.get(currency_column(name))
        if not field.many:
            return self._item(path, name, field, value, currency, scope)
        proofs = [
            proof
            for number, item in enumerate(value)
            if (proof := self._item(f"{path}[{number}]", name, field, item, currency, scope))
        ]
        return proofs[0]._replace(value=[proof.value for proof in proofs]) if proofs else None

    def _item(
        self,
        path: str,
        name: str,
        field: Field,
        value: Any,
        currency: str | None,
        scope: Sequence[Span],
    ) -> Proof | None:
        if field.fields:
            return self._object(path, field.fields, value, scope)
        if spot := self._best_spot(name, field, value, scope):
            if not spot.currency and currency and self.page.find(_CURRENCY, currency):
                spot = spot._replace(currency=currency)  # as under "Price (EUR)"
            return Proof(spot.value, Evidence("model", self.page.snippet(spot)), spot.currency)
        if proof := self._off_page(field, value):
            return proof
        self.reject(path, value, self._why_not(name, field, value, scope))
        return None

    def _object(
        self, path: str, fields: dict[str, Field], values: Values, scope: Sequence[Span]
    ) -> Proof | None:
        kept: Values = {}
        evidence = None
        for name, field in fields.items():
            if name not in values:
                continue
            if values[name] is None or is_judgement(field):
                kept.update(columns(name, field, values[name], values.get(currency_column(name))))
            elif proof := self._field(f"{path}.{name}", name, field, values, scope):
                kept.update(columns(name, field, proof.value, proof.currency))
                evidence = evidence or proof.evidence
            elif field.required:
                return None
        if evidence is None and all(map(is_judgement, fields.values())):
            evidence = Evidence("model", note="a judgement")
        return Proof(kept, evidence) if evidence else None

    def _best_spot(self, name: str, field: Field, value: Any, scope: Sequence[Span]) -> Spot | None:
        spots = list(islice(self.page.within(field, value, scope), _MOST_SPOTS))
        if field.type in ("text", "url"):
            return next((spot for spot in spots if spot.value == value), next(iter(spots), None))
        if not _asks_for_old(name, field) and any(map(self.page.is_struck, spots)):
            # What a buyer sees wins over schema.org data that still has the old price.
            spots = [s for s in spots if not self.page.is_struck(s) and not self.page.is_fact(s)]
        if field.datatype.is_money:
            spots = [spot for spot in spots if self._is_price(spot, f"{name} {field.description}")]
        return min(
            spots, key=lambda spot: (not spot.currency, self.page.is_fact(spot)), default=None
        )

    def _is_price(self, spot: Spot, asked: str) -> bool:
        before, after = self.page.around(spot, 20)
        if _OTHER_CHARGE.match(after):
            return bool(re.search("deliver|ship|post", asked, re.IGNORECASE))
        if self.page.is_fact(spot):
            return bool(_PRICE_PROPERTY.search(before))
        if not self.page.text[spot.start : spot.end].isdigit():
            return True
        if _COUNTED.match(after):
            return False
        # Where prices carry a currency, a whole number without one needs a label or a column.
        return not self._marks_its_prices or before.endswith((": ", "| "))

    @cached_property
    def _marks_its_prices(self) -> bool:
        spots = (spot for same in self.page.index(_PRICE).values() for spot in same)
        return any(s.currency and not _NUMERAL.fullmatch(self.page.text, *s[:2]) for s in spots)

    def _off_page(self, field: Field, value: Any) -> Proof | None:
        url = self._page.url
        if field.datatype.is_address and value in self._addresses:
            return Proof(value, Evidence("model", value[:200], "the page's own URL"))
        # The 19 of /p/19-kettle may be an id or a date, but never a price.
        if not field.datatype.is_money and self._address.find(field, value):
            return Proof(value, Evidence("model", url[:200], "found in the page's URL"))
        if spots := self._context.find(field, value):
            evidence = Evidence("context", self._context.snippet(spots[0]))
            return Proof(spots[0].value, evidence, spots[0].currency)
        return None

    def _why_not(self, name: str, field: Field, value: Any, scope: Sequence[Span]) -> str:
        if spot := next(self.page.within(field, value, scope), None):
            if any(map(self.page.is_struck, self.page.within(field, value, scope))):
                return "is struck through on the page"
            return f"is on the page only as something else: {self.page.snippet(spot)!r}"
        if self.page.find(field, value):
            return "is on the page, but not with this record"
        return f"is not on the page{WRITTEN if field.datatype.is_text else ''}"

    @cached_property
    def _addresses(self) -> list[str]:
        return [clean_url(url) for url in (self._page.url, self._page.final_url) if url]

    @cached_property
    def _address(self) -> Passage:
        lines = []
        for parts in map(urlsplit, self._addresses):
            path = unquote(f"{parts.path}\n{parts.query}")
            lines += [parts.hostname or ""] if re.search("[a-z]", parts.hostname or "") else []
            lines += [path, re.sub(r"[-_+]", " ", path)]
        return Passage(lines, self._page.locale)

    @cached_property
    def _context(self) -> Passage:
        lines = [str(value) for value in self._page.context.values()]
        return Passage(lines, self._page.locale)


def leaves(name: str, field: Field, value: Any) -> Iterator[tuple[str, Field, Any]]:
    """The scalars of a value that are copied from the page, at any depth."""
    if value is None or is_judgement(field):
        return
    for item in value if isinstance(value, list) else [value]:
        if not field.fields:
            yield name, field, item
        elif isinstance(item, dict):
            for inner, spec in field.fields.items():
                yield from leaves(inner, spec, item.get(inner))


def columns(name: str, field: Field, value: Any, currency: str | None) -> Values:
    if field.datatype.is_money:
        return {name: value, currency_column(name): currency}
    return {name: value}


def _asks_for_old(name: str, field: Field) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).lower()
    description = field.description.lower()
    described = _ASKS_FOR_OLD.search(description) and not _NEGATION.search(description)
    return bool(_ASKS_FOR_OLD.search(words) or described)
