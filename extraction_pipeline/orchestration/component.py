"""Offer the pipeline as a Dagster Component, for a `defs.yaml` in a `dg` project."""

import re
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field

from extraction_pipeline.orchestration.factory import build_definitions
from extraction_pipeline.orchestration.names import GROUP
from extraction_pipeline.orchestration.resources import RESOURCES


class ArchiveAttributes(dg.Model):
    url: str = Field(description="Any fsspec URL.")


class BrowserAttributes(dg.Model):
    address: str = Field(description="An executable, or an endpoint.")


class ModelAttributes(dg.Model):
    name: str = Field(description="As provider/name.")
    url: str | None = Field(None, description="The address of a compatible server.")
    api_key: str | None = Field(None, description='A variable, as "${MY_KEY}".')


class ExtractionPipelineComponent(dg.Component, dg.Model, dg.Resolvable):
    """Keeps DuckDB tables of web data up to date, with an asset for each source file.

    In `archive`, `browser` and `llm`, a value of "${NAME}" is read from the environment by each
    run, and is not shown in the UI.
    """

    data: str = Field("data", description="The data folder, from the project's root.")
    key_prefix: str = Field("", description="Goes before every asset key and other name.")
    group_name: str = Field(GROUP, description="The assets' group.")
    archive: ArchiveAttributes | None = None
    browser: BrowserAttributes | None = None
    llm: ModelAttributes | None = None  # Dagster already uses the name `model`

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        """Return the pipeline's definitions for the component's attributes."""
        given = {"archive": self.archive, "browser": self.browser, "model": self.llm}
        resources = {
            role: RESOURCES[role](
                **{name: _as_env_var(value) for name, value in attributes if value}
            )
            for role, attributes in given.items()
            if attributes
        }
        return build_definitions(
            context.project_root / Path(self.data).expanduser(),
            key_prefix=self.key_prefix,
            group_name=self.group_name,
            resources=resources,
        )


def _as_env_var(value: str) -> Any:
    """Turn "${NAME}" into an EnvVar, and leave any other value as it is."""
    variable = re.fullmatch(r"\$\{(\w+)\}", value)
    return dg.EnvVar(variable[1]) if variable else value
