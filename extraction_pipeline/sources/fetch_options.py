"""The `fetch` and `paginate` blocks of a source file."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveInt

from extraction_pipeline.sources.options import Options


class FetchOptions(Options):
    render: Literal["auto", "never", "always"] = "auto"
    """Whether to use a browser. `auto` renders only when the plain page lacks the data."""
    delay: NonNegativeFloat = 1
    """Seconds between requests to one host."""
    concurrency: PositiveInt = 4
    """Requests at once to one host."""


class Pagination(Options):
    next: str | None = None
    """The CSS selector of the link to the next page."""
