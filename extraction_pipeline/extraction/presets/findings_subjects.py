"""Pick the schema.org items that a page is about, for the article and job presets."""

from dataclasses import replace

from extraction_pipeline.extraction.presets.findings import (
    Abstention,
    Answer,
    Finding,
    Findings,
    Unrecognized,
)
from extraction_pipeline.extraction.ranking import Decision
from extraction_pipeline.page import Page
from extraction_pipeline.page.content.titles import SAME_NAME, title_similarity

Described = tuple[Findings, bool]  # an item's fields, and whether it is an entry of a list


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
    best = max(records, key=lambda record: title_similarity(_value(record, "title"), titles))
    if title_similarity(_value(best, "title"), titles) < SAME_NAME:
        raise Unrecognized(f"The page lists {len(records)} {kind}s. Set `records: many`.")
    return best


def finding_from_ranking(decision: Decision[Finding]) -> Answer:
    """Turn a ranking into an answer: the winner, an abstention if two are close, or None."""
    if best := decision.best:
        why = f" ({decision.explanation})" if best.node else ""
        return replace(best.origin, note=best.origin.note + why)
    if decision.rival:
        first, second = decision.ranked[0].origin.value, decision.rival.origin.value
        return Abstention(f"The page says both {first!r} and {second!r}")
    return None


def _merged(described: list[Findings], *names: str) -> list[Findings]:
    """Merge the descriptions of one thing. JSON-LD comes first, and microdata fills its gaps."""
    merged: dict[tuple[str, ...], Findings] = {}
    for findings in described:
        if _value(findings, "title"):
            known = merged.setdefault(tuple(_value(findings, name) for name in names), findings)
            known.update({name: findings[name] for name in known if known[name] is None})
    return list(merged.values())


def _value(findings: Findings, name: str) -> str:
    answer = findings.get(name)
    return str(answer.value) if isinstance(answer, Finding) else ""
