"""Read pages by selectors that are learned once, and repaired when the site changes.

A template is one layout of a source's pages. It has a rule for each field, and a rule has several
locators (ways to find the value), which vote on every page.
"""

from extraction_pipeline.extraction.selectors.asking import SelectorQuestion
from extraction_pipeline.extraction.selectors.describing import describe, pin
from extraction_pipeline.extraction.selectors.selectors import FROM_MODEL, Labelled, Selectors

__all__ = ["FROM_MODEL", "Labelled", "SelectorQuestion", "Selectors", "describe", "pin"]
