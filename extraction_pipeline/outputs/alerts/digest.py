"""Write one item of a digest, in the default wording or with the user's template."""

from collections.abc import Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from extraction_pipeline.outputs.formatting import RecordLabel, as_number, clip
from extraction_pipeline.sources import Source

if TYPE_CHECKING:
    from extraction_pipeline.sources.alert_templates import MessageTemplate

LINK_LENGTH, TEXT_LENGTH, ITEM_LENGTH = 300, 500, 2000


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
