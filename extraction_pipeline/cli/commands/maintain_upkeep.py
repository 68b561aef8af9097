"""Commands that check and copy the data folder."""

from collections.abc import Sequence
from pathlib import Path

import click

from extraction_pipeline.cli.options import require_data, row_format, source_names, stored_names
from extraction_pipeline.cli.output import say, write_rows
from extraction_pipeline.cli.output_summaries import counted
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
    from extraction_pipeline.cli.maintenance.backups_verifying import verify_data

    require_data(settings)
    if names and not (names := stored_names(settings, names)):
        return
    faults = verify_data(settings, names, mend=mend)
    if faults:
        write_rows([(fault._asdict() for fault in faults)], style)
    say(f"{counted(len(faults), 'fault')} found." if faults else "All is in order.")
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
