"""Define the code location that workspace.yaml and `extraction-pipeline ui` load."""

from extraction_pipeline.orchestration.factory import standalone_definitions
from extraction_pipeline.settings import Settings

defs = standalone_definitions(Settings.from_env())
