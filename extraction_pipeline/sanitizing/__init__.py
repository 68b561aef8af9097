"""Turn raw values into valid records, keeping as much as can be trusted."""

from extraction_pipeline.sanitizing.broken_json import repair_json
from extraction_pipeline.sanitizing.cleaning import sanitize_records
from extraction_pipeline.sanitizing.finishing import Finished, finish_records, record_key
from extraction_pipeline.sanitizing.public import Decoded, Sanitized, sanitize, sanitize_canonical
from extraction_pipeline.sanitizing.user_classes import python_values

__all__ = [
    "Decoded",
    "Finished",
    "Sanitized",
    "finish_records",
    "python_values",
    "record_key",
    "repair_json",
    "sanitize",
    "sanitize_canonical",
    "sanitize_records",
]
