"""Tell which parts of a product's page are about that product, and not about others beside it.

A *position* counts text nodes from the top of the page, and an element's `size` is its number of
text nodes. A *card* is one of several like boxes that each present a product. A *teaser* is a box
that presents another page, even if it stands alone.
"""

from itertools import islice

from propcache import cached_property

from extraction_pipeline.page import Amount, Element, Page, Region
from extraction_pipeline.page.content.regions import MAX_CAPTION_LENGTH
from extraction_pipeline.page.content.titles import element_name

NEAR = 0.6  # the nearness of what stands right by the title
_MAX_CARD_SIZE = 80  # text nodes
_HALF_NEAR = 40  # `nearness` is 0.5 at this many text nodes after the title


class ProductPage:
    """Locate a product's title, amounts and buttons, apart from those of other products."""

    def __init__(self, whole: Page, excerpt: Page | None = None) -> None:
        """Work on the `excerpt`, which has only the page's own content, if one is given."""
        self.whole, page = whole, excerpt or whole
        self.page, self.locale, self.outline = page, page.locale, page.outline
        # `titles` are the names that the markup gives the page, and `title` is its heading's
        # element.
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
    def content_amounts(self) -> list[Amount]:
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
            # A button's label is at most half as long as a caption may be.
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
        """Return True for an element with several texts, a sum of money and a link.

        It must also have a heading or a picture, or else begin with a linked text that is no price.
        """
        outline = self.outline
        if element.size < 2 or not self.page.amounts.inside(element):
            return False
        links = outline.links_in(element)
        is_presented = any(outline.inside(element, kind, limit=1) for kind in ("heading", "image"))
        opens_with_name = any(
            link.start == element.start and link.size and not self.page.amounts.inside(link)
            for link in links
        )
        return bool(links and (is_presented or opens_with_name))


def _is_like(one: Element, other: Element) -> bool:
    """Return True if two elements are named alike, and neither is over three times as large."""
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
