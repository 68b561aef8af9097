"""What two addresses say about the order of two pages."""

import re
from enum import Enum, auto
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from extraction_pipeline.lexicon import Lexicon
from extraction_pipeline.values import clean_url

# Names that programmers give to parameters. A site's own word for "page" is in the lexicon.
_PAGE = re.compile(
    r"p|pg|pn|pag|pagen_\d|(?:.*[\W_]|cur|current)?paged?[\W_]?(?:n[or]|num|number|index)?\W?"
)
_OFFSET = re.compile(r"(?:.*[\W_]|limit)?(?:offset|start|skip)(?:_?(?:index|row|at))?\W?|from")
_CURSOR = re.compile(r"cursor|after|before|next|token|continu|marker|since|until|max")
_NUMBER = re.compile(r"[0-9]{1,7}")
_NUMBERED_PART = re.compile(r"(?<![^\W_])([^\W\d_]+)[-_/=:,]?([0-9]{1,5})(?=\.\w+$|/|$)")
_DEFAULT_FILE = re.compile(r"(?:/(?:index|default))?(?:\.\w{2,5})?/?$")


class Step(Enum):
    """Where a link leads, seen from the page that has it."""

    NEXT = auto()  # one page on, in the same list
    LATER = auto()  # further on, by a cursor or an unknown number of pages
    NUMBERED = auto()  # to a numbered page, but the rest of the address differs
    SAME = auto()
    BACK = auto()
    ELSEWHERE = auto()


class PageAddress(NamedTuple):
    path: str  # without the page's number
    query: frozenset[tuple[str, str]]  # without its number or offset
    number: int | None
    offset: int | None

    @classmethod
    def parse(cls, url: str, lexicon: Lexicon) -> "PageAddress":
        parts = urlsplit(clean_url(url))
        path, number, offset = unquote(parts.path).lower(), None, None
        for part in _NUMBERED_PART.finditer(path):
            if _names_page(part[1], lexicon):
                number = int(part[2])
                path = path[: part.start()].rstrip("/-_,") + path[part.end() :]
                break
        query = set()
        for name, value in parse_qsl(parts.query):
            if _NUMBER.fullmatch(value) and _names_page(name.lower(), lexicon):
                number = int(value)
            elif _NUMBER.fullmatch(value) and _OFFSET.fullmatch(name.lower()):
                offset = int(value)
            else:
                query.add((name, value))
        return cls(_DEFAULT_FILE.sub("", path, count=1), frozenset(query), number, offset)

    def step_to(self, other: "PageAddress") -> Step:
        if self == other:
            return Step.SAME
        if self.path != other.path:
            # `/blog/2` and `list_2.html` name no parameter.
            if re.fullmatch(r"(?:/index[-_]?|[-_/,])2", other.path.removeprefix(self.path)):
                return Step.NEXT
            is_later = (other.number or 0) > (self.number or 1) or other.offset
            return Step.NUMBERED if is_later else Step.ELSEWHERE
        if self.number != other.number:
            # With no number, this is page 1, or page 0 of a site that counts from there.
            own = min(1, (other.number or 1) - 1) if self.number is None else self.number
            ahead = (other.number or 0) - own
            return Step.NEXT if ahead == 1 else Step.LATER if ahead > 1 else Step.BACK
        if self.offset != other.offset:
            return Step.LATER if (other.offset or 0) > (self.offset or 0) else Step.BACK
        has_cursor = any(_CURSOR.search(name.lower()) for name, _ in other.query - self.query)
        return Step.LATER if has_cursor else Step.ELSEWHERE


def with_page_number(url: str, number: int, lexicon: Lexicon) -> str | None:
    """The address of another page of the same list, if this one shows where the number goes."""
    own = PageAddress.parse(url, lexicon)
    for digits in reversed(list(_NUMBER.finditer(url))):
        changed = f"{url[: digits.start()]}{number}{url[digits.end() :]}"
        if int(digits[0]) == own.number and (
            PageAddress.parse(changed, lexicon) == own._replace(number=number)
        ):
            return changed
    return None


def _names_page(name: str, lexicon: Lexicon) -> bool:
    is_size = "per" in name  # `per_page`
    return not is_size and bool(_PAGE.fullmatch(name) or lexicon["page_word"].fullmatch(name))
