"""Score the user's language model on small pages with known answers, for `doctor --model`."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from extraction_pipeline.common.records_records import LlmCall, Reading, Values
from extraction_pipeline.extraction.llm import LlmExtractor
from extraction_pipeline.page import Page
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import schema_of
from extraction_pipeline.sources.options_model_options import LlmOptions, MarkdownOptions

_NAME = {"required": True, "description": "the product's name"}
_PRICE = {"type": "price", "description": "what a buyer pays today"}


class KnownPage(NamedTuple):
    """Hold a test page with its fields and its right answers."""

    subject: str
    html: str
    fields: dict[str, Any]
    records: list[Values]  # as they would be stored; None where the page has no value


PAGES = (
    KnownPage(
        "a sale",
        "<h1>Harbour Kettle</h1><p><del>$39.00</del> $24.90</p><p>Shipping: $4.50</p>"
        "<p>Item no. HK-17</p><p>Sold out</p>",
        {"name": _NAME, "price": _PRICE, "sku": "text", "in_stock": "boolean"},
        [{"name": "Harbour Kettle", "price": "24.90", "sku": "HK-17", "in_stock": False}],
    ),
    KnownPage(
        "a listing",
        "<ul><li><h3>Alder Mug</h3>£8.50<li><h3>Birch Tray</h3>Coming soon"
        "<li><h3>Cedar Bowl</h3>£14.00</ul>",
        {"name": _NAME, "price": _PRICE},
        [
            {"name": "Alder Mug", "price": "8.50"},
            {"name": "Birch Tray", "price": None},
            {"name": "Cedar Bowl", "price": "14.00"},
        ],
    ),
    KnownPage(
        "a German page",
        "<html lang=de><h1>Espressomaschine Lago</h1><p>Passende Mühle: 199,00 €</p>"
        "<p>Preis der Maschine: 1.249,00 €</p><p>Lieferbar ab 3. März 2031</p>",
        {"name": _NAME, "price": _PRICE, "available_from": "date"},
        [{"name": "Espressomaschine Lago", "price": "1249.00", "available_from": "2031-03-03"}],
    ),
    KnownPage(
        "a job with no salary",
        "<h1>Night Baker</h1><p>Millrace Bakery, founded in Leeds, is hiring for its shop in York."
        "</p><p>You get a £300 travel pass.</p>",
        {"title": {"required": True}, "company": "text", "city": "text", "salary": "price"},
        [{"title": "Night Baker", "company": "Millrace Bakery", "city": "York", "salary": None}],
    ),
)


class TrialResult(NamedTuple):
    """Hold a model's score and cost on one test page, or on all."""

    page: str
    right: int
    wrong: int  # values that grounding let through
    missed: int
    seconds: float
    tokens: int
    dollars: float | None
    faults: str


def try_model(settings: Settings) -> Iterator[TrialResult]:
    """Yield the model's result on each test page, and then the total. Raises ModelUnavailable."""
    extractor = LlmExtractor(settings, None, "doctor", LlmOptions(), MarkdownOptions(), "doctor")
    results = []
    for known in PAGES:
        schema = schema_of(known.fields, many=len(known.records) > 1)
        started = time.monotonic()
        earlier = len(extractor.calls)
        reading = extractor.read(Page(known.html.encode(), encoding="utf-8"), schema)
        seconds = round(time.monotonic() - started, 1)
        results.append(_scored(known, reading, seconds, extractor.calls[earlier:]))
        yield results[-1]
    yield _total(results)


def _total(results: list[TrialResult]) -> TrialResult:
    """Add up the results. The cost is unknown if that of any page is."""
    costs = [each.dollars for each in results if each.dollars is not None]
    return TrialResult(
        page="all",
        right=sum(each.right for each in results),
        wrong=sum(each.wrong for each in results),
        missed=sum(each.missed for each in results),
        seconds=round(sum(each.seconds for each in results), 1),
        tokens=sum(each.tokens for each in results),
        dollars=round(sum(costs), 6) if len(costs) == len(results) else None,
        faults="",
    )


def _scored(
    known: KnownPage, reading: Reading, seconds: float, calls: list[LlmCall]
) -> TrialResult:
    """Compare the model's reading of a page with the known answers."""
    right, wrong, missed = 0, [], []
    # A listing's records are matched by name. A page's only record matches whatever its name.
    key = "name" if len(known.records) > 1 else ""
    by_name = {record.values.get(key): record.values for record in reading.records}
    for expected in known.records:
        found = by_name.pop(expected.get(key), None)
        for name, value in expected.items():
            given = (found or {}).get(name)
            if found and given == value:
                right += 1
            elif given is None:
                missed.append(f"no {name}")
            else:
                wrong.append(f"{name} is not {given}")
    wrong += [f"{name} is no record" for name in by_name]
    costs = [call.cost for call in calls if call.cost is not None]
    why_missed = [reading.problem] if reading.problem else list(dict.fromkeys(missed))
    return TrialResult(
        page=known.subject,
        right=right,
        wrong=len(wrong),
        missed=len(missed),
        seconds=seconds,
        tokens=sum(call.input_tokens + call.output_tokens for call in calls),
        dollars=round(sum(costs), 6) if costs else None,
        faults="; ".join(wrong + why_missed),
    )


def advice(total: TrialResult) -> tuple[bool, str]:
    """Return whether the model is good enough, and a sentence that says so."""
    if total.wrong:
        return False, "This model picks wrong values from the page. Choose a stronger one."
    if total.missed > total.right // 4:
        return False, "This model misses many values. Choose a stronger one, or give examples."
    return True, "This model reads simple pages well. Try it on your own with `preview`."
