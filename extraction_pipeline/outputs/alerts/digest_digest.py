"""Define an alert message, kept in parts so that it can be cut to each service's length limit."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from extraction_pipeline.outputs.formatting import clip

MAX_ITEMS = 10  # under one heading
MAX_CHANGES = 10_000  # under one heading, as data for a webhook
MAX_LENGTH = 2800
MAX_TITLE_LENGTH = 120
TROUBLES = ("failing", "stale", "not extracted", "working again", "not checked")


class Section(Struct):
    """Hold one heading of a digest, usually a rule, and the items under it."""

    heading: str  # never text from a page, because it goes into the subject
    items: list[str]
    total: int = 0  # of records or changes, when `items` are only the first of them
    sizes: list[float] = []  # of the items' changes, in percent
    changes: list[dict[str, Any]] = []  # also those that `items` leaves out

    @property
    def is_about_changes(self) -> bool:
        """Return True unless the section is about the source's health, such as a failure."""
        return self.heading not in TROUBLES


class Digest(Struct):
    """Hold one alert message about one source."""

    source: str
    sections: list[Section]
    footer: str
    tone: Literal["info", "warning", "failure"] = "info"

    @property
    def title(self) -> str:
        """Return the subject line: the source's name and the headings."""
        headings = ", ".join(map(_counted_heading, self.sections))
        return clip(f"{self.source}: {headings}", MAX_TITLE_LENGTH)

    @property
    def changes(self) -> list[dict[str, Any]]:
        """Return the changes of all sections, as data for a webhook."""
        return [change for section in self.sections for change in section.changes]

    def body(self, fits: Callable[[str], bool] = lambda text: True) -> str:
        """Return the fullest text that fits. Items give way first, so that every rule is named."""
        for shown in range(MAX_ITEMS, -1, -1):
            parts = [_written(section, shown) for section in self.sections]
            text = "\n\n".join([*parts, self.footer])
            if len(text) <= MAX_LENGTH and fits(text):
                return text
        return text[:MAX_LENGTH]


def _counted_heading(section: Section) -> str:
    return f"{section.heading} ({section.total:,})" if section.total > 1 else section.heading


def _written(section: Section, shown: int) -> str:
    # With a bullet first, no line starts with a page's text, which could pass for a formula.
    items = [f"• {item}" for item in section.items[:shown]]
    rest = max(section.total, len(section.items)) - len(items)
    if items and rest:
        items.append(f"• and {rest:,} more")
    return "\n".join([_counted_heading(section), *items])
