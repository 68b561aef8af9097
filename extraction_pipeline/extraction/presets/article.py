"""The `article` preset, on schema.org's Article and its kin, with meta tags to fill gaps."""

from extraction_pipeline.extraction.presets.findings import Finding, Findings, finding
from extraction_pipeline.extraction.presets.subjects import subjects
from extraction_pipeline.page import Item, Page
from extraction_pipeline.page.schema_org import SchemaOrg, types_of
from extraction_pipeline.sources import Schema
from extraction_pipeline.sources.preset_fields import PRESET_FIELDS
from extraction_pipeline.values import Locale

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
    "headline": "og:title",
    "author": "author",
    "datePublished": "article:published_time",
    "dateModified": "article:modified_time",
    "publisher": "og:site_name",
    "articleSection": "article:section",
    "description": "og:description",
    "image": "og:image",
}


def read_articles(schema: Schema, page: Page) -> list[Findings]:
    markup, locale, meta = page.schema_org, page.locale, page.data.meta
    found = [
        (_article(item, markup, locale, syntax), in_list)
        for syntax, item, in_list in markup.items()
        if any(kind.endswith(("article", "blogposting", "report")) for kind in types_of(item))
    ]
    if schema.many:
        return subjects(found, page, True, "article")
    tagged = {name: meta.get(tag) for name, tag in _META_TAGS.items()}
    from_tags = _article(tagged, markup, locale, "meta tags")
    # Many sites call every page an article, but give a time only to those that are.
    if not found and meta.get("og:type") == "article" and from_tags["published"]:
        found = [(from_tags, False)]
    [article] = subjects(found, page, False, "article")
    return [{name: answer or from_tags[name] for name, answer in article.items()}]


def _article(item: Item, markup: SchemaOrg, locale: Locale, syntax: str) -> Findings:
    texts = {name: markup.text(item, *properties) for name, properties in _PROPERTIES.items()}
    texts["image"] = markup.image(item)
    texts["url"] = markup.text(item, "url", "mainEntityOfPage", inner="@id")
    authors = [name for name in markup.texts(item, "author") if "://" not in name]
    return {
        **{name: finding(_FIELDS[name], text, locale, syntax) for name, text in texts.items()},
        "authors": Finding(authors, ", ".join(authors), syntax) if authors else None,
    }
