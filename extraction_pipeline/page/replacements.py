"""Find the text that has taken a value's place, by comparing two copies of a page.

A visit asks this before it stores a null. If "Weight: 2 kg" has become "Weight: see the manual",
the weight is not absent but unreadable, and its stored value stays.
"""

from difflib import SequenceMatcher
from typing import Any

from extraction_pipeline.common.records import Values
from extraction_pipeline.common.values.stock import read_stock
from extraction_pipeline.page.dom.outline import Element
from extraction_pipeline.page.page import Page
from extraction_pipeline.sources import Field, Schema

MOST_PLACES = 20  # the most occurrences of the record's name that are tried


def text_in_place_of(
    name: str, schema: Schema, before: Page, old: Values, now: Page, new: Values
) -> str:
    """Return the text that now stands where a record's field used to have its value.

    `before` and `old` are the earlier page and the record's values on it, and `now` and `new` are
    the current ones. Return "" if nothing replaced the value, or if the replacement is understood:
    another of the record's values, a dash, or a stock message.
    """
    field = schema.fields[name]
    shown = {n: spec for n, spec in schema.fields.items() if _is_text_on_page(spec, new.get(n))}
    # When a sale ends, the price takes the place of the former one. So a missing amount counts as
    # absent if the record still has any other amount.
    has_price = field.datatype.is_money and any(each.datatype.is_money for each in shown.values())
    if has_price or not _is_text_on_page(field, old[name]):
        return ""
    if not (before.format == now.format == "html") or before.template != now.template:
        return ""  # after a redesign, the readers' own guards decide
    # Use an unchanged text field, such as the name, to find the record on both pages.
    anchor = next((n for n in shown if shown[n].datatype.is_text and new[n] == old.get(n)), None)
    places = _elements_showing(before, old[name], field)
    if anchor:
        anchors = (_elements_showing(page, new[anchor], shown[anchor]) for page in (before, now))
        boxes = _boxes(places, *anchors)
    else:
        # Without such a field, compare the whole pages, if each is about one record.
        bodies = [page.outline.elements[0] for page in (before, now) if page.outline.elements]
        is_whole_page = places and not schema.many and len(bodies) == 2
        boxes = (places[0], bodies[0], bodies[1]) if is_whole_page else None
    if not boxes:
        return ""
    place, old_box, new_box = boxes
    replacing = _replacement_positions(
        place, _texts(before, old_box), old_box.start, _texts(now, new_box)
    )
    value_places = [
        element
        for other, spec in shown.items()
        for element in _elements_showing(now, new[other], spec)
        if new_box.holds(element)
    ]
    words = []
    for offset in replacing:
        position = new_box.start + offset
        if not any(element.start <= position < element.end for element in value_places):
            words.append(now.outline.texts[position].text)
    stock = [read_stock(text, now.locale) for text in words]
    # Each entry is True for "in stock", False for "sold out", and None for any other text. A
    # sold-out notice explains the missing value, whatever else stands beside it.
    if False in stock:
        return ""
    unknown = [text for text, says in zip(words, stock, strict=True) if says is None]
    return " ".join(text for text in unknown if not now.lexicon["no_value"].fullmatch(text.lower()))


def _is_text_on_page(field: Field, value: Any) -> bool:
    datatype = field.datatype
    is_plain = not (field.many or datatype.is_nested or datatype.is_flag or datatype.is_address)
    return is_plain and value is not None


def _elements_showing(page: Page, value: Any, field: Field) -> list[Element]:
    """Return the visible elements that show a value."""
    elements = (page.outline.element_of(each.node) for each in page.find(value, field))
    return [element for element in elements if element and element.size]


def _boxes(
    places: list[Element], old_anchors: list[Element], new_anchors: list[Element]
) -> tuple[Element, Element, Element] | None:
    """Return the value's old element, and the record's container on the old and new pages.

    The old container is the smallest one with both the value and the anchor field.
    """
    pairs = [(place, anchor) for place in places for anchor in old_anchors[:MOST_PLACES]]
    if not pairs:
        return None
    place, anchor = min(pairs, key=lambda pair: pair[0].shared_ancestor(pair[1]).size)
    old_box = place.shared_ancestor(anchor)
    for candidate in new_anchors:
        if (candidate.tag, candidate.depth) == (anchor.tag, anchor.depth):
            return place, old_box, next(e for e in candidate.upwards() if e.depth == old_box.depth)
    return None


def _texts(page: Page, box: Element) -> list[str]:
    return [text.text for text in page.outline.texts[box.start : box.end]]


def _replacement_positions(
    place: Element, old: list[str], offset: int, new: list[str]
) -> list[int]:
    """Return the positions of the new texts that stand where the element's did.

    `old` and `new` are the texts of the record's container, and `offset` is where `old` starts on
    its page. If ["Kettle", "2 kg"] became ["Kettle", "ask us"], and `place` held "2 kg", the result
    is [1].
    """
    start, end = place.start - offset, place.end - offset
    edits = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return [
        position
        for kind, old_start, old_end, new_start, new_end in edits
        if kind == "replace" and old_start < end and start < old_end
        for position in range(new_start, new_end)
    ]
