"""Convert pages to compact Markdown that keeps their content."""

from extraction_pipeline.markdown.blocks import Block
from extraction_pipeline.markdown.conversion import (
    Markup,
    document_blocks,
    document_markdown,
    main_markdown,
    markup_bytes,
    to_markdown,
)
from extraction_pipeline.markdown.conversion_facts import FACTS_HEADING

__all__ = [
    "FACTS_HEADING",
    "Block",
    "Markup",
    "document_blocks",
    "document_markdown",
    "main_markdown",
    "markup_bytes",
    "to_markdown",
]
