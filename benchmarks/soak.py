"""Many visits to unreliable shops, compared with what the shops really had.

    python benchmarks/soak.py [--sources 20] [--visits 30] [--seed 1]

Between visits, prices, stock and products change. Pages are shuffled and redesigned, answer with
errors or block pages, and some runs are killed.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from measuring import ENVIRONMENT, PIPELINE, declare

from extraction_pipeline.history import Warehouse
from extraction_pipeline.settings import Settings

PAGE_SIZE = 8
FAULT_RATE, REDESIGN_RATE, SHUFFLE_RATE, KILL_RATE = 0.2, 0.08, 0.3, 0.25
FINISHES = ["Steel", "Glass", "Copper", "Enamel", "Iron", "Clay", "Brass", "Slate"]
WARES = ["Kettle", "Teapot", "Skillet", "Saucepan", "Grinder", "Toaster"]
FAULTS = {
    "500": (500, "<h1>Internal error</h1>"),
    "403": (403, "<h1>Forbidden</h1>"),
    "404": (404, "<h1>Not found</h1>"),
    "robot check": (200, "<title>Just a moment</title><h1>Verify that you are human</h1>"),
    "soft 404": (200, "<title>Shop</title><h1>Sorry, this page was not found</h1>"),
    "maintenance": (200, "<title>Shop</title><h1>Back soon</h1><p>Orders over $50 ship free.</p>"),
    "blank": (200, ""),
}
# Each is the list and one of its items. The classes a to e are hashed anew by each redesign.
LAYOUTS = [
    (
        '<ul class="{a}">{items}</ul>',
        '<li class="{b}"><h2 class="{c}">{name}</h2>{was}'
        '<span class="{d}">{price}</span><p class="{e}">{stock}</p></li>',
    ),
    (
        '<table class="{a}"><tr><th>Item<th>Stock<th>Price{items}</table>',
        "<tr><td>{name}<td>{stock}<td>{was} {price}",
    ),
    (
        '<div class="{a}">{items}</div>',
        '<div class="{b}"><div><i>$4.99 delivery</i><em class="{e}">{stock}</em></div>'
        '<div>{was}<b class="{d}">{price}</b></div><div><h3 class="{c}">{name}</h3></div></div>',
    ),
    (
        "<section>{items}</section>",
        '<article><header><strong class="{c}">{name}</strong></header>'
        "<dl><dt>Price<dd>{was} <span>{price}</span><dt>Stock<dd>{stock}</dl></article>",
    ),
]

Table = dict[str, dict[str, object]]


@dataclass
class Shop:
    random: random.Random
    products: Table = field(default_factory=dict)
    old_prices: dict[str, object] = field(default_factory=dict)
    fault: tuple[int, str] | None = None  # the page, and what it answers
    made: int = 0

    def __post_init__(self) -> None:
        self.redesign()
        for _ in range(14):
            self.add_product()

    def redesign(self) -> None:
        self.layout = self.random.choice(LAYOUTS)
        self.classes = {slot: f"css-{self.random.getrandbits(24):06x}" for slot in "abcde"}

    def add_product(self) -> None:
        self.made += 1
        name = f"{self.random.choice(FINISHES)} {self.random.choice(WARES)} No. {self.made}"
        in_stock = self.made % 4 != 2
        self.products[name] = {"name": name, "price": self.new_price(), "in_stock": in_stock}

    def new_price(self) -> str:
        return f"{self.random.randrange(1000, 20000) / 100:.2f}"

    def move_on(self, injected: Counter[str]) -> None:
        chance = self.random.random
        for name, product in list(self.products.items()):
            if chance() < 0.1:
                self.old_prices[name], product["price"] = product["price"], self.new_price()
            if chance() < 0.05:
                product["in_stock"] = not product["in_stock"]
            if chance() < 0.02:
                del self.products[name]
        if chance() < 0.3:
            self.add_product()
        if chance() < SHUFFLE_RATE:
            self.products = dict(
                self.random.sample(list(self.products.items()), len(self.products))
            )
            injected["shuffles"] += 1
        if chance() < REDESIGN_RATE:
            self.redesign()
            injected["redesigns"] += 1
        self.fault = None
        if chance() < FAULT_RATE:
            last_page = (len(self.products) - 1) // PAGE_SIZE
            self.fault = self.random.randint(0, last_page), self.random.choice(list(FAULTS))
            injected["errors and block pages"] += 1

    def answer(self, page: int) -> tuple[int, str]:
        if self.fault and self.fault[0] == page:
            return FAULTS[self.fault[1]]
        rest = list(self.products.values())[page * PAGE_SIZE :]
        items = "".join(map(self.card, rest[:PAGE_SIZE]))
        more = f'<a rel="next" href="?page={page + 1}">Next</a>' * (len(rest) > PAGE_SIZE)
        body = self.layout[0].format(items=items, **self.classes)
        head = '<!doctype html><html lang="en-US"><title>Kitchenware</title>'
        return 200, f"{head}<main><h1>Kitchenware</h1>{body}{more}</main>"

    def card(self, product: dict[str, object]) -> str:
        old = self.old_prices.get(product["name"], 0)
        return self.layout[1].format(
            name=product["name"],
            price=f"${product['price']}",
            was=f"<del>${old}</del>" if float(old) > float(product["price"]) else "",
            stock="In stock" if product["in_stock"] else "Out of stock",
            **self.classes,
        )

    def truth(self) -> Table:
        return {name.lower(): dict(product) for name, product in self.products.items()}


def serve(shops: dict[str, Shop]) -> str:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            name, _, page = self.path.strip("/").partition("?page=")
            status, text = shops[name].answer(int(page or 0)) if name in shops else (404, "")
            self.send_response(status)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def declare_shop(data: Path, name: str, shop: Shop, url: str) -> None:
    examples = [
        {
            "url": url,
            "values": each | {"in_stock": "In stock" if each["in_stock"] else "Out of stock"},
        }
        for each in list(shop.products.values())[:2]
    ]
    declare(
        data,
        name,
        urls=[url],
        records="many",
        key=["name"],
        fields={"name": "text", "price": "price", "in_stock": "boolean"},
        examples=examples,
        paginate={"next": "a[rel=next]"},
        fetch={"render": "never", "delay": 0, "retries": 0},
    )


def run(data: Path, kill_after: tuple[int, float] | None) -> set[str]:
    """Returns the sources that it reported. A kill comes some seconds after the nth report."""
    reported = set()
    command = [*PIPELINE, "--data", str(data), "run"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=ENVIRONMENT) as process:
        for line in process.stderr:
            if "Traceback" in line:
                sys.exit(line + process.stderr.read())
            if named := re.match(r"(shop\d+): ", line):
                reported.add(named[1])
                if kill_after and len(reported) == kill_after[0]:
                    threading.Timer(kill_after[1], process.kill).start()
    return reported


def count_false(changes: list[dict], truth: Table) -> int:
    def is_true(change: dict) -> bool:
        real = truth.get(change["key"])
        if change["kind"] == "removed" or real is None:
            return change["kind"] == "removed" and real is None
        said = {change["field"]: change["new"]} if change["field"] else change["new"]
        if change["kind"] == "added":  # a field that it lacks is missed, not false
            said = {name: value for name, value in said.items() if value is not None}
        return all((real | {"price_currency": "USD"})[name] == said[name] for name in said)

    false = [change for change in changes if not is_true(change)]
    for change in false:
        print("false:", change, file=sys.stderr)
    return len(false)


def count_missed(records: list[dict], truth: Table) -> int:
    stored = {row["record"]["name"].lower(): row["record"] for row in records}
    missed = list(stored.keys() ^ truth.keys()) + [
        (key, name)
        for key in stored.keys() & truth.keys()
        for name, value in truth[key].items()
        if stored[key][name] != value
    ]
    if missed:
        print("missed:", records[0]["source"] if records else "", missed, file=sys.stderr)
    return len(missed)


def soak(data: Path, sources: int, visits: int, seed: int) -> Counter[str]:
    dice = random.Random(seed)
    shops = {f"shop{n:02}": Shop(random.Random(dice.random())) for n in range(sources)}
    origin, warehouse = serve(shops), Warehouse(Settings(data))
    for name, shop in shops.items():
        declare_shop(data, name, shop, f"{origin}/{name}")
    tally = Counter({"false changes": 0, "missed changes": 0, "lost snapshots": 0})
    committed: dict[str, set[str]] = {name: set() for name in shops}
    for visit in range(visits):
        for shop in shops.values() if visit else ():
            shop.move_on(tally)
        started, reported = datetime.now(UTC), Counter[str]()
        if visit and dice.random() < KILL_RATE:
            reported.update(run(data, (dice.randrange(1, sources), dice.random() / 2)))
            tally["kills"] += 1
        reported.update(run(data, None))
        for name, shop in shops.items():
            now = {snapshot["visit"] for snapshot in warehouse.snapshots(name)}
            unstored = max(0, max(reported[name], 1) - len(now - committed[name]))
            tally["lost snapshots"] += len(committed[name] - now) + unstored
            committed[name] = now
            changes = list(warehouse.changes(name, started))
            tally["changes"] += len(changes)
            tally["false changes"] += count_false(changes, shop.truth())
            if not shop.fault:
                tally["healthy visits"] += 1
                tally["missed changes"] += count_missed(list(warehouse.records(name)), shop.truth())
        print(f"visit {visit + 1}: {dict(tally)}", file=sys.stderr)
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", type=int, default=20)
    parser.add_argument("--visits", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        tally = soak(Path(scratch), args.sources, args.visits, args.seed)
    print(dict(tally))
    sys.exit(any(tally[name] for name in ("false changes", "missed changes", "lost snapshots")))


if __name__ == "__main__":
    main()
