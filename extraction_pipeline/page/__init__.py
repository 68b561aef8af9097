"""A page in memory: decoded and parsed once, for every reader."""

from extraction_pipeline.page.data import Item, PageData
from extraction_pipeline.page.page import Kind, Page
from extraction_pipeline.page.visibility import hides, is_hidden, is_struck, strikes

__all__ = [
    "Item",
    "Kind",
    "Page",
    "PageData",
    "hides",
    "is_hidden",
    "is_struck",
    "strikes",
]
