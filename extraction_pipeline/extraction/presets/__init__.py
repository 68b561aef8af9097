"""Read products, jobs, articles and documents from unknown sites, with no model or examples."""

from extraction_pipeline.extraction.presets.article import is_article
from extraction_pipeline.extraction.presets.document import is_prose
from extraction_pipeline.extraction.presets.headings import is_site_name
from extraction_pipeline.extraction.presets.job import is_job
from extraction_pipeline.extraction.presets.product.identifiers import is_row_number
from extraction_pipeline.extraction.presets.reading import PresetReader, read_preset

__all__ = [
    "PresetReader",
    "is_article",
    "is_job",
    "is_prose",
    "is_row_number",
    "is_site_name",
    "read_preset",
]
