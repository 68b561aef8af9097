"""Read an article's fields from schema.org data, meta tags and the visible page."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from propcache import cached_property

from extraction_pipeline.common.values import clean_text, fold
from extraction_pipeline.extraction.presets.article_authors import (
    is_credited,
    is_thread,
    rank_authors,
)
from extraction_pipeline.extraction.presets.findings import (
    Abstention,
    Answer,
    Finding,
    Findings,
    Unrecognized,
    finding_from_ranking,
    main_item,
    page_address,
    parse_finding,
    records_of_items,
)
from extraction_pipeline.extraction.presets.job import is_job
from extraction_pipeline.extraction.presets.text import (
    TextBody,
    VisibleLine,
    is_body_line,
    is_site_name,
    link_around,
    linked_path,
    own_paths,
    text_in,
    without_site_name,
)
from extraction_pipeline.extraction.ranking import Candidate, Decision, page_features, rank, weights
from extraction_pipeline.page import Element, Item, Page, Region
from extraction_pipeline.page.content.labels import MAX_LABEL_LENGTH
from extraction_pipeline.page.content.titles import MAX_TITLE_LENGTH, SAME_NAME, title_similarity
from extraction_pipeline.page.structured_data import is_product, types_of
from extraction_pipeline.sources import Field, Schema
from extraction_pipeline.sources.schema import PRESET_FIELDS

# Find an article's headline among its headings, its schema.org data and the page's titles.
# --------------------------------------------------------------------------------------------------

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
        # In "Headline | Site", the shorter parts name the site or a section.
        title = max(titles[0].split(" | "), key=len)
        features = {"page_title": True, "site_name": is_site_name(page, title)}
        candidates.append(Candidate(title, features, Finding(title, titles[0], "the page's title")))
    return rank(candidates, "headline")


def _headings(page: Page, titles: list[str]) -> Iterator[Candidate[Finding]]:
    outline, own = page.outline, own_paths(page)
    # Other elements count only if they are the page's main heading or repeat its title.
    others = [outline.element_of(page.heading)]
    others += [text.element for text in outline.texts if text.text in titles]
    plain = (each for each in others if each and not link_around(each))
    for element in dict.fromkeys([*outline.by_kind["heading"], *plain]):
        text = _headline_in(page, element, titles)
        if not 0 < len(text) <= MAX_TITLE_LENGTH:
            continue
        path = linked_path(page, element)
        # The heading and up to two ancestors that add at most three text nodes to it.
        around = list(element.upwards(3, element.size + 3))
        features = {
            "h1": element.tag == "h1",
            "h2": element.tag == "h2",
            "like_title": title_similarity(text, titles),
            # "Named" refers to markup, as in class="headline".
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


# Find when an article was published and last changed.
# --------------------------------------------------------------------------------------------------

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
        return Dates(
            _declared_or_abstention(stated.published, stated.modified, rank(shown, "published")),
            modified,
        )
    for candidate in shown:
        confirmed = any(other.value == candidate.value for other in hints)
        candidate.features = {**candidate.features, "confirmed": confirmed}
    return Dates(_most_exact(rank([*shown, *hints], "published")), modified)


def _declared_or_abstention(
    published: Finding, modified: Answer, shown: Decision[Finding]
) -> Answer:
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
    """Return a date's ranking features. `before` is the text in front of it on its line."""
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


# Read an article's fields from schema.org data, meta tags and the visible page.
# --------------------------------------------------------------------------------------------------

_FIELDS = PRESET_FIELDS["article"]
_PROPERTIES = {
    "title": ("headline", "name"),
    "published": ("datePublished", "dateCreated"),
    "modified": ("dateModified",),
    "publisher": ("publisher",),
    "section": ("articleSection",),
    "description": ("description",),
}
_META_TAGS = {
    "datePublished": "article:published_time",
    "dateModified": "article:modified_time",
    "publisher": "og:site_name",
    "articleSection": "article:section",
    "description": "og:description",
    "image": "og:image",
}
_FULL_LENGTH, _LONG = 1000, 3000  # characters of prose


def read_articles(schema: Schema, page: Page) -> list[Findings]:
    """Return the page's article or, for a listing, those that its schema.org data describes."""
    if schema.many:
        return records_of_items(_schema_org_articles(page), "article")
    return [page.part(ArticlePage).read()]


def is_article(page: Page) -> bool:
    """Return True if the page is one article."""
    try:
        return page.part(ArticlePage).is_recognized
    except Unrecognized:
        return False


class ArticlePage:
    """Read one page as an article. Get it by `page.part(ArticlePage)`."""

    def __init__(self, page: Page) -> None:
        self._page = page
        self._item = main_item(_schema_org_articles(page), page, "article") or {}
        tags = {name: page.data.meta.get(tag) for name, tag in _META_TAGS.items()}
        from_tags = _article(tags, page, "meta tags")
        self._stated = {name: self._item.get(name) or tag for name, tag in from_tags.items()}

    def read(self) -> Findings:
        """Return the article's fields. Raises Unrecognized if the page is no article."""
        if not self.is_recognized:
            hint = " For a list, set `records: many`." if _schema_org_articles(self._page) else ""
            raise Unrecognized(f"The page shows no article of its own.{hint}")
        stated = self._stated
        return stated | {
            "title": finding_from_ranking(self._headlines),
            "authors": finding_from_ranking(self._authors),
            "published": self._dates.published,
            "modified": self._dates.modified,
            "section": stated["section"] or self._section(),
            "url": stated["url"] or page_address(self._page),
        }

    @cached_property
    def is_recognized(self) -> bool:
        """Return True if the page's features, weighed together, are those of one article."""
        page, headline = self._page, self._headlines.best
        if not headline:
            return False
        kind = page.data.meta.get("og:type", "").lower()
        items = [item for _, item, in_list in page.schema_org.items if not in_list]
        body, bylines, dates = self._body, self._authors, self._dates
        title = headline.value.lower()
        is_brief = len(headline.value.split()) <= 4
        length = sum(len(line.text) for line in body.prose)
        features = {
            # Many sites set og:type to "article" everywhere, but date only their real articles.
            "declared": bool(self._item or (kind == "article" and self._stated["published"])),
            "called_article": kind == "article",
            "prose": min(length / _FULL_LENGTH, 1),
            "long_prose": length >= _LONG,
            "help_heading": is_brief and bool(page.lexicon["help_heading"].match(title)),
            "dated": bool(dates.published or (dates.modified and not self._stated["modified"])),
            "credited": is_credited(bylines),
            "has_author": bylines.best is not None,
            "anonymous": not (self._item or bylines.best or dates.published),
            "marked_as_entry": body.container is not None,
            "named_headline": headline.features.get("named_headline", False),
            "no_heading": body.headline is None,
            "one_of_many": body.is_one_of_many or self._is_teaser(),
            "thread": is_thread(body, bylines),
            "home_page": not self._item and own_paths(page) == {""},
            "for_sale": "product" in kind or any(map(is_product, items)) or _has_buy_button(page),
            "job_posting": not self._item and is_job(page),
        }
        return rank([Candidate(True, features, None)], "article").best is not None

    @cached_property
    def _headlines(self) -> Decision[Finding]:
        return rank_headlines(self._page, self._declared("title"))

    @cached_property
    def _body(self) -> TextBody:
        shown = (each for each in self._headlines.ranked if each.node and each.score > 1)
        best = next(shown, None)
        return TextBody(self._page, self._page.outline.element_of(best.node if best else None))

    @cached_property
    def _authors(self) -> Decision[Finding]:
        return rank_authors(self._body, self._declared("authors"))

    @cached_property
    def _dates(self) -> Dates:
        return read_dates(self._body, Dates(self._stated["published"], self._stated["modified"]))

    def _is_teaser(self) -> bool:
        """Return True if the headline only links to the article, and the page has another title."""
        title = self._headlines.ranked[0].value
        if title_similarity(title, self._page.titles) >= SAME_NAME:
            return False
        declared = self._declared("title")
        names = (title, declared.value if declared else title)
        twins = (each for each in self._headlines.ranked if each.value in names)
        return any(each.features.get("links_elsewhere") for each in twins)

    def _section(self) -> Answer:
        """Return the first category that the article is filed under."""
        page, candidates = self._page, []
        for link in page.outline.by_kind["link"]:
            is_category = "category" in link.attribute("rel").split()
            if link.size and (
                is_category or page.lexicon["section_path"].search(link.attribute("href"))
            ):
                name = text_in(page, link)
                origin = Finding(name, name, "a link to its category")
                candidates.append(Candidate(name, self._body.placement(link), origin))
        return finding_from_ranking(rank(candidates, "section"))

    def _declared(self, name: str) -> Finding | None:
        answer = self._item.get(name)
        return answer if isinstance(answer, Finding) else None


def _has_buy_button(page: Page) -> bool:
    buttons = page.tree.css("button, input[type=submit]")
    captions = ((each, clean_text(each.attrs.get("value") or each.text())) for each in buttons)
    return any(
        page.lexicon["buy"].match(caption.lower()) and page.regions.of(button) is Region.MAIN
        for button, caption in captions
    )


def _schema_org_articles(page: Page) -> list[tuple[Findings, bool]]:
    return [
        (_article(item, page, syntax), in_list)
        for syntax, item, in_list in page.schema_org.items
        if any(kind.endswith(("article", "blogposting", "report")) for kind in types_of(item))
    ]


def _article(item: Item, page: Page, syntax: str) -> Findings:
    markup = page.schema_org
    texts = {name: markup.text(item, *properties) for name, properties in _PROPERTIES.items()}
    texts["image"] = markup.image(item)
    texts["url"] = markup.text(item, "url", "mainEntityOfPage", inner="@id")
    authors = [name for name in markup.texts(item, "author") if "://" not in name]
    return {
        **{
            name: parse_finding(_FIELDS[name], text, page.locale, syntax)
            for name, text in texts.items()
        },
        "authors": Finding(authors, ", ".join(authors), syntax) if authors else None,
    }
