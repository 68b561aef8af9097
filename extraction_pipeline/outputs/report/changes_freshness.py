"""Tell when each record was last read, so that no old value is shown as current."""

from collections.abc import Sequence
from datetime import datetime

from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.tables.views_last_seen import MARKED
from extraction_pipeline.outputs.report.health import SourceHealth


class Freshness:
    """Look up when a record or a source was last read successfully."""

    def __init__(self, warehouse: Warehouse, sources: Sequence[SourceHealth]) -> None:
        self._sources = {each.name: each for each in sources}
        rows = warehouse.query(MARKED, [list(self._sources)])
        self._marks = {(row["source"], row["key"], row["aspect"]): row["read_at"] for row in rows}

    def last_read(self, source: str, key: str, *, price: bool) -> datetime | None:
        """Return when the record, or its price, was last read. None means that it is current."""
        marked = self._marks.get((source, key, "unpriced")) if price else None
        marked = marked or self._marks.get((source, key, "unseen"))
        if marked or self._sources[source].state in ("ok", "partial"):
            return marked
        return self.last_visit(source)

    def last_visit(self, source: str) -> datetime | None:
        """Return the time of the source's last good visit."""
        good = self._sources[source].last_good
        return good["observed_at"] if good else None
