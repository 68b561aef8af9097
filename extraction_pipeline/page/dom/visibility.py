"""Tell what a visitor sees of a page: which elements are hidden, struck out or raised.

Every reader asks these functions, so that `<span class="d-none">$30</span>` is hidden from all of
them alike. They go by an element's tag, its classes, its `style` attribute and the page's own style
rules (see `styles.py`). Linked style sheets count only on a page that the browser rendered.
"""

import re
from collections.abc import Callable
from functools import lru_cache

from selectolax.lexbor import LexborHTMLParser, LexborNode

from extraction_pipeline.page.dom.elements import Attributes
from extraction_pipeline.page.dom.styles import StyledTree, style_of

# Starts a page that the browser rendered. Its `style` attributes already have the computed styles.
RENDERED_MARK = b"<!--styles applied-->"

UNSEEN_TAGS = frozenset({"head", "noscript", "script", "style", "template", "title"})
STRUCK_TAGS = frozenset({"del", "s", "strike"})

# Finds quickly what `hides_content` need be asked about, on a page with no style rules of its own.
_MAY_HIDE = (
    ":is([hidden], [style*=none i], [style*=hidden i], [style*=collapse i], [class*=hid], .d-none)"
)
_HIDING_STYLE = re.compile(r"display\s*:\s*none|(?<!-)visibility\s*:\s*(?:hidden|collapse)", re.I)
# "hidden", "hide", "d-none", or one with a short prefix such as "is-hidden".
_HIDING_CLASS = re.compile(r"(?:^|\s)(?:(?:[a-z]{1,3}-)?(?:hidden|hide)|d-none)(?!\S)")
# `hidden md:block` hides only on a phone.
_SHOWN_WHEN_WIDE = re.compile(r"\b(?:sm|md|lg|xl)[:-](?:block|flex|grid|inline|table)")
_STRIKING_CLASS = re.compile(r"strike(?!r)|line-?through|crossed|barr(?:ed?|ato)\b|tachado")
_RAISING_STYLE = re.compile(r"vertical-align\s*:\s*super", re.I)
_FEW_ELEMENTS = 20  # a hidden box with no more than this is never taken for a wrapper of the page
# Finds the elements that their tag or `style` attribute may raise.
MAY_RAISE = "sup, [style*=super i]"


def is_rendered(html: bytes) -> bool:
    """Return True for a browser's copy of a page, whose style rules are already applied."""
    return RENDERED_MARK in html[:64]


def hides_content(node: LexborNode, attributes: Attributes | None = None) -> bool:
    """Return True if this element itself hides its content.

    Text for screen readers does not count as hidden. A caller that already has the `attributes` can
    pass them.
    """
    if (tag := node.tag) in UNSEEN_TAGS:
        return True
    # Pages hide their whole body until a script has run.
    if not node.is_element_node or tag in ("html", "body"):
        return False
    attributes = node.attributes if attributes is None else attributes
    style = style_of(node, attributes)
    return "hidden" in attributes or _is_hidden_by_style(style, attributes.get("class"))


@lru_cache(maxsize=4096)
def _is_hidden_by_style(style: str | None, classes: str | None) -> bool:
    if style and _HIDING_STYLE.search(style):
        return True
    return bool(classes and _HIDING_CLASS.search(classes) and not _SHOWN_WHEN_WIDE.search(classes))


def hidden_in(root: LexborNode) -> set[int]:
    """Return the `mem_id` of the elements that hide themselves by an attribute or a style rule."""
    suspects = root.traverse() if isinstance(root.parser, StyledTree) else root.css(_MAY_HIDE)
    return {node.mem_id for node in suspects if hides_content(node)}


def strikes_content(node: LexborNode) -> bool:
    """Return True if this element itself strikes its content through."""
    if node.tag in STRUCK_TAGS:
        return True
    if not node.is_element_node:
        return False
    attributes = node.attributes
    return (
        "line-through" in style_of(node, attributes)
        or bool(_STRIKING_CLASS.search((attributes.get("class") or "").lower()))
        # Such as data-a-strike="true".
        or any("strike" in name and value == "true" for name, value in attributes.items())
    )


def raises_content(node: LexborNode) -> bool:
    """Return True if this element itself raises its content above the line."""
    return node.tag == "sup" or bool(_RAISING_STYLE.search(style_of(node, node.attributes)))


def is_hidden(node: LexborNode) -> bool:
    """Return True if the node, or an element around it, hides it."""
    return _is_true_of_any_ancestor(hides_content, node)


def is_struck(node: LexborNode) -> bool:
    """Return True if the node, or an element around it, strikes it through."""
    return _is_true_of_any_ancestor(strikes_content, node)


def hidden_wrappers(tree: LexborHTMLParser) -> set[int]:
    """Return the `mem_id` of hidden elements that wrap most of the page.

    Some sites hide their content until a script has run, so readers treat such a wrapper as shown.
    We look for one around the <h1> and in the top three levels of <main>.
    """
    main, node = tree.css_first("main"), tree.css_first("h1")
    suspects = tree.css("main > *, main > * > *, main > * > * > *") if main else []
    while node is not None:
        suspects.append(node)
        node = node.parent
    hidden = [suspect for suspect in suspects if hides_content(suspect)]
    total = len((main or tree).css("*")) if hidden else 0
    return {each.mem_id for each in hidden if len(each.css("*")) > max(total / 2, _FEW_ELEMENTS)}


def decode_masked_emails(tree: LexborHTMLParser) -> None:
    """Decode the e-mail addresses that Cloudflare masks, as its script would."""
    for node in tree.css("[data-cfemail]"):
        if re.fullmatch("(?:[0-9a-fA-F]{2})+", code := node.attrs.get("data-cfemail") or ""):
            # The first byte is a key, with which each of the others was XORed.
            key, *masked = bytes.fromhex(code)
            parent = node.parent
            node.replace_with(bytes(byte ^ key for byte in masked).decode(errors="replace"))
            if parent is not None:
                parent.merge_text_nodes()


def _is_true_of_any_ancestor(test: Callable[[LexborNode], bool], node: LexborNode | None) -> bool:
    while node is not None:
        if test(node):
            return True
        node = node.parent
    return False
