"""Prune a page's markup to fit the prompt in which the model is asked for a selector.

The result keeps the texts that are likeliest to be the field or its label, inside their ancestors,
with only the attributes that a selector may use.
"""

import html
from collections import defaultdict
from collections.abc import Mapping

from selectolax.lexbor import LexborNode

from extraction_pipeline.extraction.selectors.healing.values import markup_match
from extraction_pipeline.extraction.selectors.learning.labels import label_score
from extraction_pipeline.extraction.selectors.learning.paths import NAMING_ATTRIBUTES
from extraction_pipeline.extraction.selectors.learning.prominence import is_by_heading
from extraction_pipeline.extraction.selectors.shapes import resemblance
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page import Element, Page

LONGEST_DOM = 6000
LONGEST_TEXT = 80
_KEPT_ATTRIBUTES = (*NAMING_ATTRIBUTES, "class", "role", "for", "alt", "href", "src", "datetime")

# An element's own texts, each with its position among the page's texts.
OwnTexts = dict[Element, dict[int, str]]


def pruned_dom(page: Page, target: TargetField) -> str:
    """Return at most LONGEST_DOM characters of the markup that is most relevant to a field."""
    own = _own_texts(page)
    texts = {
        each: "".join(own[each].values())
        for each in page.full_outline.elements
        if own[each] or (target.datatype.is_address and each.tag in ("a", "img"))
    }
    relevance, label_before = {}, 0.0
    for element, text in texts.items():
        label = label_score(text, target)
        relevance[element] = _relevance(element, text, page, target) + 2 * max(label, label_before)
        label_before = label
    kept: set[Element] = set()
    size = 0
    for element in sorted(relevance, key=lambda each: -relevance[each]):
        new = [each for each in element.upwards() if each not in kept]
        cost = sum(len(_wrapped(each, html.escape(texts.get(each, "")))) for each in new)
        if size + cost <= LONGEST_DOM:
            kept.update(new)
            size += cost
    return _markup(kept, own)


def _own_texts(page: Page) -> OwnTexts:
    """Return the first LONGEST_TEXT characters that stand directly in each element."""
    own: OwnTexts = defaultdict(dict)
    for position, text in enumerate(page.full_outline.texts):
        if room := LONGEST_TEXT - sum(map(len, own[text.element].values())):
            space = "" if text.touches or position == text.element.start else " "
            own[text.element][position] = (space + text.text)[:room]
    return own


def _relevance(element: Element, text: str, page: Page, target: TargetField) -> float:
    """Score how likely an element is to be the field, by its names, its text and its place."""
    needs_digits = target.is_numeric or target.datatype.is_temporal
    fits: float = not needs_digits or any(map(str.isdigit, text))
    if target.is_text:
        fits = resemblance(text, target, target.usual.samples)
    place = is_by_heading(element, page) - 2 * page.regions.is_aside(element.node)
    later = element.index / len(page.full_outline.elements)
    return 2 * markup_match(element, target) + fits + place - later


def _markup(kept: set[Element], own: OwnTexts) -> str:
    """Write some elements, each with its own texts and its kept children in the page's order."""
    children: dict[Element | None, list[tuple[float, str]]] = defaultdict(list)
    for element in sorted(kept, key=lambda each: -each.index):  # children before their parents
        texts = [(position, html.escape(text, False)) for position, text in own[element].items()]
        content = sorted([*reversed(children[element]), *texts], key=lambda part: part[0])
        markup = _wrapped(element, "".join(part for _, part in content))
        children[element.parent].append((element.start, markup))
    return "".join(markup for _, markup in children[None])


def _wrapped(element: Element, content: str) -> str:
    closing = "" if element.tag == "img" else f"</{element.tag}>"
    return opening_tag(element.node) + content + closing


def opening_tag(node: LexborNode) -> str:
    """Write an element's opening tag, with only the attributes that a selector may use."""
    attributes = _kept_attributes(node.attributes).items()
    return f"<{node.tag}" + "".join(f' {n}="{html.escape(v)}"' for n, v in attributes) + ">"


def last_good_markup(markup: str) -> str:
    """Return the stored markup that last held a field, well formed and pruned for a prompt."""
    from bs4 import BeautifulSoup  # only a question to the model needs it

    soup = BeautifulSoup(markup, "html.parser")
    for tag in soup.find_all(["script", "style", "svg"]):
        tag.decompose()
    for tag in soup.find_all(True):
        values = {name: " ".join(map(str, tag.get_attribute_list(name))) for name in tag.attrs}
        tag.attrs = {**_kept_attributes(values)}
    return soup.decode()


def _kept_attributes(attributes: Mapping[str, str | None]) -> dict[str, str]:
    return {
        name: value[:LONGEST_TEXT]
        for name in _KEPT_ATTRIBUTES
        if (value := attributes.get(name)) and not value.startswith("data:")
    }
