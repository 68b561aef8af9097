"""Represent the pages and values that locators are learned from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.records import Record
from extraction_pipeline.extraction.selectors.reading.scopes import PageScope, Scope
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page import Element
from extraction_pipeline.page.dom.elements import letters_and_digits
from extraction_pipeline.page.search import Occurrence, ValueFinder
from extraction_pipeline.sources import Field

_TEXT = Field()


@dataclass
class TrainingPage:
    """Hold a page, and those of its records whose values are trusted."""

    document: PageScope
    records: list[Record] = field(default_factory=list)
    alike: Sequence[PageScope] = ()  # further pages of its layout, whose values are not known
    doubts: dict[str, str] = field(default_factory=dict)  # why a field was not learned from it

    @property
    def url(self) -> str:
        """Return the page's URL."""
        return self.document.page.url


@dataclass
class TrainingCase:
    """Hold one field's value in one record."""

    scope: Scope
    value: Any
    snippet: str = ""  # how the page says it, where that is known
    node: LexborNode | None = None  # where it stands, where that is known
    other_fields: Sequence[list[Element]] = ()  # where each other field of its record stands
    alike: Sequence[PageScope] = ()  # further pages of its page's layout
    texts: Sequence[str] = ()  # the record's values in its other text fields
    doubts: dict[str, str] = field(default_factory=dict)  # shared with its TrainingPage

    @cached_property
    def roots(self) -> list[Element]:
        """Return the top elements of the record."""
        return [element for node in self.scope.nodes if (element := self.document.element_of(node))]

    @property
    def document(self) -> PageScope:
        """Return the page that the record is on."""
        return self.scope.document

    @property
    def is_page(self) -> bool:
        """Return True if the record is the whole page, and not a row of a listing."""
        return self.scope is self.scope.document

    @cached_property
    def elements(self) -> list[Element]:
        """Return all the elements of the record."""
        return self.document.index.inside(self.roots)

    def covers(self, element: Element) -> bool:
        """Return True if an element is inside the record."""
        return any(root.holds(element) for root in self.roots)

    def visible(self, target: TargetField, value: Any) -> list[Occurrence]:
        """Return where a reader sees a value, even in words that only this site uses for it."""
        page, nodes = self.document.page, self.scope.nodes
        if not nodes:
            return []
        if not target.field.datatype.is_flag:
            return page.find(value, target.field, nodes)
        if letters_and_digits(self.snippet) and (cited := page.find(self.snippet, _TEXT, nodes)):
            return cited
        phrases = target.profile.phrases if target.profile else {}
        own = (page.find(text, _TEXT, nodes) for text, means in phrases.items() if means is value)
        whole = (
            each for found in own for each in found if letters_and_digits(each.text) in phrases
        )
        found = {each.element: each for each in (*whole, *page.find(value, target.field, nodes))}
        return list(found.values())

    def occurrences(self, target: TargetField, value: Any) -> list[Occurrence]:
        """Return where a value is visible. If it is not, add the attributes that contain it.

        Being part of another text field does not count as visible. A brand may appear in the
        product's name, and otherwise only as a logo.
        """
        found = self.visible(target, value)
        names = set(map(letters_and_digits, self.texts))
        if not self.scope.nodes or any(
            not e.span or letters_and_digits(e.text) not in names for e in found
        ):
            return found
        finder = self.document.page.part(ValueFinder)
        return found + finder.find_in_attributes(value, target.field, self.scope.nodes)
