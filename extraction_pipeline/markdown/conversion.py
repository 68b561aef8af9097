"""Convert a page to Markdown: whole for `to_markdown`, or in blocks for the model's prompts.

`<h1>Kettle</h1><p><s>$30</s> $24</p>` becomes "# Kettle" and "~~$30~~ $24". `walk.py` reads the
HTML, and `documents.py` reads text files and PDFs.
"""

from typing import TYPE_CHECKING, TypeAlias

from extraction_pipeline.errors import SourceError
from extraction_pipeline.markdown.blocks import Block, html_blocks, text_blocks
from extraction_pipeline.markdown.documents import pdf_markdown, unwrap_paragraphs
from extraction_pipeline.markdown.facts import facts_block
from extraction_pipeline.markdown.walk import ConversionOptions, DomWalker
from extraction_pipeline.page import Outline, Page

if TYPE_CHECKING:
    from bs4 import Tag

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
    options = ConversionOptions(links, images, main_content, clean_urls, header_footer)
    return "\n".join(block.text for block in _blocks(page, options))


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
    options = ConversionOptions(links=False, main_content=True, is_prose=True)
    lines, _ = DomWalker(page, options).run()
    return "\n".join("\n" * line.gap + line.prefix + line.text for line in lines).strip()


def document_blocks(page: Page, options: ConversionOptions) -> list[Block]:
    """Return a page's Markdown as blocks that may not be cut. Newlines join them into the whole.

    Markdown and text files pass through unchanged.
    """
    # `kind` is "html" unless the page came as Markdown or text. `format` is the detected one.
    if page.kind != "html":
        return text_blocks(page.text)
    return _blocks(page, options, page.full_outline)


def _blocks(page: Page, options: ConversionOptions, outline: Outline | None = None) -> list[Block]:
    lines, records = DomWalker(page, options).run()
    blocks = html_blocks(lines, records, outline)
    if facts := facts_block(page):
        if blocks:
            blocks[-1] = blocks[-1]._replace(text=f"{blocks[-1].text}\n")
        blocks.append(Block(facts))
    return blocks
