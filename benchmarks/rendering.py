"""Time a rendered page, beside bare Playwright on the same pages and the same Chromium.

    python benchmarks/rendering.py [--pages 60] [--rounds 3]

Each page has a style sheet and a script, which asks an API for 48 cards. The API takes 50 ms. Both
sides start a browser, use four tabs, and keep each page's HTML. Playwright is told which element
to wait for, as a hand-written scraper would be, and is also timed waiting for an idle network.
"""

import argparse
import asyncio
import json
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from measuring import declare
from playwright.async_api import async_playwright

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.extraction import Learned
from extraction_pipeline.fetching import crawl, open_page
from extraction_pipeline.fetching.browser.launching import launch
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import require_source
from extraction_pipeline.visits.probe import ReaderProbe

TABS, CARDS = 4, 48
MENU = "".join(f'<li><a href="/c/{number}">Range {number}</a></li>' for number in range(200))
FILES = {
    "/app.css": ("text/css", ".was { text-decoration: line-through } nav li { float: left }"),
    "/app.js": (
        "text/javascript",
        """fetch("/api").then((reply) => reply.json()).then((cards) => {
          rows.innerHTML = cards.map((n) => `<li class=card><h3>Kettle ${n}</h3>
            <span class=was>$30.00</span> <span>$24.00</span></li>`).join("") })""",
    ),
    "/api": ("application/json", json.dumps(list(range(CARDS)))),
    "/robots.txt": ("text/plain", ""),
}
PAGE = (
    f"<!doctype html><link rel=stylesheet href=/app.css><nav><ul>{MENU}</ul></nav>"
    "<h1>Kettles</h1><ul id=rows></ul><script src=/app.js></script>"
)


class Shop(BaseHTTPRequestHandler):
    """Serve the same page at every address, with its style sheet, script and slow API."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        media_type, text = FILES.get(self.path, ("text/html", PAGE))
        time.sleep(0.05 if self.path == "/api" else 0)
        self.send_response(200)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: object) -> None:
        pass


def by_pipeline(urls: list[str]) -> list[str]:
    """Return each page's HTML as the pipeline renders and archives it."""
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(Path(folder))
        fetch = {"render": "always", "delay": 0, "concurrency": TABS}
        declare(settings.data, "shop", urls=urls, fields={"name": {"css": "h3"}}, fetch=fetch)
        source, archive = require_source(settings, "shop"), Archive(settings.archive)
        probe = ReaderProbe(source, Learned())
        pages = crawl(source, settings, archive, previous=None, probe=probe).pages
        return [open_page(page, archive, source).text for page in pages]


async def by_playwright(urls: list[str], selector: str | None) -> list[str]:
    """Return each page's HTML once `selector` matches or, without one, the network is idle."""
    async with async_playwright() as driver:
        browser = await launch(driver, Settings(Path()))
        context, tabs = await browser.new_context(), asyncio.Semaphore(TABS)

        async def read(url: str) -> str:
            async with tabs:
                page = await context.new_page()
                await page.goto(url, wait_until="load" if selector else "networkidle")
                if selector:
                    await page.wait_for_selector(selector)
                markup = await page.content()
                await page.close()
                return markup

        pages = await asyncio.gather(*map(read, urls))
        await browser.close()
        return pages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=60)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    server = ThreadingHTTPServer(("127.0.0.1", 0), Shop)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    urls = [f"http://127.0.0.1:{server.server_port}/p/{n}" for n in range(options.pages)]
    ways = {
        "the pipeline": lambda: by_pipeline(urls),
        "Playwright, by a selector": lambda: asyncio.run(by_playwright(urls, ".card")),
        "Playwright, by an idle network": lambda: asyncio.run(by_playwright(urls, None)),
    }
    best = dict.fromkeys(ways, float("inf"))
    for _ in range(options.rounds):
        for name, way in ways.items():
            started = time.perf_counter()
            pages = way()
            best[name] = min(best[name], time.perf_counter() - started)
            assert [page.count("<h3>") for page in pages] == [CARDS] * len(urls), name
    for name, seconds in best.items():
        share = best["the pipeline"] / seconds
        print(f"{name}: {1000 * seconds / len(urls):.0f} ms a page; we take {share:.2f} times that")


if __name__ == "__main__":
    main()
