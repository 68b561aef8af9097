"""From a page of any kind to Markdown, whole or in blocks."""

from extraction_pipeline.markdown.blocks import Block, html_blocks, text_blocks
from extraction_pipeline.markdown.facts import facts_block
from extraction_pipeline.markdown.walk import Style, Walk
from extraction_pipeline.page import Outline, Page


def to_markdown(
    html: str | bytes,
    *,
    url: str | None = None,
    links: bool = True,
    images: bool = False,
    main_content: bool = False,
    clean_urls: bool = True,
    header_footer: bool = False,
) -> str:
    """A page's content as Markdown, followed by its schema.org facts.

    Scripts and hidden nodes are always dropped, and the site's header, menus and footer unless
    `header_footer` is true. `main_content` also drops side matter.
    Addresses resolve against `url`, and lose their tracking parts unless `clean_urls` is false.
    """
    if isinstance(html, str):
        page = Page(html.encode(errors="replace"), url or "", encoding="utf-8")
    else:
        page = Page(html, url or "")
    return _joined(_blocks(page, Style(links, images, main_content, clean_urls, header_footer)))


def document_markdown(page: Page, *, links: bool, images: bool, main_content: bool) -> str:
    """Markdown and text files pass through."""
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
    """The Markdown in the smallest parts that may not be cut; joined by newlines, they are it."""
    if page.kind != "html":
        return text_blocks(page.text)
    style = Style(links, images, main_content, clean_urls, header_footer)
    return _blocks(page, style, page.full_outline)


def _blocks(page: Page, style: Style, outline: Outline | None = None) -> list[Block]:
    lines, units = Walk(page, style).run()
    blocks = html_blocks(lines, units, outline)
    if facts := facts_block(page):
        if blocks:
            blocks[-1] = blocks[-1]._replace(text=f"{blocks[-1].text}\n")
        blocks.append(Block(facts))
    return blocks


def _joined(blocks: list[Block]) -> str:
    return "\n".join(block.text for block in blocks)
