"""Check that a number has its field's role, such as today's price, a former price or a fee.

`Page` gives each amount its role. These functions compare that with the roles of a `TargetField`.
A number also has flags, which say that its markup strikes it through or hides it.

`target.role` is the role that a field is meant to have, and `target.roles` has all that it accepts.
An amount's `cue` is what the words or markup around it say of its role, as "Was" does. Without one,
it counts as today's price (CURRENT).
"""

from collections.abc import Iterable

from selectolax.lexbor import LexborNode

from extraction_pipeline.extraction.selectors.reading.scopes import Scope, is_inside
from extraction_pipeline.extraction.selectors.target import OUTDATED, TargetField, split_words
from extraction_pipeline.page import Amount, PriceRole, hides_content, strikes_content

STRUCK, HIDDEN = "struck", "hidden"
# How many elements, from a number's own upwards, are checked for striking it out or hiding it.
LEVELS = 3
_LONGEST_SIGNATURE_PART = 60


def fits_role(scope: Scope, node: LexborNode, value: object, target: TargetField) -> bool:
    """Return True if a number's role and markup allow it to be the field's value."""
    if unwanted_flags(node, target):
        return False
    role = role_of(scope, node, value, target)
    if role is not PriceRole.CURRENT or target.role not in OUTDATED:
        return role is None or role in target.roles
    # The field wants a former price, and this amount looks current. A style sheet that we cannot
    # see may strike it out, so accept it if a lower price is beside it, or words mark it as former.
    around = scope.amounts.around(node)
    if any(each.role is role and each.number < float(str(value)) for each in around):
        return True
    # `around` starts with the node's own amount.
    return role in target.roles and any(
        each.cue and each.cue.role in OUTDATED for each in around[:1]
    )


def role_of(scope: Scope, node: LexborNode, value: object, target: TargetField) -> PriceRole | None:
    """Return the role of a value in a node, or None unless both field and page call it money."""
    amounts = scope.amounts.at(node) if target.is_money else []
    roles = [each.role for each in amounts if each.value == value]
    return next((role for role in roles if role in target.roles), next(iter(roles), None))


def sole_amount(amounts: Iterable[Amount], target: TargetField) -> Amount | None:
    """Return the amount with the field's role, or None if none has it or several differ.

    Amounts within a sentence count only if there are no others.
    """
    fitting = [each for each in amounts if each.role is target.role]
    fitting = [each for each in fitting if not unwanted_flags(each.element.node, target)]
    bare = {each.value: each for each in reversed(fitting) if not each.is_in_sentence}
    values = bare or {each.value: each for each in fitting}
    return next(iter(values.values())) if len(values) == 1 else None


def amount_with_role_near(scope: Scope, node: LexborNode, target: TargetField) -> Amount | None:
    """Return the amount with the field's role in the smallest block around `node` that has one.

    Return None if that block has several that differ.
    """
    amounts = [each for each in scope.amounts.around(node) if each.role is target.role]
    # Skip an amount with an unrecognized label of several words, such as "Gift box".
    amounts = [each for each in amounts if each.cue or each.is_named or " " not in each.label]
    block: LexborNode | None = node
    while block is not None:
        if inside := [each for each in amounts if is_inside(each, block)]:
            return sole_amount(inside, target)
        block = block.parent
    return sole_amount(amounts, target)


def flags_of(node: LexborNode | None, levels: int = LEVELS) -> set[str]:
    """Return STRUCK and HIDDEN, each if it is true of a node or a close ancestor."""
    flags = set()
    while levels and node is not None and node.is_element_node:
        if strikes_content(node):
            flags.add(STRUCK)
        if hides_content(node):
            flags.add(HIDDEN)
        node, levels = node.parent, levels - 1
    return flags


def unwanted_flags(node: LexborNode, target: TargetField, levels: int = LEVELS) -> set[str]:
    """Return a node's flags, except those expected of the field, such as a struck former price."""
    if not (flags := flags_of(node, levels)):
        return flags
    # A learned field may have the flags that it was learned with. Until then, it may be hidden.
    flags -= set(target.profile.flags) if target.profile else {HIDDEN}
    return flags - {STRUCK} if PriceRole.FORMER in target.roles else flags


def is_lookalike(node: LexborNode, text: str, target: TargetField) -> bool:
    """Return True for an amount that was seen to be something else when the field was learned."""
    lookalikes = target.usual.lookalikes
    return bool(lookalikes) and amount_signature(node, text) in lookalikes


def amount_signature(node: LexborNode, text: str) -> str:
    """Describe an amount by its parent's classes, its own and its words: "box|price|gift wrap"."""
    classes = [each.attributes.get("class") or "" for each in (node.parent or node, node)]
    parts = *classes, " ".join(split_words(text))
    return "|".join(part[:_LONGEST_SIGNATURE_PART] for part in parts)
