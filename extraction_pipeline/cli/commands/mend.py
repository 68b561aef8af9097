"""Define the commands that set stored history right: `correct`, `undo`, `rename` and `held`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from extraction_pipeline.cli.options import (
    require_data,
    row_format,
    source_name,
    source_names,
    stored_names,
)
from extraction_pipeline.cli.output import say
from extraction_pipeline.cli.rows import write_rows
from extraction_pipeline.errors import UsageError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.outputs.formatting import format_count
from extraction_pipeline.settings import Settings

if TYPE_CHECKING:
    from extraction_pipeline.history.observations import Ruling


keys_argument = click.argument("keys", metavar="[KEY]...", nargs=-1)
field_option = click.option(
    "--field", "fields", multiple=True, metavar="NAME", help="Take only this field's changes."
)


@click.group()
def held() -> None:
    """Show, accept or drop suspicious changes."""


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

    # The values typed for each field. An empty list says that the page shows none.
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
    others = format_count(len({change["key"] for change in changes} - {key}), "other record")
    say(f"{name}: relearned {', '.join(typed)}; {others} changed.")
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

    # An interrupted undo must be finished even if it left the source with no data.
    if editing.is_interrupted(settings, name) or stored_names(settings, [name]):
        undone = editing.undo(settings, name, visits)
        say(f"{name}: took out {format_count(len(undone), 'visit')}: {', '.join(undone)}.")


@click.command()
@click.argument("old")
@click.argument("new")
@click.pass_obj
def rename(settings: Settings, old: str, new: str) -> None:
    """Give a source another name, or let its history follow a file that you renamed."""
    from extraction_pipeline.cli.maintenance.editing import rename_source

    require_data(settings)
    rename_source(settings, old, new)
    say(f"{new} now has the history of {old}.")


@held.command()
@source_names
@row_format
@click.pass_obj
def show(settings: Settings, names: Sequence[str], style: str) -> None:
    """Print each held change, with why it is held and what the page showed."""
    write_rows([Warehouse(settings).held(stored_names(settings, names))], style)


@held.command()
@source_name
@keys_argument
@field_option
@click.pass_obj
def accept(settings: Settings, name: str, keys: Sequence[str], fields: Sequence[str]) -> None:
    """Store held changes under the time when they were first seen.

    With no KEY, it stores all of the source's held changes.
    """
    count = _apply_ruling(settings, name, "accept", keys, fields)
    say(f"{name}: stored {format_count(count, 'held change')}.")


@held.command()
@source_name
@keys_argument
@field_option
@click.pass_obj
def drop(settings: Settings, name: str, keys: Sequence[str], fields: Sequence[str]) -> None:
    """Ignore held values for as long as the pages show them.

    With no KEY, it ignores all of the source's held values.
    """
    count = _apply_ruling(settings, name, "drop", keys, fields)
    say(f"{name}: dropped {format_count(count, 'held change')}.")


def _apply_ruling(
    settings: Settings, name: str, ruling: "Ruling", keys: Sequence[str], fields: Sequence[str]
) -> int:
    """Accept or drop the chosen held changes, and return how many there were."""
    warehouse = Warehouse(settings)
    rows = warehouse.held(stored_names(settings, [name]))
    for column, given in (("key", keys), ("field", fields)):
        if unknown := set(given) - {row[column] for row in rows}:
            raise UsageError(
                f"{name} holds no change with the {column} {min(unknown)!r}. "
                f"See `held show {name}`."
            )
    count = warehouse.settle_held(name, ruling, keys, fields) if rows else 0
    warehouse.publish()
    return count
