"""The `job` preset, on schema.org's JobPosting."""

import re

from extraction_pipeline.extraction.presets.findings import Finding, Findings, finding, money
from extraction_pipeline.extraction.presets.subjects import subjects
from extraction_pipeline.page import Item, Page
from extraction_pipeline.page.schema_org import SchemaOrg, types_of
from extraction_pipeline.sources import Schema
from extraction_pipeline.sources.preset_fields import PRESET_FIELDS
from extraction_pipeline.values import Locale

_ADDRESS_PARTS = ("addressLocality", "addressRegion", "addressCountry")
_PERIODS = {
    **{period: period for period in ("hour", "day", "week", "month", "year")},
    "hourly": "hour",
    "daily": "day",
    "weekly": "week",
    "monthly": "month",
    **dict.fromkeys(("yearly", "annual", "annually"), "year"),
}


def read_jobs(schema: Schema, page: Page) -> list[Findings]:
    markup = page.schema_org
    found = [
        (_job(item, markup, page.locale, syntax), in_list)
        for syntax, item, in_list in markup.items()
        if "jobposting" in types_of(item)
    ]
    return subjects(found, page, schema.many, "job")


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
        **{name: finding(fields[name], text, locale, syntax) for name, text in texts.items()},
        # The vocabulary has a word for remote work, and none for work on site.
        "remote": Finding(True, remote, syntax) if "telecommute" in remote.lower() else None,
        **_salary(item, markup, locale, syntax),
    }


def _places(item: Item, markup: SchemaOrg) -> set[str]:
    places = set(markup.texts(item, "jobLocation"))
    addresses = set()
    for place in markup.children(item, "jobLocation"):
        address = next(iter(markup.children(place, "address")), place)
        parts = dict.fromkeys(markup.text(address, part) for part in _ADDRESS_PARTS)
        addresses.add(", ".join(filter(None, parts)) or markup.text(place, "address", "name"))
    return addresses - {""} or places


def _salary(item: Item, markup: SchemaOrg, locale: Locale, syntax: str) -> Findings:
    salary = next(iter(markup.children(item, "baseSalary")), {"value": item.get("baseSalary")})
    amount = {**salary, **next(iter(markup.children(salary, "value")), {})}
    currency = markup.text(amount, "currency") or markup.text(item, "salaryCurrency")
    low, high, only = (
        money(amount.get(name), currency, locale, syntax)
        for name in ("minValue", "maxValue", "value")
    )
    unit = markup.text(amount, "unitText")
    period = _PERIODS.get(unit.lower())
    return {
        "salary_min": low or only,
        "salary_max": high or only,
        "salary_period": Finding(period, unit, syntax) if period else None,
    }
