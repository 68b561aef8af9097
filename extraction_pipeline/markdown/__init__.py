"""Convert pages to compact Markdown that keeps their content."""

from extraction_pipeline.markdown.blocks import Block
from extraction_pipeline.markdown.content import is_in_closed_panel
from extraction_pipeline.markdown.conversion import (
    Markup,
    document_blocks,
    main_markdown,
    markup_bytes,
    to_markdown,
)
from extraction_pipeline.markdown.facts import FACTS_HEADING, facts_block
from extraction_pipeline.markdown.walk import ConversionOptions

__all__ = [
    "FACTS_HEADING",
    "Block",
    "ConversionOptions",
    "Markup",
    "document_blocks",
    "facts_block",
    "is_in_closed_panel",
    "main_markdown",
    "markup_bytes",
    "to_markdown",
]
