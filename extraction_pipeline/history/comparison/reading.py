"""Read stored records as offers, and work out whether each one's price is still current.

An old price must not win a comparison. So if a source's last visit failed, or did not read a
record's price, the offer gets a `doubt` such as "the last visit failed". `index.py` is the caller.

A "position" is a visit's time and id as one text. A record's "marks" are aspects that say what the
last visit did not find: `misses` (it is missing, but not removed yet), `unseen` (it was not read)
and `unpriced` (its price was not read).
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import msgspec

from extraction_pipeline.history.comparison.offers import Offer, OfferColumns
from extraction_pipeline.history.layout import TableLayout, digest_of
from extraction_pipeline.history.sql import Connection, fetch_batches
from extraction_pipeline.history.tables.queries import layouts_query
from extraction_pipeline.history.tables.states import VALID_AT
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import load_sources, source_files
from extraction_pipeline.sources.schedules import is_stale

# A source may fall this far behind the others, or further if its schedule says so.
ALLOWED_LAG = timedelta(days=2)
# For each source: the times of its last good visit and of its last visit, and whether that failed.
VISITS = """
    SELECT source, max(observed_at) FILTER (status <> 'failed'), max(observed_at),
        arg_max(status, position) = 'failed'
    FROM internal.snapshots WHERE position < ? GROUP BY source
"""
# The rows of `internal.states` that an offer is made from, for the sources $1 at the position $2.
OFFER_STATES = f"""
    FROM internal.states WHERE source IN (SELECT unnest($1::VARCHAR[])) AND {VALID_AT}
        AND aspect IN ('record', 'page', 'traits', 'misses', 'unseen', 'unpriced', 'held')
"""
# A record marked `unseen` or `unpriced` had its price last read by the visit before its first mark.
OFFERS = f"""
    WITH offer AS (
        SELECT source, key, any_value(text) FILTER (aspect = 'page') AS page,
            any_value(text) FILTER (aspect = 'record') AS record,
            any_value(text) FILTER (aspect = 'traits') AS traits,
            list(aspect) FILTER (aspect IN ('misses', 'unseen', 'unpriced')) AS marks,
            any_value(text) FILTER (aspect = 'held') AS held,
            min(since) FILTER (aspect IN ('unseen', 'unpriced')) AS marked_at
        FROM ({OFFER_STATES}) SEMI JOIN {{keys}} USING (source, key)
        GROUP BY source, key HAVING record IS NOT NULL
    )
    SELECT offer.* EXCLUDE (marked_at), visit.observed_at FROM offer
    ASOF LEFT JOIN (FROM internal.snapshots WHERE status <> 'failed') AS visit
        ON offer.source = visit.source AND offer.marked_at > visit.position
    ORDER BY offer.source, key
"""


@dataclass
class PricedSource:
    """Describe a source whose records are offers."""

    columns: OfferColumns
    layout: str  # a digest of its `TableLayout`
    last_good: datetime  # the time of its last visit that did not fail
    doubt: str  # why all of its prices may be out of date, or ""


def priced_sources(db: Connection, settings: Settings, position: str) -> dict[str, PricedSource]:
    """Return the sources that had a price at this position."""
    visits = {source: rest for source, *rest in db.execute(VISITS, [position]).fetchall()}
    layouts = db.execute(*layouts_query(list(visits), position)).fetchall()
    # Lag is measured between sources, so that the view says the same as the command at any time.
    newest = max((last for _, last, _ in visits.values()), default=datetime.min)
    files, found = source_files(settings), {}
    for source, text in layouts:
        if not (columns := _offer_columns(msgspec.json.decode(text, type=TableLayout))):
            continue
        last_good, _, has_failed = visits[source]
        doubt = ""
        # If there are no source files at all, their absence says nothing about one source.
        if files and source not in files:
            doubt = "no longer watched"
        elif has_failed:
            doubt = "the last visit failed"
        elif _is_behind_schedule(settings, source if files else None, last_good, newest):
            doubt = "not visited lately"
        found[source] = PricedSource(columns, digest_of(text), last_good.replace(tzinfo=UTC), doubt)
    return found


def read_offers(
    db: Connection, sources: Mapping[str, PricedSource], position: str, keys: str
) -> Iterator[Offer]:
    """Yield the offers whose `source` and `key` are in the table or subquery `keys`."""
    decode = msgspec.json.decode
    db.execute(OFFERS.format(keys=keys), [list(sources), position])
    for batch in fetch_batches(db):
        for name, key, page, record, traits, marks, held, read_at in batch:
            source = sources[name]
            offer = Offer(name, key, page, decode(record), decode(traits or "{}"), source.columns)
            offer.last_seen_at = read_at.replace(tzinfo=UTC) if read_at else source.last_good
            offer.doubt = source.doubt or _doubt(marks or [], held, source.columns.price)
            yield offer


def _offer_columns(layout: TableLayout) -> OfferColumns | None:
    if not layout.offer_price:
        return None
    # A `listed` column is filled from the user's list of addresses (a watch list), not from a page.
    # That list's own "stock" or "size" says nothing of what the rival's page offers.
    read = [name for name, column in layout.declared.items() if not column.listed]
    return OfferColumns(
        read,
        layout.offer_price,
        layout.name_column,
        layout.link_column,
        layout.product_column,
        is_list=len(read) < len(layout.declared),
    )


def _is_behind_schedule(
    settings: Settings, source: str | None, last_good: datetime, newest: datetime
) -> bool:
    """Return True if a source is further behind the newest visit than its schedule allows."""
    if newest - last_good <= ALLOWED_LAG:
        return False
    loaded = load_sources(settings, [source])[0] if source else []
    schedule = loaded[0].options.schedule if loaded else None
    return is_stale(schedule, last_good.replace(tzinfo=UTC), newest.replace(tzinfo=UTC))


def _doubt(marks: list[str], held: str | None, price: str) -> str:
    """Return why a record's price may be out of date, or an empty string."""
    if "misses" in marks:
        return "missing at the last visit"
    if "unseen" in marks:
        return "not read at the last visit"
    for hold in msgspec.json.decode(held) if held else ():
        # This is a `Hold` as JSON. It is `stored` if the table has the new value already, and
        # `whole` if it keeps back all fields. `changes[0][0]` is its column.
        is_waiting = not (hold.get("stored") or hold.get("dropped"))
        if is_waiting and (hold.get("whole") or hold["changes"][0][0] == price):
            return "a change is held"
    # The only mark that can be left here is `unpriced`.
    return "price not read at the last visit" if marks else ""
