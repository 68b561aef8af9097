"""Word the parts of a changed list, object or long text, for alerts, the report and `changes`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from extraction_pipeline.common.diffs import DeclaredShape, Part, changed_parts, excerpts
from extraction_pipeline.outputs.formatting import clip, format_count, format_value

MOST_SHOWN = 5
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
    return _side(old), _side(new)


def _side(value: Any) -> str:
    if isinstance(value, dict):
        value = "; ".join(
            f"{name}: {format_value(each)}" for name, each in value.items() if each is not None
        )
    if isinstance(value, str):
        return clip(value, PASSAGE_LENGTH)
    return "" if value is None else format_value(value)
