"""Write the change log as an Atom feed (RFC 4287), for `export changes --format atom`."""

import re
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import IO, Any

import msgspec
from lxml import etree
from lxml.builder import ElementMaker

from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.outputs.alerts.matching import FOLLOWS_PRICE
from extraction_pipeline.outputs.labels import (
    Fields,
    RecordLabel,
    label_records,
    read_layouts,
    summarize_record,
)
from extraction_pipeline.outputs.wording import word_change
from extraction_pipeline.sources import currency_column

ATOM = "http://www.w3.org/2005/Atom"
DEFAULT_LIMIT = 1000
# The ids of entries derive from this. If it changed, feed readers would show every entry as new.
ID_NAMESPACE = uuid.UUID("6f1d3c0e-5b7a-4c52-9d14-8a2e7b90c3f6")
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Each change with its record as it was then, so that a price is shown in its currency of that time.
# `internal.states` has each version of a record's values, from the visit at the position `since` up
# to that at `until`. FOLLOWS_PRICE is true for a currency that only came or went with its price.
CHANGES = f"""
    WITH chosen AS (
        FROM changes
        WHERE source IN (SELECT unnest(?::VARCHAR[])) AND observed_at >= ?
            AND NOT coalesce({FOLLOWS_PRICE}, false)
        ORDER BY observed_at DESC, source, key, field LIMIT ?
    )
    SELECT chosen.*, CAST(text AS JSON) AS record,
        (
            SELECT any_value(other.old ->> '$') FROM changes AS other
            WHERE (other.source, other.visit, other.key) = (chosen.source, chosen.visit, chosen.key)
                AND other.field = chosen.field || '_currency' AND other.old <> other.new
        ) AS old_currency
    FROM chosen JOIN internal.snapshots USING (source, visit)
    LEFT JOIN internal.states AS state
        ON state.source = chosen.source AND state.key = chosen.key AND aspect = 'record'
        AND since <= position AND (until IS NULL OR until > position)
    ORDER BY chosen.observed_at DESC, chosen.source, chosen.key, field
"""

_element = ElementMaker(namespace=ATOM, nsmap={None: ATOM})


def write_atom(
    warehouse: Warehouse,
    sources: Sequence[str],
    title: str,
    since: datetime | None,
    file: IO[bytes],
) -> list[str]:
    """Write the sources' changes as an Atom feed, and return notes for the user.

    Without `since`, only the newest `DEFAULT_LIMIT` changes are written.
    """
    limit = None if since else DEFAULT_LIMIT
    # Ask for one row more than the limit, to learn whether any are left out.
    rows = warehouse.query(CHANGES, [list(sources), since or datetime.min, limit and limit + 1])
    is_cut = bool(limit and len(rows) > limit)
    rows = rows[:limit]
    fields = {name: layout.columns for name, layout in read_layouts(warehouse, sources).items()}
    labels = label_records(warehouse, [(row["source"], row["key"]) for row in rows], fields)
    feed = _element.feed(
        _element.id(_identifier(title)),
        _element.title(title),
        _element.updated(_atom_time(rows[0]["observed_at"] if rows else datetime.now(UTC))),
        _element.author(_element.name("extraction-pipeline")),
    )
    for row in rows:
        feed.append(_entry(row, labels[row["source"], row["key"]], fields[row["source"]]))
    file.write(etree.tostring(feed, xml_declaration=True, encoding="utf-8", pretty_print=True))
    return (
        [f"The Atom feed has the newest {limit:,} changes. Give --since for more."]
        if is_cut
        else []
    )


def _entry(row: Row, label: RecordLabel, fields: Fields) -> Any:
    title = f"{label.name}: {_describe_change(row, fields)}"
    remark = "" if row["cause"] == "site" else f" Cause: {row['cause']}, not the site."
    entry = _element.entry(
        # The id omits the change feed's `sequence`, which a backfill or a rebuild can alter.
        _element.id(
            _identifier(*(row[name] for name in ("visit", "key", "kind", "field", "source")))
        ),
        _element.title(NOT_XML.sub("", title), type="text"),
        _element.updated(_atom_time(row["observed_at"])),
        _element.category(term=row["source"]),
        _element.category(term=row["kind"]),
        _element.content(NOT_XML.sub("", f"{row['source']}: {title}.{remark}"), type="text"),
    )
    if label.link:
        entry.append(_element.link(href=NOT_XML.sub("", label.link)))
    return entry


def _describe_change(row: Row, fields: Fields) -> str:
    """Describe a change in a few words, for the title of its entry."""
    if row["kind"] != "changed":
        word = "new" if row["kind"] == "added" else "removed"
        return ", ".join(filter(None, [word, summarize_record(row["new"] or row["old"], fields)]))
    field = row["field"]
    currency = (row["record"] or {}).get(currency_column(field))
    change = word_change(field, row["old"], row["new"], fields, currency, row["old_currency"])
    return "; ".join(change.lines())


def _identifier(*parts: object) -> str:
    return uuid.uuid5(ID_NAMESPACE, msgspec.json.encode(parts).decode()).urn


def _atom_time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"
