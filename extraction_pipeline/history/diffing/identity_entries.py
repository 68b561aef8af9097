"""Recognize a feed's entries where their ids do not: a feed without guids has only links."""

import re
from collections.abc import Hashable

from extraction_pipeline.common.records_records import Record
from extraction_pipeline.history.layout import TableLayout

_SITE_SPELLING = re.compile(r"https?://(?:www\.)?", re.IGNORECASE)


def is_another_entry(layout: TableLayout, old: Record, new: Record) -> bool:
    """Return True if a link that names an entry now has another title and another date."""
    link = _link_of(layout, old)
    if not (link and old.key.lower().startswith(link.lower())):
        return False
    pairs = [(old.values.get(name), new.values.get(name)) for name in _identifying_columns(layout)]
    return len(pairs) == 2 and all(before and now and before != now for before, now in pairs)


def entry_identifiers(layout: TableLayout, record: Record) -> list[Hashable]:
    """Return what identifies an entry even if its site changes scheme or reuses its link."""
    key = _SITE_SPELLING.sub("", record.key).lower()
    link = _SITE_SPELLING.sub("", _link_of(layout, record)).lower()
    if not (link and key.startswith(link)):  # it has a guid
        return [key]
    values = ((name, record.values.get(name)) for name in _identifying_columns(layout))
    return [(link, name, value) for name, value in values if value] or [key]


def _link_of(layout: TableLayout, record: Record) -> str:
    return str(record.values.get("url") or record.values.get(layout.link_column or "") or "")


def _identifying_columns(layout: TableLayout) -> list[str]:
    return [name for name in (layout.name_column, "published") if name and name in layout.declared]
