"""Read the jobs that a page declares in schema.org data."""

import re

from extraction_pipeline.common.values import Locale
from extraction_pipeline.extraction.presets.findings import (
    Finding,
    Findings,
    parse_finding,
    parse_money,
)
from extraction_pipeline.extraction.presets.findings_subjects import Described
from extraction_pipeline.extraction.presets.job_pay import read_pay
from extraction_pipeline.page import Item, Page
from extraction_pipeline.page.structured_data import SchemaOrg, types_of
from extraction_pipeline.sources.schema_preset_fields import PRESET_FIELDS

_ADDRESS_PARTS = ("addressLocality", "addressRegion", "addressCountry")
_NUMBER = re.compile(r"[\d.,]+")
_UNIT_PERIODS = {
    **{period: period for period in ("hour", "day", "week", "month", "year")},
    "hourly": "hour",
    "daily": "day",
    "weekly": "week",
    "monthly": "month",
    **dict.fromkeys(("yearly", "annual", "annually"), "year"),
}


def described_jobs(page: Page) -> list[Described]:
    """Return the fields of each JobPosting item, and whether it is an entry of a list."""
    markup = page.schema_org
    return [
        (_job(item, markup, page.locale, syntax), in_list)
        for syntax, item, in_list in markup.items
        if "jobposting" in types_of(item)
    ]


def _job(item: Item, markup: SchemaOrg, locale: Locale, syntax: str) -> Findings:
    # Lists are sorted, so that a site that shuffles them changes nothing.
    kinds = {re.sub(r"[_-]", " ", kind).lower() for kind in markup.texts(item, "employmentType")}
    texts = {
        "title": markup.text(item, "title", "name"),
        "company": markup.text(item, "hiringOrganization"),
        "location": "; ".join(sorted(_places(item, markup))),
        "employment_type": ", ".join(sorted(kinds)),
        "posted": markup.text(item, "datePosted"),
        "closes": markup.text(item, "validThrough"),
        "url": markup.text(item, "url"),
    }
    fields = PRESET_FIELDS["job"]
    remote = markup.text(item, "jobLocationType")
    return {
        **{name: parse_finding(fields[name], text, locale, syntax) for name, text in texts.items()},
        # The vocabulary has a word for remote work, and none for work on site.
        "remote": Finding(True, remote, syntax) if "telecommute" in remote.lower() else None,
        **_declared_salary(item, markup, locale, syntax),
    }


def _places(item: Item, markup: SchemaOrg) -> set[str]:
    places = set(markup.texts(item, "jobLocation"))
    addresses = set()
    for place in markup.children(item, "jobLocation"):
        address = next(iter(markup.children(place, "address")), place)
        parts = dict.fromkeys(markup.text(address, part) for part in _ADDRESS_PARTS)
        addresses.add(", ".join(filter(None, parts)) or markup.text(place, "address", "name"))
    return addresses - {""} or places


def _declared_salary(item: Item, markup: SchemaOrg, locale: Locale, syntax: str) -> Findings:
    salary = next(iter(markup.children(item, "baseSalary")), {"value": item.get("baseSalary")})
    amount = {**salary, **next(iter(markup.children(salary, "value")), {})}
    currency = markup.text(amount, "currency") or markup.text(item, "salaryCurrency")
    low, high, only = (
        parse_money(amount.get(name), currency, locale, syntax)
        for name in ("minValue", "maxValue", "value")
    )
    unit = markup.text(amount, "unitText")
    period = _UNIT_PERIODS.get(unit.lower())
    # Sites put whole phrases where one number belongs.
    text = markup.text(amount, "value")
    if not (low or high or _NUMBER.fullmatch(text)) and (pay := read_pay(text, locale)):
        low, high = (parse_money(end, currency or pay.currency, locale, syntax) for end in pay[:2])
        only, period = None, period or pay.period
    return {
        "salary_min": low or only,
        "salary_max": high or only,
        "salary_period": Finding(period, unit, syntax) if period else None,
    }
