"""Define the commands `export` and `sync`, which hand the data to another system."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import IO

import click

from extraction_pipeline.cli.options import as_of_option, since_option, source_names, stored_names
from extraction_pipeline.cli.output import say
from extraction_pipeline.cli.rows import RAW_CSV, change_rows, write_rows
from extraction_pipeline.errors import UsageError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.outputs.cursor import cursor_text, read_cursor
from extraction_pipeline.outputs.files import replacing
from extraction_pipeline.outputs.formatting import format_count
from extraction_pipeline.settings import Settings

FORMAT_BY_SUFFIX = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}
FORMAT_BY_SUFFIX |= {".xlsx": "xlsx", ".atom": "atom", ".xml": "atom"}
FILE = click.Path(dir_okay=False, path_type=Path)

output_option = click.option(
    "--output", "-o", type=FILE, help="The file to write.  [default: stdout]"
)
format_option = click.option(
    "--format",
    "style",
    type=click.Choice(["csv", "jsonl", "parquet", "xlsx", "atom"]),
    help="The format to write.  [default: by the file's ending, or jsonl on stdout]",
)
raw_option = click.option(
    "--raw",
    is_flag=True,
    help="Write CSV cells exactly, for a database. A spreadsheet could run them as formulas.",
)


@click.group()
def export() -> None:
    """Write records or changes as CSV, JSON Lines, Parquet, Excel or an Atom feed."""


@export.command()
@source_names
@output_option
@format_option
@raw_option
@as_of_option
@click.pass_obj
def records(
    settings: Settings,
    names: Sequence[str],
    output: Path | None,
    style: str | None,
    raw: bool,
    as_of: datetime | None,
) -> None:
    """Write the latest records.

    \b
      extraction-pipeline export records kettles -o kettles.parquet
    """
    warehouse, style = Warehouse(settings), _output_format(output, style, raw)
    sources = stored_names(settings, names)
    if style == "atom":
        raise UsageError("An Atom feed lists changes. Use `export changes`.")
    if output and style == "xlsx":
        from extraction_pipeline.outputs.excel import write_records
        from extraction_pipeline.outputs.labels import read_layouts

        # `keyed` adds each record's key to its row, as `record_key`.
        rows = warehouse.records_of(sources, as_of, keyed=True)
        layouts = read_layouts(warehouse, sources, as_of)
        _write_binary(partial(write_records, rows, layouts), output)
    elif not (output and style == "parquet"):
        _write(warehouse.records_of(sources, as_of, keyed=True), style, output)
    elif len(sources) == 1:
        warehouse.export_records(sources[0], output, as_of)
    else:
        raise UsageError("A Parquet file has one set of columns, so name one source with data.")


@export.command()
@source_names
@output_option
@format_option
@raw_option
@since_option
@click.option(
    "--cursor",
    type=FILE,
    help="A file that remembers how far you have read. Only later changes and retractions are "
    "written.",
)
@click.pass_obj
def changes(
    settings: Settings,
    names: Sequence[str],
    output: Path | None,
    style: str | None,
    raw: bool,
    since: datetime | None,
    cursor: Path | None,
) -> None:
    """Write the change log or, with --cursor, what is new since the last export.

    \b
      extraction-pipeline export changes --cursor crm.cursor -o batch.jsonl
    """
    if since and cursor:
        raise UsageError("Give --since or --cursor, not both.")
    warehouse, style = Warehouse(settings), _output_format(output, style, raw)
    sources = stored_names(settings, names)
    if style == "atom":
        from extraction_pipeline.outputs.atom import write_atom

        if cursor:
            raise UsageError("A reader of an Atom feed keeps its own place. Leave out --cursor.")
        title = f"Changes in {', '.join(sorted(set(names))) or 'all sources'}"
        _write_binary(partial(write_atom, warehouse, sources, title, since), output)
    elif cursor:
        _export_change_feed(warehouse, sources, output, style, cursor)
    elif output and style == "parquet":
        warehouse.export_changes(sources, output, since)
    else:
        _write_changes(warehouse, sources, warehouse.changes_of(sources, since), style, output)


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

    stored_names(settings, names)  # raises if a name is not a source
    failed = False
    for synced in sync_database(settings, url, names):
        if synced.error:
            failed = True
            say(f"Error: {synced.source} was not synced: {synced.error}")
        elif synced.note:
            say(f"{synced.source}: {synced.note}")
        elif synced.records or synced.changes:
            written = format_count(synced.records, "record"), format_count(synced.changes, "change")
            say(f"{synced.source}: wrote {' and '.join(written)}.")
        else:
            say(f"{synced.source}: up to date.")
    click.get_current_context().exit(1 if failed else 0)


def _export_change_feed(
    warehouse: Warehouse, sources: Sequence[str], output: Path | None, style: str, cursor: Path
) -> None:
    """Write the change feed's rows after a cursor file's position, and then move the cursor."""
    position, warning = read_cursor(warehouse, cursor)
    if warning:
        say(warning)

    def rows() -> Iterator[Row]:
        nonlocal position
        for row in warehouse.feed(sources, position):
            position = row["sequence"]
            yield row

    if output and style == "parquet":
        position = warehouse.export_feed(sources, output, position)
    else:
        _write_changes(warehouse, sources, rows(), style, output)
    # The cursor moves last, so a failed export is repeated and never skipped.
    with replacing(cursor) as path:
        path.write_text(cursor_text(warehouse, position), encoding="utf-8")
    say(f"{cursor} is now at {position}.")


def _output_format(output: Path | None, chosen: str | None, raw: bool) -> str:
    """Return the format to write, which the commands call `style`.

    Parquet and Excel are refused without a file. So in a caller's `output and style == "parquet"`,
    the test of `output` is only for the type checker.
    """
    style = chosen or (FORMAT_BY_SUFFIX.get(output.suffix.lower()) if output else "jsonl")
    if style is None:
        raise UsageError(
            f"Give --format, or end the file's name in one of {', '.join(FORMAT_BY_SUFFIX)}."
        )
    if style in ("parquet", "xlsx") and not output:
        raise UsageError(
            f"{'Excel' if style == 'xlsx' else 'Parquet'} needs a file; give --output."
        )
    return RAW_CSV if raw and style == "csv" else style


def _write_changes(
    warehouse: Warehouse,
    sources: Sequence[str],
    rows: Iterable[Row],
    style: str,
    output: Path | None,
) -> None:
    rows = change_rows(rows, style)
    if style == "xlsx":
        from extraction_pipeline.outputs.excel import write_changes
        from extraction_pipeline.outputs.labels import read_layouts

        _write_binary(partial(write_changes, rows, read_layouts(warehouse, sources)), output)
    else:
        _write(rows, style, output)


def _write_binary(write: Callable[[IO[bytes]], list[str]], output: Path | None) -> None:
    """Call `write` on the file or on stdout, and print the notes that it returns."""
    if output is None:
        notes = write(sys.stdout.buffer)
    else:
        with replacing(output) as path, path.open("wb") as file:
            notes = write(file)
    for note in notes:
        say(note)


def _write(rows: Iterable[Row], style: str, output: Path | None) -> None:
    if output is None:
        write_rows([rows], style, sys.stdout)
        return
    with replacing(output) as path, path.open("w", encoding="utf-8", newline="") as file:
        write_rows([rows], style, file)
