"""Time the report, the status and a digest, on one large source and on many small ones.

python benchmarks/report.py [--records N] [--sources N]
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from extraction_pipeline.alerts import send_alerts, undelivered
from extraction_pipeline.history import Snapshot, Warehouse
from extraction_pipeline.records import Record
from extraction_pipeline.reporting import source_status, write_report
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source, load_source

# The variable is never set, so a digest is written and nothing is sent.
UNSET = "BENCHMARK_ALERT_ADDRESS"
SOURCE = f"urls: https://shop.example/\npreset: product\nalerts:\n  to: ${{{UNSET}}}\n"


def make_record(number: int, price: int) -> Record:
    url = f"https://shop.example/p/{number}"
    values = {"name": f"Kettle {number}", "price": f"{price}.90", "price_currency": "EUR"}
    return Record(url, values | {"sku": f"K-{number}", "in_stock": True, "url": url}, key=url)


def make_source(settings: Settings, name: str, records: int, visits: int) -> Source:
    """A tenth of the prices change in each visit, and all of them fall in the last."""
    path = settings.sources / f"{name}.yaml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(SOURCE)
    source = load_source(path)
    for days in reversed(range(visits)):
        prices = (100 + n % 90 + days * (n % 10 == 0) if days else 50 for n in range(records))
        snapshot = Snapshot(
            source=name,
            visit=str(days),
            observed_at=datetime.now(UTC) - timedelta(days=days),
            schema=source.table,
            records=[make_record(number, price) for number, price in enumerate(prices)],
        )
        Warehouse(settings).commit(snapshot)
    return source


def timed(label: str, work: Callable[[], object]) -> None:
    cpu, wall = time.process_time(), time.perf_counter()
    work()
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    print(f"  {label:<28}{cpu:6.2f} s CPU {wall:6.2f} s wall")


def measure(sources: int, records: int, visits: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        settings, page = Settings(Path(folder)), Path(folder, "report.html")
        made = [make_source(settings, f"shop-{n}", records, visits) for n in range(sources)]
        (log,) = Warehouse(settings).query("SELECT count(*) AS rows FROM changes")
        print(f"{sources} x {records:,} records, {visits} visits, {log['rows']:,} changes")
        timed("report", lambda: write_report(settings, page))
        print(f"  {'its size':<28}{page.stat().st_size / 1000:6.0f} kB")
        timed("status", lambda: source_status(settings))
        timed("one source's digest", lambda: send_alerts(settings, made[0]))
        if not undelivered(settings, made[0]):
            raise SystemExit("No digest was written.")
        timed("one source with no news", lambda: send_alerts(settings, made[0]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=100_000)
    parser.add_argument("--sources", type=int, default=200)
    arguments = parser.parse_args()
    os.environ.pop(UNSET, None)
    measure(1, arguments.records, visits=7)
    measure(arguments.sources, 20, visits=2)
