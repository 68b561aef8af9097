"""`held`: see and settle the changes that were too odd to store."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from extraction_pipeline.cli.options import row_format, source_name, source_names, stored_names
from extraction_pipeline.cli.output import say, write_rows
from extraction_pipeline.cli.output_summaries import counted
from extraction_pipeline.errors import UsageError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.settings import Settings

if TYPE_CHECKING:
    from extraction_pipeline.history.observations import Ruling

keys_argument = click.argument("keys", metavar="[KEY]...", nargs=-1)
field_option = click.option(
    "--field", "fields", multiple=True, metavar="NAME", help="Settle only this field's changes."
)


@click.group()
def held() -> None:
    """Show, accept or drop suspicious changes."""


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
    count = _rule(settings, name, "accept", keys, fields)
    say(f"{name}: stored {counted(count, 'held change')}.")


@held.command()
@source_name
@keys_argument
@field_option
@click.pass_obj
def drop(settings: Settings, name: str, keys: Sequence[str], fields: Sequence[str]) -> None:
    """Ignore held values for as long as the pages show them.

    With no KEY, it ignores all of the source's held values.
    """
    count = _rule(settings, name, "drop", keys, fields)
    say(f"{name}: dropped {counted(count, 'held change')}.")


def _rule(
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
