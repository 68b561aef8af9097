"""Time the warehouse: a large commit beside bare DuckDB, a long history, and many small sources.

python benchmarks/commit.py [large] [long] [many] [--records N]
"""

import argparse
import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import duckdb

from extraction_pipeline.common.records import Evidence, Record
from extraction_pipeline.history import Snapshot, Warehouse
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Field, Schema

FIELDS = {
    "url": "url",
    "name": "text",
    "sku": "text",
    "brand": "text",
    "price": "decimal",
    "stock": "integer",
    "rating": "number",
    "in_stock": "boolean",
    "released": "date",
    "image": "url",
}
SQL_TYPES = {"decimal": "DECIMAL(18, 2)", "integer": "BIGINT", "number": "DOUBLE"}
SQL_TYPES |= {"boolean": "BOOLEAN", "date": "DATE"}
SCHEMA = Schema({name: Field(type=kind) for name, kind in FIELDS.items()}, many=True, key=("url",))
READ = """
import sys
from extraction_pipeline.history import Warehouse
from extraction_pipeline.settings import Settings
assert list(getattr(Warehouse(Settings.from_env(sys.argv[1])), sys.argv[2])(sys.argv[3]))
"""


def make_records(count: int) -> list[Record]:
    return [make_record(number) for number in range(count)]


def make_record(number: int) -> Record:
    """Return a product with ten fields. Its code is a hash, so keys do not come in order."""
    code = f"{number * 2654435761 % 2**32:08x}"
    values = {
        "url": f"https://shop.example/p/{code}",
        "name": f"Steel kettle {code}, {number % 30 / 10} l",
        "sku": f"K-{number:07}",
        "brand": f"Brand {number % 500}",
        "price": f"{number % 900 + 5}.90",
        "stock": number % 77,
        "rating": number % 50 / 10 if number % 3 else None,
        "in_stock": number % 9 > 0,
        "released": f"2025-{number % 12 + 1:02}-{number % 28 + 1:02}",
        "image": f"https://shop.example/i/{code}.jpg",
    }
    evidence = {name: Evidence("selectors", str(value)) for name, value in values.items()}
    return Record(f"https://shop.example/all?page={number // 50}", values, evidence, values["url"])


def change_prices(records: list[Record], visit: int) -> None:
    """Change one price in a hundred, and at least one."""
    for record in records[visit % min(len(records), 100) :: 100]:
        record.values["price"] = f"{1000 + visit}.00"


def snapshot(source: str, visit: int, records: list[Record]) -> Snapshot:
    moment = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=visit)
    return Snapshot(
        source=source,
        visit=f"{moment:%Y%m%dT%H%M%S}",
        observed_at=moment,
        schema=SCHEMA,
        records=records,
        memory={"visit": visit},
    )


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Return the seconds of CPU and the seconds on the clock that a function takes."""
    cpu, wall = cpu_time(), time.perf_counter()
    work()
    return cpu_time() - cpu, time.perf_counter() - wall


def cpu_time() -> float:
    """Return the CPU seconds so far of this process and of its finished children."""
    children = os.times()
    return time.process_time() + children.children_user + children.children_system


def report(label: str, timings: list[tuple[float, float]]) -> float:
    """Print the median times, and return that of the CPU."""
    cpu, wall = map(statistics.median, zip(*timings, strict=True))
    print(f"{label:<58}{cpu * 1000:8.0f} ms of CPU{wall * 1000:8.0f} ms on the clock")
    return cpu


def bare_load(db: duckdb.DuckDBPyConnection, table: str, records: list[Record]) -> None:
    columns = ", ".join(f"{name} {SQL_TYPES.get(kind, 'VARCHAR')}" for name, kind in FIELDS.items())
    db.execute(f"CREATE {table} ({columns})")
    with db.appender(table.split()[-1]) as appender:
        appender.append_rows(tuple(record.values.values()) for record in records)


def bare_load_and_join(file: Path, records: list[Record]) -> None:
    """Find the changed records with DuckDB alone, as a baseline that stores nothing."""
    differs = " OR ".join(f"before.{name} IS DISTINCT FROM today.{name}" for name in FIELDS)
    with duckdb.connect(file) as db:
        bare_load(db, "TEMPORARY TABLE today", records)
        join = f"SELECT today.* FROM today FULL JOIN before USING (url) WHERE {differs}"
        assert len(db.execute(join).fetchall()) >= len(records) // 100


def large(folder: Path, count: int) -> None:
    """Time commits of one large source beside bare DuckDB, and then of a small neighbour."""
    settings, records = Settings(folder), make_records(count)
    gc.freeze()  # otherwise the side that runs first pays for garbage collection over the input
    warehouse, working = Warehouse(settings), settings.state / "warehouse.duckdb"
    with duckdb.connect(folder / "bare.duckdb") as db:
        bare_load(db, "TABLE before", records)
    first = timed(partial(warehouse.commit, snapshot("large", 0, records)))
    report(f"First commit of {count:,} records", [first])
    sizes, bare, ours = [working.stat().st_size], [], []
    for visit in (1, 2, 3):
        change_prices(records, visit)
        bare.append(timed(partial(bare_load_and_join, folder / "bare.duckdb", records)))
        ours.append(timed(partial(warehouse.commit, snapshot("large", visit, records))))
        sizes.append(working.stat().st_size)
    ratio = report("Diff and commit, 1% changed", ours) / report("Bare DuckDB load and join", bare)
    print(f"Ratio of CPU: {ratio:.2f}")
    print("Warehouse after each visit, MB:", *(f"{size / 1e6:.1f}" for size in sizes))
    small = make_records(20)
    report("A small source beside it", [visit_once(warehouse, "small", n, small) for n in range(9)])
    read_in_new_process(folder, "small")


def visit_once(
    warehouse: Warehouse, source: str, visit: int, records: list[Record]
) -> tuple[float, float]:
    """Time what one visit asks of the warehouse: the previous snapshot, and a commit."""
    change_prices(records, visit)
    return timed(
        lambda: (warehouse.previous(source), warehouse.commit(snapshot(source, visit, records)))
    )


def long(folder: Path) -> None:
    """Compare a source's 300th visit with its third. They take turns, to meet the same load."""
    records = make_records(1000)
    old = Warehouse(Settings(folder / "old"))
    for visit in range(290):
        visit_once(old, "shop", visit, records)
    third, late = [], []
    for visit in range(290, 310):
        young, fresh = Warehouse(Settings(folder / str(visit))), make_records(len(records))
        third.append([visit_once(young, "shop", number, fresh) for number in range(3)][-1])
        late.append(visit_once(old, "shop", visit, records))
    ratio = report("Visits 291 to 310 of 1,000 records", late) / report("Visit 3", third)
    print(f"Ratio of CPU: {ratio:.2f}")


def many(folder: Path) -> None:
    """Time commits and publishing for 200 small sources."""
    warehouse = Warehouse(Settings(folder))
    sources = {f"source-{number}": make_records(20) for number in range(200)}
    for visit, label in enumerate(("first", "second")):
        timings = [visit_once(warehouse, name, visit, each) for name, each in sources.items()]
        report(f"One of 200 sources of 20 records, {label} visit", timings)
    report("Publishing them", [timed(warehouse.publish)])
    read_in_new_process(folder, "source-7")


def read_in_new_process(folder: Path, source: str) -> None:
    """Time reading a source's records and changes, including Python's start-up."""
    for method in ("records", "changes"):
        command = [sys.executable, "-c", READ, str(folder), method, source]
        runs = [timed(partial(subprocess.run, command, check=True)) for _ in range(5)]
        report(f"Its {method} in a new process, imports included", runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="large|long|many")
    parser.add_argument("--records", type=int, default=1_000_000)
    arguments = parser.parse_args()
    parts = {"large": partial(large, count=arguments.records), "long": long, "many": many}
    for name in arguments.parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
