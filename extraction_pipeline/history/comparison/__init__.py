"""Match the same product across sources, and find where it is cheapest."""

from extraction_pipeline.history.comparison.offers import Offer
from extraction_pipeline.history.comparison.prices import ComparedOffer, Comparison, compare_offers

__all__ = ["ComparedOffer", "Comparison", "Offer", "compare_offers"]
