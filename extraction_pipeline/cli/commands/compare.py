"""Define the command `compare`, which shows each product that several shops sell."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click
import msgspec

from extraction_pipeline.cli.options import (
    row_format,
    source_names,
    stored_names,
)
from extraction_pipeline.cli.output import say
from extraction_pipeline.cli.rows import write_rows
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.settings import Settings

if TYPE_CHECKING:
    from extraction_pipeline.history.comparison import ComparedOffer, Comparison


# The columns of `--format jsonl`. CSV has all the fields of an offer.
COLUMNS = (
    *("product", "source", "key", "price", "currency", "cheapest", "matched_by"),
    *("shop", "last_seen_at", "note"),
)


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
    comparison = Warehouse(settings).compare(sources, unmatched=suggest)
    for warning in comparison.warnings:
        say(f"Warning: {warning}")
    if suggest:
        _suggest(settings, comparison, sources, style)
        return
    shape = {"table": _for_people, "jsonl": _brief}.get(style, msgspec.to_builtins)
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


def _brief(offer: "ComparedOffer") -> Row:
    return {name: getattr(offer, name) for name in COLUMNS}


def _for_people(offer: "ComparedOffer") -> Row:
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
