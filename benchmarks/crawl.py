"""A whole `run` against a hand-written Scrapy spider, on the same pages and selectors.

    python benchmarks/crawl.py FOLDER [--pages 3000] [--no-peer] [--preset]

FOLDER holds saved product pages (.html or .html.gz), one shop to a subfolder. The shop whose pages
are nearest to 600 KB is served on loopback, each copy with a name and a price of its own.
"""

import argparse
import gzip
import json
import multiprocessing
import re
import socket
import statistics
import sys
import tempfile
from pathlib import Path

from aiohttp import web
from measuring import PIPELINE, declare, timed

from extraction_pipeline.orchestration.instance import open_instance
from extraction_pipeline.settings import Settings

PAGE_BYTES = 600_000
CONCURRENCY = 16
HEADING_END = re.compile(rb"</h1>", re.IGNORECASE)
SELECTORS = {"name": "h1", "title": "head > title", "price": "p.current-price"}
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
    }}

    def parse(self, response):
        yield {{
            field: " ".join(response.css(selector)[:1].css("::text").getall())
            for field, selector in {selectors!r}.items()
        }}
"""


def one_shop(folder: Path) -> list[bytes]:
    shops: dict[Path, list[bytes]] = {}
    for path in sorted(folder.rglob("*.html*")):
        page = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if len(HEADING_END.findall(page)) == 1:
            shops.setdefault(path.parent, []).append(page)
    if not shops:
        sys.exit(f"{folder} has no page with one <h1>.")
    return min(shops.values(), key=lambda pages: abs(statistics.mean(map(len, pages)) - PAGE_BYTES))


def price_of(number: int) -> str:
    return f"{10 + number % 490}.{number % 100:02}"


def serve(pages: list[bytes], listener: socket.socket) -> None:
    halves = [HEADING_END.split(page) for page in pages]

    async def product(request: web.Request) -> web.Response:
        number = int(request.match_info["number"])
        headers = {"ETag": f'"{number}"', "Content-Type": "text/html; charset=utf-8"}
        if request.headers.get("If-None-Match") == headers["ETag"]:
            return web.Response(status=304, headers=headers)
        own = f' {number}</h1><p class="current-price">${price_of(number)}</p>'
        return web.Response(body=own.encode().join(halves[number % len(pages)]), headers=headers)

    app = web.Application()
    app.router.add_get("/product/{number}", product)
    web.run_app(app, sock=listener, access_log=None, print=None)


def print_costs(data: Path, count: int) -> None:
    """What sizes a cluster: the time of each asset, and the archive's growth."""
    with open_instance(Settings(data)) as instance:
        for label, run in zip(("unchanged", "first visit"), instance.get_runs(), strict=True):
            steps = instance.get_run_step_stats(run.run_id)
            times = (f"{step.step_key} {step.end_time - step.start_time:.2f}" for step in steps)
            print(f"seconds, {label}:", ", ".join(times))
    stored = sum(file.stat().st_size for file in (data / "archive").rglob("*") if file.is_file())
    print(f"archive:               {stored / count / 1000:.0f} kB a page")


def run_pipeline(folder: Path, urls: Path, count: int, preset: bool) -> tuple[float, float]:
    data = folder / "data"
    fields = {name: {"css": css} for name, css in SELECTORS.items()}
    fields["price"]["type"] = "price"
    fetch = {"delay": 0, "concurrency": CONCURRENCY}
    reader = {"preset": "product"} if preset else {"fields": fields}
    declare(data, "shop", url_lists=[str(urls)], fetch=fetch, **reader)
    first, again = (timed([*PIPELINE, "--data", data, "run"]) for _ in range(2))
    printed = timed([*PIPELINE, "--data", data, "records", "--format", "jsonl"]).output
    rows = [json.loads(line) for line in printed.splitlines()]
    right = sum(row["record"]["price"] == price_of(int(row["url"].split("/")[-1])) for row in rows)
    print(f"pipeline, first visit: {first}, {count / first.seconds:.0f} pages/s")
    print(f"pipeline, unchanged:   {again}")
    # A preset may well prefer the page's real price to the one that was put in.
    print(f"records:               {len(rows)}" if preset else f"prices right:          {right}")
    print_costs(data, count)
    return first.seconds, again.seconds


def run_scrapy(folder: Path, urls: Path, count: int) -> float:
    spider, items = folder / "spider.py", folder / "items.jsonl"
    spider.write_text(SPIDER.format(urls=str(urls), concurrency=CONCURRENCY, selectors=SELECTORS))
    crawl = timed([sys.executable, "-m", "scrapy", "runspider", spider, "-L", "ERROR", "-o", items])
    found = len(items.read_bytes().splitlines())
    print(f"Scrapy:                {crawl}, {count / crawl.seconds:.0f} pages/s, {found} items")
    return crawl.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pages", type=int, default=3000)
    parser.add_argument("--no-peer", action="store_true", help="leave Scrapy out")
    parser.add_argument("--preset", action="store_true", help="read by `preset: product`")
    args = parser.parse_args()
    pages = one_shop(args.folder)
    print(f"{args.pages} copies of {len(pages)} pages of {statistics.mean(map(len, pages)):,.0f} B")
    listener = socket.create_server(("127.0.0.1", 0))
    multiprocessing.Process(target=serve, args=(pages, listener), daemon=True).start()
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    with tempfile.TemporaryDirectory() as scratch:
        urls = Path(scratch, "urls.txt")
        urls.write_text("".join(f"{origin}/product/{number}\n" for number in range(args.pages)))
        first, again = run_pipeline(Path(scratch), urls, args.pages, args.preset)
        if not args.no_peer:
            peer = run_scrapy(Path(scratch), urls, args.pages)
            print(f"times Scrapy's speed:  {peer / first:.2f} first, {peer / again:.2f} unchanged")


if __name__ == "__main__":
    main()
