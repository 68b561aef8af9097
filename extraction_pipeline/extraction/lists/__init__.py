"""Read a page's main list with no schema, by inferring the fields, their names and their types."""

from extraction_pipeline.extraction.lists.reading import InferredList, read_list
from extraction_pipeline.extraction.lists.reading_kinds import PageKind, page_kind
from extraction_pipeline.extraction.lists.reading_table_reader import TableReader, has_main_table

__all__ = ["InferredList", "PageKind", "TableReader", "has_main_table", "page_kind", "read_list"]
