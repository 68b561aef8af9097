"""Check that a number has its field's role, such as today's price, a former price or a fee."""

from collections.abc import Iterable

from selectolax.lexbor import LexborNode

from extraction_pipeline.extraction.selectors.reading.scopes import Scope
from extraction_pipeline.extraction.selectors.target import OUTDATED, TargetField, words_in
from extraction_pipeline.page import Amount, PriceRole, hides_content, strikes_content

STRUCK, HIDDEN = "struck", "hidden"
# How far above a number the markup that hides or strikes it is looked for.
LEVELS = 3
_LONGEST_LOOK = 60


def flags_of(node: LexborNode | None, levels: int = LEVELS) -> set[str]:
    """Return whether a node or a close ancestor is struck through or hidden, as a set of flags."""
    flags = set()
    for _ in range(levels):
        if node is None or not node.is_element_node:
            break
        flags |= {
            flag
            for flag, test in ((STRUCK, strikes_content), (HIDDEN, hides_content))
            if test(node)
        }
        node = node.parent
    return flags


def unwanted_flags(node: LexborNode, target: TargetField, levels: int = LEVELS) -> set[str]:
    """Return a node's flags, except those expected of the field, such as a struck former price."""
    if not (flags := flags_of(node, levels)):
        return flags
    flags -= set(target.profile.flags) if target.profile else {HIDDEN}
    return flags - {STRUCK} if PriceRole.FORMER in target.roles else flags


def role_of(scope: Scope, node: LexborNode, value: object, target: TargetField) -> PriceRole | None:
    """Return the role of a value in a node, or None if the page does not show it as money."""
    roles = [each.role for each in scope.amounts.at(node) if each.value == value]
    return next((role for role in roles if role in target.roles), next(iter(roles), None))


def sole_amount(amounts: Iterable[Amount], target: TargetField) -> Amount | None:
    """Return the amount that has the field's role, if just one has."""
    fitting = [each for each in amounts if each.role is target.role]
    fitting = [each for each in fitting if not unwanted_flags(each.element.node, target)]
    bare = {each.value: each for each in reversed(fitting) if not each.is_in_sentence}
    values = bare or {each.value: each for each in fitting}
    return next(iter(values.values())) if len(values) == 1 else None


def amount_with_role_near(scope: Scope, node: LexborNode, target: TargetField) -> Amount | None:
    """Return the amount with the field's role in the smallest block around `node` that has one.

    Return None if that block has several that differ.
    """
    # Skip an amount with an unrecognized label of several words, such as "Gift box".
    amounts = [
        each
        for each in scope.amounts.around(node)
        if each.role is target.role and (each.cue or each.is_named or " " not in each.label)
    ]
    holders = [{element.node.mem_id for element in each.element.upwards()} for each in amounts]
    block: LexborNode | None = node
    while block is not None:
        if inside := [a for a, ids in zip(amounts, holders, strict=True) if block.mem_id in ids]:
            return sole_amount(inside, target)
        block = block.parent
    return sole_amount(amounts, target)


def fits_role(scope: Scope, node: LexborNode, value: object, target: TargetField) -> bool:
    """Return True if a number's role and markup allow it to be the field's value."""
    if unwanted_flags(node, target):
        return False
    role = role_of(scope, node, value, target) if target.is_money else None
    if role is not PriceRole.CURRENT or target.role not in OUTDATED:
        return role is None or role in target.roles
    # The field wants a former price, and this amount looks current. A style sheet that we cannot
    # see may strike it out, so accept it if a lower price is beside it, or words mark it as former.
    around = scope.amounts.around(node)
    return any(each.role is role and each.number < float(str(value)) for each in around) or (
        role in target.roles and any(each.cue and each.cue.role in OUTDATED for each in around[:1])
    )


def amount_signature(node: LexborNode, text: str) -> str:
    """Summarize the classes and words that tell an amount from others of the same markup."""
    classes = [each.attributes.get("class") or "" for each in (node.parent or node, node)]
    return "|".join(part[:_LONGEST_LOOK] for part in (*classes, " ".join(words_in(text))))
