"""Find the links and buttons that may lead to a list's next page, for `pager.py` to score.

A "control" is any such link or button. In the pager "1 [2] 3 Next", `find_controls` gives one
worded control, "Next", and one run of page numbers in which 2 is marked as the current page.
"""

import re
from enum import Enum, auto
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from extraction_pipeline.common.lexicon import Lexicon
from extraction_pipeline.common.values import clean_text
from extraction_pipeline.page.dom.elements import self_and_ancestors

_CONTROLS = (
    "a, button, link[rel~=next i], input[type=submit], input[type=radio] + label, [role=button],"
    " [data-page], [data-next-page], [data-next-url]"
)
_ARROWS = "›>→⟩〉❯▶►▸⇒➔➜⟶»≫"
# The characters that are stripped from both ends of a control's words.
_MARKS = f" {_ARROWS}‹<←⟨〈❮◀◄«⟵.…:|[]()+↓-–—"
# These patterns match an element's classes, id and `aria-label`.
_NEXT_NAME = re.compile(r"next|forward|(?:chevron|arrow|angle|caret)[-_]*right")
_MORE_NAME = re.compile(r"load[-_]*more")
_PAGER_NAME = re.compile(r"pagina[tcz]|pager|paging|page[-_]*(?:nav|numbers|links|list)")
_PAGING_SCRIPT = re.compile(r"pag(?:e|ing)\w*[($]")  # a call such as "gotopage(" or "paging$"
# Widgets whose arrows and numbers do not page the list.
_OTHER_NAME = re.compile(
    r"carousel|slider|slick|swiper|owl-|splide|glide|gallery|lightbox|calendar|datepicker"
)
_CURRENT_NAME = re.compile(r"(?<!in)active|current|selected")
# Tailwind's "disabled:opacity-50" only says how a disabled control would look, so skip it.
_DISABLED_NAME = re.compile(
    r"(?:^|[-_\s])(?:disabled|pointer-events-none|cursor-not-allowed)(?!\S)"
)
_NEAR = 4  # levels from a control to the box of its pager
_PAGER_NODES = 400  # a box with this many nodes is too large for a pager
_SHORT_NODES = 40  # an element with this many nodes is too large for a control


class ControlKind(Enum):
    """Classify what a control's words or markup say that it does."""

    NEXT_PAGE = auto()
    LOAD_MORE = auto()
    NEXT = auto()  # which may be the next article or picture
    SHOW_MORE = auto()  # which may unfold a text
    SIGN = auto()  # an arrow, or a name in the markup
    NUMBER_AFTER_CURRENT = auto()  # in a run of numbers that marks the current one
    UNKNOWN = auto()  # only its address says that it leads on


# The kinds that are also concepts of the lexicon, the most specific first.
# Their phrases are under their names in lower case, such as "next_page".
_WORDED = (ControlKind.NEXT_PAGE, ControlKind.LOAD_MORE, ControlKind.NEXT, ControlKind.SHOW_MORE)


class PageNumber(NamedTuple):
    """Hold one number of a pager, which may be a link or the current page."""

    node: LexborNode
    number: int
    is_link: bool
    is_marked: bool  # as the current one


def find_controls(
    tree: LexborHTMLParser, lexicon: Lexicon
) -> tuple[list[tuple[LexborNode, ControlKind]], list[list[PageNumber]]]:
    """Return the controls that point onwards, and each run of page numbers."""
    worded: list[tuple[LexborNode, ControlKind]] = []
    runs: dict[int, list[PageNumber] | None] = {}  # by the `mem_id` of their box
    for node in tree.css(_CONTROLS):
        text = short_text(node)
        if _number_in(text, lexicon) is not None:
            # Climb while a box has under two numbers ([]). Stop at a run, or at no pager (None).
            for box in islice(self_and_ancestors(node), 1, _NEAR + 1):
                if box.mem_id not in runs:
                    runs[box.mem_id] = _numbers_in(box, lexicon)
                if runs[box.mem_id] != []:
                    break
        elif (wording := _wording(node, text, lexicon)) and not is_near(node, _OTHER_NAME):
            worded.append((node, wording))
    return worded, [run for run in runs.values() if run and not is_near(run[0].node, _OTHER_NAME)]


def is_in_pager(node: LexborNode) -> bool:
    """Return True if a control's markup or script shows that it is part of a pager."""
    script = f"{node.attrs.get('href')} {node.attrs.get('onclick')}".lower()
    return is_near(node, _PAGER_NAME) or bool(_PAGING_SCRIPT.search(script))


def is_disabled(node: LexborNode) -> bool:
    """Return True if a control, or the item that holds it, is switched off."""
    for element in islice(self_and_ancestors(node), 2):
        attributes = element.attributes
        if "disabled" in attributes or attributes.get("aria-disabled") == "true":
            return True
        if _DISABLED_NAME.search((attributes.get("class") or "").lower()):
            return True
    return False


def _wording(node: LexborNode, text: str, lexicon: Lexicon) -> ControlKind | None:
    """Classify a control by its words, or else by its markup. Return None for any other link."""
    attributes = node.attributes
    # With an icon font, the text is the icon's name, such as "chevron_right".
    words = "" if "_" in text else text.strip(_MARKS)
    labels = [words, attributes.get("aria-label"), attributes.get("title"), attributes.get("value")]
    icon = None if words else node.css_first("img, i, svg, span")
    if icon:
        labels.append(icon.attrs.get("alt"))
    phrases = [label.lower().strip(_MARKS) for label in labels if label]
    for wording in _WORDED:
        if any(map(lexicon[wording.name.lower()].fullmatch, phrases)):
            return wording
    if "next" in (attributes.get("rel") or "").lower().split():
        # A rel=next link with other words probably leads to the next article.
        return ControlKind.SIGN if phrases else ControlKind.NEXT
    names = _names(node)
    if _MORE_NAME.search(names) or {"data-next-page", "data-next-url"} & attributes.keys():
        return ControlKind.SHOW_MORE
    # With no words, the icon's name, its file and the parent's class may say "next".
    if not words:
        names += " ".join([text, *(_names(each) for each in (icon, node.parent) if each)])
        names += (icon.attrs.get("src") or "").rpartition("/")[2].lower() if icon else ""
    is_arrow = not words and any(arrow in text for arrow in _ARROWS)
    return ControlKind.SIGN if is_arrow or _NEXT_NAME.search(names) else None


def _numbers_in(box: LexborNode, lexicon: Lexicon) -> list[PageNumber] | None:
    """Return a box's page numbers: empty for fewer than two, and None if it is no pager.

    It is no pager if it is too large, or if no number is followed by the next higher one.
    """
    nodes = list(islice(box.traverse(include_text=True), _PAGER_NODES))
    if len(nodes) == _PAGER_NODES:
        return None
    found: list[PageNumber] = []
    for node in nodes:
        number = _number_in(node.text_content or "", lexicon) if node.is_text_node else None
        if number is None or not node.parent:
            continue
        around = list(takewhile(lambda e: e.mem_id != box.mem_id, self_and_ancestors(node.parent)))
        if any(element.tag == "option" for element in around):
            continue
        link = next((each for each in around if each.tag in ("a", "button", "label")), None)
        is_marked = any(map(_is_current, around))
        found.append(PageNumber(link or node.parent, number, bool(link), is_marked))
    if len(found) < 2:
        return []
    return found if any(b.number == a.number + 1 for a, b in pairwise(found)) else None


def _is_current(node: LexborNode) -> bool:
    attributes = node.attributes
    is_declared = attributes.get("aria-current", "false") != "false"
    return is_declared or bool(_CURRENT_NAME.search((attributes.get("class") or "").lower()))


def _number_in(text: str, lexicon: Lexicon) -> int | None:
    """Return the number of a text such as "3", "[3]" or "Page 3", or None for any other text."""
    text = text.strip()
    if len(text) > 20:
        return None
    digits = lexicon["page_word"].sub("", text.lower()).strip(_MARKS + ",\xa0")
    return int(digits) if digits.isdecimal() and len(digits) < 6 else None


def short_text(node: LexborNode) -> str:
    """Return a small element's text, or "" for a large one, such as a list with `data-page`."""
    nodes = list(islice(node.traverse(include_text=True), _SHORT_NODES))
    if len(nodes) == _SHORT_NODES:
        return ""
    return clean_text(" ".join(each.text_content or "" for each in nodes if each.is_text_node))


def _names(node: LexborNode) -> str:
    attributes = node.attributes
    naming = ("class", "id", "aria-label", "data-testid")
    return " ".join(attributes.get(name) or "" for name in naming).lower()


def is_near(node: LexborNode, name: re.Pattern[str]) -> bool:
    """Return True if the pattern matches the names of a node or of a close ancestor."""
    boxes = islice(self_and_ancestors(node), _NEAR + 1)
    return any(name.search(_names(box)) for box in boxes if box.tag not in ("body", "html"))
