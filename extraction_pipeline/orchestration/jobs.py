"""Bundle the assets of a visit with the job and the resources that run them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import date
from typing import Any

import dagster as dg

from extraction_pipeline.orchestration.assets.graph_assets import build_assets
from extraction_pipeline.orchestration.assets.steps import Pipeline
from extraction_pipeline.orchestration.cluster import celery_executor
from extraction_pipeline.orchestration.jobs_manifest_store import ManifestStore
from extraction_pipeline.orchestration.names import day_by_source
from extraction_pipeline.orchestration.names_names import DefinitionNames
from extraction_pipeline.orchestration.supervision_supervision import Supervisor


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
