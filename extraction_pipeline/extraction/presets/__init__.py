"""Products, jobs, articles and documents from unknown sites, with no model and no examples."""

from extraction_pipeline.extraction.presets.article import is_article
from extraction_pipeline.extraction.presets.document import is_prose
from extraction_pipeline.extraction.presets.fast_path import PresetReader
from extraction_pipeline.extraction.presets.job import is_job
from extraction_pipeline.extraction.presets.reading import decide_price, read_preset

__all__ = ["PresetReader", "decide_price", "is_article", "is_job", "is_prose", "read_preset"]
