"""Time whole runs beside a hand-written Scrapy spider, on the same pages in the same run.

    python benchmarks/crawl.py FOLDER [--pages 3000] [--rows ROW ...] [--no-peer]

FOLDER holds saved product pages (.html or .html.gz), one shop to a subfolder. Copies of them are
served on loopback, each with a price of its own.

pinned     three selectors on the shop whose pages are nearest to 600 KB; a first visit
unchanged  the same again with ETags, against Scrapy with its RFC 2616 cache filled
tokens     the same again with no ETags, and new tokens and timestamps in every reply
preset     `preset: product`; a first visit to 50 copies each of pages from every shop
"""

import argparse
import gzip
import json
import multiprocessing
import re
import secrets
import socket
import statistics
import sys
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from itertools import chain, cycle, islice, zip_longest
from pathlib import Path

from aiohttp import web
from measuring import PIPELINE, Measured, declare, timed

from extraction_pipeline import ExtractionError, extract
from extraction_pipeline.orchestration.instance import open_instance
from extraction_pipeline.settings import Settings

PAGE_BYTES = 600_000
CONCURRENCY = 16
PER_TEMPLATE = 50  # copies of each real page, in the preset's trial
COMPARED_EVERY = 7  # every seventh record is compared with what `extract` reads from its page
HEADING_END = re.compile(rb"</h1>", re.IGNORECASE)
TOKEN_PLACE = re.compile(rb"(?<=<script)|(?=</form>)|(?=</body>)")
SELECTORS = {"name": "h1", "title": "head > title", "price": "p.current-price"}
PINNED = {name: {"css": css} for name, css in SELECTORS.items()}
PINNED["price"]["type"] = "price"
SPIDER = """
import scrapy

class Spider(scrapy.Spider):
    name = "peer"
    start_urls = open({urls!r}).read().split()
    custom_settings = {{
        "CONCURRENT_REQUESTS": {concurrency},
        "CONCURRENT_REQUESTS_PER_DOMAIN": {concurrency},
        "DOWNLOAD_DELAY": 0,
        "TELNETCONSOLE_ENABLED": False,
        "HTTPCACHE_POLICY": "scrapy.extensions.httpcache.RFC2616Policy",
        "HTTPCACHE_DIR": {cache!r},
    }}

    def parse(self, response):
        if self.settings.getbool("SKIP_CACHED") and "cached" in response.flags:
            return
        yield {{
            field: " ".join(response.css(selector)[:1].css("::text").getall())
            for field, selector in {selectors!r}.items()
        }}
"""
CACHE = "HTTPCACHE_ENABLED=1"

Copy = Callable[[int], bytes]  # returns the page that has a given number


def read_shops(folder: Path) -> list[list[bytes]]:
    """Return each shop's saved pages, keeping only those with exactly one <h1>."""
    shops: dict[Path, list[bytes]] = {}
    for path in sorted(folder.rglob("*.html*")):
        page = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if len(HEADING_END.findall(page)) == 1:
            shops.setdefault(path.parent, []).append(page)
    return list(shops.values()) or sys.exit(f"{folder} has no page with one <h1>.")


def price_of(number: int) -> str:
    return f"{10 + number % 490}.{number % 100:02}"


def own_part(number: int) -> bytes:
    """Return the markup that replaces </h1>, and gives a copy its own name and price."""
    return f' {number}</h1><p class="current-price">${price_of(number)}</p>'.encode()


def one_shop(shops: list[list[bytes]]) -> list[bytes]:
    """Return the pages of the shop whose mean page size is nearest to PAGE_BYTES."""
    return min(shops, key=lambda pages: abs(statistics.mean(map(len, pages)) - PAGE_BYTES))


def with_own_part(pages: list[bytes]) -> Copy:
    """Return a maker of copies of these pages, each with its own name and price."""
    halves = [HEADING_END.split(page) for page in pages]
    return lambda number: own_part(number).join(halves[number % len(pages)])


def with_tokens(pages: list[bytes]) -> Copy:
    """Return a maker of copies that get new nonces, form tokens and times at every request."""
    pieces = [[TOKEN_PLACE.split(half) for half in HEADING_END.split(page)] for page in pages]

    def copy(number: int) -> bytes:
        token, now = secrets.token_hex(16), datetime.now(UTC)
        nonce = f' nonce="{secrets.token_urlsafe(16)}"'.encode()
        endings = {
            b"</form>": f'<input type="hidden" name="csrf" value="{token}">'.encode(),
            b"</body>": f"<p>Served at {now:%X}</p><!-- {now.isoformat()} -->".encode(),
        }
        parts = []
        for index, (first, *rest) in enumerate(pieces[number % len(pages)]):
            parts += [own_part(number) if index else b"", first]
            parts += chain.from_iterable((endings.get(piece[:7], nonce), piece) for piece in rest)
        return b"".join(parts)

    return copy


def by_template(shops: list[list[bytes]], count: int) -> Copy:
    """Return a maker of copies of many shops' pages, each with other cents in its price."""
    templates = []
    in_turn = filter(None, chain.from_iterable(zip_longest(*shops)))
    for page in islice(cycle(in_turn), -(-count // PER_TEMPLATE)):
        price = read_alone(page, "https://shop.example/product/1").get("price") or 0
        whole, cents = f"{price:.2f}".encode().split(b".")
        templates.append(re.split(rb"(?<=\b%b[.,])%b\b" % (whole, cents) if price else b"\0", page))

    def copy(number: int) -> bytes:
        cents = b"%02d" % (number % PER_TEMPLATE)
        return cents.join(templates[number // PER_TEMPLATE]) + b"<!-- %d -->" % number

    return copy


def read_alone(page: bytes, url: str) -> dict:
    """Return what the product preset reads from one page, outside any visit."""
    try:
        return extract(page, "product", url=url).data
    except ExtractionError:
        return {}


def serve(copy: Copy, has_etags: bool, listener: socket.socket) -> None:
    async def product(request: web.Request) -> web.Response:
        number = int(request.match_info["number"])
        headers = {"Content-Type": "text/html; charset=utf-8"}
        if has_etags:
            headers["ETag"] = f'"{number}"'
            if request.headers.get("If-None-Match") == headers["ETag"]:
                return web.Response(status=304, headers=headers)
        return web.Response(body=copy(number), headers=headers)

    app = web.Application()
    app.router.add_get("/{section}/{number}", product)
    web.run_app(app, sock=listener, access_log=None, print=None)


class Trial:
    """Serve one site, and measure the pipeline and a Scrapy spider on it."""

    def __init__(self, folder: Path, copy: Copy, args: argparse.Namespace, etags: bool) -> None:
        self.folder, self.data = folder, folder / "data"
        self.count, self.has_peer = args.pages, not args.no_peer
        listener = socket.create_server(("127.0.0.1", 0))
        server = multiprocessing.get_context("fork").Process
        server(target=serve, args=(copy, etags, listener), daemon=True).start()
        self.origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        folder.mkdir()
        size = statistics.mean(len(copy(number)) for number in range(0, self.count, 7))
        print(f"\n{folder.name}: {self.count} pages of {size:,.0f} B")

    def watch(self, section: Callable[[int], str] = lambda _: "product", **reader: object) -> None:
        """Write the source file and the spider. `reader` has the source's fields or preset."""
        self.urls = [f"{self.origin}/{section(number)}/{number}" for number in range(self.count)]
        listed = self.folder / "urls.txt"
        listed.write_text("\n".join(self.urls))
        fetch = {"delay": 0, "concurrency": CONCURRENCY, "render": "never"}
        declare(self.data, "shop", url_lists=[str(listed)], fetch=fetch, **reader)
        cache = str(self.folder / "cache")
        (self.folder / "spider.py").write_text(
            SPIDER.format(
                urls=str(listed), concurrency=CONCURRENCY, selectors=SELECTORS, cache=cache
            )
        )

    def run(self, label: str) -> Measured:
        cost = timed([*PIPELINE, "--data", self.data, "run"])
        print(f"  {label}: {cost}, {self.count / cost.seconds:.0f} pages/s")
        with open_instance(Settings(self.data)) as instance:
            steps = instance.get_run_step_stats(instance.get_runs(limit=1)[0].run_id)
        print("   ", ", ".join(f"{s.step_key} {s.end_time - s.start_time:.2f} s" for s in steps))
        return cost

    def against_scrapy(self, ours: Measured | None, label: str, *settings: str) -> None:
        """Time the spider with these Scrapy settings, and compare it with our run."""
        if not self.has_peer:
            return
        items = self.folder / "items.jsonl"
        spider = [sys.executable, "-m", "scrapy", "runspider", self.folder / "spider.py"]
        peer = timed([*spider, "-L", "ERROR", "-O", items, *(f"--set={each}" for each in settings)])
        print(f"  {label}: {peer}, {len(items.read_bytes().splitlines())} items")
        if ours:
            wall, cpu = peer.seconds / ours.seconds, peer.cpu_seconds / ours.cpu_seconds
            print(f"    times its speed: {wall:.2f} by wall time, {cpu:.2f} by CPU time")

    def printed(self, command: str) -> list[dict]:
        output = timed([*PIPELINE, "--data", self.data, command, "--format", "jsonl"]).output
        return [json.loads(line) for line in output.splitlines()]

    def records(self) -> dict[str, dict]:
        return {row["url"]: row["record"] for row in self.printed("records")}

    def check_prices(self) -> None:
        records = self.records()
        prices = (records.get(url, {}).get("price") for url in self.urls)
        print(f"  prices right: {sum(p == price_of(n) for n, p in enumerate(prices))}")

    def archived(self) -> int:
        """Return the bytes that the archive takes on disk."""
        return sum(file.stat().st_blocks * 512 for file in (self.data / "archive").rglob("*"))


def pinned(trial: Trial, rows: list[str]) -> None:
    """Measure a first visit by three selectors, and a second one in which nothing changed."""
    trial.watch(fields=PINNED)
    first = trial.run("first visit")
    trial.check_prices()
    print(f"  archive: {trial.archived() / trial.count / 1000:.0f} kB a page")
    if "pinned" in rows:
        trial.against_scrapy(first, "Scrapy")
    if "unchanged" in rows:
        again = trial.run("unchanged")
        trial.against_scrapy(None, "Scrapy, filling its cache", CACHE)
        trial.against_scrapy(again, "Scrapy with its cache", CACHE)
        trial.against_scrapy(again, "Scrapy, parsing no cached page", CACHE, "SKIP_CACHED=1")


def tokens(trial: Trial) -> None:
    """Measure visits to pages in which only tokens and timestamps change."""
    trial.watch(fields=PINNED)
    trial.run("first visit")
    trial.run("second visit")
    before = trial.archived()
    again = trial.run("third visit")
    growth = trial.archived() - before
    print(
        f"  the archive grew {growth / trial.count:,.0f} B a page, "
        f"or {growth * 24 / 1e6:,.1f} MB a day if visited hourly"
    )
    trial.check_prices()
    print(f"  changes after the first visit: {len(trial.printed('changes')) - trial.count}")
    trial.against_scrapy(again, "Scrapy")


def preset(trial: Trial, copy: Copy) -> None:
    """Measure a first visit by the product preset, and check a sample of its records."""
    trial.watch(
        lambda number: f"shop-{number // PER_TEMPLATE}", preset="product", merge_addresses=False
    )
    first, records = trial.run("first visit"), trial.records()
    compared = list(enumerate(trial.urls))[::COMPARED_EVERY]
    same = sum(
        as_text(records.get(url, {})) == as_text(read_alone(copy(number), url))
        for number, url in compared
    )
    print(f"  {len(records)} records; as read from the page alone: {same} of {len(compared)}")
    trial.against_scrapy(first, "Scrapy with three selectors")


def as_text(record: dict) -> dict[str, str]:
    """Return a record's values as texts that can be compared, without the empty ones."""
    return {
        name: f"{Decimal(str(value)):.2f}" if name.endswith("price") else str(value)
        for name, value in record.items()
        if value not in (None, [])
    }


def main() -> None:
    rows = ["pinned", "unchanged", "tokens", "preset"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pages", type=int, default=3000)
    parser.add_argument("--rows", nargs="+", choices=rows, default=rows)
    parser.add_argument("--no-peer", action="store_true", help="leave Scrapy out")
    args = parser.parse_args()
    shops = read_shops(args.folder)
    with tempfile.TemporaryDirectory() as scratch:
        if {"pinned", "unchanged"} & set(args.rows):
            copy = with_own_part(one_shop(shops))
            pinned(Trial(Path(scratch, "pinned"), copy, args, etags=True), args.rows)
        if "tokens" in args.rows:
            tokens(Trial(Path(scratch, "tokens"), with_tokens(one_shop(shops)), args, etags=False))
        if "preset" in args.rows:
            copy = by_template(shops, args.pages)
            preset(Trial(Path(scratch, "preset"), copy, args, etags=True), copy)


if __name__ == "__main__":
    main()
