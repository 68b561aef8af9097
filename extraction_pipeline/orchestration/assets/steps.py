"""Provide what the steps of a run share: their settings, their hand-over, and their failures.

Every asset in `graph.py` does its work through `run_step`, which gives it the `SourceJob` of its
partition.

The hand-over is a manifest: a small message that says where in the archive a step left its results.
It is "waiting" if its run ended before the work was committed, and a later run can then take it up.
"""

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, TypeVar

import dagster as dg
from pydantic import Field

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.errors import PipelineError, describe_error
from extraction_pipeline.history import Warehouse
from extraction_pipeline.orchestration.assets.checks import (
    check_evaluations,
    read_check_results,
    table_reports,
)
from extraction_pipeline.orchestration.assets.metadata import as_metadata
from extraction_pipeline.orchestration.names import DefinitionNames
from extraction_pipeline.orchestration.partitions import mode_of, split_key
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source, require_source
from extraction_pipeline.visits import Manifest, Progress, SourceJob
from extraction_pipeline.visits.manifests import manifest_of_run, save_manifest, waiting_manifest
from extraction_pipeline.visits.run_control import start_visit, with_page_limit

INTERRUPTED = "The run was interrupted."
NOTHING_WAITING = "No new visit is waiting. Materialize all the assets of this partition for one."
NOTHING_ARCHIVED = "no visit was archived on this day"
# Only the worker that has the warehouse takes steps from this queue. Other executors ignore it.
WAREHOUSE_QUEUE = {"dagster-celery/queue": "warehouse"}

T = TypeVar("T")
StepContext = dg.OpExecutionContext | dg.AssetExecutionContext


class VisitConfig(dg.Config):
    fetch_again: bool = Field(
        False, description="Download and read every page, even if the site says it is unchanged."
    )
    extract_again: bool = Field(
        False, description="Fetch nothing, and read the day's archived pages anew."
    )
    max_pages: int | None = Field(
        None, description="Stop after this many pages. Such a visit removes no record."
    )


@dataclass
class Pipeline:
    """Hold the settings, names and loaded sources that a run's steps work with."""

    settings: Settings
    names: DefinitionNames = field(default_factory=DefinitionNames)
    # Whether each run updates extractions.duckdb. A command does that once, after its last run.
    publishes: bool = True
    # When that command was started, which can be long before it makes a source's run.
    requested_at: datetime | None = None
    on_progress: Progress | None = None
    sources: dict[str, Source] = field(default_factory=dict)  # as loaded for this run

    @cached_property
    def archive(self) -> Archive:
        """Return the archive that the settings name."""
        return Archive(self.settings.archive)


class ManifestStore(dg.IOManager):
    """Pass each step's manifest to the next step through the archive, as Dagster's I/O manager."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    def handle_output(self, context: dg.OutputContext, obj: Manifest | None) -> None:
        """Save a step's manifest in the archive, if it made one."""
        if obj:
            save_manifest(self._pipeline.archive, _manifest_name(context), obj)

    def load_input(self, context: dg.InputContext) -> Manifest | None:
        """Return this run's manifest, or else one that an earlier run left waiting, or None."""
        archive = self._pipeline.archive
        (day, source) = split_key(context.partition_key)
        # On a cluster, an asset may run as one step for each shard (a worker's share of the pages).
        # Those steps have no asset key, so their manifests are named after the step.
        inner_output = None if context.has_asset_key else context.upstream_output
        name = (
            _manifest_name(inner_output)
            if inner_output
            else context.asset_key.to_python_identifier()
        )
        own = manifest_of_run(archive, source, context.step_context.run_id, name)
        # Never take up an earlier run's `extraction_context`: the snapshot that it describes may no
        # longer be the last.
        if own or name == self._pipeline.names.context_step:
            return own
        return waiting_manifest(archive, source, day, name)


def pipeline_of(context: StepContext) -> Pipeline:
    """Return a step's Pipeline, which is its only required resource."""
    [key] = context.op_def.required_resource_keys
    pipeline: Pipeline = getattr(context.resources, key)
    return pipeline


def begin_work(context: StepContext, job: SourceJob, config: VisitConfig | None = None) -> Manifest:
    """Begin a visit or a replay, from the warehouse as it is now."""
    pipeline = pipeline_of(context)
    run = context.run
    instance = context.instance
    if config is None:
        ops: Any = run.run_config.get("ops", {})
        config = VisitConfig(**ops.get(pipeline.names.context_step, {}).get("config", {}))
    day, _ = split_key(context.partition_key)
    # A retry does what the first run was meant to do, even after midnight.
    first_asked = created_at(instance, run.root_run_id or run.run_id)
    manifest = start_visit(
        job, day, mode_of(day, run.tags, first_asked.date()), **config.model_dump()
    )
    manifest.requested_at = pipeline.requested_at or created_at(instance, run.run_id)
    return manifest


def run_step(
    context: StepContext, upstream: Manifest | None, work: Callable[[SourceJob], T]
) -> Generator[Any, None, T]:
    """Call `work` with the step's SourceJob, and return its result. Use it with `yield from`.

    `upstream` is the manifest of the step before, if any. If `work` raises an error, this yields
    the source's check results, and then fails the step with a plain message and no retry.
    """
    try:
        return work(_job_of(context, upstream))
    except dg.Failure:
        raise
    except Exception as error:
        yield from _reports_after_failure(context)
        cause = None if isinstance(error, PipelineError) else error
        raise dg.Failure(describe_error(error), allow_retries=False) from cause
    except BaseException:
        if context.op_def.retry_policy:  # otherwise Dagster would retry after Ctrl-C
            raise dg.Failure(INTERRUPTED, allow_retries=False) from None
        raise


def stage_output(manifest: Manifest | None) -> dg.Output[Manifest | None]:
    """Hand a stage's result to the next step, noting if there was nothing to do."""
    if manifest is None:
        facts: dict[str, Any] = {"status": NOTHING_WAITING}
    elif not manifest.visits:
        facts = {"status": NOTHING_ARCHIVED}
    elif manifest.mode == "replay":
        facts = {"replay": "These are archived pages, read again.", **manifest.facts}
    else:
        facts = manifest.facts
    return dg.Output(manifest, metadata=as_metadata(facts))


def tables_in_run(context: StepContext) -> list[str]:
    """Return the sources whose table, or some check of it, has a step in this run."""
    names = pipeline_of(context).names
    selected = context.job_def.asset_layer
    checked = {key.asset_key for key in selected.asset_graph.asset_check_keys}
    keys = {*selected.executable_asset_keys, *checked}
    return sorted(key.path[-1] for key in keys if key == names.latest(key.path[-1]))


def created_at(instance: dg.DagsterInstance, run_id: str) -> datetime:
    """Return the time of a run's first event, or now if it has none."""
    # The run's own record may be rounded to whole seconds.
    first = instance.get_records_for_run(run_id, limit=1).records
    return datetime.fromtimestamp(first[0].timestamp, UTC) if first else datetime.now(UTC)


def _job_of(context: StepContext, upstream: Manifest | None) -> SourceJob:
    pipeline = pipeline_of(context)
    (_, name) = split_key(context.partition_key)
    if name not in pipeline.sources:
        pipeline.sources[name] = require_source(pipeline.settings, name)
    source = pipeline.sources[name]
    if upstream and upstream.definition != source.definition:
        raise PipelineError(
            f"{source.path} is not the file that this visit began with. "
            "Materialize all of its assets, with the same file on every worker."
        )
    source = with_page_limit(source, upstream.max_pages if upstream else None)
    run = upstream.run if upstream else context.run.run_id
    return SourceJob(pipeline.settings, source, pipeline.archive, run, pipeline.on_progress)


def _reports_after_failure(context: StepContext) -> Iterator[Any]:
    """Report the checks of the skipped later steps, or Dagster would show them all as failed."""
    pipeline = pipeline_of(context)
    partition = context.partition_key
    settings = pipeline.settings
    names = pipeline.names
    (_, source) = split_key(partition)
    # On a cluster, only a step with the warehouse queue's tag is sure to run beside the warehouse.
    if settings.broker and not WAREHOUSE_QUEUE.items() <= context.op_def.tags.items():
        return  # This worker has no warehouse, so `source_sensor` reports instead.
    # The warehouse may be the fault, and the step's own error says more.
    with suppress(PipelineError, OSError):
        # The steps of other sources' tables in this run are skipped too, so report those as well.
        # With no names, `read_check_results` reads all sources.
        others = set(tables_in_run(context)) - {source}
        verdicts = read_check_results(settings, () if others else [source])
        verdicts = {name: each for name, each in verdicts.items() if name in {source, *others}}
        if source in verdicts:
            asset = names.key("record_changes")
            yield from check_evaluations(context.instance, verdicts[source], asset, partition)
        if pipeline.publishes:
            Warehouse(settings).publish()
            tables = dict.fromkeys(others, "")  # "" says that no run wrote the table
            yield from table_reports(settings, context.instance, names, verdicts, tables)


def _manifest_name(output: dg.OutputContext) -> str:
    if output.has_asset_key:
        return output.asset_key.to_python_identifier()
    # Brackets would be taken for a pattern on an object store.
    return f"{output.step_key}.{output.mapping_key}".replace("[", ".").replace("]", "")
