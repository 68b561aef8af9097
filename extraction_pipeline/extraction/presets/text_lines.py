"""Split the visible page into lines, for the presets that read running text."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import groupby
from urllib.parse import urlsplit

from extraction_pipeline.common.values import resolve_url
from extraction_pipeline.page import Element, Page, Text
from extraction_pipeline.page.content.labels import MAX_LABEL_LENGTH
from extraction_pipeline.page.dom.elements_markup import link_target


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
    """Hold all the visible lines of a page. Get it by `page.part(Lines)`."""

    def __init__(self, page: Page) -> None:
        self.all: list[VisibleLine] = []
        self._by_position: list[VisibleLine] = []
        for _, group in groupby(page.outline.texts, key=lambda text: text.line):
            parts = list(group)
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


def text_in(page: Page, element: Element) -> str:
    """Return an element's visible text on one line."""
    texts = page.outline.texts[element.start : element.end]
    return "".join(text.text if text.touches else f" {text.text}" for text in texts).strip()


def link_around(element: Element) -> Element | None:
    """Return the link that an element is, or is closely nested in."""
    return next((each for each in element.upwards(4) if each.tag == "a"), None)


def linked_path(page: Page, heading: Element) -> str | None:
    """Return where a heading leads, as `path_of` writes it, if most of it is a link."""
    links = [*filter(None, [link_around(heading)]), *page.outline.links_in(heading)]
    for link in links:
        is_most = link.holds(heading) or 2 * len(text_in(page, link)) > len(text_in(page, heading))
        if is_most and (target := link_target(link.node)):
            return path_of(resolve_url(target, page.locale.base_url) or target)
    return None


def own_paths(page: Page) -> set[str]:
    """Return the paths of the page's own URLs: requested, final and canonical."""
    canonical = page.tree.css_first("link[rel=canonical]")
    addresses = (page.url, page.final_url, canonical and canonical.attrs.get("href"))
    return {path_of(address) for address in addresses if address}


def path_of(address: str) -> str:
    """Return an address without its host, which is empty for a home page."""
    try:
        parts = urlsplit(address)
    except ValueError:
        return address
    path = parts.path.removesuffix("index.html").removesuffix("index.php").strip("/")
    return path or parts.query
