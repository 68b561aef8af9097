"""A backup is a data folder of its own, with the archive inside it."""

import shutil
from collections.abc import Collection
from fnmatch import fnmatch
from pathlib import Path

from extraction_pipeline.archive import Archive
from extraction_pipeline.archive.local import sync_paths
from extraction_pipeline.archive.store import page_path
from extraction_pipeline.errors import UsageError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.settings import Settings
from extraction_pipeline.visits.archived import pages_listed_in

# Lists of visits come before pages, so that every page that they name is there.
ARCHIVED = ("snapshots", "visits", "pages", "replies")
# Copied in another way, or made again. Dagster's runs are no part of the data.
LEFT_OUT = (
    *("archive", "extractions.duckdb*", ".*.partial*", "*.lock", "*/__pycache__"),
    *("state/warehouse.*", "state/heads", "state/unpublished", "state/runs", "dagster/*"),
)
KEPT = "dagster/dagster.yaml"


def back_up(settings: Settings, target: Path) -> None:
    """Runs may go on meanwhile. The folder appears whole or not at all."""
    target = target.expanduser().resolve()
    if target.is_relative_to(settings.data):
        raise UsageError(f"{target} is inside the data folder. Name a folder outside it.")
    _require_empty(target, "Name a new folder for each backup.")
    partial = target.with_name(f".{target.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    try:
        _copy(settings, Settings(partial))
        partial.replace(target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    sync_paths([target.parent])


def restore_backup(backup: Path, settings: Settings) -> None:
    origin = Settings(backup.expanduser().resolve())
    if not (origin.published.exists() or origin.sources.is_dir()):
        raise UsageError(f"{origin.data} is not a backup: it has no sources and no warehouse.")
    _require_empty(settings.data, "Move it away, or restore into another one with --data.")
    _copy(origin, settings)


def _require_empty(folder: Path, mend: str) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise UsageError(f"{folder} is not empty, and nothing is overwritten. {mend}")


def _copy(origin: Settings, target: Settings) -> None:
    def left_out(folder: str, names: list[str]) -> Collection[str]:
        paths = {name: Path(folder, name).relative_to(origin.data).as_posix() for name in names}
        return [
            name
            for name, path in paths.items()
            if path != KEPT and any(fnmatch(path, pattern) for pattern in LEFT_OUT)
        ]

    target.data.mkdir(parents=True, exist_ok=True)
    # The warehouse comes first: every file that it names was written before it.
    Warehouse(origin).copy_to(target.published)
    shutil.copytree(origin.data, target.data, ignore=left_out, dirs_exist_ok=True)
    sync_paths([target.data, *target.data.rglob("*")])
    archive, copy = Archive(origin.archive), Archive(target.archive)
    for folder in ARCHIVED:
        archive.copy_to(copy, {path: path for path in archive.walk(folder)})
    # A visit may name pages that `prune` has set aside.
    absent = pages_listed_in(copy, copy.walk("visits")).difference(copy.page_digests())
    archive.copy_to(copy, {path: path for path in map(page_path, absent)})
