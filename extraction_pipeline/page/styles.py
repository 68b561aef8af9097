"""The rules of a page's own <style> elements that hide, strike out or raise an element.

Only plain cases count: a rule that holds on any screen, and that no other rule of the page
overrides for that element. An element's rules are worked out when a reader asks for them, since
most readings touch few elements.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from propcache import cached_property
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from extraction_pipeline.page.markup import Attributes, matches

# A script may well show a larger box later, as it does a tab or a whole page.
MOST_HIDDEN_ELEMENTS = 8
# It opens a rendered page, whose `style` attributes have what the browser saw.
RENDERED_MARK = b"<!--styles applied-->"

# By property, the value that readers care about.
_MARKS = {
    "display": "none",
    "visibility": "hidden",
    "text-decoration": "line-through",
    "vertical-align": "super",
}
_HIDING = ("display", "visibility")
_COMMENT = re.compile(r"/\*.*?(?:\*/|$)", re.DOTALL)
_DECLARATION = re.compile(rf"({'|'.join(_MARKS)})(?:-line)?\s*:([^;]*)")
_SELECTOR = re.compile(r"(?:[^,()]++|\([^()]*\))+")
_BRACKETS = re.compile(r"\[[^\]]*\]|\([^()]*\)")
_COMBINATOR = re.compile(r"[\s>+~]")
_CLASS_OR_ID = re.compile(r"[.#](?:[\w-]++|\\.)+")
_TAG = re.compile(r"\w+")
# These depend on what a visitor does, or style a part that is no element.
_NOT_AT_REST = re.compile(r"::|:(?:hover|focus|active|visited|target|before|after|checked|empty)")
_UNCONDITIONAL = re.compile(r"@layer\b.*|@media\s+(?:all|screen)")
_NEVER_ON_SCREEN = re.compile(r"@media\s+print\b[^,]*|@(?:-\w+-)?keyframes\b.*")


class Rule(NamedTuple):
    """Hold one selector's value for one property."""

    is_important: bool
    selector: str
    property: str
    marks: bool  # it sets the value in `_MARKS`, and not another one
    order: tuple[int, int]  # of its sheet, and within that


RuleWithNeeds = tuple[Rule, frozenset[str]]  # as `_needs` gives them for its selector


class StyledTree(LexborHTMLParser):
    """Extend a parsed page with what its own style rules do to each element."""

    def marks_on(self, node: LexborNode, attributes: Attributes) -> str:
        """Return the declarations that the rules give an element, as in "display:none;"."""
        candidates = self._sheet.rules_for(node.tag, attributes.get("class"), attributes.get("id"))
        if not candidates or node.first_child is None:
            return ""
        found, around = "", self._names_around(node)
        for name, rules in candidates.items():
            possible = [rule for rule, needed in rules if needed <= around]
            if name in (attributes.get("style") or "") or not any(rule.marks for rule in possible):
                continue
            if name in _HIDING and _is_large(node):
                continue
            if not any(_matches(rule.selector, node) for rule in possible if rule.marks):
                continue
            possible += [rule for rule, needed in self._sheet.unnamed[name] if needed <= around]
            if max((r for r in possible if _matches(r.selector, node)), key=_strength).marks:
                found += f"{name}:{_MARKS[name]};"
        return found

    def _names_around(self, node: LexborNode) -> frozenset[str]:
        """Return the classes and ids of an element and of all those around it."""
        known, climbed = self._known_names, []
        current: LexborNode | None = node
        while current is not None and current.is_element_node and current.mem_id not in known:
            climbed.append(current)
            current = current.parent
        names = known.get(current.mem_id, frozenset()) if current else frozenset()
        for element in reversed(climbed):
            attributes = element.attributes
            own = _names(attributes.get("class"), attributes.get("id"))
            names = known[element.mem_id] = names | own if own else names
        return names

    @cached_property
    def _known_names(self) -> dict[int, frozenset[str]]:
        return {}

    @cached_property
    def _sheet(self) -> "Sheet":
        return _sheet_of(tuple(node.text() for node in self.tags("style") if _is_in_force(node)))


class Sheet:
    """Index a page's rules by the class, id or tag that an element needs to match each."""

    def __init__(self, texts: tuple[str, ...]) -> None:
        self._by_name: dict[str, list[Rule]] = {}
        for number, text in enumerate(texts):
            for name, rule in _rules_in(number, text):
                self._by_name.setdefault(name, []).append(rule)
        # By property, those that name no element, as `.sale > *`. They only settle a contest.
        unnamed = self._by_name.pop("", [])
        self.unnamed = {name: _with_needs(unnamed, name) for name in _MARKS}
        self.rules_for = lru_cache(maxsize=4096)(self._rules_for)

    def _rules_for(
        self, tag: str | None, classes: str | None, identifier: str | None
    ) -> dict[str, list[RuleWithNeeds]]:
        """Return the rules that may match an element, for each property that one of them marks."""
        names = [tag or "", *_names(classes, identifier)]
        rules = [rule for name in names for rule in self._by_name.get(name, ())]
        marked = {rule.property for rule in rules if rule.marks}
        return {name: _with_needs(rules, name) for name in _MARKS if name in marked}


def is_rendered(html: bytes) -> bool:
    """Return True for a browser's copy of a page, whose style rules are already applied."""
    return RENDERED_MARK in html[:64]


def style_of(node: LexborNode, attributes: Attributes | None = None) -> str:
    """Return an element's `style` attribute, after the marks that the page's own rules give it.

    A caller that has the element's `attributes` can pass them, as they are slow to get.
    """
    attributes = node.attributes if attributes is None else attributes
    tree, own = node.parser, attributes.get("style") or ""
    return tree.marks_on(node, attributes) + own if isinstance(tree, StyledTree) else own


@lru_cache(maxsize=16)  # the pages of one template share their rules
def _sheet_of(texts: tuple[str, ...]) -> Sheet:
    return Sheet(texts)


@lru_cache(maxsize=64)  # where a template's pages differ in one sheet, they share the others
def _rules_in(number: int, sheet: str) -> list[tuple[str, Rule]]:
    """Return the rules of a page's nth sheet, each with the name under which it is indexed."""
    rules = []
    for order, (selectors, declarations, is_conditional) in enumerate(_blocks(sheet)):
        at_rest = [s.strip() for s in _SELECTOR.findall(selectors) if not _NOT_AT_REST.search(s)]
        for name, value in declarations:
            marks = _MARKS[name] in value
            # A rule for some screens may show an element, but is no reason to hide it.
            for selector in () if marks and is_conditional else at_rest:
                rule = Rule("!important" in value, selector, name, marks, (number, order))
                rules.append((_own_name(selector), rule))
    return rules


def _is_in_force(style: LexborNode) -> bool:
    is_fallback = style.parent is not None and style.parent.tag == "noscript"
    return not is_fallback and (style.attrs.get("media") or "all") in ("all", "screen")


def _is_large(node: LexborNode) -> bool:
    return next(islice(node.traverse(), MOST_HIDDEN_ELEMENTS, None), None) is not None


def _blocks(sheet: str) -> Iterator[tuple[str, list[tuple[str, str]], bool]]:
    """Yield each rule's selectors and declarations, and whether only some screens have it."""
    around: list[str] = []
    *closed, _ = _COMMENT.sub("", sheet).split("}")
    for text in closed:
        *opened, inside = text.split("{")
        around += [each.rpartition(";")[2].strip() for each in opened]
        if not around:
            continue
        selectors = around.pop()
        # Looking for the words first is several times as fast as the pattern alone.
        if not any(map(inside.__contains__, _MARKS)):
            continue
        declarations = _DECLARATION.findall(inside)
        is_plain = declarations and all(each.startswith("@") for each in around)
        if is_plain and not any(map(_NEVER_ON_SCREEN.fullmatch, around)):
            yield selectors, declarations, not all(map(_UNCONDITIONAL.fullmatch, around))


def _own_name(selector: str) -> str:
    """Return a class, id or tag that the element of a selector must have, or nothing."""
    last = _COMBINATOR.split(_BRACKETS.sub("", selector))[-1]
    found = _CLASS_OR_ID.search(last) or _TAG.match(last)
    return found[0].replace("\\", "") if found else ""


@lru_cache(maxsize=16384)
def _names(classes: str | None, identifier: str | None) -> frozenset[str]:
    """Spell an element's classes and id as a selector does."""
    names = [f".{name}" for name in (classes or "").split()]
    return frozenset([*names, f"#{identifier}"] if identifier else names)


def _with_needs(rules: list[Rule], name: str) -> list[RuleWithNeeds]:
    return [(rule, _needs(rule.selector)) for rule in rules if rule.property == name]


@lru_cache(maxsize=16384)
def _needs(selector: str) -> frozenset[str]:
    """Return classes and ids that an element or those around it must have for a selector to match.

    Most of a theme's rules are for other pages, and this rules them out without a search.
    """
    plain = "" if "\\" in selector else re.sub(r"\[[^\]]*\]|\(.*\)", "", selector)
    without_siblings = re.sub(r"[^\s>+~]*+\s*+[+~]", " ", plain)
    return frozenset(re.findall(r"[.#][\w-]+", without_siblings))


def _matches(selector: str, node: LexborNode) -> bool:
    with suppress(SelectolaxError):
        return matches(node, selector)
    return False


def _strength(rule: Rule) -> tuple[bool, int, int, int, tuple[int, int]]:
    """Order rules as a browser does: by `!important`, by specificity, and by their place."""
    plain = re.sub(r"\[[^\]]*\]", "[", rule.selector)
    classes = len(re.findall(r"[.\[]|:(?!not|is|where)", plain))
    tags = len(re.findall(r"(?:^|[\s>+~(])[a-zA-Z]", plain))
    return rule.is_important, plain.count("#"), classes, tags, rule.order
