"""Define the seven assets of a visit. Each is a thin wrapper on a stage of `visits`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import dagster as dg

from extraction_pipeline import visits
from extraction_pipeline.orchestration.assets.checks import check_specs
from extraction_pipeline.orchestration.assets.checks_metadata import as_metadata
from extraction_pipeline.orchestration.assets.committing import commit, fail_if_unfetched
from extraction_pipeline.orchestration.assets.graph import Sharding, Stage, stage_asset
from extraction_pipeline.orchestration.assets.steps import (
    WAREHOUSE_QUEUE,
    VisitConfig,
    begin_work,
    run_step,
)
from extraction_pipeline.orchestration.names_names import DefinitionNames
from extraction_pipeline.visits import Manifest, SourceJob
from extraction_pipeline.visits.run_control import with_page_limit


def build_assets(
    names: DefinitionNames, partitions: dg.PartitionsDefinition[str], *, on_cluster: bool
) -> list[dg.AssetsDefinition]:
    """Return a visit's assets in order, from `extraction_context` to `record_changes`."""

    @dg.asset(
        key=names.key("extraction_context"),
        partitions_def=partitions,
        group_name=names.group,
        required_resource_keys={names.pipeline},
        io_manager_key=names.manifests,
        op_tags=WAREHOUSE_QUEUE,
    )
    def extraction_context(context: dg.AssetExecutionContext, config: VisitConfig) -> Iterator[Any]:
        """The previous snapshot, the selector sets and the source's context."""
        manifest = yield from run_step(context, None, partial(begin_work, context, config=config))
        yield dg.Output(manifest, metadata=as_metadata(manifest.facts))

    @dg.asset(
        key=names.key("record_changes"),
        ins={"sanitized_records": dg.AssetIn(names.key("sanitized_records"))},
        partitions_def=partitions,
        group_name=names.group,
        required_resource_keys={names.pipeline},
        op_tags=WAREHOUSE_QUEUE,
        kinds={"duckdb"},
        check_specs=check_specs(names.key("record_changes"), partitions),
        output_required=False,
    )
    def record_changes(
        context: dg.AssetExecutionContext, sanitized_records: Manifest | None
    ) -> Iterator[Any]:
        """The fields that changed since the previous snapshot, written to DuckDB."""

        def work(job: SourceJob) -> Iterator[Any]:
            if not sanitized_records and _retries_a_failure(context):
                return commit(context, *_visit_again(context, job))
            return commit(context, job, sanitized_records)

        events = yield from run_step(context, sanitized_records, work)
        yield from events

    between = [stage_asset(stage, names, partitions, shared=on_cluster) for stage in _stages()]
    return [extraction_context, *between, record_changes]


def _retries_a_failure(context: dg.AssetExecutionContext) -> bool:
    parent = context.instance.get_run_by_id(context.run.parent_run_id or "")
    return bool(parent and parent.is_failure_or_canceled)


def _visit_again(context: dg.AssetExecutionContext, job: SourceJob) -> tuple[SourceJob, Manifest]:
    """Do all the earlier stages in this step, as a retry from failure runs none of theirs."""
    context.log.info("The failed run left nothing to store, so this step begins anew.")
    manifest = begin_work(context, job)
    job = replace(job, source=with_page_limit(job.source, manifest.max_pages))
    for stage in _stages():
        manifest = stage.work(job, manifest)
    return job, manifest


def _stages() -> list[Stage]:
    return [
        Stage(
            "pages",
            "The visit's pages, fetched into the archive. A past day replays archived visits.",
            after="extraction_context",
            work=visits.gather_pages,
            sharing=Sharding(visits.join_crawls, in_replays=False),
            retries=dg.RetryPolicy(max_retries=2, delay=1, backoff=dg.Backoff.EXPONENTIAL),
            review=fail_if_unfetched,
        ),
        Stage(
            "selector_records",
            "Records from unchanged pages, presets and selectors, repaired where that is safe.",
            after="pages",
            work=visits.read_by_selectors,
            sharing=Sharding(visits.join_readings, in_replays=True),
        ),
        Stage(
            "page_markdown",
            "The pages that need the model, as the Markdown that it reads.",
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
