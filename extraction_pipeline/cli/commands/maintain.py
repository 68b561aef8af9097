"""Commands that set a source's stored history right."""

from collections.abc import Sequence

import click

from extraction_pipeline.cli.options import require_data, row_format, source_name, stored_names
from extraction_pipeline.cli.output import say, write_rows
from extraction_pipeline.cli.output_summaries import counted
from extraction_pipeline.errors import UsageError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.settings import Settings


@click.command()
@source_name
@click.argument("key")
@click.argument("assignments", metavar="FIELD=VALUE...", nargs=-1, required=True)
@row_format
@click.pass_obj
def correct(
    settings: Settings, name: str, key: str, assignments: Sequence[str], style: str
) -> None:
    """Say what a record's page really shows, and relearn from it.

    FIELD= says that the page shows none. Repeat a FIELD for each item of a list, and name a part
    of an object as in fixes[CVE-2026-1].severity. It prints the changes that follow, in this record
    and in others, and raises no alert.

    \b
      extraction-pipeline correct kettles "steel kettle" price=24.90 list_price=
    """
    from extraction_pipeline.sources import require_source
    from extraction_pipeline.visits.correcting import correct_record

    typed: dict[str, list[str]] = {}
    for assignment in assignments:
        field, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise UsageError(f"`{assignment}` is not FIELD=VALUE. Quote a value that has spaces.")
        typed.setdefault(field, []).extend([value] if value else [])
    require_data(settings)
    source = require_source(settings, name)
    warehouse = Warehouse(settings)
    key = warehouse.stored_key(name, key)
    changes = correct_record(settings, source, key, typed)
    warehouse.publish()
    write_rows([changes], style)
    others = {change["key"] for change in changes} - {key}
    say(f"{name}: relearned {', '.join(typed)}; {counted(len(others), 'other record')} changed.")
    say(f"To mend earlier visits too, use `backfill {name} --from DATE --to DATE`.")


@click.command()
@source_name
@click.argument("visits", metavar="[VISIT]...", nargs=-1)
@click.pass_obj
def undo(settings: Settings, name: str, visits: Sequence[str]) -> None:
    """Take visits out of a source's history, for good.

    VISIT is `last`, or a name from the column `snapshots.visit`. With no VISIT, it takes out the
    visits that are dated in the future, as happens when the clock was ahead.
    """
    from extraction_pipeline.cli.maintenance import editing

    if editing.is_interrupted(settings, name) or stored_names(settings, [name]):
        undone = editing.undo(settings, name, visits)
        say(f"{name}: took out {counted(len(undone), 'visit')}: {', '.join(undone)}.")


@click.command()
@click.argument("old")
@click.argument("new")
@click.pass_obj
def rename(settings: Settings, old: str, new: str) -> None:
    """Give a source another name, or let its history follow a file that you renamed."""
    from extraction_pipeline.cli.maintenance.editing_renaming import rename_source

    require_data(settings)
    rename_source(settings, old, new)
    say(f"{new} now has the history of {old}.")
