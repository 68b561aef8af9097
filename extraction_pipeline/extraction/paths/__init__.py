"""Read records from data that has keys or headings: JSON, feeds, CSV, Excel, PDF and HTML tables.

Each field is read by a *path*, which is a JMESPath expression such as `offer.price`, or a column's
heading. `PathReader` reads a visit's pages, and finds a path again when its key is renamed.
`infer_table` proposes the fields, their types and the key, for `add` and `inspect_page`.
"""

from extraction_pipeline.extraction.paths.inference import InferredTable, infer_table
from extraction_pipeline.extraction.paths.reader import PathReader

__all__ = ["InferredTable", "PathReader", "infer_table"]
