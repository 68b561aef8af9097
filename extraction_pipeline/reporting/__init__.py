"""Report on the sources, as status rows for a terminal and as one HTML page."""

from extraction_pipeline.reporting.health import source_status
from extraction_pipeline.reporting.page import write_report

__all__ = ["source_status", "write_report"]
