"""The `product` preset: what a page declares to programs, weighed against what a buyer sees."""

from extraction_pipeline.extraction.presets.product.layouts import Layout
from extraction_pipeline.extraction.presets.product.pages import read_products

__all__ = ["Layout", "read_products"]
