"""Turns an address into a source file, and checks that everything is set up."""

from extraction_pipeline.onboarding.adding import SourceBuilder
from extraction_pipeline.onboarding.doctor import examine
from extraction_pipeline.onboarding.options import AddOptions

__all__ = ["AddOptions", "SourceBuilder", "examine"]
