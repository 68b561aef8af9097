"""Build the CSS that tells one element from others by its attributes and classes."""

import re
from functools import lru_cache
from typing import NamedTuple

from extraction_pipeline.extraction.selectors.stored import LocatorKind
from extraction_pipeline.extraction.selectors.target_vocabulary import concept_words, words_of
from extraction_pipeline.page import Element

NAMING_ATTRIBUTES = (
    *("itemprop", "data-testid", "data-test-id", "data-test", "data-qa", "data-cy", "property"),
    *("data-component", "data-component-type", "data-automation-id"),
    *("data-field", "data-label", "data-th", "rel", "name", "aria-label", "id"),
)
_IDENTIFIER = re.compile(r"[^\W\d][\w-]*")
# Made by a build tool: it names nothing, but holds until the next build.
_HASHED = re.compile(
    r"^(?:css|sc|jsx|svelte|astro|ng)-|[a-zA-Z]\d+[a-zA-Z]|\d[a-zA-Z]+\d|[a-z][A-Z]{2}|"
    r"[A-Z][a-z][A-Z]|^_|(?:^|[-_])[a-z]{1,2}[A-Z]|^[a-zA-Z]{2,4}[A-Z][a-zA-Z]{1,2}$"
)
_MODULE = re.compile(r"(.*[a-zA-Z]{3}__)(?=.*[A-Z\d])[\w-]{5,6}")
# These differ from record to record, or from page to page.
_FLEETING = re.compile(
    r"\d{3}$|[-_]\d{3,}[-_]|(?:^|[-_])(?:odd|even|alt|first|last|active|selected|current|open|"
    r"loaded|lazy|focus|hover)(?:$|[-_])|^(?:is|has|tag|category|status|no)-",
    re.IGNORECASE,
)
_SCHEMA_ATTRIBUTES = frozenset({"itemprop", "property"})


class NameSelector(NamedTuple):
    """Hold CSS that matches one name of an element, with the words in that name."""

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
    """Return the words of a class or id that say what an element holds."""
    if module := _MODULE.fullmatch(name):
        name = module[1]
    elif _HASHED.search(name) or not _IDENTIFIER.fullmatch(name):
        return frozenset()
    return frozenset(
        word for word in words_of(name) - concept_words("layout_words") if len(word) > 2
    )


def element_words(element: Element) -> frozenset[str]:
    """Return the words by which the markup names an element."""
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
