"""Tell a page's main content from its menus, sidebars, dialogs and other regions.

Readers ask `page.regions.of(node)` before they trust a value. A price inside
`<div class="related-products">` is in the region RELATED, so it is not the price of the page's own
product. Only a node's ancestors are examined, so one lookup is cheap.

A "teaser" is a card that presents another page, such as a linked product name with its price.

An element's "names" are its id and classes as lower-case words. `is_named(names, "menu_markup")`
tests them against the patterns that the lexicon has under that key.
"""

import re
from collections.abc import Callable, Iterator
from enum import StrEnum
from functools import lru_cache
from itertools import accumulate, islice

from propcache import cached_property
from selectolax.lexbor import LexborNode

from extraction_pipeline.common.lexicon import LEXICON
from extraction_pipeline.common.values import clean_text, resolve_url
from extraction_pipeline.page.dom.elements import (
    Attributes,
    is_named,
    link_target,
    names_in,
    neighbour,
    self_and_ancestors,
    spell_out,
)
from extraction_pipeline.page.dom.outline import (
    HEADINGS,
    INLINE_TAGS,
    Element,
    Outline,
    read_outline,
)
from extraction_pipeline.page.dom.visibility import hides_content
from extraction_pipeline.page.parsed_page import ParsedPage

MAX_CAPTION_LENGTH = 80  # characters in a button, or in a heading such as "Related products"
_MAX_TEASER_LENGTH = 600  # characters
_MAX_TITLE_BAR = 20  # elements in the box around a heading
_FEW_LINKS = 4  # a card's header has fewer, and a menu more
# "$5", "5 €" or "4.99".
_SUM = re.compile(r"[$€£¥₹₩₽₺]\s*[0-9]|[0-9]\s*[€₽円元원]|[0-9][.,][0-9]{2}(?![0-9.])")
_REACH = 300  # texts to read after the heading; later ones are not about the page's subject

# Says whether to leave an element out. It takes the node, its tag, its attributes and its parent.
Skips = Callable[[LexborNode, str, Attributes, Element], bool]


class Region(StrEnum):
    """Name the parts of a page, such as its main content or its menus.

    The values are stored in selectors and used in the lexicon, as in `in_shelf` and `shelf_markup`.
    """

    MAIN = "main"
    SIDEBAR = "sidebar"
    NAVIGATION = "furniture"  # menus, the site's header and footer, a basket, filters
    RELATED = "shelf"  # a box of other items, such as "Related products"
    COMMENTS = "comments"  # and reviews
    DIALOG = "dialog"
    HIDDEN = "hidden"


_BY_TAG = {"nav": Region.NAVIGATION, "dialog": Region.DIALOG, "aside": Region.SIDEBAR}
_BY_ROLE = {
    **dict.fromkeys(("navigation", "menu", "menubar", "banner", "contentinfo"), Region.NAVIGATION),
    **dict.fromkeys(("dialog", "alertdialog"), Region.DIALOG),
    "complementary": Region.SIDEBAR,
}
# The regions that a class name can start. Each has a concept such as `sidebar_markup`.
_NAMED = (Region.RELATED, Region.NAVIGATION, Region.DIALOG, Region.COMMENTS, Region.SIDEBAR)
_ANY_REGION = (*(f"{region}_markup" for region in _NAMED), "menu_markup", "notice_markup")
_HEADINGS = ", ".join(HEADINGS)
_SECTIONS = frozenset({"article", "aside", "blockquote", "figure", "li", "main", "section"})


class Regions:
    """Classify the nodes of one page by region, caching each answer."""

    def __init__(self, page: ParsedPage) -> None:
        self._page = page
        # The answers of `of`, `opened_by` and `_is_teaser`, by each node's `mem_id`.
        self._known: dict[int, Region] = {}
        self._opened: dict[int, Region | None] = {}
        self._teasers: dict[int, bool | None] = {}

    def of(self, node: LexborNode) -> Region:
        """Return a node's region. The outermost wins, except that regions in a sidebar count."""
        climbed: list[LexborNode] = []
        current = node if node.is_element_node else node.parent
        while current is not None and current.mem_id not in self._known:
            if current.tag in ("body", "html"):
                break
            climbed.append(current)
            current = current.parent
        region = self._known.get(current.mem_id, Region.MAIN) if current else Region.MAIN
        for element in reversed(climbed):
            if region in (Region.MAIN, Region.SIDEBAR):
                region = self.opened_by(element) or region
            self._known[element.mem_id] = region
        return region

    def is_aside(self, node: LexborNode) -> bool:
        """Return True if a node is outside the main content, such as in a menu or a sidebar."""
        return self.of(node) not in (Region.MAIN, Region.HIDDEN)

    def opened_by(self, element: LexborNode) -> Region | None:
        """Return the region that this very element starts, whatever is around it."""
        if element.mem_id not in self._opened:
            self._opened[element.mem_id] = self._classify(element)
        return self._opened[element.mem_id]

    def _classify(self, element: LexborNode) -> Region | None:
        attributes = element.attributes
        tag = element.tag or ""
        # Some sites hide the whole page until a script has run. Such `hidden_wrappers` count as
        # shown.
        if hides_content(element, attributes) and element.mem_id not in self._page.hidden_wrappers:
            return None if tag == "head" else Region.HIDDEN
        if self.holds_heading(element):  # main content, whatever it is called
            return None
        region = _BY_TAG.get(tag) or _BY_ROLE.get(attributes.get("role") or "")
        names = names_in(attributes)
        if region is None and _has_region_name(names):
            region = self._by_names(element, names)
        elif region is Region.SIDEBAR:
            region = _by_name(names) or region  # <aside class="related"> is more exactly RELATED
        if tag in ("header", "footer") and not region and _is_site_header_or_footer(element):
            return Region.NAVIGATION
        if region in (None, Region.SIDEBAR) and element.mem_id in self._headed_as_related:
            return Region.RELATED
        return None if region is Region.SIDEBAR and self._is_content(element) else region

    def _by_names(self, element: LexborNode, names: str) -> Region | None:
        """Return the region that an element's id and classes suggest, if its content agrees."""
        region = _by_name(names)
        if region is None and (_is_menu(element, names) or self._is_notice(element, names)):
            region = Region.NAVIGATION
        # Some themes put a class such as "filters" on the wrapper of the whole product grid.
        if region and is_named(names, "filters_markup") and self._has_a_grid(element):
            return None
        return None if region is Region.DIALOG and _is_no_dialog(element, names) else region

    def holds_heading(self, element: LexborNode) -> bool:
        """Return True if an element is or contains the page's heading or its <main>."""
        return element.mem_id in self._around_heading

    def is_in_teaser(self, node: LexborNode) -> bool:
        """Return True if a node is in a card that presents another page, even a lone card."""
        for each in self_and_ancestors(node if node.is_element_node else node.parent):
            if self.holds_heading(each):
                break
            if each.mem_id not in self._teasers:
                self._teasers[each.mem_id] = self._is_teaser(each)
            if (answer := self._teasers[each.mem_id]) is not None:
                return answer
        return False

    def _has_a_grid(self, element: LexborNode) -> bool:
        """Return True if an element holds product cards with prices."""
        links = islice(element.css("h2 a, h3 a, h4 a, a img"), _FEW_LINKS)
        return any(map(self.is_in_teaser, links)) and bool(_SUM.search(element.text()))

    def _is_notice(self, element: LexborNode, names: str) -> bool:
        """Return True for a box about cookies or a newsletter."""
        if not is_named(names, "notice_markup"):
            return False
        text = element.text(separator=" ").lower()
        return bool(self._page.lexicon["notice"].search(text[:2000])) and not _SUM.search(text)

    def _is_teaser(self, element: LexborNode) -> bool | None:
        """Return True for a card that opens with its linked name.

        Return False if the element is too long for a card, and None if an ancestor may be one.
        """
        text = element.text(strip=True)
        if len(text) > _MAX_TEASER_LENGTH:
            return False
        links = element.css("a[href]")
        for link in links:
            name = link.text(strip=True)
            # The name must start in the card's first 40 characters.
            if not name or text.find(name) > 40 or not (target := link_target(link)):
                continue
            # A link is the card's name if it is a heading, if a picture links to the same page, or
            # if the element is one of several entries with a link and a figure.
            is_name = (
                (link.parent is not None and link.parent.tag in HEADINGS)
                or link.css_first(_HEADINGS)
                or any(self._is_picture_link(other, target) for other in links)
                or _is_linked_entry(element, link)
            )
            if is_name and not self._is_the_subject(name, target):
                return True
        return None

    def _is_picture_link(self, link: LexborNode, target: str) -> bool:
        """Return True if a picture links to `target`, unless it shows the page's own subject."""
        if not (image := link.css_first("img")) or link_target(link) != target:
            return False
        alt, name = clean_text(image.attrs.get("alt") or ""), clean_text(self._page.heading_text)
        return not (name and alt.endswith(name))

    def _is_the_subject(self, name: str, target: str) -> bool:
        """Return True if a link has the page's own name, or leads to the page itself."""
        page = self._page
        address = resolve_url(target, page.locale.base_url)
        return name == page.heading_text or address in (page.url, page.final_url)

    @cached_property
    def _headed_as_related(self) -> set[int]:
        """Return the `mem_id` of each element that has a heading such as "Related products"."""
        found = set()
        for heading in self._page.tree.css(_HEADINGS):
            text = clean_text(heading.text()).lower()
            if len(text) > MAX_CAPTION_LENGTH or self.holds_heading(heading):
                continue
            if not self._page.lexicon["shelf_heading"].match(text):
                continue
            # The heading covers the element after it, and also its parent if it comes first there.
            for bar in _title_bars(heading):
                if following := neighbour(bar):
                    found.add(following.mem_id)
                if bar.parent and not neighbour(bar, "prev"):
                    found.add(bar.parent.mem_id)
        return found

    def _is_content(self, sidebar: LexborNode) -> bool:
        """Return True if a sidebar is main content after all.

        The whole layout may be named for its sidebar, and a buy box is often an <aside>.

        So it is content if it has a buy button outside any teaser, or if it is no <aside> and holds
        most of the page.
        """
        buy = self._page.lexicon["buy"]
        buttons = [
            button
            for button in sidebar.css("button, input[type=submit], a")
            if buy.match(clean_text(button.attrs.get("value") or button.text()).lower())
        ]
        if buttons and not any(map(self.is_in_teaser, buttons)):
            return True
        if sidebar.tag == "aside":
            return False
        # It is content if it has over half of the page's elements. Counting "<" in the source is
        # far quicker, and rules out most sidebars first: those with at most one element for
        # every 16 "<".
        size = len(sidebar.css("*"))
        return 16 * size > self._tag_count and 2 * size > self._element_count

    @cached_property
    def _tag_count(self) -> int:
        return self._page.body.count(b"<")

    @cached_property
    def _element_count(self) -> int:
        return len(self._page.tree.css("body *"))

    @cached_property
    def _around_heading(self) -> set[int]:
        """Return the `mem_id` of the page's heading, of its <main>, and of their ancestors."""
        starts = (self._page.heading, self._page.tree.css_first("main, [role=main]"))
        return {node.mem_id for start in starts for node in self_and_ancestors(start)}


@lru_cache(maxsize=65536)
def may_open_a_region(tag: str, name: str, role: str | None = None) -> bool:
    """Test quickly, by tag, role and id or classes, whether an element may start a region."""
    if tag in _BY_TAG or tag in ("header", "footer") or role in _BY_ROLE:
        return True
    return _has_region_name(spell_out(name))


@lru_cache(maxsize=16384)
def _has_region_name(names: str) -> bool:
    return bool(LEXICON[_ANY_REGION].search(names))


@lru_cache(maxsize=16384)
def _by_name(names: str) -> Region | None:
    """Return the region that class names call an element. "with-sidebar" names none."""
    region = next((each for each in _NAMED if is_named(names, f"{each}_markup")), None)
    return None if region and is_named(names, "wrapper_markup") else region


def _is_menu(element: LexborNode, names: str) -> bool:
    """Return True if an element that is named as a menu is one: a restaurant's `.menu` is not."""
    if not is_named(names, "menu_markup") or len(links := element.css("a")) < _FEW_LINKS:
        return False
    text = element.text(separator=" ", strip=True)
    # This is a running total, so that the test below can stop before the last link.
    linked = accumulate(len(link.text(separator=" ", strip=True)) for link in links)
    # A menu has over a third of its text in links, and under one price per ten links.
    is_linked = any(3 * length > len(text) for length in linked)
    return is_linked and 10 * len(_SUM.findall(text)) < len(links)


def _is_no_dialog(element: LexborNode, names: str) -> bool:
    """Return True if an element with a dialog's class is too small to be one and has no controls.

    Such a class also appears on a gallery that opens a popup, and on a price that shares its style.
    """
    text = element.text(strip=True)
    if not text:
        return True
    if element.css_first("button, input"):
        return False
    if is_named(names, "price_markup"):
        return len(text) <= MAX_CAPTION_LENGTH
    is_caption = len(text) <= MAX_CAPTION_LENGTH / 2 and not any(map(str.isdigit, text))
    return is_caption and bool(element.css_first("a img"))


def _is_site_header_or_footer(element: LexborNode) -> bool:
    """Return True for the site's own header or footer. A card's or an article's has few links."""
    if any(node.tag in _SECTIONS for node in self_and_ancestors(element.parent)):
        return False
    is_outermost = element.parent is not None and element.parent.tag == "body"
    return is_outermost or len(element.css("a")) >= _FEW_LINKS


def _title_bars(heading: LexborNode) -> Iterator[LexborNode]:
    """Yield a heading, and up to two wrappers that add at most a caption or controls after it."""
    yield heading
    box, is_alone = heading, True
    for _ in range(2):
        if neighbour(box, "prev") or not box.parent:
            return
        is_alone = is_alone and not neighbour(box)
        box = box.parent
        if is_alone or _is_title_bar(box):
            yield box


def _is_title_bar(box: LexborNode) -> bool:
    """Return True for a small box with a heading and a subtitle or a link such as "See all"."""
    nodes = list(islice(box.traverse(), _MAX_TITLE_BAR))
    tags = [node.tag for node in nodes]
    if len(tags) == _MAX_TITLE_BAR or tags.count("a") >= _FEW_LINKS or {"img", "li"} & {*tags}:
        return False
    text = box.text(strip=True)
    is_brief = len(text) <= 2 * MAX_CAPTION_LENGTH and not _SUM.search(text)
    return is_brief and bool({"a", "button", "p"} & {*tags})


def _is_linked_entry(element: LexborNode, link: LexborNode) -> bool:
    """Return True for a linked name and a short figure, beside another entry with a link."""
    name, text = link.text(strip=True), element.text(strip=True)
    rest = text.removeprefix(name)
    # The name has several words, and the rest has a digit and is no longer than the name.
    if " " not in name or len(rest) > len(name) or not any(map(str.isdigit, rest)):
        return False
    for other in (neighbour(element), neighbour(element, "prev")):
        first = other.css_first("a[href]") if other and other.tag == element.tag else None
        if other and first and link_target(first) not in ("", link_target(link)):
            # The other entry must start with its link too. No text starts with "\0", so a link
            # without text fails.
            return other.text(strip=True).startswith(first.text(strip=True) or "\0")
    return False


def content_outline(page: ParsedPage, regions: Regions, skips: Skips | None = None) -> Outline:
    """Outline a page without menus, related items, comments, dialogs and far-off text.

    What is left is about a third of the page, and so is quicker to read.
    """
    end = None  # the position of the last text to read, once the heading is reached
    start = page.heading.mem_id if page.heading else None

    def leaves_out(
        node: LexborNode, tag: str, attributes: Attributes, parent: Element, position: int
    ) -> bool:
        nonlocal end
        if end is not None and position > end:
            return True
        if node.mem_id == start:
            end = position + _REACH
        if skips and skips(node, tag, attributes, parent):
            return True
        if tag in INLINE_TAGS:
            return False
        name = f"{attributes.get('id') or ''} {attributes.get('class') or ''}"
        # Sidebars are kept. The quick test spares most elements the slow `opened_by`.
        is_suspect = may_open_a_region(tag, name, attributes.get("role"))
        return is_suspect and regions.opened_by(node) not in (None, Region.SIDEBAR)

    return read_outline(page.tree.body, shown=page.hidden_wrappers, leaves_out=leaves_out)
