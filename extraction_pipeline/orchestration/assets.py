"""The seven assets. Each is a thin wrapper on a stage of `visits`."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from extraction_pipeline import visits
from extraction_pipeline.orchestration.checks import check_specs
from extraction_pipeline.orchestration.committing import commit
from extraction_pipeline.orchestration.partitions import mode_of, split_key
from extraction_pipeline.orchestration.resources import MANIFESTS, PIPELINE, job_of
from extraction_pipeline.orchestration.stages import (
    GROUP,
    WAREHOUSE_QUEUE,
    Sharing,
    Stage,
    shown,
    stage_asset,
)
from extraction_pipeline.settings import Settings
from extraction_pipeline.visits import Manifest


def build_assets(
    settings: Settings, partitions: dg.PartitionsDefinition[str]
) -> list[dg.AssetsDefinition]:
    @dg.asset(
        partitions_def=partitions,
        group_name=GROUP,
        required_resource_keys={PIPELINE},
        io_manager_key=MANIFESTS,
        op_tags=WAREHOUSE_QUEUE,
    )
    def extraction_context(context: dg.AssetExecutionContext) -> Manifest:
        """The previous snapshot, the selector sets and the source's context."""
        day, _ = split_key(context.partition_key)
        with job_of(context) as job:
            return shown(context, visits.load_context(job, day, mode_of(day, context.run.tags)))

    @dg.asset(
        partitions_def=partitions,
        group_name=GROUP,
        required_resource_keys={PIPELINE},
        op_tags=WAREHOUSE_QUEUE,
        kinds={"duckdb"},
        check_specs=check_specs(partitions),
    )
    def record_changes(
        context: dg.AssetExecutionContext, sanitized_records: Manifest
    ) -> Iterator[Any]:
        """The fields that changed since the previous snapshot, written to DuckDB."""
        yield from commit(context, sanitized_records)

    stages = [
        Stage(
            "pages",
            "The visit's pages, fetched into the archive. A past day replays archived visits.",
            after="extraction_context",
            work=visits.gather_pages,
            sharing=Sharing(visits.join_crawls, in_replays=False),
        ),
        Stage(
            "selector_records",
            "Records from unchanged pages, presets and selectors, repaired where that is safe.",
            after="pages",
            work=visits.read_by_selectors,
            sharing=Sharing(visits.join_readings, in_replays=True),
        ),
        Stage(
            "page_markdown",
            "The first pages that need the model, or one sample, as Markdown.",
            after="selector_records",
            work=visits.convert_pages,
        ),
        Stage(
            "llm_records",
            "What the model read and the page confirms. Selectors learn from it.",
            after="page_markdown",
            work=visits.read_by_model,
            # The daily budget's ledger is on the warehouse's disk.
            tags=WAREHOUSE_QUEUE,
        ),
        Stage(
            "sanitized_records",
            "Valid, keyed records, with the reason for everything that was dropped.",
            after="llm_records",
            work=visits.sanitize_visits,
            # The manifest of llm_records also points to the fast path's records.
            also_after=("selector_records",),
        ),
    ]
    between = [stage_asset(stage, partitions, shared=bool(settings.broker)) for stage in stages]
    return [extraction_context, *between, record_changes]
