"""Detects carousels and picks such as "Best sellers", which rank below a page's other lists."""

from extraction_pipeline.page.analyzed_page import AnalyzedPage
from extraction_pipeline.page.dom.outline import HEADINGS, Element


class FeaturedBoxes:
    """Detect the boxes of featured items on one page, caching the answer for each box."""

    def __init__(self, page: AnalyzedPage) -> None:
        self._page = page
        self._known: dict[Element, bool] = {}

    def contain(self, row: Element) -> bool:
        """Return True if a row stands inside a carousel or a box of featured items."""
        climbed, box = [], row.parent
        while box and box not in self._known and not self._page.regions.holds_heading(box.node):
            climbed.append(box)
            box = box.parent
        is_inside = box is not None and self._known.get(box, False)
        for each in reversed(climbed):
            is_inside = self._known[each] = is_inside or self._is_one(each)
        return is_inside

    def _is_one(self, box: Element) -> bool:
        if not box.parent or not box.size:
            return False
        if box.is_named("showcase_markup"):
            return True
        # Its heading is its first text, or the one before it.
        outline = self._page.outline
        for text in outline.texts[max(box.start - 1, 0) : box.start + 1]:
            heading = next((e for e in text.element.upwards(3) if e.tag in HEADINGS), None)
            if heading and not self._page.regions.holds_heading(heading.node):
                is_own = heading.parent is box or not box.holds(heading)
                words = outline.text_of(heading).lower()
                if is_own and self._page.lexicon["showcase_heading"].fullmatch(words):
                    return True
        return False
