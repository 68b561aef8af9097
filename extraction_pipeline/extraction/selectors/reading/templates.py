"""Read all records of a page with one template, and choose the template that suits it best.

The result has a row for each record, which maps each field to the outcome of its vote. Two things
are decided here because they need more than one vote: which of a record's prices is the former
one, and whether a listing's column writes "1.234" for a thousand or for a fraction.

A template's landmarks are selectors for elements that stood near the values when it was learned. An
amount's role says what it is, such as today's price (CURRENT) or a FORMER one.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from extraction_pipeline.common.records import Values
from extraction_pipeline.common.values import InvalidValue
from extraction_pipeline.common.values.columns import ColumnParser, notation_of
from extraction_pipeline.extraction.selectors.reading import roles
from extraction_pipeline.extraction.selectors.reading.hits import amount_hit
from extraction_pipeline.extraction.selectors.reading.records import foreign_records, scopes_of
from extraction_pipeline.extraction.selectors.reading.scopes import Scope, page_scope
from extraction_pipeline.extraction.selectors.reading.voting import (
    BLANK,
    FieldResult,
    vote_on_field,
)
from extraction_pipeline.extraction.selectors.stored import FieldRule, Template
from extraction_pipeline.extraction.selectors.target import OUTDATED, TargetField
from extraction_pipeline.page import Amount, Page, PriceRole
from extraction_pipeline.sources import Schema

# A layout is recognized when this share of its landmarks and its fields is in place.
RECOGNIZED = 0.5
# No other template is tried for a page on which this share of every field's locators agrees.
FLAWLESS = 0.75
# With more than FEW_TEMPLATES, each is first screened by its first LANDMARKS_SCREENED landmarks.
FEW_TEMPLATES, LANDMARKS_SCREENED = 3, 3

Row = dict[str, FieldResult]


@dataclass
class TemplateResult:
    """Hold the rows that one template read on one page."""

    page: Page
    template: Template
    scopes: Sequence[Scope]
    rows: list[Row]  # one for each scope
    foreign: Collection[Scope] = ()  # with a record's markup, but not of the page's own list

    @cached_property
    def shares(self) -> dict[str, float]:
        """Return, by field, the share of its locators' weight that agreed where it was found."""
        shares = {}
        for name, rule in self.template.rules.items():
            found = [row[name].share for row in self.rows if row[name].share]
            # A written selector has no profile until it has matched. Till then, a miss is left out.
            if found or rule.profile:
                shares[name] = sum(found) / len(found) if found else 0.0
        return shares

    @cached_property
    def landmarks_found(self) -> int:
        """Count the template's landmarks that the page has."""
        whole = page_scope(self.page)
        whole.prefetch(self.template.landmarks)
        return sum(bool(whole.select(css)) for css in self.template.landmarks)

    @cached_property
    def is_flawless(self) -> bool:
        """Return True if so many locators agree that the landmarks need not be looked at."""
        return len(self.shares) > 1 and min(self.shares.values()) >= FLAWLESS

    @cached_property
    def fit(self) -> float:
        """Score from 0 to 1 how many of the landmarks and fields are in place."""
        if self.is_flawless:
            return 1.0
        in_place = self.landmarks_found + sum(self.shares.values())
        return in_place / (len(self.template.landmarks) + len(self.shares) or 1)

    @property
    def is_recognized(self) -> bool:
        """Return True if the page has this template's layout."""
        # The element of a listing's records is itself a landmark, and the best one.
        has_records = self.template.records is not None and any(self.shares.values())
        return has_records or self.fit >= RECOGNIZED

    @property
    def value_count(self) -> int:
        """Count the values that were found."""
        return sum(result.state == "value" for row in self.rows for result in row.values())

    def values(self, name: str) -> list[Any]:
        """Return the values that were found for one field."""
        return [row[name].value for row in self.rows if name in row and row[name].state == "value"]


def row_values(row: Row) -> Values:
    """Return a row's values by field, with None for each that was not found."""
    return {name: result.value for name, result in row.items()}


def apply_best_template(
    page: Page, templates: list[Template], schema: Schema, known: Sequence[Values]
) -> TemplateResult:
    """Read a page by the template that suits it best, preferring the newest of equals.

    `known` has the values of the page's records at its last good reading.
    """
    results = []
    for template in reversed(_worth_trying(page, templates)):
        results.append(result := apply_template(page, template, schema, known))
        # In a listing, two kinds of card may each have a flawless template, so all are compared.
        if not schema.many and result.is_flawless and len(template.rules) == len(schema.fields):
            return result
    recognized = [result for result in results if result.is_recognized]
    if len(recognized) > 1:
        return max(recognized, key=lambda result: (result.value_count, result.fit))
    return recognized[0] if recognized else max(results, key=lambda result: result.fit)


def _worth_trying(page: Page, templates: list[Template]) -> list[Template]:
    """Return the templates. If there are many, skip those that have no landmark on the page."""
    if len(templates) <= FEW_TEMPLATES:
        return templates
    whole = page_scope(page)
    screened = [(each, each.landmarks[:LANDMARKS_SCREENED]) for each in templates]
    whole.prefetch({css for _, landmarks in screened for css in landmarks})
    likely = [each for each, marks in screened if not marks or any(map(whole.select, marks))]
    return likely or templates[-1:]


def apply_template(
    page: Page,
    template: Template,
    schema: Schema,
    known: Sequence[Values] = (),
    scopes: Sequence[Scope] | None = None,
) -> TemplateResult:
    """Read a page by one template. `scopes` limits the reading to some of its records."""
    rules = template.rules
    targets = {name: TargetField(name, schema.fields[name], rules[name].profile) for name in rules}
    if scopes is None:
        scopes = scopes_of(page, template, schema.many)
    if not schema.many:
        locators = (each for rule in rules.values() for each in rule.locators)
        page_scope(page).prefetch({each.css for each in locators if each.css and not each.column})
        rows = _read_rows(scopes, rules, targets, known[0] if known else {})
        return TemplateResult(page, template, scopes, rows)
    # Leave out what only looks like a record, such as an ad.
    foreign = foreign_records(scopes, template.places)
    scopes = [scope for scope in scopes if scope not in foreign]
    rows = _read_rows(scopes, rules, targets, {})
    reparsed = {
        name: replace(target, column=parser)
        for name, target in targets.items()
        if rows and (parser := _column_parser(target, [row[name] for row in rows], scopes[0]))
    }
    if reparsed:
        rows = _read_rows(scopes, rules, targets | reparsed, {})
    # Drop each row in which every field is absent or invalid.
    kept = {
        scope: row
        for scope, row in zip(scopes, rows, strict=True)
        if any(result.state in ("value", "doubt") for result in row.values())
    }
    return TemplateResult(page, template, list(kept), list(kept.values()), foreign)


def _read_rows(
    scopes: Sequence[Scope],
    rules: dict[str, FieldRule],
    targets: dict[str, TargetField],
    known: Values,
) -> list[Row]:
    """Vote on each field of each record, and then settle its sale price and former price.

    `known` has the last stored values of a page's one record, and is empty for a listing.
    """
    rows, pairs = [], price_pairs(targets)
    for scope in scopes:
        row = {}
        for name, target in targets.items():
            row[name] = found = vote_on_field(rules[name], scope, target, known.get(name))
            if found.state != "value" and target.is_the_price and not scope.is_page:
                row[name] = _sale_price(scope, target) or found
        for name, price in pairs:
            row[name] = _former_price(row[name], row[price], rules[name], scope, targets[name])
        rows.append(row)
    return rows


def _column_parser(
    target: TargetField, results: list[FieldResult], first: Scope
) -> ColumnParser | None:
    """Return a parser for the notation of a whole column, if it would change any value.

    `first` is the scope of the listing's first record.
    """
    if not (target.is_numeric or target.datatype.is_temporal) or target.field.many:
        return None
    texts = list({each.text: None for each in results if each.text})
    # Only the decimal mark and the order of a date's parts are taken from the column.
    notation = notation_of(texts)._replace(unit="")
    # In a table, "(12)" may be a negative number. On a card, brackets hold a remark.
    is_table = any(node.tag == "tr" for node in first.nodes[:1])
    if not any(notation) and not (is_table and any(text.endswith(")") for text in texts)):
        return None
    parser = ColumnParser(
        texts, first.page.locale, notation, machine=False, reads_accounts=is_table
    )
    for result in (each for each in results if each.text and not _is_plain(each.text)):
        try:
            if parser.parse(target.datatype, result.text).value != result.value:
                return parser
        except InvalidValue:
            if result.state == "value":
                return parser
    return None


def _is_plain(text: str) -> bool:
    """Return True for a number such as "12" or "$9.99", which every notation reads the same."""
    whole, _, cents = text.strip("$€£ ").replace(",", ".").partition(".")
    return whole.isdigit() and (not cents or (len(cents) < 3 and cents.isdigit()))


def price_pairs(targets: Mapping[str, TargetField]) -> list[tuple[str, str]]:
    """Return pairs of fields such as ("list_price", "price"): a former price, and today's.

    A field that showed today's price when it was learned is not treated as a former price.
    """
    prices = [each for each in targets.values() if each.is_money and not each.field.many]

    def were_equal(former: TargetField, current: TargetField) -> bool:
        was_marked = former.usual.role is PriceRole.FORMER or "struck" in former.usual.flags
        return not was_marked and former.was_equal_to(current)

    return [
        (former.name, current.name)
        for former in prices
        for current in prices
        if former.role is PriceRole.FORMER and current.role is PriceRole.CURRENT
        if not were_equal(former, current)
    ]


def _sale_price(scope: Scope, target: TargetField) -> FieldResult | None:
    """Return the price of a card that has gone on sale, and so lacks the learned markup."""
    amounts = [each for node in scope.nodes for each in scope.amounts.at(node)]
    # An earlier price (OUTDATED) is a former price or the lowest of the last 30 days. With none in
    # the card, take only an amount that words or markup call today's.
    if not (former := next((each for each in amounts if each.role in OUTDATED), None)):
        marked = (each for each in amounts if each.cue and each.cue.role is PriceRole.CURRENT)
        return _by_role(roles.sole_amount(marked, target), scope, target, "marked as today's price")
    current = roles.amount_with_role_near(scope, former.element.node, target)
    if current and former.role is PriceRole.FORMER and current.number >= former.number:
        return None
    return _by_role(current, scope, target, f"beside the earlier price {former.snippet}")


def _former_price(
    found: FieldResult, price: FieldResult, rule: FieldRule, scope: Scope, target: TargetField
) -> FieldResult:
    """Check the former price that was `found` against today's `price`, or find it by its role."""
    no_sale = FieldResult("absent", note=BLANK, share=found.share, is_certain=True)
    if found.state == "value":
        return no_sale if found.value == price.value else found
    # A rule ends in a "role" locator if its layout was learned from pages with no sale. It has no
    # element to look for, so the former price is found among the amounts beside today's. Without
    # that locator, only an absence in a listing is checked further, and no value is supplied.
    reads_by_role = rule.locators[-1].kind == "role"
    if found.state != "absent" or (scope.is_page and not reads_by_role):
        return found
    if price.state != "value" or price.node is None:
        return FieldResult("doubt", note="no price stands beside it") if reads_by_role else found
    # These amounts may be a former price. If there is none, the item is certainly not on sale.
    others = [
        each
        for each in scope.amounts.around(price.node)
        if each.role is PriceRole.FORMER
        or (each.role is PriceRole.CURRENT and each.number > float(price.value))
    ]
    if not others or not reads_by_role:
        return found if others else no_sale
    former = roles.sole_amount(others, target)
    result = _by_role(former, scope, target, f"beside the price {price.text}")
    return result or FieldResult("doubt", note=f"{others[0].snippet!r} may be it")


def _by_role(
    amount: Amount | None, scope: Scope, target: TargetField, where: str
) -> FieldResult | None:
    """Return the result for an amount that was chosen by its role, if it is a valid value."""
    if not amount or (hit := amount_hit(amount, target, scope)).state != "value":
        return None
    note = f"by its role, {where}"
    return FieldResult("value", hit.value, hit.currency, hit.text, note, hit.node, share=1.0)
