"""Turn an address into a source file (`add`), and check the setup (`doctor`)."""

from extraction_pipeline.onboarding.adding import SourceBuilder
from extraction_pipeline.onboarding.doctor import examine
from extraction_pipeline.onboarding.options import AddOptions

__all__ = ["AddOptions", "SourceBuilder", "examine"]
