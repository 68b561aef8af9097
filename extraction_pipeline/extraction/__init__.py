"""Turn pages into records, each by the cheapest reader that can be trusted."""

from extraction_pipeline.extraction.auditing import audit
from extraction_pipeline.extraction.combining import (
    combine,
    context_record,
    fill_missing,
    with_context,
    with_details,
)
from extraction_pipeline.extraction.learned import Learned, SourceStatistics
from extraction_pipeline.extraction.model_pass import ModelPass
from extraction_pipeline.extraction.pages import PageSet
from extraction_pipeline.extraction.reader import Reader

__all__ = [
    "Learned",
    "ModelPass",
    "PageSet",
    "Reader",
    "SourceStatistics",
    "audit",
    "combine",
    "context_record",
    "fill_missing",
    "with_context",
    "with_details",
]
