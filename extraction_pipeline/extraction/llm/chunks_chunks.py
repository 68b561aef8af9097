"""Cut a page into chunks that fit a request, between its records where possible."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from extraction_pipeline.markdown import Block

OVERLAP = 0.15  # of a chunk's room, repeated at the start of the next


class Piece(NamedTuple):
    """Hold a block of Markdown, or a part of one, that a chunk takes whole."""

    text: str
    header: str  # the head of its table


@dataclass(frozen=True)
class Chunk:
    """Hold the part of a page that goes into one request."""

    pieces: Sequence[Piece]
    repeated: int = 0  # how many of the first pieces also end the chunk before

    @property
    def text(self) -> str:
        """Return the chunk's Markdown, with the table's head added if it starts inside a table."""
        header = self.pieces[0].header if self.pieces else ""
        body = "\n".join(piece.text for piece in self.pieces)
        return body if body.lstrip().startswith(header) else f"{header}\n{body}"

    def halves(self) -> list["Chunk"]:
        """Return smaller chunks that cover this one, or none if it cannot be cut."""
        pieces, size = self.pieces, len(self.text)
        if len(pieces) == 1:
            pieces = list(_fitted(pieces[0], max(size // 4, 200)))
        if len(pieces) < 2:
            return []
        middle, filled = 1, len(pieces[0].text)
        while middle < len(pieces) - 1 and filled + len(pieces[middle].text) <= size / 2:
            filled += len(pieces[middle].text) + 1
            middle += 1
        middle = _before_heading(pieces, 0, middle)
        start = _overlap_start(pieces, 0, middle, int(size / 2 * OVERLAP), size)
        return [
            Chunk(pieces[:middle], min(self.repeated, middle)),
            Chunk(pieces[start:], middle - start),
        ]


def split_into_chunks(
    blocks: Sequence[Block], room: int, comfortable: int | None = None
) -> list[Chunk]:
    """Pack blocks into chunks of at most `room` characters, cutting only larger blocks.

    The chunks stay within `comfortable` where whole blocks allow it.
    """
    pieces = [piece for block in blocks for piece in _fitted(Piece(block.text, block.header), room)]
    target = min(room, comfortable or room)
    chunks, start, fresh = [], 0, 0
    while fresh < len(pieces):
        end, filled = start, len(pieces[start].header)
        while end < len(pieces) and (end <= fresh or filled + len(pieces[end].text) < target):
            filled += len(pieces[end].text) + 1
            end += 1
        if end < len(pieces):
            end = _before_heading(pieces, fresh, end)
        chunks.append(Chunk(pieces[start:end], fresh - start))
        if end < len(pieces):
            spare = target - len(pieces[end].text) - 1
            start = _overlap_start(pieces, start, end, int(target * OVERLAP), spare)
        fresh = end
    return chunks


def _fitted(piece: Piece, room: int) -> Iterator[Piece]:
    """Yield the piece itself if it fits beside its header, or else its lines, wrapped to fit."""
    if len(piece.header) > room // 2:
        piece = piece._replace(header="")
    width = room - len(piece.header) - 1
    if len(piece.text) <= width:
        yield piece
        return
    for line in piece.text.splitlines():
        # Short parts leave room for an overlap, which keeps a sentence whole in one chunk.
        parts = [line] if len(line) <= width else _wrapped(line, max(width // 8, min(width, 100)))
        yield from (piece._replace(text=part) for part in parts)


def _wrapped(line: str, width: int) -> Iterator[str]:
    # textwrap takes quadratic time to break one enormous word, so such words are cut here.
    for part in textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False):
        yield from (part[start : start + width] for start in range(0, len(part), width))


def _before_heading(pieces: Sequence[Piece], start: int, end: int) -> int:
    """Return a cut near `end` that keeps a heading with the lines under it, its record."""
    floor = max((start + end) // 2, end - 12)
    headings = (n for n in range(end, floor, -1) if pieces[n].text.lstrip().startswith("#"))
    return next(headings, end)


def _overlap_start(pieces: Sequence[Piece], start: int, end: int, wanted: int, spare: int) -> int:
    """Return the next chunk's start: `wanted` characters back, or one piece within `spare`."""
    first, filled = end, 0
    while first - 1 > start:
        piece = pieces[first - 1]
        filled += len(piece.text) + 1
        if filled + len(piece.header) > spare or (filled > wanted and first < end):
            break
        first -= 1
    return first
