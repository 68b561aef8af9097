"""Define the `selectors` commands, which show and steer what a source has learned.

Each change of a source's selectors is stored as a new, numbered version. A version's "selectors"
has one part for each kind of page: "main" and, with `follow`, "detail".
"""

from collections.abc import Sequence
from typing import Any

import click

from extraction_pipeline.cli.options import row_format, source_name, source_names, stored_names
from extraction_pipeline.cli.output import say
from extraction_pipeline.cli.rows import write_rows
from extraction_pipeline.errors import PipelineError, UsageError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.settings import Settings

REPAIR_COLUMNS = (
    "field",
    "why",
    "how",
    "selectors_before",
    "selectors_after",
    "values_before",
    "values_after",
)


@click.group()
def selectors() -> None:
    """Show, pin or roll back learned selectors."""


@selectors.command()
@source_names
@click.option(
    "--version", type=int, help="Show this earlier version, which `selectors history` lists."
)
@row_format
@click.pass_obj
def show(settings: Settings, names: Sequence[str], version: int | None, style: str) -> None:
    """Print the selectors that were learned for each field."""
    from extraction_pipeline.extraction.selectors import describe

    warehouse = Warehouse(settings)
    # A source that has learned nothing is skipped, unless --version is given, which then fails.
    rows = [
        {"source": name, "pages": part, **row}
        for name in stored_names(settings, names)
        if version or warehouse.selector_versions(name)
        for part, stored in _version(warehouse, name, version)["selectors"].items()
        for row in describe(stored)
    ]
    if not rows:
        say("No selectors are learned. A preset needs none.")
    write_rows([rows], style)


@selectors.command()
@source_names
@row_format
@click.pass_obj
def history(settings: Settings, names: Sequence[str], style: str) -> None:
    """Print each version of the selectors, with what each repair changed and why."""
    warehouse, rows = Warehouse(settings), []
    for name in stored_names(settings, names):
        repairs = warehouse.repairs(name)
        for version in warehouse.selector_versions(name):
            head = {key: version[key] for key in ("source", "version", "created_at", "reason")}
            own = [each for each in repairs if each["selector_version"] == version["version"]]
            # A version gets a row for each of its repairs, or one row with empty repair columns.
            rows += [head | {key: each.get(key) for key in REPAIR_COLUMNS} for each in own or [{}]]
    write_rows([rows], style)


@selectors.command()
@source_name
@click.argument("fields", metavar="[FIELD]...", nargs=-1)
@click.option("--off", is_flag=True, help="Allow repairs again.")
@click.pass_obj
def pin(settings: Settings, name: str, fields: Sequence[str], off: bool) -> None:
    """Keep the selectors of some fields, or of all, from being repaired."""
    from extraction_pipeline.extraction import selectors as learned

    parts = _current(settings, name)["selectors"]
    known = {part: {row["field"] for row in learned.describe(parts[part])} for part in parts}
    if unknown := set(fields).difference(*known.values()):
        choices = ", ".join(sorted(set().union(*known.values())))
        raise UsageError(f"{name} has no selectors for `{min(unknown)}`. Use one of: {choices}.")
    for part, present in known.items():
        if chosen := sorted(present.intersection(fields) if fields else present):
            parts[part] = learned.pin(parts[part], chosen, pinned=not off)
    _save(settings, name, parts, f"{'unpinned' if off else 'pinned'} {', '.join(fields) or 'all'}")


@selectors.command()
@source_name
@click.argument("version", type=int, required=False)
@click.pass_obj
def rollback(settings: Settings, name: str, version: int | None) -> None:
    """Go back to an earlier version of the selectors, by default the previous one.

    The next visit may make the same repair again, unless you pin the field or write its selector.
    """
    number = version if version is not None else _current(settings, name)["version"] - 1
    earlier = _version(Warehouse(settings), name, number)
    _save(settings, name, earlier["selectors"], f"rolled back to version {number}")


def _current(settings: Settings, name: str) -> Row:
    """Return the newest version of a source's selectors."""
    stored_names(settings, [name])  # raises if the name is not a source
    return _version(Warehouse(settings), name, None)


def _version(warehouse: Warehouse, name: str, number: int | None) -> Row:
    versions = {row["version"]: row for row in warehouse.selector_versions(name)}
    if not versions:
        raise PipelineError(f"{name} has learned no selectors yet.")
    if number is not None and number not in versions:
        raise UsageError(f"{name} has no selector version {number}. See `selectors history`.")
    return versions[max(versions) if number is None else number]


def _save(settings: Settings, name: str, parts: dict[str, Any], reason: str) -> None:
    warehouse = Warehouse(settings)
    version = warehouse.save_selectors(name, parts, reason)
    warehouse.publish()
    say(f"{name}: {reason}; the selectors are now version {version}.")
