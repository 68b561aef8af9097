"""What two addresses say about the order of two pages."""

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from extraction_pipeline.common.lexicon import Lexicon
from extraction_pipeline.common.values import clean_url

# Names that programmers give to parameters. A site's own word for "page" is in the lexicon.
_PAGE = re.compile(
    r"p|_?pgn?|pn|pag|pagen_\d|(?:.*[\W_])?(?:cur|current)?paged?[\W_]?(?:n[or]|num|number|index)?\W?"
)
_OFFSET = re.compile(r"(?:.*[\W_]|limit)?(?:offset|start|skip)(?:_?(?:index|row|at))?\W?|from")
_CURSOR = re.compile(r"cursor|after|before|next|token|continu|marker|since|until|max")
_NUMBER = re.compile(r"[0-9]{1,7}")
_NUMBERED_PART = re.compile(r"(?<![^\W_])([^\W\d_]+)[-_/=:,]?([0-9]{1,5})(?=\.\w+$|/|$)")
_NUMBERED_NAME = re.compile(r"(?<![a-z])([a-z]+)[-_/=]?[0-9]")
_NUMBERED_INDEX = re.compile(r"index[-_]?[0-9]+\.\w+")  # as static sites name their pages
_DEFAULT_FILE = re.compile(r"(?:/(?:index|default))?(?:\.\w{2,5})?/?$")


class PageStep(Enum):
    """Say where a link leads, seen from the page that has it."""

    NEXT = auto()  # one page on, in the same list
    LATER = auto()  # further on, by a cursor or an unknown number of pages
    COUNTED = auto()  # a number of unknown meaning is new or higher, as for the next item too
    NUMBERED = auto()  # to a numbered page, but the rest of the address differs
    SAME = auto()
    BACK = auto()
    ELSEWHERE = auto()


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
            # `/blog/2` and `list_2.html` name no parameter.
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
    """Test quickly whether a link may hold a page number, which spares most the parsing."""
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
