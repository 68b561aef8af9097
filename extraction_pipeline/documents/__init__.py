"""A page in memory: decoded and parsed once, for every reader."""

from extraction_pipeline.documents.document import Document, Kind

__all__ = ["Document", "Kind"]
