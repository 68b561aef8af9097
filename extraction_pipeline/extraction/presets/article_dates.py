"""Find when an article was published and last changed."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from extraction_pipeline.extraction.presets.findings import (
    Abstention,
    Answer,
    Finding,
    parse_finding,
)
from extraction_pipeline.extraction.presets.findings_subjects import finding_from_ranking
from extraction_pipeline.extraction.presets.text import TextBody, is_body_line
from extraction_pipeline.extraction.presets.text_lines import VisibleLine
from extraction_pipeline.extraction.ranking import Candidate, Decision, rank, weights
from extraction_pipeline.page import Element, Page
from extraction_pipeline.page.content.labels import MAX_LABEL_LENGTH
from extraction_pipeline.sources import Field

_TIME, _DAY = Field(type="datetime"), Field(type="date")
_MAY_HOLD_A_DATE = re.compile(r"\d{4}|\d[./-]\d\d?[./-]\d|\d ?年")
_DAY_IN_ADDRESS = re.compile(r"(?<!\d)((?:19|20)\d\d)([/-])(\d\d?)\2(\d\d?)(?!\d)")
# Dublin Core, Highwire, Parse.ly, Sailthru and others each have their own.
_META_NAME = re.compile(
    r"(?:.+[.:_-])?(?:date|pub(?:lish(?:ed)?|lication)?[_-]?(?:date|time|at)|date[_-]?published"
    r"|issued|created)"
)


class Dates(NamedTuple):
    """Hold an article's dates of publication and of its last change."""

    published: Answer
    modified: Answer


def read_dates(body: TextBody, stated: Dates) -> Dates:
    """Return the article's dates. `stated` has those from schema.org data or Open Graph tags."""
    shown = [*_in_attributes(body), *_in_text(body)]
    hints = [*_in_meta_tags(body.page), *_in_address(body.page)]
    modified = stated.modified or finding_from_ranking(
        rank([each for each in shown if each.features["updated"]], "modified")
    )
    if isinstance(stated.published, Finding):
        return Dates(
            _checked(stated.published, stated.modified, rank(shown, "published")), modified
        )
    for candidate in shown:
        confirmed = any(other.value == candidate.value for other in hints)
        candidate.features = {**candidate.features, "confirmed": confirmed}
    return Dates(_most_exact(rank([*shown, *hints], "published")), modified)


def _checked(published: Finding, modified: Answer, shown: Decision[Finding]) -> Answer:
    """Accept the declared date, unless the byline has another day that is not the last change."""
    byline = shown.best
    if not byline or byline.score < weights("published")["contradicts"]:
        return published
    if any(_is_on(published, each.value) for each in shown.ranked if each.score > 0):
        return published
    if isinstance(modified, Finding) and _is_on(modified, byline.value):
        return published
    return Abstention(f"The page shows {byline.value}, and its markup says {published.value[:10]}")


def _is_on(moment: Finding, day: str) -> bool:
    """Return True if a time is within one day of a date, which a time zone may explain."""
    return abs((date.fromisoformat(moment.value[:10]) - date.fromisoformat(day)).days) <= 1


def _most_exact(decision: Decision[Finding]) -> Answer:
    """Return the winning day, with its time if some attribute or tag gives that too."""
    if best := decision.best:
        same = [each for each in decision.ranked if each.value == best.value and each.score > 0]
        timed = (each for each in same if "T00:00:00" not in each.origin.value)
        best = min(timed, key=lambda each: not each.features.get("exact"), default=best)
    return finding_from_ranking(replace(decision, best=best))


def _in_attributes(body: TextBody) -> Iterator[Candidate[Finding]]:
    page = body.page
    for node in page.tree.css("time[datetime], abbr[title], [itemprop^=date][content]"):
        element = page.outline.element_of(node)
        raw = node.attrs.get("datetime") or node.attrs.get("content") or node.attrs.get("title")
        if not element or not raw or not _MAY_HOLD_A_DATE.search(raw):
            continue
        day, found = (parse_finding(kind, raw, page.locale, "the byline") for kind in (_DAY, _TIME))
        if day and found:
            line = body.lines.of(element)
            parts = zip(line.parts, line.offsets, strict=True)
            offset = next((at for part, at in parts if element.holds(part.element)), 0)
            own = re.split(r"\d", line.text[offset:], maxsplit=1)[0]
            features = _features(body, line, element, line.text[:offset] + own) | {"exact": True}
            yield Candidate(day.value, features, found, node, raw)


def _in_text(body: TextBody) -> Iterator[Candidate[Finding]]:
    locale = body.page.locale
    for line in body.lines.all:
        # A paragraph's own date stands at its start, as in a press release.
        text = line.text[: 2 * MAX_LABEL_LENGTH] if is_body_line(line) else line.text
        if not _MAY_HOLD_A_DATE.search(text):
            continue
        times = list(_TIME.datatype.find(text, locale))
        for day in _DAY.datatype.find(text, locale):
            time = next((t.value for t in times if t.start <= day.start < t.end), None)
            element = line.element_at(day.start)
            before = text[: day.start]
            features = _features(body, line, element, before)
            found = Finding(time or f"{day.value}T00:00:00+00:00", text, "the byline")
            yield Candidate(day.value, features, found, element.node, text)


def _features(body: TextBody, line: VisibleLine, element: Element, before: str) -> dict[str, float]:
    lexicon = body.page.lexicon
    around = list(element.upwards(3, element.size + 2))
    label = (before or body.lines.caption_of(line))[-MAX_LABEL_LENGTH:].lower()
    label = re.split(r"\d{4}", label)[-1]  # an earlier date has its own label
    says_updated = bool(lexicon["updated"].search(label))
    says_published = bool(lexicon["published"].search(label)) and not says_updated
    named_updated = element.is_named("updated_markup") and not element.is_named("published_markup")
    words = sum(word.islower() for word in line.text.split())
    return {
        "labelled": says_published,
        "other_label": label.rstrip().endswith(":") and not (says_published or says_updated),
        "updated": says_updated or (named_updated and not says_published),
        "named_date": any(each.tag == "time" or each.is_named("date_markup") for each in around),
        "named_published": any(each.is_named("published_markup") for each in around),
        "in_sentence": is_body_line(line) or (words > 5 and len(line.parts) < 3),
        "in_headline": bool(body.headline and body.headline.holds(element)),
        **body.placement(element),
    }


def _in_meta_tags(page: Page) -> Iterator[Candidate[Finding]]:
    for name, raw in page.data.meta.items():
        if _META_NAME.fullmatch(name) and not page.lexicon["updated_markup"].search(name):
            day, found = (
                parse_finding(kind, raw, page.locale, "meta tags") for kind in (_DAY, _TIME)
            )
            if day and found:
                yield Candidate(day.value, {"meta_tag": True, "exact": True}, found, snippet=raw)


def _in_address(page: Page) -> Iterator[Candidate[Finding]]:
    if match := _DAY_IN_ADDRESS.search(page.final_url or page.url):
        raw = f"{match[1]}-{match[3]:0>2}-{match[4]:0>2}"
        if found := parse_finding(_TIME, raw, page.locale, "the page's address"):
            yield Candidate(raw, {"in_address": True}, found, snippet=match[0])
