"""Find the offers that can be matched with one another, without reading the rest.

An offer's "codes" are its GTIN, its part number and the user's own product code. The table
`internal.offer_codes` has them for each offer, with a hash of the rows that they were worked out
from. When one price changes among a million, only that offer's hash differs. So only that offer is
read again, and matched with those that share a code with it. `Warehouse.publish` does this to
update the view `compare`, and `Warehouse.compare` does it without writing anything.

The steps pass their results in these temporary tables and views:

- `versions`: the hash of each offer that is new or has changed.
- `outdated`: the stored codes of the offers that have changed or gone.
- `new_codes`: the codes of the offers in `versions`.
- `codes`: each current offer's codes, one to a row.
- `wanted`: the codes whose offers must be compared.
- `linked`: the offers that have one of those codes.

A "position" is a visit's time and id as one text, which sorts the visits.
"""

from collections.abc import Collection, Iterator
from functools import cached_property

import msgspec
from msgspec import Struct

from extraction_pipeline.errors import SourceError
from extraction_pipeline.history.comparison.declared import named_sources
from extraction_pipeline.history.comparison.offers import Offer, own_code
from extraction_pipeline.history.comparison.prices import (
    ComparedOffer,
    Comparison,
    compare_offers,
    in_product_order,
)
from extraction_pipeline.history.comparison.reading import OFFER_STATES, priced_sources, read_offers
from extraction_pipeline.history.layout import digest_of
from extraction_pipeline.history.sql import (
    END_OF_TIME,
    Connection,
    append_rows,
    rows,
    scalar,
    stored_time,
)
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources.comparison_file import ComparisonFile

# In these queries, $1 is a list of sources. In `SIGNATURES` and `VERSIONS`, $2 is a position.
AMONG = "source IN (SELECT unnest($1::VARCHAR[]))"
# Any edit of a source's states changes one of these figures, or adds to its change feed.
SIGNATURES = f"""
    SELECT source, bool_or(aspect = 'traits'), concat_ws(' ', count(*), max(since), (
        SELECT max(sequence) FROM feed WHERE feed.source = states.source
    ))
    FROM internal.states WHERE {AMONG} AND since <= $2 GROUP BY source
"""
# A "state" is one stored aspect of a record. An offer's version is a hash of its states and of its
# source's layout, which is the table's columns and key. $3 has a digest of each source's layout.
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
    has_codes: bool  # it has a column or a trait that can give an offer a code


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
        # All offers of these sources are needed, even those that share no code with another.
        whole = named_sources(file) | set(chosen if unmatched else ())
        # The stored rows cover all sources, but lack unmatched offers and compare.yaml's warnings.
        is_like_view = not whole and self._sources.keys() <= set(chosen)
        if is_like_view and self._inputs(file) == self._stored:
            return Comparison(in_product_order(self._stored_offers()), [], [])
        self._update_codes()
        offers = self._linked_offers(file, starts={*chosen, *whole}, whole=whole, changed=False)
        return compare_offers(offers, file, names, self._sources)

    def refresh_view(self) -> None:
        """Match the offers that have changed. A fault in compare.yaml becomes the view's error."""
        db, stored, problem = self._db, self._stored, None
        try:
            file = ComparisonFile(self._settings)
            wanted = self._inputs(file)
            if wanted == stored:
                return
            self._update_codes()
            self._rematch(file, wanted)
        except SourceError as error:
            wanted = IndexInputs("", stored.signatures)
            problem = str(error)
        db.execute("DELETE FROM internal.compared")
        append_rows(db, "internal.compared", [(msgspec.json.encode(wanted).decode(), problem)])

    def _inputs(self, file: ComparisonFile) -> IndexInputs:
        doubts = {name: source.doubt for name, source in self._sources.items()}
        return IndexInputs(digest_of(file.options.model_dump_json()), self._signatures, doubts)

    def _stored_offers(self) -> Iterator[ComparedOffer]:
        """Read the rows that `_stored_row` made."""
        for row in rows(self._db, "FROM internal.comparison"):
            row["last_seen_at"] = row["last_seen_at"] or self._sources[row["source"]].last_good
            yield msgspec.convert(row, ComparedOffer)

    def _rematch(self, file: ComparisonFile, wanted: IndexInputs) -> None:
        """Compare the affected offers again, and replace their stored rows and codes."""
        db = self._db
        stored = self._stored
        named = named_sources(file)
        is_all_new = wanted.options != stored.options
        # A source's offers are all compared again if compare.yaml was edited, if that file names
        # the source, or if the reason to doubt the source's prices has changed.
        anew = {
            name
            for name in wanted.doubts.keys() | stored.doubts.keys()
            if is_all_new or name in named or wanted.doubts.get(name) != stored.doubts.get(name)
        }
        offers = self._linked_offers(file, starts=anew, whole=named, changed=True)
        compared = compare_offers(offers, file, (), self._sources).offers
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
        append_rows(db, "internal.comparison", map(self._stored_row, compared))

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
        # One source can be compared with itself only if it lists several shops' pages, or has a
        # `compare_by` column.
        if len(columns) < 2 and not any(each.is_list or each.product for each in columns):
            return {}
        found = self._db.execute(SIGNATURES, [list(self._sources), self._position]).fetchall()
        signatures = {}
        for name, has_traits, edits in found:
            source = self._sources[name]
            has_codes = has_traits or source.columns.has_codes
            signatures[name] = OffersSignature(f"{edits} {source.layout}", has_codes)
        return signatures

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
        # Without a stored index, the table may not exist, so use an empty one of the same shape.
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
        """Return the offers that share a code, even indirectly, with one of the sources `starts`.

        With `changed`, also start from the offers that have changed. All offers of the sources in
        `whole` are returned in any case.
        """
        db = self._db
        # Start from the codes of `starts`, the products that compare.yaml names under `same` (such
        # a name counts as the user's own code), and the old and new codes of the changed offers.
        db.execute(
            f"""
            CREATE OR REPLACE TEMPORARY TABLE wanted AS SELECT code FROM codes WHERE {AMONG}
            UNION SELECT unnest($2::VARCHAR[])
            UNION SELECT unnest(codes) FROM (FROM outdated UNION ALL FROM new_codes) WHERE $3
            """,
            [list(starts), [own_code(name) for name in file.options.same], changed],
        )
        # Each round adds codes and returns how many, until there are no more.
        while scalar(db, WIDEN):
            pass
        db.execute(LINKED)
        db.execute(
            f"INSERT INTO linked SELECT source, key, true FROM internal.states WHERE {AMONG} "
            "AND aspect = 'record'",
            [list(whole)],
        )
        # Only the offers marked `is_shared` are read: those that share a code with another, and
        # those just added for `whole`. But if compare.yaml declares matches, all are read, since it
        # may join an offer that is alone with its own code.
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
