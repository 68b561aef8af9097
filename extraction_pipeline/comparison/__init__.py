"""The same product in several sources, and where it is cheapest."""

from extraction_pipeline.comparison.offers import Offer
from extraction_pipeline.comparison.products import ComparedOffer, Comparison, compare_offers

__all__ = ["ComparedOffer", "Comparison", "Offer", "compare_offers"]
