"""Time each feature through each way in that offers it, on a small and a ten times larger input.

    python benchmarks/ways_in.py [--share 1]

The ways in are the command line, the running Dagster UI, and a Python program. The inputs are
generated and served on loopback. Every time includes the start of its process. A run in the UI is
timed from its launch through GraphQL until the UI calls it finished.
"""

import argparse
import json
import random
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from measuring import ENVIRONMENT, PIPELINE, Measured, declare, timed
from stdnum import ean

# The small sizes: a shop's products, a table's rows, a document's sections, and pages to extract.
SMALL = {"shop": 40, "table": 4_000, "document": 50, "extract": 20}
PER_PAGE = 20
WORDS = "oak linen brass wool slate amber lamp stool shelf rug vase tray bench clock bowl".split()

VISIT = """
import sys
from extraction_pipeline.orchestration import build_definitions
job = build_definitions(sys.argv[1]).resolve_job_def("visit_source")
quiet = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}
job.execute_in_process(partition_key=sys.argv[2], run_config=quiet)
"""
EXTRACT = """
import sys
from extraction_pipeline import extract, fetch
origin, count, cache = sys.argv[1:]
fields, examples = {"name": "text", "price": "price"}, {"name": "Lamp 0", "price": "10.50"}
for n in range(int(count)):
    page = fetch(f"{origin}/item/{n}", delay=0)
    result = extract(page, fields, examples=() if n else examples, cache=cache)
    assert result.data["name"] == f"Lamp {n}"
"""
REPORT = """
import sys
from pathlib import Path
from extraction_pipeline.reporting import write_report
from extraction_pipeline.settings import Settings
write_report(Settings(Path(sys.argv[1])), Path(sys.argv[1], "out.html"))
"""
QUERY = """
import sys, duckdb
assert duckdb.connect(sys.argv[1], read_only=True).execute(f"FROM {sys.argv[2]}").fetchall()
"""
SYNC_ASSETS = """
import dagster as dg
from extraction_pipeline.orchestration import build_sync_asset
defs = dg.Definitions(assets=[
    build_sync_asset(f"sqlite:///{folder}/{{size}}.db", [f"table_{{size}}"], name=f"sync_{{size}}")
    for size in ("small", "large")
])
"""
LAUNCH = """mutation($asked: ExecutionParams!) {
    launchRun(executionParams: $asked) { __typename ... on LaunchRunSuccess { run { id } } }
}"""
STATUS = "query($id: ID!) { runOrError(runId: $id) { ... on Run { status } } }"
LOCATION = "extraction_pipeline.orchestration.definitions"


def html(title: str, body: str) -> str:
    head = f"<!doctype html><html lang=en><head><title>{title}</title></head>"
    return f"{head}<body><nav><a href=/>Home</a></nav><main><h1>{title}</h1>{body}</main></body>"


def shop_pages(count: int) -> dict[str, str]:
    """Return a shop's pages by their paths: a listing in several pages, and each product's own."""
    pages = {}
    for n in range(count):
        offer = {"@type": "Offer", "price": f"{10 + n % 80}.50", "priceCurrency": "USD"}
        data = json.dumps({"@type": "Product", "name": f"Lamp {n}", "offers": offer})
        body = f"<p class=cost>${offer['price']}</p><button>Add to cart</button>"
        body += f'<script type="application/ld+json">{data}</script>'
        pages[f"/item/{n}"] = html(f"Lamp {n}", body)
    for first in range(0, count, PER_PAGE):
        numbers = range(first, min(first + PER_PAGE, count))
        cards = "".join(f"<li><a href=/item/{n}>Lamp {n}</a> ${10 + n % 80}.50" for n in numbers)
        number = first // PER_PAGE + 1
        pager = f'<a rel=next href="/?page={number + 1}">Next</a>' if numbers.stop < count else ""
        pages[f"/?page={number}" if first else "/"] = html("Lamps", f"<ul>{cards}</ul>{pager}")
    return pages


def price_list(count: int, *, every: int = 1, tenth_dearer: bool = False) -> str:
    """Return a CSV file with every so many of `count` products."""
    lines = ["name,gtin,price,in_stock"]
    for n in range(0, count, every):
        digits = f"952{n:09}"
        price = 20 + n * every % 300 + (tenth_dearer and n % 10 == 0)
        name = " ".join(random.Random(n).sample(WORDS, 3))
        lines.append(f"{name} {n},{digits}{ean.calc_check_digit(digits)},{price}.90,{n % 7 > 0}")
    return "\n".join(lines)


def document(sections: int) -> str:
    words = random.Random(0)
    texts = (" ".join(words.choices(WORDS, k=150)) for _ in range(sections))
    return html("Terms", "".join(f"<h2>Part {n}</h2><p>{t}.</p>" for n, t in enumerate(texts)))


@contextmanager
def serving(pages: dict[str, str]) -> Iterator[str]:
    """Serve the pages on a free loopback port, and yield its origin."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200 if self.path in pages else 404)
            kind = "text/csv" if self.path.endswith(".csv") else "text/html"
            body = pages.get(self.path, "").encode()
            self.send_header("Content-Type", f"{kind}; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class Inputs:
    """Hold the inputs of one size, and declare them as sources."""

    def __init__(self, size: str, factor: float) -> None:
        self.size = size
        self.counts = {name: round(count * factor) for name, count in SMALL.items()}
        self.pages = shop_pages(self.counts["shop"])
        self.pages["/terms"] = document(self.counts["document"])
        self.pages["/table.csv"] = price_list(self.counts["table"])
        self.pages["/rival.csv"] = price_list(self.counts["table"], every=4)
        self.origin = ""

    def declare_in(self, data: Path) -> None:
        fields = {"name": "text", "gtin": "text", "price": "price", "in_stock": "boolean"}
        table = {"records": "many", "key": "gtin", "fields": fields, "context": {"currency": "USD"}}
        sources = {
            "shop": ("/", {"whole_site": True, "preset": "product"}),
            "table": ("/table.csv", table),
            "rival": ("/rival.csv", table),
            "document": ("/terms", {"preset": "document"}),
        }
        for name, (path, keys) in sources.items():
            declare(
                data, f"{name}_{self.size}", urls=self.origin + path, fetch={"delay": 0}, **keys
            )

    def check_visit(self, data: Path, feature: str) -> None:
        """Stop the benchmark unless the visit stored every record."""
        command = [*PIPELINE, "--data", data, "records", f"{feature}_{self.size}", "--format=jsonl"]
        found = len(timed(command).output.splitlines())
        if found != (1 if feature == "document" else self.counts[feature]):
            sys.exit(f"{feature}_{self.size} has {found} records in {data}.")


class Ui:
    """Launch runs as the UI's buttons do."""

    def __init__(self, port: int) -> None:
        self._address = f"http://127.0.0.1:{port}/graphql"

    def ask(self, query: str, **variables: object) -> dict:
        body = json.dumps({"query": query, "variables": variables}).encode()
        request = urllib.request.Request(self._address, body, {"Content-Type": "application/json"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.load(reply)["data"]

    def launch(self, job: str, tags: dict[str, str], **selection: object) -> str:
        """Launch a run, wait for its end, and return how long that took."""
        selector = {"repositoryLocationName": LOCATION, "repositoryName": "__repository__"}
        asked = {
            "selector": selector | {"jobName": job} | selection,
            "executionMetadata": {"tags": [{"key": k, "value": v} for k, v in tags.items()]},
        }
        started = time.perf_counter()
        run = self.ask(LAUNCH, asked=asked)["launchRun"]["run"]["id"]
        while (status := self.ask(STATUS, id=run)["runOrError"]["status"]) != "SUCCESS":
            if status in ("FAILURE", "CANCELED"):
                sys.exit(f"The run of {job} with {tags or selection} failed.")
            time.sleep(0.2)
        return f"{time.perf_counter() - started:.2f} s"


@contextmanager
def running_ui(data: Path) -> Iterator[Ui]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [*PIPELINE, "--data", str(data), "ui", "--port", str(port)]
    ui = Ui(port)
    with subprocess.Popen(command, env=ENVIRONMENT, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(OSError):
                    ui.ask("{ version }")
                    break
                time.sleep(0.5)
            yield ui
        finally:
            server.terminate()


def partition(source: str) -> str:
    return f"{datetime.now(UTC).date()}|{source}"


def python(program: str, *arguments: object) -> Measured:
    return timed([sys.executable, "-c", program, *arguments])


def without_ui(inputs: Inputs, folder: Path) -> Iterator[tuple[str, str, Measured]]:
    """Yield each feature and way in, with its cost, for the command line and for Python."""
    data, other, size = folder / "command", folder / "python", inputs.size
    inputs.declare_in(data)
    inputs.declare_in(other)

    def command(*arguments: object) -> Measured:
        return timed([*PIPELINE, "--data", data, *arguments])

    for feature in ("shop", "table", "document"):
        yield feature, "command", command("run", f"{feature}_{size}")
        inputs.check_visit(data, feature)
        yield feature, "Python", python(VISIT, other, partition(f"{feature}_{size}"))
        inputs.check_visit(other, feature)
    pages = inputs.counts["extract"]
    yield "extract", "Python", python(EXTRACT, inputs.origin, pages, folder / "cache")
    yield "sync", "command", command("sync", f"sqlite:///{folder}/copy.db", f"table_{size}")

    original = inputs.pages["/table.csv"]
    inputs.pages["/table.csv"] = price_list(inputs.counts["table"], tenth_dearer=True)
    command("run", f"table_{size}", f"rival_{size}")
    inputs.pages["/table.csv"] = original
    for view in ("changes", "compare"):
        yield view, "command", command(view)
        yield view, "Python", python(QUERY, data / "extractions.duckdb", view)
    yield "report", "command", command("report")
    yield "report", "Python", python(REPORT, data)
    yield "report --browse", "command", command("report", "--browse")
    for suffix in ("csv", "parquet", "xlsx"):
        file = folder / f"records.{suffix}"
        yield (
            f"export {suffix}",
            "command",
            command("export", "records", f"table_{size}", "-o", file),
        )


def in_ui(ui: Ui, inputs: Inputs, data: Path) -> Iterator[tuple[str, str, str]]:
    for feature in ("shop", "table", "document"):
        source = f"{feature}_{inputs.size}"
        yield feature, "UI", ui.launch("visit_source", {"dagster/partition": partition(source)})
        inputs.check_visit(data, feature)
    selection = [{"path": [f"sync_{inputs.size}"]}]
    yield "sync", "UI", ui.launch("__ASSET_JOB", {}, assetSelection=selection)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1, help="scale both sizes by this much")
    share = parser.parse_args().share
    small, large = Inputs("small", share), Inputs("large", 10 * share)
    costs: dict[str, dict[str, list[object]]] = {}

    def record(results: Iterator[tuple[str, str, object]]) -> None:
        for feature, way, cost in results:
            print(f"{feature}, {way}: {cost}", file=sys.stderr)
            costs.setdefault(feature, {}).setdefault(way, []).append(cost)

    with (
        tempfile.TemporaryDirectory() as scratch,
        serving(small.pages) as small.origin,
        serving(large.pages) as large.origin,
    ):
        for inputs in (small, large):
            record(without_ui(inputs, Path(scratch, inputs.size)))
        data = Path(scratch, "ui")
        small.declare_in(data)
        large.declare_in(data)
        (data / "definitions.py").write_text(SYNC_ASSETS.format(folder=scratch))
        with running_ui(data) as ui:
            for inputs in (small, large):
                record(in_ui(ui, inputs, data))
    print(f"Small: {small.counts}\nLarge: {large.counts}\n")
    print("| Feature | Way in | Small | Large |\n|---|---|---|---|")
    for feature, ways in costs.items():
        for way, (on_small, on_large) in ways.items():
            print(f"| {feature} | {way} | {on_small} | {on_large} |")


if __name__ == "__main__":
    main()
