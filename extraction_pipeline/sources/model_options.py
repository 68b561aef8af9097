"""The `markdown` and `llm` blocks of a source file."""

from pydantic import Field as Bounds
from pydantic import PositiveInt

from extraction_pipeline.sources.options import Options


class MarkdownOptions(Options):
    main_content: bool = False
    """Also drop side matter, such as related products."""
    images: bool | None = None
    """Keep images. By default, when a field asks for one."""
    links: bool | None = None
    """Keep links. By default, when a field asks for one."""


class LlmOptions(Options):
    prompt: str = ""
    """Further instructions for the model."""
    max_input_tokens: PositiveInt | None = None
    """The most that one request holds; 75% of the context window by default."""
    audit: float = Bounds(default=0.01, ge=0, le=1)
    """The share of fast-path pages that the model checks."""
