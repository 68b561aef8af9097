"""Print a command's messages, its progress and the summary of each visit.

All of these go to stderr, so that stdout has only the rows that `rows.py` prints. A summary looks
like "kettles: 6 records from 1 page; 1 added, 2 changed", with a line below it for each warning.
"""

from __future__ import annotations

import logging
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from extraction_pipeline.common import locking
from extraction_pipeline.history.database import publishing
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.outputs.formatting import fields_by_cause, format_count, format_pair

if TYPE_CHECKING:
    from extraction_pipeline.common.records import LlmCall
    from extraction_pipeline.orchestration.runner import RunOutcome
    from extraction_pipeline.visits import VisitOutcome, VisitSummary


# Escape sequences and direction overrides would let a page draw on the terminal.
CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
CLEAR_LINE = "\r\x1b[K"

SHOWN_REJECTIONS = 5


def say(message: str = "") -> None:
    """Print a message to stderr, without control characters."""
    # On a terminal, another process may have left its progress on this line.
    sys.stderr.write(CLEAR_LINE * sys.stderr.isatty() + CONTROLS.sub(" ", message) + "\n")
    sys.stderr.flush()


def print_wait_messages() -> None:
    """Print the log messages about locks and publishing to stderr."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            say(record.getMessage())

    for log in (locking.log, publishing.log):
        log.handlers, log.propagate = [Handler()], False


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


def held_note(count: int, first: Row) -> str:
    """Describe held changes by the first of them, and say how to settle them."""
    old, new = format_pair(first["old"], first["new"])
    change = f"from {old} to {new}" if first["old"] is not None else f"as {new}"
    shown = f" ({first['url']} shows {first['snippet']!r})" if first["snippet"] else ""
    source = first["source"]
    return (
        f"{format_count(count, 'change')} held{', such as' if count > 1 else ':'} "
        f"{first['field']} of {first['key']} {change}, because {first['why']}{shown}. "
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
    pages = format_count(outcome.pages.get("all", 0), "page")
    say(f"{name}: {format_count(len(outcome.records), 'record')} on {pages}; nothing was stored")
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
    return f"{format_count(len(calls), 'call')} to {calls[0].model}: {tokens:,} tokens, {dollars}"


def _report_lines(label: str, report: VisitSummary) -> Iterator[str]:
    if report.status == "failed":
        yield f"{label}: failed, and changed no data. {report.message}"
        return
    figures = {"added": report.added, "changed": report.changed, "removed": report.removed}
    changes = ", ".join(f"{count:,} {kind}" for kind, count in figures.items() if count)
    size = f"{format_count(report.records, 'record')} from {format_count(report.pages, 'page')}"
    yield f"{label}: {size}; {changes or 'no change'}"
    yield from _warning_lines(report)
    if report.held_removals:
        missing = format_count(report.held_removals, "missing record")
        yield f"  {missing} kept until a visit confirms it"
    if report.held_changes:
        yield f"  {held_note(report.held_changes, report.held[0])}"
    if report.rejections:
        yield f"  {format_count(report.rejections, 'rejection')}, such as {report.first_rejection}"


def _warning_lines(visit: VisitOutcome | VisitSummary) -> Iterator[str]:
    if visit.status == "incomplete":
        yield f"  incomplete, so nothing is removed: {visit.message}"
    elif visit.message:
        yield f"  {visit.message}"
    if repaired := dict.fromkeys(repair.field for repair in visit.repairs):
        yield f"  repaired the selectors of {', '.join(repaired)}"
    for why, names in fields_by_cause(visit.unread).items():
        yield f"  {', '.join(names)} not extracted: {why}"
