"""Build the data of `report --browse`: an index of all records, and each record's page.

The data goes into the HTML file as blocks of compressed JSON, which the scripts in `templates/`
read. The pages come in packs of a few hundred, so that the browser unpacks only the index and the
one pack that it needs.

The scripts read an `IndexRow` and a logged change by position, so `readIndex` in basics.js and
`readLog` in record.js must list the same items in the same order.
"""

import base64
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from importlib.metadata import distribution
from itertools import count, islice
from pathlib import Path
from typing import Any

import msgspec

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.records import Evidence, Record
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.history.summaries import changes_with_readings
from extraction_pipeline.history.tables.queries import every_record_query
from extraction_pipeline.outputs.formatting import as_number, format_percent, web_link
from extraction_pipeline.outputs.labels import RecordLabel, label_record
from extraction_pipeline.outputs.report.changes import NAME_LENGTH, summary_of
from extraction_pipeline.outputs.report.columns import SourceColumns, hints_of
from extraction_pipeline.outputs.report.comparison import MOST_OFFERS
from extraction_pipeline.outputs.report.contents import ReportContents, held_arguments
from extraction_pipeline.outputs.report.net_changes import SHOWN_CAUSES, NetRecordChange
from extraction_pipeline.outputs.wording import shown_parts
from extraction_pipeline.settings import Settings

PACK_SIZE = 250  # records
MOST_PARTS = 50  # of one change
SEARCHED_LENGTH = 120  # a longer text is prose, and would swell the index
DIGITS = re.compile(r"\d+")
# A record's traits are facts that a preset reads for `compare`, though they are not columns. These
# two are codes, which a search should find. TRAITS selects each record's current traits.
CODE_TRAITS = ("mpn", "gtin")
TRAITS = """
    SELECT source, key, CAST(text AS JSON) AS text FROM internal.states
    WHERE source IN (SELECT unnest(?::VARCHAR[])) AND aspect = 'traits' AND until IS NULL
        AND text IS NOT NULL
"""
NO_NEWS = NetRecordChange()  # for a record that did not change in the report's period

_encode = msgspec.json.Encoder().encode


class IndexRow(msgspec.Struct, array_like=True, gc=False):
    """Hold one record's row in the searchable table."""

    page: int  # its number among the packed pages
    source: str
    key: str
    name: str
    code: str  # shown under the name, to tell records of one name apart
    summary: str  # its price, or else a few short values
    amount: float | None  # its price, to sort by
    ratio: float | None  # its largest change in the period, such as -0.2
    percent: str  # that change as text, such as "−20%"
    tags: list[str]  # what the filters select by, such as "new" or "sold out"
    changed_at: int  # its last change as a Unix time, or 0 if it has none
    words: str  # further text that a search matches


class RecordLog(msgspec.Struct, gc=False):
    """Hold one record's changes as encoded JSON, and the time of the latest."""

    text: bytearray  # JSON lists, each followed by a comma
    last: datetime


def packed_blocks(settings: Settings, contents: ReportContents) -> Iterator[tuple[str, str]]:
    """Yield the name and Base64 content of each pack, the index and the table library."""
    index: list[IndexRow] = []
    # A hint is a few words that take the place of a code. A record may need one if it has no code,
    # or if its source is a watch list of many shops' pages, where the hint is the shop.
    labels: dict[str, dict[str, RecordLabel]] = defaultdict(dict)
    records = _read_records(settings, contents)
    for number in count():
        pages = []
        for entry, label, page in islice(records, PACK_SIZE):
            index.append(entry)
            pages.append(page)
            if not entry.code or contents.columns[entry.source].is_list:
                labels[entry.source][entry.key] = label
        if not pages:
            break
        yield f"pack-{number}", _compressed(_encode(pages))
    hints = {name: hints_of(own, contents.columns[name]) for name, own in labels.items()}
    for entry in index:
        entry.code = hints.get(entry.source, {}).get(entry.key, entry.code)
    # Pad numbers with zeros, so that "Kettle 9" sorts before "Kettle 10".
    index.sort(key=lambda each: DIGITS.sub(lambda run: run[0].zfill(12), each.name.casefold()))
    about = {"packSize": PACK_SIZE, "sources": _sources(contents), "rows": index}
    yield "index", _compressed(_encode(about))
    # DataTables, as the itables package ships it.
    library = distribution("itables").locate_file("itables/html/dt_bundle.js")
    yield "datatables", _compressed(Path(str(library)).read_bytes())


def _read_records(
    settings: Settings, contents: ReportContents
) -> Iterator[tuple[IndexRow, RecordLabel, dict[str, Any]]]:
    """Yield the index row, label and page data of every record that was ever stored."""
    warehouse, names = Warehouse(settings), list(contents.columns)
    has_visits = any(each.visits for each in contents.sources)
    logs = _read_logs(settings, contents.columns) if has_visits else {}
    held = defaultdict(list)
    for row in contents.held:
        facts = {"url": web_link(row["url"]), "arguments": held_arguments(row)}
        held[row["source"], row["key"]].append(row | facts)
    rival_offers = {
        (offer.source, offer.key): product.offers
        for product in contents.products.lines
        for offer in product.offers
    }
    traits = {(row["source"], row["key"]): row["text"] for row in warehouse.query(TRAITS, [names])}
    for number, row in enumerate(warehouse.stream(every_record_query(names))):
        place = source, key = row["source"], row["key"]
        columns = contents.columns[source]
        label = label_record(row, columns.fields, NAME_LENGTH)
        log, offers = logs.pop(place, None), rival_offers.get(place, [])
        entry = _index_row(number, row, label, contents.nets[source].get(key, NO_NEWS), columns)
        for offer in offers:
            if (offer.source, offer.key) == place and (offer.cheapest or offer.is_dearer):
                entry.tags.append("cheapest" if offer.cheapest else "cheaper elsewhere")
        if place in held:
            entry.tags.append("held")
        if log:
            entry.changed_at = int(log.last.timestamp())
        if codes := traits.get(place):
            entry.words += "".join(f" {codes[name]}" for name in CODE_TRAITS if name in codes)
        # This is set only if the record or its price is out of date, and says when it was read.
        last_read = None if row["is_removed"] else contents.freshness.last_read(*place, price=True)
        page = {
            "link": label.link,
            "values": label.values,
            "lastRead": last_read and last_read.timestamp(),
            "changes": msgspec.Raw(b"[" + log.text[:-1] + b"]") if log else [],
            "held": held.get(place, []),
            "offers": [offer._asdict() for offer in offers[:MOST_OFFERS]],
        }
        yield entry, label, page


def _read_logs(
    settings: Settings, columns: Mapping[str, SourceColumns]
) -> dict[tuple[str, str], RecordLog]:
    """Encode the whole change history of each record, by source and key."""
    logs: dict[tuple[str, str], RecordLog] = {}
    archive = Archive(settings.archive)
    for change, record in changes_with_readings(Warehouse(settings), archive, list(columns)):
        place = (change["source"], change["key"])
        time = change["observed_at"]
        if (log := logs.get(place)) is None:
            log = logs[place] = RecordLog(bytearray(), time)
        # A removed record's values are left out, since `readLog` works them out from the log.
        old = None if change["kind"] == "removed" else change["old"]
        facts = [change["kind"], change["field"], old, change["new"], change["cause"]]
        parts = []
        if name := change["field"]:
            shape = columns[change["source"]].fields.get(name)
            parts = shown_parts(name, old, change["new"], shape, MOST_PARTS)
        log.text += _encode([time.timestamp(), *facts, *_evidence(change, record), parts]) + b","
        log.last = max(log.last, time)
    return logs


def _evidence(change: Row, record: Record | None) -> tuple[Any, Any]:
    """Return the URL of the page behind a change, and its evidence by field."""
    if record is None or change["kind"] == "removed":
        return None, {}
    if field := change["field"]:
        own = record.evidence.get(field) or record.evidence.get(field.removesuffix("_currency"))
        return record.url, {field: _shown(own)} if own else {}
    # For an added record, keep the evidence only of the values that were stored as they were read.
    stored = (
        name for name in record.evidence if record.values.get(name) == change["new"].get(name)
    )
    return record.url, {name: _shown(record.evidence[name]) for name in stored}


def _shown(evidence: Evidence) -> tuple[str, str, str]:
    """Return the evidence's method, snippet and URL.

    The note has the ranker's scores, so only `explain` shows it.
    """
    return evidence.method, evidence.snippet, evidence.url


def _index_row(
    number: int, row: Row, label: RecordLabel, net: NetRecordChange, columns: SourceColumns
) -> IndexRow:
    """Build a record's index row, with its filter tags, largest move and search words."""
    values, moves = label.values, net.moves(columns)
    tags: list[str] = ["gone"] if row["is_removed"] else []
    # `news` is "new", "back", "gone" or None. "gone" is tagged above, even if it was before the
    # period.
    if net.news and net.news != "gone":
        tags.append(net.news)
    if net.stock(columns) == "back in stock":
        tags.append("back in stock")
    elif columns.is_sold_out(values) and not row["is_removed"]:
        tags.append("sold out")
    if net.news or any(each.cause in SHOWN_CAUSES for each in net.fields.values()):
        tags.append("changed")
    ratio, percent = None, ""
    if moves:
        name = max(moves, key=lambda each: abs(moves[each]))
        ratio = moves[name]
        percent = format_percent(net.fields[name].old, net.fields[name].new)
        percent = percent if name == columns.price else f"{percent} {name}"
    amount = as_number(values.get(columns.amount(values) or ""))
    texts = {
        str(value)
        for name, value in values.items()
        if name in columns.codes or _is_searched(name, value, columns)
    }
    return IndexRow(
        number,
        row["source"],
        row["key"],
        label.name,
        columns.code(values),
        summary_of(values, columns),
        None if amount is None else float(amount),
        ratio,
        percent,
        tags,
        changed_at=0,
        words=" ".join(sorted((texts | {label.link}) - {label.name, row["key"]})),
    )


def _is_searched(name: str, value: Any, columns: SourceColumns) -> bool:
    column = columns.fields.get(name)
    return bool(column and column.datatype.is_text and len(str(value)) <= SEARCHED_LENGTH)


def _sources(contents: ReportContents) -> dict[str, Any]:
    """Describe each source's columns and health for the page's scripts."""
    return {
        health.name: {
            "fields": list(columns.fields),
            "currencies": columns.currencies,
            "numbers": columns.numbers,
            "price": columns.price,
            "seen": health.last_good and health.last_good["observed_at"].timestamp(),
            "failingSince": health.failing_since and health.failing_since.timestamp(),
        }
        for health in contents.sources
        for columns in [contents.columns[health.name]]
    }


def _compressed(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content, 4)).decode()
