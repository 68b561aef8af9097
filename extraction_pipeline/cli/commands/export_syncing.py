"""Define the command `sync`."""

from collections.abc import Sequence

import click

from extraction_pipeline.cli.options import source_names, stored_names
from extraction_pipeline.cli.output import say
from extraction_pipeline.cli.output_summaries import counted
from extraction_pipeline.settings import Settings


@click.command()
@click.argument("url")
@source_names
@click.pass_obj
def sync(settings: Settings, url: str, names: Sequence[str]) -> None:
    """Bring tables in PostgreSQL or SQLite up to date.

    It keeps a table named as each source, and `changes`, and touches no other. URL is as in
    SQLAlchemy, and ${NAME} in it is read from the environment.

    \b
      extraction-pipeline sync 'postgresql://ann:${DB_PASSWORD}@db.example/pricing'
      extraction-pipeline sync sqlite:///prices.db kettles
    """
    from extraction_pipeline.outputs.sync import sync_database

    stored_names(settings, names)  # refuses a name that is no source
    failed = False
    for synced in sync_database(settings, url, names):
        if synced.error:
            failed = True
            say(f"Error: {synced.source} was not synced: {synced.error}")
        elif synced.note:
            say(f"{synced.source}: {synced.note}")
        elif synced.records or synced.changes:
            written = f"{counted(synced.records, 'record')} and {counted(synced.changes, 'change')}"
            say(f"{synced.source}: wrote {written}.")
        else:
            say(f"{synced.source}: up to date.")
    click.get_current_context().exit(1 if failed else 0)
