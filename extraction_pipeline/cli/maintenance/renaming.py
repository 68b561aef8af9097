"""Move a source's history to a new name for `rename`, and notice a renamed file for `status`."""

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.errors import UsageError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.outputs.alerts.outbox import outbox_path
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources.loading import NAME, load_sources, source_files

FILED_BY_SOURCE = ("snapshots", "visits")
NEWEST_DEFINITIONS = """
    SELECT source, arg_max(definition, observed_at) AS definition, min(observed_at) AS first,
        max(observed_at) AS last
    FROM snapshots GROUP BY source
"""


def rename_source(settings: Settings, old: str, new: str) -> None:
    """Rename a source's history, archive folders and alert state, and its file if need be."""
    warehouse = Warehouse(settings)
    archive = Archive(settings.archive)
    files = source_files(settings)
    stored = warehouse.sources()
    if old not in stored:
        raise UsageError(f"`{old}` has no history. These have: {', '.join(stored) or 'none'}.")
    if not NAME.fullmatch(new) or new == old:
        raise UsageError("Give a new name, with only a to z, digits, `_`, `-` and single dots.")
    if old in files and (new in files or new in stored):
        raise UsageError(f"`{new}` is another source. To join the two, delete the file of `{old}`.")
    if twins := [n for n in {*stored, *files} - {old, new} if n.casefold() == new.casefold()]:
        raise UsageError(f"`{new}` differs only in case from `{twins[0]}`, as SQL's names may not.")
    if old not in files and new not in files:
        raise UsageError(f"{settings.sources} has no file for `{old}` or `{new}`. Check the names.")
    # Copied first and deleted last, so that a kill leaves a whole history under one of the names.
    for top in FILED_BY_SOURCE:
        paths = archive.walk(f"{top}/{old}")
        archive.copy_to(archive, {path: path.replace(f"/{old}/", f"/{new}/", 1) for path in paths})
    for path in files.get(old, ()):
        path.rename(path.with_name(new + "".join(path.suffixes[-1:])))
    warehouse.rename(old, new)
    warehouse.publish()
    if outbox_path(settings, old).exists() and not outbox_path(settings, new).exists():
        outbox_path(settings, old).replace(outbox_path(settings, new))
    # On some disks, names that differ only in case are one folder.
    for top in (*FILED_BY_SOURCE, "work") if old.casefold() != new.casefold() else ():
        archive.delete_folder(f"{top}/{old}")


def likely_renamed(settings: Settings) -> dict[str, str | None]:
    """Map each source that has a history but no file to the newer source defined like it.

    The value is None unless exactly one is. A source is left out if no source is newer.
    """
    files = source_files(settings)
    stored = {row["source"]: row for row in Warehouse(settings).query(NEWEST_DEFINITIONS)}
    orphans = sorted(stored.keys() - files.keys())
    sources = load_sources(settings)[0] if orphans else []
    found: dict[str, str | None] = {}
    for old in orphans:
        newer = [
            each
            for each in sources
            if each.name not in stored or stored[each.name]["first"] > stored[old]["last"]
        ]
        alike = [each for each in newer if each.definition == stored[old]["definition"]]
        if newer:
            found[old] = alike[0].name if len(alike) == 1 else None
    return found
