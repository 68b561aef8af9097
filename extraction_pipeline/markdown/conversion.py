"""Convert a page of any kind to Markdown, followed by the facts that it declares."""

import html
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

from extraction_pipeline.common.values import clean_text
from extraction_pipeline.errors import SourceError
from extraction_pipeline.markdown.blocks import Block, html_blocks, text_blocks
from extraction_pipeline.markdown.documents import pdf_markdown, unwrap_paragraphs
from extraction_pipeline.markdown.walk import ConversionOptions, DomWalker
from extraction_pipeline.markdown.writer import escape
from extraction_pipeline.page import Item, Outline, Page

if TYPE_CHECKING:
    from bs4 import Tag

# Summarize what a page says in schema.org data and meta tags.
# --------------------------------------------------------------------------------------------------

FACTS_HEADING = "## Metadata (not shown to visitors, and may be out of date)"
MAX_CHARACTERS = 2_000
MAX_VALUE_CHARACTERS = 200
MAX_ITEMS = 8
MAX_DEPTH = 4

# Skip schema.org types that describe the site or repeat the page's text.
_SITE_TYPES = re.compile(
    r"Web(?:Site|Page)|ItemPage|CollectionPage|FAQPage|BreadcrumbList|ItemList|ListItem|WP\w+|"
    r"SiteNavigationElement|Organization|Corporation|OnlineStore|ImageObject|VideoObject|Review|"
    r"Question"
)
_WORDY_PROPERTIES = re.compile(
    r"@.*|description|articleBody|text|reviews?|comment|potentialAction|breadcrumb|keywords|video|"
    r"is(?:Related|Similar)To|isPartOf|mainEntityOfPage|recipeInstructions|hasMerchantReturnPolicy|"
    r"shippingDetails|(?:best|worst)Rating|image|logo"
)
# The meta tags to keep, such as "og:price:amount" and "article:published_time".
_META = re.compile(
    r"(?:og|product):(?:(?:sale_)?price:(?:amount|currency)|availability)|article:\w+_time"
)
_VOCABULARY = re.compile(r"https?://schema\.org/")
_TAG = re.compile(r"</?[A-Za-z][^<>]*>")


def facts_block(page: Page) -> str:
    """Return the page's metadata as a short Markdown section, or "" if it has none."""
    kept: dict[str, None] = {}
    room = MAX_CHARACTERS
    for line in _fact_lines(page):
        if line not in kept:
            room -= len(line)
            if room < 0:
                break
            kept[line] = None
    return "\n".join([f"{FACTS_HEADING}\n", *kept]) if kept else ""


def _fact_lines(page: Page) -> Iterator[str]:
    structured = page.data
    meta = {name: value for name, value in structured.meta.items() if _META.fullmatch(name)}
    if facts := _describe(meta, 0):
        yield f"- {facts}"
    for item in (*structured.json_ld, *structured.microdata):
        main = item.get("mainEntity")
        if isinstance(main, dict):
            item = main
        kind = _text(item.get("@type"), 0)
        if kind and not _SITE_TYPES.fullmatch(kind):
            yield from _item_lines(kind, item)


def _item_lines(kind: str, item: Item) -> Iterator[str]:
    """Yield a line for an item and for each offer or variant, so that none is cut in half."""
    nested = {
        name: value if isinstance(value, list) else [value]
        for name, value in item.items()
        if name in ("offers", "hasVariant")
    }
    own = _describe({name: value for name, value in item.items() if name not in nested}, 0)
    if own or nested:
        yield f"- {kind}: {own}".rstrip()
    for name, values in nested.items():
        for value in values[:MAX_ITEMS]:
            if facts := _describe(value, 1) if isinstance(value, dict) else "":
                yield f"  - {name}: {facts}"


def _describe(item: Item, depth: int) -> str:
    facts = (
        f"{escape(clean_text(name[:40]))}: {text}"
        for name, value in item.items()
        if not _WORDY_PROPERTIES.fullmatch(name) and (text := _text(value, depth))
    )
    return "; ".join(fact for fact in facts if len(fact) <= 2 * MAX_VALUE_CHARACTERS)


def _text(value: Any, depth: int) -> str:
    """Format a value, or return "" if it is too long, since a cut value would be a wrong one."""
    if value is None or depth > MAX_DEPTH:
        return ""
    if isinstance(value, list):
        texts = [_text(item, depth + 1) for item in value] if len(value) <= MAX_ITEMS else []
        return ", ".join(filter(None, texts))
    if isinstance(value, dict):
        facts = _describe(value, depth + 1)
        only_name = facts.startswith("name: ") and "; " not in facts
        return facts.removeprefix("name: ") if only_name or not facts else f"({facts})"
    text = _VOCABULARY.sub("", str(value))
    if len(text) > MAX_VALUE_CHARACTERS or text.startswith(("http:", "https:", "/", "data:")):
        return ""
    return escape(clean_text(_TAG.sub(" ", html.unescape(text))))


# Convert a page of any kind to Markdown, whole or in blocks.
# --------------------------------------------------------------------------------------------------

Markup: TypeAlias = "str | bytes | Tag"


def to_markdown(
    html: Markup,
    *,
    url: str | None = None,
    links: bool = True,
    images: bool = False,
    main_content: bool = False,
    clean_urls: bool = True,
    header_footer: bool = False,
) -> str:
    """Return a page's content as Markdown, followed by its schema.org facts.

    Scripts and hidden nodes are always dropped, and the site's header, menus and footer unless
    `header_footer` is true. `main_content` also drops side matter. Addresses resolve against `url`,
    and lose their tracking parts unless `clean_urls` is false.
    """
    body, encoding = markup_bytes(html)
    page = Page(body, url or "", encoding=encoding)
    return _joined(
        _blocks(page, ConversionOptions(links, images, main_content, clean_urls, header_footer))
    )


def markup_bytes(content: Markup) -> tuple[bytes, str | None]:
    """Return the bytes of a page that a caller gave, and their encoding if that is known."""
    if isinstance(content, bytes | bytearray):
        return bytes(content), None
    if not isinstance(content, str):
        from bs4 import Tag  # cheap: a caller who passes a tree has already imported bs4

        if not isinstance(content, Tag):
            raise SourceError(
                f"The page cannot be a {type(content).__name__}. Give text, bytes, or a "
                "BeautifulSoup tree or tag."
            )
        # Outside a table, a parser would drop the tags of a row or a cell.
        is_table_part = content.name in ("thead", "tbody", "tfoot", "tr", "td", "th")
        content = f"<table>{content}</table>" if is_table_part else str(content)
    return content.encode(errors="replace"), "utf-8"


def main_markdown(page: Page) -> str:
    """Return the main content of any kind of document, with one line for each paragraph."""
    if page.format == "pdf":
        return pdf_markdown(page.body) if page.text else ""
    if page.format != "html":
        return unwrap_paragraphs(page.text)
    style = ConversionOptions(
        links=False, images=False, main_content=True, clean_urls=True, document=True
    )
    lines, _ = DomWalker(page, style).run()
    return "\n".join("\n" * line.gap + line.prefix + line.text for line in lines).strip()


def document_markdown(page: Page, *, links: bool, images: bool, main_content: bool) -> str:
    """Return a page as Markdown. Markdown and text files pass through unchanged."""
    return _joined(document_blocks(page, links=links, images=images, main_content=main_content))


def document_blocks(
    page: Page,
    *,
    links: bool,
    images: bool,
    main_content: bool,
    clean_urls: bool = True,
    header_footer: bool = False,
) -> list[Block]:
    """Return a page's Markdown as blocks that may not be cut. Newlines join them into the whole."""
    if page.kind != "html":
        return text_blocks(page.text)
    style = ConversionOptions(links, images, main_content, clean_urls, header_footer)
    return _blocks(page, style, page.full_outline)


def _blocks(page: Page, style: ConversionOptions, outline: Outline | None = None) -> list[Block]:
    lines, units = DomWalker(page, style).run()
    blocks = html_blocks(lines, units, outline)
    if facts := facts_block(page):
        if blocks:
            blocks[-1] = blocks[-1]._replace(text=f"{blocks[-1].text}\n")
        blocks.append(Block(facts))
    return blocks


def _joined(blocks: list[Block]) -> str:
    return "\n".join(block.text for block in blocks)
