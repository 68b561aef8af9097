"""A shop's page as a buyer takes it in: its title, its cards, and what belongs to neither."""

from bisect import bisect_left
from functools import cached_property

from extraction_pipeline.extraction.presets.product import naming, wording
from extraction_pipeline.extraction.presets.product.cards import find_cards
from extraction_pipeline.extraction.presets.product.layout import Box, Layout, lay_out
from extraction_pipeline.extraction.presets.product.price_tags import PriceTag, find_price_tags
from extraction_pipeline.extraction.presets.titles import MAX_TITLE_LENGTH, likeness, page_titles
from extraction_pipeline.page import Page

_ASIDE_TAGS = frozenset({"nav", "footer", "dialog"})
_HALF_NEAR = 40  # texts between the title and something that is half as likely to belong to it


class Storefront:
    def __init__(self, page: Page, declared_name: str = "") -> None:
        self.locale = page.locale
        self.layout = lay_out(body) if (body := page.tree.body) else Layout()
        self.titles = [*filter(None, [declared_name]), *page_titles(page)]
        self.title = self._find_title()
        self.tags = find_price_tags(self.layout, self.locale)
        self._asides: dict[Box, bool] = {}

    @cached_property
    def cards(self) -> list[Box]:
        return find_cards(self.layout, self.tags, self.title)

    @cached_property
    def own_tags(self) -> list[PriceTag]:
        return [tag for tag in self.tags if self.is_own(tag.box)]

    @cached_property
    def buy_buttons(self) -> list[Box]:
        """Those of the page's own product that can be pressed."""
        labels = [(text.text, text.box) for text in self.layout.texts]
        labels += [(box.attribute("value"), box) for box in self.layout.by_kind["input"]]
        return [
            box
            for label, box in labels
            if len(label) <= 40 and wording.BUY.match(label.lower()) and self.is_own(box)
            if box.attribute("type") != "hidden" and not any(map(_is_disabled, box.upwards(3)))
        ]

    def tags_in(self, box: Box) -> list[PriceTag]:
        start, end = (
            bisect_left(self.tags, place, key=lambda tag: tag.position)
            for place in (box.start, box.end)
        )
        return self.tags[start:end]

    def nearness(self, position: int) -> float:
        """From 0 to 1. What belongs to a product mostly follows its title."""
        if not self.title:
            return 0.5
        distance = max(position - self.title.end, 3 * (self.title.start - position), 0)
        return _HALF_NEAR / (_HALF_NEAR + distance)

    def is_own(self, box: Box) -> bool:
        return box.index not in self._in_cards and not self.is_aside(box)

    def is_aside(self, box: Box) -> bool:
        """Whether it is in a menu, a basket or a shelf of other products."""
        climbed, answer = [], False
        for outer in box.upwards(box.depth):
            if outer in self._asides:
                answer = self._asides[outer]
                break
            climbed.append(outer)
            if answer := self._sets_aside(outer):
                break
        self._asides.update(dict.fromkeys(climbed, answer))
        return answer

    def _sets_aside(self, box: Box) -> bool:
        if self.title and box.holds(self.title):
            return False
        if box.tag in _ASIDE_TAGS:
            return True
        if naming.ASIDE.search(box.names):
            # A wrapper is also named for what it has, as in `grid-with-filters`.
            return not naming.WRAPPER.search(box.names)
        opening = self.layout.texts[box.start] if box.size > 1 else None
        return bool(
            opening
            and any(outer.tag in ("h2", "h3", "h4") for outer in opening.box.upwards(2))
            and wording.OTHER_PRODUCTS.match(opening.text.lower())
        )

    @cached_property
    def _in_cards(self) -> set[int]:
        return {index for card in self.cards for index in range(card.index, card.last + 1)}

    def _find_title(self) -> Box | None:
        """The heading, or failing that any text, that is most like what the page calls itself."""
        layout, titles = self.layout, "\n".join(self.titles).lower()
        candidates = [box for box in layout.by_kind["heading"] if box.tag <= "h3" and box.size]
        candidates += [
            text.box
            for text in layout.texts
            if 3 < len(text.text) <= MAX_TITLE_LENGTH and text.box.size <= 3
            if text.text.lower() in titles
        ]
        best = max(candidates, key=self._title_score, default=None)
        return best if best and self._title_score(best) >= 1 else None

    def _title_score(self, box: Box) -> float:
        around = list(box.upwards(4))
        score = 2 * likeness(self.layout.text_of(box), self.titles)
        score += {"h1": 1.3, "h2": 0.3, "h3": 0.2}.get(box.tag, 0)
        score += 0.3 * bool(naming.NAME.search(box.names))
        score += 0.3 * bool(naming.PRODUCT.search(box.names))
        score -= 1.0 * any(outer.tag in ("a", "nav") or "crumb" in outer.names for outer in around)
        is_link = any(link.size == box.size for link in self.layout.inside(box, "link", 1))
        return score - 0.3 * is_link - 1.0 * ("logo" in box.names)


def _is_disabled(box: Box) -> bool:
    return (
        "disabled" in box.node.attrs
        or box.attribute("aria-disabled") == "true"
        or "disabled" in box.attribute("class").split()
    )
