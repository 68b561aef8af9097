"""Time `to_markdown` beside Crawl4AI and html-to-markdown, on the same pages in the same run.

    python -m venv /tmp/peers && /tmp/peers/bin/pip install crawl4ai html-to-markdown
    python benchmarks/conversion.py PAGES --peers /tmp/peers/bin/python

PAGES is a folder of UTF-8 .html or .html.gz files. Each converter runs in a process of its own,
offline and with links on; the rounds alternate, and the best CPU time of each converter counts.
"""

import argparse
import gzip
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

URL = "https://shop.example/item"

Converter = Callable[[str], str]


def ours() -> Converter:
    from extraction_pipeline import to_markdown

    return lambda html: to_markdown(html, url=URL)


def crawl4ai_generator() -> Converter:
    from crawl4ai.markdown_generation_strategy import DefaultMarkdownGenerator

    generator = DefaultMarkdownGenerator()
    return lambda html: generator.generate_markdown(html, URL, citations=False).raw_markdown


def crawl4ai() -> Converter:
    """Return the two steps that Crawl4AI's crawler takes: clean the page, then convert it."""
    from crawl4ai.content_scraping_strategy import LXMLWebScrapingStrategy

    scraper, convert = LXMLWebScrapingStrategy(), crawl4ai_generator()
    return lambda html: convert(scraper.scrap(URL, html).cleaned_html)


def html_to_markdown() -> Converter:
    from html_to_markdown import convert

    return lambda html: convert(html).content or ""


CONVERTERS = {
    "to_markdown": ours,
    "Crawl4AI": crawl4ai,
    "Crawl4AI, generator only": crawl4ai_generator,
    "html-to-markdown": html_to_markdown,
}


def read_pages(folder: Path) -> list[str]:
    """Return the text of every .html and .html.gz file under a folder."""
    plain = [path.read_bytes() for path in sorted(folder.rglob("*.html"))]
    packed = [gzip.decompress(path.read_bytes()) for path in sorted(folder.rglob("*.html.gz"))]
    if not plain and not packed:
        sys.exit(f"{folder} has no .html or .html.gz files.")
    return [page.decode(errors="replace") for page in plain + packed]


def measure(name: str, folder: Path) -> dict[str, float]:
    """Time one converter in this process."""
    pages, convert = read_pages(folder), CONVERTERS[name]()
    convert("<p>The first call may load modules.</p>")
    started = time.process_time()
    sizes = [len(convert(page)) for page in pages]
    milliseconds = (time.process_time() - started) * 1000 / len(pages)
    return {"ms": milliseconds, "characters": statistics.median(sizes), "pages": len(pages)}


def measure_apart(name: str, folder: Path, peers: str) -> dict[str, float]:
    """Time one converter in a process of its own. `peers` is the Python that has the peers."""
    python = sys.executable if name == "to_markdown" else peers
    command = [python, __file__, str(folder), "--only", name]
    with tempfile.TemporaryDirectory() as scratch:
        offline = {"CRAWL4_AI_BASE_DIRECTORY": scratch, "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        output = subprocess.check_output(command, env=os.environ | offline, text=True)
    return json.loads(output.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pages", type=Path)
    parser.add_argument("--peers", default=sys.executable, help="a Python that has the peers")
    parser.add_argument("--without-crawl4ai", action="store_true", help="it is large to install")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=CONVERTERS, help="measure one converter, as JSON")
    args = parser.parse_args()
    if args.only:
        print(json.dumps(measure(args.only, args.pages)))
        return
    names = [name for name in CONVERTERS if not (args.without_crawl4ai and "Crawl4AI" in name)]
    rounds = [
        {name: measure_apart(name, args.pages, args.peers) for name in names}
        for _ in range(args.rounds)
    ]
    best = {name: min((run[name] for run in rounds), key=lambda r: r["ms"]) for name in names}
    print(f"{best['to_markdown']['pages']} pages")
    for name, result in best.items():
        ratio = result["ms"] / best["to_markdown"]["ms"]
        print(
            f"{name:25} {result['ms']:6.1f} ms a page  {ratio:4.1f} times ours  "
            f"median {result['characters']:,.0f} characters"
        )


if __name__ == "__main__":
    main()
