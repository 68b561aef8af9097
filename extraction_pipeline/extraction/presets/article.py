"""Read an article's fields from schema.org data, meta tags and the visible page.

This is `preset: article`. A blog post gives a record such as {"title": "Why soft water wins",
"authors": ["Ann Lee"], "published": "2025-02-03T00:00:00+00:00"}. A category, product or help page
raises Unrecognized. Each choice is ranked by features whose weights are in `ranking/weights.toml`.

"Declared" values come from the page's schema.org item. "Stated" values are those, with their gaps
filled from meta tags. A ranking's `best` is None if no candidate is good enough or clearly ahead.
"""

import re
from collections.abc import Iterator

from propcache import cached_property

from extraction_pipeline.common.values import clean_text, fold
from extraction_pipeline.extraction.presets.article_authors import (
    is_credited,
    is_thread,
    rank_authors,
)
from extraction_pipeline.extraction.presets.article_dates import Dates, read_dates
from extraction_pipeline.extraction.presets.findings import (
    Answer,
    Described,
    Finding,
    Findings,
    Unrecognized,
    finding_from_ranking,
    main_item,
    page_address,
    parse_finding,
    records_of_items,
)
from extraction_pipeline.extraction.presets.headings import (
    heading_features,
    is_site_name,
    link_around,
    own_paths,
    text_in,
    without_site_name,
    wrappers_of,
)
from extraction_pipeline.extraction.presets.job import is_job
from extraction_pipeline.extraction.presets.text import TextBody
from extraction_pipeline.extraction.ranking import Candidate, Decision, rank
from extraction_pipeline.page import Element, Item, Page, Region
from extraction_pipeline.page.content.titles import MAX_TITLE_LENGTH
from extraction_pipeline.page.structured_data import is_product, types_of
from extraction_pipeline.sources import Schema
from extraction_pipeline.sources.schema import PRESET_FIELDS

_FIELDS = PRESET_FIELDS["article"]
# The schema.org properties for each field, and the meta tags that stand in for those properties.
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
_FULL_LENGTH = 1000  # characters of prose that earn the whole weight of the feature "prose"
_LONG = 3000  # characters of prose from which an article needs no date or author
_ANCHOR_SIGN = re.compile(r" ?[¶#§🔗]$")  # the link that a manual puts after each heading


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
            # A date of change counts only if the visible page gave it, and not the markup.
            "dated": bool(dates.published or (dates.modified and not self._stated["modified"])),
            "credited": is_credited(bylines),
            "has_author": bylines.best is not None,
            "anonymous": not (self._item or bylines.best or dates.published),
            "marked_as_entry": body.container is not None,  # an <article> is around the headline
            "named_headline": headline.features.get("named_headline", False),
            "no_heading": body.headline is None,
            "one_of_many": body.is_one_of_many,
            "thread": is_thread(body, bylines),  # many bylines, as in a forum
            "home_page": not self._item and own_paths(page) == {""},  # its path is empty
            "for_sale": "product" in kind or any(map(is_product, items)) or _has_buy_button(page),
            "job_posting": not self._item and is_job(page),
        }
        # With a single candidate, `rank` only tests the weighted sum against its minimum.
        return rank([Candidate(True, features, None)], "article").best is not None

    @cached_property
    def _headlines(self) -> Decision[Finding]:
        return _rank_headlines(self._page, self._declared("title"))

    @cached_property
    def _body(self) -> TextBody:
        """Return the text under the best headline that the page shows, even if that did not win."""
        # Only a visible heading has a `node`. One that scores 1 or less is too unlikely to use.
        shown = (each for each in self._headlines.ranked if each.node and each.score > 1)
        best = next(shown, None)
        return TextBody(self._page, self._page.outline.element_of(best.node if best else None))

    @cached_property
    def _authors(self) -> Decision[Finding]:
        return rank_authors(self._body, self._declared("authors"))

    @cached_property
    def _dates(self) -> Dates:
        return read_dates(self._body, Dates(self._stated["published"], self._stated["modified"]))

    def _section(self) -> Answer:
        """Return the first category that the article is filed under."""
        page, candidates = self._page, []
        for link in page.outline.by_kind["link"]:
            has_path = page.lexicon["section_path"].search(link.attribute("href"))
            if link.size and (has_path or "category" in link.attribute("rel").split()):
                name = text_in(page, link)
                origin = Finding(name, name, "a link to its category")
                candidates.append(Candidate(name, self._body.placement(link), origin))
        return finding_from_ranking(rank(candidates, "section"))

    def _declared(self, name: str) -> Finding | None:
        answer = self._item.get(name)
        return answer if isinstance(answer, Finding) else None


def _rank_headlines(page: Page, declared: Finding | None) -> Decision[Finding]:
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
    outline = page.outline
    # Other elements count only if they are the page's main heading or repeat its title.
    others = [outline.element_of(page.heading)]
    others += [text.element for text in outline.texts if text.text in titles]
    plain = (each for each in others if each and not link_around(each))
    for element in dict.fromkeys([*outline.by_kind["heading"], *plain]):
        text = _headline_in(page, element, titles)
        if not 0 < len(text) <= MAX_TITLE_LENGTH:
            continue
        features = heading_features(page, element, text, titles)
        features["named_headline"] = any(
            e.is_named("headline_markup") for e in wrappers_of(element)
        )
        yield Candidate(text, features, Finding(text, text, "the headline"), element.node)


def _headline_in(page: Page, heading: Element, titles: list[str]) -> str:
    """Return a heading's text, or only that part of it which equals one of the page's titles."""
    if not 0 < heading.size <= 20:  # text nodes
        return ""
    whole = _ANCHOR_SIGN.sub("", text_in(page, heading))
    parts = [each.text for each in page.outline.texts[heading.start : heading.end]]
    known = {fold(title) for title in titles}
    return max((each for each in (whole, *parts) if fold(each) in known), key=len, default=whole)


def _has_buy_button(page: Page) -> bool:
    buttons = page.tree.css("button, input[type=submit]")
    captions = ((each, clean_text(each.attrs.get("value") or each.text())) for each in buttons)
    return any(
        page.lexicon["buy"].match(caption.lower()) and page.regions.of(button) is Region.MAIN
        for button, caption in captions
    )


def _schema_org_articles(page: Page) -> list[Described]:
    return [
        (_article(item, page, syntax), in_list)
        for syntax, item, in_list in page.schema_org.items
        if any(kind.endswith(("article", "blogposting", "report")) for kind in types_of(item))
    ]


def _article(item: Item, page: Page, syntax: str) -> Findings:
    """Read the fields of a schema.org item. `syntax` names its markup, for the evidence."""
    markup = page.schema_org
    texts = {name: markup.text(item, *properties) for name, properties in _PROPERTIES.items()}
    texts["image"] = markup.image(item)
    texts["url"] = markup.text(item, "url", "mainEntityOfPage", inner="@id")
    # An author may be given as a profile's URL, which is no name.
    authors = [name for name in markup.texts(item, "author") if "://" not in name]
    return {
        **{
            name: parse_finding(_FIELDS[name], text, page.locale, syntax)
            for name, text in texts.items()
        },
        "authors": Finding(authors, ", ".join(authors), syntax) if authors else None,
    }
