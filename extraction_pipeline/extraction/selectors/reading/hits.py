"""Apply one locator to one record, and parse what it finds into a `Hit`.

For `<p><s>$30</s> <b class="price">$24.90</b></p>`, the locator `.price` gives a hit with the value
"24.90". The steps are: `locate` the matches, take their `raw_text`, cut out the locator's
substring, parse it with `parse_hit`, and check that an amount has the field's role.

An amount's role says what it is, such as today's price, a former price or a fee. `target.usual` is
the field's profile, which records how it looked when it was learned. A "written" locator is the
user's own selector. Texts keep a mark, such as "\\0", at each boundary between elements, until
`without_marks` removes it.

A field is "pinned" if the source file says `pinned: true`. Its selector is then used exactly as
written, and is never repaired.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.values import InvalidValue, Locale
from extraction_pipeline.extraction.ranking import describe_objection
from extraction_pipeline.extraction.selectors.reading import roles
from extraction_pipeline.extraction.selectors.reading.json_paths import json_text
from extraction_pipeline.extraction.selectors.reading.scopes import (
    Scope,
    distinct,
    table_row,
    within_cell,
)
from extraction_pipeline.extraction.selectors.reading.xpaths import Match
from extraction_pipeline.extraction.selectors.stored import ITSELF, OWN_TEXT, Locator
from extraction_pipeline.extraction.selectors.substrings import apply_substring
from extraction_pipeline.extraction.selectors.target import OUTDATED, TargetField
from extraction_pipeline.page import Amount, PriceRole, is_hidden, role_for_field
from extraction_pipeline.page.dom import elements
from extraction_pipeline.page.dom.elements import letters_and_digits, marked_text, without_marks
from extraction_pipeline.page.groups import cards
from extraction_pipeline.sources import check_constraints

# Of a locator's matches, this many are read to see whether they agree.
MATCHES_COMPARED = 6
# A list item with a nested list is that list's heading, if its own text is no longer than this.
LONGEST_HEADING = 40
HEADING_TAGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6"})
_MACHINE_ATTRIBUTES = {"content", "datetime", "value", "href", *elements.IMAGE_ATTRIBUTES}
# Matches the start of "• Salt" or "- Salt", but not of "- 5".
BULLET = re.compile(r"^[•·▪●◦‣][\0 ]*|^[*–-] (?=[^\W\d])")


@dataclass(slots=True)
class Hit:
    """Hold what one locator read: a value, or why there is none."""

    # "refused" and "other" both mean a number in the wrong role, such as a struck-out price. It is
    # "refused" if the field wants today's price, and "other" if it wants one that may be absent.
    state: Literal["value", "blank", "invalid", "refused", "other"]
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
    if not (matches := locate(locator, scope)):
        return None
    if target.field.many:
        return _read_list(matches, locator, target, scope.page.locale)
    memo, hits = {} if memo is None else memo, []
    for match in matches[:MATCHES_COMPARED]:
        node, text, attribute = match
        place = node and node.mem_id, text, attribute, locator.substring, locator.path
        if place not in memo:
            memo[place] = read_match(match, locator, target, scope)
        if hit := memo[place]:
            hits.append(hit)
    if len(hits) < 2:
        return hits[0] if hits else None
    disagree = len({(hit.state, target.key(hit.value)) for hit in hits}) > 1
    if disagree and locator.kind == "written" and not target.field.pinned:
        # Drop the matches outside the field's part of the page. The cart in the menu may share a
        # class with the price.
        hits = [hit for hit in hits if not is_foreign(hit, scope, target)] or hits
    # Take the first hit that is not a number in the wrong role. `target.key` gives the form in
    # which two values are compared.
    first = next((hit for hit in hits if hit.state not in ("refused", "other")), hits[0])
    keys = {target.key(hit.value) for hit in hits if hit.state == "value"}
    return replace(first, ambiguous=bool(keys - {target.key(first.value)}))


def read_value(locator: Locator, scope: Scope, target: TargetField) -> Any:
    """Return the value that a locator reads in a scope, or None."""
    hit = apply_locator(locator, scope, target)
    return hit.value if hit else None


def is_foreign(hit: Hit, scope: Scope, target: TargetField) -> bool:
    """Return True if a hit stands where the field does not belong, such as in a menu."""
    node = hit.node
    return node is not None and target.is_foreign(scope.page, node, is_subject=scope.is_page)


def locate(locator: Locator, scope: Scope) -> list[Match]:
    """Return a locator's matches in a page or a record."""
    if locator.xpath:
        return scope.xpath(locator.xpath)
    if locator.path:
        values = scope.data(locator.path)
        return [Match(None, json_text(value)) for value in values if not isinstance(value, dict)]
    if locator.kind == "role":
        return []  # it points to no place; `templates` finds its amount beside today's price
    if locator.kind == "address":
        return [Match(None, scope.page.url)]
    nodes = _under_heading(locator, scope) if locator.column else scope.select(locator.css)
    if locator.label:
        nodes = distinct(_after_labels(locator, nodes))
    return [Match(node, None, locator.attribute) for node in nodes]


def _under_heading(locator: Locator, scope: Scope) -> list[LexborNode]:
    """Return the matches in the row's cell whose column has the locator's heading."""
    wanted = letters_and_digits(locator.column)
    columns = zip(*table_row(scope.page, scope.nodes[0]), strict=False)
    found = [cell for heading, cell in columns if cell and letters_and_digits(heading) == wanted]
    return within_cell(found[0], locator.css) if len(found) == 1 else []


def _after_labels(locator: Locator, labels: list[LexborNode]) -> Iterator[LexborNode]:
    """Go from each label's element to the value, as the locator's `up` and `then` say."""
    wanted = letters_and_digits(locator.label)
    for label in labels:
        node = label
        for _ in range(locator.up):
            node = node.parent or node
        if not locator.then:
            yield node  # the label is in the value's own text, where `substring` checks for it
        elif letters_and_digits(marked_text(label)) == wanted:
            stop = locator.stop
            for sibling in _next_sibling(node) if stop is None else _section(node, stop):
                yield from [sibling] if locator.then == ITSELF else sibling.css(locator.then)
            # A section is read after the first matching heading only.
            if stop is not None:
                return


def _next_sibling(label: LexborNode) -> list[LexborNode]:
    """Return the element after a label, unless some text stands between them."""
    sibling = elements.neighbour(label)
    between = label.next and label.next.text_content
    return [] if sibling is None or letters_and_digits(between or "") else [sibling]


def _section(heading: LexborNode, stop: str) -> list[LexborNode]:
    """Return a heading's later siblings, up to the one that starts with the text `stop`.

    Return none if no sibling starts with it. If `stop` is "", the next heading of the same or a
    higher rank ends the section.
    """
    section: list[LexborNode] = []
    sibling = elements.neighbour(heading)
    while sibling is not None:
        if stop and letters_and_digits(marked_text(sibling)).startswith(letters_and_digits(stop)):
            return section
        # The tags compare as text, so "h2" and "h3" both end the section of an "h3".
        if not stop and sibling.tag in HEADING_TAGS and str(sibling.tag) <= str(heading.tag):
            return section
        section.append(sibling)
        sibling = elements.neighbour(sibling)
    return [] if stop else section


def read_match(match: Match, locator: Locator, target: TargetField, scope: Scope) -> Hit | None:
    """Read and parse one match of a locator, and check an amount's role."""
    if (raw := raw_text(match, target)) is None:
        return None
    whole, machine = raw
    node = match.node
    if not whole and locator.kind == "written" and match.attribute == OWN_TEXT:
        # The site has wrapped the text in a further element.
        whole, machine = raw_text(match._replace(attribute=""), target) or raw
    text = apply_substring(locator.substring, whole) if locator.substring and whole else whole
    if text is None:
        return None
    # A card may cut a text short, as "Blue cotton sh...", and have all of it in an attribute.
    if target.completes and not scope.is_page and node is not None and cards.is_truncated(text):
        descriptions = cards.descriptions_of(node, scope.nodes[0])
        text = cards.complete_truncated_text(without_marks(text), descriptions)
    hit = parse_hit(text, target, scope.page.locale, machine=machine or locator.is_metadata)
    hit.node = node
    # Only a number that an element shows to people has a role to check.
    if node is None or not target.is_numeric or machine or hit.state == "blank":
        return hit
    # A pinned selector is used as written, except for a former price. Once a sale ends, its
    # selector may match today's price.
    if target.field.pinned and not (target.is_money and role_for_field(target.name) in OUTDATED):
        return hit
    return _check_role(hit, node, target, scope)


def _check_role(hit: Hit, node: LexborNode, target: TargetField, scope: Scope) -> Hit | None:
    """Check a number's role. If it is wrong, try a nearby amount that has the field's role."""
    if hit.state == "invalid":  # the element may have several amounts, as "Was $30, now $25" has
        several = scope.amounts.at(node) if target.is_money else []
        # The upper end of a range, as in "$10 - $20", has the role OTHER.
        is_range = any(each.role is PriceRole.OTHER for each in several)
        one = roles.sole_amount(several, target) if len(several) > 1 and not is_range else None
        return amount_hit(one, target, scope) if one else hit
    role = roles.role_of(scope, node, hit.value, target)
    # The flags are STRUCK and HIDDEN. One is unwanted unless it is expected of this field.
    flags = roles.unwanted_flags(node, target)
    if roles.HIDDEN in flags and not scope.is_page and is_hidden(scope.nodes[0]):
        flags.remove(roles.HIDDEN)  # the whole record is hidden, as behind a "Show more" button
    has_other_role = role is not None and role not in target.roles
    # A struck-out, hidden or outdated price usually has its replacement beside it. A fee has none.
    is_replaced = bool(flags) or (has_other_role and role in {*OUTDATED, PriceRole.CURRENT})
    # An amount that was seen to be something else when the field was learned counts as no match.
    if not is_replaced and roles.is_lookalike(node, hit.text, target):
        return None
    if not flags and not has_other_role:
        return hit
    why = describe_objection({"other_role": 1}, role)
    if not has_other_role:
        why = f"as {' and '.join(sorted(flags))}"
    if is_replaced and (successor := roles.amount_with_role_near(scope, node, target)):
        return amount_hit(successor, target, scope, f"{hit.text} is shown {why}")
    refusal = Hit("refused", text=hit.text, node=node, reason=f"is shown {why}")
    return refusal if target.role is PriceRole.CURRENT else replace(refusal, state="other")


def amount_hit(amount: Amount, target: TargetField, scope: Scope, reason: str = "") -> Hit:
    """Return the hit for an amount that the page has already parsed."""
    hit = parse_hit(amount.value, target, scope.page.locale, machine=True)
    currency, reason = amount.currency or hit.currency, hit.reason or reason
    return Hit(hit.state, hit.value, currency, amount.snippet, amount.element.node, reason)


def raw_text(match: Match, target: TargetField) -> tuple[str, bool] | None:
    """Return (text, machine) for a match, or None if the wanted attribute is missing.

    `machine` is True for text that is written for programs, such as a `content` attribute.
    """
    node, text, attribute = match
    if node is None:
        return " ".join((text or "").split()), False
    # An image that loads lazily has only a placeholder in `src`, so `address_of` looks further.
    if target.datatype.is_address and (attribute == "src" or (text is None and not attribute)):
        address = elements.address_of(node)
        return (address, True) if address else (marked_text(node), False)
    if text is not None:
        return " ".join(text.split()), attribute in _MACHINE_ATTRIBUTES
    if attribute == OWN_TEXT:
        return elements.own_text(node), False
    if attribute := attribute or elements.implied_attribute(node, target.datatype):
        attributes = node.attributes
        if attribute not in attributes:
            return None
        machine = attribute in _MACHINE_ATTRIBUTES or attribute.startswith("data-")
        return " ".join((attributes[attribute] or "").split()), machine
    return _visible_text(node, target), False


def _visible_text(node: LexborNode, target: TargetField) -> str:
    """Return an element's text without struck-out or hidden numbers, or without badges."""
    if target.is_numeric:
        return marked_text(node, lambda inner: bool(roles.unwanted_flags(inner, target, levels=1)))
    if target.field.pinned or target.field.many:
        return marked_text(node)
    # A field that was learned as the text of one link takes the first of "Ann and Bob".
    node = _first_of_links(node) if target.usual.linked else node
    return marked_text(node, _is_badge) or marked_text(node)


def _first_of_links(node: LexborNode) -> LexborNode:
    """Return the first link if a node holds several and little else, or else the node."""
    links = node.css("a")
    if len(links) < 2 or not letters_and_digits(links[0].text()):
        return node
    rest = marked_text(node, lambda inner: inner.tag == "a")
    return links[0] if len(letters_and_digits(rest)) <= len("and") else node


def _is_badge(node: LexborNode) -> bool:
    """Return True for a badge such as "New", which comes and goes and would change a name."""
    return elements.is_named(elements.names_in(node.attributes), "badge_markup")


def parse_hit(text: str, target: TargetField, locale: Locale, *, machine: bool = False) -> Hit:
    """Parse a text as the field's type, and return a hit that has a value, is blank or invalid.

    `machine` says that the text is written for programs, as in JSON-LD, and not for people.
    """
    # The field was learned with "<b>Red</b><b>Large</b>" as two words.
    if target.usual.spaced:
        text = elements.space_seams(text)
    if not (shown := without_marks(elements.join_cents(text) if target.is_money else text)):
        return Hit("blank")
    # `phrases` maps this site's own words for yes and no to True and False.
    if (phrases := target.usual.phrases) and letters_and_digits(shown) in phrases:
        return Hit("value", phrases[letters_and_digits(shown)], text=shown)
    try:
        # In a listing, `column` parses a text in the notation that the whole column uses.
        if target.column and not machine:
            value, currency = target.column.parse(target.datatype, shown)
        else:
            value, currency = target.datatype.parse(shown, locale, machine=machine)
        if not target.field.many:
            check_constraints(target.field, value)
    except InvalidValue as error:
        return Hit("invalid", text=shown, reason=str(error))
    return Hit("value", value, currency, shown)


def _read_list(matches: list[Match], locator: Locator, target: TargetField, locale: Locale) -> Hit:
    """Read all matches as the items of a list field.

    The user's selector is taken as it is. A learned one drops bullets, subheadings and copies.
    """
    separator = locator.split or (elements.LINE if locator.attribute == OWN_TEXT else "")
    is_learned = locator.kind != "written"
    if is_learned and locator.css and target.is_text and not locator.attribute:
        matches = [Match(node) for node in _innermost_items(matches)]
    items: list[Hit] = []
    for match in matches:
        text, machine = raw_text(match, target) or ("", False)
        if locator.substring:
            text = apply_substring(locator.substring, text) or ""
        for piece in text.split(separator) if separator else [text]:
            item = BULLET.sub("", piece) if is_learned else piece
            items.append(parse_hit(item, target, locale, machine=machine or locator.is_metadata))
        # `is_subheading` looks at an item's element, so an item gets one unless the text was split.
        items[-1].node = None if separator else match.node
    valid = [item for item in items if item.state == "value"]
    if target.is_text and is_learned and target.profile and not target.profile.subheadings:
        kept = [item for item in valid if not is_subheading(item.text, item.node)]
        # If half or more look like subheadings, that is just how this list writes its items.
        valid = kept if 2 * len(kept) > len(valid) else valid
    if not valid:
        return next((item for item in items if item.state == "invalid"), Hit("blank"))
    values = [item.value for item in valid]
    values = without_repeated_lists(values) if is_learned else values
    text = " | ".join(item.text for item in valid[:20])
    return Hit("value", values, valid[0].currency, text, matches[0].node)


def _innermost_items(matches: list[Match]) -> Iterator[LexborNode]:
    """Yield the matched items, replacing one that only heads a nested list by the nested items."""
    nested: set[int] = set()
    for node, _, _ in matches:
        if node is None or node.mem_id in nested:
            continue
        inner = node.css("li")[1:] if node.tag == "li" else []  # the first match is `node` itself
        nested.update(each.mem_id for each in inner)
        own = marked_text(node, lambda each: each.tag in ("ul", "ol")) if inner else ""
        is_heading = inner and len(own) <= LONGEST_HEADING and not any(map(str.isdigit, own))
        yield from [each for each in inner if len(each.css("li")) == 1] if is_heading else [node]


def is_subheading(text: str, node: LexborNode | None) -> bool:
    """Return True if an item of a list only announces the next ones, as "For the sauce:" does."""
    if text.endswith(":") or (text.isupper() and text.replace(" ", "").isalpha() and len(text) > 4):
        return True
    if node is None or text[:1].isdigit():
        return False
    bold = node.css_first("strong, b, h2, h3, h4, h5, h6")
    return bold is not None and letters_and_digits(bold.text()) == letters_and_digits(text)


def without_repeated_lists(values: list[Any]) -> list[Any]:
    """Drop the copies of a list that a page repeats for another screen size or for print."""
    for copies in (4, 3, 2):
        size = len(values) // copies
        if size and values == values[:size] * copies:
            return values[:size]
    return values
