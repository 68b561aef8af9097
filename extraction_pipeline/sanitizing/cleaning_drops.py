"""Record which values were dropped, and why."""

import reprlib
from dataclasses import dataclass, field

from extraction_pipeline.common.records_records import Rejection
from extraction_pipeline.common.values import clean_text

MAX_SHOWN = 200

_brief = reprlib.Repr()
_brief.maxdict = _brief.maxlist = 12
_brief.maxlevel = 3
_brief.maxstring = _brief.maxother = 80


@dataclass
class Drops:
    """Collect rejections, each marked with the current `url`."""

    url: str = ""
    rejections: list[Rejection] = field(default_factory=list)

    def add(self, path: str, value: object, reason: str) -> None:
        """Record that the value at this path was dropped."""
        self.rejections.append(Rejection(self.url, path, shown(value), clean_text(reason)))


def shown(value: object) -> str:
    """Format any value as short, clean text for a message."""
    try:
        text = _brief.repr(value) if isinstance(value, dict | list) else str(value)
    except ValueError:  # an integer with more digits than Python will print
        text = "a huge number"
    return clean_text(text[:MAX_SHOWN])


def child_path(path: str, step: str | int) -> str:
    """Extend a path by a field name or a list index, as in `offers[0].price`."""
    if isinstance(step, int):
        return f"{path}[{step}]"
    return f"{path}.{step}" if path else step
