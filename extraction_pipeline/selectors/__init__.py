"""Selectors that are learned once, vote on every page, and heal when the site changes."""

from extraction_pipeline.selectors.asking import SelectorQuestion
from extraction_pipeline.selectors.describing import describe, pin
from extraction_pipeline.selectors.pages import Pages
from extraction_pipeline.selectors.selector_set import Selectors

__all__ = ["Pages", "SelectorQuestion", "Selectors", "describe", "pin"]
