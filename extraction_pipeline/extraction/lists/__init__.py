"""Read a page's main list with no schema, by inferring the fields, their names and their types."""

from extraction_pipeline.extraction.lists.reading import (
    InferredList,
    PageKind,
    TableReader,
    has_main_table,
    page_kind,
    read_list,
)

__all__ = ["InferredList", "PageKind", "TableReader", "has_main_table", "page_kind", "read_list"]
