"""Offer `sync` as an asset downstream of the sources' tables."""

from collections.abc import Sequence

import dagster as dg

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.orchestration.assets.steps import WAREHOUSE_QUEUE
from extraction_pipeline.orchestration.names_names import GROUP, DefinitionNames
from extraction_pipeline.settings import Settings


def build_sync_asset(
    url: str,
    sources: Sequence[str],
    *,
    name: str = "synced_tables",
    key_prefix: str | Sequence[str] = (),
    group_name: str = GROUP,
) -> dg.AssetsDefinition:
    """Return an asset that brings these sources' tables in PostgreSQL or SQLite up to date.

    `url` is as for the command `sync`: each run reads `${NAME}` in it from the environment, and it
    is shown nowhere. `key_prefix` is the one that was given to `build_definitions`.
    """
    prefix = key_prefix.split("/") if isinstance(key_prefix, str) else key_prefix
    names = DefinitionNames(tuple(filter(None, prefix)), group_name)
    chosen = [sources] if isinstance(sources, str) else list(sources)
    if not chosen:
        raise dg.DagsterInvalidDefinitionError("Name the sources that the asset is to sync.")
    warehouse = names.of("extraction_warehouse")
    # A failed visit materializes no table, but the database must learn that its rows are old.
    is_due = dg.AutomationCondition.any_deps_updated() | dg.AutomationCondition.cron_tick_passed(
        "@hourly"
    )

    @dg.asset(
        key=names.key(name),
        deps=[names.latest(source) for source in chosen],
        description=f"The tables {', '.join(chosen)} and their changes, in your own database.",
        group_name=group_name,
        required_resource_keys={warehouse},
        automation_condition=is_due,
        op_tags=WAREHOUSE_QUEUE,
    )
    def synced_tables(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        from extraction_pipeline.outputs.sync import sync_database

        settings = Settings.from_env(getattr(context.resources, warehouse).data)
        try:
            results = list(sync_database(settings, url, chosen))
        except PipelineError as error:
            raise dg.Failure(str(error)) from None
        if errors := [f"{each.source}: {each.error}" for each in results if each.error]:
            raise dg.Failure("\n".join(errors))
        return dg.MaterializeResult(
            metadata={
                "records written": sum(each.records for each in results),
                "changes written": sum(each.changes for each in results),
            }
        )

    return synced_tables
