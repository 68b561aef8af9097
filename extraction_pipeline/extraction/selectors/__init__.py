"""Read pages by selectors that are learned once, and repaired when the site changes.

A template is one layout of a source's pages. It has a rule for each field, and a rule has several
locators (ways to find the value), which vote on every page.

Start with `selectors.py`, which runs a visit, and `stored.py`, which defines what is learned.
`reading/` applies templates, `learning/` derives them from known values, and `healing/` finds those
values on a page that has changed. All learning goes through `learner.py`.
"""

from extraction_pipeline.extraction.selectors.describing import describe, pin
from extraction_pipeline.extraction.selectors.healing.asking import SelectorQuestion
from extraction_pipeline.extraction.selectors.selectors import FROM_MODEL, Labelled, Selectors
from extraction_pipeline.extraction.selectors.store import is_violated
from extraction_pipeline.extraction.selectors.stored import Correction, upgraded

__all__ = [
    "FROM_MODEL",
    "Correction",
    "Labelled",
    "SelectorQuestion",
    "Selectors",
    "describe",
    "is_violated",
    "pin",
    "upgraded",
]
