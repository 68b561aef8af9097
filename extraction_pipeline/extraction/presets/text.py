"""Read a page as lines of running text, for the article and job presets.

`VisibleLines` joins `By <a>Ann Lee</a>, <time>3 May</time>` into the one line "By Ann Lee, 3 May".
`TextBody` finds the paragraphs under a headline. Its `placement` describes where any element stands
in relation to them, so that a date beside the headline outranks one in a reader's comment.
"""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import groupby

from propcache import cached_property

from extraction_pipeline.extraction.presets.headings import linked_path, own_paths
from extraction_pipeline.extraction.ranking import page_features
from extraction_pipeline.page import Element, Page, Region, Text
from extraction_pipeline.page.content.labels import MAX_LABEL_LENGTH

MAX_BYLINE_LENGTH = 160  # a longer line is prose; in UTF-8 bytes, so Chinese needs fewer signs
_NEAR = 8  # the distance in lines at which `_nearness` is 0.5


@dataclass(slots=True, eq=False)
class VisibleLine:
    """Hold one visible line, and the text nodes that make it up."""

    number: int
    text: str
    parts: list[Text]
    offsets: list[int]  # where each part starts in the text

    @property
    def element(self) -> Element:
        """Return the element in which the line starts."""
        return self.parts[0].element

    def element_at(self, offset: int) -> Element:
        """Return the element that holds the character at an offset."""
        return self.parts[bisect_right(self.offsets, offset) - 1].element


class VisibleLines:
    """Hold all the visible lines of a page. Get it by `page.part(VisibleLines)`."""

    def __init__(self, page: Page) -> None:
        self.all: list[VisibleLine] = []
        self._by_position: list[VisibleLine] = []  # the line of each of the outline's text nodes
        for _, group in groupby(page.outline.texts, key=lambda text: text.line):
            parts = list(group)
            # A part `touches` the one before if no space stands between them. The first never does,
            # so the line starts with a space, which the -1 and the [1:] remove.
            pieces = [part.text if part.touches else f" {part.text}" for part in parts]
            offsets, length = [], -1
            for part, piece in zip(parts, pieces, strict=True):
                length += len(piece)
                offsets.append(length - len(part.text))
            self.all.append(VisibleLine(len(self.all), "".join(pieces)[1:], parts, offsets))
            self._by_position += [self.all[-1]] * len(parts)

    def of(self, element: Element) -> VisibleLine:
        """Return the line in which an element starts, or the next one if it shows no text."""
        return self._by_position[min(element.start, len(self._by_position) - 1)]

    def before(self, line: VisibleLine) -> str:
        """Return the text of the previous line, or ""."""
        return self.all[line.number - 1].text if line.number else ""

    def caption_of(self, line: VisibleLine) -> str:
        """Return the line before, if it may be the label of a figure in this one."""
        text = self.before(line)
        return text if len(text) <= MAX_LABEL_LENGTH and not any(map(str.isdigit, text)) else ""

    def after(self, line: VisibleLine) -> str:
        """Return the text of the next line, or ""."""
        return self.all[line.number + 1].text if line.number + 1 < len(self.all) else ""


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
        """Return the <article> or similar element around the headline, if there is one."""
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
        # The element and up to three ancestors, as long as they contain at most 20 text nodes.
        around = list(element.upwards(levels=4, size=20))
        distance = number - self.top
        # The number of lines after the last paragraph. It is negative before that, or with none.
        past_end = number - self.prose[-1].number if self.prose else -1
        in_article = bool(self.container and self.container.holds(element))
        features = {
            # Distance above the headline counts double, as text there is often the site's header.
            "near_headline": _nearness(distance if distance >= 0 else -2 * distance),
            "near_end": _nearness(past_end) if past_end >= 0 else 0,
            "in_article": in_article,
            "in_byline": any(each.is_named("byline_markup") for each in around),
            "in_caption": any(map(self._is_caption, around)),
            "in_teaser": self._is_in_teaser(element),
            "in_comments": self._is_in_a_comment(element),
            **page_features(self.page, element.node),
        }
        # An article's own header and footer often have the same markup as the site's.
        # "Furniture" is the site's menus, header and footer. Just under the headline, a sidebar's
        # markup does not count against a value either.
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
        # Beside the headline, a class such as "caption" only asks for small print.
        is_beside_headline = self.headline and (element.parent or element).holds(self.headline)
        return element.is_named("caption_markup") and not is_beside_headline

    def _is_main(self, element: Element) -> bool:
        return self.page.regions.of(element.node) is Region.MAIN

    def _is_in_teaser(self, element: Element) -> bool:
        return any(each.index in self._teasers for each in element.upwards())

    def _is_in_a_comment(self, element: Element) -> bool:
        # Skip elements of up to three text nodes, such as a byline's link with class="comments".
        boxes = (each for each in element.upwards(levels=8) if each.size > 3)
        apart = (each for each in boxes if not (self.headline and each.holds(self.headline)))
        return any(each.is_named("comment_markup") for each in apart)

    @cached_property
    def _teasers(self) -> set[int]:
        """Return the indexes of the cards around headings that link to other pages."""
        page, own = self.page, own_paths(self.page)
        found = set()
        for heading in page.outline.by_kind["heading"]:
            path = None if heading is self.headline else linked_path(page, heading)
            # Skip a heading that is no link, or that links to this page or to an author's profile.
            if path is None or path in own or page.lexicon["author_path"].search(f"/{path}"):
                continue
            # Its card is the largest ancestor that is an <article> or has no other heading. It
            # never includes the headline.
            card = heading
            for element in heading.upwards(levels=5):
                is_shared = len(page.outline.inside(element, "heading", limit=2)) > 1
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
    """Return the tag and first class word of an element and two parents, to compare elements."""
    return [(each.tag, each.names.partition(" ")[0]) for each in element.upwards(levels=3)]


def _nearness(distance: int) -> float:
    return _NEAR**2 / (_NEAR**2 + distance**2)


def _is_entry(element: Element) -> bool:
    return element.tag == "article" or "hentry" in element.names  # the class of a blog post
