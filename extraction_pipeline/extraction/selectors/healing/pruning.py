"""A page's markup, small enough for a prompt, with the roles and labels that selectors need."""

import html

from extraction_pipeline.extraction.selectors.healing.values import markup_match
from extraction_pipeline.extraction.selectors.learning.names import NAMING_ATTRIBUTES
from extraction_pipeline.extraction.selectors.learning.prominence import is_by_heading, names_field
from extraction_pipeline.extraction.selectors.reading.scopes import Document
from extraction_pipeline.extraction.selectors.shapes import resemblance
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page import Element

LONGEST_DOM = 6000
LONGEST_TEXT = 80
_KEPT_ATTRIBUTES = (*NAMING_ATTRIBUTES, "class", "role", "for", "alt", "href", "src", "datetime")


def pruned_dom(document: Document, target: TargetField) -> str:
    """The texts that are likeliest to be the field or its label, each within its ancestors."""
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
    kept: dict[Element, str] = {}
    size = 0
    for owner in sorted(owners, key=lambda each: -relevance[each]):
        new = {
            e: _opening(e) + html.escape(texts.get(e, "")) for e in owner.upwards() if e not in kept
        }
        cost = sum(len(markup) + len(each.tag) + 3 for each, markup in new.items())
        if size + cost <= LONGEST_DOM:
            kept, size = kept | new, size + cost
    return _nested(kept)


def _relevance(element: Element, text: str, document: Document, target: TargetField) -> float:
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


def _opening(element: Element) -> str:
    attributes = [
        f' {name}="{html.escape(value[:LONGEST_TEXT])}"'
        for name in _KEPT_ATTRIBUTES
        if (value := element.attribute(name)) and not value.startswith("data:")
    ]
    return f"<{element.tag}{''.join(attributes)}>"


def _nested(kept: dict[Element, str]) -> str:
    parts: list[str] = []
    opened: list[Element] = []
    for element in sorted(kept, key=lambda each: each.index):
        while opened and not opened[-1].holds(element):
            parts.append(f"</{opened.pop().tag}>")
        parts.append(kept[element])
        opened.append(element)
    return "".join(parts) + "".join(f"</{each.tag}>" for each in reversed(opened))
