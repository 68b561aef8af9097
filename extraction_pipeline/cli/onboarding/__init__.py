"""Turn an address into a source file, and check that everything is set up."""

from extraction_pipeline.cli.onboarding.builder import SourceBuilder
from extraction_pipeline.cli.onboarding.doctor import advice, examine, try_model
from extraction_pipeline.cli.onboarding.options import AddOptions

__all__ = ["AddOptions", "SourceBuilder", "advice", "examine", "try_model"]
