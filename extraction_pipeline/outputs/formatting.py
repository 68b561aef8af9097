"""Format records, values and changes for people to read, in an alert or in the report."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from decimal import Decimal, InvalidOperation
from os.path import commonprefix
from typing import Any, NamedTuple

from extraction_pipeline.common.diffs import DeclaredShape, Part, changed_parts, excerpts
from extraction_pipeline.common.records import Values
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.layout import Column
from extraction_pipeline.sources import Field, Source, currency_column

# Format records and values for people to read, in a digest or in the report.
# --------------------------------------------------------------------------------------------------

NAME_LENGTH, VALUE_LENGTH, FACT_LENGTH, LINK_LENGTH = 100, 120, 40, 2000
# Control characters, whitespace, and the marks that reverse the direction of text.
UNSHOWN = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
WEB_ADDRESS = re.compile(r"https?://[^\s/@\\]+(?:/\S*)?", re.IGNORECASE)
# Field names for a record's own address: "url" or "product_link", but not "image_url".
OWN_LINK = re.compile(
    r"((product|item|job|article|post|details?|page)[ _-]?)?(url|link|href|permalink)", re.I
)
KNOWN_AT = """
    SELECT key, CAST(arg_max(text, since) FILTER (aspect = 'record') AS JSON) AS record,
        arg_max(text, since) FILTER (aspect = 'page') AS page
    FROM internal.states
    WHERE source = ? AND since <= ? AND text IS NOT NULL AND key IN (SELECT unnest(?::VARCHAR[]))
    GROUP BY key
"""

Fields = Mapping[str, Field | Column]


class RecordLabel(NamedTuple):
    """Hold a record's display name, its link and its values."""

    name: str
    link: str  # http(s), or empty
    values: Values

    def currency(self, field: str) -> str | None:
        """Return the currency of a money field, if the record has one."""
        return self.values.get(currency_column(field))


def label_records(
    warehouse: Warehouse,
    records: Iterable[tuple[str, str]],
    fields: Mapping[str, Fields],
    length: int = NAME_LENGTH,
) -> dict[tuple[str, str], RecordLabel]:
    """Label each (source, key) by its last known values. `fields` has each source's fields."""
    wanted = set(records)
    if not wanted:
        return {}
    labels = {
        (row["source"], row["key"]): label_record(row, fields[row["source"]], length)
        for row in warehouse.last_known(wanted)
        if row["record"] is not None  # a new record that is held has no values yet
    }
    return {
        each: labels.get(each) or RecordLabel(clip_name(each[1], length), "", {}) for each in wanted
    }


def labels_at(
    warehouse: Warehouse, source: Source, keys: Sequence[str], position: str
) -> dict[str, RecordLabel]:
    """Label each key by its last known values at this position in the history."""
    rows = warehouse.query(KNOWN_AT, [source.name, position, list(keys)]) if keys else []
    labels = {row["key"]: label_record(row, source.table.fields) for row in rows if row["record"]}
    return {
        key: labels.get(key) or RecordLabel(clip_name(key, NAME_LENGTH), "", {}) for key in keys
    }


def label_record(row: Mapping[str, Any], fields: Fields, length: int = NAME_LENGTH) -> RecordLabel:
    """Label one record, given a row with its `key`, its `page` and its values as `record`."""
    values = row["record"]
    own = sorted(filter(OWN_LINK.fullmatch, values), key=len)
    addresses = [*(values[name] for name in own), *(v for v in values.values() if v == row["key"])]
    link = next(filter(None, map(web_link, [*addresses, row["page"]])), "")
    return RecordLabel(clip_name(_name(values, fields) or row["key"], length), link, values)


def _name(values: Values, fields: Fields) -> str:
    """Choose a record's name from its text fields, and append its variant."""
    texts = [name for name, spec in fields.items() if spec.datatype.is_text]
    titles = [name for name in texts if name.lower().endswith(("name", "title", "headline"))]
    candidates = map(values.get, ["name", "title", *titles, *texts])
    name = next((text for text in candidates if text and isinstance(text, str)), "")
    variant = values.get("variant")
    has_variant = name and isinstance(variant, str) and variant != name
    return f"{name} ({variant})" if has_variant else name


def web_link(address: object) -> str:
    """Return the address if it is a web URL with no unexpanded secret, or else an empty string."""
    if isinstance(address, str) and len(address) <= LINK_LENGTH and "${" not in address:
        return address if WEB_ADDRESS.fullmatch(address) else ""
    return ""


def clip(text: str, length: int) -> str:
    """Shorten text to one line of at most this length, without control characters."""
    line = UNSHOWN.sub(" ", text[: 10 * length]).strip()
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"


def clip_name(name: str, length: int) -> str:
    """Shorten a name in the middle, as long names mostly differ at the end, in size or colour."""
    line = UNSHOWN.sub(" ", name).strip()
    tail = length // 3
    return line if len(line) <= length else clip(line, length - tail) + line[-tail:]


def format_value(value: Any, currency: str | None = None) -> str:
    """Format a value as one short line, followed by its currency if one is given."""
    text = clip(_as_text(value), VALUE_LENGTH)
    return f"{text} {clip(str(currency), 10)}" if currency and value is not None else text


def format_pair(old: Any, new: Any, currency: str | None = None) -> tuple[str, str]:
    """Format an old and a new value.

    Long values are shown from near their first difference, or both could be cut to the same text.
    """
    texts = _as_text(old), _as_text(new)
    shared = len(commonprefix(texts))  # noqa: RUF071
    if shared > VALUE_LENGTH // 2 and max(map(len, texts)) > VALUE_LENGTH:
        near = shared - VALUE_LENGTH // 4
        start = max(near, texts[0].find(" ", near, shared) + 1)
        old, new = ("…" + text[start:] for text in texts)
    return format_value(old, currency), format_value(new, currency)


def summarize_record(values: Values, fields: Fields) -> str:
    """Summarize a record by its price, or else by a few short values other than its name."""
    prices = [name for name, spec in fields.items() if spec.datatype.is_money]
    if price := next((name for name in ("price", *prices) if values.get(name) is not None), None):
        return format_value(values[price], values.get(currency_column(price)))
    name = _name(values, fields)
    facts = []
    for field, spec in fields.items():
        value = values.get(field)
        if spec.datatype.is_address or value in (None, [], name):
            continue
        fact = format_value(value) if spec.datatype.is_text else f"{field} {format_value(value)}"
        facts.append(clip(fact, FACT_LENGTH))
    return " · ".join(facts[:2])


def _as_text(value: Any) -> str:
    if value is None:
        return "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(_as_text, value)) or "none"
    if isinstance(value, dict):
        return "; ".join(f"{name}: {_as_text(part)}" for name, part in value.items())
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def as_number(value: Any) -> Decimal | None:
    """Return the value as a Decimal, or None unless it is a finite number of ordinary size."""
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        return None
    return number if number.is_finite() and abs(number.adjusted()) < 100 else None


def as_percent(old: Any, new: Any) -> Decimal | None:
    """Return the signed change in percent, to one decimal place, or None if there is no ratio."""
    before, after = as_number(old), as_number(new)
    return (
        Decimal(f"{100 * (after - before) / abs(before):.1f}")
        if before and after is not None
        else None
    )


def format_percent(old: Any, new: Any) -> str:
    """Format the change as a percentage such as "−20%", or "" if it is zero or has no ratio."""
    before, after = as_number(old), as_number(new)
    if not before or after is None or before == after:
        return ""
    size = abs((after - before) / before) * 100
    digits = f"{size:,.0f}" if size >= 100 else f"{size:.1f}".removesuffix(".0")
    return f"{'+' if after > before else '−'}{'0.0' if digits == '0' else digits}%"


def format_time(moment: datetime) -> str:
    """Format a UTC time, as in "3 May 2025, 14:05 UTC"."""
    return f"{moment.day} {moment:%b %Y, %H:%M} UTC"


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, as in "1 visit" or "2 visits"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


# Word the parts of a changed list, object or long text, for alerts, the report and `changes`.
# --------------------------------------------------------------------------------------------------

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
    return _format_part_value(old), _format_part_value(new)


def _format_part_value(value: Any) -> str:
    if isinstance(value, dict):
        value = "; ".join(
            f"{name}: {format_value(each)}" for name, each in value.items() if each is not None
        )
    if isinstance(value, str):
        return clip(value, PASSAGE_LENGTH)
    return "" if value is None else format_value(value)
