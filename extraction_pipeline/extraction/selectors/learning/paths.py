"""Derive CSS locators that lead to one element: by its names, its ancestors, or by counting."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from extraction_pipeline.common.values import resolve_url
from extraction_pipeline.extraction.ranking import weights
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase
from extraction_pipeline.extraction.selectors.stored import Locator, LocatorKind
from extraction_pipeline.extraction.selectors.target import TargetField, concept_words, words_of
from extraction_pipeline.page import Element
from extraction_pipeline.page.dom.elements import letters_and_digits

# Build the CSS that tells one element from others by its attributes and classes.
# --------------------------------------------------------------------------------------------------

NAMING_ATTRIBUTES = (
    *("itemprop", "data-testid", "data-test-id", "data-test", "data-qa", "data-cy", "property"),
    *("data-component", "data-component-type", "data-automation-id"),
    *("data-field", "data-label", "data-th", "rel", "name", "aria-label", "id"),
)
_IDENTIFIER = re.compile(r"[^\W\d][\w-]*")
# Matches a generated class, such as "css-1x2y3z". It has no meaning, and lasts until the next
# build.
_HASHED = re.compile(
    r"^(?:css|sc|jsx|svelte|astro|ng)-|[a-zA-Z]\d+[a-zA-Z]|\d[a-zA-Z]+\d|[a-z][A-Z]{2}|"
    r"[A-Z][a-z][A-Z]|^_|(?:^|[-_])[a-z]{1,2}[A-Z]|^[a-zA-Z]{2,4}[A-Z][a-zA-Z]{1,2}$"
)
# Matches a CSS-modules class, such as "Card_price__3xK9a", and captures "Card_price__".
_MODULE = re.compile(r"(.*[a-zA-Z]{3}__)(?=.*[A-Z\d])[\w-]{5,6}")
# Matches a class or id that varies by record or page, such as "post-1234", "odd" or "is-active".
_FLEETING = re.compile(
    r"\d{3}$|[-_]\d{3,}[-_]|(?:^|[-_])(?:odd|even|alt|first|last|active|selected|current|open|"
    r"loaded|lazy|focus|hover)(?:$|[-_])|^(?:is|has|tag|category|status|no)-",
    re.IGNORECASE,
)
_SCHEMA_ATTRIBUTES = frozenset({"itemprop", "property"})


class NameSelector(NamedTuple):
    """Hold CSS for one "name" of an element (a class, id or such attribute), and its words."""

    kind: LocatorKind
    css: str
    words: frozenset[str]  # empty when it means nothing


def css_string(text: str) -> str:
    """Quote a text as a CSS string."""
    escaped = re.sub(r'["\\\n\r\f]|:(?=scope)', lambda match: f"\\{ord(match[0]):x} ", text)
    return f'"{escaped}"'


def tag_of(element: Element) -> str:
    """Return an element's tag, or "*" if it cannot be written in CSS."""
    return element.tag if _IDENTIFIER.fullmatch(element.tag) else "*"


@lru_cache(maxsize=8192)
def meaning_of(name: str) -> frozenset[str]:
    """Return the words of a class or id that describe the element's content."""
    if module := _MODULE.fullmatch(name):
        name = module[1]
    elif _HASHED.search(name) or not _IDENTIFIER.fullmatch(name):
        return frozenset()
    return frozenset(
        word for word in words_of(name) - concept_words("layout_words") if len(word) > 2
    )


def element_words(element: Element) -> frozenset[str]:
    """Return the words in an element's classes, id and other naming attributes."""
    attributes = element.node.attributes
    return _words(" ".join([attributes.get(name) or "" for name in (*NAMING_ATTRIBUTES, "class")]))


@lru_cache(maxsize=8192)
def _words(names: str) -> frozenset[str]:
    return words_of(" ".join(name for name in names.split() if len(name) <= 60))


def stable_classes(element: Element) -> list[str]:
    """Return the classes that others of its kind would have too, those with a meaning first."""
    usable = [c for c in element.classes if _IDENTIFIER.fullmatch(c) and not _FLEETING.search(c)]
    return sorted(usable, key=lambda name: (not meaning_of(name), "--" in name))


def name_selectors(element: Element) -> list[NameSelector]:
    """Return a selector for each naming attribute and class that is likely to last."""
    marks, attributes = [], element.node.attributes
    for name in NAMING_ATTRIBUTES:
        value = attributes.get(name) or ""
        if not 0 < len(value) <= 60 or _FLEETING.search(value) or _HASHED.search(value):
            continue
        if name == "rel" and value not in ("author", "tag", "category tag"):
            continue
        is_id = name == "id" and _IDENTIFIER.fullmatch(value)
        css = f"#{value}" if is_id else f"[{name}={css_string(value)}]"
        tag = tag_of(element) if name in _SCHEMA_ATTRIBUTES else ""
        marks.append(
            NameSelector("attribute", tag + css, words_of(value) - concept_words("layout_words"))
        )
    for name in stable_classes(element):
        module = _MODULE.fullmatch(name)
        css = f"[class*={css_string(module[1])}]" if module else f".{name}"
        # A name that means something outlasts a change of tag.
        marks.append(
            NameSelector(
                "class", css if meaning_of(name) else tag_of(element) + css, meaning_of(name)
            )
        )
    return marks


def step_of(element: Element) -> str:
    """Return the element's tag and best class, as one step of a path."""
    classes = stable_classes(element)
    return tag_of(element) + (f".{classes[0]}" if classes else "")


def counted_step(element: Element) -> str:
    """Return an element's tag, with `:nth-of-type` if its siblings share that tag."""
    siblings = element.parent.node.iter() if element.parent else [element.node]
    twins = [sibling.mem_id for sibling in siblings if sibling.tag == element.tag]
    place = f":nth-of-type({twins.index(element.node.mem_id) + 1})" if len(twins) > 1 else ""
    return tag_of(element) + place


# Derive locators that lead to one element: by its names, by its ancestors, and by counting.
# --------------------------------------------------------------------------------------------------

MARKS_TRIED = 3
ANCESTORS_TRIED = 8
LONGEST_TRAIL = 20  # the most texts that breadcrumbs may have
# A record seldom has two of these, so the tag alone says which element is meant.
_TELLING_TAGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6", "a", "img", "time", "address"})


def element_locators(
    element: Element, case: TrainingCase, target: TargetField
) -> Iterator[Locator]:
    """Yield an element's locators, except those that first match a wider text around it."""
    for locator in _ways_to(element, case, target):
        first = case.document.element_of(next(iter(case.scope.select(locator.css)), None))
        if first and not (
            first.holds(element)
            and case.document.index.length(first) > case.document.index.length(element)
        ):
            yield locator


def _ways_to(element: Element, case: TrainingCase, target: TargetField) -> Iterator[Locator]:
    if not target.field.many and (last_step := _last_breadcrumb_locator(element, case)):
        yield last_step
        return
    wrappers = [each for each in element.wrappers() if case.covers(each)]
    if target.field.datatype.is_address or element.tag == "time":
        wrappers = [element]
    share = 1.0
    for wrapper in wrappers[:4]:
        marks = ranked_names(wrapper, case, target)[:MARKS_TRIED]
        for mark in marks:
            css = _narrowed(mark.css, wrapper, case, target)
            yield _locator(mark.kind, css, wrapper, case, share * name_weight(mark, target))
        if wrapper.tag == "h1":
            css = _narrowed("h1", wrapper, case, target)
            yield _locator("structure", css, wrapper, case, share * weights("locator")["class"])
        share *= weights("locator")["weakened"] if any(mark.words for mark in marks) else 1
    is_told = any(stable_classes(each) or each.tag in _TELLING_TAGS for each in wrappers)
    kind: LocatorKind = "structure" if is_told else "position"
    yield _locator(kind, _path(element, case), element, case, weights("locator")[kind])
    # Inline markup comes and goes within a cell or paragraph, so locate the outer wrapper too.
    for each in dict.fromkeys([wrappers[-1], element]):
        css = counted_path(each, case)
        yield Locator("position", css=css, weight=weights("locator")["position"])


def is_in_breadcrumbs(element: Element) -> bool:
    """Return True in the trail of links that leads from the home page to this one."""
    return any(
        # Check the element and 5 ancestors.
        "crumb" in each.names or "crumb" in each.attribute("aria-label").lower()
        for each in element.upwards(6, LONGEST_TRAIL)
    )


def _last_breadcrumb_locator(element: Element, case: TrainingCase) -> Locator | None:
    """Locate the last category in breadcrumbs by counting from the end, as their depth varies."""
    document, page = case.document, case.document.page
    around = (each for each in element.upwards(4) if len(document.outline.links_in(each)) > 1)
    trail = next(around, None) if case.is_page else None
    if trail is None or trail is element or not is_in_breadcrumbs(trail):
        return None
    step, *inner = [each for each in element.upwards() if each.depth > trail.depth][::-1]
    later = [each for each in document.children(trail) if each.index > step.index]
    for link in (link for each in later for link in document.outline.links_in(each)):
        is_own = resolve_url(link.attribute("href"), page.locale.base_url) in (
            page.url,
            page.final_url,
        )
        if not (is_own or letters_and_digits(link.text) == letters_and_digits(page.heading_text)):
            return None
    marks = (mark.css for mark in name_selectors(trail))
    start = next(
        (css for css in marks if _matches_only(css, trail, case)), counted_path(trail, case)
    )
    place = 1 + sum(each.tag == step.tag for each in later)
    steps = [start, f"{tag_of(step)}:nth-last-of-type({place})", *map(counted_step, inner)]
    return _locator("structure", " > ".join(steps), element, case, weights("locator")["structure"])


def ranked_names(element: Element, case: TrainingCase, target: TargetField) -> list[NameSelector]:
    """Return an element's names, best first, without those that repeat this page's value."""
    value = "" if target.field.many else letters_and_digits(str(case.value))
    marks = [
        mark
        for mark in name_selectors(element)
        if len(value) < 4 or value not in letters_and_digits(mark.css)
    ]
    return sorted(marks, key=lambda mark: -name_weight(mark, target))


def name_weight(mark: NameSelector, target: TargetField) -> float:
    """Return a locator's weight for a name: more if it has meaning or names the field."""
    table = weights("locator")
    weight = table[mark.kind] * (1 if mark.words else table["weakened"])
    return weight + table["names_field"] * target.named_by(mark.words)


def ancestors_within(element: Element, case: TrainingCase) -> list[Element]:
    """Return an element's ancestors below <body> and inside its record, nearest first."""
    ancestors = islice(element.upwards(), 1, None)
    return [each for each in ancestors if each.depth > 1 and case.covers(each)]


def _matches_only(css: str, element: Element, case: TrainingCase) -> bool:
    return [node.mem_id for node in case.scope.select(css)] == [element.node.mem_id]


def _locator(
    kind: LocatorKind, css: str, element: Element, case: TrainingCase, weight: float
) -> Locator:
    unique = _matches_only(css, element, case)
    return Locator(
        kind,
        css=css,
        weight=round(weight * (1 if unique else weights("locator")["shared"]), 2),
        unique=unique,
    )


def _narrowed(css: str, element: Element, case: TrainingCase, target: TargetField) -> str:
    """Prefix a selector with an ancestor's name, if it needs that to match only this element."""
    if _matches_only(css, element, case):
        return css
    for ancestor in ancestors_within(element, case)[:ANCESTORS_TRIED]:
        for mark in ranked_names(ancestor, case, target)[:2]:
            if _matches_only(narrowed := f"{mark.css} {css}", element, case):
                return narrowed
    return css


def root_step(element: Element, case: TrainingCase) -> str | None:
    """Return a path's first step if the element is a root of the page or record, else None."""
    if case.is_page:
        return tag_of(element) if element.depth <= 1 else None
    if element not in case.roots:
        return None
    return " + ".join([":scope", *map(tag_of, case.roots[1 : case.roots.index(element) + 1])])


def _path(element: Element, case: TrainingCase) -> str:
    """Return a path of tags and classes from the nearest ancestor that makes it unique."""
    steps: list[str] = []
    for each in islice(element.upwards(), ANCESTORS_TRIED):
        if root := root_step(each, case):
            return " > ".join([root, *steps])
        steps.insert(0, step_of(each))
        css = " > ".join(steps)
        if len(steps) > 1 and "." in steps[0] and _matches_only(css, element, case):
            break
    return " > ".join(steps)


def counted_path(element: Element, case: TrainingCase) -> str:
    """Return a path by positions, from the root or the nearest uniquely named ancestor."""
    steps: list[str] = []
    for each in element.upwards():
        if root := root_step(each, case):
            return " > ".join([root, *steps])
        if steps and case.is_page:
            for mark in name_selectors(each)[:2]:
                if mark.words and _matches_only(mark.css, each, case):
                    return " > ".join([mark.css, *steps])
        steps.insert(0, counted_step(each))
    return " > ".join(steps)
