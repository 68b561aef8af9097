"""A stage as an asset: one step or, on a cluster, one step for each shard of the source."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import dagster as dg

from extraction_pipeline.orchestration.metadata import as_metadata
from extraction_pipeline.orchestration.resources import MANIFESTS, PIPELINE, StepContext, job_of
from extraction_pipeline.visits import Job, Manifest

GROUP = "extraction"
# Only the worker that has the warehouse takes steps from this queue. Other executors ignore it.
WAREHOUSE_QUEUE = {"dagster-celery/queue": "warehouse"}


@dataclass(frozen=True)
class Sharing:
    join: Callable[[Job, Sequence[Manifest]], Manifest]
    in_replays: bool


@dataclass(frozen=True)
class Stage:
    name: str
    description: str
    after: str
    work: Callable[[Job, Manifest], Manifest]
    sharing: Sharing | None = None
    also_after: Sequence[str] = ()
    tags: Mapping[str, str] = field(default_factory=dict)


def stage_asset(
    stage: Stage, partitions: dg.PartitionsDefinition[str], *, shared: bool
) -> dg.AssetsDefinition:
    ins = {"upstream": dg.AssetIn(stage.after)}
    if shared and stage.sharing:
        as_asset = dg.graph_asset(
            name=stage.name,
            description=stage.description,
            ins=ins,
            partitions_def=partitions,
            group_name=GROUP,
        )
        return as_asset(_fan_out(stage, stage.sharing))

    @dg.asset(
        name=stage.name,
        description=stage.description,
        ins=ins,
        deps=stage.also_after,
        partitions_def=partitions,
        group_name=GROUP,
        op_tags=stage.tags,
        required_resource_keys={PIPELINE},
        io_manager_key=MANIFESTS,
    )
    def whole(context: dg.AssetExecutionContext, upstream: Manifest) -> Manifest:
        with job_of(context, upstream) as job:
            return shown(context, stage.work(job, upstream))

    return whole


def shown(context: StepContext, manifest: Manifest) -> Manifest:
    context.add_output_metadata(as_metadata(manifest.facts))
    return manifest


def _fan_out(stage: Stage, sharing: Sharing) -> Callable[[Any], Any]:
    def step(name: str, out: dg.Out) -> Callable[[Callable[..., Any]], dg.OpDefinition]:
        return dg.op(name=f"{name}_{stage.name}", out=out, required_resource_keys={PIPELINE})

    def shard_count(job: Job, manifest: Manifest) -> int:
        return job.source.options.shards if sharing.in_replays or manifest.mode == "visit" else 1

    @step("split", dg.DynamicOut(Manifest, io_manager_key=MANIFESTS))
    def split(context: dg.OpExecutionContext, upstream: Manifest) -> Iterator[Any]:
        with job_of(context, upstream) as job:
            count = shard_count(job, upstream)
        for number in range(count):
            yield dg.DynamicOutput(upstream, mapping_key=str(number))

    @step("share", dg.Out(io_manager_key=MANIFESTS))
    def share(context: dg.OpExecutionContext, upstream: Manifest) -> Manifest:
        with job_of(context, upstream) as job:
            number, count = int(context.get_mapping_key() or 0), shard_count(job, upstream)
            return stage.work(replace(job, shard=(number, count) if count > 1 else None), upstream)

    @step("join", dg.Out(io_manager_key=MANIFESTS))
    def join(context: dg.OpExecutionContext, shares: list[Manifest]) -> Manifest:
        with job_of(context, shares[0]) as job:
            return shown(context, sharing.join(job, shares))

    def graph(upstream: Any) -> Any:
        return join(split(upstream).map(share).collect())

    return graph
