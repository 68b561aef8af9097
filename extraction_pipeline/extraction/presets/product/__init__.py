"""Read products, weighing what a page declares to programs against what a buyer sees."""

from extraction_pipeline.extraction.presets.product.layouts import TemplateUsage
from extraction_pipeline.extraction.presets.product.pages import read_products

__all__ = ["TemplateUsage", "read_products"]
