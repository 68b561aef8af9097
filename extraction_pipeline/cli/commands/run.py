"""Define the commands that visit sources, replay their archive, or serve the UI or a cluster."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from extraction_pipeline.cli.batches import materialize
from extraction_pipeline.cli.options import (
    TimeParameter,
    port_option,
    row_format,
    source_name,
    source_names,
)
from extraction_pipeline.cli.output import print_preview_summary, progress_line, say
from extraction_pipeline.cli.rows import write_rows
from extraction_pipeline.errors import UsageError, describe_error
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.outputs.formatting import format_count
from extraction_pipeline.settings import Settings

if TYPE_CHECKING:
    from extraction_pipeline.sources import Source
    from extraction_pipeline.visits import Mode, VisitOutcome


LONGEST_BACKFILL = timedelta(days=36_600)  # about 100 years


@click.command()
@source_names
@row_format
@click.pass_obj
def preview(settings: Settings, names: Sequence[str], style: str) -> None:
    """Fetch and extract now, and store nothing."""
    sources, all_loaded = _usable_sources(settings, names)
    _exit(_show_previews(settings, sources, style) and all_loaded)


@click.command()
@source_names
@click.pass_obj
def run(settings: Settings, names: Sequence[str]) -> None:
    """Visit sources and store what changed.

    It needs no running Dagster server.
    """
    sources, all_loaded = _usable_sources(settings, names)
    today = datetime.now(UTC).date()
    succeeded = materialize(settings, {source.name: [(today, "visit")] for source in sources})
    _exit(succeeded and all_loaded)


@click.command()
@source_names
@click.option(
    "--from", "first", type=TimeParameter(), metavar="DATE", required=True, help="The first day."
)
@click.option(
    "--to", "last", type=TimeParameter(), metavar="DATE", required=True, help="The last day."
)
@click.pass_obj
def backfill(settings: Settings, names: Sequence[str], first: datetime, last: datetime) -> None:
    """Read past days again, with the source files as they are now.

    It reads each day's archived pages, or fetches the addresses that contain {date}. If the range
    includes today, and today has had no visit, the site is visited.

    \b
      extraction-pipeline backfill kettles --from 2026-01-01 --to yesterday
    """
    from extraction_pipeline.common.archive import Archive
    from extraction_pipeline.visits import archived_days

    today = datetime.now(UTC).date()
    span = last.date() - first.date()
    if not timedelta() <= span <= LONGEST_BACKFILL or last.date() > today:
        raise UsageError(f"Give --from up to 100 years before --to, and --to up to {today} (UTC).")
    days = [first.date() + timedelta(days=offset) for offset in range(span.days + 1)]
    sources, all_loaded = _usable_sources(settings, names)
    plan: dict[str, list[tuple[date, Mode]]] = {}
    for source in sources:
        archived = set(archived_days(Archive(settings.archive), source.name))
        # A day can be read if it is archived, if it is today, or if an address has {date} in it.
        readable = [day for day in days if day in archived or day == today or source.dated_urls]
        if skipped := len(days) - len(readable):
            say(f"{source.name}: skipped {format_count(skipped, 'day')} with no archived visit")
        plan[source.name] = [
            (day, "visit" if day == today and day not in archived else "replay") for day in readable
        ]
    _exit(materialize(settings, plan) and all_loaded)


@click.command("import")
@source_name
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option(
    "--at", type=TimeParameter(), help="When the pages were saved.  [default: each page's own time]"
)
@click.pass_obj
def import_(settings: Settings, name: str, paths: Sequence[Path], at: datetime | None) -> None:
    """Store saved pages or a WARC file as past visits of a source.

    \b
      extraction-pipeline import kettles crawl.warc.gz
      extraction-pipeline import kettles kettles.html --at 2025-11-28
    """
    from extraction_pipeline.common.archive import Archive
    from extraction_pipeline.sources import require_source
    from extraction_pipeline.visits import import_visits

    source = require_source(settings, name)
    days = import_visits(source, Archive(settings.archive), list(paths), at)
    _exit(materialize(settings, {name: [(day, "replay") for day in days]}))


@click.command()
@port_option
@click.pass_obj
def ui(settings: Settings, port: int) -> None:
    """Serve the Dagster UI on loopback, and run the schedules.

    Your own assets are served too, from definitions.py in the data folder.
    """
    show_ui(settings, port)


@click.command()
@click.option(
    "--warehouse", is_flag=True, help="Mark this machine as the one that holds the warehouse."
)
@click.option(
    "--concurrency",
    type=click.IntRange(1),
    default=2,
    show_default=True,
    help="How many steps to work on at once.",
)
@click.option(
    "--step-seconds",
    type=click.IntRange(1),
    default=300,
    show_default=True,
    help="Count a worker as lost after this much silence, and give its steps to another.",
)
@click.pass_obj
def worker(settings: Settings, warehouse: bool, concurrency: int, step_seconds: int) -> None:
    """Work on the steps of a cluster, from the queue at EXTRACTION_BROKER."""
    from extraction_pipeline.orchestration.cluster import serve_steps

    serve_steps(settings, warehouse=warehouse, concurrency=concurrency, step_seconds=step_seconds)


def show_ui(settings: Settings, port: int) -> None:
    """Serve the Dagster UI until it stops, and then exit with its status."""
    from extraction_pipeline.orchestration.web_ui import lock_ui, serve_ui
    from extraction_pipeline.sources import source_files

    with lock_ui(settings, port):
        say(f"Starting the Dagster UI on http://127.0.0.1:{port}. Stop it with Ctrl-C.")
        if not source_files(settings):
            say(f"{settings.sources} has no source file. Make one with `add URL`.")
        _exit(serve_ui(settings, port) == 0)


def preview_rows(source: Source, outcome: VisitOutcome) -> Iterator[Row]:
    """Yield a preview's records as the rows that the command `records` would print."""
    for record in outcome.records:
        values = {name: record.values.get(name) for name in source.table.columns}
        yield {"source": source.name, "url": record.url, "record": values}


def _show_previews(settings: Settings, sources: Sequence[Source], style: str) -> bool:
    """Preview each source and print its records. Return False if any source failed."""
    from extraction_pipeline import visits

    failed = []

    def rows_of(source: Source) -> Iterator[Row]:
        try:
            with progress_line(source.name) as progress:
                outcome = visits.preview(settings, source, progress)
        except Exception as error:  # the other sources still run
            outcome = visits.VisitOutcome("failed", describe_error(error))
        print_preview_summary(source.name, outcome)
        failed.append(outcome.status == "failed")
        return preview_rows(source, outcome)

    write_rows(map(rows_of, sources), style)
    return not any(failed)


def _usable_sources(settings: Settings, names: Sequence[str]) -> tuple[list[Source], bool]:
    """Return the sources that load, and whether all did."""
    from extraction_pipeline.sources import load_sources

    sources, broken = load_sources(settings, names)
    if not sources and not broken:
        raise UsageError(f"{settings.sources} has no source file. Make one with `add URL`.")
    for source in broken:
        say(f"{source.name}: failed. {source.error}")
    return sources, not broken


def _exit(succeeded: bool) -> None:
    click.get_current_context().exit(0 if succeeded else 1)
