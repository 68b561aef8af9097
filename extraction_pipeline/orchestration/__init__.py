"""The pipeline as Dagster definitions. No other package imports Dagster."""

from extraction_pipeline.orchestration.component import ExtractionPipelineComponent
from extraction_pipeline.orchestration.factory import build_definitions
from extraction_pipeline.orchestration.resources import (
    ArchiveResource,
    BrowserResource,
    ModelResource,
    WarehouseResource,
)

__all__ = [
    "ArchiveResource",
    "BrowserResource",
    "ExtractionPipelineComponent",
    "ModelResource",
    "WarehouseResource",
    "build_definitions",
]
