"""Define the seven assets of a visit. Each is a thin wrapper on a stage of `visits`.

Each asset passes a manifest to the next. A step gets None in its place when no work is waiting, as
when the user materializes a later asset alone. Only `pages` then begins a new visit, and the others
do nothing.

On a cluster, `pages` and `selector_records` run as one step for each shard of the source.

A manifest is a small message that says where in the archive a step left its results. A shard is one
worker's share of a visit's pages.

`yield from run_step(...)` calls a step's work and evaluates to its result. It is a generator
because, if the work raises an error, it yields the source's check results before failing the step.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import dagster as dg

from extraction_pipeline import visits
from extraction_pipeline.orchestration.assets.checks import check_specs
from extraction_pipeline.orchestration.assets.committing import commit, fail_if_unfetched
from extraction_pipeline.orchestration.assets.metadata import as_metadata
from extraction_pipeline.orchestration.assets.steps import (
    WAREHOUSE_QUEUE,
    StepContext,
    VisitConfig,
    begin_work,
    run_step,
    stage_output,
)
from extraction_pipeline.orchestration.names import DefinitionNames
from extraction_pipeline.visits import Manifest, SourceJob
from extraction_pipeline.visits.run_control import (
    discard_crawls,
    transient_failure,
    with_page_limit,
)


def _accept(context: StepContext, job: SourceJob, manifest: Manifest) -> Manifest:
    return manifest


@dataclass(frozen=True)
class Sharding:
    """Say how the results of a stage's shards are joined, and whether replays are sharded too."""

    join: Callable[[SourceJob, Sequence[Manifest]], Manifest]
    in_replays: bool


@dataclass(frozen=True)
class Stage:
    """Describe one of the assets between `extraction_context` and `record_changes`."""

    name: str
    description: str
    after: str  # the asset whose manifest it takes
    work: Callable[[SourceJob, Manifest], Manifest]
    sharding: Sharding | None = None
    also_after: Sequence[str] = ()  # further assets that the graph shows it to depend on
    tags: Mapping[str, str] = field(default_factory=dict)
    retries: dg.RetryPolicy | None = None  # for temporary faults in fetching
    # It gets the result of all shards, and may fail the step. It runs on the warehouse's worker.
    review: Callable[[StepContext, SourceJob, Manifest], Manifest] = _accept

    @property
    def is_first(self) -> bool:
        """Return True for the stage that follows `extraction_context`."""
        return self.after == "extraction_context"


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

    between = [_stage_asset(stage, names, partitions, on_cluster=on_cluster) for stage in _stages()]
    return [extraction_context, *between, record_changes]


def _stage_asset(
    stage: Stage,
    names: DefinitionNames,
    partitions: dg.PartitionsDefinition[str],
    *,
    on_cluster: bool,
) -> dg.AssetsDefinition:
    """Define a stage's asset. On a cluster, a stage that can be sharded gets a step per shard."""
    ins = {"upstream": dg.AssetIn(names.key(stage.after))}
    if on_cluster and stage.sharding:
        as_asset = dg.graph_asset(
            key=names.key(stage.name),
            description=stage.description,
            ins=ins,
            partitions_def=partitions,
            group_name=names.group,
        )
        return as_asset(_fan_out(stage, stage.sharding, names))

    @dg.asset(
        key=names.key(stage.name),
        description=stage.description,
        ins=ins,
        deps=[names.key(name) for name in stage.also_after],
        partitions_def=partitions,
        group_name=names.group,
        op_tags=stage.tags,
        retry_policy=stage.retries,
        required_resource_keys={names.pipeline},
        io_manager_key=names.manifests,
    )
    def whole(context: dg.AssetExecutionContext, upstream: Manifest | None) -> Iterator[Any]:
        def work(job: SourceJob) -> Manifest | None:
            return _in_one_step(stage, context, job, upstream)

        yield stage_output((yield from run_step(context, upstream, work)))

    return whole


def _input_of(
    stage: Stage, context: StepContext, job: SourceJob, upstream: Manifest | None
) -> Manifest | None:
    """Return the manifest to work on. With none waiting, only the first stage begins a visit."""
    return upstream or (begin_work(context, job) if stage.is_first else None)


def _in_one_step(
    stage: Stage, context: StepContext, job: SourceJob, upstream: Manifest | None
) -> Manifest | None:
    """Do a stage's work for the whole source, or return None if no work is waiting."""
    if manifest := _input_of(stage, context, job, upstream):
        job = replace(job, source=with_page_limit(job.source, manifest.max_pages))
        return stage.review(context, job, _attempt(stage, context, job, manifest))
    return None


def _attempt(stage: Stage, context: StepContext, job: SourceJob, upstream: Manifest) -> Manifest:
    """Do a stage's work, and fail for a retry if it met a temporary fault.

    The last attempt's result is kept despite its faults, like any visit in which pages failed.
    """
    manifest = stage.work(job, upstream)
    policy = context.op_def.retry_policy
    may_retry = policy and context.op_execution_context.retry_number < policy.max_retries
    if may_retry and (fault := transient_failure(job, manifest)):
        discard_crawls(job, manifest)
        context.log.warning(f"Trying again. {fault}")
        raise dg.Failure(fault, allow_retries=True)
    return manifest


def _fan_out(stage: Stage, sharding: Sharding, names: DefinitionNames) -> Callable[[Any], Any]:
    """Return a graph that splits a stage into shards, runs each, and joins the results."""

    def step(name: str, out: type[dg.Out], **options: Any) -> Callable[[Any], dg.OpDefinition]:
        decorator: Callable[[Any], dg.OpDefinition] = dg.op(
            name=names.of(f"{name}_{stage.name}"),
            out=out(io_manager_key=names.manifests),
            required_resource_keys={names.pipeline},
            **options,
        )
        return decorator

    def shard_count(job: SourceJob, manifest: Manifest | None) -> int:
        is_sharded = manifest and (sharding.in_replays or manifest.mode == "visit")
        return job.source.options.shards if is_sharded else 1

    # In the first stage, `split` may begin a visit, and `join` runs the `review`, which may log a
    # failed one. Both need the warehouse.
    tags = WAREHOUSE_QUEUE if stage.is_first else None

    @step("split", dg.DynamicOut, tags=tags)
    def split(context: dg.OpExecutionContext, upstream: Manifest | None) -> Iterator[Any]:
        def work(job: SourceJob) -> list[Manifest | None]:
            manifest = _input_of(stage, context, job, upstream)
            return [manifest] * shard_count(job, manifest)

        for number, manifest in enumerate((yield from run_step(context, upstream, work))):
            yield dg.DynamicOutput(manifest, mapping_key=str(number))

    @step("share", dg.Out, retry_policy=stage.retries)
    def run_shard(context: dg.OpExecutionContext, upstream: Manifest | None) -> Iterator[Any]:
        def work(job: SourceJob) -> Manifest | None:
            number, count = int(context.get_mapping_key() or 0), shard_count(job, upstream)
            job = replace(job, shard=(number, count) if count > 1 else None)
            return _attempt(stage, context, job, upstream) if upstream else None

        yield dg.Output((yield from run_step(context, upstream, work)))

    @step("join", dg.Out, tags=tags)
    def join(context: dg.OpExecutionContext, shards: list[Manifest | None]) -> Iterator[Any]:
        # If this step alone is retried, the shards' results may be gone or be of different visits.
        # It then does the whole stage itself.
        parts = [each for each in shards if each and shards[0] and each.run == shards[0].run]
        has_all_parts = len(parts) == len(shards)
        first = parts[0] if has_all_parts else None

        def work(job: SourceJob) -> Manifest | None:
            if not first:
                return _in_one_step(stage, context, job, None)
            return stage.review(context, job, sharding.join(job, parts))

        yield stage_output((yield from run_step(context, first, work)))

    def graph(upstream: Any) -> Any:
        return join(split(upstream).map(run_shard).collect())

    return graph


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
            sharding=Sharding(visits.join_crawls, in_replays=False),
            retries=dg.RetryPolicy(max_retries=2, delay=1, backoff=dg.Backoff.EXPONENTIAL),
            review=fail_if_unfetched,
        ),
        Stage(
            "selector_records",
            "Records from unchanged pages, presets and selectors, repaired where that is safe.",
            after="pages",
            work=visits.read_by_selectors,
            sharding=Sharding(visits.join_readings, in_replays=True),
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
            # The manifest of llm_records also points to the records that selectors read.
            also_after=("selector_records",),
        ),
    ]
