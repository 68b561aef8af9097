"""Define the commands that look after the data folder: `verify`, `backup`, `restore`, `prune`."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click

from extraction_pipeline.cli.options import (
    require_data,
    row_format,
    source_names,
    stored_names,
)
from extraction_pipeline.cli.output import say
from extraction_pipeline.cli.rows import write_rows
from extraction_pipeline.outputs.formatting import format_count
from extraction_pipeline.settings import Settings


@click.command()
@source_names
@click.option(
    "--mend",
    is_flag=True,
    help="Rebuild inconsistent tables from the archive, and delete damaged files.",
)
@row_format
@click.pass_obj
def verify(settings: Settings, names: Sequence[str], mend: bool, style: str) -> None:
    """Check the warehouse against its change log, and the archive against its hashes.

    It prints each fault with how to mend it, and exits with 1 if there is any.
    """
    from extraction_pipeline.cli.maintenance.verifying import verify_data

    require_data(settings)
    # If none of the named sources has data, stop here, since no names would mean all sources.
    if names and not (names := stored_names(settings, names)):
        return
    faults = verify_data(settings, names, mend=mend)
    if faults:
        write_rows([(fault._asdict() for fault in faults)], style)
    say(f"{format_count(len(faults), 'fault')} found." if faults else "All is in order.")
    click.get_current_context().exit(1 if faults else 0)


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.pass_obj
def backup(settings: Settings, folder: Path) -> None:
    """Copy the sources, warehouse and archive to a new folder, even during a run."""
    from extraction_pipeline.cli.maintenance.backups import back_up

    require_data(settings)
    back_up(settings, folder)
    say(f"Wrote {folder}. `restore {folder}` puts it back.")


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.pass_obj
def restore(settings: Settings, folder: Path) -> None:
    """Fill a new data folder from a backup."""
    from extraction_pipeline.cli.maintenance.backups import restore_backup

    restore_backup(folder, settings)
    say(f"Restored {folder} to {settings.data}.")


@click.command()
@source_names
@click.option(
    "--keep-days",
    type=click.IntRange(0, 36_600),
    required=True,
    metavar="N",
    help="Keep the pages of this many days before today.",
)
@click.option("--dry-run", is_flag=True, help="Only say what would be deleted.")
@click.pass_obj
def prune(settings: Settings, names: Sequence[str], keep_days: int, dry_run: bool) -> None:
    """Delete old pages from the archive, and old runs from Dagster's history.

    Records and their history stay, but the pruned days can no longer be replayed.
    """
    from extraction_pipeline.cli.maintenance.backups import prune_snapshots
    from extraction_pipeline.common.archive import Archive
    from extraction_pipeline.orchestration.run_history import prune_runs
    from extraction_pipeline.visits import prune_archive

    first_kept = datetime.now(UTC).date() - timedelta(days=keep_days)
    visits, pages = prune_archive(Archive(settings.archive), names, first_kept, dry_run=dry_run)
    verb = "Would delete" if dry_run else "Deleted"
    deleted = f"{format_count(pages, 'page')} of {format_count(visits, 'visit')}"
    say(f"{verb} {deleted} before {first_kept}.")
    if files := prune_snapshots(settings, names, first_kept, dry_run=dry_run):
        say(f"{verb} {format_count(files, 'snapshot file')} that no visit needs.")
    if runs := prune_runs(settings, names, first_kept, dry_run=dry_run):
        say(f"{verb} {format_count(runs, 'run')} from Dagster's history.")
