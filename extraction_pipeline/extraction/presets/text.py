"""Locate the text of an article or a job posting, and describe where a value stands in it."""

from propcache import cached_property

from extraction_pipeline.extraction.presets.text_lines import (
    VisibleLine,
    VisibleLines,
    linked_path,
    own_paths,
)
from extraction_pipeline.extraction.ranking import page_features
from extraction_pipeline.page import Element, Page, Region

MAX_BYLINE_LENGTH = 160  # bytes, which count scripts without spaces fairly; a longer line is prose
_NEAR = 8  # lines


class TextBody:
    """Locate the body of an article or a posting, starting from its headline."""

    def __init__(self, page: Page, headline: Element | None) -> None:
        self.page = page
        self.headline = headline
        self.lines = page.part(VisibleLines)

    @cached_property
    def prose(self) -> list[VisibleLine]:
        """Return the paragraphs of the main content that follow the headline."""
        start = self.lines.of(self.headline).number + 1 if self.headline else 0
        return [
            line
            for line in self.lines.all[start:]
            if is_body_line(line)
            and self._is_main(line.element)
            and not self._is_in_teaser(line.element)
        ]

    @cached_property
    def container(self) -> Element | None:
        """Return the element that markup marks as this one article."""
        around = self.headline.upwards() if self.headline else ()
        return next(filter(_is_entry, around), None)

    @cached_property
    def is_one_of_many(self) -> bool:
        """Return True if other headings in the headline's very markup lead to other pages."""
        if not (headline := self.headline):
            return False
        others = (e for e in self.page.outline.by_kind["heading"] if e is not headline)
        twins = (e for e in others if markup_path(e) == markup_path(headline))
        return any(self._is_in_teaser(e) and self._is_main(e) for e in twins)

    def placement(self, element: Element) -> dict[str, float]:
        """Return the ranking features that any value gets by standing in this element."""
        number = self.lines.of(element).number
        around = list(element.upwards(4, 20))
        distance = number - self.top
        past_end = number - self.prose[-1].number if self.prose else -1
        in_article = bool(self.container and self.container.holds(element))
        features = {
            # What precedes a headline is the site's sooner than what follows it.
            "near_headline": _nearness(distance if distance >= 0 else -2 * distance),
            "near_end": _nearness(past_end) if past_end >= 0 else 0,
            "in_article": in_article,
            "in_byline": any(each.is_named("byline_markup") for each in around),
            "in_caption": any(map(self._is_caption, around)),
            "in_teaser": self._is_in_teaser(element),
            "in_comments": self._is_in_a_comment(element),
            **page_features(self.page, element.node),
        }
        # An article's own header and footer are often named as the site's are.
        if in_article or 0 <= distance <= _NEAR / 2:
            features["in_furniture"] = False
        if 0 <= distance <= _NEAR / 2:
            features["in_sidebar"] = False
        return features

    @cached_property
    def top(self) -> int:
        """Return the line number of the headline, or else of the first paragraph."""
        if self.headline:
            return self.lines.of(self.headline).number
        return self.prose[0].number if self.prose else 0

    def is_own(self, element: Element) -> bool:
        """Return True in the main content or a sidebar, but not in a teaser for another page.

        A job's facts often stand in a sidebar.
        """
        is_near = self.page.regions.of(element.node) in (Region.MAIN, Region.SIDEBAR)
        return is_near and not self._is_in_teaser(element)

    def _is_caption(self, element: Element) -> bool:
        """Return True for a quotation or a picture's caption, but not for any small print."""
        if element.tag in ("figcaption", "blockquote"):
            return True
        outline = self.page.outline
        frame = element.parent or element
        is_apart = not (self.headline and frame.holds(self.headline))
        is_pictured = bool(outline.inside(frame if is_apart else element, "image", 1))
        return element.is_named("caption_markup") and (is_pictured or is_apart)

    def _is_main(self, element: Element) -> bool:
        return self.page.regions.of(element.node) is Region.MAIN

    def _is_in_teaser(self, element: Element) -> bool:
        return any(each.index in self._teasers for each in element.upwards())

    def _is_in_a_comment(self, element: Element) -> bool:
        # A byline may hold a link to the comments, named for them.
        boxes = (each for each in element.upwards(8) if each.size > 3)
        apart = (each for each in boxes if not (self.headline and each.holds(self.headline)))
        return any(each.is_named("comment_markup") for each in apart)

    @cached_property
    def _teasers(self) -> set[int]:
        """Return the indexes of the cards around headings that link to other pages."""
        page = self.page
        own = own_paths(self.page)
        found = set()
        for heading in page.outline.by_kind["heading"]:
            path = None if heading is self.headline else linked_path(page, heading)
            if path is None or path in own or page.lexicon["author_path"].search(f"/{path}"):
                continue
            card = heading
            for element in heading.upwards(5):
                is_shared = len(page.outline.inside(element, "heading", 2)) > 1
                if self.headline and element.holds(self.headline):
                    break
                if _is_entry(element) or not is_shared:
                    card = element
            found.add(card.index)
        return found


def is_body_line(line: VisibleLine) -> bool:
    """Return True if a line is too long to be a byline or a label."""
    return len(line.text.encode()) > MAX_BYLINE_LENGTH


def markup_path(element: Element) -> list[tuple[str, str]]:
    """Return the tags and first names of an element and its parents, which a template repeats."""
    return [(each.tag, each.names.partition(" ")[0]) for each in element.upwards(3)]


def _nearness(distance: int) -> float:
    return _NEAR**2 / (_NEAR**2 + distance**2)


def _is_entry(element: Element) -> bool:
    return element.tag == "article" or "hentry" in element.names
