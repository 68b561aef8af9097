"""Read an article's fields from schema.org data, meta tags and the visible page."""

from propcache import cached_property

from extraction_pipeline.common.values import clean_text
from extraction_pipeline.extraction.presets.article_authors import (
    is_credited,
    is_thread,
    rank_authors,
)
from extraction_pipeline.extraction.presets.article_dates import Dates, read_dates
from extraction_pipeline.extraction.presets.article_headline import rank_headlines
from extraction_pipeline.extraction.presets.findings import (
    Answer,
    Finding,
    Findings,
    Unrecognized,
    page_address,
    parse_finding,
)
from extraction_pipeline.extraction.presets.findings_subjects import (
    finding_from_ranking,
    main_item,
    records_of_items,
)
from extraction_pipeline.extraction.presets.job_reading import is_job
from extraction_pipeline.extraction.presets.text import TextBody
from extraction_pipeline.extraction.presets.text_lines import own_paths, text_in
from extraction_pipeline.extraction.ranking import Candidate, Decision, rank
from extraction_pipeline.page import Item, Page, Region
from extraction_pipeline.page.content.titles import SAME_NAME, title_similarity
from extraction_pipeline.page.structured_data import is_product, types_of
from extraction_pipeline.sources import Schema
from extraction_pipeline.sources.schema_preset_fields import PRESET_FIELDS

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
        return records_of_items(_described(page), "article")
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
        self._item = main_item(_described(page), page, "article") or {}
        tags = {name: page.data.meta.get(tag) for name, tag in _META_TAGS.items()}
        from_tags = _article(tags, page, "meta tags")
        self._stated = {name: self._item.get(name) or tag for name, tag in from_tags.items()}

    def read(self) -> Findings:
        """Return the article's fields. Raises Unrecognized if the page is no article."""
        if not self.is_recognized:
            hint = " For a list, set `records: many`." if _described(self._page) else ""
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
            # Many sites call every page an article, but give a time only to those that are.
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


def _described(page: Page) -> list[tuple[Findings, bool]]:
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
