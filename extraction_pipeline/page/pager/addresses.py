"""Read the page number or offset in an address, and compare the addresses of two pages.

`/shop/page/2?sort=price` is the list `/shop?sort=price` at page number 2. Seen from there,
`/shop/page/3?sort=price` is the step NEXT, and `/shop?sort=price` is the step BACK.
"""

import re
from enum import Enum, auto
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from extraction_pipeline.common.lexicon import Lexicon
from extraction_pipeline.common.values import clean_url

# Usual parameter names, such as "p", "pg", "page_num" and "currentpage". Words for "page" in other
# languages are in the lexicon.
_PAGE = re.compile(
    r"p|_?pgn?|pn|pag|pagen_\d|(?:.*[\W_])?(?:cur|current)?paged?[\W_]?(?:n[or]|num|number|index)?\W?"
)
# "offset", "start_index", "limitstart" or "from".
_OFFSET = re.compile(r"(?:.*[\W_]|limit)?(?:offset|start|skip)(?:_?(?:index|row|at))?\W?|from")
# Part of the name of a parameter that continues a list, such as "after" or "max_id".
_CURSOR = re.compile(r"cursor|after|before|next|token|continu|marker|since|until|max")
_NUMBER = re.compile(r"[0-9]{1,7}")
# "page/2" or "page-2.html" in a path.
_NUMBERED_PART = re.compile(r"(?<![^\W_])([^\W\d_]+)[-_/=:,]?([0-9]{1,5})(?=\.\w+$|/|$)")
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
            if re.fullmatch(f"{re.escape(self.path)}[-_/,]2", other.path):
                return PageStep.NEXT
            if (other.number or 0) > (self.number or 1) or other.offset:
                return PageStep.NUMBERED
            is_counted = _increments_a_number(self.path, other.path)
            return PageStep.COUNTED if is_counted else PageStep.ELSEWHERE
        if self.number != other.number:
            # With no number, this is page 1. But if the link is to page 1, the site counts from 0,
            # and this is page 0.
            here = min(1, (other.number or 1) - 1) if self.number is None else self.number
            ahead = (other.number or 0) - here
            return PageStep.NEXT if ahead == 1 else PageStep.LATER if ahead > 1 else PageStep.BACK
        if self.offset != other.offset:
            return PageStep.LATER if (other.offset or 0) > (self.offset or 0) else PageStep.BACK
        own, changed = dict(self.query), other.query - self.query
        if any(_CURSOR.search(name.lower()) for name, _ in changed):
            return PageStep.LATER
        # A parameter is counted if its number rises, or if it is new and is a number.
        is_counted = any(
            _increments_a_number(own[name], value) if name in own else _NUMBER.fullmatch(value)
            for name, value in changed
        )
        return PageStep.COUNTED if is_counted else PageStep.ELSEWHERE


def counted_on(url: str, lexicon: Lexicon, *, pages: int = 1, rows: int = 0) -> str | None:
    """Return the address with its page number raised by `pages`, or else its offset by `rows`.

    Return None if the address has neither.
    """
    own = PageAddress.parse(url, lexicon)
    if own.number is not None:
        new = own.number + pages
        wanted = own._replace(number=new)
    elif own.offset is not None and rows:
        new = own.offset + rows
        wanted = own._replace(offset=new)
    else:
        return None
    # Try the new number in the place of each old one, so that the address keeps its spelling.
    changed = (f"{url[: old.start()]}{new}{url[old.end() :]}" for old in _NUMBER.finditer(url))
    return next((each for each in changed if PageAddress.parse(each, lexicon) == wanted), None)


def _increments_a_number(own: str, other: str) -> bool:
    """Return True if two texts differ in one number alone, which is higher in `other`."""
    if _NUMBER.split(own) != _NUMBER.split(other):
        return False
    pairs = zip(_NUMBER.findall(own), _NUMBER.findall(other), strict=True)
    return [int(a) < int(b) for a, b in pairs if a != b] == [True]


def names_page(name: str, lexicon: Lexicon) -> bool:
    """Return True if a parameter or path word of this name holds a page number."""
    is_size = "per" in name  # `per_page`
    return not is_size and bool(_PAGE.fullmatch(name) or lexicon["page_word"].fullmatch(name))
