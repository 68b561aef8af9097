"""Time visits to a long HTML table and a long CSV file, beside pandas.

    python benchmarks/tables.py [--share 0.1] [--only html|csv]

Each is served on loopback, declared by `add`, and visited three times: at first, with a 304, and
after a tenth of its prices have changed.
"""

import argparse
import hashlib
import random
import re
import sys
import tempfile
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from measuring import PIPELINE, timed

HTML_ROWS, CSV_ROWS = 50_000, 1_000_000
WORDS = "Steel Glass Copper Iron Clay Tin Oak Slate".split()
PANDAS = """
import sys, time, pandas
started = time.process_time()
getattr(pandas, sys.argv[1])(sys.argv[2])
print(f"{time.process_time() - started:.1f} s of CPU for the call")
"""


def rows(count: int) -> Iterator[tuple[str, ...]]:
    chance = random.Random(count)
    for number in range(count):
        name = f"{chance.choice(WORDS)} {chance.randrange(1000)}"
        price = f"{chance.randrange(100, 50_000) / 100:.2f}"
        day = f"2026-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}"
        yield f"K{number:06}", name, price, str(chance.randrange(200)), day


def html_table(count: int) -> bytes:
    head = "<tr><th>SKU</th><th>Name</th><th>Price</th><th>Left</th><th>Counted on</th></tr>"
    body = "".join(
        f'<tr><td><a href="/item/{sku}">{sku}</a></td><td>{name}</td><td>${price}</td>'
        f"<td>{left}</td><td>{day}</td></tr>\n"
        for sku, name, price, left, day in rows(count)
    )
    table = f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
    return f'<html lang="en"><title>Stock</title><body><h1>Stock</h1>{table}</body></html>'.encode()


def csv_table(count: int) -> bytes:
    """Leave out the dates, so that a million rows fit the limit on a page's size."""
    return "".join(
        ["sku,name,price,left\n", *(",".join(row[:4]) + "\n" for row in rows(count))]
    ).encode()


def serve(files: dict[str, bytes]) -> str:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = files.get(self.path[1:], b"")
            tag = f'"{hashlib.md5(body).hexdigest()}"'
            is_known = self.headers["If-None-Match"] == tag
            self.send_response(404 if not body else 304 if is_known else 200)
            self.send_header("Content-Type", "text/csv" if ".csv" in self.path else "text/html")
            self.send_header("ETag", tag)
            self.send_header("Content-Length", "0" if is_known else str(len(body)))
            self.end_headers()
            self.wfile.write(b"" if is_known else body)

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def measure(name: str, files: dict[str, bytes], site: str, folder: Path) -> None:
    command = [*PIPELINE, "--data", folder / name]
    url = f"{site}/{name}"
    print(f"{name}, add:", timed([*command, "add", url, "--name", "stock", "--delay", "0"]))
    print(f"{name}, first visit:", timed([*command, "run"]))
    print(f"{name}, answered with 304:", timed([*command, "run"]))
    files[name] = re.sub(rb"(\.\d)0\b", rb"\g<1>9", files[name])
    print(f"{name}, a tenth changed:", timed([*command, "run"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1, help="of the full number of rows")
    parser.add_argument("--only", choices=("html", "csv"))
    options = parser.parse_args()
    files = {"short.html": html_table(20)}
    if options.only != "csv":
        files["long.html"] = html_table(int(HTML_ROWS * options.share))
    if options.only != "html":
        files["long.csv"] = csv_table(int(CSV_ROWS * options.share))
    site = serve(files)
    with tempfile.TemporaryDirectory() as folder:
        for name, body in files.items():
            print(f"{name}: {len(body) / 1e6:.1f} MB")
            measure(name, files, site, Path(folder))
            if name.startswith("long"):
                reader = "read_csv" if name.endswith("csv") else "read_html"
                peer = timed([sys.executable, "-c", PANDAS, reader, f"{site}/{name}"])
                print(f"{name}, pandas.{reader}: {peer.output.strip()}; the process {peer}")


if __name__ == "__main__":
    main()
