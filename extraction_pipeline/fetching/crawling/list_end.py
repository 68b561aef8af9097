"""Decide whether a page without rows is past the end of its list, or a sign of a site in trouble.

The page's own text cannot tell us which, so each listing remembers the answer that its site usually
gives past the end. One rule serves HTML, JSON and feeds:

    The usual answer is the end. Any other is a failed page, until two visits in a row have seen it.

For example, a shop answers 404 for the page after its last. If that page one day says "Slow down"
under status 200, the visit is incomplete and removes nothing. `ListEndJudge.accepts` adds the cases
in which a page that had rows is never the end.
"""

import zlib
from typing import Literal

from msgspec import Struct, field

# Why a page was requested: the page before it promised more, we counted the page number up, or
# nothing leads to it now but the last visit had it.
Reason = Literal["linked", "counted", "remembered"]


class EndSign(Struct, frozen=True, omit_defaults=True):
    """Describe what a further page gave in place of rows."""

    kind: Literal["missing", "empty", "repeat", "error"]
    notice: frozenset[int] = frozenset()  # checksums of the lines that earlier pages lacked

    @classmethod
    def saying(cls, lines: list[str]) -> "EndSign":
        """Describe a page that has no rows, and shows this notice."""
        return cls("empty", frozenset(zlib.crc32(line.encode()) for line in lines))

    @property
    def is_plain(self) -> bool:
        """Return True if the page has no notice that could be an error message."""
        return self.kind != "error" and not self.notice

    def is_like(self, other: "EndSign | None") -> bool:
        """Return True if the two differ at most in a part of their notices, such as a tip."""
        if other is None or other.kind != self.kind:
            return False
        return other.notice == self.notice or not other.notice.isdisjoint(self.notice)


class ListEndState(Struct, omit_defaults=True):
    """Hold what a listing's next visit needs to know about its end."""

    usual: EndSign | None = None  # what the site answers past the end
    links_past_end: bool = False  # the last page has a "next" link all the same
    doubted: EndSign | None = None  # an unusual answer, which the next visit may confirm
    # The listing's URLs, kept until a visit reaches the end.
    pages: list[str] = field(default_factory=list)


class ListEndJudge:
    """Judge where one listing ends on this visit, and note that in `memory` for the next."""

    def __init__(self, last: ListEndState | None, known: list[str]) -> None:
        """Start from the last visit's memory and its URLs of the listing (`known`), in order."""
        self._is_new = last is None
        self._last = last = last or ListEndState()
        # `last.pages` is set if the last visit broke off, and then `known` may lack pages.
        self._known = last.pages or known
        self.memory = ListEndState(last.usual, last.links_past_end, pages=self._known)

    @property
    def had_one_page(self) -> bool:
        """Return True if the last visit asked for no page after the first."""
        # The state stays empty only if a visit reached the end and never asked past it.
        return not self._is_new and self._last == ListEndState() and len(self._known) == 1

    def known_page(self, position: int) -> str | None:
        """Return the address that had this place when the listing was last read to its end."""
        return self._known[position] if position < len(self._known) else None

    def accepts(self, sign: EndSign, position: int, reason: Reason) -> bool:
        """Return True if the page at this position, which has no rows, is past the end.

        Positions count from 0. This also notes the answer in `memory`: as usual if it is the end,
        and as doubted if the next visit must confirm it.
        """
        last, is_linked = self._last, reason == "linked"
        had_rows = self.known_page(position) is not None
        # The usual answer is the end. But if a link led here, that holds only on a site whose last
        # page is known to link further.
        if sign.is_like(last.usual) and (last.links_past_end or not is_linked):
            is_end = True
        elif had_rows and (is_linked or (reason == "counted" and not sign.is_plain)):
            # The rows are still promised, or a new notice stands in their place.
            is_end = False
        elif self._is_new and not had_rows:
            is_end = True  # a first visit has no records to remove
        elif last.usual is None and sign.is_plain and not is_linked:
            is_end = True  # no request went past the end before, and nothing hints at an error
        else:
            # An unusual answer is the end only if the last visit got it too.
            self.memory.doubted = sign
            is_end = sign.is_like(last.doubted)
        # What a remembered page answers is not kept as usual, since it may be an error.
        if is_end and reason != "remembered":
            self.memory.usual, self.memory.links_past_end = sign, is_linked
        return is_end

    def note_end(self, *, has_link: bool = False) -> None:
        """Note that this visit has reached the end, and whether the last page linked further."""
        self.memory.pages = []
        self.memory.links_past_end &= has_link
