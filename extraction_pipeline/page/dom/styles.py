"""Apply the rules of a page's own <style> elements that hide, strike out or raise an element.

`visibility.py` calls `style_of` for each element that a reader looks at. Given the rule
`.sale .was { text-decoration: line-through }`, it returns "text-decoration:line-through;" for a
`<span class="was">` in a sale box, as if that stood in the span's `style` attribute. Such a
declaration is called a mark here, and `_MARKS` lists them all.

A page may carry 700 KB of rules, so its sheets are never parsed whole. A text search finds the few
rules that give a mark. Only when one of them matches an element do we check that it applies on
every screen, and look for a stronger rule that overrides it.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from enum import IntEnum
from functools import lru_cache
from itertools import islice, product
from operator import itemgetter

from msgspec import Struct
from propcache import cached_property
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from extraction_pipeline.page.dom.elements import Attributes, matches

# Ignore a rule that hides more elements than this: a script may well show them later, as with a tab
# or a whole page.
MOST_HIDDEN_ELEMENTS = 8

# By property, the value that readers care about.
_MARKS = {
    "display": "none",
    "visibility": "hidden",
    "text-decoration": "line-through",
    "vertical-align": "super",
}
_HIDING = ("display", "visibility")

_COMMENT = re.compile(r"/\*.*?(?:\*/|$)", re.DOTALL)
_BRACKETS = re.compile(r"\[[^\]]*\]|\((?:[^()]|\([^()]*\))*+\)")  # "[type=text]" or "(.old, .was)"
_SELECTOR = re.compile(rf"(?:[^,()\[]++|{_BRACKETS.pattern})+")  # one of a comma-separated list
# Skips to a selector's last part, as in ".sale > b.was:first-child".
_LAST_PART = re.compile(
    r"(?s:.*[\s>+~])?+(?:[^.#]*+[.#](?P<class_or_id>(?:[\w-]++|\\.)+)|(?P<tag>\w*))"
)
# These depend on what a visitor does, or style a part that is no element.
_NOT_AT_REST = re.compile(r"::|:(?:hover|focus|active|visited|target|before|after|checked|empty)")
_FOR_ALL_SCREENS = re.compile(r"@layer\b.*|@media\s+(?:all|screen)")
_FOR_NO_SCREEN = re.compile(r"@media\s+print\b[^,]*|@(?:-\w+-)?keyframes\b.*")


class StyledTree(LexborHTMLParser):
    """Extend a parsed page with an index of its own style rules."""

    @cached_property
    def rules(self) -> "_RuleIndex":
        """Return the index, which pages with the same sheets share."""
        styles = filter(_is_in_force, self.tags("style"))
        return _index_of(*(_sheet_of(number, style.text()) for number, style in enumerate(styles)))


def style_of(node: LexborNode, attributes: Attributes) -> str:
    """Return the marks that the page's rules give an element, and then its `style` attribute."""
    tree, style = node.parser, attributes.get("style") or ""
    if not isinstance(tree, StyledTree):
        return style
    names = node.tag, attributes.get("class"), attributes.get("id")
    marks = ""
    for name, rules in tree.rules.giving_marks(*names):
        # No mark is given if the `style` attribute sets the property itself, if the element is
        # empty, or if the mark would hide a large element.
        if name in style or node.first_child is None or (name in _HIDING and _is_large(node)):
            continue
        if marking := _applying(rules, node):
            rivals = _applying(tree.rules.giving_other_values(name, *names), node)
            if max(marking + rivals, key=_Rule.strength).is_mark:
                marks += f"{name}:{_MARKS[name]};"
    return marks + style


class _RuleIndex:
    """Look up a page's rules by an element's tag, `class` attribute and id."""

    def __init__(self, *sheets: "_Sheet") -> None:
        self._sheets = sheets
        self._marking = self._by_subject(_MARKS, is_mark=True)
        self._others: dict[str, dict[str, list[_Rule]]] = {}
        self.giving_marks = lru_cache(maxsize=4096)(self._giving_marks)

    def _giving_marks(
        self, tag: str | None, classes: str | None, identifier: str | None
    ) -> tuple[tuple[str, list["_Rule"]], ...]:
        """Return each property that may get its mark on an element, with the rules that give it."""
        by_property: dict[str, list[_Rule]] = {}
        for subject in _subjects(tag, classes, identifier):
            if subject in self._marking:
                for rule in self._marking[subject]:
                    by_property.setdefault(rule.name, []).append(rule)
        return tuple(by_property.items())

    def giving_other_values(
        self, name: str, tag: str | None, classes: str | None, identifier: str | None
    ) -> list["_Rule"]:
        """Return the rules that may set the property `name` of an element to another value."""
        if name not in self._others:
            self._others[name] = self._by_subject([name], is_mark=False)
        # A rule such as `.sale > *` has no subject. It may override a mark, but never gives one.
        subjects = ("", *_subjects(tag, classes, identifier))
        return [rule for subject in subjects for rule in self._others[name].get(subject, ())]

    def _by_subject(self, names: Iterable[str], *, is_mark: bool) -> dict[str, list["_Rule"]]:
        index = defaultdict(list)
        for sheet, name in product(self._sheets, names):
            for rule in _search(sheet, name, is_mark):
                index[rule.subject].append(rule)
        return index


class _Screens(IntEnum):
    """Say on which screens a rule applies, which depends on the @media blocks around it."""

    NONE = 0
    SOME = 1
    ALL = 2


class _Sheet:
    """Hold the text of a page's nth <style> element."""

    def __init__(self, number: int, text: str) -> None:
        self.number = number
        self.text = _COMMENT.sub("", text)

    def screens_at(self, offset: int) -> _Screens:
        """Return the screens on which the rule at an offset of the text applies."""
        return self._blocks[bisect_right(self._blocks, offset, key=itemgetter(0)) - 1][1]

    @cached_property
    def _blocks(self) -> list[tuple[int, _Screens]]:
        """Return each offset at which a block of rules opens or closes, with the screens after."""
        around, offset = [_Screens.ALL], 0
        blocks = [(offset, around[-1])]
        for piece in self.text.split("}"):
            # A plain rule has one "{". A piece with none closes a block, and one with more opens
            # some, as in "@media print { .menu { display: none".
            if piece.count("{") != 1:
                if "{" not in piece and len(around) > 1:
                    around.pop()
                # The last two parts are the rule's own selector and declarations.
                for opening in piece.split("{")[:-2]:
                    around.append(min(around[-1], _screens_of(opening.rpartition(";")[2].strip())))
                blocks.append((offset, around[-1]))
            offset += len(piece) + 1
        return blocks


class _Rule(Struct, gc=False):
    """Hold the value that one selector gives one property."""

    sheet: _Sheet
    offset: int
    selector: str
    subject: str  # the class, id or tag that an element needs to match the selector
    name: str  # of the property
    is_mark: bool
    is_important: bool

    def strength(self) -> tuple[int, ...]:
        """Order rules as a browser does: by `!important`, by specificity, and by their place."""
        plain = re.sub(r"\[[^\]]*\]", "[", self.selector)
        ids = plain.count("#")
        # Attribute tests and pseudo-classes count as classes, except :not, :is and :where.
        classes = len(re.findall(r"[.\[]|:(?!not|is|where)", plain))
        tags = len(re.findall(r"(?:^|[\s>+~(])[a-zA-Z]", plain))
        return self.is_important, ids, classes, tags, self.sheet.number, self.offset

    def applies_to(self, node: LexborNode) -> bool:
        """Return True if the rule counts for an element."""
        # A rule for some screens may show an element, but is no reason to hide it.
        needed = _Screens.ALL if self.is_mark else _Screens.SOME
        return (
            not _NOT_AT_REST.search(self.selector)
            and _matches_any(node, [self])
            and self.sheet.screens_at(self.offset) >= needed
        )


# The pages of one template share all of their sheets, or most of them.
_index_of = lru_cache(maxsize=16)(_RuleIndex)
_sheet_of = lru_cache(maxsize=128)(_Sheet)


@lru_cache(maxsize=512)
def _search(sheet: _Sheet, name: str, is_mark: bool) -> list[_Rule]:
    """Return a rule for each selector that sets a property to its mark, or to any other value."""
    rules, text = [], sheet.text
    previous, listed = 0, ""
    for found in _declaration(name, is_mark).finditer(text):
        offset, is_important = found.start(), "!important" in found[0]
        # Step back from the declaration to the list of selectors before its "{". With no brace
        # since the previous declaration, both are in one rule.
        _, closing, since = text[previous:offset].rpartition("}")
        if closing or "{" in since:
            # In "@import x; @media screen { .a, .b { color: red; " that list is ".a, .b".
            listed = since.rpartition("{")[0].rpartition("{")[2].rpartition(";")[2]
        previous = offset
        for selector in map(str.strip, _SELECTOR.findall(listed) if "," in listed else [listed]):
            rules.append(
                _Rule(sheet, offset, selector, _subject(selector), name, is_mark, is_important)
            )
    return rules


@lru_cache
def _declaration(name: str, is_mark: bool) -> re.Pattern[str]:
    """Return the pattern for a declaration such as "display: none", or for any other `display`.

    It starts with the property's name, since `re` finds a literal start many times faster. The
    look-behind rules out longer names such as `backface-visibility`, while "-line" admits
    `text-decoration-line`.
    """
    test = "=" if is_mark else "!"  # a look-ahead for the mark's value, or against it
    return re.compile(
        rf"{name}(?<![\w-]{name})(?:-line)?\s*:(?{test}[^;{{}}]{{0,200}}{_MARKS[name]})[^;{{}}]*"
    )


def _subjects(tag: str | None, classes: str | None, identifier: str | None) -> list[str]:
    return f"{tag} {classes or ''} {identifier or ''}".split()


def _subject(selector: str) -> str:
    """Return a class, id or tag that an element must have to match: "was" for `.sale > b.was`."""
    ending = selector.rpartition(" ")[2].rpartition(".")[2]
    # Most selectors end in a plain name, and need no regular expression.
    if ending.replace("-", "").isidentifier() and "\\" not in selector:
        return ending
    found = _LAST_PART.match(_BRACKETS.sub("", selector))
    return (found["class_or_id"] or found["tag"]).replace("\\", "") if found else ""


def _is_large(node: LexborNode) -> bool:
    return next(islice(node.traverse(), MOST_HIDDEN_ELEMENTS, None), None) is not None


def _applying(rules: list[_Rule], node: LexborNode) -> list[_Rule]:
    """Return the rules that count for an element. Mostly none matches, which one query shows."""
    if rules and _matches_any(node, rules):
        return [rule for rule in rules if rule.applies_to(node)]
    return []


def _matches_any(node: LexborNode, rules: list[_Rule]) -> bool:
    # `:is` passes over the selectors in it that are invalid.
    with suppress(SelectolaxError):
        return matches(node, f":is({','.join([rule.selector for rule in rules])})")
    return False


def _screens_of(opening: str) -> _Screens:
    """Return the screens for a block's opening, such as "@media print".

    A block that opens with a selector holds nested CSS, which is not supported.
    """
    if not opening.startswith("@") or _FOR_NO_SCREEN.fullmatch(opening):
        return _Screens.NONE
    return _Screens.ALL if _FOR_ALL_SCREENS.fullmatch(opening) else _Screens.SOME


def _is_in_force(style: LexborNode) -> bool:
    is_fallback = style.parent is not None and style.parent.tag == "noscript"
    return not is_fallback and (style.attrs.get("media") or "all") in ("all", "screen")
