"""Time what a visit costs beyond its pages: with many sources, after many visits, and at start-up.

python benchmarks/overhead.py [--sources 200] [--visits 300]
"""

import argparse
import statistics
import sys
import tempfile
import time
from decimal import Decimal
from pathlib import Path

from measuring import PIPELINE, declare, timed

from extraction_pipeline.cli.demo.shop import Product, Shop, serve
from extraction_pipeline.history import Warehouse
from extraction_pipeline.orchestration.partitions import today
from extraction_pipeline.orchestration.runner import open_runner
from extraction_pipeline.settings import Settings

LOAD_DEFINITIONS = """
import sys
from extraction_pipeline.orchestration import build_definitions
build_definitions(sys.argv[1]).get_repository_def().load_all_definitions()
"""
# Single visits vary, so an early and a late time are each the median of this many visits.
NEIGHBOURS = 5


def declare_shop(data: Path, name: str, origin: str) -> None:
    fields = {"name": {"css": ".name"}, "price": {"type": "price", "css": ".price"}}
    keys = {"records": "many", "fields": fields, "fetch": {"delay": 0}, "schedule": "daily"}
    declare(data, name, urls=[f"{origin}/kettles"], **keys)


def many_sources(data: Path, count: int) -> None:
    """Time `run` and the reading commands on a data folder with many small sources."""
    shop = Shop()
    command = [*PIPELINE, "--data", data]
    with serve(shop) as origin:
        for number in range(count):
            declare_shop(data, f"shop_{number}", origin)
        for visit in ("first", "second"):
            run = timed([*command, "run"])
            print(f"{count} sources, {visit} visit: {run}; {run.seconds / count:.3f} s each")
            shop.products["Glass Kettle"].price += 1
    print(f"loading their definitions: {timed([sys.executable, '-c', LOAD_DEFINITIONS, data])}")
    for arguments in (
        ["--help"],
        ["records", "shop_0"],
        ["changes", "shop_0"],
        ["records"],
        ["changes"],
    ):
        seconds = statistics.median(timed([*command, *arguments]).seconds for _ in range(3))
        print(f"{' '.join(arguments)}: {seconds:.2f} s")


def many_visits(data: Path, count: int) -> None:
    """Compare late visits of a source with early ones, in one process to leave out start-up."""
    products = [Product(f"Kettle {number}", Decimal(10 + number)) for number in range(100)]
    seconds = []
    with serve(Shop({product.name: product for product in products})) as origin:
        declare_shop(data, "shop", origin)
        for visit in range(count):
            for product in products[visit % 20 :: 20]:
                product.price += 1
            started = time.perf_counter()
            with open_runner(Settings(data), today()) as runner:
                run = runner.materialize("shop", today(), "visit")
            Warehouse(Settings(data)).publish()
            seconds.append(time.perf_counter() - started)
            if run.error or (visit and run.reports[0].changed != 5):
                sys.exit(f"Visit {visit + 1} went wrong: {run}")
    early, late = (
        statistics.median(seconds[2:][:NEIGHBOURS]),
        statistics.median(seconds[-NEIGHBOURS:]),
    )
    print(f"visit 3: {early:.3f} s; visit {count}: {late:.3f} s; {late / early:.2f} times as long")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", type=int, default=200)
    parser.add_argument("--visits", type=int, default=300)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.sources:
            many_sources(Path(scratch, "sources"), args.sources)
        if args.visits:
            many_visits(Path(scratch, "visits"), args.visits)


if __name__ == "__main__":
    main()
