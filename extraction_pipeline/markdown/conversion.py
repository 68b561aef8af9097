"""From a page of any kind to Markdown, whole or in blocks."""

from extraction_pipeline.documents import Document
from extraction_pipeline.markdown.blocks import Block, html_blocks, text_blocks
from extraction_pipeline.markdown.facts import facts_block
from extraction_pipeline.markdown.walk import Style, Walk


def to_markdown(
    html: str | bytes,
    *,
    url: str | None = None,
    links: bool = True,
    images: bool = False,
    main_content: bool = False,
    clean_urls: bool = True,
) -> str:
    """A page's content as Markdown, followed by its schema.org facts.

    Scripts, hidden nodes and site menus are always dropped; `main_content` also drops side matter.
    Addresses resolve against `url`, and lose their tracking parts unless `clean_urls` is false.
    """
    if isinstance(html, str):
        document = Document(html.encode(errors="replace"), url or "", encoding="utf-8")
    else:
        document = Document(html, url or "")
    return _joined(_blocks(document, Style(links, images, main_content, clean_urls)))


def document_markdown(document: Document, *, links: bool, images: bool, main_content: bool) -> str:
    """Markdown and text files pass through."""
    return _joined(document_blocks(document, links=links, images=images, main_content=main_content))


def document_blocks(
    document: Document, *, links: bool, images: bool, main_content: bool
) -> list[Block]:
    """The Markdown in the smallest parts that may not be cut; joined by newlines, they are it."""
    if document.kind != "html":
        return text_blocks(document.text)
    return _blocks(document, Style(links, images, main_content, clean_urls=True))


def _blocks(document: Document, style: Style) -> list[Block]:
    lines, units = Walk(document, style).run()
    blocks = html_blocks(lines, units)
    if facts := facts_block(document):
        if blocks:
            blocks[-1] = blocks[-1]._replace(text=f"{blocks[-1].text}\n")
        blocks.append(Block(facts))
    return blocks


def _joined(blocks: list[Block]) -> str:
    return "\n".join(block.text for block in blocks)
