"""Convert pages to compact Markdown that keeps their content."""

from extraction_pipeline.markdown.blocks import Block
from extraction_pipeline.markdown.conversion import (
    FACTS_HEADING,
    Markup,
    document_blocks,
    document_markdown,
    main_markdown,
    markup_bytes,
    to_markdown,
)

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
