"""Products, jobs and articles from sites never seen before, with no model and no examples."""

from extraction_pipeline.extraction.presets.reading import read_preset

__all__ = ["read_preset"]
