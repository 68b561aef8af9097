"""Represent what a preset finds on a page, before it is fitted to a schema.

A preset returns `Findings` for each record, such as {"price": Finding("24.90", ...), "brand": None,
"sku": Abstention("The page says both 'A1' and 'B2'")}. The functions here make findings from
declared values, from rankings, and from the schema.org items that a page is about.
"""

from dataclasses import dataclass, replace
from typing import Any

from extraction_pipeline.common.values import InvalidValue, Locale, clean_url, read_currency
from extraction_pipeline.extraction.ranking import Decision
from extraction_pipeline.page import Page
from extraction_pipeline.page.content.titles import SAME_NAME, title_similarity
from extraction_pipeline.page.structured_data import text_of
from extraction_pipeline.sources import Field

PRICE = Field(type="price")
URL = Field(type="url")
TRAITS = "record traits"  # the key, among findings, of the one that becomes `Record.traits`


@dataclass(frozen=True, slots=True)
class Finding:
    """Hold a value that a preset found, with its evidence."""

    value: Any  # canonical
    snippet: str  # the page's text that it was read from
    note: str  # where it was found, and what it overruled
    currency: str | None = None
    place: int = 0  # for a visible amount, a hash of its element's path


@dataclass(frozen=True, slots=True)
class Abstention:
    """Say why a field is not extracted: the page has something for it, but nothing reliable."""

    reason: str


Answer = Finding | Abstention | None  # None: the page has no such value
Findings = dict[str, Answer]
Described = tuple[Findings, bool]  # a schema.org item's fields, and whether it is in a list


class Unrecognized(Exception):
    """Signal that the page is not of the preset's kind. The message says what it is instead."""


def parse_finding(field: Field, raw: object, locale: Locale, note: str) -> Finding | None:
    """Parse a value from markup meant for programs. Return None if it is missing or invalid.

    `note` says where it was found. `machine=True` tells the parser to expect a machine format, such
    as "1299.00", and not the page's local one.
    """
    try:
        value, currency = field.datatype.parse(raw, locale, machine=True)
    except InvalidValue:
        return None
    return Finding(value, str(raw), note, currency)


def first_finding(*findings: Finding | None) -> Finding | None:
    """Return the first finding that is not None."""
    return next(filter(None, findings), None)


def parse_money(amount: Any, currency: Any, locale: Locale, note: str) -> Finding | None:
    """Parse a declared amount. Zero gives None: templates write it where there is no price."""
    found = parse_finding(PRICE, text_of(amount), locale, note)
    if not found or float(found.value) <= 0:
        return None
    return replace(found, currency=read_currency(text_of(currency), locale) or found.currency)


def higher_list_price(list_price: Finding | None, price: Finding | None) -> Finding | None:
    """Return the list price if it is higher than the price, as only then does it count."""
    is_higher = list_price and price and float(list_price.value) > float(price.value)
    return list_price if is_higher else None


def page_address(page: Page) -> Finding | None:
    """Return the page's canonical URL, or else the URL that it was fetched from.

    A canonical link to the home page is ignored, since careless templates put one on every page.
    """
    locale = page.locale
    link = page.tree.css_first("link[rel=canonical]")
    canonical = parse_finding(URL, link and link.attrs.get("href"), locale, "canonical link")
    # Nothing follows the third slash, as in "https://shop.example/", so it is the home page.
    if canonical and not canonical.value.split("/", 3)[-1]:
        canonical = None
    own = page.url and Finding(clean_url(page.url), page.url, "the page's address")
    return first_finding(canonical, own or None)


def records_of_items(found: list[Described], kind: str) -> list[Findings]:
    """Return one record for each thing described. Raises Unrecognized if there is none."""
    records = _merged([findings for findings, _ in found], "title", "url", "company", "location")
    if not records:
        raise Unrecognized(f"The page describes no {kind} in schema.org data.")
    return records


def main_item(found: list[Described], page: Page, kind: str) -> Findings | None:
    """Return the item that the page itself is about, if it describes any outside a list.

    Raises Unrecognized if there are several, and none matches the page's title.
    """
    records = _merged([findings for findings, in_list in found if not in_list], "title")
    if len(records) <= 1:
        return next(iter(records), None)
    titles = list(page.titles)
    if heading := page.tree.css_first("h1"):
        titles.append(heading.text())
    best = max(records, key=lambda record: title_similarity(value_of(record, "title"), titles))
    if title_similarity(value_of(best, "title"), titles) < SAME_NAME:
        raise Unrecognized(f"The page lists {len(records)} {kind}s. Set `records: many`.")
    return best


def finding_from_ranking(decision: Decision[Finding]) -> Answer:
    """Turn a ranking into an answer: the winner, an abstention if two are close, or None."""
    if best := decision.best:
        # Only a candidate from a visible element has a `node`. Its note gains its main features.
        why = f" ({decision.explanation})" if best.node else ""
        return replace(best.origin, note=best.origin.note + why)
    if decision.rival:
        first, second = decision.ranked[0].origin.value, decision.rival.origin.value
        return Abstention(f"The page says both {first!r} and {second!r}")
    return None


def _merged(described: list[Findings], *names: str) -> list[Findings]:
    """Merge the descriptions of one thing. JSON-LD comes first, and microdata fills its gaps.

    Two descriptions are of one thing if they agree in all the fields in `names`. One without a
    title is dropped. The first description of each thing is changed in place.
    """
    merged: dict[tuple[str, ...], Findings] = {}
    for findings in described:
        if value_of(findings, "title"):
            known = merged.setdefault(tuple(value_of(findings, name) for name in names), findings)
            known.update({name: findings[name] for name in known if known[name] is None})
    return list(merged.values())


def value_of(findings: Findings, name: str) -> str:
    """Return a field's value as text, or "" if none was found."""
    answer = findings.get(name)
    return str(answer.value) if isinstance(answer, Finding) else ""
