"""Find when an article was published and last changed.

The dates come from schema.org data, meta tags, the address and the visible byline. For "Published 3
February 2025, updated 9 June 2025", both are read. If two days are equally likely, neither is.

A candidate's `value` is a day such as "2025-02-03", so that all mentions of one day agree. Its
`origin` is the finding with the full time, which is midnight if only the day is known. The feature
"exact" marks a date that was written for programs, in an attribute or a meta tag.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from extraction_pipeline.extraction.presets.findings import (
    Abstention,
    Answer,
    Finding,
    finding_from_ranking,
    parse_finding,
)
from extraction_pipeline.extraction.presets.text import TextBody, VisibleLine, is_body_line
from extraction_pipeline.extraction.ranking import Candidate, Decision, rank, weights
from extraction_pipeline.page import Element, Page
from extraction_pipeline.page.content.labels import MAX_LABEL_LENGTH
from extraction_pipeline.sources import Field

_TIME, _DAY = Field(type="datetime"), Field(type="date")
# A quick filter before parsing. It matches "2024", "3.5.24" or "6年".
_MAY_HOLD_A_DATE = re.compile(r"\d{4}|\d[./-]\d\d?[./-]\d|\d ?年")
# A date in a URL, such as 2024/05/03 or 2024-5-3.
_DAY_IN_ADDRESS = re.compile(r"(?<!\d)((?:19|20)\d\d)([/-])(\d\d?)\2(\d\d?)(?!\d)")
# Meta tags with the publication date, such as "dc.date", "citation_publication_date" or
# "parsely-pub-date".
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
        byline = rank(shown, "published")
        return Dates(_declared_or_abstention(stated.published, stated.modified, byline), modified)
    for candidate in shown:
        confirmed = any(other.value == candidate.value for other in hints)
        candidate.features = {**candidate.features, "confirmed": confirmed}
    return Dates(_most_exact(rank([*shown, *hints], "published")), modified)


def _declared_or_abstention(
    published: Finding, modified: Answer, shown: Decision[Finding]
) -> Answer:
    """Accept the declared date, unless the byline has another day that is not the last change."""
    byline = shown.best
    # "contradicts" is the score from which a shown day is sure enough to cast doubt.
    if not byline or byline.score < weights("published")["contradicts"]:
        return published
    # The page also shows the declared day, in some place that speaks for it (a score above 0).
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
    """Yield the dates that visible elements state in an attribute, as <time datetime> does."""
    page = body.page
    for node in page.tree.css("time[datetime], abbr[title], [itemprop^=date][content]"):
        element = page.outline.element_of(node)
        raw = node.attrs.get("datetime") or node.attrs.get("content") or node.attrs.get("title")
        if not element or not raw or not _MAY_HOLD_A_DATE.search(raw):
            continue
        if candidate := _machine_date(raw, page, "the byline"):
            line = body.lines.of(element)
            parts = zip(line.parts, line.offsets, strict=True)
            offset = next((at for part, at in parts if element.holds(part.element)), 0)
            # The label may stand inside the element, as in <time>Updated 3 May</time>.
            own = re.split(r"\d", line.text[offset:], maxsplit=1)[0]
            features = _features(body, line, element, line.text[:offset] + own) | {"exact": True}
            yield replace(candidate, features=features, node=node)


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
    """Return a date's ranking features. `before` is the text in front of it on its line."""
    lexicon = body.page.lexicon
    # The element and up to two ancestors that add at most two text nodes to it.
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
        # A short line is a sentence too if it has many lower-case words and hardly any markup.
        "in_sentence": is_body_line(line) or (words > 5 and len(line.parts) < 3),
        **body.placement(element),
    }


def _in_meta_tags(page: Page) -> Iterator[Candidate[Finding]]:
    for name, raw in page.data.meta.items():
        is_published = _META_NAME.fullmatch(name) and not page.lexicon["updated_markup"].search(
            name
        )
        if is_published and (candidate := _machine_date(raw, page, "meta tags")):
            yield replace(candidate, features={"meta_tag": True, "exact": True})


def _machine_date(raw: str, page: Page, note: str) -> Candidate[Finding] | None:
    """Parse a date that is written for programs. Candidates compete by day, but keep their time."""
    day, time = (parse_finding(kind, raw, page.locale, note) for kind in (_DAY, _TIME))
    return Candidate(day.value, {}, time, snippet=raw) if day and time else None


def _in_address(page: Page) -> Iterator[Candidate[Finding]]:
    if match := _DAY_IN_ADDRESS.search(page.final_url or page.url):
        raw = f"{match[1]}-{match[3]:0>2}-{match[4]:0>2}"
        if found := parse_finding(_TIME, raw, page.locale, "the page's address"):
            yield Candidate(raw, {"in_address": True}, found, snippet=match[0])
