"""Pages as Markdown that is small and loses nothing that matters."""

from extraction_pipeline.markdown.blocks import Block
from extraction_pipeline.markdown.conversion import document_blocks, document_markdown, to_markdown
from extraction_pipeline.markdown.facts import FACTS_HEADING

__all__ = ["FACTS_HEADING", "Block", "document_blocks", "document_markdown", "to_markdown"]
