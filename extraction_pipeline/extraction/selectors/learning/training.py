"""Represent the pages and the trusted values that locators are learned from.

A value is trusted if a teacher gave it: an example, a correction, healing or the model.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.records import Record
from extraction_pipeline.extraction.selectors.reading.scopes import Scope
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page import Element, Page
from extraction_pipeline.page.dom.elements import letters_and_digits
from extraction_pipeline.page.search import Occurrence, ValueFinder
from extraction_pipeline.sources import Field

_TEXT = Field()


@dataclass
class TrainingPage:
    """Hold a page, and those of its records whose values are trusted."""

    page: Page
    records: list[Record] = field(default_factory=list)
    alike: Sequence[Page] = ()  # further pages of its layout, whose values are not known
    doubts: dict[str, str] = field(default_factory=dict)  # why a field was not learned from it


@dataclass(eq=False)
class TrainingCase:
    """Hold one field's trusted value in one record."""

    scope: Scope
    target: TargetField
    value: Any
    snippet: str = ""  # how the page says it, where that is known
    node: LexborNode | None = None  # where the user's or the model's selector finds it
    alike: Sequence[Page] = ()  # further pages of its page's layout
    other_places: Sequence[list[Element]] = ()  # where each other field of its record stands
    other_texts: Sequence[str] = ()  # the letters and digits of the record's other text fields

    @property
    def page(self) -> Page:
        """Return the page that the record is on."""
        return self.scope.page

    @cached_property
    def roots(self) -> list[Element]:
        """Return the top elements of the record."""
        return list(filter(None, map(self.page.full_outline.element_of, self.scope.nodes)))

    def covers(self, element: Element) -> bool:
        """Return True if an element is inside the record."""
        return any(root.holds(element) for root in self.roots)

    def occurrences(self, item: Any) -> list[Occurrence]:
        """Return where the record shows the value, or one item of it."""
        return find_occurrences(self.scope, self.target, item, self.snippet, self.other_texts)


def find_occurrences(
    scope: Scope, target: TargetField, value: Any, snippet: str = "", others: Sequence[str] = ()
) -> list[Occurrence]:
    """Return where a value is visible. If it is not, add the attributes that contain it.

    Being part of one of the `others`, the record's other texts, does not count as visible. A brand
    may appear in the product's name, and otherwise only as a logo.
    """
    found = find_visible(scope, target, value, snippet)
    # A record in JSON has no nodes. An occurrence has a `span` if it is a part of a longer text.
    if not scope.nodes:
        return found
    is_visible = any(not each.span or letters_and_digits(each.text) not in others for each in found)
    if is_visible:
        return found
    return found + scope.page.part(ValueFinder).find_in_attributes(value, target.field, scope.nodes)


def find_visible(
    scope: Scope, target: TargetField, value: Any, snippet: str = ""
) -> list[Occurrence]:
    """Return where a reader sees a value.

    A yes or no may be in the site's own words, such as "Plant based" for `vegan`. Those words are
    the `snippet` that the model cited, or one of the phrases that the field has learned.
    """
    page, nodes = scope.page, scope.nodes
    if not nodes:
        return []
    if not target.datatype.is_flag:
        return page.find(value, target.field, nodes)
    if letters_and_digits(snippet) and (cited := page.find(snippet, _TEXT, nodes)):
        return cited
    phrases = [phrase for phrase, meaning in target.usual.phrases.items() if meaning is value]
    found = [each for phrase in phrases for each in page.find(phrase, _TEXT, nodes)]
    # A phrase counts only as the whole text, so that "Plant based" is not found in a sentence.
    found = [each for each in found if letters_and_digits(each.text) in target.usual.phrases]
    found += page.find(value, target.field, nodes)
    return list({each.element: each for each in found}.values())
