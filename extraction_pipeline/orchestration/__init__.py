"""Offer the pipeline as Dagster definitions. No other package imports Dagster."""

from extraction_pipeline.common.records import garbage_collection_paused

# Every run in the UI imports all this anew, and garbage collection would take a fifth of the time.
with garbage_collection_paused():
    from extraction_pipeline.orchestration.component import ExtractionPipelineComponent
    from extraction_pipeline.orchestration.factory import build_definitions
    from extraction_pipeline.orchestration.resources import (
        ArchiveResource,
        BrowserResource,
        ModelResource,
        WarehouseResource,
    )
    from extraction_pipeline.orchestration.table_assets import build_sync_asset

__all__ = [
    "ArchiveResource",
    "BrowserResource",
    "ExtractionPipelineComponent",
    "ModelResource",
    "WarehouseResource",
    "build_definitions",
    "build_sync_asset",
]
