"""Picks the items that a page is about, for the presets that rest on schema.org data alone."""

from extraction_pipeline.extraction.presets.findings import (
    Finding,
    Findings,
    Unrecognized,
    page_address,
)
from extraction_pipeline.page import Page
from extraction_pipeline.page.titles import likeness

Described = tuple[Findings, bool]  # an item's fields, and whether it is an entry of a list


def subjects(found: list[Described], page: Page, many: bool, kind: str) -> list[Findings]:
    """One record per thing described. JSON-LD comes first, and microdata fills its gaps."""
    merged: dict[tuple[str, ...], Findings] = {}
    for findings, in_list in found:
        if _value(findings, "title") and (many or not in_list):
            names = ("title", "url", "company", "location") if many else ("title",)
            known = merged.setdefault(tuple(_value(findings, name) for name in names), findings)
            known.update({name: findings[name] for name in known if known[name] is None})
    records = list(merged.values())
    if not records:
        hint = " For a list of them, set `records: many`." if any(f[1] for f in found) else ""
        raise Unrecognized(f"The page describes no {kind} of its own in schema.org data.{hint}")
    if many:
        return records
    record = records[0] if len(records) == 1 else _titled(records, page, kind)
    return [{**record, "url": record["url"] or page_address(page)}]


def _titled(records: list[Findings], page: Page, kind: str) -> Findings:
    titles = list(page.titles)
    if heading := page.tree.css_first("h1"):
        titles.append(heading.text())
    best = max(records, key=lambda record: likeness(_value(record, "title"), titles))
    if likeness(_value(best, "title"), titles) < 0.5:
        raise Unrecognized(f"The page lists {len(records)} {kind}s. Set `records: many`.")
    return best


def _value(findings: Findings, name: str) -> str:
    answer = findings.get(name)
    return str(answer.value) if isinstance(answer, Finding) else ""
