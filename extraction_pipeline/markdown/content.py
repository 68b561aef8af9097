"""Decide which parts of a page are content, and so belong in its Markdown.

`walk.py` leaves out menus, footers and closed dialogs, as `page.regions` tells them. The functions
here make the exceptions: a hidden tab that one click opens is content, and so is a section of a
privacy policy whose id, such as "cookies", makes it look like a banner.
"""

from selectolax.lexbor import LexborHTMLParser, LexborNode

from extraction_pipeline.page import Page, Region, hides_content, is_hidden
from extraction_pipeline.page.dom.elements import is_named, names_in

_PANEL_OPENERS = "[aria-controls]:not([aria-haspopup]), a[role=tab][href^='#']"
# A hidden element with one of these tags, roles or class names is no panel of content. The last are
# patterns of the lexicon, for related items ("shelf"), a site's header, basket or filters
# ("furniture"), dialogs and menus.
_OTHER_TAGS = ("dialog", "nav", "script", "style", "template")
_OTHER_ROLES = ("alertdialog", "dialog", "listbox", "menu", "navigation")
_NAMES_OF_OTHER_MATTER = ("shelf_markup", "furniture_markup", "dialog_markup", "menu_markup")
LONGEST_PAGER = 400  # characters, with the titles of the neighbouring pages
LONGEST_NOTICE = 600  # characters in a footer or a cookie banner
_PAGER_LINKS = "a:is([rel~=next], [rel~=prev], [accesskey=n i], [accesskey=p i])"
_LANDMARK_TAGS = ("dialog", "footer", "header", "nav")
_STRUCTURE = "h1, h2, h3, h4, h5, h6, pre, th"
_CONTROLS = "button, input, select, textarea"


def main_element(tree: LexborHTMLParser) -> LexborNode | None:
    """Return the page's only <main>, if it has the title and a fair share of the elements.

    Some pages mark a mere introduction as <main>, or leave their title outside it.
    """
    mains = tree.css("main, [role=main]:not(main)")
    if len(mains) != 1:
        return None
    [main] = mains
    has_title = main.css_first("h1") or not tree.css_first("h1")
    has_a_tenth = len(main.css("*")) * 10 >= len(tree.css("body *"))
    is_shown = main.text(strip=True) and not is_hidden(main)
    return main if has_title and has_a_tenth and is_shown else None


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


def is_document_section(element: LexborNode) -> bool:
    """Return True for real content whose markup only looks like a banner or sidebar.

    An example is the section with id="cookies" in a privacy policy. It must have no landmark tag,
    role or form control, and few links. It must also be inside an <article>, <main> or <section>,
    or be longer than a notice, or hold a heading, a <pre> or a table's head.
    """
    if element.tag in _LANDMARK_TAGS or element.attrs.get("role") or element.css_first(_CONTROLS):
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
    """Return the `mem_id` of a short footer, and of each "Previous | Next" bar of a manual."""
    footers = page.tree.css(".footer, #footer")
    found = {each.mem_id for each in footers if len(each.text(strip=True)) <= LONGEST_NOTICE}
    for link in page.tree.css(_PAGER_LINKS):
        bar, around = link, link.parent
        while around is not None and around.tag != "body" and _may_be_a_pager(around):
            bar, around = around, around.parent
        found.add(bar.mem_id)
    return found


def is_permalink(link: LexborNode) -> bool:
    """Return True for the sign beside a heading that links to that heading."""
    is_own = (link.attrs.get("href") or "").startswith("#")
    return is_own and link.text(strip=True).strip("\u200b") in ("¶", "#", "§", "🔗", "")


def _may_be_a_pager(element: LexborNode) -> bool:
    text = element.text(separator=" ", strip=True)
    return len(text) <= LONGEST_PAGER and not element.css_first("h1, h2, h3, pre, p ~ p")
