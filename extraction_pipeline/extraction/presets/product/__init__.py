"""Read products, weighing what a page declares to programs against what a buyer sees."""

from extraction_pipeline.extraction.presets.product.init_pages import read_products
from extraction_pipeline.extraction.presets.product.product_page import TemplateUsage

__all__ = ["TemplateUsage", "read_products"]
