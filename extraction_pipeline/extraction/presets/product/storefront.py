"""A product's page as a buyer takes it in: what is this product's, and what is not."""

from propcache import cached_property

from extraction_pipeline.page import Amount, Element, Page, Region
from extraction_pipeline.page.regions import MAX_CAPTION_LENGTH

NEAR = 0.6  # the nearness of what stands right by the title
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
        return [amount for amount in self.page.amounts if self._may_be_own(amount.element)]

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
        return self._may_be_own(element) and not self.page.regions.is_in_teaser(element.node)

    def _may_be_own(self, element: Element) -> bool:
        return element.index not in self._in_cards and not self.is_aside(element)

    def is_aside(self, element: Element) -> bool:
        return self.page.regions.of(element.node) not in (Region.MAIN, Region.SIDEBAR)

    @cached_property
    def _in_cards(self) -> set[int]:
        return {index for card in self.cards for index in range(card.index, card.last + 1)}


def _is_disabled(element: Element) -> bool:
    return (
        "disabled" in element.node.attrs
        or element.attribute("aria-disabled") == "true"
        or "disabled" in element.attribute("class").split()
    )
