"""Send a page to the model in chunks that each fit one request.

`LlmExtractor` calls `PageQuery.answers`. Chunks end between blocks of Markdown, so that a card or a
table row stays whole, and they overlap a little. A chunk that still proves too long is halved and
sent again. The replies come back unchecked.

All sizes are in characters. A chunk's "room" is how many characters of the page it may hold.
"""

import textwrap
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

from extraction_pipeline.common.values import Locale
from extraction_pipeline.extraction.llm import prompts
from extraction_pipeline.extraction.llm.client.caller import ModelCaller, ModelRequest, Purpose
from extraction_pipeline.extraction.llm.client.failures import (
    ModelUnavailable,
    ReplyCutOff,
    RequestFailed,
    TooLong,
)
from extraction_pipeline.extraction.llm.client.model import CHARACTERS_PER_TOKEN
from extraction_pipeline.extraction.llm.client.replies import raw_records, reply_shape, salvage
from extraction_pipeline.extraction.llm.prompt_page import PromptPage
from extraction_pipeline.markdown import Block
from extraction_pipeline.sources import Schema
from extraction_pipeline.sources.options import LlmOptions

OVERLAP = 0.15  # of a chunk's room, repeated at the start of the next
MOST_HALVINGS = 7
SMALLEST_ROOM = 400  # characters of the page in one request


@dataclass(frozen=True)
class Chunk:
    """Hold the part of a page that goes into one request."""

    pieces: Sequence[Block]  # whole blocks, or the lines of a block that is too long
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
            # Cut a lone piece into quarters or less, so that there is somewhere to divide it.
            pieces = list(_fitted(pieces[0], max(size // 4, 200)))
        if len(pieces) < 2:
            return []
        # `middle` is the first piece past half of the text, but each half keeps at least one piece.
        middle, filled = 1, len(pieces[0].text)
        while middle < len(pieces) - 1 and filled + len(pieces[middle].text) <= size / 2:
            filled += len(pieces[middle].text) + 1
            middle += 1
        middle = _before_heading(pieces, 0, middle)
        start = _overlap_start(pieces, 0, middle, wanted=int(size / 2 * OVERLAP), spare=size)
        return [
            Chunk(pieces[:middle], repeated=min(self.repeated, middle)),
            Chunk(pieces[start:], repeated=middle - start),
        ]


def split_into_chunks(
    blocks: Sequence[Block], room: int, comfortable: int | None = None
) -> list[Chunk]:
    """Pack blocks into chunks of at most `room` characters, cutting only larger blocks.

    The chunks stay within `comfortable` where whole blocks allow it.
    """
    pieces = [piece for block in blocks for piece in _fitted(block, room)]
    target = min(room, comfortable or room)
    # `fresh` is the first piece that no chunk has yet. Those from `start` up to it are the overlap.
    chunks, start, fresh = [], 0, 0
    while fresh < len(pieces):
        end, filled = start, len(pieces[start].header)
        # Always take the overlap and one fresh piece, and then as many more as fit.
        while end < len(pieces) and (end <= fresh or filled + len(pieces[end].text) < target):
            filled += len(pieces[end].text) + 1
            end += 1
        if end < len(pieces):
            end = _before_heading(pieces, fresh, end)
        chunks.append(Chunk(pieces[start:end], fresh - start))
        if end < len(pieces):
            # The overlap must leave room for the next chunk's first fresh piece.
            spare = target - len(pieces[end].text) - 1
            start = _overlap_start(pieces, start, end, int(target * OVERLAP), spare)
        fresh = end
    return chunks


def _fitted(piece: Block, room: int) -> Iterator[Block]:
    """Yield the piece itself if it fits beside its header, or else its lines, wrapped to fit.

    The header is the head of the piece's table. It is dropped if it takes over half of the room.
    """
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


def _before_heading(pieces: Sequence[Block], start: int, end: int) -> int:
    """Move a cut back to just before a heading, so that the heading stays with its text.

    Look at 12 pieces at most, and only in the second half of the chunk.
    """
    floor = max((start + end) // 2, end - 12)
    headings = (n for n in range(end, floor, -1) if pieces[n].text.lstrip().startswith("#"))
    return next(headings, end)


def _overlap_start(pieces: Sequence[Block], start: int, end: int, wanted: int, spare: int) -> int:
    """Return the index of the next chunk's first piece, so that it overlaps this chunk.

    The overlap is up to `wanted` characters, or one longer piece, and never more than `spare`.
    """
    first, filled = end, 0
    while first - 1 > start:
        piece = pieces[first - 1]
        filled += len(piece.text) + 1
        if filled + len(piece.header) > spare or (filled > wanted and first < end):
            break
        first -= 1
    return first


class ChunkReply(NamedTuple):
    """Hold the model's records for one chunk, before any check."""

    chunk: Chunk
    records: list[dict[str, Any]]  # as the model wrote them
    problem: str = ""  # why they may not be all that the chunk holds


def characters_left(caller: ModelCaller, *fixed: str) -> int:
    """Return how many characters of a page fit into a request that also holds `fixed`."""
    used = sum(map(len, fixed))
    room = caller.max_input_tokens * CHARACTERS_PER_TOKEN - used
    if room < SMALLEST_ROOM:
        raise ModelUnavailable(
            f"The instructions take about {used // CHARACTERS_PER_TOKEN:,} of the "
            f"{caller.max_input_tokens:,} tokens that a request may hold, which leaves no room for "
            "the page. Raise `llm.max_input_tokens` or EXTRACTION_MODEL_CONTEXT, or shorten them."
        )
    return room


def chunks_from_title(view: PromptPage, room: int) -> list[Chunk]:
    """Split the page into chunks, starting at its title: what precedes it is seldom its subject.

    The part before the title comes last, where `llm.max_chunks` cuts it off first.
    """
    chunks = split_into_chunks(view.shown, room)
    if len(chunks) < 2 or not (title := view.title_block):
        return chunks
    return [
        *split_into_chunks(view.shown[title:], room),
        *split_into_chunks(view.shown[:title], room),
    ]


class PageQuery:
    """Make the requests for one page."""

    def __init__(
        self,
        caller: ModelCaller,
        options: LlmOptions,
        schema: Schema,
        url: str,
        locale: Locale,
        purpose: Purpose,
        briefing: prompts.Briefing,
    ) -> None:
        self._caller, self._options, self._schema = caller, options, schema
        self._url, self._purpose = url, purpose
        self._system = prompts.instructions(schema, options.prompt)
        self._briefing = prompts.briefing(briefing, schema)
        self._shape = reply_shape(schema, locale)

    def answers(self, view: PromptPage, excerpt: list[Block] | None = None) -> list[ChunkReply]:
        """Ask about the whole page, or only about an excerpt of it."""
        chunks = self._chunks(view, excerpt)
        chosen = chunks[: self._options.max_chunks]
        with ThreadPoolExecutor(self._caller.concurrency) as pool:
            answers = [answer for part in pool.map(self._answers, chosen) for answer in part]
        if len(chosen) < len(chunks):
            problem = f"`llm.max_chunks` let the model read {len(chosen)} of {len(chunks)} chunks"
            answers.append(ChunkReply(chunks[len(chosen)], [], problem))
        return answers

    def _chunks(self, view: PromptPage, excerpt: list[Block] | None) -> list[Chunk]:
        # Reserve the longest note on the last visit, so that its length never moves a cut.
        briefing = " " * prompts.BRIEFING_CHARACTERS
        room = characters_left(self._caller, self._system, briefing, prompts.page(self._url, ""))
        if not self._schema.many:
            return split_into_chunks(excerpt, room) if excerpt else chunks_from_title(view, room)
        # A listing's reply is often twice as long as its text, and has to fit as well.
        comfortable = self._caller.max_output_tokens * CHARACTERS_PER_TOKEN // 2
        return split_into_chunks(excerpt or view.shown, room, comfortable)

    def _answers(self, chunk: Chunk, halvings: int = MOST_HALVINGS) -> list[ChunkReply]:
        user = prompts.page(self._url, chunk.text)
        request = ModelRequest(
            self._url, self._purpose, self._system, user, self._shape, self._briefing
        )
        try:
            records = self._caller.ask(request, lambda data: raw_records(self._schema, data))
        except TooLong as error:
            return self._answers_in_halves(chunk, halvings, request, error)
        except RequestFailed as error:
            return [ChunkReply(chunk, [], str(error))]
        return [ChunkReply(chunk, records)]

    def _answers_in_halves(
        self, chunk: Chunk, halvings: int, request: ModelRequest, error: TooLong
    ) -> list[ChunkReply]:
        """Ask about each half of a chunk. If that fails, keep the records that were finished."""
        answers: list[ChunkReply] = []
        for half in chunk.halves() if halvings else []:
            # When halving did not save the first half, the second gets one try and no more.
            failing = any(answer.problem for answer in answers)
            answers += self._answers(half, 0 if failing else halvings - 1)
        if answers and not any(answer.problem for answer in answers):
            self._caller.remember_too_long(request)
            return answers
        finished = salvage(self._schema, error.text) if isinstance(error, ReplyCutOff) else []
        advice = "if the model has more or less room than assumed, set EXTRACTION_MODEL_CONTEXT"
        return [*answers, ChunkReply(chunk, finished, f"{error} ({advice})")]
