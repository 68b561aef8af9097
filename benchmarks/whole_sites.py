"""Replay recorded visits to whole shops, and compare the table with each shop's own database.

    python benchmarks/whole_sites.py CORPUS preset|taught [SHOP...]

preset  `add ADDRESS --whole-site`, and a `run` for each visit
taught  each product's page, with fields under other names, learned from one example

Prints the shares of the values that are right and wrong, the logged changes that never happened,
and the real ones that were not logged. It uses no model and no browser.
"""

import argparse
import json
import lzma
import re
import tempfile
import threading
from collections import Counter
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import mean
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from judge import run_pipeline, squash

Table = dict[str, dict[str, Any]]  # by the shop's own id, and then by field

PRESET_FIELDS = ("name", "price", "list_price", "sku", "brand", "in_stock")
# Names that give the learner few hints, each with the database's name and the field's type.
TAUGHT_FIELDS = {
    "title": ("name", "text"),
    "cost": ("price", "price"),
    "code": ("sku", "text"),
    "maker": ("brand", "text"),
    "shelf": ("category", "text"),
    "left": ("quantity", "integer"),
    "heft": ("weight", "number"),
}
NUMERIC_FIELDS = ("price", "list_price", "quantity", "weight")


class RecordedShop(ThreadingHTTPServer):
    """Serve one recorded visit at a time, on loopback."""

    request_queue_size = 128

    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.about = folder, json.loads((folder / "site.json").read_text())
        self.host = f"127.0.0.1:{self.server_port}"
        self.responses: dict[object, dict[str, Any]] = {}
        self.requests = 0

    def open_visit(self, visit: str) -> None:
        """Serve the responses that were recorded for this visit from now on."""
        with lzma.open(self.folder / f"{visit}.jsonl.xz", "rt", encoding="utf-8") as lines:
            recorded = urlsplit(self.about["origin"]).netloc
            responses = [json.loads(line.replace(recorded, self.host)) for line in lines]
        self.responses = {_normalized(each["path"]): each for each in responses}

    def database(self, visit: str) -> Table:
        """Return what the shop's own database held at this visit."""
        return dict(json.loads((self.folder / f"{visit}.truth.json").read_text()))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: RecordedShop

    def do_GET(self) -> None:
        self.server.requests += 1
        response = self.server.responses.get(_normalized(self.path), {"status": 404})
        body, kind = (response.get("body") or "").encode(), response.get("type") or "text/html"
        self.send_response(response["status"])
        self.send_header("Content-Type", f"{kind.partition(';')[0]}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        if location := response.get("location"):
            self.send_header("Location", location)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


def _normalized(path: str) -> object:
    parts = urlsplit(path)
    return unquote(parts.path), frozenset(parse_qsl(parts.query))


def comparable(name: str, value: Any) -> Any:
    """Return a value without its spacing, case or unit."""
    if value is None or isinstance(value, bool):
        return value
    if name in NUMERIC_FIELDS and (number := re.search(r"\d+(?:[.,]\d+)?", str(value))):
        return Decimal(number[0].replace(",", "."))
    return squash(value)


def add_by_preset(shop: RecordedShop, data: Path) -> dict[str, str]:
    """Add the source, and return the database's name for each of its fields."""
    flags = ["--whole-site", "--name", "shop", "--delay", "0", "--render", "never", "--no-api"]
    run_pipeline(data, "add", f"http://{shop.host}/", *flags)
    return {name: name for name in PRESET_FIELDS}


def add_by_example(shop: RecordedShop, data: Path, products: Table) -> dict[str, str]:
    """Write a source with one example, and return the database's name for each of its fields."""
    example = products[str(shop.about["example"])]
    fields = {own: pair for own, pair in TAUGHT_FIELDS.items() if example.get(pair[0]) is not None}
    values = {own: example[name] for own, (name, _) in fields.items()}
    source = {
        "urls": [f"http://{shop.host}{each['path']}" for each in products.values()],
        "fields": {own: kind for own, (_, kind) in fields.items()},
        "examples": [{"url": f"http://{shop.host}{example['path']}", "values": values}],
        "fetch": {"render": "never", "delay": 0},
    }
    (data / "sources").mkdir()
    (data / "sources" / "shop.yaml").write_text(json.dumps(source, ensure_ascii=False))
    return {own: name for own, (name, _) in fields.items()}


def stored_table(shop: RecordedShop, data: Path, names: dict[str, str]) -> Table:
    """Read the pipeline's table by the shop's ids. A duplicate record is keyed by its address."""
    table: Table = {}
    for row in map(json.loads, run_pipeline(data, "records", "--format", "jsonl").splitlines()):
        addresses = f"{row['url']} {row['record'].get('url')}".split()
        matches = (re.search(shop.about["item"], each, re.IGNORECASE) for each in addresses)
        item = next((match[1] for match in matches if match), None)
        values = {name: comparable(name, row["record"].get(own)) for own, name in names.items()}
        table[item if item and item not in table else row["url"]] = values
    return table


def count_values(stored: Table, true: Table) -> Counter[str]:
    """Count the right, wrong and missed values. Each surplus record counts as one wrong value."""
    counts = Counter(wrong=len(stored.keys() - true.keys()))
    for item, values in true.items():
        for name, wanted in values.items():
            found = stored.get(item, {}).get(name)
            if found is not None or wanted is not None:
                counts["right" if found == wanted else "missed" if found is None else "wrong"] += 1
    return counts


def differences(before: Table, after: Table) -> set[tuple[str, str]]:
    """Return each item and field that changed. An item that came or went has no field."""
    found = {(item, "") for item in before.keys() ^ after.keys()}
    for item in before.keys() & after.keys():
        old, new = before[item], after[item]
        found |= {(item, name) for name in old.keys() & new.keys() if old[name] != new[name]}
    return found


def count_changes(stored: list[Table], true: list[Table]) -> Counter[str]:
    """Count the real, unseen and false changes between the last two visits.

    A logged change that did not happen is not false if it turns a wrong value into the right one.
    """
    logged, real = differences(*stored[-2:]), differences(*true[-2:])

    def is_false(item: str, name: str) -> bool:
        if not name:
            return (item in stored[-1]) != (item in true[-1])
        found = stored[-1][item][name]
        return true[-1].get(item, {}).get(name, found) != found

    false = sum(is_false(*change) for change in logged - real)
    return Counter(changes=len(real), unseen=len(real - logged), false=false)


def replay(shop: RecordedShop, data: Path, task: str) -> dict[str, float]:
    """Add one shop as a source, run each of its recorded visits, and return its figures."""
    visits = shop.about["visits"]
    databases = [shop.database(visit) for visit in visits]
    shop.open_visit(visits[0])
    if task == "preset":
        # Only a script links to these products, and no script was recorded.
        left_out = set().union(*shop.about.get("unlinked", {}).values())
        names = add_by_preset(shop, data)
    else:
        # A fixed list of addresses cannot follow products that come, go or move.
        paths = Counter((item, each[item]["path"]) for each in databases for item in each)
        left_out = {item for (item, _), count in paths.items() if count < len(visits)}
        lasting = {item: each for item, each in databases[0].items() if item not in left_out}
        names = add_by_example(shop, data, lasting)
    counts, stored, true = Counter[str](), list[Table](), list[Table]()
    for visit, database in zip(visits, databases, strict=True):
        shop.open_visit(visit)
        shop.requests = 0
        run_pipeline(data, "run")
        table = stored_table(shop, data, names)
        stored.append({item: table[item] for item in table.keys() - left_out})
        true.append(
            {
                item: {n: comparable(n, each[n]) for n in names.values() if n in each}
                for item, each in database.items()
                if item not in left_out
            }
        )
        counts.update(count_values(stored[-1], true[-1]))
        counts.update(count_changes(stored, true) if stored[1:] else {"requests": shop.requests})
    values = counts["right"] + counts["wrong"] + counts["missed"]
    figures = {name: counts[name] / values for name in ("right", "wrong")}
    figures["requests a product"] = counts["requests"] / len(true[0])
    return figures | {name: counts[name] for name in ("false", "unseen", "changes")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("task", choices=["preset", "taught"])
    parser.add_argument("shops", nargs="*")
    arguments = parser.parse_args()
    results = []
    for about in sorted(arguments.corpus.glob("sites/*/site.json")):
        if arguments.shops and about.parent.name not in arguments.shops:
            continue
        with RecordedShop(about.parent) as shop, tempfile.TemporaryDirectory() as data:
            threading.Thread(target=shop.serve_forever, daemon=True).start()
            results.append(replay(shop, Path(data), arguments.task))
            shop.shutdown()
        print(about.parent.name, {name: round(value, 3) for name, value in results[-1].items()})
    totals = {name: sum if name in ("false", "unseen", "changes") else mean for name in results[0]}
    print("all", {n: round(total(each[n] for each in results), 3) for n, total in totals.items()})


if __name__ == "__main__":
    main()
