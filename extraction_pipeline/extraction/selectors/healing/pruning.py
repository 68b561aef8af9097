"""A page's markup, small enough for a prompt, with the roles and labels that selectors need."""

import html

from extraction_pipeline.extraction.selectors.healing.values import markup_match
from extraction_pipeline.extraction.selectors.learning.outline import Outline
from extraction_pipeline.extraction.selectors.learning.prominence import is_by_heading, names_field
from extraction_pipeline.extraction.selectors.shapes import resemblance
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page.text_index import NAMING_ATTRIBUTES, Element

LONGEST_DOM = 6000
LONGEST_TEXT = 80
_KEPT_ATTRIBUTES = (*NAMING_ATTRIBUTES, "class", "role", "for", "alt", "href", "src", "datetime")


def pruned_dom(outline: Outline, target: TargetField) -> str:
    """The texts that are likeliest to be the field or its label, each within its ancestors."""
    texts: dict[Element, str] = {}
    for run in outline.runs:
        texts[run.owner] = f"{texts.get(run.owner, '')} {run.text}".strip()[:LONGEST_TEXT]
    if target.field.datatype.is_address:
        texts = {each: "" for each in outline.elements if each.tag in ("a", "img")} | texts
    owners = sorted(texts, key=lambda each: each.index)
    labels = [0.0, *(names_field(texts[each], target) for each in owners)]
    relevance = {
        each: _relevance(each, texts[each], outline, target) + 2 * max(labels[n : n + 2])
        for n, each in enumerate(owners)
    }
    kept: dict[Element, str] = {}
    size = 0
    for owner in sorted(owners, key=lambda each: -relevance[each]):
        new = {
            e: _opening(e) + html.escape(texts.get(e, "")) for e in owner.lineage() if e not in kept
        }
        cost = sum(len(markup) + len(each.tag) + 3 for each, markup in new.items())
        if size + cost <= LONGEST_DOM:
            kept, size = kept | new, size + cost
    return _nested(kept)


def _relevance(element: Element, text: str, outline: Outline, target: TargetField) -> float:
    samples = target.profile.samples if target.profile else []
    if target.is_text:
        fits = resemblance(text, target, samples)
    else:
        fits = any(map(str.isdigit, text)) or target.field.type in ("url", "boolean", "choice")
    return (
        2 * markup_match(element, target)
        + fits
        + is_by_heading(element, outline)
        - 2 * element.is_aside
        - element.index / len(outline.elements)
    )


def _opening(element: Element) -> str:
    attributes = [
        f' {name}="{html.escape(value[:LONGEST_TEXT])}"'
        for name in _KEPT_ATTRIBUTES
        if (value := element.attributes.get(name)) and not value.startswith("data:")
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
