"""A page in memory: decoded and parsed once, for every reader."""

from extraction_pipeline.documents.document import Document, Kind
from extraction_pipeline.documents.structured import Item, Structured
from extraction_pipeline.documents.visibility import hides, is_hidden, is_struck, strikes

__all__ = [
    "Document",
    "Item",
    "Kind",
    "Structured",
    "hides",
    "is_hidden",
    "is_struck",
    "strikes",
]
