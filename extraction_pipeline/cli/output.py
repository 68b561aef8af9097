"""Print rows to stdout and all else to stderr, with control characters from pages disarmed."""

from __future__ import annotations

import csv
import logging
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain, groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any, TextIO

import msgspec

from extraction_pipeline.common import locking
from extraction_pipeline.errors import fields_by_cause
from extraction_pipeline.history.database import publishing

if TYPE_CHECKING:
    from extraction_pipeline.common.records import LlmCall
    from extraction_pipeline.orchestration.runner import RunOutcome
    from extraction_pipeline.visits import VisitOutcome, VisitSummary

# Write rows and messages so that a page's text cannot act as an escape sequence or a formula.
# --------------------------------------------------------------------------------------------------

Row = dict[str, Any]

# Escape sequences and direction overrides would let a page draw on the terminal.
CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# Of those, CSV keeps tabs and line ends, and the marks that right-to-left text needs.
ESCAPES = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
RAW_CSV = "raw csv"
LONGEST_TEXT = 300  # characters of a value in a table
CUT_COLUMNS = ("record", "old", "new", "value")
CLEAR_LINE = "\r\x1b[K"
# The start of a cell that a spreadsheet may run, such as "=SUM(" or "@cmd".
FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
NUMBER = re.compile(r"-?\d+(\.\d+)?(e[+-]?\d+)?")
# An ISO time in UTC, such as "2026-01-31T09:00:00.5Z". Tables show it to the second.
SECONDS = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)(\.\d+)?(Z|\+00:00)")


def say(message: str = "") -> None:
    """Print a message to stderr, without control characters."""
    # On a terminal, another process may have left its progress on this line.
    sys.stderr.write(CLEAR_LINE * sys.stderr.isatty() + CONTROLS.sub(" ", message) + "\n")
    sys.stderr.flush()


def print_wait_messages() -> None:
    """Print the log messages about locks and publishing to stderr."""

    class Saying(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            say(record.getMessage())

    for log in (locking.log, publishing.log):
        log.handlers, log.propagate = [Saying()], False


def by_source(rows: Iterable[Row]) -> Iterator[Iterator[Row]]:
    """Group consecutive rows by their source."""
    return (group for _, group in groupby(rows, itemgetter("source")))


def write_rows(groups: Iterable[Iterable[Row]], style: str, out: TextIO | None = None) -> None:
    """Write rows as a table, JSON Lines or CSV. The rows of one group share their columns."""
    out = out or sys.stdout
    if style == "jsonl":
        encode = msgspec.json.Encoder().encode
        lines = (encode(row).decode() for row in chain.from_iterable(groups))
        out.writelines(_with_controls_escaped(line) + "\n" for line in lines)
    elif style in ("csv", RAW_CSV):
        cell = _text if style == RAW_CSV and not out.isatty() else _for_spreadsheets
        _write_csv(map(_flattened, chain.from_iterable(groups)), out, cell)
    else:
        from extraction_pipeline.cli.tables import write_table  # Rich is slow to import

        written = False
        for group in groups:
            rows = (_for_display(_flattened(_abridged(row))) for row in group)
            if first := next(rows, None):
                out.write("\n" * written)
                write_table(chain([first], rows), out)
                written = True
        if not written and sys.stderr.isatty():
            say("No rows.")
    out.flush()


@contextmanager
def progress_line(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a callback that shows a page count, or logs it every half minute off a terminal."""
    is_terminal = sys.stderr.isatty()
    pause = 0.1 if is_terminal else 30
    shown_at = time.monotonic()

    def draw(text: str) -> None:
        sys.stderr.write(CLEAR_LINE + text if is_terminal else f"{text}\n")
        sys.stderr.flush()

    def show(done: int, total: int) -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at >= pause or (is_terminal and done == total):
            shown_at = time.monotonic()
            draw(f"{label}: fetched {done:,} of {total:,} pages" + ", reading" * (done == total))

    if is_terminal:
        draw(f"{label}: starting")
    try:
        yield show
    finally:
        if is_terminal:
            draw("")


def _flattened(row: Row) -> Row:
    if "record" not in row:
        return row
    record: Row = row["record"]
    own = {"source": row["source"], "page_url": row["url"]}
    cells = {f"{name}_" if name in record else name: value for name, value in own.items()} | record
    if "record_key" in row:
        cells["record_key_" if "record_key" in record else "record_key"] = row["record_key"]
    return cells


def _with_controls_escaped(line: str) -> str:
    """Spell out the control characters that JSON allows as they are. The value stays the same."""
    return line if line.isascii() else CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", line)


def _write_csv(rows: Iterable[Row], out: TextIO, cell: Callable[[Any], str]) -> None:
    columns: dict[str, None] = {}
    # The header needs every source's columns, so the rows wait on disk until all are seen.
    with tempfile.TemporaryFile() as waiting:
        for row in rows:
            columns |= dict.fromkeys(row)
            cells = {name: cell(value) for name, value in row.items()}
            waiting.write(msgspec.json.encode(cells) + b"\n")
        waiting.seek(0)
        writer = csv.DictWriter(out, columns, lineterminator="\n")
        if columns:
            writer.writerow({name: cell(name) for name in columns})
        writer.writerows(map(msgspec.json.decode, waiting))


def _for_spreadsheets(value: Any) -> str:
    """Return a CSV cell that a spreadsheet will not run as a formula."""
    text = ESCAPES.sub(" ", _text(value))
    return f"'{text}" if FORMULA.match(text) and not NUMBER.fullmatch(text) else text


def _abridged(row: Row) -> Row:
    """Cut the long texts of a record or a change, as a whole document would flood the table."""
    return {name: _cut(each) if name in CUT_COLUMNS else each for name, each in row.items()}


def _cut(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _cut(each) for name, each in value.items()}
    is_long = isinstance(value, str) and len(value) > LONGEST_TEXT
    return f"{value[:LONGEST_TEXT]}… ({len(value):,} characters)" if is_long else value


def _for_display(row: Row) -> dict[str, str]:
    return {name: _legible(value) for name, value in row.items()}


def _legible(value: Any) -> str:
    if isinstance(value, str):
        return _legible_text(value)
    if isinstance(value, dict):
        return ", ".join(f"{k}: {_legible(v)}" for k, v in value.items() if v is not None)
    if isinstance(value, list):
        return "; ".join(map(_legible, value))
    return _legible_text(_text(value))


@lru_cache(maxsize=1024)  # most cells of a long log repeat a name or a time
def _legible_text(text: str) -> str:
    if moment := SECONDS.fullmatch(text):
        return f"{moment[1]} {moment[2]}"
    return " ".join(CONTROLS.sub(" ", text).split())


def _text(value: Any) -> str:
    plain = value if isinstance(value, str) else msgspec.to_builtins(value)
    if plain is None:
        return ""
    return plain if isinstance(plain, str) else msgspec.json.encode(plain).decode()


# Fit the rows of the change log to an output format.
# --------------------------------------------------------------------------------------------------


def in_style(rows: Iterable[Row], style: str) -> Iterator[Row]:
    """Keep `parts` in JSON Lines, give each part a row in a table, and leave it out elsewhere.

    A change's `parts` are the differences inside a changed list, object or long text. Each has a
    path, an old value and a new value.
    """
    for row in rows:
        parts = None if style == "jsonl" else row.pop("parts")
        if not (parts and style == "table"):
            yield row
            continue
        from extraction_pipeline.outputs.formatting import format_parts

        for path, old, new in format_parts(parts):
            yield row | {"field": path, "old": old, "new": new}


# What a visit did, in a line or two.
# --------------------------------------------------------------------------------------------------

SHOWN_REJECTIONS = 5
SHOWN_LENGTH = 80


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, in the plural where needed: "2 pages"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def held_note(count: int, first: Row) -> str:
    """Describe held changes by the first of them, and say how to settle them."""
    old, new = (str(first[side])[:SHOWN_LENGTH] for side in ("old", "new"))
    change = f"from {old} to {new}" if first["old"] is not None else f"as {new}"
    shown = f" ({first['url']} shows {first['snippet']!r})" if first["snippet"] else ""
    source = first["source"]
    return (
        f"{counted(count, 'change')} held{', such as' if count > 1 else ':'} {first['field']} of "
        f"{first['key']} {change}, because {first['why']}{shown}. "
        f"See `held show {source}`, then `held accept {source}` or `held drop {source}`."
    )


def print_run_summary(label: str, run: RunOutcome) -> None:
    """Print the summary of a run's visits, with its error and warnings."""
    lines = [line for report in run.reports for line in _report_lines(label, report)]
    if run.error and not any(report.message == run.error for report in run.reports):
        lines.append(f"{label}: failed. {run.error}")
    # At once, so that the lines of two processes do not mix.
    say("\n".join([*lines, *run.warnings]))


def print_preview_summary(name: str, outcome: VisitOutcome) -> None:
    """Print the summary of a preview, with its cost, warnings and first rejections."""
    if outcome.status == "failed":
        say(f"{name}: failed. {outcome.message}")
        return
    pages = counted(outcome.pages.get("all", 0), "page")
    say(f"{name}: {counted(len(outcome.records), 'record')} on {pages}; nothing was stored")
    if paid := [call for call in outcome.llm_calls if call.input_tokens]:
        say(f"  a visit of {pages} costs {_cost(paid)}; later visits pay only for what changed")
    for line in _warning_lines(outcome):
        say(line)
    for rejection in outcome.rejections[:SHOWN_REJECTIONS]:
        say(f"  dropped {rejection.path or 'a record'} on {rejection.url}: {rejection.reason}")


def _cost(calls: list[LlmCall]) -> str:
    tokens = sum(call.input_tokens + call.output_tokens for call in calls)
    costs = [call.cost for call in calls if call.cost is not None]
    dollars = f"about {sum(costs):,.4f} USD" if costs else "at a price that is not known"
    return f"{counted(len(calls), 'call')} to {calls[0].model}: {tokens:,} tokens, {dollars}"


def _report_lines(label: str, report: VisitSummary) -> Iterator[str]:
    if report.status == "failed":
        yield f"{label}: failed, and changed no data. {report.message}"
        return
    figures = {"added": report.added, "changed": report.changed, "removed": report.removed}
    changes = ", ".join(f"{count:,} {kind}" for kind, count in figures.items() if count)
    size = f"{counted(report.records, 'record')} from {counted(report.pages, 'page')}"
    yield f"{label}: {size}; {changes or 'no change'}"
    yield from _warning_lines(report)
    if report.held_removals:
        yield f"  {counted(report.held_removals, 'missing record')} kept until a visit confirms it"
    if report.held_changes:
        yield f"  {held_note(report.held_changes, report.held[0])}"
    if report.rejections:
        yield f"  {counted(report.rejections, 'rejection')}, such as {report.first_rejection}"


def _warning_lines(visit: VisitOutcome | VisitSummary) -> Iterator[str]:
    if visit.status == "incomplete":
        yield f"  incomplete, so nothing is removed: {visit.message}"
    elif visit.message:
        yield f"  {visit.message}"
    if repaired := dict.fromkeys(repair.field for repair in visit.repairs):
        yield f"  repaired the selectors of {', '.join(repaired)}"
    for why, names in fields_by_cause(visit.unread).items():
        yield f"  {', '.join(names)} not extracted: {why}"
