"""The pipeline as Dagster definitions. No other package imports Dagster."""

from extraction_pipeline.orchestration.factory import build_definitions

__all__ = ["build_definitions"]
