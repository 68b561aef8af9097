"""Cache each source's newest snapshot and selectors in a small file, its "head".

Every visit starts by asking for these. With the file, it need not open the warehouse or wait for
its lock. The file is deleted before its source is written to and saved afterwards, so it can be
missing but never out of date.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from extraction_pipeline.history.sql import Connection
from extraction_pipeline.history.tables import logs
from extraction_pipeline.history.tables.catalog import Catalog, StoredSnapshot


class Head(Struct):
    """Hold a source's last usable snapshot, its version number, and the latest selectors."""

    version: int  # how many usable snapshots there are, up to and including this one
    snapshot: StoredSnapshot | None
    selectors: dict[str, Any] | None


def head_before(db: Connection, source: str, position: str) -> Head:
    """Read from the warehouse the last snapshot before a position, and the latest selectors.

    A position is a visit's time and id as one text. Failed visits are skipped.
    """
    version, snapshot, _ = Catalog(db, source).place(position)
    _, selectors = logs.latest_selectors(db, source)
    return Head(version, snapshot, selectors)


def load_head(file: Path) -> Head | None:
    """Read a head file, or return None if it is missing or incomplete."""
    try:
        return msgspec.json.decode(file.read_bytes(), type=Head)
    except (OSError, msgspec.DecodeError):  # missing, or not written to its end
        return None


def save_head(file: Path, head: Head) -> None:
    """Write a head file, ignoring errors."""
    with suppress(OSError):  # the warehouse has the same answer
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(msgspec.json.encode(head))
