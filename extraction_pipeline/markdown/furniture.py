"""What surrounds a page's content: menus, banners and footers, and side matter."""

import re
from functools import lru_cache

from selectolax.lexbor import LexborHTMLParser, LexborNode

from extraction_pipeline.markdown.addresses import Attributes

_MENU_ROLES = frozenset({"navigation", "menu", "menubar", "search", "banner", "contentinfo"})
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_WORDS_BY_KIND = {
    "menu": "nav navi navbar navigation menu megamenu mainmenu mainnav topnav subnav submenu gnb",
    "side": "sidebar related recommended recommendations similar upsell upsells crosssell recently "
    "sponsored advert advertisement ads share sharing social comments breadcrumb breadcrumbs",
    "frame": "footer header masthead topbar",
    "notice": "cookie cookies consent gdpr newsletter",
    "overlay": "modal popup popover drawer flyout offcanvas",
}
_KINDS = {word: kind for kind, words in _WORDS_BY_KIND.items() for word in words.split()}
_NOTICE_TEXT = re.compile(r"privacy|consent|accept|akzept|acept|accett|policy|subscri", re.I)
_PRICE = re.compile(
    r"[$€£¥₹₩₽₺]\s*[0-9]|[0-9]\s*(?:[€₽円元원]|zł|Kč|kr\b)|[0-9][.,][0-9]{2}(?![0-9.])"
)
_LANDMARKS = frozenset({"nav", "header", "footer", "aside", "dialog"})


class Furniture:
    """Names alone never condemn an element: a restaurant's `.menu` is its content."""

    def __init__(self, tree: LexborHTMLParser, main_content: bool) -> None:
        self._main_content = main_content
        self._elements = len(tree.css("body *")) if main_content else 0
        self._around_content: set[int] = set()
        for position, node in enumerate(tree.css("h1, main, [role=main]")):
            if position or node.tag != "h1" or not _is_logo(node):  # a logo comes first
                self._protect(node)

    def _protect(self, node: LexborNode | None) -> None:
        while node is not None and node.mem_id not in self._around_content:
            self._around_content.add(node.mem_id)
            node = node.parent

    def holds(self, node: LexborNode, tag: str, attributes: Attributes, in_section: bool) -> bool:
        """Whether to drop the element. `in_section`: it is in an article or the like."""
        role = attributes.get("role")
        classes, identifier = attributes.get("class") or "", attributes.get("id") or ""
        kind = _kind_by_name(classes) or _kind_by_name(identifier)
        if not (kind or role or tag in _LANDMARKS):
            return False
        if node.mem_id in self._around_content:
            return False
        if "breadcrumb" in f"{classes} {identifier} {attributes.get('aria-label')}".lower():
            return self._main_content
        if tag == "nav" or role in _MENU_ROLES:
            return True
        if tag == "dialog" or role in ("dialog", "alertdialog"):
            return "open" not in attributes
        if self._main_content and (tag == "aside" or role == "complementary"):
            return True
        if self._main_content and kind == "side":
            # The whole layout may be named for what it has beside it: "with-sidebar".
            return len(node.css("*")) < max(self._elements / 3, 20)
        if tag in ("header", "footer"):
            return not in_section and _frames_the_page(node)
        return self._fits(kind, node, attributes)

    def _fits(self, kind: str, node: LexborNode, attributes: Attributes) -> bool:
        if kind == "overlay":
            return attributes.get("aria-hidden") == "true"
        if kind not in ("menu", "frame", "notice"):
            return False
        links = node.css("a")
        if kind != "notice" and len(links) < (3 if kind == "menu" else 6):
            return False
        text = " ".join(node.text(separator=" ").split())
        if kind == "notice":
            return len(text) < 2_000 and bool(_NOTICE_TEXT.search(text)) and not _PRICE.search(text)
        linked = sum(len(link.text(strip=True)) for link in links)
        prices = len(_PRICE.findall(text))
        return linked > 0.4 * len(text) and prices * 10 < len(links)


def is_suspect(tag: str, classes: str) -> bool:
    return tag in _LANDMARKS or bool(_kind_by_name(classes))


@lru_cache(maxsize=8192)
def _kind_by_name(names: str) -> str:
    kinds = {_KINDS.get(word.lower()) for word in _WORDS.findall(names)}
    return next((kind for kind in _WORDS_BY_KIND if kind in kinds), "")


def _is_logo(heading: LexborNode) -> bool:
    link = heading.css_first("a")
    return not heading.text(strip=True) or (link is not None and link.attrs.get("href") == "/")


def _frames_the_page(node: LexborNode) -> bool:
    """A card's own header or footer has few links, and a like element in the next card."""
    parent = node.parent
    if parent is None or parent.tag == "body" or len(node.css("a")) >= 6:
        return True
    return node.css_first("nav") is not None
