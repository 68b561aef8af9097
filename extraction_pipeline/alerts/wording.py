"""One item of a digest, in the usual words or the user's."""

from collections.abc import Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from extraction_pipeline.alerts.labels import Label, as_number, clip
from extraction_pipeline.sources import Source

if TYPE_CHECKING:
    from extraction_pipeline.sources.message_templates import MessageTemplate

LINK_LENGTH, TEXT_LENGTH, ITEM_LENGTH = 300, 500, 2000


class MessageWriter:
    def __init__(self, source: Source, message: str | None) -> None:
        self._source = source
        self._template: MessageTemplate | None = None
        if message:
            from extraction_pipeline.sources import message_templates  # Jinja is slow to import

            self._template = message_templates.MessageTemplate(message, source.table.columns)

    def item(self, label: Label, summary: str, facts: Mapping[str, Any]) -> str:
        """`facts` are variables of the template. An alert is never lost to a fault in that."""
        line = f"{label.name}: {summary}" if summary else label.name
        link = safe_link(facts.get("rival_link") or label.link)
        usual = f"{line}\n  {link}" if link else line
        if self._template is None:
            return usual
        columns = self._source.table.columns
        record = {name: self._plain(name, label.values.get(name)) for name in columns}
        variables = {name: self._plain(facts.get("field"), value) for name, value in facts.items()}
        variables |= {"name": label.name, "link": safe_link(label.link), "summary": summary}
        variables |= {"source": self._source.name, "record": record}
        try:
            text = self._template.render(variables | record)
        except ValueError as error:
            return f"{usual}\n  (`message` failed here: {clip(str(error), 100)})"
        lines = [clip(line, ITEM_LENGTH) for line in text[:ITEM_LENGTH].splitlines()]
        return "\n  ".join(filter(None, lines)) or usual

    def _plain(self, field: str | None, value: Any) -> Any:
        """Numbers that can be reckoned with, and text on one line."""
        if isinstance(value, list):
            return [self._plain(field, item) for item in value]
        if isinstance(value, dict):
            return {name: self._plain(None, part) for name, part in value.items()}
        spec = self._source.table.fields.get(field or "")
        if spec and spec.datatype.is_numeric and (number := as_number(value)) is not None:
            return Decimal(str(number).removesuffix(".0")) if isinstance(value, float) else number
        return clip(value, TEXT_LENGTH) if isinstance(value, str) else value


def safe_link(link: str) -> str:
    # Signs that chat services read as markup are percent-encoded, which leaves the link working.
    link = quote(link, safe="%/:?#&=+,;~!$'*")
    return link if len(link) <= LINK_LENGTH else ""
