"""Time `compare`, publishing and `sync` for small sources that stand beside a large one.

python benchmarks/comparing.py [--records N] [--database URL | --no-sync]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

from measuring import PIPELINE, declare, timed
from stdnum import ean

from extraction_pipeline.common.records import Record
from extraction_pipeline.history import Snapshot, Warehouse
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import require_source

SMALL = 100  # records, all of which the large source sells too


def commit(settings: Settings, name: str, records: int, first_price: int) -> None:
    """Store a visit of `records` offers with barcodes. Only the first one's price varies."""
    made = []
    for number in range(records):
        url, body = f"https://{name}.example/p/{number}", f"952{number:09}"
        values = {"name": f"Kettle {number}", "gtin": body + ean.calc_check_digit(body), "url": url}
        values |= {"price": f"{50 if number else first_price}.90", "price_currency": "EUR"}
        made.append(Record(url, values, key=url))
    schema, now = require_source(settings, name).table, datetime.now(UTC)
    Warehouse(settings).commit(
        Snapshot(source=name, visit=uuid4().hex, observed_at=now, schema=schema, records=made)
    )


def report(label: str, work: Callable[[], object]) -> None:
    """Print the time that a function takes in this process."""
    cpu, wall = time.process_time(), time.perf_counter()
    work()
    print(f"{label}: {time.perf_counter() - wall:.2f} s, {time.process_time() - cpu:.2f} s of CPU")


def run(label: str, *command: object) -> str:
    """Print the time and memory that a command takes, and return its output."""
    result = timed(command)
    print(f"{label}: {result}", flush=True)
    return result.output


def measure(folder: Path, records: int, database: str | None) -> None:
    settings = Settings(folder / "data")
    command, publish = [*PIPELINE, "--data", settings.data], Warehouse(settings).publish
    for name, size in ("large", records), ("north", SMALL), ("south", SMALL):
        declare(settings.data, name, urls=[f"https://{name}.example/"], preset="product")
        commit(settings, name, size, 40)
    report("first publishing", publish)
    print(f"the warehouse: {settings.published.stat().st_size / 1e6:.0f} MB")
    if database:
        run("first sync", *command, "sync", database)
    for name, size in ("north", SMALL), ("large", records):
        commit(settings, name, size, 39)
        report(f"publishing one change in {name}", publish)
        if database:
            run("its sync", *command, "sync", database)
    compared = run(
        "compare north south", *command, "compare", "north", "south", "--format", "jsonl"
    )
    if len(compared.splitlines()) != 2 * SMALL:
        raise SystemExit("`compare` did not find every offer.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--database", help="an empty one to sync to; by default a SQLite file")
    parser.add_argument("--no-sync", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        address = arguments.database or f"sqlite:///{scratch}/synced.db"
        measure(Path(scratch), arguments.records, None if arguments.no_sync else address)
