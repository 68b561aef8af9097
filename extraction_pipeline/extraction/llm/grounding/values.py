"""Accept or reject each value that a model gave, by looking for it on the page.

A copied value must stand on the page, in its URL or in the source's `context`. It is then stored as
the page spells it, with the line that shows it as evidence. A derived value, which the model writes
or decides, cannot be looked up. The model quotes its evidence instead, and we look for the quote.

A "place" is one spot where the page shows a value. A `scope` limits the search to one record's part
of a listing, and None means the whole page. `view` is the page as the model saw it, in Markdown.
"""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote, urlsplit

from propcache import cached_property

from extraction_pipeline.common.records import Evidence, Rejection, Values
from extraction_pipeline.common.values import clean_url, read_stock
from extraction_pipeline.extraction.llm.client.replies import is_derived
from extraction_pipeline.extraction.llm.grounding.expectations import Expectations, WantedField
from extraction_pipeline.extraction.llm.grounding.mentions import (
    MOST_PLACES,
    SNIPPET_CHARACTERS,
    TEXT,
    Mention,
    Mentions,
    Scope,
)
from extraction_pipeline.extraction.llm.prompt_page import (
    PromptPage,
    page_of_lines,
    without_targets,
)
from extraction_pipeline.extraction.ranking import (
    describe_objection,
    rank,
)
from extraction_pipeline.markdown import facts_block, is_in_closed_panel
from extraction_pipeline.page import Page, PriceRole, Region
from extraction_pipeline.page.dom.elements import (
    letters_and_digits,
)
from extraction_pipeline.sources import Field, currency_column

_DERIVED_ADVICE = (
    "; if the model is to write it, declare it `derived: true`, or `Derived[str]` in a class"
)

# These match the page's metadata as `facts_block` writes it, such as "price: 24.90".
_DECLARED_PRICE = re.compile(r"(?:price|amount): ([\d.,]+)", re.IGNORECASE)
_DECLARED_SALARY = re.compile(r"Salary: (\([^)]*)")  # elsewhere, a `value` is a weight or a rating
_DERIVED_NOTE = "derived from the record's text"
_ELLIPSIS = re.compile(r"\.{3}|…")


class GroundedValue(NamedTuple):
    """Hold an accepted value with its evidence."""

    value: Any  # text takes the page's spelling, so that the model's cannot register as a change
    evidence: Evidence
    currency: str | None = None


class Grounding:
    """Look for the model's values on one page, and collect those that are rejected."""

    def __init__(self, page: Page, view: PromptPage, *, is_listing: bool) -> None:
        self.mentions = Mentions(page)
        self.page = self.mentions.page
        self.expectations = Expectations(self.page, is_listing=is_listing)
        self.rejections: list[Rejection] = []
        self._view = view

    def reject(self, path: str, value: object, reason: str) -> None:
        """Record that a value was rejected, and why."""
        self.rejections.append(Rejection(self.page.url, path, str(value)[:200], reason))

    def ground(self, name: str, field: Field, values: Values, scope: Scope) -> GroundedValue | None:
        """Return as much of a field's value as stands in `scope`, and reject the rest."""
        return self._field(name, WantedField(name, field, field.many), values, scope)

    def cite(
        self, name: str, field: Field, value: Any, quote: str, scope: Scope
    ) -> GroundedValue | None:
        """Return a derived value with its quote as evidence, or None if the page contradicts it.

        A choice with no usable quote may be its own evidence. A choice or a boolean is rejected if
        its quote is not on the page, while other values then just go without evidence. `in_stock`
        is also rejected if its quote says the opposite, or if it has none and the page states that
        stock only in a wrong place, such as among other items.
        """
        cited = self._cited(name, quote, scope)
        if not cited and field.choices and not field.many:
            cited = self._cited(name, value, scope)
        if quote and not cited and field.datatype.is_categorical:
            self.reject(name, value, f"its evidence is not on the page: {quote[:100]!r}")
            return None
        # `read_stock` gives True, False or None. A quote that says neither contradicts nothing.
        if name == "in_stock" and read_stock(cited, self.page.locale) is (not value):
            self.reject(name, value, f"its evidence says the opposite: {cited!r}")
            return None
        is_uncited_stock = name == "in_stock" and isinstance(value, bool) and not cited
        if is_uncited_stock:
            _, fault = self.locate(WantedField(name, field), value, scope)
            if fault:
                self.reject(name, value, f"is on the page only {fault}")
                return None
        return GroundedValue(value, Evidence("model", cited, _DERIVED_NOTE))

    def _cited(self, name: str, quote: str, scope: Scope) -> str:
        """Return a quotation as the page spells it, or "". With "...", use its longest part."""
        longest = max(_ELLIPSIS.split(quote), key=len).strip(" .\"'“”")
        place = self.locate(WantedField(name, TEXT), longest, scope)[0] if longest else None
        return place.found.shown[:SNIPPET_CHARACTERS] if place else ""

    def stands(self, name: str, field: Field, value: Any, scope: Scope) -> bool:
        """Return True if any part of a value stands in `scope`."""
        return any(self.locate(*leaf, scope)[0] for leaf in leaves(name, field, value))

    def locate(self, wanted: WantedField, value: Any, scope: Scope) -> tuple[Mention | None, str]:
        """Return the best place that shows a scalar as its field asks.

        If none does, return None, and words such as "as a former price" if the value is there.
        """
        places = self.mentions.find(wanted.field, value, scope)[:MOST_PLACES]
        candidates = (
            self.expectations.candidate(wanted, value, p, was_shown=self._was_shown(wanted, p))
            for p in places
        )
        # Each candidate's `origin` is its place, and the price role that counts against it, if any.
        decision = rank(candidates, "grounding")
        if decision.best:
            return decision.best.origin[0], ""
        # Fall back on the page's schema.org data, unless the search is limited to one record. If
        # the page shows the value as a former price, that data is just out of date.
        is_former = any(each.origin[1] is PriceRole.FORMER for each in decision.ranked)
        if scope is None and not is_former:
            declared = self._declared_prices if wanted.field.datatype.is_money else self._facts
            if found := declared.find(wanted.field, value):
                return found[0], ""
        if not decision.ranked:
            return None, ""
        first = decision.ranked[0]
        place, role = first.origin
        fault = describe_objection(dict(first.features), role)
        return None, fault or f"as something else: {place.snippet!r}"

    def is_on_page(self, place: Mention) -> bool:
        """Return False for a place in the page's schema.org data."""
        return self.page.full_outline.element_of(place.found.node) is place.element

    def _was_shown(self, wanted: WantedField, place: Mention) -> bool:
        """Return True if a hidden place, or one in a header, menu or footer, counts as content.

        It does if the source asks for `header_footer` and it is there, or if it is in a closed tab.
        A text also does if its line is in the Markdown that the model saw, as a breadcrumb is.
        """
        region = self.page.regions.of(place.found.node)
        if region is Region.NAVIGATION and self._view.options.header_footer:
            return True
        if region is Region.HIDDEN and is_in_closed_panel(self.page, place.found.node):
            return True
        is_doubted = region in (Region.NAVIGATION, Region.HIDDEN) and wanted.field.datatype.is_text
        return is_doubted and letters_and_digits(place.snippet) in self._shown_letters

    def _field(
        self, path: str, wanted: WantedField, values: Values, scope: Scope
    ) -> GroundedValue | None:
        """Ground one field of `values`. Of a list, keep the items that are found."""
        value = values[wanted.name]
        currency = values.get(currency_column(wanted.name))
        if not wanted.field.many:
            return self._item(path, wanted, value, currency, scope)
        items = [
            grounded
            for number, item in enumerate(value)
            if (grounded := self._item(f"{path}[{number}]", wanted, item, currency, scope))
        ]
        return items[0]._replace(value=[item.value for item in items]) if items else None

    def _item(
        self, path: str, wanted: WantedField, value: Any, currency: str | None, scope: Scope
    ) -> GroundedValue | None:
        field = wanted.field
        if field.fields:
            return self._object(path, wanted, value, scope)
        place, fault = self.locate(wanted, value, scope)
        if place:
            return self._with_page_spelling(place, field, value, currency, "model")
        if elsewhere := self._from_url_or_context(field, value):
            return elsewhere
        if fault:
            self.reject(path, value, f"is on the page only {fault}")
        elif scope is not None and self.mentions.find(field, value):
            self.reject(path, value, "is on the page, but not with this record")
        else:
            advice = _DERIVED_ADVICE if field.datatype.is_text else ""
            self.reject(path, value, f"is not on the page{advice}")
        return None

    def _with_page_spelling(
        self,
        place: Mention,
        field: Field,
        value: Any,
        currency: str | None,
        method: Literal["model", "context"],
    ) -> GroundedValue:
        """Return the value as the page spells it, with the page's currency."""
        evidence = Evidence(method, place.snippet)
        if not field.datatype.is_money:
            return GroundedValue(place.found.shown if field.datatype.is_text else value, evidence)
        amounts = self.page.amounts.at(place.found.node) if self.is_on_page(place) else []
        currencies = (amount.currency for amount in amounts if amount.value == value)
        shown = place.found.currency or next(currencies, None)
        # The model's currency counts if it stands anywhere on the page, as in "Price (EUR)".
        if currency and not shown:
            is_there = self.mentions.find(TEXT, currency) or self._facts.find(TEXT, currency)
            shown = currency if is_there else None
        return GroundedValue(value, evidence, shown)

    def _object(
        self, path: str, wanted: WantedField, values: Values, scope: Scope
    ) -> GroundedValue | None:
        """Ground an object's fields, taking nulls and derived values as they are.

        Return None if a required field is rejected, or if it has copied fields and none is found.
        """
        kept: Values = {}
        evidence = None
        fields = wanted.field.fields or {}
        for name, field in fields.items():
            if name not in values:
                continue
            inner = WantedField(name, field, wanted.is_listed or field.many)
            if values[name] is None or is_derived(field):
                kept.update(
                    values_by_column(name, field, values[name], values.get(currency_column(name)))
                )
            elif grounded := self._field(f"{path}.{name}", inner, values, scope):
                kept.update(values_by_column(name, field, grounded.value, grounded.currency))
                evidence = evidence or grounded.evidence
            elif field.required:
                return None
        if evidence is None and all(map(is_derived, fields.values())):
            evidence = Evidence("model", note="derived")
        return GroundedValue(kept, evidence) if evidence else None

    def _from_url_or_context(self, field: Field, value: Any) -> GroundedValue | None:
        """Look for a value in the page's URL and in the source's context."""
        if field.datatype.is_address and value in self._addresses:
            return GroundedValue(value, Evidence("model", value[:200], "the page's own URL"))
        # The 19 of /p/19-kettle may be an id or a date, but never a price.
        if not field.datatype.is_money and self._in_addresses.find(field, value):
            return GroundedValue(
                value, Evidence("model", self.page.url[:200], "found in the page's URL")
            )
        for place in self._context.find(field, value):
            return self._with_page_spelling(place, field, value, None, "context")
        return None

    @cached_property
    def _shown_letters(self) -> str:
        return letters_and_digits(without_targets(self._view.text))

    @cached_property
    def _addresses(self) -> list[str]:
        return [clean_url(url) for url in (self.page.url, self.page.final_url) if url]

    @cached_property
    def _in_addresses(self) -> Mentions:
        """Return the page's URLs as searchable text, with "steel-kettle" also as "steel kettle".

        A host with no letters is left out, since the numbers of an IP address are no values.
        """
        lines = []
        for parts in map(urlsplit, self._addresses):
            path = unquote(f"{parts.path}?{parts.query}")
            lines += [parts.hostname or ""] if re.search("[a-z]", parts.hostname or "") else []
            lines += [path, re.sub(r"[-_+]", " ", path)]
        return Mentions(page_of_lines(self.page, lines))

    @cached_property
    def _context(self) -> Mentions:
        return Mentions(page_of_lines(self.page, map(str, self.page.context.values())))

    @cached_property
    def _facts(self) -> Mentions:
        """Return the page's schema.org data, as the model saw it."""
        # Drop Markdown's escapes, and the heading in the first line.
        lines = facts_block(self.page).replace("\\", "").split("\n", 1)[-1]
        return Mentions(page_of_lines(self.page, re.split(r"\n|; ", lines)))

    @cached_property
    def _declared_prices(self) -> Mentions:
        facts = facts_block(self.page)
        sums = _DECLARED_PRICE.findall(facts) + _DECLARED_SALARY.findall(facts)
        return Mentions(page_of_lines(self.page, sums))


def leaves(
    name: str, field: Field, value: Any, *, is_listed: bool = False
) -> Iterator[tuple[WantedField, Any]]:
    """Yield the scalars of a value that are copied from the page, at any depth."""
    if value is None or is_derived(field):
        return
    for item in value if isinstance(value, list) else [value]:
        if not field.fields:
            yield WantedField(name, field, is_listed or field.many), item
        elif isinstance(item, dict):
            for inner, spec in field.fields.items():
                yield from leaves(inner, spec, item.get(inner), is_listed=is_listed or field.many)


def values_by_column(name: str, field: Field, value: Any, currency: str | None) -> Values:
    """Return a field's value by column name. A price also has a currency column."""
    if field.datatype.is_money:
        return {name: value, currency_column(name): currency}
    return {name: value}
