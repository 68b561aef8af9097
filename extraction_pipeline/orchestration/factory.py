"""Definitions for a data folder."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from datetime import date
from pathlib import Path
from typing import Any

import dagster as dg

from extraction_pipeline.orchestration.assets import build_assets
from extraction_pipeline.orchestration.cluster import celery_executor
from extraction_pipeline.orchestration.monitoring import alert_sensor, source_sensor, table_checks
from extraction_pipeline.orchestration.names import GROUP, Names
from extraction_pipeline.orchestration.orphans import alive, orphan_sensor
from extraction_pipeline.orchestration.partitions import day_by_source
from extraction_pipeline.orchestration.resources import RESOURCES, chosen_resources, configured
from extraction_pipeline.orchestration.schedules import broken_schedule, visit_schedule
from extraction_pipeline.orchestration.steps import ManifestStore, Pipeline
from extraction_pipeline.orchestration.tables import table_spec
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source, load_sources
from extraction_pipeline.sources.loading import BrokenSource


def build_definitions(
    data: str | Path | None = None,
    *,
    key_prefix: str | Sequence[str] = (),
    group_name: str = GROUP,
    resources: Mapping[str, Any] | None = None,
) -> dg.Definitions:
    """The assets, checks, job, schedules and sensors, to merge into your own Dagster project.

    `data` defaults to EXTRACTION_DATA, then ./data. `key_prefix` goes before every asset key and
    every other name. In `resources`, the keys warehouse, archive, browser and model replace what
    the environment configures, and any others are added to the definitions.
    """
    if data and "warehouse" in (resources or {}):
        raise dg.DagsterInvalidDefinitionError("Give `data` or a warehouse resource, not both.")
    prefix = key_prefix.split("/") if isinstance(key_prefix, str) else key_prefix
    names = Names(tuple(filter(None, prefix)), group_name)
    return _definitions(Settings.from_env(data), names, resources or {})


def standalone_definitions(settings: Settings) -> dg.Definitions:
    """For a code location of our own, where we may choose the executor of every run."""
    extras = dg.Definitions(executor=_executor(settings), sensors=[orphan_sensor(settings)])
    return dg.Definitions.merge(_definitions(settings, Names(), {}), extras)


def visit_job(pipeline: Pipeline, first_day: date) -> dg.JobDefinition:
    """For a command, which needs no schedules and whose settings are fixed."""
    definitions = _job_definitions(pipeline.settings, pipeline.names, lambda _: pipeline, first_day)
    return definitions.resolve_job_def(pipeline.names.job)


def _definitions(environment: Settings, names: Names, given: Mapping[str, Any]) -> dg.Definitions:
    chosen = chosen_resources(environment, given)
    keys = {role: names.of(f"extraction_{role}") for role in RESOURCES}
    settings = configured(environment, chosen)

    def pipeline_from(resources: Any) -> Pipeline:
        of_run = {role: getattr(resources, key) for role, key in keys.items()}
        return Pipeline(configured(environment, of_run), names)

    sources, broken = load_sources(settings)
    everyone: list[Source | BrokenSource] = [*sources, *broken]
    around = dg.Definitions(
        assets=[table_spec(names, source) for source in everyone],
        asset_checks=[table_checks(settings, names, source.name) for source in everyone],
        schedules=[
            *(visit_schedule(names, source) for source in sources if source.options.schedule),
            *(broken_schedule(names, source) for source in broken),
        ],
        sensors=[alert_sensor(settings, names), source_sensor(settings, names)],
        resources={keys.get(role, role): each for role, each in {**given, **chosen}.items()},
    )
    visiting = _job_definitions(settings, names, pipeline_from, needs=set(keys.values()))
    return dg.Definitions.merge(visiting, around)


def _job_definitions(
    settings: Settings,
    names: Names,
    pipeline_from: Callable[[Any], Pipeline],
    first_day: date | None = None,
    needs: set[str] | None = None,
) -> dg.Definitions:
    partitions = day_by_source(settings, first_day)
    assets = build_assets(names, partitions, on_cluster=bool(settings.broker))

    @dg.resource(required_resource_keys=needs)
    def pipeline(context: dg.InitResourceContext) -> Iterator[Pipeline]:
        """The warehouse, archive, browser and model, as one run uses them."""
        # On a cluster a run outlives the workers of its steps.
        run = None if settings.broker else context.run
        with alive(settings, run.run_id) if run else nullcontext():
            yield pipeline_from(context.resources)

    @dg.io_manager(required_resource_keys={names.pipeline})
    def manifests(context: dg.InitResourceContext) -> ManifestStore:
        """Keeps the small messages between a visit's assets in the archive."""
        return ManifestStore(getattr(context.resources, names.pipeline))

    job = dg.define_asset_job(
        names.job,
        selection=assets,
        description="Visit a source, or replay a past day, and write what changed.",
        executor_def=_executor(settings),
    )
    resources = {names.pipeline: pipeline, names.manifests: manifests}
    return dg.Definitions(assets=assets, jobs=[job], resources=resources)


def _executor(settings: Settings) -> dg.ExecutorDefinition:
    # On one machine, a process for each step would cost more than most visits do.
    return celery_executor(settings) if settings.broker else dg.in_process_executor
