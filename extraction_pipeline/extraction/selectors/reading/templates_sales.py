"""Tell today's price from the former one by their roles, whatever their markup."""

from collections.abc import Mapping

from extraction_pipeline.extraction.selectors.reading import roles
from extraction_pipeline.extraction.selectors.reading.hits import amount_hit
from extraction_pipeline.extraction.selectors.reading.scopes import Scope
from extraction_pipeline.extraction.selectors.reading.voting import BLANK, FieldResult
from extraction_pipeline.extraction.selectors.stored import FieldRule
from extraction_pipeline.extraction.selectors.target import OUTDATED, TargetField
from extraction_pipeline.page import Amount, PriceRole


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
    """Check what the locators found of a former price against today's, or find it by role."""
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
