"""Read records from JSON, feeds, CSV, Excel and PDF, by paths that heal as selectors do."""

from extraction_pipeline.extraction.paths.inference import (
    InferredTable,
    choose_key,
    fallback_key,
    has_field_called,
    infer_table,
    more_stable_key,
)
from extraction_pipeline.extraction.paths.reader import PathReader

__all__ = [
    "InferredTable",
    "PathReader",
    "choose_key",
    "fallback_key",
    "has_field_called",
    "infer_table",
    "more_stable_key",
]
