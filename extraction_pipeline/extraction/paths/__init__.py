"""Read records from JSON, RSS or Atom feeds, CSV, Excel and PDF, by paths that can be repaired."""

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
