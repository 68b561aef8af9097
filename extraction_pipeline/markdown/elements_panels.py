"""Find the hidden panels that a reader opens with one click, such as the tabs of a page."""

from selectolax.lexbor import LexborNode

from extraction_pipeline.page import Page, Region, hides_content
from extraction_pipeline.page.dom.elements_markup import is_named, names_in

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
    """Return True if only such panels keep the node from being the page's main content."""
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
