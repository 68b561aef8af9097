"""Score presets and `inspect_page` on single pages, with no model.

    python benchmarks/unseen.py CORPUS [TASK ...]

A third of the sites, chosen by a hash of their names, are held out and scored apart. Only totals
are printed, so that no rule can be fitted to them. Each page weighs the same.
"""

import argparse
import gzip
import json
import os
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterator
from datetime import date
from decimal import Decimal, InvalidOperation
from functools import partial
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from extraction_pipeline import PipelineError, extract, inspect_page

PRICE_MARKUP = re.compile(
    rb'<script[^>]*ld\+json.*?</script>|<meta[^>]*price[^>]*>|itemprop="(?:price|offers)"',
    re.DOTALL | re.IGNORECASE,
)
CARD_FIELDS = {"name": "text", "price": "price", "url": "url"}

Outcomes = Iterator[str]  # each is "right", "wrong" or "missed"


def matches(field: str, found: object, label: object) -> bool:
    """Return True if a value agrees with its label, allowing for the ways labels differ."""
    if field == "price":
        try:
            return Decimal(str(found)) == Decimal(str(label))
        except InvalidOperation:
            return False
    if field == "url":  # tracking parts may have been dropped
        ours, theirs = (urlsplit(str(each)) for each in (found, label))
        first, second = (unquote(u.path).split("/ref=")[0].rstrip("/") for u in (ours, theirs))
        return first == second and set(parse_qsl(ours.query)) <= set(parse_qsl(theirs.query))
    if field == "authors":
        ours, theirs = (set(re.findall(r"\w+", " ".join(n).casefold())) for n in (found, label))
        return ours <= theirs or theirs <= ours
    if field in ("published", "posted"):  # a time zone explains one day
        return abs(date.fromisoformat(str(found)[:10]) - date.fromisoformat(label)).days <= 1
    # Labels differ on whether a brand or a size is part of a name.
    ours, theirs = letters(found), letters(label)
    if ours.startswith(theirs) and len(ours) - len(theirs) <= 30:
        return True
    part, whole = sorted((ours, theirs), key=len)
    return part in whole and len(part) >= 0.6 * len(whole)


def letters(text: object) -> str:
    """Return only the letters and digits of a text, in lower case."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", str(text)).casefold())


def outcome(field: str, found: object, label: object) -> str:
    """Return "right", "wrong" or "missed". A label of None means that there is no value."""
    if found in (None, "", []):
        return "missed" if label is not None else "right"
    return "right" if label is not None and matches(field, found, label) else "wrong"


def read(body: bytes, case: dict, schema: object, **options: object) -> list[dict]:
    """Extract a page's records. A failure gives no records, or one empty record."""
    try:
        data = extract(body, schema, url=case["url"], **options).data
    except PipelineError:
        return [] if options.get("many") else [{}]
    return data if isinstance(data, list) else [data]


def one_record(preset: str, body: bytes, case: dict) -> Outcomes:
    """Score each labelled field of a page that has one record."""
    [record] = read(body, case, preset)
    return (outcome(field, record.get(field), label) for field, label in case["expected"].items())


def prices(body: bytes, case: dict) -> Outcomes:
    """Score a product's price twice: with its price markup, and without it."""
    for label in case["expected"].get("price", []):
        for version in (body, PRICE_MARKUP.sub(b"", body)):
            yield outcome("price", read(version, case, "product")[0].get("price"), label)


def other_pages(body: bytes, case: dict) -> Outcomes:
    """Score a page that is no product, where giving no record is right."""
    yield outcome("name", read(body, case, "product")[0].get("name"), None)


def cards(taught: bool, body: bytes, case: dict) -> Outcomes:
    """Score each card of a listing by its worst value. A surplus record is wrong.

    If `taught`, selectors are learned from the first two cards. Otherwise the preset reads them.
    """
    labels = case["expected"]["records"]
    examples = {"examples": labels[:2]} if taught else {}
    records = read(body, case, CARD_FIELDS if taught else "product", many=True, **examples)
    for label in labels:
        same = [each for each in records if matches("url", each.get("url"), label["url"])]
        same.sort(key=lambda each: not matches("name", each.get("name"), label["name"]))
        record = records.pop(records.index(same[0])) if same else {}
        found = {outcome(field, record.get(field), value) for field, value in label.items()}
        yield next(each for each in ("wrong", "missed", "right") if each in found)
    yield from ["wrong"] * len(records)


def lists(body: bytes, case: dict) -> Outcomes:
    """Score each row of a list. It is right if it has all labelled values, under any names.

    A case that is only partly labelled is scored by its number of rows.
    """
    rows = [[*record.values()] for record in inspect_page(body, url=case["url"]).records]
    count = case["expected"].get("count") if case.get("partial") else None
    labels, found = case["expected"].get("records", []), 0
    left = list(rows)
    for label in labels if count is None else ():
        wanted = [pair for pair in label.items() if pair[1] is not None]
        for row in left:
            if all(any(v is not None and matches(f, v, w) for v in row) for f, w in wanted):
                left.remove(row)
                found += 1
                break
    count, found = (len(labels), found) if count is None else (count, min(count, len(rows)))
    yield from ["right"] * found + ["missed"] * (count - found) + ["wrong"] * (len(rows) - count)


def next_pages(body: bytes, case: dict) -> Outcomes:
    """Score the link to the next page."""
    found = inspect_page(body.decode(case["encoding"], "replace"), url=case["url"]).next_page
    labels = case["expected"]["next"]
    same = [url for url in labels if matches("url", url, found)]
    yield outcome("url", found, same[0] if same else "" if labels else None)


# Each task's scoring function, and the corpus sets that it reads.
TASKS = {
    "cards": (partial(cards, False), "shop_cards"),
    "card-examples": (partial(cards, True), "shop_cards"),
    "prices": (prices, "prices"),
    "other-pages": (other_pages, "not_products"),
    "jobs": (partial(one_record, "job"), "jobs"),
    "articles": (partial(one_record, "article"), "articles"),
    "lists": (lists, "shop_cards job_cards court_listings"),
    "next": (next_pages, "pagination"),
}


def summary(pages: list[Counter[str]]) -> str:
    """Describe the mean shares of right and wrong values over some pages."""
    right, wrong = (sum(page[name] / page.total() for page in pages) for name in ("right", "wrong"))
    count = len(pages)
    return (
        f"{count} pages, {right / count:.3f} right, {wrong / count:.3f} wrong" if count else "none"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=", ".join(TASKS))
    arguments = parser.parse_args()
    if unknown := set(arguments.tasks) - set(TASKS):
        parser.error(f"no task is called {unknown.pop()}")
    os.environ.pop("EXTRACTION_MODEL", None)
    for task in arguments.tasks or TASKS:
        score, sets = TASKS[task]
        every, held_out = [], []
        for folder in (arguments.corpus / name for name in sets.split()):
            for case in map(json.loads, (folder / "cases.jsonl").read_text("utf-8").splitlines()):
                body = gzip.decompress((folder / case["file"]).read_bytes())
                if tally := Counter(score(body, case)):
                    every.append(tally)
                    if zlib.crc32(case["site"].encode()) % 3 == 0:
                        held_out.append(tally)
        print(f"{task}: all {summary(every)}; held out {summary(held_out)}")


if __name__ == "__main__":
    main()
