"""Prune a page's markup to fit a prompt, keeping the roles and labels that selectors need."""

import html
from collections import deque
from collections.abc import Mapping

from extraction_pipeline.extraction.selectors.healing.values import markup_match
from extraction_pipeline.extraction.selectors.learning.paths import NAMING_ATTRIBUTES
from extraction_pipeline.extraction.selectors.learning.prominence import is_by_heading, names_field
from extraction_pipeline.extraction.selectors.reading.scopes import PageScope
from extraction_pipeline.extraction.selectors.shapes import resemblance
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page import Element

LONGEST_DOM = 6000
LONGEST_TEXT = 80
_KEPT_ATTRIBUTES = (*NAMING_ATTRIBUTES, "class", "role", "for", "alt", "href", "src", "datetime")


def pruned_dom(document: PageScope, target: TargetField) -> str:
    """Return the markup of the texts likeliest to be the field or its label, with ancestors."""
    texts: dict[Element, str] = {}
    for run in document.texts:
        texts[run.element] = f"{texts.get(run.element, '')} {run.text}".strip()[:LONGEST_TEXT]
    if target.field.datatype.is_address:
        texts = {each: "" for each in document.elements if each.tag in ("a", "img")} | texts
    owners = sorted(texts, key=lambda each: each.index)
    labels = [0.0, *(names_field(texts[each], target) for each in owners)]
    relevance = {
        each: _relevance(each, texts[each], document, target) + 2 * max(labels[n : n + 2])
        for n, each in enumerate(owners)
    }
    kept: set[Element] = set()
    size = 0
    for owner in sorted(owners, key=lambda each: -relevance[each]):
        new = [each for each in owner.upwards() if each not in kept]
        cost = sum(_size(each, texts.get(each, "")) for each in new)
        if size + cost <= LONGEST_DOM:
            kept.update(new)
            size += cost
    return _markup(document, kept)


def last_good_markup(markup: str) -> str:
    """Return the markup that last held a field, well formed and pruned for a prompt."""
    from bs4 import BeautifulSoup  # only a question to the model needs it

    soup = BeautifulSoup(markup, "html.parser")
    for tag in soup.find_all(["script", "style", "svg"]):
        tag.decompose()
    for tag in soup.find_all(True):
        values = {name: " ".join(map(str, tag.get_attribute_list(name))) for name in tag.attrs}
        tag.attrs = {**_kept_attributes(values)}
    return soup.decode()


def opening_tag(element: Element) -> str:
    """Write an element's opening tag, with only the attributes that a selector may use."""
    attributes = _kept_attributes(element.node.attributes).items()
    return f"<{element.tag}" + "".join(f' {n}="{html.escape(v)}"' for n, v in attributes) + ">"


def _relevance(element: Element, text: str, document: PageScope, target: TargetField) -> float:
    samples = target.profile.samples if target.profile else []
    if target.is_text:
        fits = resemblance(text, target, samples)
    else:
        fits = any(map(str.isdigit, text)) or not (
            target.is_numeric or target.field.datatype.is_temporal
        )
    return (
        2 * markup_match(element, target)
        + fits
        + is_by_heading(element, document)
        - 2 * document.is_aside(element)
        - element.index / len(document.elements)
    )


def _size(element: Element, text: str) -> int:
    return len(opening_tag(element)) + len(html.escape(text)) + len(f"</{element.tag}>")


def _kept_attributes(attributes: Mapping[str, str | None]) -> dict[str, str]:
    return {
        name: value[:LONGEST_TEXT]
        for name in _KEPT_ATTRIBUTES
        if (value := attributes.get(name)) and not value.startswith("data:")
    }


def _markup(document: PageScope, kept: set[Element]) -> str:
    """Write some elements, with their own texts and their children in the page's order."""
    from bs4 import BeautifulSoup, Tag

    soup = BeautifulSoup("", "html.parser")
    tags: dict[Element | None, Tag] = {None: soup}
    room = dict.fromkeys(kept, LONGEST_TEXT)
    waiting = deque(sorted(kept, key=lambda each: each.index))
    texts = document.outline.texts
    for position in range(len(texts) + 1):
        while waiting and waiting[0].start <= position:
            element = waiting.popleft()
            attributes = _kept_attributes(element.node.attributes)
            tags[element] = soup.new_tag(element.tag, attrs={**attributes})
            tags[element.parent].append(tags[element])
        if position < len(texts) and room.get((run := texts[position]).element, 0) > 0:
            is_apart = not run.touches and tags[run.element].contents
            text = (" " * bool(is_apart) + run.text)[: room[run.element]]
            tags[run.element].append(text)
            room[run.element] -= len(text)
    return soup.decode()
