"""What the steps of a run share: the data folder, and the manifests that pass between them."""

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import dagster as dg

from extraction_pipeline.archive import Archive
from extraction_pipeline.errors import PipelineError, describe_error
from extraction_pipeline.history import Warehouse
from extraction_pipeline.orchestration.checks import check_result, freshness, standing_evaluations
from extraction_pipeline.orchestration.metadata import as_metadata
from extraction_pipeline.orchestration.names import Names
from extraction_pipeline.orchestration.partitions import split_key
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source, require_source
from extraction_pipeline.visits import Job, Manifest, Progress, work_folder
from extraction_pipeline.visits.overrides import limited

INTERRUPTED = "The run was interrupted."

T = TypeVar("T")
StepContext = dg.OpExecutionContext | dg.AssetExecutionContext


@dataclass
class Pipeline:
    settings: Settings
    names: Names = field(default_factory=Names)
    # A command that makes many runs publishes once, when they are over.
    publishes: bool = True
    on_progress: Progress | None = None
    sources: dict[str, Source] = field(default_factory=dict)  # as loaded for this run

    @cached_property
    def archive(self) -> Archive:
        return Archive(self.settings.archive)


def pipeline_of(context: StepContext) -> Pipeline:
    [key] = context.op_def.required_resource_keys
    pipeline: Pipeline = getattr(context.resources, key)
    return pipeline


def perform(
    context: StepContext, upstream: Manifest | None, work: Callable[[Job], T]
) -> Generator[dg.AssetCheckEvaluation, None, T]:
    """Do a step's work. An error becomes a failure with a plain message, and is not retried."""
    try:
        return work(_job_of(context, upstream))
    except dg.Failure:
        raise
    except Exception as error:
        why = describe_error(error)
        yield from _checks_after_failure(context, why)
        cause = None if isinstance(error, PipelineError) else error
        raise dg.Failure(why, allow_retries=False) from cause
    except BaseException:
        if context.op_def.retry_policy:  # which would take Ctrl-C for a passing fault
            raise dg.Failure(INTERRUPTED, allow_retries=False) from None
        raise


def output(manifest: Manifest) -> dg.Output[Manifest]:
    return dg.Output(manifest, metadata=as_metadata(manifest.facts))


def _job_of(context: StepContext, upstream: Manifest | None) -> Job:
    pipeline, (_, name) = pipeline_of(context), split_key(context.partition_key)
    if name not in pipeline.sources:
        pipeline.sources[name] = require_source(pipeline.settings, name)
    source = pipeline.sources[name]
    if upstream and upstream.definition != source.definition:
        raise PipelineError(
            f"{source.path} is not the file that this visit began with. "
            "Materialize all of its assets, with the same file on every worker."
        )
    source = limited(source, upstream.max_pages if upstream else None)
    return Job(
        pipeline.settings, source, pipeline.archive, context.run.run_id, pipeline.on_progress
    )


def _checks_after_failure(context: StepContext, why: str) -> Iterator[dg.AssetCheckEvaluation]:
    pipeline, partition = pipeline_of(context), context.partition_key
    known = [check_result("complete", False, {"why": why})]
    with suppress(KeyError, PipelineError, OSError):  # the source or the warehouse is the fault
        source = pipeline.sources[split_key(partition)[1]]
        if last_good := Warehouse(pipeline.settings).previous(source.name).observed_at:
            known.append(freshness(source, last_good))
    return standing_evaluations(context.instance, pipeline.names, partition, known)


class ManifestStore(dg.IOManager):
    """Keyed by run, because all the visits of a day share one partition."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    def handle_output(self, context: dg.OutputContext, obj: Manifest) -> None:
        self._pipeline.archive.save(_path(obj.source, context.run_id, _name(context)), obj)

    def load_input(self, context: dg.InputContext) -> Manifest:
        _, source = split_key(context.partition_key)
        step = None if context.has_asset_key else context.upstream_output
        name = _name(step) if step else context.asset_key.to_python_identifier()
        for run in self._runs_to_try(context):
            try:
                return self._pipeline.archive.load(_path(source, run, name), Manifest)
            except FileNotFoundError:
                continue
        raise dg.Failure(
            f"No new visit is waiting: this partition has no {name}. "
            "Materialize all of its assets together.",
            allow_retries=False,
        )

    @staticmethod
    def _runs_to_try(context: dg.InputContext) -> Iterator[str]:
        run = context.step_context.dagster_run
        yield from filter(None, (run.run_id, run.parent_run_id, run.root_run_id))
        if context.has_asset_key:
            partitions = [context.partition_key]
            wanted = dg.AssetRecordsFilter(context.asset_key, asset_partitions=partitions)
            for record in context.instance.fetch_materializations(wanted, limit=1).records:
                yield record.run_id


def _name(output: dg.OutputContext) -> str:
    if output.has_asset_key:
        return output.asset_key.to_python_identifier()
    # Brackets would be taken for a pattern on an object store.
    return f"{output.step_key}.{output.mapping_key}".replace("[", ".").replace("]", "")


def _path(source: str, run: str, name: str) -> str:
    return f"{work_folder(source, run)}/{name}.manifest"
