"""The places at which a page shows a value."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from extraction_pipeline.extraction.selectors.learning.outline import Element
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase
from extraction_pipeline.extraction.selectors.reading import amounts
from extraction_pipeline.extraction.selectors.reading.hits import Hit, parse, raw_text
from extraction_pipeline.extraction.selectors.reading.xpaths import Location
from extraction_pipeline.extraction.selectors.stored import FieldProfile
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page.text import LINE, SEAM, plain, squash
from extraction_pipeline.values import Locale

# A value is not looked for as a part of a text that is longer than this, beyond its own length.
LONGEST_CONTEXT = 3000
LONGEST_PHRASE = 80
_UNREAD_ATTRIBUTES = frozenset({"class", "style", "width", "height", "type", "tabindex", "rel"})
_BARE_NUMBER = re.compile(r"[\d., ]+")
_LEADING = re.compile(r"[\W_]*")

Span = tuple[int, int]


@dataclass(frozen=True)
class Occurrence:
    element: Element
    text: str  # all of the element's text, or of the attribute
    span: Span | None = None  # set when the value is only a part
    attribute: str = ""
    is_typed: bool = False  # a number or a date, which its parser picks out of the words around it

    @property
    def shown(self) -> str:
        return plain(self.text[slice(*self.span)] if self.span else self.text)


def find_occurrences(case: TrainingCase, target: TargetField, value: Any) -> list[Occurrence]:
    """Where a reader sees a value; failing that, the attributes that hold it."""
    return list(visible_occurrences(case, target, value)) or list(
        attribute_occurrences(case, target, value)
    )


def visible_occurrences(
    case: TrainingCase, target: TargetField, value: Any
) -> Iterator[Occurrence]:
    kind = target.field.type
    if kind == "url":
        return _link_occurrences(case, target, value)
    if kind in ("text", "choice"):
        return _text_occurrences(case, str(value))
    if kind == "boolean":
        return _phrase_occurrences(case, target, value)
    return _typed_occurrences(case, target, value)


def attribute_occurrences(
    case: TrainingCase, target: TargetField, value: Any
) -> Iterator[Occurrence]:
    locale = case.scope.document.locale
    for element in case.elements:
        for name, text in element.attributes.items():
            if not text or name in _UNREAD_ATTRIBUTES or name.startswith("on"):
                continue
            for span in spans_in(text := " ".join(text.split()), target, value, locale):
                if span is None or (target.is_text and name in ("href", "src", "id")):
                    yield Occurrence(element, text, span, name)


def spans_in(text: str, target: TargetField, value: Any, locale: Locale) -> list[Span | None]:
    """Where a text that is meant for programs has a value; None stands for all of it."""
    if len(text) > LONGEST_CONTEXT + len(str(value)):
        return []
    if target.is_text:
        spans = text_spans(text, value) if squash(value) in squash(text) else []
        return [None if span == (0, len(text)) else span for span in spans[:1]]
    if not target.field.datatype.is_address and len(text) > LONGEST_PHRASE:
        return []
    if target.is_numeric and (digits_of(value) not in squash(text) or len(squash(text)) > 20):
        return []
    if target.field.datatype.is_temporal and value[:4] not in text and not text.isdigit():
        return []
    hit = parse(text, target, locale, machine=True)
    return [None] if hit.state == "value" and hit.value == value else []


def text_spans(text: str, value: str) -> list[Span]:
    """Where a text has a value as whole words, whatever the case, spacing and punctuation."""
    wanted = squash(value)
    if not wanted or squash(text) == wanted:
        whole = _with_punctuation(text, _core(text), value) if wanted else (0, len(text))
        return [whole] if wanted or plain(text) == value else []
    origins = [index for index, character in enumerate(text) for _ in squash(character)]
    letters = "".join(map(squash, text))
    spans = []
    for match in re.finditer(re.escape(wanted), letters):
        start, end = origins[match.start()], origins[match.end() - 1] + 1
        is_word = not _splits_word(text, start) and not _splits_word(text, end)
        # "6-5" is not "6.5", though longer texts may well be punctuated otherwise.
        if is_word and (len(wanted) > 5 or _tight(text[start:end]) in _tight(value)):
            spans.append(_with_punctuation(text, (start, end), value))
    return spans


def _tight(text: str) -> str:
    return plain(text).casefold().replace(" ", "")


def _core(text: str) -> Span:
    return len(_edge(text)), len(text) - len(_edge(text[::-1]))


def _edge(text: str) -> str:
    match = _LEADING.match(text)
    return match[0] if match else ""


def _splits_word(text: str, position: int) -> bool:
    pair = text[position - 1 : position + 1] if position else ""
    # Scripts from Thai on are written without spaces.
    return len(pair) == 2 and pair.isalnum() and max(pair) < "\u0e00"


def _with_punctuation(text: str, span: Span, value: str) -> Span:
    """Widen a span by as many marks as the value has at each end."""
    start, end = span
    start -= _marks_taken(_edge(text[:start][::-1]), _edge(value))
    return start, end + _marks_taken(_edge(text[end:]), _edge(value[::-1]))


def _marks_taken(available: str, wanted: str) -> int:
    available = available.partition(LINE)[0] if LINE in available.lstrip(" ")[:1] else available
    marks = [index + 1 for index, mark in enumerate(available) if mark not in " \0\n"]
    taken = marks[: len(wanted.replace(" ", ""))]
    return taken[-1] if taken else 0


def _text_occurrences(case: TrainingCase, value: str) -> Iterator[Occurrence]:
    letters = squash(value)
    found = case.enclosing(letters) if letters else [e for e in case.elements if not e.children]
    for element in found:
        if element.size > len(letters) + LONGEST_CONTEXT:
            continue
        # A currency sign or a bracket may stand in an element of its own.
        wider = (each for each in element.wrappers() if _tight(each.text) == _tight(value))
        element = next(wider, element)
        for span in text_spans(element.text, value)[:2]:
            yield Occurrence(
                element, element.text, None if span == (0, len(element.text)) else span
            )


def _link_occurrences(case: TrainingCase, target: TargetField, value: str) -> Iterator[Occurrence]:
    locale = case.scope.document.locale
    for element in case.elements:
        if element.tag in ("a", "img", "link", "source"):
            text, _ = raw_text(Location(element.node, None), target) or ("", False)
            if parse(text, target, locale, machine=True).value == value:
                yield Occurrence(element, text)


def _phrase_occurrences(
    case: TrainingCase, target: TargetField, value: bool
) -> Iterator[Occurrence]:
    locale = case.scope.document.locale
    cited = list(_text_occurrences(case, case.snippet)) if squash(case.snippet) else []
    yield from cited
    for element in [] if cited else case.elements:
        is_innermost = all(child.size < element.size for child in element.children)
        # A lone 1 or 0 is a count far more often than an answer.
        is_phrase = is_innermost and 1 < element.size <= LONGEST_PHRASE
        if is_phrase and parse(element.text, target, locale).value is value:
            yield Occurrence(element, element.text)


def priced(case: TrainingCase, target: TargetField) -> Iterator[Hit]:
    """Every element that is one amount of money, with at most a caption."""
    taken = -1
    for element in reversed(case.elements):
        is_outer = element.index < taken <= element.last
        if 0 < element.size <= amounts.LONGEST_CAPTION and not is_outer:
            has_digit = any(map(str.isdigit, case.outline.letters_of(element)))
            hit = parse(element.text, target, case.scope.document.locale) if has_digit else None
            if hit and hit.currency and not _BARE_NUMBER.fullmatch(hit.text):
                hit.node, taken = element.node, element.index
                yield hit


def digits_of(number: object) -> str:
    """The digits that every way of writing a number has."""
    text = str(number)
    return squash(text.rstrip("0") if "." in text else text).lstrip("0") or "0"


def _typed_occurrences(case: TrainingCase, target: TargetField, value: Any) -> Iterator[Occurrence]:
    """Numbers and dates, in any format."""
    if target.is_numeric:
        elements = case.enclosing(digits_of(value))
    else:
        days = case.enclosing(str(int(value[8:10]))) + case.enclosing(value[:4])
        elements = list(dict.fromkeys([e for e in case.elements if e.tag == "time"] + days))
    # While an amount is looked for, none is outdated.
    target = replace(target, profile=FieldProfile(flags=[*amounts.OUTDATED, amounts.SIDE]))
    seen: set[int] = set()
    for element in elements:
        for holder in _holders(case, element):
            occurrence = (
                None if holder.index in seen else _typed_occurrence(case, target, value, holder)
            )
            seen.add(holder.index)
            if occurrence:
                yield occurrence
                break


def _holders(case: TrainingCase, element: Element) -> list[Element]:
    """The widest element that is nothing but the value goes first, as values are set in pieces."""
    parent = element.wrappers()[-1].parent
    if parent is None or not case.covers(parent) or parent.size > LONGEST_PHRASE:
        return [element] if element.size <= LONGEST_CONTEXT else []
    is_piece = not any(map(str.isalpha, parent.text)) and LINE not in parent.text
    signed = [each for each in element.wrappers() if each.text != element.text][:1]
    is_cents = parent.size - element.size <= 2 and " " not in parent.text.strip("$€£ \0")
    return [parent, element] if is_piece and is_cents else [*signed, element, parent]


def _typed_occurrence(
    case: TrainingCase, target: TargetField, value: Any, element: Element
) -> Occurrence | None:
    locale = case.scope.document.locale
    text, machine = raw_text(Location(element.node, None), target) or ("", False)
    is_whole = element.size <= LONGEST_PHRASE or machine
    if is_whole and parse(text, target, locale, machine=machine).value == value:
        return Occurrence(element, text, is_typed=not machine)
    origins = [index for index, character in enumerate(text) if character != SEAM]
    for found in target.field.datatype.find(text.replace(SEAM, ""), locale):
        if found.value == value:
            return Occurrence(element, text, (origins[found.start], origins[found.end - 1] + 1))
    return None
