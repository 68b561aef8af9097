"""Tell which parts of a product's page, and of its template, are about that product."""

from collections import Counter, defaultdict
from itertools import islice

from propcache import cached_property
from selectolax.lexbor import LexborNode

from extraction_pipeline.common.records import Reading
from extraction_pipeline.extraction.presets.product.declared import SOURCE as APP_STATE
from extraction_pipeline.page import Amount, Element, Page, Region
from extraction_pipeline.page.content.regions import MAX_CAPTION_LENGTH
from extraction_pipeline.page.content.titles import element_name
from extraction_pipeline.page.dom.elements import Attributes

# Tell which parts of a product's page are about that product, and which are not.
# --------------------------------------------------------------------------------------------------

NEAR = 0.6  # the nearness of what stands right by the title
_MAX_CARD_SIZE = 80  # text nodes
_HALF_NEAR = 40  # `nearness` is 0.5 at this many text nodes after the title


class ProductPage:
    """Locate a product's title, amounts and buttons, apart from those of other products."""

    def __init__(self, whole: Page, excerpt: Page | None = None) -> None:
        self.whole, page = whole, excerpt or whole
        self.page, self.locale, self.outline = page, page.locale, page.outline
        self.titles = [*filter(None, [page.schema_org.subject_name]), *page.titles]
        self.title = self.outline.element_of(page.heading)
        self._repeated: dict[Element, bool] = {}

    @cached_property
    def cards(self) -> list[Element]:
        """Return the cards of other products. Unlinked rows of sizes or sellers don't count."""
        return [
            row.element
            for group in self.whole.groups
            if group.is_priced and group.has_cards
            for row in group.rows
            if not self.page.regions.holds_heading(row.element.node)
        ]

    @cached_property
    def own_amounts(self) -> list[Amount]:
        """Return the amounts in the main content and sidebars, including those in cards."""
        return [amount for amount in self.page.amounts if not self.is_aside(amount.element)]

    @cached_property
    def buy_buttons(self) -> list[Element]:
        """Return the enabled buttons that buy the page's own product."""
        buy = self.page.lexicon["buy"]
        labels = [(text.text, text.element) for text in self.outline.texts]
        labels += [(each.attribute("value"), each) for each in self.outline.by_kind["input"]]
        return [
            element
            for label, element in labels
            if 2 * len(label) <= MAX_CAPTION_LENGTH and buy.match(label.lower())
            if element.attribute("type") != "hidden" and self.is_own(element)
            if not any(map(_is_disabled, element.upwards(3)))
        ]

    def nearness(self, position: int) -> float:
        """Score from 0 to 1 how near the title the text node at `position` is.

        Distance before the title counts three times.
        """
        if not self.title:
            return 0.5
        distance = max(position - self.title.end, 3 * (self.title.start - position), 0)
        return _HALF_NEAR / (_HALF_NEAR + distance)

    def is_own(self, element: Element) -> bool:
        """Return True if an element is neither aside nor in another product's card."""
        return not (self.is_aside(element) or self.is_in_card(element))

    def is_in_card(self, element: Element) -> bool:
        """Return True inside a teaser, or inside one of several like cards."""
        return self.page.regions.is_in_teaser(element.node) or self._is_repeated(element)

    def is_aside(self, element: Element) -> bool:
        """Return True outside the main content and the sidebars."""
        return self.page.regions.of(element.node) not in (Region.MAIN, Region.SIDEBAR)

    def _is_repeated(self, element: Element) -> bool:
        """Return True in one of several like cards. This avoids the slow search for groups."""
        for outer in element.upwards(size=_MAX_CARD_SIZE):
            if not outer.parent or (self.title and outer.holds(self.title)):
                break
            if outer not in self._repeated:
                siblings = islice(self.outline.children(outer.parent), _MAX_CARD_SIZE)
                twins = (each for each in siblings if each is not outer and _is_like(each, outer))
                self._repeated[outer] = self._is_card(outer) and any(map(self._is_card, twins))
            if self._repeated[outer]:
                return True
        return False

    def _is_card(self, element: Element) -> bool:
        outline = self.outline
        if element.size < 2 or not self.page.amounts.inside(element):
            return False
        links = outline.links_in(element)
        is_shown = outline.inside(element, "heading", 1) or outline.inside(element, "image", 1)
        opens_with_name = any(
            link.start == element.start and link.size and not self.page.amounts.inside(link)
            for link in links
        )
        return bool(links and (is_shown or opens_with_name))


def _is_like(one: Element, other: Element) -> bool:
    if one.tag != other.tag or one.size > 3 * other.size or other.size > 3 * one.size:
        return False
    # Layout columns have different ids, while the ids of cards differ only by a number.
    names = (element_name(e.tag, e.attribute("id"), e.attribute("class")) for e in (one, other))
    return len(set(names)) == 1


def _is_disabled(element: Element) -> bool:
    return (
        "disabled" in element.node.attrs
        or element.attribute("aria-disabled") == "true"
        or "disabled" in element.attribute("class").split()
    )


# Learn from a template's first pages which parts hold nothing of the product, and skip them.
# --------------------------------------------------------------------------------------------------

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
        # An idle place had no product data. Near the title or a label, skip it only while its text
        # is one that was seen there before.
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
            return place not in self._watched or _text_hash(node) in self._watched[place]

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
                self._watched[place].add(_text_hash(node))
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


def _text_hash(node: LexborNode) -> int:
    """Hash a node's text without the digits 1 to 9."""
    return hash(node.text(strip=True).encode(errors="replace").translate(None, b"123456789"))
