"""Define a digest, which is one alert message, and write the items in it.

A digest has sections, and each section has a heading and items. It is kept in these parts until it
is sent, so that it can be cut to each service's length limit.
"""

from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import quote

from msgspec import Struct

from extraction_pipeline.outputs.formatting import as_number, clip
from extraction_pipeline.outputs.labels import RecordLabel
from extraction_pipeline.sources import Source

if TYPE_CHECKING:
    from extraction_pipeline.sources.alert_templates import MessageTemplate


MAX_ITEMS = 10  # under one heading
MAX_CHANGES = 10_000  # under one heading, as data for a webhook
MAX_LENGTH = 2800  # characters of a message's body
MAX_TITLE_LENGTH = 120
# The headings of the sections about a source's health.
HEALTH_HEADINGS = ("failing", "stale", "not extracted", "working again", "not checked")

LINK_LENGTH, TEXT_LENGTH, ITEM_LENGTH = 300, 500, 2000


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
        return self.heading not in HEALTH_HEADINGS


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
        """Return the longest text that fits. Drop items before headings, so every rule appears."""
        for shown in range(MAX_ITEMS, -1, -1):
            parts = [_section_text(section, shown) for section in self.sections]
            text = "\n\n".join([*parts, self.footer])
            if len(text) <= MAX_LENGTH and fits(text):
                return text
        return text[:MAX_LENGTH]


class MessageWriter:
    """Format a source's alert items, using its `message` template if it has one."""

    def __init__(self, source: Source, message: str | None) -> None:
        self._source = source
        self._template: MessageTemplate | None = None
        if message:
            from extraction_pipeline.sources import alert_templates  # Jinja is slow to import

            self._template = alert_templates.MessageTemplate(message, source.table.columns)

    def item(self, label: RecordLabel, summary: str, facts: Mapping[str, Any]) -> str:
        """Format one item, with `facts` as further variables for the template.

        If the template fails, the default wording is used, so that no alert is lost.
        """
        line = f"{label.name}: {summary}" if summary else label.name
        link = safe_link(facts.get("rival_link") or label.link)
        usual = f"{line}\n  {link}" if link else line
        if self._template is None:
            return usual
        columns = self._source.table.columns
        record = {name: self._plain(name, label.values.get(name)) for name in columns}
        # `facts["field"]` names the changed field, whose type says whether `old` and `new` are
        # numbers.
        variables = {name: self._plain(facts.get("field"), value) for name, value in facts.items()}
        if facts.get("percent") is not None:
            variables["percent"] = Decimal(f"{facts['percent']:.1f}")
        variables |= {"name": label.name, "link": safe_link(label.link), "summary": summary}
        variables |= {"source": self._source.name, "record": record}
        try:
            text = self._template.render(variables | record)
        except ValueError as error:
            return f"{usual}\n  (`message` failed here: {clip(str(error), 100)})"
        lines = [clip(line, ITEM_LENGTH) for line in text[:ITEM_LENGTH].splitlines()]
        return "\n  ".join(filter(None, lines)) or usual

    def _plain(self, field: str | None, value: Any) -> Any:
        """Prepare a value for the template: numbers become Decimals, and text one short line."""
        if isinstance(value, list):
            return [self._plain(field, item) for item in value]
        if isinstance(value, dict):
            return {name: self._plain(None, part) for name, part in value.items()}
        spec = self._source.table.fields.get(field or "")
        if spec and spec.datatype.is_numeric and (number := as_number(value)) is not None:
            return Decimal(str(number).removesuffix(".0")) if isinstance(value, float) else number
        return clip(value, TEXT_LENGTH) if isinstance(value, str) else value


def safe_link(link: str) -> str:
    """Percent-encode a link for a message, or return an empty string if it is too long."""
    # Signs that chat services read as markup are percent-encoded, which leaves the link working.
    link = quote(link, safe="%/:?#&=+,;~!$'*")
    return link if len(link) <= LINK_LENGTH else ""


def _counted_heading(section: Section) -> str:
    return f"{section.heading} ({section.total:,})" if section.total > 1 else section.heading


def _section_text(section: Section, shown: int) -> str:
    # With a bullet first, no line starts with a page's text, which could pass for a formula.
    items = [f"• {item}" for item in section.items[:shown]]
    rest = max(section.total, len(section.items)) - len(items)
    if items and rest:
        items.append(f"• and {rest:,} more")
    return "\n".join([_counted_heading(section), *items])
