"""What locators are learned from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from selectolax.lexbor import LexborNode

from extraction_pipeline.extraction.selectors.learning.outline import Element, Outline
from extraction_pipeline.extraction.selectors.reading.scopes import Document, Scope
from extraction_pipeline.records import Record


@dataclass
class TrainingPage:
    """A page, and records of it whose values are trusted."""

    document: Document
    records: list[Record] = field(default_factory=list)

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.document)

    @property
    def url(self) -> str:
        return self.document.page.url


@dataclass
class TrainingCase:
    """One field's value in one record."""

    outline: Outline
    scope: Scope
    value: Any
    snippet: str = ""  # how the page says it, where that is known
    node: LexborNode | None = None  # where it stands, where that is known
    others: Sequence[Scope] = ()  # further records of its listing, whose values are not known
    kin: Sequence[list[Element]] = ()  # for each other field of its record, where that stands

    @cached_property
    def roots(self) -> list[Element]:
        return [element for node in self.scope.nodes if (element := self.outline.of(node))]

    @property
    def is_page(self) -> bool:
        return self.scope is self.scope.document

    @cached_property
    def elements(self) -> list[Element]:
        return [element for root in self.roots for element in self.outline.inside(root)]

    def covers(self, element: Element) -> bool:
        return any(root.holds(element) for root in self.roots)

    def enclosing(self, letters: str) -> list[Element]:
        found = self.outline.enclosing(letters, self.roots) if self.roots else []
        return [element for element in found if self.covers(element)]
