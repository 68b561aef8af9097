"""Represent what a preset finds on a page, before it is fitted to a schema."""

from dataclasses import dataclass, replace
from typing import Any

from extraction_pipeline.common.values import InvalidValue, Locale, clean_url, read_currency
from extraction_pipeline.page import Page
from extraction_pipeline.page.structured_data import text_of
from extraction_pipeline.sources import Field

PRICE = Field(type="price")
URL = Field(type="url")
TRAITS = "record traits"  # among findings, the one that becomes `Record.traits`


@dataclass(frozen=True, slots=True)
class Finding:
    """Hold a value that a preset found, with its evidence."""

    value: Any  # canonical
    snippet: str
    note: str  # where it was found, and what it overruled
    currency: str | None = None
    place: int = 0  # of an amount that the page shows


@dataclass(frozen=True, slots=True)
class Abstention:
    """Say why a field is not extracted: the page has something for it, but nothing reliable."""

    reason: str


Answer = Finding | Abstention | None  # None: the page has no such value
Findings = dict[str, Answer]


class Unrecognized(Exception):
    """Signal that the page is not of the preset's kind. The message says what it is instead."""


def parse_finding(field: Field, raw: object, locale: Locale, note: str) -> Finding | None:
    """Parse a value from markup meant for programs. Return None if it is missing or invalid."""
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
    if canonical and not canonical.value.split("/", 3)[-1]:
        canonical = None
    own = page.url and Finding(clean_url(page.url), page.url, "the page's address")
    return first_finding(canonical, own or None)
