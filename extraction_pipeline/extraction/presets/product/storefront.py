"""A product's page as a buyer takes it in: what is this product's, and what is not."""

from itertools import islice

from propcache import cached_property

from extraction_pipeline.page import Amount, Element, Page, Region
from extraction_pipeline.page.regions import MAX_CAPTION_LENGTH

NEAR = 0.6  # the nearness of what stands right by the title
_MAX_CARD_SIZE = 80  # texts
_HALF_NEAR = 40  # texts between the title and something that is half as likely to belong to it


class Storefront:
    def __init__(self, page: Page) -> None:
        self.page, self.locale, self.outline = page, page.locale, page.outline
        self.titles = [*filter(None, [page.schema_org.subject_name]), *page.titles]
        self.title = self.outline.element_of(page.heading)

    @cached_property
    def cards(self) -> list[Element]:
        """Those of other products. The rows of a table of sizes or sellers lead to no page."""
        return [
            row.element
            for group in self.page.groups.all
            if group.is_priced and group.has_cards
            for row in group.rows
            if not (self.title and row.element.holds(self.title))
        ]

    @cached_property
    def own_amounts(self) -> list[Amount]:
        """With those in cards, which count only if the markup declares them too."""
        return [amount for amount in self.page.amounts if not self.is_aside(amount.element)]

    @cached_property
    def buy_buttons(self) -> list[Element]:
        """Those of the page's own product that can be pressed."""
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
        """From 0 to 1. What belongs to a product mostly follows its title."""
        if not self.title:
            return 0.5
        distance = max(position - self.title.end, 3 * (self.title.start - position), 0)
        return _HALF_NEAR / (_HALF_NEAR + distance)

    def is_own(self, element: Element) -> bool:
        return not (self.is_aside(element) or self.is_in_card(element))

    def is_in_card(self, element: Element) -> bool:
        return self.page.regions.is_in_teaser(element.node) or self._is_repeated(element)

    def is_aside(self, element: Element) -> bool:
        return self.page.regions.of(element.node) not in (Region.MAIN, Region.SIDEBAR)

    def _is_repeated(self, element: Element) -> bool:
        """Whether it is in one of several like elements that each have a name and a sum.

        The page's groups would tell too, but finding them all takes longer than the whole reading.
        """
        outline, amounts = self.outline, self.page.amounts

        def is_card(other: Element) -> bool:
            is_shown = outline.inside(other, "heading", 1) or outline.inside(other, "image", 1)
            return bool(is_shown and amounts.inside(other) and outline.links_in(other))

        def is_alike(one: Element, other: Element) -> bool:
            is_as_large = one.size <= 3 * other.size and other.size <= 3 * one.size
            return one.tag == other.tag and is_as_large and _first_class(one) == _first_class(other)

        for outer in element.upwards(size=_MAX_CARD_SIZE):
            if not outer.parent or (self.title and outer.holds(self.title)):
                break
            if is_card(outer) and any(
                other is not outer and is_alike(outer, other) and is_card(other)
                for other in islice(outline.children(outer.parent), _MAX_CARD_SIZE)
            ):
                return True
        return False


def _first_class(element: Element) -> list[str]:
    return element.attribute("class").split()[:1]


def _is_disabled(element: Element) -> bool:
    return (
        "disabled" in element.node.attrs
        or element.attribute("aria-disabled") == "true"
        or "disabled" in element.attribute("class").split()
    )
