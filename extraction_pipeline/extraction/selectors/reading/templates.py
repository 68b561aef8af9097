"""Read one page with one template, and choose the template that suits it best.

A field's profile is what it looked like when it was last known to be right: sample values, its
label, its tag and so on.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.records import Values
from extraction_pipeline.common.values import InvalidValue, Locale
from extraction_pipeline.common.values.columns import ColumnParser, notation_of
from extraction_pipeline.extraction.selectors.reading import roles
from extraction_pipeline.extraction.selectors.reading.hits import amount_hit
from extraction_pipeline.extraction.selectors.reading.scopes import (
    JsonScope,
    PageScope,
    RecordScope,
    RecordScopes,
    Scope,
)
from extraction_pipeline.extraction.selectors.reading.voting import (
    BLANK,
    FieldResult,
    vote_on_field,
)
from extraction_pipeline.extraction.selectors.stored import FieldRule, Locator, Template
from extraction_pipeline.extraction.selectors.target import OUTDATED, TargetField
from extraction_pipeline.page import Amount, PriceRole, Region
from extraction_pipeline.page.dom.elements import neighbour
from extraction_pipeline.page.groups.cells import is_sponsored, recommended_cards
from extraction_pipeline.sources import Field, Schema

# Find the elements that have a record's markup, but are not in the page's own list.
# --------------------------------------------------------------------------------------------------

SIDEBAR, SPONSORED = "in_sidebar", "sponsored"
_APART = (Region.SHELF, Region.FURNITURE, Region.DIALOG, Region.SIDEBAR)


def foreign_records(scopes: Sequence[Scope], usual: list[str] | None) -> set[Scope]:
    """Return the scopes that only look like records, such as ads or "Related products" cards.

    `usual` has the places, such as "in_sidebar", where the list's records stood when it was
    learned. It is None if that is not known.
    """
    allowed = {"", SIDEBAR} if usual is None else {"", *usual}
    places = {scope: place for scope in scopes if (place := _place_of(scope)) not in allowed}
    # If every record is in an odd place, take that as normal for this list. The exception is a list
    # that was learned elsewhere, and is now neither sponsored nor in a sidebar.
    if len(places) == len(scopes) and (usual is None or {SPONSORED, SIDEBAR} & {*places.values()}):
        return set()
    if not scopes or not scopes[0].nodes or "in_shelf" in allowed:
        return set(places)
    shelved = recommended_cards(
        [scope.nodes[0] for scope in scopes], scopes[0].document.page.lexicon
    )
    return {*places, *(scope for scope in scopes if scope.nodes[0].mem_id in shelved)}


def usual_places(trusted: Sequence[Scope], scopes: Sequence[Scope]) -> list[str]:
    """Return the places of most trusted records, and the sidebar if any record is there."""
    counts = Counter(map(_place_of, trusted))
    usual = {place for place, count in counts.items() if place and 2 * count >= len(trusted)}
    if any(_region_of(scope) is Region.SIDEBAR for scope in scopes):
        usual.add(SIDEBAR)
    return sorted(usual)


def _region_of(scope: Scope) -> Region:
    return scope.document.page.regions.of(scope.nodes[0]) if scope.nodes else Region.MAIN


def _place_of(scope: Scope) -> str:
    if (region := _region_of(scope)) in _APART:
        return f"in_{region}"
    for node in scope.nodes[:1]:
        if node.tag == "tr":
            return "header" if _is_header(node) else ""
        if is_sponsored(node, scope.document.page.lexicon):
            return SPONSORED
    return ""


def _is_header(row: LexborNode) -> bool:
    is_in_head = row.parent is not None and row.parent.tag == "thead"
    return is_in_head or not any(cell.tag == "td" for cell in row.iter())


# Read a listing's numbers and dates in the notation that their whole column shows.
# --------------------------------------------------------------------------------------------------


def with_column_parser(
    target: TargetField, results: Sequence[FieldResult], locale: Locale, *, is_table: bool
) -> TargetField | None:
    """Return the field with a parser for its whole column, or None if that changes no value."""
    datatype = target.field.datatype
    if not (datatype.is_numeric or datatype.is_temporal) or target.field.many:
        return None
    texts = list({each.text: None for each in results if each.text})
    notation = notation_of(texts)._replace(unit="")
    # On a card, brackets hold a remark, such as the price in another currency.
    has_brackets = is_table and any(text.endswith(")") for text in texts)
    if not (any(notation) or has_brackets):
        return None
    parser = ColumnParser(texts, locale, notation, machine=False, reads_accounts=is_table)
    for result in (each for each in results if each.text and not _is_plain(each.text)):
        try:
            if parser.parse(datatype, result.text).value != result.value:
                return replace(target, column=parser)
        except InvalidValue:
            if result.state == "value":
                return replace(target, column=parser)
    return None


def _is_plain(text: str) -> bool:
    """Return True for a number such as "12" or "$9.99", which every notation reads the same."""
    whole, _, cents = text.strip("$€£ ").replace(",", ".").partition(".")
    return whole.isdigit() and (not cents or (len(cents) < 3 and cents.isdigit()))


# Tell today's price from the former one by their roles, whatever their markup.
# --------------------------------------------------------------------------------------------------


def price_pairs(targets: Mapping[str, TargetField]) -> list[tuple[str, str]]:
    """Pair the fields of former and current prices, unless they were equal when learned."""
    prices = [each for each in targets.values() if each.is_money and not each.field.many]

    def were_equal(one: TargetField, other: TargetField) -> bool:
        ours, theirs = one.profile, other.profile
        if not ours or not theirs or ours.role is PriceRole.FORMER or "struck" in ours.flags:
            return False
        return ours.samples[:1] == theirs.samples[:1]

    return [
        (former.name, current.name)
        for former in prices
        for current in prices
        if former.role is PriceRole.FORMER and current.role is PriceRole.CURRENT
        if not were_equal(former, current)
    ]


def sale_price(scope: Scope, target: TargetField) -> FieldResult | None:
    """Return the price of a card that has gone on sale, and so lost the learned markup."""
    amounts = [each for node in scope.nodes for each in scope.amounts.at(node)]
    if not (former := next((each for each in amounts if each.role in OUTDATED), None)):
        marked = (each for each in amounts if each.cue and each.cue.role is PriceRole.CURRENT)
        current = roles.sole_amount(marked, target)
        return _by_role(current, scope, target, "marked as today's price") if current else None
    current = roles.amount_with_role_near(scope, former.element.node, target)
    if not current or (former.role is PriceRole.FORMER and current.number >= former.number):
        return None
    return _by_role(current, scope, target, f"beside the earlier price {former.snippet}")


def former_price(
    found: FieldResult, price: FieldResult, rule: FieldRule, scope: Scope, target: TargetField
) -> FieldResult:
    """Check the former price that was `found` against today's `price`, or find it by its role."""
    ended = FieldResult("absent", note=BLANK, share=found.share, is_certain=True)
    if found.state == "value":
        return ended if found.value == price.value else found
    has_role = rule.locators[-1].kind == "role"
    if found.state != "absent" or (scope is scope.document and not has_role):
        return found
    if price.state != "value" or price.node is None:
        return FieldResult("doubt", note="no price stands beside it") if has_role else found
    others = [
        each
        for each in scope.amounts.around(price.node)
        if each.role is PriceRole.FORMER
        or (each.role is PriceRole.CURRENT and each.number > float(price.value))
    ]
    if not others or not has_role:
        return found if others else ended
    former = roles.sole_amount(others, target)
    result = former and _by_role(former, scope, target, f"beside the price {price.text}")
    return result or FieldResult("doubt", note=f"{others[0].snippet!r} may be it")


def _by_role(amount: Amount, scope: Scope, target: TargetField, where: str) -> FieldResult | None:
    if (hit := amount_hit(amount, target, scope)).state != "value":
        return None
    note = f"by its role, {where}"
    return FieldResult("value", hit.value, hit.currency, hit.text, note, hit.node, 1.0)


# Read one page with one template, and choose the template that suits it best.
# --------------------------------------------------------------------------------------------------

# A layout is recognized when this share of its landmarks and its fields is in place.
RECOGNIZED = 0.5
# No other template is tried for a page on which this share of every field's locators agrees.
FLAWLESS = 0.75

# With more than FEW_TEMPLATES, each is first screened by its first SIGNS landmarks.
FEW_TEMPLATES, SIGNS = 3, 3

Row = dict[str, FieldResult]


@dataclass
class TemplateResult:
    """Hold the rows that one template read on one page."""

    document: PageScope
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
            if found or rule.profile:
                shares[name] = sum(found) / len(found) if found else 0.0
        return shares

    @cached_property
    def landmarks_found(self) -> int:
        """Count the template's landmarks that the page has."""
        self.document.select_all(self.template.landmarks)
        return sum(bool(self.document.select(css)) for css in self.template.landmarks)

    @cached_property
    def is_flawless(self) -> bool:
        """Return True if so many locators agree that the landmarks need not be looked at."""
        shares = self.shares.values()
        return len(shares) > 1 and min(shares) >= FLAWLESS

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

    @property
    def merit(self) -> tuple[bool, int, float]:
        """Return the key by which results are compared: recognized, values found, and fit."""
        return self.is_recognized, self.value_count * self.is_recognized, self.fit


def apply_best_template(
    document: PageScope, templates: list[Template], schema: Schema, known: Sequence[Values]
) -> TemplateResult:
    """Read a page by the template that suits it best, preferring the newest of equals.

    `known` has the values of the page's records at its last good reading.
    """
    extractions = []
    for template in _worth_trying(document, templates):
        extractions.append(extracted := apply_template(document, template, schema, known))
        is_complete = len(template.rules) == len(schema.fields)
        # Two kinds of card on one page each have a flawless template, so all must be compared.
        if extracted.is_flawless and is_complete and not schema.many:
            return extracted
    return max(extractions, key=lambda extracted: extracted.merit)


def _worth_trying(document: PageScope, templates: list[Template]) -> list[Template]:
    """Return the templates newest first. If there are many, skip those with no landmark here."""
    if len(templates) <= FEW_TEMPLATES:
        return templates[::-1]
    signs = {template.number: template.landmarks[:SIGNS] for template in templates}
    document.select_all({css for each in signs.values() for css in each})
    likely = [
        t for t in templates if not signs[t.number] or any(map(document.select, signs[t.number]))
    ]
    return likely[::-1] or templates[-1:]


def apply_template(
    document: PageScope,
    template: Template,
    schema: Schema,
    known: Sequence[Values] = (),
    scopes: Sequence[Scope] | None = None,
) -> TemplateResult:
    """Read a page by one template. `scopes` limits the reading to some of its records."""
    if not schema.many:
        locators = (loc for rule in template.rules.values() for loc in rule.locators)
        document.select_all({loc.css for loc in locators if loc.css and not loc.column})
    scopes = scopes_of(document, template, schema.many) if scopes is None else scopes
    foreign = foreign_records(scopes, template.places) if schema.many else set()
    scopes = [scope for scope in scopes if scope not in foreign] if foreign else scopes
    before = known[0] if known and not schema.many else {}
    targets = targets_of(template, schema.fields)
    pairs = price_pairs(targets)
    rows = [_read_record(template, scope, targets, pairs, before) for scope in scopes]
    if schema.many and (by_column := _read_by_column(document, scopes, targets, rows)):
        rows = [_read_record(template, each, targets | by_column, pairs, before) for each in scopes]
    kept = [i for i, row in enumerate(rows) if not schema.many or _is_record(row)]
    scopes, rows = [scopes[i] for i in kept], [rows[i] for i in kept]
    return TemplateResult(document, template, scopes, rows, foreign)


def _read_by_column(
    document: PageScope,
    scopes: Sequence[Scope],
    targets: Mapping[str, TargetField],
    rows: list[Row],
) -> dict[str, TargetField]:
    """Return the fields that must be read again, now that all their values are known."""
    is_table = any(
        isinstance(each, RecordScope) and each.nodes[0].tag == "tr" for each in scopes[:1]
    )
    found = {
        name: with_column_parser(
            target, [row[name] for row in rows], document.locale, is_table=is_table
        )
        for name, target in targets.items()
    }
    return {name: target for name, target in found.items() if target}


def _read_record(
    template: Template,
    scope: Scope,
    targets: Mapping[str, TargetField],
    price_pairs: list[tuple[str, str]],
    known: Values,
) -> Row:
    row, rules = {}, template.rules
    for name, target in targets.items():
        row[name] = found = vote_on_field(rules[name], scope, target, known.get(name))
        if found.state != "value" and target.is_the_price and scope is not scope.document:
            row[name] = sale_price(scope, target) or found
    for name, price in price_pairs:
        row[name] = former_price(row[name], row[price], rules[name], scope, targets[name])
    return row


def targets_of(template: Template, fields: Mapping[str, Field]) -> dict[str, TargetField]:
    """Return a template's fields, each with its profile there."""
    return {
        name: TargetField(name, fields[name], rule.profile) for name, rule in template.rules.items()
    }


def _is_record(row: Row) -> bool:
    return any(result.state in ("value", "doubt") for result in row.values())


def scopes_of(document: PageScope, template: Template, many: bool) -> Sequence[Scope]:
    """Return the scope of each record that a template finds on a page."""
    if template.records:
        scopes = record_scopes(document, template.records, template.span)
        return scopes if many else scopes[:1]
    return _scopes_around_fields(document, template) if many else [document]


def record_scopes(document: PageScope, records: Locator, span: int = 1) -> Sequence[Scope]:
    """Return a scope for each match of the records' locator, with up to `span` siblings."""
    if records.path:
        return [JsonScope(document, item) for item in document.data(records.path)]
    groups = with_siblings(document.select(records.css), span)
    return RecordScopes(document, records.css, groups).rows


def with_siblings(
    starts: list[LexborNode], span: int, only: Collection[int] | None = None
) -> list[list[LexborNode]]:
    """Return each record's nodes, or `only` those of records that start at some `mem_id`s."""
    start_ids = {node.mem_id for node in starts} if span > 1 else set()
    groups = [[start] for start in starts if only is None or start.mem_id in only]
    for group in groups if span > 1 else ():
        while len(group) < span:
            sibling = neighbour(group[-1])
            if sibling is None or sibling.mem_id in start_ids:
                break
            group.append(sibling)
    return groups


def _scopes_around_fields(document: PageScope, template: Template) -> Sequence[Scope]:
    """Take as a record the widest element around each match of the first field that matches."""
    anchors: list[LexborNode] = []
    for rule in template.rules.values():
        locator = rule.locators[0]
        if locator.xpath:
            anchors = [
                match.node for match in document.xpath(locator.xpath) if match.node is not None
            ]
        else:
            anchors = document.select(locator.css)
        if anchors:
            break
    lineages = [_lineage(anchor) for anchor in anchors]
    anchors_inside = Counter(node.mem_id for lineage in lineages for node in lineage)
    widest = [
        next((node for node in reversed(lineage) if anchors_inside[node.mem_id] == 1), lineage[0])
        for lineage in lineages
    ]
    # Where nothing wraps a record, it is the anchor and what follows it.
    is_flat = all(a.mem_id == b.mem_id for a, b in zip(anchors, widest, strict=True))
    return RecordScopes(
        document, "*", with_siblings(widest, 2 * len(template.rules) if is_flat else 1)
    ).rows


def _lineage(node: LexborNode) -> list[LexborNode]:
    lineage = [node]
    while (parent := lineage[-1].parent) is not None and parent.is_element_node:
        lineage.append(parent)
    return lineage
