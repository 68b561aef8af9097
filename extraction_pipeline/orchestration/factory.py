"""Build all of a data folder's Dagster definitions.

`build_definitions` is for a user's own Dagster project. `standalone_definitions` is for `ui`, and
also serves the user's assets from `definitions.py` in the data folder.
"""

import runpy
import sys
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import dagster as dg

from extraction_pipeline.common.records import garbage_collection_paused
from extraction_pipeline.orchestration.assets.metadata import as_code_block
from extraction_pipeline.orchestration.assets.steps import Pipeline
from extraction_pipeline.orchestration.jobs import executor, schedule_of, visit_definitions
from extraction_pipeline.orchestration.names import GROUP, DefinitionNames
from extraction_pipeline.orchestration.resources import RESOURCES, apply_resources, chosen_resources
from extraction_pipeline.orchestration.sensors import alert_sensor, orphan_sensor, source_sensor
from extraction_pipeline.orchestration.supervision import Supervisor
from extraction_pipeline.orchestration.table_assets import first_source_hint, source_asset
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source, load_sources
from extraction_pipeline.sources.loading import BrokenSource

FILE_NAME = "definitions.py"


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
    names = DefinitionNames.with_prefix(key_prefix, group_name)
    return _definitions(Settings.from_env(data), names, resources or {})


def standalone_definitions(settings: Settings) -> dg.Definitions:
    """Return the definitions for our own code location, with the user's `definitions.py`.

    Only here may we choose the executor of every run.
    """
    definitions = _with_user_definitions(
        settings.data, _definitions(settings, DefinitionNames(), {})
    )
    extras = dg.Definitions(
        executor=None if definitions.executor else executor(Supervisor(settings)),
        sensors=[orphan_sensor(settings)],
    )
    return dg.Definitions.merge(definitions, extras)


def _with_user_definitions(data: Path, ours: dg.Definitions) -> dg.Definitions:
    """Merge the file's `defs` with ours. A mistake in it is shown, and stops no source."""
    path = data / FILE_NAME
    if not path.exists():
        return ours
    try:
        theirs = _load(path)
        # The file may call `build_definitions` itself, as it would in a project of its own.
        has_ours = any(job.name == DefinitionNames().job for job in theirs.jobs or ())
        merged = theirs if has_ours else dg.Definitions.merge(ours, theirs)
        dg.Definitions.validate_loadable(merged)
    except Exception as error:
        return dg.Definitions.merge(ours, dg.Definitions(assets=[_mistake(path, error)]))
    return merged


def _load(path: Path) -> dg.Definitions:
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # for the modules that the file imports
    found = runpy.run_path(str(path)).get("defs")
    definitions = found() if callable(found) else found  # as `@dg.definitions` makes it
    if not isinstance(definitions, dg.Definitions):
        raise TypeError("the file must set `defs = dg.Definitions(assets=[...])`")
    return definitions


def _mistake(path: Path, error: Exception) -> dg.AssetSpec:
    """Return a placeholder asset that shows why the file did not load."""
    frames = [
        each for each in traceback.extract_tb(error.__traceback__) if each.filename == str(path)
    ]
    place = f"{path}:{frames[-1].lineno}" if frames else path
    mistake = as_code_block(f"{place}: {type(error).__name__}: {error}")
    return dg.AssetSpec(
        "your_definitions",
        description=f"Not loaded: the file has a mistake.\n\n{mistake}\n\nMend it, and reload.",
        group_name=DefinitionNames().broken_group,
    )


@garbage_collection_paused()
def _definitions(
    environment: Settings, names: DefinitionNames, given: Mapping[str, Any]
) -> dg.Definitions:
    """Build one pipeline's definitions, from the environment's settings and the `given` resources.

    A role is the user's name for a resource, such as "model". `keys` has the name under which
    Dagster knows each.
    """
    chosen = chosen_resources(environment, given)
    keys = {role: names.of(f"extraction_{role}") for role in RESOURCES}
    settings = apply_resources(environment, chosen)
    supervisor = Supervisor(settings)

    def pipeline_from(resources: Any) -> Pipeline:
        of_run = {role: getattr(resources, key) for role, key in keys.items()}
        return Pipeline(apply_resources(environment, of_run), names)

    visiting = visit_definitions(supervisor, names, pipeline_from, needs=set(keys.values()))
    visit_assets = [
        each.key for each in visiting.assets or () if isinstance(each, dg.AssetsDefinition)
    ]
    sources, broken = load_sources(settings)
    everyone: list[Source | BrokenSource] = [*sources, *broken]
    scheduled: list[Source | BrokenSource] = [each for each in sources if each.options.schedule]
    tables = [source_asset(names, source) for source in everyone]
    # A broken source gets a schedule too, which fails at each tick to show the mistake.
    other_definitions = dg.Definitions(
        assets=tables or [first_source_hint(settings, names)],
        schedules=[
            schedule_of(supervisor, names, each, visit_assets) for each in [*scheduled, *broken]
        ],
        sensors=[alert_sensor(settings, names), source_sensor(settings, names)],
        resources={keys.get(role, role): each for role, each in {**given, **chosen}.items()},
    )
    return dg.Definitions.merge(visiting, other_definitions)
