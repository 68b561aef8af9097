"""What a visit did, in a line or two."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from extraction_pipeline.cli.output import say

if TYPE_CHECKING:
    from extraction_pipeline.orchestration.runner import Materialized
    from extraction_pipeline.records import Repair
    from extraction_pipeline.visits import Outcome, Report


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def tell_run(label: str, run: Materialized) -> None:
    for report in run.reports:
        _tell_report(label, report)
    if run.error and not any(report.message == run.error for report in run.reports):
        say(f"{label}: failed. {run.error}")
    for warning in run.warnings:
        say(f"  {warning}")


def tell_preview(name: str, outcome: Outcome) -> None:
    if outcome.status == "failed":
        say(f"{name}: failed. {outcome.message}")
        return
    pages = counted(outcome.pages.get("all", 0), "page")
    say(f"{name}: {counted(len(outcome.records), 'record')} on {pages}; nothing was stored")
    _tell_doubts(outcome.status, outcome.message, outcome.unread, outcome.repairs)
    for rejection in outcome.rejections[:5]:
        say(f"  dropped {rejection.path or 'a record'} on {rejection.url}: {rejection.reason}")


def _tell_report(label: str, report: Report) -> None:
    if report.status == "failed":
        say(f"{label}: failed, and changed no data. {report.message}")
        return
    figures = {"added": report.added, "changed": report.changed, "removed": report.removed}
    changes = ", ".join(f"{count:,} {kind}" for kind, count in figures.items() if count)
    size = f"{counted(report.records, 'record')} from {counted(report.pages, 'page')}"
    say(f"{label}: {size}; {changes or 'no change'}")
    _tell_doubts(report.status, report.message, report.unread, report.repairs)
    if report.held_removals:
        say(f"  {counted(report.held_removals, 'missing record')} kept until a visit confirms it")
    if report.rejections:
        say(f"  {counted(report.rejections, 'rejection')}, such as {report.first_rejection}")


def _tell_doubts(
    status: str, message: str, unread: Mapping[str, str], repairs: Sequence[Repair]
) -> None:
    if status == "incomplete":
        say(f"  incomplete, so nothing is removed: {message}")
    elif message:
        say(f"  {message}")
    if repairs:
        say(f"  repaired the selectors of {', '.join(dict.fromkeys(r.field for r in repairs))}")
    for name, why in unread.items():
        say(f"  {name} not extracted: {why}")
