"""What the assets share: the data folder, and the manifests that pass between them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import dagster as dg

from extraction_pipeline.archive import Archive
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.orchestration.partitions import split_key
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source, require_source
from extraction_pipeline.visits import Job, Manifest, Progress, work_folder

PIPELINE = "extraction_pipeline"
MANIFESTS = "extraction_manifests"

StepContext = dg.OpExecutionContext | dg.AssetExecutionContext


@dataclass
class Pipeline:
    settings: Settings
    # A command that makes many runs publishes once, when they are over.
    publishes: bool = True
    on_progress: Progress | None = None
    sources: dict[str, Source] = field(default_factory=dict)  # as loaded for this run

    @cached_property
    def archive(self) -> Archive:
        return Archive(self.settings.archive)


def pipeline_of(context: StepContext) -> Pipeline:
    pipeline: Pipeline = getattr(context.resources, PIPELINE)
    return pipeline


@contextmanager
def job_of(context: StepContext, upstream: Manifest | None = None) -> Iterator[Job]:
    """The step's job. An expected error becomes a failure with a plain message."""
    pipeline, (_, name) = pipeline_of(context), split_key(context.partition_key)
    try:
        if name not in pipeline.sources:
            pipeline.sources[name] = require_source(pipeline.settings, name)
        source = pipeline.sources[name]
        if upstream and upstream.definition != source.definition:
            raise PipelineError(
                f"{source.path} is not the file that this visit began with. "
                "Materialize all of its assets, with the same file on every worker."
            )
        run = context.run.run_id
        yield Job(pipeline.settings, source, pipeline.archive, run, pipeline.on_progress)
    except PipelineError as error:
        raise dg.Failure(str(error), allow_retries=False) from None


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
        raise dg.Failure(f"This partition has no {name}. Materialize all of its assets together.")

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
