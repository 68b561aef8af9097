"""Tell what a visitor sees of a page, as far as its tags, classes and own styles show."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from operator import attrgetter

from propcache import cached_property
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from extraction_pipeline.page.dom.elements import Attributes, matches

# The rules of a page's own <style> elements that hide, strike out or raise an element.
# --------------------------------------------------------------------------------------------------
# Only simple cases count: a rule that applies on every screen, and that no other rule overrides for
# the element. A "mark" is one of the declarations in `_MARKS`. An element's rules are worked out on
# demand, since most readers look at few elements.

# Ignore a rule that hides more elements than this: a script may well show them later, as with a tab
# or a whole page.
MOST_HIDDEN_ELEMENTS = 8
# Starts a page that the browser rendered. Its `style` attributes already have the computed styles.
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
_SELECTOR = re.compile(r"(?:[^,()]++|\([^()]*\))+")  # one selector of a comma-separated list
_BRACKETS = re.compile(r"\[[^\]]*\]|\([^()]*\)")
_ARGUMENTS = re.compile(r"\[[^\]]*\]|\(.*\)")  # with nested brackets
_SIBLING = re.compile(r"[^\s>+~]*+\s*+[+~]")  # the "h2 +" of "h2 + p"
_COMBINATOR = re.compile(r"[\s>+~]")
_CLASS_OR_ID = re.compile(r"[.#](?:[\w-]++|\\.)+")
_TAG = re.compile(r"\w+")
# These depend on what a visitor does, or style a part that is no element.
_NOT_AT_REST = re.compile(r"::|:(?:hover|focus|active|visited|target|before|after|checked|empty)")
_UNCONDITIONAL = re.compile(r"@layer\b.*|@media\s+(?:all|screen)")
_NEVER_ON_SCREEN = re.compile(r"@media\s+print\b[^,]*|@(?:-\w+-)?keyframes\b.*")


class StyleRule:
    """Hold one selector's value for one property."""

    def __init__(self, selector: str, name: str, value: str, order: tuple[int, int]) -> None:
        """`order` is the index of the rule's sheet, and the rule's index in that sheet."""
        self.selector, self.property = selector, name
        self.marks = _MARKS[name] in value
        self._is_important = "!important" in value
        self._order = order

    @cached_property
    def needs(self) -> frozenset[str]:
        """Return classes and ids that an element or those around it must have to match.

        Most of a theme's rules are for other pages, and this rules them out without a search.
        """
        plain = "" if "\\" in self.selector else _ARGUMENTS.sub("", self.selector)
        if "+" in plain or "~" in plain:
            plain = _SIBLING.sub(" ", plain)
        return frozenset(_CLASS_OR_ID.findall(plain))

    @cached_property
    def strength(self) -> tuple[object, ...]:
        """Order rules as a browser does: by `!important`, by specificity, and by their place."""
        plain = re.sub(r"\[[^\]]*\]", "[", self.selector)
        classes = len(re.findall(r"[.\[]|:(?!not|is|where)", plain))
        tags = len(re.findall(r"(?:^|[\s>+~(])[a-zA-Z]", plain))
        return self._is_important, plain.count("#"), classes, tags, self._order

    def matches(self, node: LexborNode) -> bool:
        """Return True if the rule applies to an element. An invalid selector applies to none."""
        with suppress(SelectolaxError):
            return matches(node, self.selector)
        return False


class StyledTree(LexborHTMLParser):
    """Extend a parsed page with what its own style rules do to each element."""

    def marks_on(self, node: LexborNode, attributes: Attributes) -> str:
        """Return the declarations that the rules give an element, as in "display:none;"."""
        names = node.tag or "", attributes.get("class"), attributes.get("id")
        marking = self._sheet.marking_rules(*names)
        if not marking or node.first_child is None:
            return ""
        around, found = self._names_around(node), ""
        possible = [rule for rule in marking if rule.needs <= around]
        for name in _MARKS if possible else ():
            rules = [rule for rule in possible if rule.property == name]
            if not rules or name in (attributes.get("style") or ""):
                continue
            if name in _HIDING and _is_large(node):
                continue
            if not (strongest := _strongest(rules, node)):
                continue
            rivals = [rule for rule in self._sheet.rivals(name, *names) if rule.needs <= around]
            stronger = [rule for rule in rivals if rule.strength > strongest.strength]
            if (_strongest(stronger, node) or strongest).marks:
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
    def _sheet(self) -> "StyleSheet":
        return _sheet_of(tuple(node.text() for node in self.tags("style") if _is_in_force(node)))


class StyleSheet:
    """Index a page's rules by the class, id or tag that an element needs to match each."""

    def __init__(self, texts: tuple[str, ...]) -> None:
        self._all: defaultdict[str, list[StyleRule]] = defaultdict(list)
        self._marking: defaultdict[str, list[StyleRule]] = defaultdict(list)
        for number, text in enumerate(texts):
            for name, rule in _rules_in(number, text):
                self._all[name].append(rule)
                if rule.marks:
                    self._marking[name].append(rule)
        self.marking_rules = lru_cache(maxsize=4096)(self._marking_rules)

    def rivals(
        self, name: str, tag: str, classes: str | None, identifier: str | None
    ) -> list[StyleRule]:
        """Return all rules for a property that may match an element.

        They include rules with no class, id or tag of their own, such as `.sale > *`. Those are
        only used to see whether a marking rule is overridden.
        """
        names = ("", tag, *_names(classes, identifier))
        return [rule for each in names for rule in self._all.get(each, ()) if rule.property == name]

    def _marking_rules(
        self, tag: str, classes: str | None, identifier: str | None
    ) -> list[StyleRule]:
        """Return the rules that may give an element a mark."""
        names = (tag, *_names(classes, identifier))
        return [rule for each in names for rule in self._marking.get(each, ())]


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
def _sheet_of(texts: tuple[str, ...]) -> StyleSheet:
    return StyleSheet(texts)


@lru_cache(maxsize=64)  # where a template's pages differ in one sheet, they share the others
def _rules_in(number: int, sheet: str) -> list[tuple[str, StyleRule]]:
    """Return the rules of a page's nth sheet, each with the name under which it is indexed."""
    rules = []
    for order, (selectors, declarations, is_conditional) in enumerate(_blocks(sheet)):
        at_rest = [s.strip() for s in _SELECTOR.findall(selectors) if not _NOT_AT_REST.search(s)]
        for name, value in declarations:
            # A rule for some screens may show an element, but is no reason to hide it.
            if not (is_conditional and _MARKS[name] in value):
                rules += [
                    (_own_name(s), StyleRule(s, name, value, (number, order))) for s in at_rest
                ]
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
        # Most rules set none of the properties, and are passed over with the least work.
        may_mark = "display" in text or "visib" in text or "-decor" in text or "vertical-" in text
        if not may_mark and text.count("{") == 1:
            continue
        *opened, inside = text.split("{")
        around += [each.rpartition(";")[2].strip() for each in opened]
        if not around:
            continue
        selectors = around.pop()
        declarations = _DECLARATION.findall(inside)
        is_plain = declarations and all(each.startswith("@") for each in around)
        if is_plain and not any(map(_NEVER_ON_SCREEN.fullmatch, around)):
            yield selectors, declarations, not all(map(_UNCONDITIONAL.fullmatch, around))


def _own_name(selector: str) -> str:
    """Return a class, id or tag that the element of a selector must have, or nothing."""
    plain = _BRACKETS.sub("", selector) if "[" in selector or "(" in selector else selector
    last = _COMBINATOR.split(plain)[-1]
    found = _CLASS_OR_ID.search(last) or _TAG.match(last)
    return found[0].replace("\\", "") if found else ""


@lru_cache(maxsize=16384)
def _names(classes: str | None, identifier: str | None) -> frozenset[str]:
    """Spell an element's classes and id as a selector does."""
    names = [f".{name}" for name in (classes or "").split()]
    return frozenset([*names, f"#{identifier}"] if identifier else names)


def _strongest(rules: list[StyleRule], node: LexborNode) -> StyleRule | None:
    """Return the strongest of the rules that match an element."""
    by_strength = sorted(rules, key=attrgetter("strength"), reverse=True)
    return next((rule for rule in by_strength if rule.matches(node)), None)


# What a reader of the page sees, as far as its tags, its classes and its own styles tell.
# --------------------------------------------------------------------------------------------------

UNSEEN_TAGS = frozenset({"head", "noscript", "script", "style", "template", "title"})
STRUCK_TAGS = frozenset({"del", "s", "strike"})

_MAY_HIDE = (
    ":is([hidden], [style*=none i], [style*=hidden i], [style*=collapse i], [class*=hid], .d-none)"
)
_HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*(?:hidden|collapse)", re.I)
_HIDING_CLASS = re.compile(r"(?:^|\s)(?:(?:[a-z]{1,3}-)?(?:hidden|hide)|d-none)(?!\S)")
# `hidden md:block` hides only on a phone.
_SHOWN_WHEN_WIDE = re.compile(r"\b(?:sm|md|lg|xl)[:-](?:block|flex|grid|inline|table)")
_STRIKING_CLASS = re.compile(r"strike(?!r)|line-?through|crossed|barr(?:ed?|ato)\b|tachado", re.I)
_RAISING_STYLE = re.compile(r"vertical-align\s*:\s*super", re.I)
_FEW_ELEMENTS = 20
MAY_RAISE = "sup, [style*=super i]"


def hides_content(node: LexborNode, attributes: Attributes | None = None) -> bool:
    """Return True if this element itself hides its content.

    Text for screen readers does not count as hidden. A caller that already has the `attributes` can
    pass them.
    """
    if (tag := node.tag) in UNSEEN_TAGS:
        return True
    # Pages hide their whole body until a script has run.
    if not node.is_element_node or tag in ("html", "body"):
        return False
    attributes = node.attributes if attributes is None else attributes
    style = style_of(node, attributes)
    return "hidden" in attributes or _is_hidden_by_style(style, attributes.get("class"))


@lru_cache(maxsize=4096)
def _is_hidden_by_style(style: str | None, classes: str | None) -> bool:
    if style and _HIDING_STYLE.search(style):
        return True
    return bool(classes and _HIDING_CLASS.search(classes) and not _SHOWN_WHEN_WIDE.search(classes))


def hidden_in(root: LexborNode) -> set[int]:
    """Return the `mem_id` of the elements that hide themselves by an attribute or a style rule."""
    suspects = root.traverse() if isinstance(root.parser, StyledTree) else root.css(_MAY_HIDE)
    return {node.mem_id for node in suspects if hides_content(node)}


def strikes_content(node: LexborNode) -> bool:
    """Return True if this element itself strikes its content through."""
    if node.tag in STRUCK_TAGS:
        return True
    if not node.is_element_node:
        return False
    attributes = node.attributes
    return (
        "line-through" in style_of(node, attributes)
        or bool(_STRIKING_CLASS.search(attributes.get("class") or ""))
        or any("strike" in name and value == "true" for name, value in attributes.items())
    )


def raises_content(node: LexborNode) -> bool:
    """Return True if this element itself raises its content above the line."""
    return node.tag == "sup" or bool(_RAISING_STYLE.search(style_of(node)))


def is_hidden(node: LexborNode) -> bool:
    """Return True if the node, or an element around it, hides it."""
    return _holds_for_any_ancestor(hides_content, node)


def is_struck(node: LexborNode) -> bool:
    """Return True if the node, or an element around it, strikes it through."""
    return _holds_for_any_ancestor(strikes_content, node)


def hidden_wrappers(tree: LexborHTMLParser) -> set[int]:
    """Return the `mem_id` of hidden wrappers that hold most of the page, until a script has run.

    They stand around the <h1> or high in <main>.
    """
    main, node = tree.css_first("main"), tree.css_first("h1")
    suspects = tree.css("main > *, main > * > *, main > * > * > *") if main else []
    while node is not None:
        suspects.append(node)
        node = node.parent
    hidden = [suspect for suspect in suspects if hides_content(suspect)]
    total = len((main or tree).css("*")) if hidden else 0
    return {each.mem_id for each in hidden if len(each.css("*")) > max(total / 2, _FEW_ELEMENTS)}


def decode_masked_emails(tree: LexborHTMLParser) -> None:
    """Decode the e-mail addresses that Cloudflare masks, as its script would."""
    for node in tree.css("[data-cfemail]"):
        if re.fullmatch("(?:[0-9a-fA-F]{2})+", code := node.attrs.get("data-cfemail") or ""):
            key, *masked = bytes.fromhex(code)
            parent = node.parent
            node.replace_with(bytes(byte ^ key for byte in masked).decode(errors="replace"))
            if parent is not None:
                parent.merge_text_nodes()


def _holds_for_any_ancestor(test: Callable[[LexborNode], bool], node: LexborNode | None) -> bool:
    while node is not None:
        if test(node):
            return True
        node = node.parent
    return False
