"""Time `preset: product` on pages whose template it has not seen.

    python benchmarks/first_reading.py PAGES

PAGES is a folder of UTF-8 .html or .html.gz files. Each page is read once, from its bytes, as a
second reading would find its class names and words in the caches.
"""

import argparse
import statistics
from pathlib import Path

from conversion import URL, read_pages
from measuring import cpu_time

from extraction_pipeline.cli.demo.shop import Shop
from extraction_pipeline.extraction.presets import read_preset
from extraction_pipeline.page import Page
from extraction_pipeline.sources import schema_of

PRESET = schema_of("product")


def milliseconds(html: str) -> float:
    page = Page(html.encode(), URL, encoding="utf-8")
    return 1000 * cpu_time(lambda: read_preset(PRESET, page))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pages", type=Path)
    pages = read_pages(parser.parse_args().pages)
    milliseconds(Shop().page("/kettles/copper-kettle"))  # the first call loads the lexicon
    times = [milliseconds(page) for page in pages]
    mean, median = statistics.mean(times), statistics.median(times)
    print(f"{len(times)} pages: {mean:.1f} ms of CPU a page, and a median of {median:.1f} ms")


if __name__ == "__main__":
    main()
