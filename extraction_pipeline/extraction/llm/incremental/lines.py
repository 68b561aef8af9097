"""Map the lines of Markdown that the model sees to their places on the page, and back.

Changes are found line by line, but records are found by offsets into the page's letters and digits
(see `TextIndex`). For "# Mugs" and "Blue mug $5", the second line covers the offsets 4 to 12 of
"mugsbluemug5". Blank lines are not counted.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, groupby, repeat
from typing import NamedTuple

from extraction_pipeline.extraction.llm.grounding.mentions import Mentions
from extraction_pipeline.extraction.llm.prompt_page import PromptPage, without_targets
from extraction_pipeline.markdown import FACTS_HEADING, Block
from extraction_pipeline.page import Region
from extraction_pipeline.page.dom.elements import letters_and_digits

_HEADING = re.compile(r"(#{1,6}) ")
_ITEM_NUMBER = re.compile(r"^\s*\d+\. ")
_FENCE = re.compile(r"[\s>-]*```")


class PromptLine(NamedTuple):
    """Hold one line of the page's Markdown, with its place on the page."""

    text: str  # with its table's head, and without a number that only counts an HTML list's items
    block: int  # the number of its block of Markdown, such as a card or a table row
    row: int  # its place in the block
    start: int  # in the page's letters
    stop: int
    level: int  # of a heading; 0 for any other line
    region: Region = Region.MAIN
    tag_path: int = -1  # equal for elements with the same tags from the root down; -1 if unknown


class PromptLines:
    """Translate between places on the page and the lines of its Markdown that are not blank."""

    def __init__(self, view: PromptPage, mentions: Mentions) -> None:
        self._view, self._mentions = view, mentions
        blocks = view.blocks
        # The last block may be the page's schema.org data, called its facts. They are not among the
        # page's letters, so their lines are placed past the end.
        has_facts = bool(blocks) and blocks[-1].text.startswith(FACTS_HEADING)
        self.lines = list(self._located_lines(blocks[: len(blocks) - has_facts]))
        self._starts = [line.start for line in self.lines]
        end = len(mentions.index.letters) + 1
        for row, text in enumerate(blocks[-1].text.split("\n") if has_facts else ()):
            if text.strip():
                level = 1 if row == 0 else 0
                self.lines.append(PromptLine(text, len(blocks) - 1, row, end, end, level))
        # The numbers of the facts' lines.
        self.facts = range(len(self._starts), len(self.lines))
        # The page's title stands above everything, so it tells nothing about any one record.
        # `title` is the number of its line: the only heading of level 1, if there is just one.
        tops = [n for n, line in enumerate(self.lines) if line.level == 1 and n not in self.facts]
        self.title = tops[0] if len(tops) == 1 else None

    def between(self, start: int, stop: int) -> range:
        """Return the numbers of the lines that hold any of these letters.

        For an empty stretch, as an image has, return the lines that start there or span it.
        """
        first = bisect_left(self._starts, start)
        # The letters may begin in the middle of the line before.
        if first and self.lines[first - 1].stop > start:
            starts_a_line = first < len(self._starts) and self._starts[first] == start
            if not starts_a_line:
                first -= 1
        last = bisect_left(self._starts, stop) if stop > start else bisect_right(self._starts, stop)
        return range(first, max(first, last))

    def of_block(self, block: int) -> range:
        """Return the numbers of a block's lines."""
        first = bisect_left(self.lines, block, key=_block_of)
        return range(first, bisect_right(self.lines, block, key=_block_of))

    def paragraph_of(self, number: int) -> range:
        """Return the lines around one that no blank line sets apart from it."""

        def goes_on(earlier: int) -> bool:
            line, following = self.lines[earlier], self.lines[earlier + 1]
            return (following.block, following.row) == (line.block, line.row + 1)

        first = last = number
        while first and goes_on(first - 1):
            first -= 1
        while last + 1 < len(self.lines) and goes_on(last):
            last += 1
        return range(first, last + 1)

    def is_sibling_heading(self, number: int, others: Iterable[int]) -> bool:
        """Return True if one of the other lines is a heading of the same level and markup."""
        own = self.lines[number]
        kinds = ((self.lines[other].level, self.lines[other].tag_path) for other in others)
        return (own.level, own.tag_path) in kinds

    def headings_above(
        self, numbers: Iterable[int], owned: Collection[int]
    ) -> list[tuple[int, ...]]:
        """Return the headings above each of some consecutive lines, except the `owned` ones.

        `owned` has the lines that are part of some record, such as a heading that is its name. The
        page's title is left out too.
        """
        trails: list[tuple[int, ...]] = []
        trail: tuple[int, ...] = ()
        for number in numbers:
            level = 0 if number in owned or number == self.title else self.lines[number].level
            if level:
                trail = tuple(above for above in trail if self.lines[above].level < level)
            trails.append(trail)
            if level:
                trail = (*trail, number)
        return trails

    def blocks_of(self, numbers: Iterable[int]) -> list[Block]:
        """Return only these lines, as the model is shown them. A table's rows keep its head."""
        blocks: list[Block] = []
        last_header = ""
        for number, lines in groupby(map(self.lines.__getitem__, sorted(numbers)), _block_of):
            block = self._view.shown[number]  # as in `view.blocks`, but with long URLs shortened
            rows = block.text.split("\n")
            text = "\n".join(rows[line.row] for line in lines)
            # A blank line sets each block apart, except for the further rows of one table.
            if block.header and block.header != last_header:
                text = f"\n{block.header}\n{text}"
            elif not block.header:
                text = f"\n{text}"
            blocks.append(Block(text if blocks else text.lstrip("\n"), block.header))
            last_header = block.header
        return blocks

    def _located_lines(self, blocks: list[Block]) -> Iterator[PromptLine]:
        """Yield the lines of the blocks, each located among the page's letters."""
        index, page = self._mentions.index, self._mentions.page
        # `position` is the offset in the page's letters from which the next line is searched for.
        # Markdown adds some text of its own, so a line may have no exact match on the page. `slack`
        # adds up the lengths of such lines, and widens the search for the next one.
        position = slack = 0
        is_code = False
        for number, block in enumerate(blocks):
            # Pair each row with the index of its element on the page, or with -1 if it has none.
            rows = zip(block.text.split("\n"), chain(block.elements, repeat(-1)), strict=False)
            # A table's head, such as "| Name | Price |" and its rule, is part of each row's
            # `header`, so it gets no line of its own. If the next block starts a table, the head's
            # lines are in this block.
            following = blocks[number + 1].header if number + 1 < len(blocks) else ""
            head = following.split("\n") if following != block.header else []
            for row, (raw, element_index) in enumerate(rows):
                if not (text := raw).strip():
                    continue
                region, tag_path = Region.MAIN, -1
                if element_index >= 0:
                    element = index.outline.elements[element_index]
                    region = page.regions.of(element.node)
                    tag_path = index.tag_paths[element_index]
                    if index.span(element).start > position:
                        position = index.span(element).start
                        slack = 0
                    if any(up.tag == "li" for up in element.upwards()):
                        text = _ITEM_NUMBER.sub("", text)
                letters = letters_and_digits(without_targets(text))
                found = index.letters.find(letters, position, position + len(letters) + slack)
                start = found if found >= 0 else position
                if found >= 0 and letters:
                    position = found + len(letters)
                    slack = 0
                elif found < 0:
                    slack += len(letters)
                if raw in head:
                    continue
                # A fence opens or closes a block of code, in which "# " starts no heading.
                is_code ^= bool(_FENCE.match(text))
                heading = None if is_code else _HEADING.match(text)
                level = len(heading[1]) if heading else 0
                stop = start + len(letters)
                yield PromptLine(
                    block.header + text.strip(), number, row, start, stop, level, region, tag_path
                )


def _block_of(line: PromptLine) -> int:
    return line.block
