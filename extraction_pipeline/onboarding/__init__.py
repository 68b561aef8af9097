"""From an address to a source file, and a check that all is set up."""

from extraction_pipeline.onboarding.adding import add_source
from extraction_pipeline.onboarding.doctor import examine
from extraction_pipeline.onboarding.wishes import Wish

__all__ = ["Wish", "add_source", "examine"]
