"""Look up the column types of exported tables."""

from collections.abc import Mapping, Sequence
from datetime import datetime

import msgspec

from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.layout import Column, TableLayout
from extraction_pipeline.history.sql_moments import position_after
from extraction_pipeline.history.tables.queries import layouts_query

Columns = Mapping[str, Mapping[str, Column]]  # by source


def columns_at(warehouse: Warehouse, sources: Sequence[str], as_of: datetime | None) -> Columns:
    """Return each source's columns as they were at `as_of`, or as they are now."""
    rows = warehouse.query(*layouts_query(sources, position_after(as_of)))
    return {row["source"]: msgspec.convert(row["layout"], TableLayout).columns for row in rows}
