"""Score the pipeline on real labelled pages, with no model.

    python benchmarks/judge.py TASK --corpus FOLDER [--no-json-ld] [--verbose]

learn     examples from a few pages of a site; scored on the site's other pages
heal      examples from before a real redesign; scored on pages from after it
drift     a known page with one value changed or erased, also after a stored repair
products  the product preset, no examples; F1 by the Zyte benchmark's rule
markdown  the share of product pages whose price survives `to_markdown`, and its size

The pages are served on loopback and never rendered. `extraction-pipeline` must be on PATH.
"""

import argparse
import gzip
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

Record = dict[str, Any]

SETS = {
    "learn": ["swde", "recipe_sites", "court_listings"],
    "heal": ["recipe_redesigns", "news_redesigns", "court_redesigns"],
    "drift": ["swde", "recipe_sites", "recipe_redesigns"],
    "products": ["products"],
    "markdown": ["products"],
}
JSON_LD = re.compile(rb"<script[^>]*ld\+json[^>]*>.*?</script>", re.DOTALL | re.IGNORECASE)


@dataclass
class Page:
    """Hold one labelled page, and what the pipeline read from it."""

    html: bytes
    url: str
    expected: Record
    any_of: bool  # each expected value is a list of answers, any of which is right
    seen: list[Record] = field(default_factory=list)  # the records that the pipeline read


@dataclass
class Trial:
    """Hold one site's pages: those that teach the pipeline, and those that it is scored on."""

    name: str
    corpus_set: str
    taught: list[Page]  # the pages that the examples come from
    scored: list[Page]
    redesigned: list[Page] = field(default_factory=list)  # visited before the scoring

    @property
    def is_listing(self) -> bool:
        return "records" in self.scored[0].expected


def load_trials(corpus: Path, task: str, keep_json_ld: bool = True) -> list[Trial]:
    """Read the corpus sets that a task uses, and return a trial for each site."""
    trials = []
    for name in SETS[task]:
        sites: dict[str, list[Page]] = defaultdict(list)
        for line in (corpus / name / "cases.jsonl").read_text().splitlines():
            row = json.loads(line)
            html = gzip.decompress((corpus / name / row["file"]).read_bytes())
            html = html if keep_json_ld else JSON_LD.sub(b"", html)
            sites[row["site"]].append(Page(html, row["url"], row["expected"], "any_of" in row))
        shown = {"swde": 3, "products": 0}.get(name, 1)  # pages of a site that give examples
        for pages in sites.values():
            # A listing shows only two of its records, so its own page is scored too.
            scored = pages if name == "court_listings" else pages[shown : shown + 20]
            trials.append(Trial(f"s{len(trials)}", name, pages[:shown], scored))
    return list(filter(None, map(drifted, trials))) if task == "drift" else trials


def rewritten(page: Page, erase: bool) -> Page | None:
    """Return a copy of the page in which one labelled value is changed or erased everywhere.

    A change alters the value's last character, as from "$24.90" to "$24.91". Return None if no
    value of six or more plain ASCII characters is found in the markup.
    """
    for value in reversed(page.expected.values()):
        value = value[0] if page.any_of and len(value) == 1 else value
        if not isinstance(value, str) or not re.fullmatch(r"[A-Za-z0-9 $.,-]{5,}\w", value, re.A):
            continue
        old = r"\s+".join(map(re.escape, value.split()))
        last = str((int(value[-1]) + 1) % 10) if value[-1].isdigit() else "q"
        new = "" if erase else value[:-1] + last
        html, hits = re.subn(old.encode(), new.encode(), page.html, flags=re.IGNORECASE)
        if hits:
            expected = re.sub(old, new, json.dumps(page.expected), flags=re.IGNORECASE)
            return Page(html, page.url, json.loads(expected), page.any_of)
    return None


def drifted(trial: Trial) -> Trial | None:
    """Return a trial that is scored on rewritten pages, or None if none can be rewritten."""
    if trial.corpus_set == "recipe_redesigns":
        trial = replace(trial, redesigned=trial.scored[:1])
        pages = [rewritten(trial.scored[0], erase=False)]
    else:
        pages = [rewritten(trial.taught[0], erase=False), rewritten(trial.scored[0], erase=True)]
    scored = [page for page in pages if page]
    return replace(trial, scored=scored) if scored else None


def examples_of(page: Page) -> list[Record]:
    """Return the labelled records that serve as examples: two of a listing, or else one."""
    if "records" in page.expected:
        return list(page.expected["records"][:2])
    if page.any_of:
        return [{name: values[0] for name, values in page.expected.items() if values}]
    return [page.expected]


def fields_of(trial: Trial) -> dict[str, Record]:
    """Declare a text field for each value that the examples name."""
    return {
        name: {"type": "text", "many": isinstance(value, list)}
        for page in trial.taught
        for example in examples_of(page)
        for name, value in example.items()
    }


@contextmanager
def serve(routes: dict[str, bytes]) -> Iterator[str]:
    """Serve `routes`, keyed by the first two path segments, and yield the origin."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = routes.get("/".join(self.path.split("/")[1:3]))
            if body is None:
                self.send_error(404)
                return
            is_utf8 = body.decode(errors="ignore").encode() == body
            self.send_response(200)
            self.send_header("Content-Type", "text/html" + "; charset=utf-8" * is_utf8)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def run_pipeline(data: Path, *args: str) -> str:
    """Run a command of the pipeline with no model, and return its stdout.

    Exit code 1 means that some source failed. That is not reported here, as the score shows it.
    """
    command = ["extraction-pipeline", "--data", str(data), *args]
    env = {k: v for k, v in os.environ.items() if not k.startswith("EXTRACTION_MODEL")}
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=env)
    if done.returncode not in (0, 1) or (done.returncode and not done.stdout):
        print(done.stderr[-2000:], file=sys.stderr)
    return done.stdout


def drive(trials: list[Trial], task: str) -> None:
    """Have the pipeline learn from the taught pages, and fill in each scored page's `seen`."""
    routes: dict[str, bytes] = {}
    with tempfile.TemporaryDirectory() as folder, serve(routes) as origin:
        data = Path(folder)
        (data / "sources").mkdir()

        def publish(trial: Trial, pages: list[Page], first: int) -> dict[str, Page]:
            published = {}
            for slot, page in enumerate(pages, first):
                routes[f"{trial.name}/{slot}"] = page.html
                tail = urlsplit(page.url).path if task == "products" else "/"
                published[f"{origin}/{trial.name}/{slot}{tail}"] = page
            return published

        def declare(trial: Trial, urls: list[str], taught: dict[str, Page]) -> None:
            source: Record = {"urls": urls, "fetch": {"render": "never", "delay": 0}}
            if taught:
                source["records"] = "many" if trial.is_listing else "one"
                source["fields"] = fields_of(trial)
                source["examples"] = [
                    {"url": url, "values": values}
                    for url, page in taught.items()
                    for values in examples_of(page)
                ]
                if trial.is_listing:
                    source["key"] = list(source["fields"])
            else:
                source["preset"] = "product"
            text = json.dumps(source, ensure_ascii=False)
            (data / "sources" / f"{trial.name}.yaml").write_text(text, encoding="utf-8")

        taught = {trial.name: publish(trial, trial.taught, 0) for trial in trials}
        if task != "products":
            for trial in trials:
                declare(trial, list(taught[trial.name]), taught[trial.name])
            run_pipeline(data, "run")
        if redesigned := [trial for trial in trials if trial.redesigned]:
            for trial in redesigned:
                publish(trial, trial.redesigned, 0)
            run_pipeline(data, "run", *(trial.name for trial in redesigned))

        by_url: dict[str, Page] = {}
        for trial in trials:
            # A redesigned or drifted page replaces the taught one at its own address.
            scored = publish(trial, trial.scored, len(trial.taught) if task == "learn" else 0)
            declare(trial, list(scored), taught[trial.name])
            by_url |= scored
        for line in run_pipeline(data, "preview", "--format", "jsonl").splitlines():
            row = json.loads(line)
            by_url[row["url"]].seen.append(row["record"])


def squash(value: Any) -> str:
    """Keep only letters and digits, as labels differ from pages in case and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", str(value)).casefold()))


def verdict(found: list[str], wanted: list[str]) -> dict[str, float]:
    """Return the shares of a field's items that are right, wrong (invented) and missed."""
    total = max(len(found), len(wanted))
    if not total:
        return {"right": 1.0}
    shared = (Counter(found) & Counter(wanted)).total()
    counts = {"right": shared, "wrong": len(found) - shared, "missed": total - len(found)}
    return {result: count / total for result, count in counts.items()}


def as_list(value: Any) -> list[str]:
    """Return a value or a list of values as a list of squashed texts, without empty ones."""
    values = value if isinstance(value, list) else [value]
    return [squash(item) for item in values if item is not None and squash(item)]


def verdicts(trial: Trial, page: Page) -> Iterator[tuple[str, dict[str, float]]]:
    """Yield each field's verdict. A listing's items are its whole records."""
    names = list(fields_of(trial))
    if trial.is_listing:
        found, wanted = (
            list({"|".join(squash(record.get(name)) for name in names) for record in records})
            for records in (page.seen, page.expected["records"])
        )
        yield "records", verdict(found, wanted)
        return
    for name in names:
        found = as_list(page.seen[0].get(name) if page.seen else None)
        wanted = as_list(page.expected.get(name))
        if page.any_of and found and found[0] in wanted:
            wanted = found[:1]
        yield name, verdict(found, wanted)


def score_fields(trials: list[Trial], verbose: bool = False) -> dict[str, float]:
    """Print each set's shares of right, wrong and missed values, and return the overall ones.

    Each site weighs the same, however many pages it has.
    """
    by_set: dict[str, list[Counter[str]]] = defaultdict(list)
    for trial in trials:
        tally: Counter[str] = Counter()
        for page in trial.scored:
            for name, result in verdicts(trial, page):
                tally.update(result)
                if verbose and result["right"] < 1:
                    print(f"{trial.corpus_set} {page.url} {name}: {result}")
        by_set[trial.corpus_set].append(tally)
    by_set["all"] = [tally for tallies in list(by_set.values()) for tally in tallies]
    for name, tallies in by_set.items():
        shares = {
            result: round(sum(t[result] / t.total() for t in tallies) / len(tallies), 3)
            for result in ("right", "wrong", "missed")
        }
        print(f"{name:18} {len(tallies):3} sites  {shares}")
    return shares


def score_products(trials: list[Trial], verbose: bool = False) -> dict[str, float]:
    """Return the F1 score of the price, the SKU and the availability."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for page in (page for trial in trials for page in trial.scored):
        record = page.seen[0] if page.seen else {}
        price = record.get("price")
        answers = {
            "price": None if price is None else Decimal(str(price)),
            "sku": record.get("sku"),
            "availability": "OutOfStock" if record.get("in_stock") is False else "InStock",
        }
        for name, answer in answers.items():
            wanted = [Decimal(v) if name == "price" else v.strip() for v in page.expected[name]]
            hit = answer in wanted
            counts[name].update(hit=hit, given=answer is not None, wanted=bool(wanted))
            if verbose and not hit and (answer is not None or wanted):
                print(f"{name}: {answer} instead of {wanted} {page.url}")
        # Most products are in stock, so `availability` is high even with no answer at all.
        said = answers["availability"] == "OutOfStock"
        true = "OutOfStock" in page.expected["availability"]
        counts["out_of_stock"].update(hit=said and true, given=said, wanted=true)
    return {n: round(2 * c["hit"] / (c["given"] + c["wanted"]), 3) for n, c in counts.items()}


def amounts_in(text: str) -> set[Decimal]:
    """Return every number in the text, read with a decimal point and with a decimal comma."""
    tokens = re.findall(r"\d[\d.,]*\d|\d", text) + re.findall(r"\d+(?:\s\d{3})+[\d.,]*\b", text)
    readings = (
        re.sub(rf"[^\d{point}]", "", token).replace(point, ".")
        for token in tokens
        for point in ".,"
    )
    return {Decimal(reading) for reading in readings if reading.count(".") <= 1}


def score_markdown(trials: list[Trial], convert: Callable[[str, str], str]) -> dict[str, float]:
    """Return the share of pages whose price is still in their Markdown, and its median size."""
    pages = [page for trial in trials for page in trial.scored]
    texts = [convert(page.html.decode(), page.url) for page in pages]
    kept = [
        not amounts_in(text).isdisjoint(map(Decimal, page.expected["price"]))
        for page, text in zip(pages, texts, strict=True)
        if page.expected["price"]
    ]
    median = statistics.median(map(len, texts))
    return {"price_kept": round(statistics.mean(kept), 3), "median_characters": median}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("task", choices=SETS)
    parser.add_argument("--corpus", type=Path, required=True, help="the folder of labelled pages")
    parser.add_argument("--no-json-ld", action="store_true", help="strip JSON-LD from the pages")
    parser.add_argument("--verbose", action="store_true", help="list each value that is not right")
    args = parser.parse_args()
    trials = load_trials(args.corpus, args.task, keep_json_ld=not args.no_json_ld)
    if args.task == "markdown":
        from extraction_pipeline import to_markdown

        scores = score_markdown(trials, lambda html, url: to_markdown(html, url=url, links=False))
        print(json.dumps(scores))
        return
    drive(trials, args.task)
    score = score_products if args.task == "products" else score_fields
    print(json.dumps(score(trials, args.verbose)))


if __name__ == "__main__":
    main()
