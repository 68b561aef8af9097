"""Learn from a template's first pages which parts hold nothing of the product, and skip them."""

from collections import Counter, defaultdict
from itertools import islice

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.records_records import Reading
from extraction_pipeline.extraction.presets.product.declared_app_state import SOURCE as APP_STATE
from extraction_pipeline.extraction.presets.product.product_page_storefront import ProductPage
from extraction_pipeline.page import Element, Page
from extraction_pipeline.page.content.titles import element_name
from extraction_pipeline.page.dom.elements_markup import Attributes

_LABELS = [
    f"{name}_label" for name in ("sku", "model", "gtin", "brand", "mpn", "maker", "condition")
]
_CONTEXT = 12  # texts in the block around a value that can tell what it is
_WATCHED = range(-15, 45)  # texts around the title, where a new notice or sum would count


class TemplateUsage:
    """Track which parts of a template hold product data, and which can be skipped.

    A place is an element's path from the root. One that is new to the layout is always read.
    """

    def __init__(self) -> None:
        self._needed: set[int] = set()
        self._idle: set[int] = set()
        # Near the title and among labels, a place is idle only while it says what it said before.
        self._watched: defaultdict[int, set[int]] = defaultdict(set)
        self._needs_state = False

    def __bool__(self) -> bool:
        return bool(self._needed)

    def excerpt(self, page: Page) -> Page:
        """Return the page without its idle places."""
        places = _Places()

        def skips(node: LexborNode, tag: str, attributes: Attributes, parent: Element) -> bool:
            place = places.add(node, tag, attributes, parent)
            if place in self._needed or place not in self._idle:
                return False
            return place not in self._watched or _wording(node) in self._watched[place]

        excerpt = page.excerpt(skips)
        if not self._needs_state:
            excerpt.data = page.data.without_state()
        return excerpt

    def learn(self, page: Page, reading: Reading) -> None:
        """Mark a page's places as needed or idle, from a reading of its whole content."""
        product_page = ProductPage(page.content)
        places = _Places()
        elements = product_page.outline.elements
        start = product_page.title.start if product_page.title else 0
        needed = set()
        for element in _sources_of(reading, product_page):
            block = [element, *element.upwards(4, _CONTEXT)][-1]
            needed |= {*elements[block.index : block.last + 1], *block.upwards()}
        labelled = {
            outer for pair in product_page.page.labels.pairs for outer in pair.element.upwards()
        }
        for element in elements:
            if (parent := element.parent) is None:
                continue
            node = element.node
            place = places.add(node, element.tag, node.attributes, parent)
            if element in needed:
                self._needed.add(place)
                continue
            is_near = element.start - start < _WATCHED.stop and element.end - start > _WATCHED.start
            if is_near or element in labelled:
                self._watched[place].add(_wording(node))
            self._idle.add(place)
        notes = (each.note for record in reading.records for each in record.evidence.values())
        self._needs_state |= any(APP_STATE in note for note in notes)


class _Places:
    """Number the elements of one page, which are added in page order."""

    def __init__(self) -> None:
        self._by_node: dict[int, int] = {}
        self._earlier: Counter[tuple[int, str]] = Counter()

    def add(self, node: LexborNode, tag: str, attributes: Attributes, parent: Element) -> int:
        name = element_name(tag, attributes.get("id"), attributes.get("class"))
        path = self._by_node.get(parent.node.mem_id, 0), name
        self._earlier[path] += 1
        place = self._by_node[node.mem_id] = hash((path, self._earlier[path]))
        return place


def _sources_of(reading: Reading, product_page: ProductPage) -> list[Element]:
    """Return the elements that a reading rests on."""
    snippets = {each.snippet for record in reading.records for each in record.evidence.values()}
    values = {str(value) for record in reading.records for value in record.values.values()}
    shown = {text.text: text.element for text in reversed(product_page.outline.texts)}
    found = [element for text, element in shown.items() if text in snippets or text in values]
    found += [amount.element for amount in product_page.own_amounts if amount.value in values]
    labels = product_page.page.labels
    found += [pair.element for name in _LABELS for pair in islice(labels.find(name), 2)]
    found += [image for image in product_page.outline.by_kind["image"] if _shows(image, values)]
    return [*found, *product_page.buy_buttons[:2], *filter(None, [product_page.title])]


def _shows(image: Element, values: set[str]) -> bool:
    sources = (value or "" for name, value in image.node.attributes.items() if "src" in name)
    files = [source.split(" ")[0].rpartition("/")[2] for source in sources]
    return any(file and value.endswith(file) for file in files for value in values)


def _wording(node: LexborNode) -> int:
    return hash(node.text(strip=True).encode(errors="replace").translate(None, b"123456789"))
