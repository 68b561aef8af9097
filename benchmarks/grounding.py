"""Count the model's wrong values that grounding stops, and the right ones that it loses.

Grounding is the check that a value from the model is really on the page.

    scripts/with-local-model .venv/bin/python benchmarks/grounding.py CORPUS/products

The folder holds cases.jsonl (site, url, file and expected values) and the pages that it names.
Replies are cached, so a second run scores again without calling the model.

With --without-model it measures grounding alone: on each page's labelled values, on another
page's, and for time on long listings.
"""

import argparse
import gzip
import json
import random
import time
from collections import Counter
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.records import LlmCall
from extraction_pipeline.common.values import clean_url
from extraction_pipeline.extraction.llm import Briefing
from extraction_pipeline.extraction.llm.chunks import ChunkReply, PageQuery, split_into_chunks
from extraction_pipeline.extraction.llm.client.budget import Budget
from extraction_pipeline.extraction.llm.client.caller import ModelCaller
from extraction_pipeline.extraction.llm.client.model import Model
from extraction_pipeline.extraction.llm.grounding.records import RecordBuilder
from extraction_pipeline.extraction.llm.prompt_page import PromptPage
from extraction_pipeline.page import Page
from extraction_pipeline.sanitizing import sanitize_records
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Field, Schema
from extraction_pipeline.sources.options import LlmOptions, MarkdownOptions
from extraction_pipeline.sources.schema import PRESET_FIELDS

SCORED = ("price", "sku")
NO_VALUE = "no valid value"
SCHEMA = Schema(
    fields={
        name: Field(type=field.type, description=field.description)
        for name, field in PRESET_FIELDS["product"].items()
        if name in ("name", *SCORED)
    }
)
# Send only one short chunk of each page: a small model on one core reads 15 tokens a second.
OPTIONS = LlmOptions(max_input_tokens=900, max_chunks=1)
MARKDOWN = MarkdownOptions(main_content=True)


def shuffled_cases(folder: Path) -> list[dict[str, Any]]:
    cases = [json.loads(line) for line in (folder / "cases.jsonl").read_text().splitlines()]
    random.Random(0).shuffle(cases)
    return cases


def open_case(folder: Path, case: dict[str, Any]) -> Page:
    body = gzip.decompress((folder / case["file"]).read_bytes())
    return Page(body, case["url"], encoding="utf-8")


def is_right(name: str, value: str, expected: list[str]) -> bool:
    if name == "price":
        return Decimal(value) in map(Decimal, expected)
    return value in map(str.strip, expected)


def score(caller: ModelCaller, document: Page, expected: dict[str, list[str]]) -> Counter[str]:
    """Ask the model about a page, and count its right and wrong values that grounding keeps."""
    view = PromptPage(document, SCHEMA, MARKDOWN)
    url = clean_url(document.url)
    answers = PageQuery(
        caller, OPTIONS, SCHEMA, url, document.locale, "extract", Briefing()
    ).answers(view)
    said, _ = sanitize_records(SCHEMA, answers[0].records[:1], document.locale, url)
    reading = RecordBuilder(document, SCHEMA, view, []).reading(answers)
    kept = reading.records[0].values if reading.records else {}
    reasons = {rejection.path: rejection.reason for rejection in reading.rejections}
    counts: Counter[str] = Counter()
    for name in SCORED:
        value = said[0].get(name) if said else None
        if value is None:
            outcome = NO_VALUE
        else:
            truth = "right" if is_right(name, kept.get(name) or value, expected[name]) else "wrong"
            outcome = f"{truth}, {'kept' if kept.get(name) else 'stopped'}"
        counts[outcome] += 1
        print(f"  {name}: {value!r} for {expected[name]}: {outcome} {reasons.get(name, '')}")
    return counts


def measure_model(folder: Path, pages: int, cache: Path) -> None:
    """Score the model on one page each of `pages` sites."""
    settings, calls = Settings.from_env(cache), list[LlmCall]()
    budget = Budget(settings.state, "grounding", "grounding", OPTIONS)
    caller = ModelCaller(Model.from_settings(settings), OPTIONS, budget, Archive(str(cache)), calls)
    one_per_site = {case["site"]: case for case in shuffled_cases(folder)}
    totals: Counter[str] = Counter()
    for case in list(one_per_site.values())[:pages]:
        print(case["url"], flush=True)
        totals += score(caller, open_case(folder, case), case["expected"])
    for outcome in ("wrong, stopped", "wrong, kept", "right, stopped", "right, kept", NO_VALUE):
        print(f"{outcome:16}{totals[outcome]:3}")
    print(f"{sum(not call.cached for call in calls)} calls to {settings.model}")


def measure_labels(folder: Path) -> None:
    """Ground each page's own labels, which should be kept, and another's, which should not."""
    cases = shuffled_cases(folder)
    given: Counter[str] = Counter()
    kept: Counter[str] = Counter()
    for case, other in zip(cases, [*cases[1:], cases[0]], strict=True):
        document = open_case(folder, case)
        view = PromptPage(document, SCHEMA, MarkdownOptions())
        for name in SCORED:
            own = case["expected"][name]
            foreign = [value for value in other["expected"][name] if value not in own]
            for origin, values in (("its own", own), ("another page's", foreign)):
                if values:
                    given[f"{name}, {origin}"] += 1
                    kept[f"{name}, {origin}"] += any(
                        is_kept(document, view, name, value) for value in values
                    )
    for row in sorted(given):
        print(f"{row:22} kept {kept[row]:3} of {given[row]}")


def is_kept(document: Page, view: PromptPage, name: str, label: str) -> bool:
    """Return True if grounding would keep a labelled value, had the model given it."""
    said = {name: Decimal(label) if name == "price" else label}
    answers = [ChunkReply(chunk, [said]) for chunk in split_into_chunks(view.shown, 10**9)]
    return bool(RecordBuilder(document, SCHEMA, view, []).reading(answers).records)


def measure_listing(count: int) -> None:
    """Time the grounding of a generated listing with `count` records."""
    rows = [{"name": f"Item {n}", "price": f"${n % 50}.90", "sku": f"K-{n}"} for n in range(count)]
    card = "<li><h3>{name}</h3><p>{price}</p><p>Code {sku}</p></li>"
    document = Page(f"<ul>{''.join(card.format(**row) for row in rows)}</ul>".encode())
    schema = replace(SCHEMA, many=True, key=("name",))
    view = PromptPage(document, schema, MarkdownOptions())
    [chunk] = split_into_chunks(view.shown, 10**9)
    start = time.process_time()
    reading = RecordBuilder(document, schema, view, []).reading([ChunkReply(chunk, rows)])
    whole = sum(record.evidence.keys() == schema.fields.keys() for record in reading.records)
    print(f"{whole} of {count} records grounded in {time.process_time() - start:.2f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--pages", type=int, default=10)
    parser.add_argument("--cache", type=Path, default=Path(".model/replies"))
    parser.add_argument("--without-model", action="store_true")
    arguments = parser.parse_args()
    if arguments.without_model:
        measure_labels(arguments.corpus)
        for count in (1_000, 10_000, 30_000):
            measure_listing(count)
    else:
        measure_model(arguments.corpus, arguments.pages, arguments.cache)


if __name__ == "__main__":
    main()
