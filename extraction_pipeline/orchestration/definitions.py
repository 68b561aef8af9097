"""Define the code location that workspace.yaml and `extraction-pipeline ui` load."""

import gc

from extraction_pipeline.orchestration.factory import standalone_definitions
from extraction_pipeline.settings import Settings

defs = standalone_definitions(Settings.from_env())
# What is loaded by now lives as long as the process, so the collector need not scan it.
gc.freeze()
