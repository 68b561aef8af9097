"""The one rule for the end of a list, be it HTML, JSON or a feed.

A list ends where there is no way on. A further page that gives no rows may lie past the end, or
the site may be in trouble, and its words cannot tell us which. So each listing remembers what it
gave past its end before, and any other answer is a failed page until there is reason to trust it.
"""

import zlib
from typing import Literal

from msgspec import Struct, field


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

    after_link: EndSign | None = None  # if its last page links to one more, what that gives
    after_guess: EndSign | None = None  # what a page number past the end gives
    doubted: EndSign | None = None  # what the last visit did not take for the end
    pages: list[str] = field(default_factory=list)  # kept only while visits fall short of them


class ListEndJudge:
    """Judge where one listing ends on this visit, and note that for the next."""

    def __init__(self, last: ListEndState | None, known: list[str]) -> None:
        """Start from the last visit's memory and its pages of the listing (`known`), in order."""
        self._is_new = last is None
        self._last = last = last or ListEndState()
        self._known = last.pages or known
        self.memory = ListEndState(last.after_link, last.after_guess, pages=self._known)

    @property
    def had_one_page(self) -> bool:
        """Return True if the last visit asked for no page after the first."""
        return not self._is_new and self._last == ListEndState() and len(self._known) == 1

    def known_page(self, position: int) -> str | None:
        """Return the address that had this place when the listing was last read to its end."""
        return self._known[position] if position < len(self._known) else None

    def accepts_linked(self, ending: EndSign, position: int, *, is_data: bool) -> bool:
        """Return True if a linked page without rows is the end. Last pages often link on."""
        if not ending.is_like(self._last.after_link):
            is_odd_reply = is_data and (ending.kind == "repeat" or not ending.is_plain)
            if self.known_page(position) or is_odd_reply:
                return False
            if not self._is_new and not self._was_seen_last_visit(ending):
                return False
        self.memory.after_link = ending
        return True

    def accepts_guessed(self, ending: EndSign, position: int) -> bool:
        """Return True if a page without rows, whose number was only guessed, is the end."""
        usual = self._last.after_guess
        if not ending.is_like(usual):
            if self.known_page(position) and not ending.is_plain:
                return False
            is_first_sight = usual is None and (self._is_new or ending.is_plain)
            if not is_first_sight and not self._was_seen_last_visit(ending):
                return False
        self.memory.after_link, self.memory.after_guess = None, ending
        return True

    def accepts_remembered(self, ending: EndSign) -> bool:
        """Return True if a page without rows, known only from the last visit, is the end."""
        return (
            ending.is_plain
            or ending.is_like(self._last.after_guess)
            or self._was_seen_last_visit(ending)
        )

    def note_end(self, *, has_link: bool) -> None:
        """Note that this visit has read the listing to its end."""
        self.memory.pages = []
        if not has_link:
            self.memory.after_link = None

    def _was_seen_last_visit(self, ending: EndSign) -> bool:
        """Note an unusual ending, and return True if the last visit saw it too.

        A site may change the way its lists end, so we trust what two visits in a row see.
        """
        self.memory.doubted = ending
        return ending.is_like(self._last.doubted)
