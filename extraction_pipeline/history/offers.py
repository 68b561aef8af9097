"""Records as offers to compare, and the view `compare`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec

from extraction_pipeline.comparison import ComparedOffer, Offer, compare_offers
from extraction_pipeline.comparison.offers import OfferColumns
from extraction_pipeline.errors import SourceError
from extraction_pipeline.history.layout import TableLayout, digest_of
from extraction_pipeline.history.moments import END_OF_TIME
from extraction_pipeline.history.queries import layouts_query
from extraction_pipeline.history.sql import append, batches, scalar
from extraction_pipeline.history.timeline import HOLDS
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources.comparison_file import ComparisonFile

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

STATES = f"""
    FROM internal.states WHERE source IN (SELECT unnest($1::VARCHAR[])) AND {HOLDS}
        AND aspect IN ('record', 'page', 'traits', 'misses')
"""
OFFERS = f"""
    SELECT source, key, any_value(text) FILTER (aspect = 'page'),
        any_value(text) FILTER (aspect = 'record') AS record,
        any_value(text) FILTER (aspect = 'traits'), bool_or(aspect = 'misses')
    {STATES} GROUP BY source, key HAVING record IS NOT NULL ORDER BY source, key
"""


def offers_at(db: Connection, position: str) -> list[Offer]:
    """The records of every source that has a price."""
    columns = _priced_sources(db, position)
    decode = msgspec.json.decode
    return [
        Offer(source, key, page, decode(record), decode(traits or "{}"), columns[source], missing)
        for batch in batches(db.execute(OFFERS, [list(columns), position]))
        for source, key, page, record, traits, missing in batch
    ]


def refresh_comparison(db: Connection, settings: Settings) -> None:
    """Needs a transaction. A fault in compare.yaml becomes the view's error, and stops no run."""
    sources = sorted(_priced_sources(db, END_OF_TIME))
    checksum = f"SELECT bit_xor(hash(source, key, aspect, text)) {STATES}"
    digest, problem, rows = "", None, []
    try:
        file = ComparisonFile(settings)
        if len(sources) > 1:
            contents = scalar(db, checksum, [sources, END_OF_TIME])
            digest = digest_of((file.options.model_dump_json(), str(contents)))
            if digest == scalar(db, "SELECT digest FROM internal.compared"):
                return
            rows = compare_offers(offers_at(db, END_OF_TIME), file).offers
    except SourceError as error:
        digest, problem = "", str(error)
    db.execute("DELETE FROM internal.comparison; DELETE FROM internal.compared")
    append(db, "internal.comparison", map(_stored, rows))
    append(db, "internal.compared", [(digest, problem)])


def _stored(row: ComparedOffer) -> tuple[object, ...]:
    return tuple(msgspec.to_builtins(row).values())


def _priced_sources(db: Connection, position: str) -> dict[str, OfferColumns]:
    sources = scalar(db, "SELECT list(DISTINCT source) FROM internal.layouts") or []
    found = {}
    for source, text in db.execute(*layouts_query(sources, position)).fetchall():
        layout = msgspec.json.decode(text, type=TableLayout)
        # A field named `price` is the price, even if it is declared as a plain number.
        price = "price" if "price" in layout.declared else layout.price_column
        if price and not price.startswith("salary"):
            names = list(layout.declared)
            found[source] = OfferColumns(names, price, layout.name_column, layout.link_column)
    return found
