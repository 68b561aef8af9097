"""Bundle the assets of a visit with the job and the resources that run them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import date
from typing import Any

import dagster as dg

from extraction_pipeline.orchestration.assets.graph import build_assets
from extraction_pipeline.orchestration.assets.steps import Pipeline
from extraction_pipeline.orchestration.cluster import celery_executor
from extraction_pipeline.orchestration.names import DefinitionNames, day_by_source, split_key
from extraction_pipeline.orchestration.supervision import Supervisor
from extraction_pipeline.visits import Manifest
from extraction_pipeline.visits.manifests import manifest_of_run, save_manifest, waiting_manifest

# Hand a manifest from one step of a visit to the next, as an I/O manager.
# --------------------------------------------------------------------------------------------------


class ManifestStore(dg.IOManager):
    """Load the work of the same run, else what an earlier run left unfinished, else None."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    def handle_output(self, context: dg.OutputContext, obj: Manifest | None) -> None:
        """Save a step's manifest in the archive, if it made one."""
        if obj:
            save_manifest(self._pipeline.archive, _name(context), obj)

    def load_input(self, context: dg.InputContext) -> Manifest | None:
        """Return this run's manifest, or else one that an earlier run left waiting, or None."""
        archive = self._pipeline.archive
        (day, source) = split_key(context.partition_key)
        step = None if context.has_asset_key else context.upstream_output
        name = _name(step) if step else context.asset_key.to_python_identifier()
        own = manifest_of_run(archive, source, context.step_context.run_id, name)
        # An earlier run's context may describe a snapshot that is no longer the last.
        if own or name == self._pipeline.names.context_step:
            return own
        return waiting_manifest(archive, source, day, name)


def _name(output: dg.OutputContext) -> str:
    if output.has_asset_key:
        return output.asset_key.to_python_identifier()
    # Brackets would be taken for a pattern on an object store.
    return f"{output.step_key}.{output.mapping_key}".replace("[", ".").replace("]", "")


# Bundle the assets of a visit with the job and the resources that run them.
# --------------------------------------------------------------------------------------------------


def visit_definitions(
    supervisor: Supervisor,
    names: DefinitionNames,
    pipeline_from: Callable[[Any], Pipeline],
    first_day: date | None = None,
    needs: set[str] | None = None,
) -> dg.Definitions:
    """Define the visit's job. `pipeline_from` is given the resources that `needs` names."""
    settings = supervisor.settings
    partitions = day_by_source(settings, first_day)
    assets = build_assets(names, partitions, on_cluster=bool(settings.broker))

    @dg.resource(required_resource_keys=needs)
    def pipeline(context: dg.InitResourceContext) -> Iterator[Pipeline]:
        """The warehouse, archive, browser and model, as one run uses them."""
        run, instance, log = context.run, context.instance, context.log
        # On a cluster a run outlives the workers of its steps, so its executor supervises it.
        with ExitStack() as stack:
            if run and instance and log and not settings.broker:
                stack.enter_context(supervisor.supervising(instance, run, log.warning))
            yield pipeline_from(context.resources)

    @dg.io_manager(required_resource_keys={names.pipeline})
    def manifests(context: dg.InitResourceContext) -> ManifestStore:
        """Keeps the small messages between a visit's assets in the archive."""
        return ManifestStore(getattr(context.resources, names.pipeline))

    job = dg.define_asset_job(
        names.job,
        selection=assets,
        description="Visit a source, or replay a past day, and write what changed.",
        executor_def=executor(supervisor),
    )
    resources = {names.pipeline: pipeline, names.manifests: manifests}
    return dg.Definitions(assets=assets, jobs=[job], resources=resources)


def executor(supervisor: Supervisor) -> dg.ExecutorDefinition:
    """Return the Celery executor if a broker is set, and else the in-process one."""
    if supervisor.settings.broker:
        return celery_executor(supervisor)
    # On one machine, a process for each step would cost more than most visits do.
    return dg.in_process_executor
