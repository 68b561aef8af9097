"""Decide how each element appears in Markdown, and whether it appears at all."""

import re
from collections.abc import Mapping
from enum import Enum, auto

from msgspec import Struct
from selectolax.lexbor import LexborNode

from extraction_pipeline.common.values import clean_url, resolve_url
from extraction_pipeline.markdown.writer import EDGE, SOFT_EDGE
from extraction_pipeline.page import Page, Region, hides_content, strikes_content
from extraction_pipeline.page.content.regions import may_open_a_region
from extraction_pipeline.page.dom.elements import is_named, names_in, spell_out
from extraction_pipeline.page.dom.styles import style_of

# Work out the targets of links and images for Markdown.
# --------------------------------------------------------------------------------------------------

Attributes = Mapping[str, str | None]

# Lazy-loading scripts copy these attributes to `src`, which has a placeholder until then.
_LAZY_SOURCES = ("data-src", "data-lazy-src", "data-original", "data-lazy", "data-echo")
_SOURCE_SETS = ("data-srcset", "data-lazy-srcset", "srcset")
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")
_UNSEEN_BY_BROWSERS = re.compile(r"[\x00-\x1f]")
_ENDS_A_LINK = re.compile(r"[\s()<>\\|`]")
_ESCAPES = {"(": r"\(", ")": r"\)"}


def markdown_link_target(href: str | None, base_url: str, clean: bool) -> str | None:
    """Return an address escaped for Markdown, or None if it is not worth a link.

    Without a base, a relative address stays relative.
    """
    href = _UNSEEN_BY_BROWSERS.sub("", href or "").strip()
    if not href or href.startswith("#"):
        return None
    url = resolve_url(href, base_url)
    if url is None and not _SCHEME.match(href) and not base_url.startswith("http"):
        url = href
    elif url is None or not url.startswith(("http:", "https:", "mailto:", "tel:")):
        return None
    return _ENDS_A_LINK.sub(_escaped, clean_url(url) if clean else url)


def _escaped(match: re.Match[str]) -> str:
    return _ESCAPES.get(match[0]) or "".join(f"%{byte:02X}" for byte in match[0].encode())


def image_source(attributes: Attributes) -> str | None:
    """Return the image that a browser ends up showing, or None for a tracking pixel."""
    candidates = [attributes.get(name) for name in _LAZY_SOURCES]
    if attributes.get("width") not in ("0", "1") and attributes.get("height") not in ("0", "1"):
        candidates.append(attributes.get("src"))
    for name in _SOURCE_SETS:
        candidates += [url.rstrip(",") for url in (attributes.get(name) or "").split()[:1]]
    return next((url for url in candidates if url and not url.lstrip().startswith("data:")), None)


# Classify elements for the Markdown writer, caching the result for those written alike.
# --------------------------------------------------------------------------------------------------


def _tags(names: str) -> frozenset[str]:
    return frozenset(names.split())


HEADINGS = _tags("h1 h2 h3 h4 h5 h6")
_SPACED = HEADINGS | _tags("blockquote dl hr ol p table ul")
_MARKED = HEADINGS | _tags("blockquote dd dt li table td th tr")
_SECTIONS = _tags("article blockquote figure li main section td")
_BOXES = _tags(
    "address aside body caption center details dialog div fieldset figcaption footer form header "
    "legend menu nav summary tbody tfoot thead"
)
_BLOCKS = _SPACED | _MARKED | _SECTIONS | _BOXES
_EMPHASIS = _tags("abbr b bdi code em font i mark q strong sub u wbr")
_LEAVES = _tags("br img input pre select")
_NOT_TEXT = _tags(
    "audio canvas datalist embed iframe link map meta object rp rt svg textarea video"
)
_MAX_KNOWN = 20_000
_MAX_KNOWN_LENGTH = 500  # characters of class and style; a style may embed an image


class Display(Enum):
    """Say whether an element is skipped, or written as a leaf, inline or as a block."""

    NONE = auto()
    LEAF = auto()  # written at once, without a look at its children
    INLINE = auto()
    BLOCK = auto()


class ElementTraits(Struct, frozen=True, gc=False):
    """Describe how an element is written in Markdown."""

    tag: str
    display: Display
    first_class: str = ""
    struck: bool = False
    edge: str = EDGE
    spaced: bool = False  # has blank lines around it
    marked: bool = False  # has Markdown syntax of its own
    suspect: bool = False  # may be a menu or the like


# A cache. A site's pages have thousands of elements, but only a few hundred combinations of tag,
# class and style.
_traits_cache: dict[tuple[object, ...], ElementTraits] = {}


def traits_of(node: LexborNode, attributes: Attributes) -> ElementTraits:
    """Return an element's traits, cached by all that they depend on."""
    classes = attributes.get("class")
    style = style_of(node, attributes)
    # An attribute such as `data-strike="true"` may be all that sets a former price apart.
    is_flagged = "true" in attributes.values() and strikes_content(node)
    key = (node.tag, classes, style, "hidden" in attributes, is_flagged)
    traits = _traits_cache.get(key)
    if traits is None:
        traits = _compute_traits(node, node.tag or "", classes or "")
        if len(_traits_cache) >= _MAX_KNOWN:
            _traits_cache.clear()
        if len(classes or "") + len(style or "") <= _MAX_KNOWN_LENGTH:
            _traits_cache[key] = traits
    return traits


def _compute_traits(node: LexborNode, tag: str, classes: str) -> ElementTraits:
    if tag in _NOT_TEXT or hides_content(node):
        return ElementTraits(tag, Display.NONE)
    if tag in _LEAVES:
        return ElementTraits(tag, Display.LEAF)
    # Assume that CSS strikes through a class such as "old-price". The test for "rice" is a quick
    # filter that matches both "price" and "Price".
    struck = strikes_content(node) or (
        "rice" in classes and is_named(spell_out(classes), "former_price_markup")
    )
    if tag not in _BLOCKS:
        return ElementTraits(
            tag, Display.INLINE, "", struck, SOFT_EDGE if tag in _EMPHASIS else EDGE
        )
    return ElementTraits(
        tag,
        Display.BLOCK,
        classes.partition(" ")[0],
        struck,
        spaced=tag in _SPACED,
        marked=tag in _MARKED,
        suspect=may_open_a_region(tag, classes),
    )


# Find the hidden panels that a reader opens with one click, such as the tabs of a page.
# --------------------------------------------------------------------------------------------------

_PANEL_OPENERS = "[aria-controls]:not([aria-haspopup]), a[role=tab][href^='#']"
_OTHER_TAGS = ("dialog", "nav", "script", "style", "template")
_OTHER_ROLES = ("alertdialog", "dialog", "listbox", "menu", "navigation")
_NAMES_OF_OTHER_MATTER = ("shelf_markup", "furniture_markup", "dialog_markup", "menu_markup")


def closed_panels(page: Page) -> set[int]:
    """Return the `mem_id` of each hidden element that a tab or a button of the content opens."""
    opened: set[str] = set()
    for control in page.tree.css(_PANEL_OPENERS):
        # A button in the site's header opens a menu or a basket.
        is_tab = control.attrs.get("role") == "tab"
        if is_tab or page.regions.of(control.parent or control) in (Region.MAIN, Region.HIDDEN):
            target = control.attrs.get("aria-controls") or control.attrs.get("href") or ""
            opened.update(target.removeprefix("#").split())
    return {
        node.mem_id
        for node in page.tree.css("[id], [role=tabpanel]" if opened else "[role=tabpanel]")
        if node.attrs.get("id") in opened or node.attrs.get("role") == "tabpanel"
        if hides_content(node) and _holds_content(node)
    }


def is_in_closed_panel(page: Page, node: LexborNode) -> bool:
    """Return True if the node is main content, except that it is in a closed tab or panel."""
    panels, is_inside = page.part(closed_panels), False
    current: LexborNode | None = node
    while panels and current is not None and current.tag != "body":
        if current.mem_id in panels:
            is_inside = True
        elif page.regions.opened_by(current) is not None:
            return False
        current = current.parent
    return is_inside


def _holds_content(panel: LexborNode) -> bool:
    if panel.tag in _OTHER_TAGS or panel.attrs.get("role") in _OTHER_ROLES:
        return False
    names = names_in(panel.attributes)
    return not any(is_named(names, concept) for concept in _NAMES_OF_OTHER_MATTER)


# Tell the menus around a document from the document, of which no sentence may be lost.
# --------------------------------------------------------------------------------------------------

LONGEST_PAGER = 400  # characters, with the titles of the neighbouring pages
LONGEST_NOTICE = 600  # such as a footer's

_PAGER_LINKS = "a:is([rel~=next], [rel~=prev], [accesskey=n i], [accesskey=p i])"
_STATED_TAGS = ("dialog", "footer", "header", "nav")
_STRUCTURE = "h1, h2, h3, h4, h5, h6, pre, th"
_CONTROLS = "button, input, select, textarea"


def is_document_section(element: LexborNode) -> bool:
    """Return True for real content whose markup only looks like a banner or sidebar.

    An example is the section with id="cookies" in a privacy policy.
    """
    if element.tag in _STATED_TAGS or element.attrs.get("role") or element.css_first(_CONTROLS):
        return False
    linked = sum(len(link.text(strip=True)) for link in element.css("a[href]"))
    # Over a third of the text is in links, as in a menu.
    if 3 * linked > (length := len(element.text(strip=True))):
        return False
    around = element.parent
    while around is not None and around.tag not in ("article", "main", "section"):
        around = around.parent
    return bool(around or length > LONGEST_NOTICE or element.css_first(_STRUCTURE))


def footer_and_pager_ids(page: Page) -> set[int]:
    """Return the `mem_id` of a short footer, and of each bar that leads to a manual's next page."""
    footers = page.tree.css(".footer, #footer")
    found = {each.mem_id for each in footers if len(each.text(strip=True)) <= LONGEST_NOTICE}
    for link in page.tree.css(_PAGER_LINKS):
        bar, around = link, link.parent
        while around is not None and around.tag != "body" and _may_be_a_bar(around):
            bar, around = around, around.parent
        found.add(bar.mem_id)
    return found


def is_permalink(link: LexborNode) -> bool:
    """Return True for the sign beside a heading that links to that heading."""
    is_own = (link.attrs.get("href") or "").startswith("#")
    return is_own and link.text(strip=True).strip("\u200b") in ("¶", "#", "§", "🔗", "")


def _may_be_a_bar(element: LexborNode) -> bool:
    text = element.text(separator=" ", strip=True)
    return len(text) <= LONGEST_PAGER and not element.css_first("h1, h2, h3, pre, p ~ p")
