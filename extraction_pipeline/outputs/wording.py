"""Put the change of one field into words, for alerts, the Atom feed, the report and `changes`.

A plain value reads "price 100.00 EUR → 80.00 EUR (−20%)". A list, an object or a long text is shown
by the parts of it that differ, such as "sizes added: XL".
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from extraction_pipeline.common.diffs import DeclaredShape, Part, changed_parts, excerpts
from extraction_pipeline.outputs.formatting import (
    clip,
    format_count,
    format_pair,
    format_percent,
    format_value,
    with_thousands_separators,
)

if TYPE_CHECKING:
    from extraction_pipeline.outputs.labels import Fields

MOST_SHOWN = 5  # parts of one change
PATH_LENGTH, PASSAGE_LENGTH = 80, 240


class ShownPart(NamedTuple):
    """Hold one changed part as text.

    `old` is empty for what was added, and `new` for what was removed.
    """

    path: str
    old: str = ""
    new: str = ""

    def __str__(self) -> str:
        if self.old and self.new:
            return f"{self.path}: {self.old} → {self.new}"
        if self.old or self.new:
            return f"{self.path} {'added' if self.new else 'removed'}: {self.old or self.new}"
        return self.path


class ChangeWording(NamedTuple):
    """Hold one field's change as text. The report lays its pieces out, and others use `lines`."""

    field: str
    old: str
    new: str
    percent: str  # empty unless the two are numbers in one currency
    parts: list[ShownPart]  # what differs inside a list, an object or a long text

    def lines(self) -> list[str]:
        """Return a line for each changed part, or else one line for the whole value."""
        if self.parts:
            return [str(part) for part in self.parts]
        percent = f" ({self.percent})" if self.percent else ""
        return [f"{self.field} {self.old} → {self.new}{percent}"]


def word_change(
    field: str,
    old: Any,
    new: Any,
    fields: Fields,
    currency: str | None = None,
    old_currency: str | None = None,
    *,
    separators: bool = False,
) -> ChangeWording:
    """Word the change of a field, which `fields` describes unless it has since been removed.

    `currency` is that of the new value, and of the old one unless `old_currency` is given. With
    `separators`, numbers get thousands separators.
    """
    is_one_currency = not (currency and old_currency) or currency == old_currency
    spec = fields.get(field)
    is_number = bool(spec and spec.datatype.is_numeric)
    percent = format_percent(old, new) if is_number and is_one_currency else ""
    parts = shown_parts(field, old, new, spec)
    if is_number and separators:
        old, new = with_thousands_separators(old), with_thousands_separators(new)
    if old_currency:
        texts = format_value(old, old_currency), format_value(new, currency)
    else:
        texts = format_pair(old, new, currency)
    return ChangeWording(field, *texts, percent, parts)


def shown_parts(
    field: str, old: Any, new: Any, shape: DeclaredShape | None = None, most: int = MOST_SHOWN
) -> list[ShownPart]:
    """Return the first parts of a change and a count of the rest, or nothing for a plain value."""
    parts = changed_parts(field, old, new, shape) or []
    shown = format_parts(parts[:most])
    if len(parts) > most:
        shown.append(ShownPart(f"and {format_count(len(parts) - most, 'more part')} of {field}"))
    return shown


def format_parts(parts: Sequence[Part]) -> list[ShownPart]:
    """Format changed parts for display, shortening long paths and values."""
    return [ShownPart(clip(part["path"], PATH_LENGTH), *_sides(part)) for part in parts]


def _sides(part: Part) -> tuple[str, str]:
    old, new = part["old"], part["new"]
    if isinstance(old, str) and isinstance(new, str) and len(old + new) > PASSAGE_LENGTH // 2:
        old, new = excerpts(old, new)
    return _format_part_value(old), _format_part_value(new)


def _format_part_value(value: Any) -> str:
    if isinstance(value, dict):
        value = "; ".join(
            f"{name}: {format_value(each)}" for name, each in value.items() if each is not None
        )
    if isinstance(value, str):
        return clip(value, PASSAGE_LENGTH)
    return "" if value is None else format_value(value)
