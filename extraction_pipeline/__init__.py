"""Keep tables of web data up to date.

The names here, and `extraction_pipeline.orchestration.build_definitions`, are the public API.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from extraction_pipeline.errors import ExtractionError, FetchError, PipelineError

if TYPE_CHECKING:
    from extraction_pipeline.api import extract, extract_async, fetch, fetch_async, inspect_page
    from extraction_pipeline.markdown import to_markdown
    from extraction_pipeline.sanitizing import sanitize
    from extraction_pipeline.sources.user_classes import Derived

__all__ = [
    "Derived",
    "ExtractionError",
    "FetchError",
    "PipelineError",
    "extract",
    "extract_async",
    "fetch",
    "fetch_async",
    "inspect_page",
    "sanitize",
    "to_markdown",
]

_HOMES = {
    "Derived": "sources.user_classes",
    "extract": "api",
    "extract_async": "api",
    "fetch": "api",
    "fetch_async": "api",
    "inspect_page": "api",
    "sanitize": "sanitizing",
    "to_markdown": "markdown",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` and `records` start quickly.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
