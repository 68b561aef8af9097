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
_BRACE = re.compile(r"([^{}]*+)([{}]|$)")
_DECLARATION = re.compile(rf"({'|'.join(_MARKS)})(?:-line)?\s*:([^;]*)")
_SELECTOR = re.compile(r"(?:[^,()]|\([^()]*\))+")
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
    order: int


class StyledTree(LexborHTMLParser):
    """Extend a parsed page with what its own style rules do to each element."""

    _classes: set[str] | None = None  # all that the page uses, once a reader has walked it

    def marks_on(self, node: LexborNode) -> str:
        """Return the declarations that the rules give an element, as in "display:none;"."""
        if node.first_child is None or not self._sheet.has_marks:
            return ""
        attributes = node.attributes
        names = (node.tag, attributes.get("class"), attributes.get("id"))
        found = ""
        for name, rules in self._sheet.rules_for(*names).items():
            if name in (attributes.get("style") or "") or (name in _HIDING and _is_large(node)):
                continue
            if not any(self._matches(rule.selector, node) for rule in rules if rule.marks):
                continue
            rules = rules + self._sheet.unnamed.get(name, [])
            if max((r for r in rules if self._matches(r.selector, node)), key=_strength).marks:
                found += f"{name}:{_MARKS[name]};"
        return found

    def may_be_styled(self, root: LexborNode) -> list[LexborNode]:
        """Return the elements with content to which some rule may give a mark."""
        found, names = [], set()
        for node in root.traverse() if self._sheet.has_marks else ():
            attributes = node.attributes
            classes = attributes.get("class")
            names.add(classes or "")
            if self._sheet.rules_for(node.tag, classes, attributes.get("id")):
                found.append(node)
        if root.tag == "body" and root.parent:
            self._classes = set(" ".join([*names, root.parent.attrs.get("class") or ""]).split())
        return [node for node in found if node.first_child is not None]

    def _matches(self, selector: str, node: LexborNode) -> bool:
        if selector not in self._matched:
            self._matched[selector] = set()
            # Most of a theme's rules are for other pages, and each search walks the whole tree.
            if self._classes is None or _classes_in(selector) <= self._classes:
                with suppress(SelectolaxError):
                    self._matched[selector] = {each.mem_id for each in self.css(selector)}
        return node.mem_id in self._matched[selector]

    @cached_property
    def _matched(self) -> dict[str, set[int]]:
        return {}

    @cached_property
    def _sheet(self) -> "Sheet":
        return _sheet_of(tuple(node.text() for node in self.css("style") if _is_in_force(node)))


class Sheet:
    """Index a page's rules by the class, id or tag that an element needs to match each."""

    def __init__(self, texts: tuple[str, ...]) -> None:
        self._by_name: dict[str, list[Rule]] = {}
        blocks = (block for text in texts for block in _blocks(text))
        for order, (selectors, declarations, is_conditional) in enumerate(blocks):
            for name, value in declarations:
                marks = _MARKS[name] in value
                for selector in map(str.strip, _SELECTOR.findall(selectors)):
                    # A rule for some screens may show an element, but is no reason to hide it.
                    if not _NOT_AT_REST.search(selector) and not (marks and is_conditional):
                        rule = Rule("!important" in value, selector, name, marks, order)
                        self._by_name.setdefault(_own_name(selector), []).append(rule)
        self.has_marks = any(rule.marks for rules in self._by_name.values() for rule in rules)
        # By property, those that name no element, as `.sale > *`. They only settle a contest.
        self.unnamed: dict[str, list[Rule]] = {}
        for rule in self._by_name.pop("", []):
            self.unnamed.setdefault(rule.property, []).append(rule)
        self.rules_for = lru_cache(maxsize=4096)(self._rules_for)

    def _rules_for(
        self, tag: str | None, classes: str | None, identifier: str | None
    ) -> dict[str, list[Rule]]:
        """Return the rules that may match an element, for each property that one of them marks."""
        names = [tag or "", f"#{identifier}", *(f".{name}" for name in (classes or "").split())]
        rules = [rule for name in names for rule in self._by_name.get(name, ())]
        marked = {rule.property for rule in rules if rule.marks}
        return {name: [rule for rule in rules if rule.property == name] for name in marked}


def style_of(node: LexborNode) -> str:
    """Return an element's `style` attribute, after the marks that the page's own rules give it."""
    tree, own = node.parser, node.attrs.get("style") or ""
    return tree.marks_on(node) + own if isinstance(tree, StyledTree) else own


def styled_in(root: LexborNode) -> list[LexborNode]:
    """Return the elements under a node to which the page's own rules may give a mark."""
    tree = root.parser
    return tree.may_be_styled(root) if isinstance(tree, StyledTree) else []


@lru_cache(maxsize=16)  # the pages of one template share their rules
def _sheet_of(texts: tuple[str, ...]) -> Sheet:
    return Sheet(texts)


def _is_in_force(style: LexborNode) -> bool:
    is_fallback = style.parent is not None and style.parent.tag == "noscript"
    return not is_fallback and (style.attrs.get("media") or "all") in ("all", "screen")


def _is_large(node: LexborNode) -> bool:
    return next(islice(node.traverse(), MOST_HIDDEN_ELEMENTS, None), None) is not None


def _blocks(sheet: str) -> Iterator[tuple[str, list[tuple[str, str]], bool]]:
    """Yield each rule's selectors and declarations, and whether only some screens have it."""
    around: list[str] = []
    for text, brace in _BRACE.findall(_COMMENT.sub("", sheet)):
        if brace == "{":
            around.append(text.rpartition(";")[2].strip())
        elif around:
            selectors, declarations = around.pop(), _DECLARATION.findall(text)
            is_plain = declarations and all(each.startswith("@") for each in around)
            if is_plain and not any(map(_NEVER_ON_SCREEN.fullmatch, around)):
                yield selectors, declarations, not all(map(_UNCONDITIONAL.fullmatch, around))


def _own_name(selector: str) -> str:
    """Return a class, id or tag that the element of a selector must have, or nothing."""
    last = re.split(r"[\s>+~]", re.sub(r"\[[^\]]*\]|\([^()]*\)", "", selector))[-1]
    found = re.search(r"[.#](?:[\w-]|\\.)+", last) or re.match(r"\w+", last)
    return found[0].replace("\\", "") if found else ""


@lru_cache(maxsize=8192)
def _classes_in(selector: str) -> frozenset[str]:
    """Return the classes that a page must use for the selector to match."""
    plain = "" if "\\" in selector else re.sub(r"\[[^\]]*\]|\(.*\)", "", selector)
    return frozenset(re.findall(r"\.([\w-]+)", plain))


def _strength(rule: Rule) -> tuple[bool, int, int, int, int]:
    """Order rules as a browser does: by `!important`, by specificity, and by their place."""
    plain = re.sub(r"\[[^\]]*\]", "[", rule.selector)
    classes = len(re.findall(r"[.\[]|:(?!not|is|where)", plain))
    tags = len(re.findall(r"(?:^|[\s>+~(])[a-zA-Z]", plain))
    return rule.is_important, plain.count("#"), classes, tags, rule.order
