"""Read records as offers, and index them so that only those that can match are compared."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from extraction_pipeline.errors import SourceError
from extraction_pipeline.history.comparison.offers import Offer, OfferColumns, own_code
from extraction_pipeline.history.comparison.products import (
    ComparedOffer,
    Comparison,
    compare_offers,
    named_sources,
)
from extraction_pipeline.history.layout import TableLayout, digest_of
from extraction_pipeline.history.sql import (
    END_OF_TIME,
    append_rows,
    fetch_batches,
    scalar,
    stored_time,
)
from extraction_pipeline.history.tables.queries import layouts_query
from extraction_pipeline.history.tables.states import VALID_AT
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import load_sources, source_files
from extraction_pipeline.sources.comparison_file import ComparisonFile
from extraction_pipeline.sources.schedules import is_stale

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

# Read records as offers, each with when its price was last read and whether it is still valid.
# --------------------------------------------------------------------------------------------------

# A source may fall this far behind the others, or further if its schedule says so.
ALLOWED_LAG = timedelta(days=2)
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
    layout: str  # a digest
    last_good: datetime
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
    # A list's own "stock" or "size" says nothing of what the rival's page offers.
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
        is_waiting = not (hold.get("stored") or hold.get("dropped"))
        if is_waiting and (hold.get("whole") or hold["changes"][0][0] == price):
            return "a change is held"
    return "price not read at the last visit" if marks else ""


# Find the offers that can be matched with one another, without reading the rest.
# --------------------------------------------------------------------------------------------------
# `internal.offer_codes` has each offer's codes, with a hash of the rows that they were worked out
# from. Only offers whose hash differs are read again, and only those that share a code are matched.

AMONG = "source IN (SELECT unnest($1::VARCHAR[]))"
# Any edit of a source's states changes one of these figures, or adds to its change feed.
SIGNATURES = f"""
    SELECT source, bool_or(aspect = 'traits'), concat_ws(' ', count(*), max(since), (
        SELECT max(sequence) FROM feed WHERE feed.source = states.source
    ))
    FROM internal.states WHERE {AMONG} AND since <= $2 GROUP BY source
"""
VERSIONS = f"""
    CREATE OR REPLACE TEMPORARY TABLE versions AS
    SELECT source, key, bit_xor(hash(aspect, text, since, layout)) AS version
    FROM ({OFFER_STATES})
    JOIN (SELECT unnest($1::VARCHAR[]) AS source, unnest($3::VARCHAR[]) AS layout) USING (source)
    GROUP BY source, key HAVING bool_or(aspect = 'record')
"""
CODES = """
    CREATE OR REPLACE TEMPORARY VIEW code_lists AS
    FROM stored_codes ANTI JOIN outdated USING (source, key) UNION ALL FROM new_codes;
    CREATE OR REPLACE TEMPORARY VIEW codes AS
    SELECT source, key, unnest(codes) AS code FROM code_lists
"""
# An offer with two codes links the offers that have either.
WIDEN = """
    INSERT INTO wanted SELECT unnest(codes) FROM (
        SELECT codes, unnest(codes) AS code FROM code_lists WHERE len(codes) > 1
    ) SEMI JOIN wanted USING (code)
    EXCEPT FROM wanted
"""
LINKED = """
    CREATE OR REPLACE TEMPORARY TABLE linked AS
    SELECT source, key, count(*) OVER (PARTITION BY code) > 1 AS is_shared
    FROM codes SEMI JOIN wanted USING (code)
"""


class OffersSignature(Struct, frozen=True):
    """Summarize a source's stored offers, to tell whether they may have changed."""

    version: str  # compared only for equality; it covers the source's edits and its layout
    has_codes: bool


class IndexInputs(Struct):
    """Record what the stored index and the view `compare` were worked out from."""

    options: str = ""  # a digest of compare.yaml; empty if it had a fault
    signatures: dict[str, OffersSignature] = {}  # by source
    doubts: dict[str, str] = {}  # by source, why all its prices may be out of date, or ""


class OfferIndex:
    """Match offers as they were at one position. Only `refresh_view` writes to the warehouse."""

    def __init__(self, db: Connection, settings: Settings, position: str = END_OF_TIME) -> None:
        self._db, self._settings, self._position = db, settings, position
        self._sources = priced_sources(db, settings, position)

    def compare(self, names: Collection[str] = (), *, unmatched: bool = False) -> Comparison:
        """Compare these sources, or all. With `unmatched`, `matches` has their other offers too."""
        file = ComparisonFile(self._settings)
        chosen = names or self._sources.keys()
        self._update_codes()
        whole = named_sources(file) | set(chosen if unmatched else ())
        offers = self._linked_offers(file, {*chosen, *whole}, whole, changed=False)
        return compare_offers(offers, file, names, self._sources)

    def refresh_view(self) -> None:
        """Match the offers that have changed. A fault in compare.yaml becomes the view's error."""
        db, stored, problem = self._db, self._stored, None
        doubts = {name: source.doubt for name, source in self._sources.items()}
        wanted = IndexInputs("", self._signatures, doubts)
        try:
            file = ComparisonFile(self._settings)
            wanted.options = digest_of(file.options.model_dump_json())
            if wanted == stored:
                return
            self._update_codes()
            self._rematch(file, wanted)
        except SourceError as error:
            wanted = IndexInputs("", stored.signatures)
            problem = str(error)
        db.execute("DELETE FROM internal.compared")
        append_rows(db, "internal.compared", [(msgspec.json.encode(wanted).decode(), problem)])

    def _rematch(self, file: ComparisonFile, wanted: IndexInputs) -> None:
        """Compare the affected offers again, and replace their stored rows and codes."""
        db = self._db
        stored = self._stored
        named = named_sources(file)
        is_all_new = wanted.options != stored.options
        anew = {
            name
            for name in wanted.doubts.keys() | stored.doubts.keys()
            if is_all_new or name in named or wanted.doubts.get(name) != stored.doubts.get(name)
        }
        offers = self._linked_offers(file, anew, named, changed=True)
        rows = compare_offers(offers, file, (), self._sources).offers
        db.execute(f"DELETE FROM internal.comparison WHERE {AMONG} OR $2", [list(anew), is_all_new])
        for table, keys in [
            ("internal.comparison", "linked"),
            ("internal.comparison", "outdated"),
            ("internal.offer_codes", "outdated"),
        ]:
            db.execute(
                f"DELETE FROM {table} WHERE (source, key) IN (SELECT source, key FROM {keys})"
            )
        db.execute("INSERT INTO internal.offer_codes FROM new_codes")
        append_rows(db, "internal.comparison", map(self._stored_row, rows))

    @cached_property
    def _stored(self) -> IndexInputs:
        """Read what the index was built from. It is empty in an earlier format, which has none."""
        if scalar(self._db, "SELECT version FROM internal.format") < 3:
            return IndexInputs()
        text = scalar(self._db, "SELECT digest FROM internal.compared")
        return msgspec.json.decode(text, type=IndexInputs) if text else IndexInputs()

    @cached_property
    def _signatures(self) -> dict[str, OffersSignature]:
        """Return each source's signature, or none if there is nothing to compare it with."""
        columns = [source.columns for source in self._sources.values()]
        if len(columns) < 2 and not any(each.is_list or each.product for each in columns):
            return {}
        rows = self._db.execute(SIGNATURES, [list(self._sources), self._position]).fetchall()
        return {
            name: OffersSignature(
                f"{edits} {source.layout}", has_traits or source.columns.has_codes
            )
            for name, has_traits, edits in rows
            for source in [self._sources[name]]
        }

    def _update_codes(self) -> None:
        """Fill the temporary tables `outdated` and `new_codes`, and define the view `codes`."""
        db, now, before = self._db, self._signatures, self._stored.signatures
        changed = sorted(
            name for name in now.keys() | before.keys() if now.get(name) != before.get(name)
        )
        coded = [name for name in changed if name in now and now[name].has_codes]
        db.execute(
            "CREATE OR REPLACE TEMPORARY TABLE new_codes "
            "(source VARCHAR, key VARCHAR, version UBIGINT, codes VARCHAR[])"
        )
        origin = "internal.offer_codes" if before else "new_codes WHERE false"
        db.execute(f"CREATE OR REPLACE TEMPORARY VIEW stored_codes AS FROM {origin}")
        layouts = [self._sources[name].layout for name in coded]
        db.execute(VERSIONS, [coded, self._position, layouts])
        db.execute(
            "CREATE OR REPLACE TEMPORARY TABLE outdated AS FROM stored_codes "
            f"ANTI JOIN versions USING (source, key, version) WHERE {AMONG}",
            [changed],
        )
        db.execute(
            "DELETE FROM versions WHERE (source, key, version) IN "
            f"(SELECT source, key, version FROM stored_codes WHERE {AMONG})",
            [coded],
        )
        sources = {name: self._sources[name] for name in coded}
        offers = read_offers(db, sources, self._position, "versions")
        found = [(offer.source, offer.key, None, offer.codes) for offer in offers]
        append_rows(db, "temp.new_codes", found)
        db.execute(
            "UPDATE new_codes SET version = versions.version FROM versions "
            "WHERE new_codes.source = versions.source AND new_codes.key = versions.key"
        )
        db.execute(CODES)

    def _linked_offers(
        self, file: ComparisonFile, starts: set[str], whole: set[str], *, changed: bool
    ) -> list[Offer]:
        """Return the offers that codes link to those of the sources `starts`, or to changed ones.

        With them come all offers of the sources in `whole`.
        """
        db = self._db
        db.execute(
            f"""
            CREATE OR REPLACE TEMPORARY TABLE wanted AS SELECT code FROM codes WHERE {AMONG}
            UNION SELECT unnest($2::VARCHAR[])
            UNION SELECT unnest(codes) FROM (FROM outdated UNION ALL FROM new_codes) WHERE $3
            """,
            [list(starts), [own_code(name) for name in file.options.same], changed],
        )
        while scalar(db, WIDEN):
            pass
        db.execute(LINKED)
        db.execute(
            f"INSERT INTO linked SELECT source, key, true FROM internal.states WHERE {AMONG} "
            "AND aspect = 'record'",
            [list(whole)],
        )
        # An offer that is alone with its own code may still be joined by compare.yaml.
        keys = "linked" if file.options.same else "(FROM linked WHERE is_shared)"
        present = scalar(db, f"SELECT list(DISTINCT source) FROM {keys}") or []
        sources = {name: self._sources[name] for name in present if name in self._sources}
        return list(read_offers(db, sources, self._position, keys))

    def _stored_row(self, row: ComparedOffer) -> tuple[object, ...]:
        """Convert an offer to a row of `internal.comparison`.

        `last_seen_at` is left null if it is the time of the source's last good visit. The view
        fills that in.
        """
        values = msgspec.to_builtins(row)
        is_own = row.last_seen_at != self._sources[row.source].last_good
        values["last_seen_at"] = (
            stored_time(row.last_seen_at) if row.last_seen_at and is_own else None
        )
        return tuple(values.values())
