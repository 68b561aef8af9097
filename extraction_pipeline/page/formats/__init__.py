"""JSON, feeds, CSV, PDF and a page's embedded JSON, each as plain data that JMESPath can query."""

from extraction_pipeline.page.formats.documents import (
    Format,
    detect_format,
    is_machine_written,
    read_document,
    stated_error,
)
from extraction_pipeline.page.formats.feeds import feed_next, without_cdata
from extraction_pipeline.page.formats.pdf import is_pdf
from extraction_pipeline.page.formats.queries import (
    WHOLE,
    key_paths,
    keys_of,
    list_paths,
    main_list,
    rows_of,
    search,
    words_of,
)

__all__ = [
    "WHOLE",
    "Format",
    "detect_format",
    "feed_next",
    "is_machine_written",
    "is_pdf",
    "key_paths",
    "keys_of",
    "list_paths",
    "main_list",
    "read_document",
    "rows_of",
    "search",
    "stated_error",
    "without_cdata",
    "words_of",
]
