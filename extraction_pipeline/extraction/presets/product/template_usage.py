"""Learn which elements of a template hold nothing of the product, so that the preset skips them.

Trimming (`page/trimming.py`) empties large blocks before a page is parsed. This module works on
the parsed page, and also skips the many small elements that are left, such as each button of a
row of sharing links. An element is known by its *place*: its path from the root, in which each
step is a tag with its id and first class. A place that the earlier pages lacked is always read.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.records import Reading
from extraction_pipeline.extraction.presets.product.declared import APP_STATE
from extraction_pipeline.extraction.presets.product.identifiers import order_form_fields
from extraction_pipeline.extraction.presets.product.product_page import ProductPage
from extraction_pipeline.page import Element, Outline, Page
from extraction_pipeline.page.content.titles import element_name
from extraction_pipeline.page.dom.elements import Attributes
from extraction_pipeline.page.dom.visibility import UNSEEN_TAGS, hides_content

_LABELS = [
    f"{name}_label" for name in ("sku", "model", "gtin", "brand", "mpn", "maker", "condition")
]
# A value is read together with the block around it, of up to this many ancestors and texts.
_CONTEXT_LEVELS, _CONTEXT_TEXTS = 4, 12
# A new notice or price counts if it stands within this many texts before or after the title.
_TEXTS_BEFORE, _TEXTS_AFTER = 15, 45
_NUMBER_ABOVE_ZERO = re.compile(r"[1-9][0-9]*")


class TemplateUsage:
    """Track which places of one template the preset needs, and which it can skip."""

    def __init__(self) -> None:
        # A place may be in both sets, from different pages. Then it is needed.
        self._needed: set[int] = set()
        self._unused: set[int] = set()
        # An unused place near the title, or one with a label, may come to say "Sold out". So it is
        # skipped only while it has one of the texts that were seen there.
        self._seen_texts: defaultdict[int, set[int]] = defaultdict(set)
        self._needs_app_state = False

    def excerpt(self, page: Page) -> Page:
        """Return the page without its unused places."""
        places = _Places()

        def skips(node: LexborNode, tag: str, attributes: Attributes, parent: Element) -> bool:
            place = places.add(node, tag, attributes, parent)
            if place in self._needed or place not in self._unused:
                return False
            return place not in self._seen_texts or _text_hash(node) in self._seen_texts[place]

        excerpt = page.excerpt(skips)
        if not self._needs_app_state:
            excerpt.data = page.data.without_state()
        return excerpt

    def learn(self, page: Page, reading: Reading) -> list[LexborNode]:
        """Note which places a whole page's reading used. Return the nodes not to be trimmed."""
        product_page = ProductPage(page.content)
        outline = product_page.outline
        used: set[Element] = set()
        for element in _sources_of(reading, product_page):
            # The widest such block, or the element itself if it is already larger.
            block = [element, *element.upwards(_CONTEXT_LEVELS, _CONTEXT_TEXTS)][-1]
            used.update(outline.elements[block.index : block.last + 1])
        # An element's `start` and `end` count the page's texts, and so do `first` and `last`.
        title_start = product_page.title.start if product_page.title else 0
        first, last = max(title_start - _TEXTS_BEFORE, 0), title_start + _TEXTS_AFTER
        # Another page may show a notice that this one hides, with no change to any text.
        used.update(
            element
            for element in outline.elements
            if first <= element.start and element.end <= last and _hides_text(element)
        )
        labelled = {pair.element for pair in product_page.page.labels.pairs}

        needed, around_labels = _with_ancestors(used), _with_ancestors(labelled)
        for element, place in _places_in(outline):
            if element in needed:
                self._needed.add(place)
                continue
            self._unused.add(place)
            is_near_title = element.start < last and element.end > first
            if is_near_title or element in around_labels:
                self._seen_texts[place].add(_text_hash(element.node))

        notes = (each.note for record in reading.records for each in record.evidence.values())
        self._needs_app_state |= any(APP_STATE in note for note in notes)
        near_title = {text.element for text in outline.texts[first:last]}
        return [
            *(element.node for element in used | labelled | near_title),
            *order_form_fields(page),
            # The app state is the JSON in a page's scripts. It is kept only if a value came from
            # it.
            *page.tree.css("[itemprop], script" if self._needs_app_state else "[itemprop]"),
        ]


class _Places:
    """Give a number to the place of each element of one page. Siblings are added in order."""

    def __init__(self) -> None:
        self._by_node: dict[int, int] = {}
        self._times_seen: dict[tuple[int, str], int] = {}

    def add(self, node: LexborNode, tag: str, attributes: Attributes, parent: Element) -> int:
        """Return the number of an element's place. Siblings of one name are told apart by order."""
        name = element_name(tag, attributes.get("id"), attributes.get("class"))
        path = self._by_node.get(parent.node.mem_id, 0), name
        order = self._times_seen[path] = self._times_seen.get(path, 0) + 1
        place = self._by_node[node.mem_id] = hash((path, order))
        return place


def _places_in(outline: Outline) -> Iterator[tuple[Element, int]]:
    """Yield each element of an outline with its place. Hidden siblings count towards its order."""
    places = _Places()
    for parent in outline.elements:
        for node in parent.node.iter():
            place = places.add(node, node.tag or "", node.attributes, parent)
            if element := outline.element_of(node):
                yield element, place


def _hides_text(element: Element) -> bool:
    """Return True if an element has a hidden child with text, such as a "Sold out" notice."""
    children = (child for child in element.node.iter() if child.tag not in UNSEEN_TAGS)
    return any(hides_content(child) and child.text(strip=True) for child in children)


def _with_ancestors(elements: set[Element]) -> set[Element]:
    return {outer for element in elements for outer in element.upwards()}


def _sources_of(reading: Reading, product_page: ProductPage) -> list[Element]:
    """Return the elements that a reading's values were taken from, or that decided them."""
    snippets = {each.snippet for record in reading.records for each in record.evidence.values()}
    values = {str(value) for record in reading.records for value in record.values.values()}
    # Reversed, so that a text that is repeated maps to its first element.
    shown = {text.text: text.element for text in reversed(product_page.outline.texts)}
    found = [element for text, element in shown.items() if text in snippets or text in values]
    found += [amount.element for amount in product_page.content_amounts if amount.value in values]
    labels = product_page.page.labels
    found += [pair.element for name in _LABELS for pair in islice(labels.find(name), 2)]
    found += [image for image in product_page.outline.by_kind["image"] if _shows(image, values)]
    return [*found, *product_page.buy_buttons[:2], *filter(None, [product_page.title])]


def _shows(image: Element, values: set[str]) -> bool:
    """Return True if one of the values is the address of this image."""
    sources = (value or "" for name, value in image.node.attributes.items() if "src" in name)
    files = [source.split(" ")[0].rpartition("/")[2] for source in sources]
    return any(file and value.endswith(file) for file in files for value in values)


def _text_hash(node: LexborNode) -> int:
    """Hash a node's text so that "3 left" equals "10 left", but not "0 left"."""
    return hash(_NUMBER_ABOVE_ZERO.sub("1", node.text(strip=True)))
