"""Turn a stage into an asset: one step or, on a cluster, one step for each shard of the source.

A step's input is None when no work is waiting. Only the first stage then begins anew.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import dagster as dg

from extraction_pipeline.orchestration.assets.steps import (
    WAREHOUSE_QUEUE,
    StepContext,
    begin_work,
    output,
    run_step,
)
from extraction_pipeline.orchestration.names_names import DefinitionNames
from extraction_pipeline.visits import Manifest, SourceJob
from extraction_pipeline.visits.run_control import with_page_limit
from extraction_pipeline.visits.run_control_fetch_faults import discard_crawls, transient_failure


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
    after: str
    work: Callable[[SourceJob, Manifest], Manifest]
    sharing: Sharding | None = None
    also_after: Sequence[str] = ()
    tags: Mapping[str, str] = field(default_factory=dict)
    retries: dg.RetryPolicy | None = None  # for passing faults in fetching
    # Sees the whole result, and may fail the step. On a cluster it runs beside the warehouse.
    review: Callable[[StepContext, SourceJob, Manifest], Manifest] = _accept

    @property
    def is_first(self) -> bool:
        """Return True for the stage that follows `extraction_context`."""
        return self.after == "extraction_context"


def stage_asset(
    stage: Stage, names: DefinitionNames, partitions: dg.PartitionsDefinition[str], *, shared: bool
) -> dg.AssetsDefinition:
    """Define a stage's asset. With `shared`, one that can be sharded gets a step for each shard."""
    ins = {"upstream": dg.AssetIn(names.key(stage.after))}
    if shared and stage.sharing:
        as_asset = dg.graph_asset(
            key=names.key(stage.name),
            description=stage.description,
            ins=ins,
            partitions_def=partitions,
            group_name=names.group,
        )
        return as_asset(_fan_out(stage, stage.sharing, names))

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

        yield output((yield from run_step(context, upstream, work)))

    return whole


def _input_of(
    stage: Stage, context: StepContext, job: SourceJob, upstream: Manifest | None
) -> Manifest | None:
    return upstream or (begin_work(context, job) if stage.is_first else None)


def _in_one_step(
    stage: Stage, context: StepContext, job: SourceJob, upstream: Manifest | None
) -> Manifest | None:
    if manifest := _input_of(stage, context, job, upstream):
        job = replace(job, source=with_page_limit(job.source, manifest.max_pages))
        return stage.review(context, job, _attempt(stage, context, job, manifest))
    return None


def _attempt(stage: Stage, context: StepContext, job: SourceJob, upstream: Manifest) -> Manifest:
    """Do a stage's work, and fail for a retry if it met a temporary fault.

    The last attempt stands with its faults, like any visit in which pages failed.
    """
    manifest = stage.work(job, upstream)
    policy = context.op_def.retry_policy
    may_retry = policy and context.op_execution_context.retry_number < policy.max_retries
    if may_retry and (fault := transient_failure(job, manifest)):
        discard_crawls(job, manifest)
        context.log.warning(f"Trying again. {fault}")
        raise dg.Failure(fault, allow_retries=True)
    return manifest


def _fan_out(stage: Stage, sharing: Sharding, names: DefinitionNames) -> Callable[[Any], Any]:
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
        is_shared = manifest and (sharing.in_replays or manifest.mode == "visit")
        return job.source.options.shards if is_shared else 1

    # Beginning anew and reviewing both need the warehouse.
    tags = WAREHOUSE_QUEUE if stage.is_first else None

    @step("split", dg.DynamicOut, tags=tags)
    def split(context: dg.OpExecutionContext, upstream: Manifest | None) -> Iterator[Any]:
        def work(job: SourceJob) -> list[Manifest | None]:
            manifest = _input_of(stage, context, job, upstream)
            return [manifest] * shard_count(job, manifest)

        for number, manifest in enumerate((yield from run_step(context, upstream, work))):
            yield dg.DynamicOutput(manifest, mapping_key=str(number))

    @step("share", dg.Out, retry_policy=stage.retries)
    def share(context: dg.OpExecutionContext, upstream: Manifest | None) -> Iterator[Any]:
        def work(job: SourceJob) -> Manifest | None:
            number, count = int(context.get_mapping_key() or 0), shard_count(job, upstream)
            job = replace(job, shard=(number, count) if count > 1 else None)
            return _attempt(stage, context, job, upstream) if upstream else None

        yield dg.Output((yield from run_step(context, upstream, work)))

    @step("join", dg.Out, tags=tags)
    def join(context: dg.OpExecutionContext, shares: list[Manifest | None]) -> Iterator[Any]:
        # A retry of this step alone may find its shares committed, or mixed with another visit's.
        parts = [each for each in shares if each and shares[0] and each.run == shares[0].run]
        first = parts[0] if len(parts) == len(shares) else None

        def work(job: SourceJob) -> Manifest | None:
            if not first:
                return _in_one_step(stage, context, job, None)
            return stage.review(context, job, sharing.join(job, parts))

        yield output((yield from run_step(context, first, work)))

    def graph(upstream: Any) -> Any:
        return join(split(upstream).map(share).collect())

    return graph
