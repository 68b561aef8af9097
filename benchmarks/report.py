"""Time the reports, exports and alerts, on one large source and on many small ones.

python benchmarks/report.py [--records N] [--sources N] [--no-browser]
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import measuring
from playwright.sync_api import sync_playwright

from extraction_pipeline.common.records import Evidence, Record
from extraction_pipeline.fetching.browser.launching import QUIET_FLAGS, find_browser
from extraction_pipeline.history import Snapshot, Warehouse
from extraction_pipeline.outputs.alerts import describe_undelivered, send_alerts
from extraction_pipeline.reporting import source_status, write_report
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source, load_source

# The variable is never set, so a digest is written and nothing is sent.
UNSET = "BENCHMARK_ALERT_ADDRESS"
SOURCE = f"urls: https://shop.example/\npreset: product\nalerts:\n  to: ${{{UNSET}}}\n"


def make_record(number: int, price: int) -> Record:
    url = f"https://shop.example/p/{number}"
    values = {"name": f"Kettle {number}", "price": f"{price}.90", "price_currency": "EUR"}
    values |= {"sku": f"K-{number}", "in_stock": True, "url": url}
    evidence = {name: Evidence("preset", str(value)) for name, value in values.items()}
    return Record(url, values, evidence, key=url)


def make_source(settings: Settings, name: str, records: int, visits: int) -> Source:
    """Store daily visits in which a tenth of the prices change, and all fall in the last."""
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


def browse(settings: Settings, path: Path, records: int) -> None:
    """Time each step in the file of `report --browse`, until its result is on the page.

    The CPU time is that of the page's main thread.
    """
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=find_browser(settings), args=QUIET_FLAGS
        )
        page = browser.new_page(offline=True)
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def metric(name: str) -> float:
            metrics = session.send("Performance.getMetrics")["metrics"]
            return next(each["value"] for each in metrics if each["name"] == name)

        def step(label: str, act: Callable[[], object], result: str) -> None:
            cpu, wall = metric("TaskDuration"), time.perf_counter()
            act()
            page.locator(result).first.wait_for()
            wall, cpu = time.perf_counter() - wall, metric("TaskDuration") - cpu
            print(f"  {label:<28}{cpu:6.2f} s CPU {wall:6.2f} s wall")

        last, search = records - 1, page.locator("#search")
        first_row = "#records-table tbody tr:first-child:has-text('{}')".format
        step("open it", lambda: page.goto(path.as_uri()), "#movers")
        step("list the records", lambda: page.click(".bar a[href='#records']"), "tbody .record")
        step("sort by price", lambda: page.click("th:has-text('Price')"), "th[aria-sort=ascending]")
        step(
            "filter",
            lambda: page.select_option("#filter-show", "down"),
            "th[aria-sort]:has-text('Move')",
        )
        for label, number in ("first search", last - 1), ("next search", last):
            query = f"shop.example/p/{number}"
            step(label, lambda q=query: search.fill(q), first_row(f"K-{number}"))
        step("open a record", lambda: page.click("tbody .record a"), ".plot svg")
        print(f"  {'the heap of its scripts':<28}{metric('JSHeapUsedSize') / 1e6:6.0f} MB")


def time_commands(settings: Settings) -> None:
    """Time whole commands, with their start-up."""
    out = settings.data / "out"
    commands = {
        "report": ["--output", f"{out}.html"],
        "report --browse": ["--output", f"{out}.html"],
        "changes": ["--since", "30d"],
        "changes --format jsonl": ["--since", "30d"],
        "export changes": ["--output", f"{out}.csv"],
        "sync": [f"sqlite:///{out}.db"],
    }
    for name, arguments in commands.items():
        command = [*measuring.PIPELINE, "--data", settings.data, *name.split(), *arguments]
        print(f"  `{name}`: {measuring.timed(command)}", flush=True)


def measure(sources: int, records: int, visits: int, *, in_browser: bool = False) -> None:
    """Fill a new data folder, and time the reports, the commands and an alert on it."""
    with tempfile.TemporaryDirectory() as folder:
        settings, page = Settings(Path(folder)), Path(folder, "report.html")
        made = [make_source(settings, f"shop-{n}", records, visits) for n in range(sources)]
        (log,) = Warehouse(settings).query("SELECT count(*) AS rows FROM changes")
        print(f"{sources} x {records:,} records, {visits} visits, {log['rows']:,} changes")
        timed("report", lambda: write_report(settings, page))
        print(f"  {'its size':<28}{page.stat().st_size / 1000:6.0f} kB")
        time_commands(settings)
        browsable = settings.data / "out.html"
        print(f"  {'the size of --browse':<28}{browsable.stat().st_size / 1000:6.0f} kB")
        if in_browser:
            browse(settings, browsable, records)
        timed("status", lambda: source_status(settings))
        timed("one source's digest", lambda: send_alerts(settings, made[0]))
        if not describe_undelivered(settings, made[0]):
            raise SystemExit("No digest was written.")
        timed("one source with no news", lambda: send_alerts(settings, made[0]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=100_000)
    parser.add_argument("--sources", type=int, default=200)
    parser.add_argument("--no-browser", action="store_true", help="leave out Chromium's times")
    arguments = parser.parse_args()
    os.environ.pop(UNSET, None)
    measure(1, arguments.records, visits=7, in_browser=not arguments.no_browser)
    if arguments.sources:
        measure(arguments.sources, 20, visits=2)
