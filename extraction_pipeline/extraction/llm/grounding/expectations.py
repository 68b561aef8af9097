"""Judge whether a place that shows a value has the region and the price role that its field needs.

On a page with `<s>$30</s> $24`, a model's "30" is refused for `price` and accepted for
`list_price`. Regions and roles come from `Page`, as for every reader. What is added here is what a
field asks for, which only its name and description tell.

A region is a part of the page, such as its main content or its reviews. An `Amount` is a sum of
money that the page shows, and its role says what it is for. A cue is a word or markup that suggests
a role, such as "Was". An amount with nothing to suggest another role is CURRENT. The lexicon holds
named patterns of words in many languages: "price_markup" matches "price" and "Preis", and
"about_other_items" matches "related" and "reviews".
"""

from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from propcache import cached_property

from extraction_pipeline.common.values import PRICE, InvalidValue
from extraction_pipeline.extraction.llm.grounding.mentions import (
    Mention,
)
from extraction_pipeline.extraction.ranking import (
    Candidate,
    page_features,
)
from extraction_pipeline.page import Amount, Page, PriceRole, Region, role_for_field
from extraction_pipeline.page.content.amount_parsing import cue_before
from extraction_pipeline.page.dom.elements import (
    is_named,
    spell_out,
    without_marks,
)
from extraction_pipeline.sources import Field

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
        self.region = Region.MAIN  # of the page's records; `RecordBounds` may change it
        self._roles_by_field: dict[tuple[str, str], set[PriceRole]] = {}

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
        other_role = self._other_role(wanted, place, amounts)
        # A page with no heading has no subject, and its record may well stand in a card.
        is_subject = not (self._is_listing or wanted.is_listed) and page.heading is not None
        # `page_features` objects to a place that is neither in the main content nor in `region`.
        region = found if is_allowed else self.region
        features = page_features(page, node, region=region, is_subject=is_subject) | {
            "other_role": other_role is not None,
            # The field is a price, but this number does not look like money.
            "no_sum": datatype.is_money and not amounts and not self._may_be_a_sum(place),
            "has_currency": bool(amounts or place.found.currency),
            "spelt_alike": place.found.shown == value,
            "stands_alone": place.found.span is None,  # it is the whole text or attribute
        }
        present = {name: float(share) for name, share in features.items() if share}
        return Candidate(value, present, (place, other_role), node)

    def _other_role(
        self, wanted: WantedField, place: Mention, amounts: list[Amount]
    ) -> PriceRole | None:
        """Return the role in which a place shows a number, if the field is not for that role."""
        if amounts:
            roles = [self._unwanted_role(wanted, amount) for amount in amounts]
            return roles[0] if all(roles) else None
        if not wanted.field.datatype.is_money:
            return None
        # A number with no currency is no amount of the page, but its label may still give a role.
        text_before, _ = place.around
        cue = cue_before(without_marks(text_before).lower(), self._page.lexicon)
        # A relative cue, such as "Regular price", gives its role only beside another price.
        is_other = cue and not cue.is_relative and cue.role not in self._roles(wanted)
        return cue.role if cue and is_other else None

    def _number(self, wanted: WantedField, value: object) -> float | None:
        """Return the value as a number if it is one. A price counts even in `price: str`."""
        datatype = wanted.field.datatype
        if datatype.is_text and _is_named(wanted.name, "price_markup"):
            with suppress(InvalidValue):
                return float(PRICE.parse(value, self._page.locale).value)
        return float(str(value)) if datatype.is_numeric else None

    def _may_stand_in(self, wanted: WantedField, region: Region) -> bool:
        """Return True if a field's value may come from a region.

        Any field may come from the main content. A list, or a field named like `related_items`, may
        also come from a box of other items or from comments. A number that is no price, such as a
        rating, may come from comments, which include reviews.
        """
        if region is Region.MAIN or _is_named(wanted.name, "about_other_items"):
            return region in (Region.MAIN, Region.RELATED, Region.COMMENTS)
        datatype = wanted.field.datatype
        is_sum = datatype.is_money or _is_named(wanted.name, "price_markup")
        is_rating = region is Region.COMMENTS and datatype.is_numeric and not is_sum
        return is_rating or (wanted.is_listed and region in (Region.RELATED, Region.COMMENTS))

    def _roles(self, wanted: WantedField) -> set[PriceRole]:
        """Return the price roles that a field's name and description (up to "but not") ask for."""
        key = name, description = wanted.name, wanted.field.description
        if key not in self._roles_by_field:
            lexicon = self._page.lexicon
            described = lexicon["exclusion"].split(description.lower())[0]
            roles = {role_for_field(name)}
            if cue := cue_before(described, lexicon):
                roles.add(cue.role)
            if lexicon["struck_through"].search(f"{spell_out(name)} {described}"):
                roles.add(PriceRole.FORMER)
            self._roles_by_field[key] = roles
        return self._roles_by_field[key]

    def _unwanted_role(self, wanted: WantedField, amount: Amount) -> PriceRole | None:
        """Return the amount's role, if the field is not for that."""
        roles = self._roles(wanted)
        if amount.role in roles:
            return None
        if amount.role in _BESIDE_A_PRICE:
            return amount.role
        others = [a for a in self._page.amounts.around(amount.element.node) if a is not amount]
        # The amount has another role than the field asks for, but may still suit it.
        if amount.role is PriceRole.CURRENT:
            fits = any(self._could_be(role, amount, others) for role in roles)
        elif spell_out(wanted.name) and not _is_named(wanted.name, "price_markup"):
            # The field is not named as a price: a salary is paid per month, and has an upper end.
            # A name with no Latin letters spells out as "", and is treated like a price's below.
            fits = True
        elif amount.role is PriceRole.OTHER:
            # OTHER includes the upper end of a range, which suits a field such as `max_price`.
            fits = bool(self._page.lexicon["upper_end"].search(spell_out(wanted.name)))
        else:
            # An amount such as "$5 per month" is the price if neither the item nor the page shows a
            # plain one.
            has_price = any(each.role is PriceRole.CURRENT for each in others)
            fits = PriceRole.CURRENT in roles and not (has_price or self._shows_a_price)
        return None if fits else amount.role

    def _could_be(self, role: PriceRole, amount: Amount, others: list[Amount]) -> bool:
        """Return True if an unmarked amount may have a role through CSS or a column's heading.

        `others` are the same item's other amounts. It cannot if a cue calls it the current price,
        or if one of them has the role. A former price needs a lower plain price beside it. A
        shipping cost, a saving or a lowest price needs a higher one, or a column heading that names
        the role. Any other role needs no sign.
        """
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
            and not regions.is_in_teaser(amount.element.node)  # a card for another page
            for amount in self._page.amounts
        )

    def _may_be_a_sum(self, place: Mention) -> bool:
        """Return True if a number with no currency may be money, unlike the 12 of "12 reviews".

        It may if it is labelled as a price or has two decimals. It also may if no word follows it,
        and it either starts a table cell or is on a page that shows no amounts at all.
        """
        page, shown = self._page, place.found.shown
        before, after = (without_marks(part).lower() for part in place.around)
        label = page.labels.of(place.found.node).lower()
        if page.lexicon["price_label"].search(f"{before} {label}"):
            return True
        is_alone = not after[:1].isalpha() and not any(map(str.isalpha, shown))
        has_cents = shown[-3:-2] in (".", ",") and shown[-2:].isdigit()
        in_cell = any(up.tag == "td" for up in place.element.wrappers()) and not before
        return has_cents or (is_alone and (in_cell or not page.amounts.all))


@lru_cache(maxsize=1024)
def _is_named(field_name: str, concept: str) -> bool:
    return is_named(spell_out(field_name), concept)
