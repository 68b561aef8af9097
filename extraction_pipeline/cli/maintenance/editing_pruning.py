"""Shrink the archive's old snapshots, for `prune`. Every visit can still be read and undone."""

from collections.abc import Sequence
from datetime import date

from extraction_pipeline.cli.maintenance.backups import apart_from_other_upkeep
from extraction_pipeline.history import Warehouse
from extraction_pipeline.settings import Settings


def prune_snapshots(
    settings: Settings, names: Sequence[str], first_kept: date, *, dry_run: bool = False
) -> int:
    """Delete the snapshot files from before a day that no visit needs, and return how many.

    Visits that an earlier release stored whole are first stored as their differences.
    """
    warehouse = Warehouse(settings)
    sources = [name for name in warehouse.sources() if name in (names or [name])]
    if not sources:
        return 0
    with apart_from_other_upkeep(settings):
        rewritten = sum(warehouse.compact(each, first_kept, dry_run=dry_run) for each in sources)
        if dry_run:
            return rewritten + sum(
                warehouse.sweep(each, first_kept, dry_run=True) for each in sources
            )
        warehouse.publish()  # a lost warehouse is restored from the copy, which names files too
        return sum(warehouse.sweep(each, first_kept) for each in sources)
