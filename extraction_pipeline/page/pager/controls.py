"""Read the parts of a pager: its addresses, its links and buttons, and its stated count."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from itertools import islice, pairwise, takewhile
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from selectolax.lexbor import LexborHTMLParser, LexborNode

from extraction_pipeline.common.lexicon import Lexicon
from extraction_pipeline.common.values import clean_text, clean_url
from extraction_pipeline.common.values.text import to_ascii_forms
from extraction_pipeline.page.dom.visibility import UNSEEN_TAGS, is_hidden
from extraction_pipeline.page.parsed_page import ParsedPage

# What two addresses say about the order of two pages.
# --------------------------------------------------------------------------------------------------

# Usual parameter names, such as "p", "pg", "page_num" and "currentpage". Words for "page" in other
# languages are in the lexicon.
_PAGE = re.compile(
    r"p|_?pgn?|pn|pag|pagen_\d|(?:.*[\W_])?(?:cur|current)?paged?[\W_]?(?:n[or]|num|number|index)?\W?"
)
# "offset", "start_index", "limitstart" or "from".
_OFFSET = re.compile(r"(?:.*[\W_]|limit)?(?:offset|start|skip)(?:_?(?:index|row|at))?\W?|from")
_CURSOR = re.compile(r"cursor|after|before|next|token|continu|marker|since|until|max")
_NUMBER = re.compile(r"[0-9]{1,7}")
# "page/2" or "page-2.html" in a path.
_NUMBERED_PART = re.compile(r"(?<![^\W_])([^\W\d_]+)[-_/=:,]?([0-9]{1,5})(?=\.\w+$|/|$)")
_NUMBERED_NAME = re.compile(r"(?<![a-z])([a-z]+)[-_/=]?[0-9]")
_NUMBERED_INDEX = re.compile(r"index[-_]?[0-9]+\.\w+")  # as static sites name their pages
# A trailing "/index.html", ".php" or "/".
_DEFAULT_FILE = re.compile(r"(?:/(?:index|default))?(?:\.\w{2,5})?/?$")


class PageStep(Enum):
    """Say where a link leads, seen from the page that has it."""

    NEXT = auto()  # one page on, in the same list
    LATER = auto()  # further on, by a cursor or an unknown number of pages
    # Some other number is new or higher, so it may be the next page or the next item.
    COUNTED = auto()
    NUMBERED = auto()  # to a numbered page, but the rest of the address differs
    SAME = auto()
    BACK = auto()
    ELSEWHERE = auto()  # to an unrelated address, or the control has no address


class PageAddress(NamedTuple):
    """Split an address into its page number, its offset and the rest."""

    path: str  # without the page's number
    query: frozenset[tuple[str, str]]  # without its number or offset
    number: int | None
    offset: int | None

    @classmethod
    def parse(cls, url: str, lexicon: Lexicon) -> "PageAddress":
        """Take the page number and the offset out of an address's path and query."""
        parts = urlsplit(clean_url(url))
        path = unquote(parts.path).lower()
        number = None
        offset = None
        for part in _NUMBERED_PART.finditer(path):
            if names_page(part[1], lexicon) or _NUMBERED_INDEX.fullmatch(path, part.start()):
                number = int(part[2])
                path = path[: part.start()].rstrip("/-_,") + path[part.end() :]
                break
        query = set()
        for name, value in parse_qsl(parts.query):
            if _NUMBER.fullmatch(value) and names_page(name.lower(), lexicon):
                number = int(value)
            elif _NUMBER.fullmatch(value) and _OFFSET.fullmatch(name.lower()):
                offset = int(value)
            else:
                query.add((name, value))
        return cls(_DEFAULT_FILE.sub("", path, count=1), frozenset(query), number, offset)

    def step_to(self, other: "PageAddress") -> PageStep:
        """Classify where another address leads from this one."""
        if self == other:
            return PageStep.SAME
        if self.path != other.path:
            # `/blog/2` and `list_2.html` have a page number without a word for "page".
            if re.fullmatch(r"[-_/,]2", other.path.removeprefix(self.path)):
                return PageStep.NEXT
            is_later = (other.number or 0) > (self.number or 1) or other.offset
            if is_later:
                return PageStep.NUMBERED
            return (
                PageStep.COUNTED
                if _increments_a_number(self.path, other.path)
                else PageStep.ELSEWHERE
            )
        if self.number != other.number:
            # With no number, this is page 1, or page 0 of a site that counts from there.
            here = min(1, (other.number or 1) - 1) if self.number is None else self.number
            ahead = (other.number or 0) - here
            return PageStep.NEXT if ahead == 1 else PageStep.LATER if ahead > 1 else PageStep.BACK
        if self.offset != other.offset:
            return PageStep.LATER if (other.offset or 0) > (self.offset or 0) else PageStep.BACK
        has_cursor = any(_CURSOR.search(name.lower()) for name, _ in other.query - self.query)
        own = dict(self.query)
        is_counted = any(
            _increments_a_number(own[name], value) if name in own else _NUMBER.fullmatch(value)
            for name, value in other.query - self.query
        )
        return (
            PageStep.LATER if has_cursor else PageStep.COUNTED if is_counted else PageStep.ELSEWHERE
        )


def may_be_paged(href: str, lexicon: Lexicon) -> bool:
    """Test quickly whether a link may have a page number, so that most links are not parsed."""
    names = _NUMBERED_NAME.findall(href[-300:].lower())
    return any(name != "p" and _is_paging(name, lexicon) for name in names)


@lru_cache(maxsize=1024)
def _is_paging(name: str, lexicon: Lexicon) -> bool:
    return names_page(name, lexicon) or bool(_OFFSET.fullmatch(name))


def with_page_number(url: str, number: int, lexicon: Lexicon) -> str | None:
    """Return the address of another page of the list, if this one shows where the number goes."""
    own = PageAddress.parse(url, lexicon)
    for digits in reversed(list(_NUMBER.finditer(url))):
        changed = f"{url[: digits.start()]}{number}{url[digits.end() :]}"
        if int(digits[0]) == own.number and (
            PageAddress.parse(changed, lexicon) == own._replace(number=number)
        ):
            return changed
    return None


def _increments_a_number(own: str, other: str) -> bool:
    """Return True if they differ in one number alone, which is higher in the other."""
    if _NUMBER.split(own) != _NUMBER.split(other):
        return False
    pairs = zip(_NUMBER.findall(own), _NUMBER.findall(other), strict=True)
    return [int(a) < int(b) for a, b in pairs if a != b] == [True]


def names_page(name: str, lexicon: Lexicon) -> bool:
    """Return True if a parameter or path word of this name holds a page number."""
    is_size = "per" in name  # `per_page`
    return not is_size and bool(_PAGE.fullmatch(name) or lexicon["page_word"].fullmatch(name))


# The links and buttons that may lead to a list's next page.
# --------------------------------------------------------------------------------------------------

_CONTROLS = (
    "a, button, link[rel~=next i], input[type=submit], input[type=radio] + label, [role=button],"
    " [data-page], [data-next-page], [data-next-url]"
)
_ARROWS = "›>→⟩〉❯▶►▸⇒➔➜⟶»≫"
_MARKS = f" {_ARROWS}‹<←⟨〈❮◀◄«⟵.…:|[]()+↓-–—"
_NEXT_NAME = re.compile(r"next|forward|(?:chevron|arrow|angle|caret)[-_]*right")
_MORE_NAME = re.compile(r"load[-_]*more")
_PAGER_NAME = re.compile(r"pagina[tcz]|pager|paging|page[-_]*(?:nav|numbers|links|list)")
_PAGING_SCRIPT = re.compile(r"pag(?:e|ing)\w*[($]")  # a call such as "gotopage(" or "paging$"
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
    UNKNOWN = auto()


@dataclass(frozen=True)
class PageNumber:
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
    runs: dict[int, list[PageNumber] | None] = {}
    for node in tree.css(_CONTROLS):
        text = short_text(node)
        if _number_in(text, lexicon) is not None:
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
    attributes = node.attributes
    # With an icon font, the text is the icon's name, such as "chevron_right".
    words = "" if "_" in text else text.strip(_MARKS)
    labels = [words, attributes.get("aria-label"), attributes.get("title"), attributes.get("value")]
    icon = None if words else node.css_first("img, i, svg, span")
    if icon:
        labels.append(icon.attrs.get("alt"))
    phrases = [label.lower().strip(_MARKS) for label in labels if label]
    for wording in (
        ControlKind.NEXT_PAGE,
        ControlKind.LOAD_MORE,
        ControlKind.NEXT,
        ControlKind.SHOW_MORE,
    ):
        if any(map(lexicon[wording.name.lower()].fullmatch, phrases)):
            return wording
    if "next" in (attributes.get("rel") or "").lower().split():
        # A rel=next link with other words probably leads to the next article.
        return ControlKind.SIGN if phrases else ControlKind.NEXT
    names = _names(node)
    if _MORE_NAME.search(names) or {"data-next-page", "data-next-url"} & attributes.keys():
        return ControlKind.SHOW_MORE
    if not words:
        names += " ".join([text, *(_names(each) for each in (icon, node.parent) if each)])
        names += (icon.attrs.get("src") or "").rpartition("/")[2].lower() if icon else ""
    is_arrow = not words and any(arrow in text for arrow in _ARROWS)
    return ControlKind.SIGN if is_arrow or _NEXT_NAME.search(names) else None


def _numbers_in(box: LexborNode, lexicon: Lexicon) -> list[PageNumber] | None:
    """Return a box's page numbers: empty for fewer than two, and None if it is no pager."""
    nodes = list(islice(box.traverse(include_text=True), _PAGER_NODES))
    if len(nodes) == _PAGER_NODES:
        return None
    found: list[PageNumber] = []
    for node in nodes:
        number = _number_in(node.text_content or "", lexicon) if node.is_text_node else None
        if number is None or not node.parent:
            continue
        around = []
        for element in self_and_ancestors(node.parent):
            if element.mem_id == box.mem_id:
                break
            around.append(element)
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


def self_and_ancestors(node: LexborNode | None) -> Iterator[LexborNode]:
    """Yield an element and its ancestors, innermost first."""
    while node is not None and node.is_element_node:
        yield node
        node = node.parent


# What a page says of its list's length: "Showing 1 to 12 of 24", "24 results".
# --------------------------------------------------------------------------------------------------

_COUNT = re.compile(r"[0-9]{1,3}(?:[,. '][0-9]{3})+(?![0-9])|[0-9]{1,9}")
_DIGIT = re.compile(r"\d")
# A statement is reduced to one letter per word: "n" for a number, these letters for concepts, and
# "?" for anything else. So "Showing 1 to 12 of 24" becomes "wnrnon".
_LETTERS = {
    "total_first": "f",
    "page_word": "p",
    "listed_things": "t",
    "out_of": "o",
    "range_to": "r",
    "count_words": "w",
}
_RANGE = re.compile(r"[wto]*nrn[wt]*ow*n(?!r)")  # "Showing 1 to 12 of 24"
_PART = re.compile(r"[wt]*n[wt]*ow*n(?![nr])")  # "Showing 12 of 24"
_TOTAL_FIRST = re.compile(r"[wt]*nf[wp]*(?:nt?r)?n")  # the total comes first, as in "24件中 1-12"
_TOTAL = re.compile(r"w*nw*tw*|w*tw*n")  # "24 results" or "Results: 24"
_OTHER_COUNT = re.compile(
    r"cart|basket|\bbag|compare|wish|(?<!p)review|comment|carousel|slider|swiper|gallery"
)
_FORM_CONTROLS = ("a", "button", "label", "option", "select")
_LONGEST = 100  # characters in a statement


class StatedCount(NamedTuple):
    """Hold the numbers of a statement such as "Showing 1 to 12 of 24"."""

    total: int  # on all pages together
    first: int | None = None  # of those on this page, if it says so
    last: int | None = None
    shown: int | None = None  # how many this page has, if it says so


def stated_count(page: ParsedPage) -> StatedCount | None:
    """Return the count that a page states, or None if it states none or several that differ."""
    found: set[StatedCount] = set()
    for number in _elements_with_digits(page):
        # The count may be spread over several elements: "<b>24</b> results".
        lines = ((node, short_text(node)) for node in islice(self_and_ancestors(number), 3))
        for node, text in takewhile(lambda line: 0 < len(line[1]) <= _LONGEST, lines):
            if (count := _parse_count(text, page.lexicon)) and not _is_about_the_list(node):
                break
            found |= {count} if count else set()
    found = {count for count in found if count.shown is not None} or found
    if len({count.total for count in found}) != 1:
        return None
    return max(found, key=lambda count: (count.first or 0, count.shown or 0))


@lru_cache(maxsize=1024)
def _parse_count(text: str, lexicon: Lexicon) -> StatedCount | None:
    text = to_ascii_forms(text).lower()
    if not any(lexicon[each].search(text) for each in ("listed_things", "count_words", "out_of")):
        return None
    numbers = [int(re.sub(r"\D", "", number)) for number in _COUNT.findall(text)]
    spelt = _COUNT.sub(" N ", text)
    for concept, letter in _LETTERS.items():
        spelt = lexicon[concept].sub(f" {letter.upper()} ", spelt)
    words = re.findall(r"\w+|[+%$€£]", spelt)
    letters = "".join(word.lower() if word.isupper() else "?" for word in words)
    # "1 of 9" alone counts pictures or pages, and "1,000+" is no count.
    if "+" in words or not (letters == "nrnon" or set(letters) & set("twf")):
        return None
    if _TOTAL_FIRST.match(letters) and "r" in letters and len(numbers) > 2:
        total, first, last = numbers[:3]
    elif _RANGE.match(letters):
        first, last, total = numbers[:3]
    elif _PART.match(letters) or _TOTAL_FIRST.match(letters):
        shown, total = numbers[1::-1] if "f" in letters else numbers[:2]
        return StatedCount(total, shown=shown) if shown <= total else None
    else:
        return StatedCount(numbers[0]) if _TOTAL.fullmatch(letters) else None
    last = min(last, total)  # some sites count to the end of a full page
    return StatedCount(total, first, last, last - max(first, 1) + 1) if first <= last else None


def _elements_with_digits(page: ParsedPage) -> Iterator[LexborNode]:
    """Yield the elements whose own text has a digit."""
    for text in page.tree.body.traverse(include_text=True) if page.tree.body else ():
        parent = text.parent if text.is_text_node else None
        if parent and parent.tag not in UNSEEN_TAGS and _DIGIT.search(text.text_content or ""):
            yield parent


def _is_about_the_list(node: LexborNode) -> bool:
    is_control = any(each.tag in _FORM_CONTROLS for each in islice(self_and_ancestors(node), 3))
    return not (is_control or is_near(node, _OTHER_COUNT) or is_hidden(node))
