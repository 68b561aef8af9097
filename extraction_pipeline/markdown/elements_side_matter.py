"""Tell the menus around a document from the document, of which no sentence may be lost."""

from selectolax.lexbor import LexborNode

from extraction_pipeline.page import Page

LONGEST_PAGER = 400  # characters, with the titles of the neighbouring pages
LONGEST_NOTICE = 600  # such as a footer's

_PAGER_LINKS = "a:is([rel~=next], [rel~=prev], [accesskey=n i], [accesskey=p i])"
_STATED_TAGS = ("dialog", "footer", "header", "nav")
_STRUCTURE = "h1, h2, h3, h4, h5, h6, pre, th"
_CONTROLS = "button, input, select, textarea"


def is_document_section(element: LexborNode) -> bool:
    """Return True for a section or a note that is only named like side matter, as "Cookies" is."""
    if element.tag in _STATED_TAGS or element.attrs.get("role") or element.css_first(_CONTROLS):
        return False
    linked = sum(len(link.text(strip=True)) for link in element.css("a[href]"))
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
