"""Read JSON, feeds, CSV, Excel, PDF and a page's embedded JSON as data that JMESPath can query."""

from extraction_pipeline.page.formats.csv_files import csv_table
from extraction_pipeline.page.formats.documents import (
    csv_delimiter,
    default_records_path,
    detect_format,
    is_machine_written,
    read_document,
    records_at,
    stated_error,
)
from extraction_pipeline.page.formats.feeds import feed_next, without_cdata
from extraction_pipeline.page.formats.grids import ColumnTable
from extraction_pipeline.page.formats.pdf import is_pdf
from extraction_pipeline.page.formats.queries import (
    WHOLE,
    joined_path,
    key_paths,
    key_words,
    keys_of,
    list_paths,
    main_list,
    rows_at_path,
    search,
)

__all__ = [
    "WHOLE",
    "ColumnTable",
    "csv_delimiter",
    "csv_table",
    "default_records_path",
    "detect_format",
    "feed_next",
    "is_machine_written",
    "is_pdf",
    "joined_path",
    "key_paths",
    "key_words",
    "keys_of",
    "list_paths",
    "main_list",
    "read_document",
    "records_at",
    "rows_at_path",
    "search",
    "stated_error",
    "without_cdata",
]
