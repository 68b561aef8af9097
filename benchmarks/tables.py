"""Time visits to long tables, beside pandas, or try the worst of them under a cap on memory.

    python benchmarks/tables.py [--share 0.1] [short.html long.html long.csv]
    python benchmarks/tables.py --limits [--thorough] [--share 0.1] [tall.csv wide.csv ...]

Each table is served on loopback, declared by `add`, visited, edited and visited again. With
`--limits`, each is as large as its format may be, and no process may take more than 2 GB.
"""

import argparse
import hashlib
import io
import json
import random
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

from measuring import PIPELINE, declare, timed

CAP = 2_000_000_000  # bytes
UNCHANGED_VISITS = 5  # over which the growth of the data folder is averaged
PDF_ROWS = 12  # on each page
WORDS = "Steel Glass Copper Iron Clay Tin Oak Slate".split()
BLURB = " ".join(WORDS * 9)  # makes a feed's entry about 600 bytes long
TYPES = {"csv": "text/csv", "html": "text/html", "json": "application/json"}
PANDAS = """
import sys, time, pandas
started = time.process_time()
getattr(pandas, sys.argv[1])(sys.argv[2])
print(f"{time.process_time() - started:.1f} s of CPU for the call")
"""

Row = list[str]
Rows = Iterable[Row]  # the first has the headings


def stock(count: int, columns: int, edition: int = 0) -> Iterator[Row]:
    """Yield a stock list. Its editions differ in nearly every cell but the first."""
    chance = random.Random(count + edition)
    yield ["SKU", "Name", "Price", "Left", "Counted on"][:columns]
    for number in range(count):
        name = f"{chance.choice(WORDS)} {chance.randrange(1000)}"
        price = f"{chance.randrange(6_000, 50_000) / 100:.2f}"
        day = f"2026-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}"
        yield [f"K{number:06}", name, price, str(chance.randrange(200)), day][:columns]


def counts(count: int, columns: int, edition: int = 0) -> Iterator[Row]:
    """Yield short numbers, so that the most cells fit the limit on a page's size."""
    chance, numbers = random.Random(count + edition), [str(each) for each in range(100, 1000)]
    yield ["SKU", *(f"Left in store {number}" for number in range(1, columns))]
    for number in range(count):
        yield [f"K{number:06}", *chance.choices(numbers, k=columns - 1)]


def as_csv(rows: Rows) -> bytes:
    return "".join(",".join(row) + "\n" for row in rows).encode()


def as_json(rows: Rows) -> bytes:
    head, *body = rows
    keys = ["sku", *"abcdefgh"][: len(head)]
    objects = [dict(zip(keys, [row[0], *map(int, row[1:])], strict=True)) for row in body]
    return json.dumps(objects, separators=(",", ":")).encode()


def as_html(rows: Rows) -> bytes:
    head, *body = rows
    headings = "".join(f"<th>{name}</th>" for name in head)
    signs = ["$" if name == "Price" else "" for name in head[1:]]
    lines = "".join(
        f'<tr><td><a href="/item/{sku}">{sku}</a></td>'
        + "".join(f"<td>{sign}{cell}</td>" for sign, cell in zip(signs, cells, strict=True))
        + "</tr>\n"
        for sku, *cells in body
    )
    table = f"<table><thead><tr>{headings}</tr></thead><tbody>{lines}</tbody></table>"
    return f'<html lang="en"><title>Stock</title><body><h1>Stock</h1>{table}</body></html>'.encode()


def as_feed(rows: Rows) -> bytes:
    _, *body = rows
    items = "".join(
        f"<item><guid>{sku}</guid><title>{name}</title><link>https://shop.example/{sku}</link>"
        f"<description>{left} left at {price}. {BLURB}</description>"
        f"<pubDate>{day}</pubDate></item>"
        for sku, name, price, left, day in body
    )
    return f'<rss version="2.0"><channel><title>Stock</title>{items}</channel></rss>'.encode()


def as_workbook(rows: Rows) -> bytes:
    import openpyxl

    book, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet()
    for row in rows:
        sheet.append([int(cell) if cell.isdigit() else cell for cell in row])
    book.save(file)
    return file.getvalue()


def as_catalogue(rows: Rows) -> bytes:
    """Write a Google Merchant feed."""
    _, *body = rows
    items = "".join(
        f"<item><g:id>{sku}</g:id><title>{name}</title><link>https://shop.example/{sku}</link>"
        f"<g:price>{price} EUR</g:price><g:quantity>{left}</g:quantity>"
        f"<description>{BLURB}</description></item>"
        for sku, name, price, left in body
    )
    start = '<rss version="2.0" xmlns:g="http://base.google.com/ns/1.0">'
    return f"{start}<channel><title>Stock</title>{items}</channel></rss>".encode()


def as_pdf(rows: Rows) -> bytes:
    """Write a ruled table that runs over many pages, with its heading on each."""
    from fpdf import FPDF

    head, *body = rows
    document = FPDF()
    document.set_font("helvetica", size=9)
    for start in range(0, len(body), PDF_ROWS):
        document.add_page()
        for row in [head, *body[start : start + PDF_ROWS]]:
            for cell in row:
                document.cell(35, 6, cell, border=1)
            document.ln()
    return bytes(document.output())


WRITERS = {
    "csv": as_csv,
    "json": as_json,
    "html": as_html,
    "rss": as_feed,
    "xml": as_catalogue,
    "xlsx": as_workbook,
    "pdf": as_pdf,
}


class Table(NamedTuple):
    """Describe a table by the function that makes its rows, and by its size."""

    make: Callable[[int, int, int], Iterator[Row]]
    rows: int
    columns: int


TIMED = {
    "short.html": Table(stock, 20, 5),
    "long.html": Table(stock, 50_000, 5),
    "long.csv": Table(stock, 1_000_000, 4),
}
AT_LIMITS = {
    "long.csv": Table(stock, 1_000_000, 4),  # 30 MB
    "tall.csv": Table(counts, 1_100_000, 5),  # the most rows
    "wide.csv": Table(counts, 60_000, 100),  # the most cells
    "tall.json": Table(counts, 1_100_000, 2),  # the most rows
    "tall.html": Table(stock, 142_000, 5),  # the most elements
    "tall.rss": Table(stock, 50_000, 5),  # the most entries of a feed, in 30 MB
    "tall.xml": Table(stock, 50_000, 4),  # the same, of products
    "tall.pdf": Table(stock, 1_000 * PDF_ROWS, 4),  # the most pages
    "tall.xlsx": Table(counts, 199_999, 5),  # the most cells of a workbook
}


def serve(files: dict[str, bytes]) -> str:
    """Serve the files on loopback with ETags, and return the origin."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = files.get(self.path[1:], b"")
            tag = f'"{hashlib.md5(body).hexdigest()}"'
            is_known = self.headers["If-None-Match"] == tag
            self.send_response(404 if not body else 304 if is_known else 200)
            kind = TYPES.get(self.path.rpartition(".")[2], "application/octet-stream")
            self.send_header("Content-Type", kind)
            self.send_header("ETag", tag)
            self.send_header("Content-Length", "0" if is_known else str(len(body)))
            self.end_headers()
            self.wfile.write(b"" if is_known else body)

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


class Trial:
    """Serve one table, and measure commands on a data folder that watches it."""

    def __init__(self, name: str, table: Table, data: Path, cap: int | None = None) -> None:
        self.name, self.table, self.data, self.cap = name, table, data, cap
        self.files: dict[str, bytes] = {}
        self.site = serve(self.files)
        self.url = f"{self.site}/{name}"

    def rows(self, edition: int = 0) -> Iterator[Row]:
        return self.table.make(self.table.rows, self.table.columns, edition)

    def show(self, rows: Rows) -> None:
        """Serve these rows from now on, in the format that the table's name ends in."""
        self.files[self.name] = WRITERS[self.name.partition(".")[2]](rows)

    def run(self, label: str, *arguments: object) -> None:
        result = timed([*PIPELINE, "--data", self.data, *(arguments or ["run"])], self.cap)
        print(f"{self.name}, {label}: {result}", flush=True)

    def start(self) -> None:
        """Serve the table, and time `add` and the first visit."""
        self.show(self.rows())
        print(f"{self.name}: {self.table.rows:,} rows, {len(self.files[self.name]) / 1e6:.1f} MB")
        self.run("add", "add", self.url, "--name", "stock", "--delay", "0")
        self.run("first visit")


def repriced(trial: Trial, step: int) -> Iterator[Row]:
    """Yield the table with another price in its first record, and in every `step`th after it."""
    for number, row in enumerate(trial.rows(), -1):
        yield row if number < 0 or number % step else [*row[:2], f"{row[2][:-2]}995", *row[3:]]


def time_visits(trial: Trial) -> None:
    """Time the first visit to a table, and later ones with no, one and many changes."""
    trial.start()
    trial.run("answered with 304")
    if trial.name.endswith("csv"):
        measure_growth(trial)
    for label, step in ("one price changed", sys.maxsize), ("a tenth changed", 10):
        trial.show(repriced(trial, step))
        trial.run(label)
    if trial.name.startswith("long"):
        reader = "read_csv" if trial.name.endswith("csv") else "read_html"
        peer = timed([sys.executable, "-c", PANDAS, reader, trial.url])
        print(f"{trial.name}, pandas.{reader}: {peer.output.strip()}; the process {peer}")
    if trial.name.endswith("csv"):
        time_a_neighbour(trial)


def measure_growth(trial: Trial) -> None:
    """Print what further unchanged visits add to each part of the data folder."""

    def sizes() -> Counter[str]:
        found = Counter[str]()
        for path in filter(Path.is_file, trial.data.rglob("*")):
            found[path.relative_to(trial.data).parts[0]] += path.stat().st_size
        return found

    def visit() -> None:
        for _ in range(UNCHANGED_VISITS):
            timed([*PIPELINE, "--data", trial.data, "run"])

    visit()  # Dagster's log keeps the newest runs whole, so it settles only after a few
    before = sizes()
    visit()
    growth = (
        f"{part} {(size - before[part]) / UNCHANGED_VISITS / 1000:.1f} kB"
        for part, size in sorted(sizes().items())
        if part != "sources"
    )
    print(f"{trial.name}, disk for an unchanged visit:", ", ".join(growth), flush=True)


def time_a_neighbour(trial: Trial) -> None:
    """Time a change to a one-page source beside the long table, and in a folder of its own."""
    fields = {"name": "text", "price": "price"}
    for label, data in ("beside it", trial.data), ("alone", trial.data.with_name("alone")):
        declare(data, "page", urls=f"{trial.site}/page.json", fields=fields, fetch={"delay": 0})
        for price in (20, 21):
            trial.files["page.json"] = json.dumps({"name": "Kettle", "price": price}).encode()
            result = timed([*PIPELINE, "--data", data, "run", "page"])
        print(f"{trial.name}, one page changes {label}: {result}", flush=True)


def try_the_worst(trial: Trial, is_thorough: bool) -> None:
    """Run the visits that need the most memory, such as one in which every cell changed."""
    trial.start()
    trial.show(trial.rows(edition=1))
    trial.run("every cell changed")
    if not is_thorough:
        return
    trial.show([f"L{row[0][1:]}", *row[1:]] if n else row for n, row in enumerate(trial.rows()))
    trial.run("every key changed")
    trial.run("their removal confirmed")
    file = trial.data / "sources" / "stock.yaml"
    file.write_text(file.read_text().replace("integer", "number"))
    trial.show(trial.rows(edition=2))
    trial.run("a field retyped, and every row replaced")
    today = datetime.now(UTC).date()
    trial.run("all of those replayed", "backfill", "stock", "--from", today, "--to", today)
    trial.run("verify", "verify")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of the tables; by default all")
    parser.add_argument("--share", type=float, default=1, help="of the full number of rows")
    parser.add_argument("--limits", action="store_true")
    parser.add_argument("--thorough", action="store_true", help="also change keys, and replay")
    options = parser.parse_args()
    tables = AT_LIMITS if options.limits else TIMED
    for name in options.names or tables:
        table = tables[name]._replace(rows=max(20, int(tables[name].rows * options.share)))
        with tempfile.TemporaryDirectory() as folder:
            if options.limits:
                try_the_worst(Trial(name, table, Path(folder, "data"), CAP), options.thorough)
            else:
                time_visits(Trial(name, table, Path(folder, "data")))


if __name__ == "__main__":
    main()
