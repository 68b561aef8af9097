"""Serve the user's own assets, from `definitions.py` in the data folder, beside ours."""

import runpy
import sys
import traceback
from pathlib import Path

import dagster as dg

from extraction_pipeline.orchestration.assets.checks_metadata import as_code_block
from extraction_pipeline.orchestration.names_names import DefinitionNames

FILE_NAME = "definitions.py"


def with_user_definitions(data: Path, ours: dg.Definitions) -> dg.Definitions:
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
