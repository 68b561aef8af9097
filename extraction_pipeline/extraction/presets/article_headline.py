"""Find an article's headline among its headings, its schema.org data and the page's titles."""

import re
from collections.abc import Iterator

from extraction_pipeline.common.values import fold
from extraction_pipeline.extraction.presets.findings import Finding
from extraction_pipeline.extraction.presets.text_lines import (
    link_around,
    linked_path,
    own_paths,
    text_in,
)
from extraction_pipeline.extraction.presets.text_site_names import is_site_name, without_site_name
from extraction_pipeline.extraction.ranking import Candidate, Decision, page_features, rank
from extraction_pipeline.page import Element, Page
from extraction_pipeline.page.content.titles import MAX_TITLE_LENGTH, title_similarity

_ANCHOR_SIGN = re.compile(r" ?[¶#§🔗]$")


def rank_headlines(page: Page, declared: Finding | None) -> Decision[Finding]:
    """Rank the declared headline, the page's headings and its title."""
    titles = [without_site_name(page, title) for title in page.titles]
    candidates = []
    if declared:
        title = without_site_name(page, declared.value)
        titles.append(title)
        origin = Finding(title, declared.snippet, declared.note)
        candidates.append(Candidate(title, {"declared": True}, origin))
    candidates += _headings(page, titles)
    if titles:
        # What stands beside a bar is the site's or a section's name.
        title = max(titles[0].split(" | "), key=len)
        features = {"page_title": True, "site_name": is_site_name(page, title)}
        candidates.append(Candidate(title, features, Finding(title, titles[0], "the page's title")))
    return rank(candidates, "headline")


def _headings(page: Page, titles: list[str]) -> Iterator[Candidate[Finding]]:
    outline, own = page.outline, own_paths(page)
    # Without a heading's tag, a text is one only by being the page's title.
    others = [outline.element_of(page.heading)]
    others += [text.element for text in outline.texts if text.text in titles]
    plain = (each for each in others if each and not link_around(each))
    for element in dict.fromkeys([*outline.by_kind["heading"], *plain]):
        text = _headline_in(page, element, titles)
        if not 0 < len(text) <= MAX_TITLE_LENGTH:
            continue
        path = linked_path(page, element)
        around = list(element.upwards(3, element.size + 3))
        features = {
            "h1": element.tag == "h1",
            "h2": element.tag == "h2",
            "like_title": title_similarity(text, titles),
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
    """Return a heading's text, less a kicker or date that markup or the title sets apart."""
    if not 0 < heading.size <= 20:
        return ""
    whole = _ANCHOR_SIGN.sub("", text_in(page, heading))
    known = {fold(title) for title in titles}
    parts = page.outline.texts[heading.start : heading.end]
    part = max(parts, key=lambda text: (fold(text.text) in known, len(text.text)))
    is_named = part.element is not heading and part.element.is_named("heading_markup")
    is_apart = (is_named and part.element.size == 1) or fold(part.text) in known
    return part.text if is_apart and fold(whole) not in known else whole
