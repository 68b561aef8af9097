"""An article's headline: among its headings, what its markup declares, and the page's titles."""

import re
from collections.abc import Iterator

from extraction_pipeline.extraction.presets.findings import Finding
from extraction_pipeline.extraction.presets.lines import linked_path, own_paths, text_in
from extraction_pipeline.extraction.presets.site_names import is_site_name, without_site_name
from extraction_pipeline.extraction.ranking import Candidate, Decision, page_features, rank
from extraction_pipeline.page import Element, Page
from extraction_pipeline.page.titles import MAX_TITLE_LENGTH, likeness
from extraction_pipeline.values import fold

_ANCHOR_SIGN = re.compile(r" ?[¶#§🔗]$")


def rank_headlines(page: Page, declared: Finding | None) -> Decision[Finding]:
    titles = [without_site_name(page, title) for title in page.titles]
    candidates = []
    if declared:
        title = without_site_name(page, declared.value)
        titles.append(title)
        origin = Finding(title, declared.snippet, declared.note)
        candidates.append(Candidate(title, {"declared": True}, origin))
    candidates += _headings(page, titles)
    if titles:
        origin = Finding(titles[0], page.titles[0] if page.titles else "", "the page's title")
        features = {"page_title": True, "site_name": is_site_name(page, titles[0])}
        candidates.append(Candidate(titles[0], features, origin))
    return rank(candidates, "headline")


def _headings(page: Page, titles: list[str]) -> Iterator[Candidate[Finding]]:
    outline, own = page.outline, own_paths(page)
    main = outline.element_of(page.heading)
    for element in dict.fromkeys([*outline.by_kind["heading"], *filter(None, [main])]):
        text = _headline_in(page, element, titles)
        if not 0 < len(text) <= MAX_TITLE_LENGTH:
            continue
        path, around = linked_path(page, element), list(element.upwards(3, element.size + 3))
        features = {
            "h1": element.tag == "h1",
            "h2": element.tag == "h2",
            "like_title": likeness(text, titles),
            "named_headline": any(each.is_named("headline_markup") for each in around),
            "links_here": bool(path) and path in own,
            "links_elsewhere": path is not None and path not in own and bool(own),
            "site_name": path == ""
            or is_site_name(page, text)
            or any(each.is_named("site_name_markup") for each in around),
            **page_features(page, element.node),
        }
        yield Candidate(text, features, Finding(text, text, "the headline"), element.node)


def _headline_in(page: Page, heading: Element, titles: list[str]) -> str:
    """A heading may hold a kicker or a date too, which the page's title then leaves out."""
    if heading.size > 20:
        return ""
    whole, known = _ANCHOR_SIGN.sub("", text_in(page, heading)), {fold(title) for title in titles}
    parts = (text.text for text in page.outline.texts[heading.start : heading.end])
    return next((text for text in (whole, *parts) if fold(text) in known), whole)
