"""Read a field's value by one locator."""

import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.values import InvalidValue, Locale
from extraction_pipeline.extraction.ranking import describe_objection
from extraction_pipeline.extraction.selectors.reading import roles
from extraction_pipeline.extraction.selectors.reading.scopes import (
    Scope,
    distinct,
    within_cell,
)
from extraction_pipeline.extraction.selectors.reading.xpaths import Location
from extraction_pipeline.extraction.selectors.stored import UNSEEN_KINDS, Locator
from extraction_pipeline.extraction.selectors.substrings import apply_substring
from extraction_pipeline.extraction.selectors.target import OUTDATED, TargetField
from extraction_pipeline.extraction.selectors.written import OWN_TEXT
from extraction_pipeline.page import Amount, PriceRole, is_hidden, role_for_field
from extraction_pipeline.page.dom.elements import (
    IMAGE_ATTRIBUTES,
    LINE,
    address_of,
    implied_attribute,
    is_named,
    join_cents,
    letters_and_digits,
    marked_text,
    names_in,
    neighbour,
    own_text,
    space_seams,
    without_marks,
)
from extraction_pipeline.page.groups.cells import (
    complete_truncated_text,
    descriptions_of,
    is_truncated,
)
from extraction_pipeline.sources import check_constraints

# Decide what counts as an item of a list.
# --------------------------------------------------------------------------------------------------

LONGEST_HEADING = 40
# Matches the start of "• Salt" or "- Salt", but not of "- 5".
_BULLET = re.compile(r"^[•·▪●◦‣][\0 ]*|^[*–-] (?=[^\W\d])")


def without_bullet(text: str) -> str:
    """Remove a bullet or dash from the start of an item."""
    return _BULLET.sub("", text)


def leaf_items(nodes: Iterable[LexborNode]) -> list[LexborNode]:
    """Replace each list item that is only a heading for a nested list with the nested items.

    Any other nested list stays part of its item.
    """
    items: list[LexborNode] = []
    seen: set[int] = set()
    for node in nodes:
        if node.mem_id in seen:
            continue
        inner = node.css("li")[1:] if node.tag == "li" else []
        seen.update(each.mem_id for each in inner)
        own = marked_text(node, lambda each: each.tag in ("ul", "ol")) if inner else ""
        is_heading = inner and len(own) <= LONGEST_HEADING and not any(map(str.isdigit, own))
        items += [each for each in inner if len(each.css("li")) == 1] if is_heading else [node]
    return items


def first_of_links(node: LexborNode) -> LexborNode:
    """Return the first link if a node holds several and little else, or else the node."""
    links = node.css("a")
    if len(links) < 2:
        return node
    rest = marked_text(node, lambda inner: inner.tag == "a")
    return (
        links[0]
        if len(letters_and_digits(rest)) <= len("and") and letters_and_digits(links[0].text())
        else node
    )


def is_subheading(text: str, node: LexborNode | None) -> bool:
    """Return True if an item of a list only announces the next ones."""
    if text.endswith(":") or (text.isupper() and text.replace(" ", "").isalpha() and len(text) > 4):
        return True
    if text[:1].isdigit():
        return False
    bold = None if node is None else node.css_first("strong, b, h2, h3, h4, h5, h6")
    return bold is not None and letters_and_digits(bold.text()) == letters_and_digits(text)


def without_repeated_lists(values: list[Any]) -> list[Any]:
    """Drop the copies of a list that a page repeats for another screen size or for print."""
    for copies in (4, 3, 2):
        size = len(values) // copies
        if size and values == values[:size] * copies:
            return values[:size]
    return values


# Find the places that a locator points at.
# --------------------------------------------------------------------------------------------------

# As a locator's `then`: the sibling itself.
ITSELF = ":scope"
HEADING_TAGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6"})


def locate(locator: Locator, scope: Scope) -> list[Location]:
    """Return a locator's matches in a page or a record."""
    if locator.xpath:
        return scope.xpath(locator.xpath)
    if locator.path:
        values = scope.data(locator.path)
        return [Location(None, json_text(value)) for value in values if not isinstance(value, dict)]
    if locator.kind == "role":
        return []
    if locator.kind == "address":
        return [Location(None, scope.document.page.url)]
    nodes = _cells(locator, scope) if locator.column else scope.select(locator.css)
    if locator.label:
        nodes = distinct(_labelled(locator, nodes))
    return [Location(node, None, locator.attribute) for node in nodes]


def json_text(value: object) -> str:
    """Write a JSON value as text, with HTML entities decoded."""
    return str(value).lower() if isinstance(value, bool) else html.unescape(str(value)).strip()


def _labelled(locator: Locator, labels: list[LexborNode]) -> Iterator[LexborNode]:
    wanted = letters_and_digits(locator.label)
    for label in labels:
        # Without `then`, the label is in the value's own text, and `substring` checks for it.
        if locator.then and letters_and_digits(marked_text(label)) != wanted:
            continue
        node = label
        for _ in range(locator.up):
            node = node.parent or node
        if not locator.then:
            yield node
            continue
        for sibling in _siblings(node, locator.stop):
            yield from [sibling] if locator.then == ITSELF else sibling.css(locator.then)
        if locator.stop is not None:
            return


def _siblings(label: LexborNode, stop: str | None) -> Iterator[LexborNode]:
    """Yield the label's next sibling or, with `stop`, all its siblings up to the section's end.

    If `stop` is a text that no sibling starts with, yield nothing.
    """
    sibling = neighbour(label)
    if stop is None:
        has_text_between = label.next is not None and letters_and_digits(
            label.next.text_content or ""
        )
        yield from [] if sibling is None or has_text_between else [sibling]
        return
    section = []
    while sibling is not None and not _ends_section(label, sibling, stop):
        section.append(sibling)
        sibling = neighbour(sibling)
    if sibling is not None or not stop:
        yield from section


def _ends_section(label: LexborNode, sibling: LexborNode, stop: str) -> bool:
    if stop:
        return letters_and_digits(marked_text(sibling)).startswith(letters_and_digits(stop))
    # A heading of the same or a higher rank ends it: "h2" <= "h3".
    return sibling.tag in HEADING_TAGS and str(sibling.tag) <= str(label.tag)


def _cells(locator: Locator, scope: Scope) -> list[LexborNode]:
    headings, row = scope.document.table_rows.get(scope.nodes[0].mem_id, ([], None))
    pairs = zip(headings, row.cells if row else [], strict=False)
    cells = [
        cell
        for heading, cell in pairs
        if cell and letters_and_digits(heading) == letters_and_digits(locator.column)
    ]
    return within_cell(cells[0], locator.css) if len(cells) == 1 else []


# Read a field's value by one locator.
# --------------------------------------------------------------------------------------------------

# Of a locator's matches, this many are read to see whether they agree.
MATCHES_COMPARED = 6
_MACHINE_ATTRIBUTES = frozenset({"content", "datetime", "value", "href", *IMAGE_ATTRIBUTES})

# "refused" and "other" both mean a number in the wrong role, such as a struck-out price. It is
# "refused" if the field wants today's price, and "other" if it wants one that may well be absent.
State = Literal["value", "blank", "invalid", "refused", "other"]


@dataclass(slots=True)
class Hit:
    """Hold what one locator read: a value, or why there is none."""

    state: State
    value: Any = None
    currency: str | None = None
    text: str = ""
    node: LexborNode | None = None
    reason: str = ""  # why it is invalid or refused, or what was overruled
    ambiguous: bool = False  # the locator also matches a place with another value


# Caches the hit for each place, as a field's locators mostly lead to the same one.
Memo = dict[tuple[object, ...], Hit | None]


def apply_locator(
    locator: Locator, scope: Scope, target: TargetField, memo: Memo | None = None
) -> Hit | None:
    """Return what a locator reads in a scope, or None if it finds nothing."""
    matches = locate(locator, scope)
    if not matches:
        return None
    locale = scope.document.locale
    if target.field.many:
        return _list_hit(matches, locator, target, locale)
    memo, hits = {} if memo is None else memo, []
    for match in matches[:MATCHES_COMPARED]:
        node, text, attribute = match
        way = (
            None if node is None else node.mem_id,
            text,
            attribute,
            locator.substring,
            locator.path,
        )
        if way not in memo:
            memo[way] = read_match(match, locator, target, scope)
        if hit := memo[way]:
            hits.append(hit)
    if len(hits) < 2:
        return hits[0] if hits else None
    is_split = len({(hit.state, target.key(hit.value)) for hit in hits}) > 1
    if is_split and locator.kind == "written" and not target.field.pinned:
        # The cart in the menu may share a class with the price.
        hits = [hit for hit in hits if not is_foreign(hit, scope, target)] or hits
    first = next((hit for hit in hits if hit.state not in ("refused", "other")), hits[0])
    keys = {target.key(hit.value) for hit in hits if hit.state == "value"}
    return replace(first, ambiguous=bool(keys - {target.key(first.value)}))


def is_foreign(hit: Hit, scope: Scope, target: TargetField) -> bool:
    """Return True if a hit stands where the field does not belong, such as in a menu."""
    page = scope.document.page
    is_subject = scope is scope.document
    return hit.node is not None and target.is_foreign(page, hit.node, is_subject=is_subject)


def read_match(match: Location, locator: Locator, target: TargetField, scope: Scope) -> Hit | None:
    """Read and parse one match of a locator, and check an amount's role."""
    raw = raw_text(match, target)
    if raw is None:
        return None
    whole, machine = raw
    if not whole and locator.kind == "written" and match.attribute == OWN_TEXT:
        # The site has wrapped the text in a further element.
        whole, machine = raw_text(match._replace(attribute=""), target) or raw
    text = apply_substring(locator.substring, whole) if locator.substring and whole else whole
    if text is None:
        return None
    if (
        is_truncated(text)
        and match.node is not None
        and target.completes
        and scope is not scope.document
    ):
        text = complete_truncated_text(
            without_marks(text), descriptions_of(match.node, scope.nodes[0])
        )
    hit = parse_hit(
        text, target, scope.document.locale, machine=machine or locator.kind in UNSEEN_KINDS
    )
    hit.node = match.node
    if match.node is None or not target.is_numeric or machine or hit.state == "blank":
        return hit
    # A pinned selector is used as written, except for a former price. Once a sale ends, its
    # selector may match today's price.
    if target.field.pinned and not (target.is_money and role_for_field(target.name) in OUTDATED):
        return hit
    return _in_role(hit, match.node, target, scope)


def _in_role(hit: Hit, node: LexborNode, target: TargetField, scope: Scope) -> Hit | None:
    """Check a number's role. If it is wrong, try a nearby amount that has the field's role."""
    if hit.state == "invalid":
        several = scope.amounts.at(node) if target.is_money else []
        is_range = any(each.role is PriceRole.OTHER for each in several)
        one = roles.sole_amount(several, target) if len(several) > 1 and not is_range else None
        return amount_hit(one, target, scope) if one else hit
    role = roles.role_of(scope, node, hit.value, target) if target.is_money else None
    flags = roles.unwanted_flags(node, target)
    if roles.HIDDEN in flags and scope is not scope.document and is_hidden(scope.nodes[0]):
        flags.remove(roles.HIDDEN)  # a whole record that waits behind "Show more"
    is_other = role is not None and role not in target.roles
    is_replaced = bool(flags) or (is_other and role in {*OUTDATED, PriceRole.CURRENT})
    if (
        not is_replaced
        and target.profile
        and roles.amount_signature(node, hit.text) in target.profile.lookalikes
    ):
        return None
    if not flags and not is_other:
        return hit
    why = (
        describe_objection({"other_role": 1}, role)
        if is_other
        else f"as {' and '.join(sorted(flags))}"
    )
    if is_replaced and (successor := roles.amount_with_role_near(scope, node, target)):
        return amount_hit(successor, target, scope, f"{hit.text} is shown {why}")
    # The absence of a former price or a fee is no fault.
    state: State = "refused" if target.role is PriceRole.CURRENT else "other"
    return Hit(state, text=hit.text, node=node, reason=f"is shown {why}")


def amount_hit(amount: Amount, target: TargetField, scope: Scope, reason: str = "") -> Hit:
    """Return the hit for an amount that the page has already parsed."""
    hit = parse_hit(amount.value, target, scope.document.locale, machine=True)
    currency, reason = amount.currency or hit.currency, hit.reason or reason
    return Hit(hit.state, hit.value, currency, amount.snippet, amount.element.node, reason)


def raw_text(match: Location, target: TargetField) -> tuple[str, bool] | None:
    """Return (text, machine) for a match, or None if the wanted attribute is missing.

    `machine` is True for text that is written for programs, such as a `content` attribute.
    """
    node, text, attribute = match
    if node is None:
        return " ".join((text or "").split()), False
    if (
        target.field.datatype.is_address
        and attribute in ("", "src")
        and (text is None or attribute)
    ):
        return (address, True) if (address := address_of(node)) else (marked_text(node), False)
    if text is not None:
        return " ".join(text.split()), attribute in _MACHINE_ATTRIBUTES
    if attribute == OWN_TEXT:
        return own_text(node), False
    if attribute := attribute or implied_attribute(node, target.field.datatype):
        attributes = node.attributes
        if attribute not in attributes:
            return None
        machine = attribute in _MACHINE_ATTRIBUTES or attribute.startswith("data-")
        return " ".join((attributes[attribute] or "").split()), machine
    return _text(node, target), False


def _text(node: LexborNode, target: TargetField) -> str:
    if target.is_numeric:
        return marked_text(node, lambda inner: bool(roles.unwanted_flags(inner, target, levels=1)))
    if target.field.pinned or target.field.many:
        return marked_text(node)
    node = first_of_links(node) if target.profile and target.profile.linked else node
    return marked_text(node, _is_badge) or marked_text(node)


def _is_badge(node: LexborNode) -> bool:
    """Return True for a badge such as "New", which comes and goes and would change a name."""
    return is_named(names_in(node.attributes), "badge_markup")


def parse_hit(text: str, target: TargetField, locale: Locale, *, machine: bool = False) -> Hit:
    """Parse a text as the field's type, and return a hit that has a value, is blank or invalid.

    `machine` says that the text is written for programs, as in JSON-LD, and not for people.
    """
    if target.profile and target.profile.spaced:
        text = space_seams(text)
    shown = without_marks(join_cents(text) if target.field.datatype.is_money else text)
    if not shown:
        return Hit("blank")
    if (
        target.profile
        and target.profile.phrases
        and letters_and_digits(shown) in target.profile.phrases
    ):
        return Hit("value", target.profile.phrases[letters_and_digits(shown)], text=shown)
    try:
        if target.column and not machine:
            value, currency = target.column.parse(target.field.datatype, shown)
        else:
            value, currency = target.field.datatype.parse(shown, locale, machine=machine)
        if not target.field.many:
            check_constraints(target.field, value)
    except InvalidValue as error:
        return Hit("invalid", text=shown, reason=str(error))
    return Hit("value", value, currency, shown)


def _list_hit(
    matches: list[Location], locator: Locator, target: TargetField, locale: Locale
) -> Hit | None:
    separator = locator.split or (LINE if locator.attribute == OWN_TEXT else "")
    is_learned = locator.kind != "written"
    if is_learned and locator.css and target.is_text and not locator.attribute:
        nodes = leaf_items(match.node for match in matches if match.node is not None)
        matches = [Location(node, None) for node in nodes]
    items: list[Hit] = []
    for match in matches:
        whole, machine = raw_text(match, target) or ("", False)
        text = (apply_substring(locator.substring, whole) or "") if locator.substring else whole
        machine = machine or locator.kind in UNSEEN_KINDS
        pieces = text.split(separator) if separator else [text]
        pieces = [*map(without_bullet, pieces)] if is_learned else pieces
        items += [parse_hit(piece, target, locale, machine=machine) for piece in pieces]
        items[-1].node = None if separator else match.node
    valid = [item for item in items if item.state == "value"]
    if target.is_text and is_learned and target.profile and not target.profile.subheadings:
        kept = [item for item in valid if not is_subheading(item.text, item.node)]
        valid = kept if 2 * len(kept) > len(valid) else valid
    if not valid:
        return next((item for item in items if item.state == "invalid"), Hit("blank"))
    values = [item.value for item in valid]
    values = without_repeated_lists(values) if is_learned else values
    text = " | ".join(item.text for item in valid[:20])
    return Hit("value", values, valid[0].currency, text, matches[0].node)
