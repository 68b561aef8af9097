"""Define the commands that show what is stored, such as `records`, `changes` and `status`."""

import sys
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from extraction_pipeline.cli.options import (
    TimeParameter,
    as_of_option,
    require_data,
    row_format,
    since_option,
    source_name,
    source_names,
    stored_names,
)
from extraction_pipeline.cli.output import held_note, say
from extraction_pipeline.cli.rows import by_source, change_rows, write_rows
from extraction_pipeline.errors import DeclarationError, UsageError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.database.publishing import kept_files
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.history.summaries import count_changes, sum_counts
from extraction_pipeline.outputs.formatting import format_count, format_time
from extraction_pipeline.settings import Settings

if TYPE_CHECKING:
    from extraction_pipeline.history.comparison import ComparedOffer, Comparison


# Column headings for `status` without --since, when each of these figures covers its own period.
OWN_PERIODS = {"changes": "last_changes", "repairs": "repairs_30d", "spend": "spend_30d"}
# The columns of `compare --format jsonl`. CSV has all the fields of an offer.
COMPARED_COLUMNS = (
    *("product", "source", "key", "price", "currency", "cheapest", "matched_by"),
    *("shop", "last_seen_at", "note"),
)


@click.group()
def alerts() -> None:
    """Try alert rules on past history."""


@click.command()
@source_names
@as_of_option
@row_format
@click.pass_obj
def records(settings: Settings, names: Sequence[str], as_of: datetime | None, style: str) -> None:
    """Print the latest records.

    \b
      extraction-pipeline records kettles --as-of 2026-01-31 --format csv
    """
    rows = Warehouse(settings).records_of(stored_names(settings, names), as_of)
    write_rows(by_source(rows), style)


@click.command()
@source_names
@since_option
@row_format
@click.pass_obj
def changes(settings: Settings, names: Sequence[str], since: datetime | None, style: str) -> None:
    """Print the change log.

    \b
      extraction-pipeline changes --since 24h
    """
    warehouse, names = Warehouse(settings), stored_names(settings, names)
    write_rows([change_rows(warehouse.changes_of(names, since), style)], style)
    if style == "table" and names:
        say(sum_counts(count_changes(warehouse, names, since).values()).sentence)


@click.command()
@source_name
@click.argument("key")
@row_format
@click.pass_obj
def explain(settings: Settings, name: str, key: str, style: str) -> None:
    """Show the page, time, method and snippet behind each value of a record.

    KEY is the record's key, as `changes` prints it.
    """
    warehouse = Warehouse(settings)
    write_rows((warehouse.explain(each, key) for each in stored_names(settings, [name])), style)


@click.command()
@source_names
@since_option
@row_format
@click.pass_obj
def status(settings: Settings, names: Sequence[str], since: datetime | None, style: str) -> None:
    """Show each source's health, size, changes, repairs and spend.

    Changes are those of the last good visit, and repairs and spend cover 30 days. With --since,
    all three cover that period, as they do in the report.
    """
    from extraction_pipeline.cli.maintenance.editing import likely_renamed
    from extraction_pipeline.reporting import source_status

    require_data(settings)
    rows = source_status(settings, names, since)
    held = Warehouse(settings).held([row["source"] for row in rows])
    # This maps each source that has lost its file to its likely new name, or to None.
    renamed = likely_renamed(settings)
    by_name = {own[0]["source"]: own for own in map(list, by_source(held))}
    for row in rows:
        name = row["source"]
        own = by_name.get(name, [])
        row["held"] = len(own)
        parts = [held_note(len(own), own[0]) if own else "", row.pop("note")]
        parts += [_rename_note(old, name) for old, new in renamed.items() if new == name]
        row["note"] = " ".join(filter(None, parts))
    if not rows:
        say(f"{settings.sources} has no source file. Make one with `add URL`.")
    # In a table, notes would crowd out the figures.
    notes = {row["source"]: row.pop("note") for row in rows} if style == "table" else {}
    write_rows([[_compact(row, since) for row in rows] if style == "table" else rows], style)
    for name, note in notes.items():
        if note:
            say(f"{name}: {note}")
    for old, new in renamed.items():
        # With no likely new name, the note belongs to no row. Show it only in a status of all.
        if not (new or names):
            say(_rename_note(old, "NEW"))
    for file in kept_files(settings.data):
        say(f"{file} has tables that you made. Copy them elsewhere, then delete it.")


@click.command()
@source_names
@since_option
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write.  [default: report.html or browse.html in the data folder]",
)
@click.option("--browse", is_flag=True, help="Add search, and a page for each record's history.")
@click.pass_obj
def report(
    settings: Settings,
    names: Sequence[str],
    since: datetime | None,
    output: Path | None,
    browse: bool,
) -> None:
    """Write one HTML page of what needs attention, what moved and who is cheapest.

    It covers seven days unless --since is given. Without --browse it has no script, and can be
    mailed.
    """
    from extraction_pipeline.reporting import write_report

    require_data(settings)
    path = output or settings.data / ("browse.html" if browse else "report.html")
    write_report(settings, path, names, since, browse=browse)
    say(f"Wrote {path}")


@alerts.command("try")
@source_name
@click.option("--rule", "rules", multiple=True, help="Try this rule in place of the source's own.")
@click.option("--message", help="Try this template in place of the source's own.")
@click.option(
    "--since",
    type=TimeParameter(),
    default="30d",
    show_default=True,
    help="Start at this time in UTC.",
)
@click.pass_obj
def try_(
    settings: Settings, name: str, rules: Sequence[str], message: str | None, since: datetime
) -> None:
    """Print the alerts that past visits would have raised. Nothing is sent.

    \b
      extraction-pipeline alerts try kettles --rule "price is the lowest in 30 days"
    """
    from extraction_pipeline.outputs.alerts.sending import past_digests
    from extraction_pipeline.sources import require_source
    from extraction_pipeline.sources.alert_rules import AlertOptions, check_options, parse_rule

    if not stored_names(settings, [name]):
        return
    source = require_source(settings, name)
    given = {"when": list(rules), "message": message}
    options = source.options.alerts or AlertOptions.model_construct(to=[])
    options = options.model_copy(update={key: value for key, value in given.items() if value})
    try:
        for rule in rules:
            parse_rule(rule)
        check_options(options, source.table)
    except (ValueError, DeclarationError) as error:
        raise UsageError(str(error)) from None
    count = 0
    for digest in past_digests(Warehouse(settings), source, options, since):
        click.echo(f"== {digest.title}\n\n{digest.body()}\n")
        count += 1
    say(f"{format_count(count, 'alert')} since {format_time(since)}. Nothing was sent.")


@click.command()
@source_names
@click.option("--suggest", is_flag=True, help="Print likely matches to confirm in compare.yaml.")
@row_format
@click.pass_obj
def compare(settings: Settings, names: Sequence[str], suggest: bool, style: str) -> None:
    """Show each product that several sources sell, and where it is cheapest.

    Offers match by your own code in a list of links, by GTIN, by brand and part number, or as
    compare.yaml in the data folder declares. A price that was not read lately is never cheapest.
    """
    sources = stored_names(settings, names)
    if not sources:
        return
    # Suggestions need the offers that matched nothing too, which `unmatched` adds to `matches`.
    comparison = Warehouse(settings).compare(sources, unmatched=suggest)
    for warning in comparison.warnings:
        say(f"Warning: {warning}")
    if suggest:
        _suggest(settings, comparison, sources, style)
        return
    shape = {"table": _table_row, "jsonl": _jsonl_row}.get(style, msgspec.to_builtins)
    write_rows([map(shape, comparison.offers)], style)
    if len(sources) < 2 and not comparison.offers:
        say("It takes two sources to compare, or a list of links with `compare_by`.")
    elif not comparison.offers:
        say(
            "No two sources share a GTIN, or a brand and part number. "
            "`compare --suggest` lists close names to confirm."
        )
    elif any(offer.note.startswith("no rate") for offer in comparison.offers):
        say(f"To compare across currencies, give `currency` and `rates` in {settings.comparison}.")


def _rename_note(old: str, new: str) -> str:
    return f"`{old}` has a history but no file. If you renamed it, use `rename {old} {new}`."


def _compact(row: Row, since: datetime | None) -> Row:
    """Shorten a row of `status` for a table."""
    from extraction_pipeline.outputs.report.health import show_spend

    last_good, share = row["last_good"], row["fast_path"]
    shown = {name: value for name, value in row.items() if name != "tokens"} | {
        "last_good": last_good and f"{datetime.fromisoformat(last_good):%b %d %H:%M}",
        "fast_path": None if share is None else f"{share:.0%}",
        "spend": show_spend(row["spend"], row["tokens"]),
    }
    headings = {} if since else OWN_PERIODS
    return {headings.get(name, name): value for name, value in shown.items()}


def _jsonl_row(offer: "ComparedOffer") -> Row:
    return {name: getattr(offer, name) for name in COMPARED_COLUMNS}


def _table_row(offer: "ComparedOffer") -> Row:
    is_converted = offer.compared_currency not in (None, offer.currency)
    converted = f"{offer.compared_price:.2f} {offer.compared_currency}" if is_converted else ""
    return {
        "product": offer.product,
        "shop": offer.shop,
        "name": offer.name,
        "price": offer.price,
        "currency": offer.currency,
        "cheapest": "yes" if offer.cheapest else "",
        "matched_by": offer.matched_by,
        "last_seen": offer.last_seen_at and offer.last_seen_at.date(),
        "note": ", ".join(filter(None, [offer.note, converted])),
    }


def _suggest(settings: Settings, comparison: "Comparison", sources: list[str], style: str) -> None:
    from extraction_pipeline.outputs.compare import as_declarations, suggest_matches

    found = suggest_matches(comparison.matches, sources)
    if style != "table":
        rows = (
            {"source": one.source, "key": one.key, "name": one.name, "why": why}
            | {"other_source": other.source, "other_key": other.key, "other_name": other.name}
            for one, other, why in found
        )
        write_rows([rows], style)
    elif found:
        sys.stdout.write(as_declarations(found, comparison.matches))
        say(f"Check each, and copy those that are one product to {settings.comparison}.")
    if not found:
        say("No unmatched offers have close names.")
