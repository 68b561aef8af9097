"""Define the resources that a user can give to `build_definitions`.

Each replaces some settings from the environment. For example,
`ModelResource(name="openai/gpt-5-mini")` takes the place of EXTRACTION_MODEL. A resource's role is
its key in `RESOURCES`.
"""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, ClassVar

import dagster as dg
from pydantic import Field

from extraction_pipeline.history.database.published import Connection, connect_published
from extraction_pipeline.settings import VARIABLES, Settings


class PipelineResource(dg.ConfigurableResource[Any]):
    # The setting that each of its fields stands for.
    SETTINGS: ClassVar[dict[str, str]] = {}


class WarehouseResource(PipelineResource):
    """The data folder: source files, the DuckDB warehouse and the pipeline's state."""

    data: str = Field(description="The data folder.")

    def get_connection(self) -> AbstractContextManager[Connection]:
        """Return a read-only connection to the published tables, for your own assets."""
        return connect_published(Settings.from_env(self.data))


class ArchiveResource(PipelineResource):
    """Where every fetched page is kept."""

    SETTINGS = {"url": "archive_url"}
    url: str | None = Field(None, description="Any fsspec URL. By default, in the data folder.")


class BrowserResource(PipelineResource):
    """The Chromium for pages that need one."""

    SETTINGS = {"address": "browser"}
    address: str | None = Field(None, description="An executable or endpoint. By default, on PATH.")


class ModelResource(PipelineResource):
    """The language model that reads what selectors cannot."""

    SETTINGS = {"name": "model", "url": "model_url", "api_key": "model_key"}
    name: str | None = Field(None, description="As provider/name. By default, no model.")
    url: str | None = Field(None, description="The address of a compatible server.")
    api_key: str | None = Field(None, description="By default, the provider's usual variable.")


RESOURCES: dict[str, type[PipelineResource]] = {
    "warehouse": WarehouseResource,
    "archive": ArchiveResource,
    "browser": BrowserResource,
    "model": ModelResource,
}


def chosen_resources(settings: Settings, given: Mapping[str, Any]) -> dict[str, PipelineResource]:
    """Return a resource for each key of RESOURCES: the user's own, or one from the environment."""
    chosen = {}
    for role, kind in RESOURCES.items():
        if role not in given:
            chosen[role] = _default(kind, settings)
        elif isinstance(given[role], kind):
            chosen[role] = given[role]
        else:
            raise dg.DagsterInvalidDefinitionError(
                f"resources[{role!r}] must be a {kind.__name__}, "
                f"not a {type(given[role]).__name__}. Give your own resource another key."
            )
    key = getattr(chosen["model"], "api_key", None)
    if key and not isinstance(key, dg.EnvVar):
        raise dg.DagsterInvalidDefinitionError(
            "The model's api_key would be shown in the UI. Name a variable instead: "
            'dg.EnvVar("MY_KEY") in Python, or "${MY_KEY}" in defs.yaml.'
        )
    return chosen


def apply_resources(settings: Settings, resources: Mapping[str, PipelineResource]) -> Settings:
    """Return the settings with the resources' values in place of their own."""
    chosen = {
        setting: _resolved(getattr(resource, name))
        for resource in resources.values()
        for name, setting in resource.SETTINGS.items()
    }
    data = _resolved(getattr(resources["warehouse"], "data", None))
    return replace(settings, data=Settings.from_env(data).data, **chosen)


def _default(kind: type[PipelineResource], settings: Settings) -> PipelineResource:
    if kind is WarehouseResource:
        return WarehouseResource(data=str(settings.data))
    values: dict[str, Any] = {}
    for name, setting in kind.SETTINGS.items():
        if value := getattr(settings, setting):
            # Refer to the variable, so that a token in its value is neither shown nor stored.
            variable = VARIABLES.get(setting, "")
            values[name] = dg.EnvVar(variable) if os.environ.get(variable) == value else value
    return kind(**values)


def _resolved(value: str | None) -> Any:
    return (value.get_value() if isinstance(value, dg.EnvVar) else value) or None
