"""From an address to a source file, and a check that all is set up."""

from extraction_pipeline.onboarding.adding import SourceBuilder
from extraction_pipeline.onboarding.doctor import examine
from extraction_pipeline.onboarding.options import AddOptions

__all__ = ["AddOptions", "SourceBuilder", "examine"]
