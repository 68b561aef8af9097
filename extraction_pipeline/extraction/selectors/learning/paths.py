"""Derive the CSS locators that lead to one element.

For the price in `<div class="offer"><b class="price css-1x2y">`, they are its name (".price"), its
path ("div.offer > b.price") and its position (".offer > b:nth-of-type(2)"). A "name" is a class, an
id or an attribute such as `itemprop`. Names that are generated or vary by item are avoided.

A `case` is one field's trusted value in one record, and its `roots` are that record's top elements.
An element's `depth` is 1 for <body>. `upwards(n)` gives the element and its ancestors, `n` at most.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from extraction_pipeline.common.values import resolve_url
from extraction_pipeline.extraction.ranking import weights
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase
from extraction_pipeline.extraction.selectors.stored import Locator, LocatorKind
from extraction_pipeline.extraction.selectors.target import TargetField, content_words, words_of
from extraction_pipeline.page import Element
from extraction_pipeline.page.dom.elements import letters_and_digits

WEIGHT = weights("locator")
NAMES_TRIED, WRAPPERS_TRIED, ANCESTORS_TRIED = 3, 4, 8
LONGEST_NAME = 60
LONGEST_TRAIL = 20  # the most texts that breadcrumbs may have
NAMING_ATTRIBUTES = (
    *("itemprop", "data-testid", "data-test-id", "data-test", "data-qa", "data-cy", "property"),
    *("data-component", "data-component-type", "data-automation-id"),
    *("data-field", "data-label", "data-th", "rel", "name", "aria-label", "id"),
)
# A record seldom has two of these, so the tag alone says which element is meant.
_DISTINCTIVE_TAGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6", "a", "img", "time", "address"})
_IDENTIFIER = re.compile(r"[^\W\d][\w-]*")
# Matches a generated class, which has no meaning and changes with each build. It has a tool's
# prefix ("css-1x2y3z"), mixed letters and digits ("a1b"), a leading "_", or capitals where no word
# starts ("kXYz", "AbCd", "bdVaJa", "hjkLm").
_GENERATED = re.compile(
    r"^(?:css|sc|jsx|svelte|astro|ng)-|[a-zA-Z]\d+[a-zA-Z]|\d[a-zA-Z]+\d|[a-z][A-Z]{2}|"
    r"[A-Z][a-z][A-Z]|^_|(?:^|[-_])[a-z]{1,2}[A-Z]|^[a-zA-Z]{2,4}[A-Z][a-zA-Z]{1,2}$"
)
# Matches a CSS-modules class, such as "Card_price__3xK9a", and captures "Card_price__".
_MODULE = re.compile(r"(.*[a-zA-Z]{3}__)(?=.*[A-Z\d])[\w-]{5,6}")
# Matches a class or id that varies by record or page, such as "post-1234", "odd" or "is-active".
_VARYING = re.compile(
    r"\d{3}$|[-_]\d{3,}[-_]|(?:^|[-_])(?:odd|even|alt|first|last|active|selected|current|open|"
    r"loaded|lazy|focus|hover)(?:$|[-_])|^(?:is|has|tag|category|status|no)-",
    re.IGNORECASE,
)


class Name(NamedTuple):
    """Hold the CSS for one name of an element, and the words in that name."""

    kind: LocatorKind
    css: str
    words: frozenset[str]  # empty if the name is generated, or only describes layout

    def weight(self, target: TargetField) -> float:
        """Return its locator's weight, which is higher if it has meaning or names the field."""
        weight = WEIGHT[self.kind] * (1 if self.words else WEIGHT["weakened"])
        return weight + WEIGHT["names_field"] * target.named_by(self.words)


def element_locators(element: Element, case: TrainingCase) -> Iterator[Locator]:
    """Yield an element's locators, except those that first match a wider text around it."""
    index = case.page.text_index
    for locator in _ways_to(element, case):
        first = index.outline.element_of(next(iter(case.scope.select(locator.css)), None))
        if first and not (first.holds(element) and index.length(first) > index.length(element)):
            yield locator


def _ways_to(element: Element, case: TrainingCase) -> Iterator[Locator]:
    def locator(kind: LocatorKind, css: str, found: Element, weight: float) -> Locator:
        unique = _matches_only(css, found, case)
        weight *= 1 if unique else WEIGHT["shared"]
        return Locator(kind, css=css, weight=round(weight, 2), unique=unique)

    if not case.target.field.many and (css := _last_breadcrumb_path(element, case)):
        yield locator("structure", css, element, WEIGHT["structure"])
        return
    # The wrappers of an element are itself and the ancestors that add no text.
    wrappers = [each for each in element.wrappers() if case.covers(each)]
    if case.target.datatype.is_address or element.tag == "time":
        wrappers = [element]
    # Once a wrapper has a name with meaning, the names of those further out weigh less.
    share = 1.0
    for wrapper in wrappers[:WRAPPERS_TRIED]:
        names = ranked_names(wrapper, case)[:NAMES_TRIED]
        for name in names:
            css = _narrowed(name.css, wrapper, case)
            yield locator(name.kind, css, wrapper, share * name.weight(case.target))
        if wrapper.tag == "h1":
            yield locator(
                "structure", _narrowed("h1", wrapper, case), wrapper, share * WEIGHT["class"]
            )
        if any(name.words for name in names):
            share *= WEIGHT["weakened"]
    is_distinctive = any(stable_classes(each) or each.tag in _DISTINCTIVE_TAGS for each in wrappers)
    kind: LocatorKind = "structure" if is_distinctive else "position"
    yield locator(kind, _class_path(element, case), element, WEIGHT[kind])
    # Inline markup comes and goes within a cell or paragraph, so locate the outer wrapper too.
    for each in dict.fromkeys([wrappers[-1], element]):
        yield Locator("position", css=counted_path(each, case), weight=WEIGHT["position"])


def _narrowed(css: str, element: Element, case: TrainingCase) -> str:
    """Prefix a selector with an ancestor's name, if it needs that to match only this element."""
    if _matches_only(css, element, case):
        return css
    for ancestor in ancestors_within(element, case)[:ANCESTORS_TRIED]:
        for name in ranked_names(ancestor, case)[:2]:
            if _matches_only(narrowed := f"{name.css} {css}", element, case):
                return narrowed
    return css


def _class_path(element: Element, case: TrainingCase) -> str:
    """Return a path of tags and classes from the nearest ancestor that makes it unique."""
    steps: list[str] = []
    for each in element.upwards(ANCESTORS_TRIED):
        if root := _root_step(each, case):
            return " > ".join([root, *steps])
        steps.insert(0, step_of(each))
        if len(steps) > 1 and "." in steps[0] and _matches_only(" > ".join(steps), element, case):
            break
    return " > ".join(steps)


def counted_path(element: Element, case: TrainingCase) -> str:
    """Return a path by positions, from the root or the nearest uniquely named ancestor."""
    steps: list[str] = []
    for each in element.upwards():
        if root := _root_step(each, case):
            return " > ".join([root, *steps])
        # Only a whole page's path may start at a named ancestor. In a listing it starts at the
        # record.
        for name in names_of(each)[:2] if steps and case.scope.is_page else ():
            if name.words and _matches_only(name.css, each, case):
                return " > ".join([name.css, *steps])
        steps.insert(0, counted_step(each))
    return " > ".join(steps)


def _last_breadcrumb_path(element: Element, case: TrainingCase) -> str:
    """Return a path that counts from the end, if the element is the last category in breadcrumbs.

    The number of steps before it varies from page to page.
    """
    page, outline = case.page, case.page.full_outline
    # The trail is the nearest element with several links.
    trail = next((each for each in element.upwards(4) if len(outline.links_in(each)) > 1), None)
    if not (trail and case.scope.is_page) or trail is element or not is_in_breadcrumbs(trail):
        return ""
    step, *inner = path_down_to(trail, element)
    later = [each for each in outline.children(trail) if each.index > step.index]
    # Only the page itself may follow its last category.
    for link in (link for each in later for link in outline.links_in(each)):
        address = resolve_url(link.attribute("href"), page.locale.base_url)
        is_title = letters_and_digits(link.text) == letters_and_digits(page.heading_text)
        if address not in (page.url, page.final_url) and not is_title:
            return ""
    unique = (name.css for name in names_of(trail) if _matches_only(name.css, trail, case))
    start = next(unique, "") or counted_path(trail, case)
    # In "Home > Kitchen > Kettles > Steel Kettle", the <li> of "Kettles" is second from the end.
    place = 1 + sum(each.tag == step.tag for each in later)
    return " > ".join(
        [start, f"{tag_of(step)}:nth-last-of-type({place})", *map(counted_step, inner)]
    )


def is_in_breadcrumbs(element: Element) -> bool:
    """Return True in the trail of links that leads from the home page to this one."""
    around = element.upwards(levels=6, size=LONGEST_TRAIL)
    return any("crumb" in f"{each.names} {each.attribute('aria-label').lower()}" for each in around)


def _root_step(element: Element, case: TrainingCase) -> str:
    """Return a path's first step if the element is a root of the page or record, or else ""."""
    if case.scope.is_page:
        return tag_of(element) if element.depth <= 1 else ""
    if element not in case.roots:
        return ""
    # A record may span siblings. In one of <dt> and <dd>, the <dd> is ":scope + dd".
    return " + ".join([":scope", *map(tag_of, case.roots[1 : case.roots.index(element) + 1])])


def _matches_only(css: str, element: Element, case: TrainingCase) -> bool:
    nodes = case.scope.select(css)
    return len(nodes) == 1 and nodes[0].mem_id == element.node.mem_id


def ancestors_within(element: Element, case: TrainingCase) -> list[Element]:
    """Return an element's ancestors below <body> and inside its record, nearest first."""
    ancestors = islice(element.upwards(), 1, None)
    return [each for each in ancestors if each.depth > 1 and case.covers(each)]


def path_down_to(ancestor: Element, element: Element) -> list[Element]:
    """Return the elements from a child of `ancestor` down to `element`."""
    return [each for each in element.upwards() if each.depth > ancestor.depth][::-1]


def ranked_names(element: Element, case: TrainingCase) -> list[Name]:
    """Return an element's names, best first, without any that has the value, as "brand-acme"."""
    value = "" if case.target.field.many else letters_and_digits(str(case.value))
    names = names_of(element)
    if len(value) >= 4:
        names = [name for name in names if value not in letters_and_digits(name.css)]
    return sorted(names, key=lambda name: -name.weight(case.target))


def names_of(element: Element) -> list[Name]:
    """Return a selector for each naming attribute and class that is likely to last."""
    names, attributes, tag = [], element.node.attributes, tag_of(element)
    for attribute in NAMING_ATTRIBUTES:
        value = attributes.get(attribute) or ""
        if not 0 < len(value) <= LONGEST_NAME or _VARYING.search(value) or _GENERATED.search(value):
            continue
        if attribute == "rel" and value not in ("author", "tag", "category tag"):
            continue
        is_id = attribute == "id" and _IDENTIFIER.fullmatch(value)
        css = f"#{value}" if is_id else f"[{attribute}={css_string(value)}]"
        css = tag + css if attribute in ("itemprop", "property") else css
        names.append(Name("attribute", css, content_words(value)))
    for name in stable_classes(element):
        module = _MODULE.fullmatch(name)
        css = f"[class*={css_string(module[1])}]" if module else f".{name}"
        # A class that has a meaning is likely to outlast a change of tag.
        names.append(Name("class", css if _meaning_of(name) else tag + css, _meaning_of(name)))
    return names


def stable_classes(element: Element) -> list[str]:
    """Return the classes that others of its kind would have too, those with a meaning first.

    Among equals, a modifier such as "card--wide" comes last.
    """
    usable = [c for c in element.classes if _IDENTIFIER.fullmatch(c) and not _VARYING.search(c)]
    return sorted(usable, key=lambda name: (not _meaning_of(name), "--" in name))


@lru_cache(maxsize=8192)
def _meaning_of(name: str) -> frozenset[str]:
    """Return the words of a class that describe the element's content."""
    if module := _MODULE.fullmatch(name):
        name = module[1]
    elif _GENERATED.search(name):
        return frozenset()
    return frozenset(word for word in content_words(name) if len(word) > 2)


def element_words(element: Element) -> frozenset[str]:
    """Return the words in an element's classes, id and other naming attributes."""
    values = filter(None, map(element.node.attributes.get, (*NAMING_ATTRIBUTES, "class")))
    return words_of(
        " ".join(name for name in " ".join(values).split() if len(name) <= LONGEST_NAME)
    )


def step_of(element: Element) -> str:
    """Return the element's tag and best class as one step of a path, such as "div.offer"."""
    return ".".join([tag_of(element), *stable_classes(element)[:1]])


def step_with_parent(element: Element) -> str:
    """Return the last two steps of an element's path, such as "div.offer > b.price"."""
    return " > ".join(map(step_of, reversed(list(element.upwards(2)))))


def counted_step(element: Element) -> str:
    """Return an element's tag, with `:nth-of-type` if its siblings share that tag."""
    siblings = element.parent.node.iter() if element.parent else [element.node]
    same = [sibling.mem_id for sibling in siblings if sibling.tag == element.tag]
    place = f":nth-of-type({same.index(element.node.mem_id) + 1})" if len(same) > 1 else ""
    return tag_of(element) + place


def tag_of(element: Element) -> str:
    """Return an element's tag, or "*" if it cannot be written in CSS."""
    return element.tag if _IDENTIFIER.fullmatch(element.tag) else "*"


def css_string(text: str) -> str:
    """Quote a text as a CSS string. ":scope" is escaped too, since scopes replace that word."""
    escaped = re.sub(r'["\\\n\r\f]|:(?=scope)', lambda match: f"\\{ord(match[0]):x} ", text)
    return f'"{escaped}"'
