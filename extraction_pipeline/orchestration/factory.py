"""Build the Dagster definitions for a data folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import dagster as dg

from extraction_pipeline.common.records import garbage_collection_paused
from extraction_pipeline.orchestration.assets.steps import Pipeline
from extraction_pipeline.orchestration.automation import alert_sensor, source_sensor
from extraction_pipeline.orchestration.automation_schedules import schedule_of
from extraction_pipeline.orchestration.factory_user_definitions import with_user_definitions
from extraction_pipeline.orchestration.jobs import executor, visit_definitions
from extraction_pipeline.orchestration.names_names import GROUP, DefinitionNames
from extraction_pipeline.orchestration.resources import RESOURCES, apply_resources, chosen_resources
from extraction_pipeline.orchestration.supervision_orphans import orphan_sensor
from extraction_pipeline.orchestration.supervision_supervision import Supervisor
from extraction_pipeline.orchestration.table_assets import first_source_hint, source_asset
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
    """Return the assets, checks, job, schedules and sensors, to merge into your own project.

    `data` defaults to EXTRACTION_DATA, then ./data. `key_prefix` goes before every asset key and
    every other name. In `resources`, the keys warehouse, archive, browser and model replace what
    the environment configures, and any others are added to the definitions.
    """
    if data and "warehouse" in (resources or {}):
        raise dg.DagsterInvalidDefinitionError("Give `data` or a warehouse resource, not both.")
    prefix = key_prefix.split("/") if isinstance(key_prefix, str) else key_prefix
    names = DefinitionNames(tuple(filter(None, prefix)), group_name)
    return _definitions(Settings.from_env(data), names, resources or {})


def standalone_definitions(settings: Settings) -> dg.Definitions:
    """Return the definitions for our own code location, with the user's `definitions.py`.

    Only here may we choose the executor of every run.
    """
    definitions = with_user_definitions(
        settings.data, _definitions(settings, DefinitionNames(), {})
    )
    extras = dg.Definitions(
        executor=None if definitions.executor else executor(Supervisor(settings)),
        sensors=[orphan_sensor(settings)],
    )
    return dg.Definitions.merge(definitions, extras)


@garbage_collection_paused()
def _definitions(
    environment: Settings, names: DefinitionNames, given: Mapping[str, Any]
) -> dg.Definitions:
    chosen = chosen_resources(environment, given)
    keys = {role: names.of(f"extraction_{role}") for role in RESOURCES}
    settings = apply_resources(environment, chosen)
    supervisor = Supervisor(settings)

    def pipeline_from(resources: Any) -> Pipeline:
        of_run = {role: getattr(resources, key) for role, key in keys.items()}
        return Pipeline(apply_resources(environment, of_run), names)

    visiting = visit_definitions(supervisor, names, pipeline_from, needs=set(keys.values()))
    visit = [each.key for each in visiting.assets or () if isinstance(each, dg.AssetsDefinition)]
    sources, broken = load_sources(settings)
    everyone: list[Source | BrokenSource] = [*sources, *broken]
    scheduled: list[Source | BrokenSource] = [each for each in sources if each.options.schedule]
    tables = [source_asset(names, source) for source in everyone]
    around = dg.Definitions(
        assets=tables or [first_source_hint(settings, names)],
        schedules=[schedule_of(supervisor, names, each, visit) for each in [*scheduled, *broken]],
        sensors=[alert_sensor(settings, names), source_sensor(settings, names)],
        resources={keys.get(role, role): each for role, each in {**given, **chosen}.items()},
    )
    return dg.Definitions.merge(visiting, around)
