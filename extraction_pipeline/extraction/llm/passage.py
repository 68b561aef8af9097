"""A text indexed once, so that finding a value in it does not mean reading it again."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple
from urllib.parse import unquote

from extraction_pipeline.extraction.llm.markup import BREAK, Span, to_plain
from extraction_pipeline.markdown import FACTS_HEADING
from extraction_pipeline.page import Kind
from extraction_pipeline.sources import Field
from extraction_pipeline.values import InvalidValue, Locale, clean_text, fold

SNIPPET_CHARACTERS = 200

# Scripts that put no spaces between words: Thai, Lao, Khmer, Japanese, Chinese and Korean.
_UNSPACED = "\u0e00-\u0eff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_TOKEN = re.compile(rf"(?:[^\W_{_UNSPACED}]|(?<=\d)[.,](?=\d))++|[^\s{BREAK}]")
_SEGMENT = re.compile(rf"[^\n{BREAK}]+")
_BARE_URL = re.compile(rf"https?://[^\s<>\"|{BREAK}]*[^\s<>\"|{BREAK}.,;:!?)\]]")
_URL_PART = re.compile(r"[^/?&=#]+")
_CODE_GOES_ON = re.compile(r"[-_][0-9A-Z]")
_LONGEST_GRAM = 4
_URL = Field(type="url")


class Spot(NamedTuple):
    """One place where a value stands, with the page's own spelling of it."""

    start: int
    end: int
    value: Any
    currency: str | None = None


class Passage:
    def __init__(self, blocks: Sequence[str], locale: Locale, kind: Kind = "text") -> None:
        self.blocks, self.locale = blocks, locale
        plains = [to_plain(block, kind) for block in blocks]
        self.text = "\n".join(plain.text for plain in plains)
        self._starts = [0, *accumulate(len(plain.text) + 1 for plain in plains)]
        self._struck: list[Span] = []
        self._links = [(url.span(), url[0]) for url in _BARE_URL.finditer(self.text)]
        for offset, plain in zip(self._starts, plains, strict=False):
            self._struck += [(offset + start, offset + end) for start, end in plain.struck]
            self._links += [((offset + a, offset + b), url) for (a, b), url in plain.links]
        self._links.sort()
        self._typed: dict[str, dict[Any, list[Spot]]] = {}
        self._phrases: dict[str, list[Spot]] = {}
        self._grams: dict[int, dict[tuple[str, ...], list[int]]] = {}

    @property
    def everywhere(self) -> list[Span]:
        return [(0, len(self.text))]

    def block_at(self, position: int) -> int:
        return bisect_right(self._starts, position) - 1

    def span(self, first: int, last: int) -> Span:
        """From the start of one block to the end of another."""
        return self._starts[first], self._starts[last + 1] - 1

    def is_struck(self, spot: Spot) -> bool:
        number = bisect_left(self._struck, (spot.end, 0)) - 1
        return number >= 0 and spot.start < self._struck[number][1]

    def is_fact(self, spot: Spot) -> bool:
        """Whether it stands in the page's schema.org data, which visitors do not see."""
        return self.blocks[self.block_at(spot.start)].startswith(
            (FACTS_HEADING, f"\n{FACTS_HEADING}")
        )

    def snippet(self, spot: Spot) -> str:
        """The value amid the rest of its line."""
        margin = max(0, min(60, (SNIPPET_CHARACTERS - (spot.end - spot.start)) // 2))
        before, after = self.around(spot, margin)
        return clean_text(before + self.text[spot.start : spot.end] + after)[:SNIPPET_CHARACTERS]

    def around(self, spot: Spot, margin: int) -> tuple[str, str]:
        before = self.text[max(0, spot.start - margin) : spot.start]
        return before.rpartition("\n")[2], self.text[spot.end : spot.end + margin].split("\n")[0]

    def find(self, field: Field, value: Any) -> list[Spot]:
        """Every place where a canonical scalar stands, in order."""
        if field.datatype.is_verbatim:
            return self._find_text(value)
        return self.index(field).get(value, [])

    def index(self, field: Field) -> dict[Any, list[Spot]]:
        """All the numbers, dates or URLs of a field's type, with their places."""
        if field.type not in self._typed:
            index = self._typed[field.type] = defaultdict(list)
            for spot in self._urls() if field.datatype.is_address else self._values(field):
                index[spot.value].append(spot)
        return self._typed[field.type]

    def within(self, field: Field, value: Any, spans: Sequence[Span]) -> Iterator[Spot]:
        spots = self.find(field, value)
        for start, end in spans:
            number = bisect_left(spots, start, key=lambda spot: spot.start)
            while number < len(spots) and spots[number].start < end:
                yield spots[number]
                number += 1

    def _find_text(self, text: str) -> list[Spot]:
        """Whole words only, ignoring case, spacing and any Markdown that the model copied."""
        if text not in self._phrases:
            self._phrases[text] = (
                self._phrase(text)
                or self._phrase(to_plain(text, "markdown").text)
                or self._url_parts.get(fold(text), [])
            )
        return self._phrases[text]

    def _phrase(self, text: str) -> list[Spot]:
        wanted = [fold(token) for token in _TOKEN.findall(clean_text(text.replace(BREAK, " ")))]
        if not wanted:
            return []
        size = min(len(wanted), _LONGEST_GRAM)
        grams = self._grams_of(size)
        # Starting from the phrase's rarest run of words keeps a long listing linear.
        runs = (tuple(wanted[n : n + size]) for n in range(len(wanted) - size + 1))
        shift, places = min(enumerate(grams.get(run, []) for run in runs), key=lambda x: len(x[1]))
        words, spans = self._tokens
        is_code = any(character.isdigit() for character in wanted[-1])
        spots = []
        for first in (place - shift for place in places if place >= shift):
            if words[first : first + len(wanted)] == wanted:
                start, end = spans[first][0], spans[first + len(wanted) - 1][1]
                if not (is_code and _CODE_GOES_ON.match(self.text, end)):
                    spots.append(Spot(start, end, clean_text(self.text[start:end])))
        return spots

    @cached_property
    def _tokens(self) -> tuple[list[str], list[Span]]:
        tokens = list(_TOKEN.finditer(self.text))
        return [fold(token[0]) for token in tokens], [token.span() for token in tokens]

    def _grams_of(self, size: int) -> dict[tuple[str, ...], list[int]]:
        if size not in self._grams:
            words = self._tokens[0]
            grams = self._grams[size] = defaultdict(list)
            for place, gram in enumerate(zip(*(words[n:] for n in range(size)), strict=False)):
                grams[gram].append(place)
        return self._grams[size]

    @cached_property
    def _url_parts(self) -> dict[str, list[Spot]]:
        """An item's id often stands only in its link."""
        parts = defaultdict(list)
        for span, url in self._links:
            for part in map(unquote, _URL_PART.findall(url)):
                parts[fold(part)].append(Spot(*span, clean_text(part)))
        return parts

    def _urls(self) -> Iterator[Spot]:
        for span, target in self._links:
            try:
                yield Spot(*span, _URL.datatype.parse(target, self.locale).value)
            except InvalidValue:
                continue

    def _values(self, field: Field) -> Iterator[Spot]:
        # Line by line, or a 5 at the end of one and a 100 at the start of the next make 5,100.
        text = _BARE_URL.sub(lambda url: " " * len(url[0]), self.text)
        for segment in _SEGMENT.finditer(text):
            offset = segment.start()
            for found in field.datatype.find(segment[0], self.locale):
                yield Spot(offset + found.start, offset + found.end, found.value, found.currency)
