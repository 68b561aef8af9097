"""Try locators on further pages of a template, whose values nobody has told us."""

from collections.abc import Sequence
from typing import Any

from extraction_pipeline.extraction.selectors.reading.hits import apply_locator
from extraction_pipeline.extraction.selectors.reading.scopes import PageScope
from extraction_pipeline.extraction.selectors.stored import Locator
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page.comparing_boilerplate import FEWEST_PAGES


class LocatorTrial:
    """Read the column that each locator gives on the other pages. With too few, it says nothing."""

    def __init__(self, others: Sequence[PageScope], target: TargetField) -> None:
        self._others = others if len(others) >= FEWEST_PAGES else ()
        self._target = target
        self._columns: dict[Locator, list[Any]] = {}

    def __bool__(self) -> bool:
        return bool(self._others)

    def coverage(self, locator: Locator) -> float:
        """Return the share of the pages on which a locator finds a value."""
        column = self._column(locator)
        return sum(value is not None for value in column) / len(column) if column else 1.0

    def disputed_pages(self, one: Locator, other: Locator) -> list[str]:
        """Return the addresses of the pages on which two locators find different values."""
        rows = zip(self._others, self._column(one), self._column(other), strict=True)
        return [
            document.page.url
            for document, ours, theirs in rows
            if ours is not None and theirs is not None and ours != theirs
        ]

    def _column(self, locator: Locator) -> list[Any]:
        if locator not in self._columns:
            hits = (apply_locator(locator, other, self._target) for other in self._others)
            self._columns[locator] = [
                self._target.key(hit.value) if hit and hit.state == "value" else None
                for hit in hits
            ]
        return self._columns[locator]
