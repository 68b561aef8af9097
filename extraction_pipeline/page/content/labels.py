"""Pair the values on a page with their labels, for readers that look a value up by its name.

`<dt>Colour</dt><dd>Red</dd>`, a two-column table row and the line "Colour: Red" all give the label
"Colour" and the value "Red". Readers ask `page.labels`.

A position is an index into the page's outline, which lists its visible text nodes ("texts"). An
element covers the texts from its `start` up to its `end`, and their number is its `size`.
`upwards(levels, size)` yields an element and its ancestors, within those two limits.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from propcache import cached_property
from selectolax.lexbor import LexborNode

from extraction_pipeline.page.dom.outline import INLINE_TAGS, Element, Outline
from extraction_pipeline.page.parsed_page import ParsedPage

MAX_LABEL_LENGTH = 40
_COLONS = (":", "：")
_COLON = re.compile("[:：]")
_LABEL_TAGS = frozenset({"th", "dt", "label"})
# "Label: value", where the colon is not that of a time ("10:30") or a URL ("https://").
_INLINE_LABEL = re.compile(
    rf"([^\W\d][^:：]{{0,{MAX_LABEL_LENGTH}}}?) ?(?::(?!\d\d\b|//)|：) ?(.+)"
)
_PUNCTUATION = " .:：#°№"


class LabelledValue(NamedTuple):
    """Hold a label and the value that follows it."""

    label: str  # as the page has it, without a colon
    value: str
    element: Element  # in which the value starts
    position: int  # of the value's first text in the outline
    has_colon: bool = True  # False if only markup or the lexicon marks the label


class Labels:
    """Find a page's labelled values."""

    def __init__(self, page: ParsedPage) -> None:
        self._page = page

    @cached_property
    def pairs(self) -> list[LabelledValue]:
        """Return the pairs in definition lists, two-column tables and "Label: value" lines.

        They come in page order.
        """
        outline = self._page.outline
        found: list[LabelledValue] = []
        for position, text in enumerate(outline.texts):
            if is_label(outline, position):
                found.extend(self._with_next(position, text.text))
            elif _COLON.search(text.text) and (match := _INLINE_LABEL.match(text.text)):
                found.append(LabelledValue(match[1], match[2], text.element, position))
        return found

    def of(self, node: LexborNode) -> str:
        """Return the label of the value that starts in a node, or ""."""
        element = self._page.outline.element_of(node if node.is_element_node else node.parent)
        if element is None or not element.size:
            return ""
        # The node may hold the label too, and then the value is its second text.
        second = self._by_position.get(element.start + 1, "") if element.size > 1 else ""
        return self._by_position.get(element.start) or second

    def find(self, concept: str) -> Iterator[LabelledValue]:
        """Yield the values that follow a label from the lexicon, as in "SKU 1234"."""
        pattern = self._page.lexicon[concept]
        for position, lower_case in self._short_texts:
            if not (match := pattern.match(lower_case)):
                continue
            text = self._page.outline.texts[position]
            label, rest = text.text[: match.end()], text.text[match.end() :]
            if not (value := rest.lstrip(_PUNCTUATION)):
                yield from self._with_next(position, label)
                continue
            has_colon = bool(_COLON.search(rest[:3]))
            # In "Location & Work Style", the words after "Location" are still part of the label.
            # So with no colon, the value must be something other than a word, such as a code.
            is_word = value.split()[0].rstrip(":：").isalpha() or value[0] in "&/,+"
            if has_colon or not is_word:
                yield LabelledValue(label, value, text.element, position, has_colon)

    @cached_property
    def _short_texts(self) -> list[tuple[int, str]]:
        """Return the position and lower-case form of each text that may start with a label."""
        return [
            (position, text.text.lower())
            for position, text in enumerate(self._page.outline.texts)
            if len(text.text) <= 2 * MAX_LABEL_LENGTH and text.element.tag != "a"
        ]

    def _with_next(self, position: int, label: str) -> Iterator[LabelledValue]:
        """Yield a label with its value, which is the rest of the next line up to another label."""
        outline, start = self._page.outline, position + 1
        if start < len(outline.texts) and outline.texts[start].text in _COLONS:
            start += 1
        if logo := _picture_after(outline, position, start):
            yield LabelledValue(label.rstrip(" :："), logo.attribute("alt").strip(), logo, position)
            return
        # The value must share an element of at most 60 texts with its label.
        if not outline.together(position, start, size=60) or is_label(outline, start):
            return
        if starts_something_else(outline, position, start):
            return
        # Join at most eight texts of that line into the value.
        first, value = outline.texts[start], ""
        for place, text in enumerate(outline.texts[start : start + 8], start):
            if text.line != first.line or (value and is_label(outline, place)):
                break
            value += text.text if text.touches else f" {text.text}"  # `touches`: no space before it
        if value := value.lstrip(" :：#"):
            has_colon = outline.texts[start - 1].text.endswith(_COLONS) or first.text[0] in _COLONS
            yield LabelledValue(label.rstrip(" :："), value, first.element, start, has_colon)

    @cached_property
    def _by_position(self) -> dict[int, str]:
        return {pair.position: pair.label for pair in self.pairs}


def _picture_after(outline: Outline, position: int, following: int) -> Element | None:
    """Return the image that is a label's whole value, such as a logo, if it has alt text."""
    label = outline.texts[position]
    # The elements that end with the label, and so have no text for a value. The last is the
    # largest.
    entries = [each for each in label.element.upwards(4) if each.end == following]
    if not (entries and label.text.endswith(_COLONS)):
        return None
    # Skip an image inside the label's own element: it is an icon, such as for help.
    entry = entries[-1]
    if entry.tag in (*_LABEL_TAGS, *INLINE_TAGS, "td") or entry.is_named("label_markup"):
        return None
    pictures = outline.inside(entry, "image")
    after = [each for each in pictures if each.start == following and each.attribute("alt").strip()]
    return after[0] if len(after) == 1 else None


def starts_something_else(outline: Outline, position: int, following: int) -> bool:
    """Return True if the text at `following` cannot be the value of the label at `position`.

    That is so if it is a button, or if it stands outside the label's list.
    """
    label, text = outline.texts[position], outline.texts[following]
    if label.line == text.line:
        return False
    # The elements that close between the two texts, and those that open there, innermost first.
    left = [each for each in label.element.upwards() if each.end <= following]
    entered = [each for each in text.element.upwards() if each.start >= following]
    is_in_one_list = bool(left and entered and left[-1].tag == entered[-1].tag == "li")
    has_left_its_entry = not is_in_one_list and any(each.tag in ("li", "dl") for each in left)
    return has_left_its_entry or any(each.tag == "button" for each in entered)


def is_label(outline: Outline, position: int) -> bool:
    """Return True if a text's form or markup says that it names the text after it."""
    texts = outline.texts
    text = texts[position]
    if len(text.text) > MAX_LABEL_LENGTH or not any(map(str.isalpha, text.text)):
        return False
    following = texts[position + 1].text if position + 1 < len(texts) else ""
    if text.text.endswith(_COLONS) or following.startswith(_COLONS):
        return True
    # Look at the elements that hold only this text. A cell is a label if it is the first of two.
    for wrapper in text.element.upwards(levels=3, size=1):
        if wrapper.tag in ("td", "th") and wrapper.parent:
            cells = list(outline.children(wrapper.parent))
            return len(cells) == 2 and cells[0] is wrapper and cells[1].tag == "td"
        if wrapper.tag in _LABEL_TAGS or wrapper.is_named("label_markup"):
            return True
    return False
