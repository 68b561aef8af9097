"""Selectors that are learned once, vote on every page, and heal when the site changes."""

from extraction_pipeline.extraction.selectors.asking import SelectorQuestion
from extraction_pipeline.extraction.selectors.describing import describe, pin
from extraction_pipeline.extraction.selectors.pages import Pages
from extraction_pipeline.extraction.selectors.selectors import FROM_MODEL, Lessons, Selectors

__all__ = ["FROM_MODEL", "Lessons", "Pages", "SelectorQuestion", "Selectors", "describe", "pin"]
