"""Ground the model's values: find each on the page, in its URL or in the source's context."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from propcache import cached_property

from extraction_pipeline.common.records import Evidence, Rejection, Values
from extraction_pipeline.common.values import PRICE, InvalidValue, clean_url, read_stock
from extraction_pipeline.extraction.llm.client.replies import is_derived
from extraction_pipeline.extraction.llm.mentions import (
    SNIPPET_CHARACTERS,
    TEXT,
    Mention,
    Mentions,
    Scope,
    of_lines,
)
from extraction_pipeline.extraction.llm.prompt_page import PromptPage
from extraction_pipeline.extraction.ranking import (
    Candidate,
    describe_objection,
    page_features,
    rank,
)
from extraction_pipeline.markdown import facts_block, is_in_closed_panel
from extraction_pipeline.page import Amount, Page, PriceRole, Region, role_for_field
from extraction_pipeline.page.content.amount_parsing import cue_before
from extraction_pipeline.page.dom.elements import (
    is_named,
    letters_and_digits,
    spell_out,
    without_marks,
)
from extraction_pipeline.sources import Field, currency_column

# Judge whether a place on the page has the region and the price role that a field asks for.
# --------------------------------------------------------------------------------------------------

# Amounts in these roles are never an item's own price. Other roles can be: a plan's only price may
# be per month.
_BESIDE_A_PRICE = (PriceRole.FORMER, PriceRole.LOWEST, PriceRole.SHIPPING, PriceRole.SAVING)


class WantedField(NamedTuple):
    """Describe a field whose value is looked for on the page."""

    name: str
    field: Field
    is_listed: bool = False  # it is a list, or stands in one


class Expectations:
    """Compare the places that show a value with what its field asks for."""

    def __init__(self, page: Page, *, is_listing: bool) -> None:
        self._page, self._is_listing = page, is_listing
        self.region = Region.MAIN  # of the page's records

    def candidate(
        self, wanted: WantedField, value: object, place: Mention, *, was_shown: bool
    ) -> Candidate[tuple[Mention, PriceRole | None]]:
        """Describe a place that shows a value by the features that the ranker scores.

        `was_shown` says that the Markdown kept the place although it is hidden or part of the
        site's header, menus or footer, as a breadcrumb is.
        """
        page, node, datatype = self._page, place.found.node, wanted.field.datatype
        found = page.regions.of(node)
        is_allowed = was_shown or self._may_stand_in(wanted, found)
        number = self._number(wanted, value)
        amounts = [] if number is None else [a for a in page.amounts.at(node) if a.number == number]
        roles = [self._unwanted_role(wanted, amount) for amount in amounts]
        if datatype.is_money and not amounts:
            cue = cue_before(without_marks(place.around[0]).lower(), page.lexicon)
            is_foreign = cue and not cue.is_relative and cue.role not in self._roles(wanted)
            roles = [cue.role if cue and is_foreign else None]
        foreign = roles[0] if roles and all(roles) else None
        features = page_features(
            page,
            node,
            region=found if is_allowed else self.region,
            is_subject=not (self._is_listing or wanted.is_listed) and self._has_a_subject,
        ) | {
            "other_role": foreign is not None,
            "no_sum": datatype.is_money and not amounts and not self._may_be_a_sum(place),
            "has_currency": bool(amounts or place.found.currency),
            "spelt_alike": place.found.shown == value,
            "stands_alone": place.found.span is None,
        }
        held = {name: float(share) for name, share in features.items() if share}
        return Candidate(value, held, (place, foreign), node)

    def _number(self, wanted: WantedField, value: object) -> float | None:
        """Return the value as a number if it is one. A price counts even in `price: str`."""
        datatype = wanted.field.datatype
        if datatype.is_text and is_named(spell_out(wanted.name), "price_markup"):
            with suppress(InvalidValue):
                return float(PRICE.parse(value, self._page.locale).value)
        return float(str(value)) if datatype.is_numeric else None

    def _may_stand_in(self, wanted: WantedField, region: Region) -> bool:
        if region is Region.MAIN or is_named(spell_out(wanted.name), "about_other_items"):
            return region in (Region.MAIN, Region.SHELF, Region.COMMENTS)
        datatype = wanted.field.datatype
        is_sum = datatype.is_money or is_named(spell_out(wanted.name), "price_markup")
        is_rating = region is Region.COMMENTS and datatype.is_numeric and not is_sum
        return is_rating or (wanted.is_listed and region in (Region.SHELF, Region.COMMENTS))

    @cached_property
    def _has_a_subject(self) -> bool:
        """Return True if the page has a heading. Without one, its record may well be in a card."""
        return self._page.heading is not None

    def _roles(self, wanted: WantedField) -> set[PriceRole]:
        """Return the price roles that a field's name and description (up to "but not") ask for."""
        lexicon = self._page.lexicon
        described = lexicon["exclusion"].split(wanted.field.description.lower())[0]
        roles = {role_for_field(wanted.name)}
        if cue := cue_before(described, lexicon):
            roles.add(cue.role)
        if lexicon["struck_through"].search(f"{spell_out(wanted.name)} {described}"):
            roles.add(PriceRole.FORMER)
        return roles

    def _unwanted_role(self, wanted: WantedField, amount: Amount) -> PriceRole | None:
        """Return the amount's role, if the field is not for that."""
        roles = self._roles(wanted)
        if amount.role in roles:
            return None
        if amount.role in _BESIDE_A_PRICE:
            return amount.role
        others = [a for a in self._page.amounts.around(amount.element.node) if a is not amount]
        if amount.role is PriceRole.CURRENT:
            fits = any(self._could_be(role, amount, others) for role in roles)
        elif spell_out(wanted.name) and not is_named(spell_out(wanted.name), "price_markup"):
            fits = True  # a salary is paid per month, and has an upper end
        elif amount.role is PriceRole.OTHER:
            fits = bool(self._page.lexicon["upper_end"].search(spell_out(wanted.name)))
        else:
            has_price = any(each.role is PriceRole.CURRENT for each in others)
            fits = PriceRole.CURRENT in roles and not (has_price or self._shows_a_price)
        return None if fits else amount.role

    def _could_be(self, role: PriceRole, amount: Amount, others: list[Amount]) -> bool:
        """Return True if an unmarked amount may have a role through CSS or a column's heading."""
        if amount.cue and amount.cue.role is PriceRole.CURRENT:
            return False
        if any(other.role is role for other in others):
            return False
        prices = [other.number for other in others if other.role is PriceRole.CURRENT]
        if role is PriceRole.FORMER:
            return any(price < amount.number for price in prices)
        if role not in _BESIDE_A_PRICE or any(price > amount.number for price in prices):
            return True
        return bool(self._page.lexicon[role].search(self._column_heads))

    @cached_property
    def _column_heads(self) -> str:
        return " ".join(head.text() for head in self._page.tree.css("thead th, th + th")).lower()

    @cached_property
    def _shows_a_price(self) -> bool:
        """Return True if the page's one record has a plain price."""
        regions = self._page.regions
        return not self._is_listing and any(
            amount.role is PriceRole.CURRENT
            and not amount.is_in_sentence
            and regions.of(amount.element.node) is Region.MAIN
            and not regions.is_in_teaser(amount.element.node)
            for amount in self._page.amounts
        )

    def _may_be_a_sum(self, place: Mention) -> bool:
        """Return True if a number with no currency may be money, unlike the 12 of "12 reviews"."""
        page, shown = self._page, place.found.shown
        before, after = (without_marks(part).lower() for part in place.around)
        if page.lexicon["price_label"].search(
            f"{before} {page.labels.of(place.found.node).lower()}"
        ):
            return True
        is_alone = not after[:1].isalpha() and not any(map(str.isalpha, shown))
        has_cents = shown[-3:-2] in (".", ",") and shown[-2:].isdigit()
        in_cell = any(up.tag == "td" for up in place.element.wrappers()) and not before
        return has_cents or (is_alone and (in_cell or not page.amounts.all))


# Ground the model's values: find each on the page, in its URL or in the source's context.
# --------------------------------------------------------------------------------------------------

WRITTEN = "; if the model is to write it, declare it `derived: true`, or `Derived[str]` in a class"

_DECLARED_PRICE = re.compile(r"(?:price|amount): ([\d.,]+)", re.IGNORECASE)
_DECLARED_SALARY = re.compile(r"Salary: (\([^)]*)")  # elsewhere, a `value` is a weight or a rating
_MOST_PLACES = 50  # of one value in one scope; more would say nothing new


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

    def stands(self, name: str, field: Field, value: Any, scope: Scope) -> bool:
        """Return True if any part of a value stands in `scope`."""
        return any(self.locate(*leaf, scope)[0] for leaf in leaves(name, field, value))

    def locate(self, wanted: WantedField, value: Any, scope: Scope) -> tuple[Mention | None, str]:
        """Return the best place that shows a scalar as its field asks, or None and why not."""
        places = self.mentions.find(wanted.field, value, scope)[:_MOST_PLACES]
        candidates = (
            self.expectations.candidate(wanted, value, p, was_shown=self._was_shown(wanted, p))
            for p in places
        )
        decision = rank(candidates, "grounding")
        if decision.best:
            return decision.best.origin[0], ""
        # What a buyer sees wins over schema.org data that still has the old price.
        if scope is None and all(
            each.origin[1] is not PriceRole.FORMER for each in decision.ranked
        ):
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
        """Return True if a hidden place, or one in a header, menu or footer, counts as content."""
        region = self.page.regions.of(place.found.node)
        if region is Region.FURNITURE and self._view.options.header_footer:
            return True
        if region is Region.HIDDEN and is_in_closed_panel(self.page, place.found.node):
            return True
        is_doubted = region in (Region.FURNITURE, Region.HIDDEN) and wanted.field.datatype.is_text
        return is_doubted and letters_and_digits(place.snippet) in self._shown_letters

    def _field(
        self, path: str, wanted: WantedField, values: Values, scope: Scope
    ) -> GroundedValue | None:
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
            return self._with_page_spelling(
                place, field, value, currency, Evidence("model", place.snippet)
            )
        if elsewhere := self._from_url_or_context(field, value):
            return elsewhere
        if fault:
            self.reject(path, value, f"is on the page only {fault}")
        elif scope is not None and self.mentions.find(field, value):
            self.reject(path, value, "is on the page, but not with this record")
        else:
            self.reject(
                path, value, f"is not on the page{WRITTEN if field.datatype.is_text else ''}"
            )
        return None

    def _with_page_spelling(
        self, place: Mention, field: Field, value: Any, currency: str | None, evidence: Evidence
    ) -> GroundedValue:
        """Return the value as the page spells it, with the page's currency."""
        if not field.datatype.is_money:
            return GroundedValue(place.found.shown if field.datatype.is_text else value, evidence)
        amounts = self.page.amounts.at(place.found.node) if self.is_on_page(place) else []
        shown = place.found.currency or next(
            (a.currency for a in amounts if a.value == value), None
        )
        if (
            not shown
            and currency
            and (self.mentions.find(TEXT, currency) or self._facts.find(TEXT, currency))
        ):
            shown = currency  # as under "Price (EUR)"
        return GroundedValue(value, evidence, shown)

    def _object(
        self, path: str, wanted: WantedField, values: Values, scope: Scope
    ) -> GroundedValue | None:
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
        if not field.datatype.is_money and self._address.find(field, value):
            return GroundedValue(
                value, Evidence("model", self.page.url[:200], "found in the page's URL")
            )
        for place in self._context.find(field, value):
            return self._with_page_spelling(
                place, field, value, None, Evidence("context", place.snippet)
            )
        return None

    @cached_property
    def _shown_letters(self) -> str:
        return letters_and_digits(re.sub(r"\]\([^)\s]*\)", "", self._view.text))

    @cached_property
    def _addresses(self) -> list[str]:
        return [clean_url(url) for url in (self.page.url, self.page.final_url) if url]

    @cached_property
    def _address(self) -> Mentions:
        lines = []
        for parts in map(urlsplit, self._addresses):
            path = unquote(f"{parts.path}?{parts.query}")
            lines += [parts.hostname or ""] if re.search("[a-z]", parts.hostname or "") else []
            lines += [path, re.sub(r"[-_+]", " ", path)]
        return Mentions(of_lines(self.page, lines))

    @cached_property
    def _context(self) -> Mentions:
        return Mentions(of_lines(self.page, map(str, self.page.context.values())))

    @cached_property
    def _facts(self) -> Mentions:
        """Return the page's schema.org data, as the model saw it."""
        lines = facts_block(self.page).replace("\\", "").split("\n", 1)[-1]
        return Mentions(of_lines(self.page, re.split(r"\n|; ", lines)))

    @cached_property
    def _declared_prices(self) -> Mentions:
        facts = facts_block(self.page)
        sums = _DECLARED_PRICE.findall(facts) + _DECLARED_SALARY.findall(facts)
        return Mentions(of_lines(self.page, sums))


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


# Check the words that the model quotes for a value that it writes or decides.
# --------------------------------------------------------------------------------------------------

NOTE = "derived from the record's text"

_ELLIPSIS = re.compile(r"\.{3}|…")


def cite(
    grounding: Grounding, name: str, field: Field, value: Any, quote: str, scope: Scope
) -> GroundedValue | None:
    """Return the value with its quotation as evidence, or None if the page speaks against it."""
    cited = _cited(grounding, name, quote, scope)
    if not cited and field.choices and not field.many:
        cited = _cited(grounding, name, value, scope)
    if quote and not cited and field.datatype.is_categorical:
        grounding.reject(name, value, f"its evidence is not on the page: {quote[:100]!r}")
        return None
    if name == "in_stock" and read_stock(cited, grounding.page.locale) is (not value):
        grounding.reject(name, value, f"its evidence says the opposite: {cited!r}")
        return None
    is_uncited_stock = name == "in_stock" and isinstance(value, bool) and not cited
    if is_uncited_stock and (fault := grounding.locate(WantedField(name, field), value, scope)[1]):
        grounding.reject(name, value, f"is on the page only {fault}")
        return None
    return GroundedValue(value, Evidence("model", cited, NOTE))


def _cited(grounding: Grounding, name: str, quote: str, scope: Scope) -> str:
    """Return a quotation as the page spells it, or "". With "...", use its longest part."""
    longest = max(_ELLIPSIS.split(quote), key=len).strip(" .\"'“”")
    place = grounding.locate(WantedField(name, TEXT), longest, scope)[0] if longest else None
    return place.found.shown[:SNIPPET_CHARACTERS] if place else ""
