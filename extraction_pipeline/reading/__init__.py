"""From pages to records, each by the cheapest reader that can be trusted."""

from extraction_pipeline.reading.audit import audit
from extraction_pipeline.reading.combining import combine, filled
from extraction_pipeline.reading.context_fields import context_record, with_context
from extraction_pipeline.reading.learned import Habits, Learned
from extraction_pipeline.reading.model_pass import ModelPass
from extraction_pipeline.reading.pages import PageSet
from extraction_pipeline.reading.reader import Reader

__all__ = [
    "Habits",
    "Learned",
    "ModelPass",
    "PageSet",
    "Reader",
    "audit",
    "combine",
    "context_record",
    "filled",
    "with_context",
]
