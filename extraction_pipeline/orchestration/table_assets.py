"""Define the assets that stand for tables: `latest/<source>`, and its copy by `sync`.

`latest/<source>` has no partitions, so that one click materializes it. When it is materialized
alone, it starts a run of today's partition, as the command `run` does. Otherwise it only reports
the table.
"""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.orchestration.assets.checks import (
    CheckResults,
    check_evaluations,
    check_specs,
    data_version,
    read_check_results,
    table_events,
)
from extraction_pipeline.orchestration.assets.metadata import (
    as_code_block,
    as_metadata,
    table_schema,
)
from extraction_pipeline.orchestration.assets.steps import WAREHOUSE_QUEUE, created_at, pipeline_of
from extraction_pipeline.orchestration.names import GROUP, DefinitionNames
from extraction_pipeline.orchestration.partitions import source_of, today
from extraction_pipeline.orchestration.runner import Runner, RunOutcome
from extraction_pipeline.orchestration.supervision import location_of
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source
from extraction_pipeline.sources.loading import BrokenSource

BACKFILL_TAG = "dagster/backfill"


def source_asset(names: DefinitionNames, source: Source | BrokenSource) -> dg.AssetsDefinition:
    """Define a source's asset with its checks."""
    key, name = names.latest(source.name), source.name

    @dg.multi_asset(
        name=names.of_source("table", name),
        specs=[_spec(names, source)],
        check_specs=check_specs(key),
        can_subset=True,  # so that the checks can be run with no visit
        required_resource_keys={names.pipeline},
        op_tags=WAREHOUSE_QUEUE,
    )
    def table(context: dg.AssetExecutionContext) -> Iterator[Any]:
        settings = pipeline_of(context).settings
        is_selected = key in context.selected_asset_keys
        # In a run of partitions, and in a backfill, the other assets do the visiting.
        is_alone = not source_of(context.run) and BACKFILL_TAG not in context.run.tags
        visit = _visit(context, source) if is_selected and is_alone else None
        Warehouse(settings).publish()
        verdict = read_check_results(settings, [name])[name]
        if is_selected and not (visit and visit.error):
            yield from _materialization(context, verdict, visit)
        # Report the checks here: in a partition's run, Dagster would link no materialization.
        yield from check_evaluations(context.instance, verdict, key)
        # Dagster still expects an output for each selected check, though its result is reported
        # above.
        for output, check in context.assets_def.check_specs_by_output_name.items():
            if check.key in context.selected_asset_check_keys:
                yield dg.Output(None, output)
        if visit and visit.error:
            link = {"visit": dg.MetadataValue.dagster_run(visit.run_id)} if visit.run_id else {}
            raise dg.Failure(visit.error, metadata=link, allow_retries=False)

    return table


def first_source_hint(settings: Settings, names: DefinitionNames) -> dg.AssetSpec:
    """Define a placeholder asset that says how to add the first source."""
    return dg.AssetSpec(
        names.key("add_a_source"),
        deps=[names.key("record_changes")],
        description=(
            "Run `extraction-pipeline add URL`, then press **Reload definitions**.\n\n"
            f"There is no source file yet in `{settings.sources}`."
        ),
        group_name=names.group,
    )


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
    names = DefinitionNames.with_prefix(key_prefix, group_name)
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


def _visit(context: dg.AssetExecutionContext, source: Source | BrokenSource) -> RunOutcome:
    """Visit the source as `run` does, in a run of today's partition."""
    if isinstance(source, BrokenSource):
        error = f"{source.error}\nMend it, and reload the definitions."
        return RunOutcome(run_id="", reports=[], warnings=[], error=error)
    pipeline = pipeline_of(context)
    location = location_of(context.run)
    runner = Runner(pipeline.settings, context.instance, today(), pipeline.names, location)
    context.log.info(f"Visiting {source.name}, in a run of the job {pipeline.names.job}.")
    asked = created_at(context.instance, context.run.run_id)
    return runner.materialize(
        source.name, today(), mode="visit", requested_at=asked, warn=context.log.warning
    )


def _materialization(
    context: dg.AssetExecutionContext, verdict: CheckResults, visit: RunOutcome | None
) -> Iterator[Any]:
    """Yield the table's materialization, if it has a table. `visit` is the one this step made."""
    pipeline = pipeline_of(context)
    name = verdict.health.name
    is_own_run = source_of(context.run) == name
    # The id of the run that visited the source: one that this step started, this one, or none.
    run = visit.run_id if visit else context.run.run_id if is_own_run else ""
    status = "" if run else "This run made no visit of this source. The table is as it was."
    if not verdict.has_table:
        context.log.info(f"Nothing to do: no visit of {name} has stored anything yet.")
    for event in table_events(
        pipeline.settings, pipeline.names, verdicts={name: verdict}, runs={name: run}
    ):
        yield dg.MaterializeResult(
            asset_key=event.asset_key,
            metadata={**event.metadata, **as_metadata({"status": status})},
            data_version=dg.DataVersion(data_version(event) or ""),
        )


def _spec(names: DefinitionNames, source: Source | BrokenSource) -> dg.AssetSpec:
    details: dict[str, Any]
    if isinstance(source, BrokenSource):
        mistake = f"Not visited: its file has a mistake.\n\n{as_code_block(source.error)}"
        details = {
            "description": f"{mistake}\n\nMend it, and reload.",
            "group_name": names.broken_group,
        }
    else:
        schedule = source.options.schedule
        when = f" It is also visited on the schedule `{schedule}`." if schedule else ""
        types = {name: spec.type for name, spec in source.table.columns.items()}
        details = {
            "description": f"The records of `{source.path.name}`. Materialize to visit now.{when}",
            "group_name": names.group,
            "kinds": {"duckdb"},
            "metadata": {
                "dagster/table_name": f"latest.{source.name}",
                "dagster/column_schema": table_schema(types, source),
                "source file": dg.MetadataValue.path(source.path),
            },
        }
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        return dg.AssetSpec(
            names.latest(source.name),
            deps=[names.key("record_changes")],
            skippable=True,
            # It is a view. Dagster would otherwise call it outdated after any source's visit.
            is_virtual=True,
            **details,
        )
