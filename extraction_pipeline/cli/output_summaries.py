"""What a visit did, in a line or two."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from extraction_pipeline.cli.output import Row, say
from extraction_pipeline.errors import fields_by_cause

if TYPE_CHECKING:
    from extraction_pipeline.common.records_records import LlmCall
    from extraction_pipeline.orchestration.runner import RunOutcome
    from extraction_pipeline.visits import VisitOutcome, VisitSummary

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
    for line in _doubts(outcome):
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
    yield from _doubts(report)
    if report.held_removals:
        yield f"  {counted(report.held_removals, 'missing record')} kept until a visit confirms it"
    if report.held_changes:
        yield f"  {held_note(report.held_changes, report.held[0])}"
    if report.rejections:
        yield f"  {counted(report.rejections, 'rejection')}, such as {report.first_rejection}"


def _doubts(visit: VisitOutcome | VisitSummary) -> Iterator[str]:
    if visit.status == "incomplete":
        yield f"  incomplete, so nothing is removed: {visit.message}"
    elif visit.message:
        yield f"  {visit.message}"
    if repaired := dict.fromkeys(repair.field for repair in visit.repairs):
        yield f"  repaired the selectors of {', '.join(repaired)}"
    for why, names in fields_by_cause(visit.unread).items():
        yield f"  {', '.join(names)} not extracted: {why}"
