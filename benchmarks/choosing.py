"""What a model adds on the product pages whose price the preset misses or gets wrong.

    scripts/with-local-model .venv/bin/python benchmarks/choosing.py CORPUS/prices

The folder holds cases.jsonl (url, file and expected prices) and the pages that it names. Each is
read as saved, and without its price markup. The model chooses among the ranker's candidates where
that abstains, and apart from that reads the page's Markdown. Only totals are printed. Replies are
cached, and so cost no tokens in a second run.
"""

import argparse
import gzip
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from pathlib import Path

from unseen import PRICE_MARKUP

from extraction_pipeline.archive import Archive
from extraction_pipeline.extraction.llm import Extractor
from extraction_pipeline.extraction.presets import decide_price, read_preset
from extraction_pipeline.page import Page
from extraction_pipeline.records import Reading
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import schema_of
from extraction_pipeline.sources.model_options import LlmOptions, MarkdownOptions

PRESET = schema_of("product")
PLAIN = schema_of({name: PRESET.fields[name] for name in ("name", "price")})
# One chunk from the page's title on, as a small model on one core is slow.
OPTIONS = LlmOptions(choose=True, max_input_tokens=900, max_chunks=1, timeout=3600)
MARKDOWN = MarkdownOptions(main_content=True)


def pages(folder: Path) -> Iterator[tuple[Page, list[str]]]:
    for case in map(json.loads, (folder / "cases.jsonl").read_text().splitlines()):
        body = gzip.decompress((folder / case["file"]).read_bytes())
        if prices := case["expected"].get("price"):
            for each in (body, PRICE_MARKUP.sub(b"", body)):
                yield Page(each, case["url"]), prices


def outcome(reading: Reading | None, prices: list[str]) -> str:
    found = reading.records[0].values.get("price") if reading and reading.records else None
    if found is None:
        return "missed"
    return "right" if Decimal(found) in (Decimal(str(price)) for price in prices) else "wrong"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--cache", type=Path, default=Path(".model/replies"))
    parser.add_argument("--without-model", action="store_true", help="only count the pages")
    parser.add_argument("--only", choices=("choice", "Markdown"), help="one way of asking")
    arguments = parser.parse_args()
    settings, archive = Settings.from_env(arguments.cache), Archive(str(arguments.cache))
    model = Extractor(settings, archive, "choosing", OPTIONS, MARKDOWN, "choosing")
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for page, prices in pages(arguments.corpus):
        totals["preset"][by_rules := outcome(read_preset(PRESET, page), prices)] += 1
        if by_rules == "right":
            continue
        abstains = decide_price(PRESET, page, lambda ranked: ranked[0].origin)
        group = "the ranker abstains" if abstains else f"the preset has it {by_rules}"
        readers = {"Markdown": partial(model.read, page, PLAIN)}
        if abstains:
            totals[f"{group}: its first candidate"][outcome(abstains, prices)] += 1
            readers["choice"] = partial(
                decide_price, PRESET, page, partial(model.choose_price, page)
            )
        for name, read in readers.items():
            if arguments.only not in (None, name):
                continue
            counts, earlier = totals[f"{group}: {name}"], len(model.calls)
            counts["pages" if arguments.without_model else outcome(read(), prices)] += 1
            for call in (call for call in model.calls[earlier:] if not call.cached):
                counts.update(calls=1, tokens=call.input_tokens + call.output_tokens)
    for name, counts in sorted(totals.items()):
        print(f"{name:45}{dict(sorted(counts.items()))}")


if __name__ == "__main__":
    main()
