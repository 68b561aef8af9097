"""`latest/<source>`: each source's table, as an asset that others can depend on.

A visit's run reports its materialization, since one partitioned step writes all of these tables.
"""

from collections.abc import Iterator, Mapping

import dagster as dg

from extraction_pipeline.history.published import describe_tables
from extraction_pipeline.orchestration.metadata import as_metadata, fenced
from extraction_pipeline.orchestration.names import Names
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source
from extraction_pipeline.sources.loading import BrokenSource

DATA_VERSION_TAG = "dagster/data_version"


def table_spec(names: Names, source: Source | BrokenSource) -> dg.AssetSpec:
    key, deps = names.latest(source.name), [names.key("record_changes")]
    if isinstance(source, BrokenSource):
        return dg.AssetSpec(
            key,
            deps=deps,
            description=broken_description(source),
            group_name=f"{names.group}_broken_sources",
        )
    schedule = source.options.schedule
    when = f"on the schedule `{schedule}`" if schedule else "on demand"
    types = {name: spec.type for name, spec in source.table.columns.items()}
    return dg.AssetSpec(
        key,
        deps=deps,
        description=f"The current records of `{source.path.name}`, visited {when}.",
        group_name=names.group,
        kinds={"duckdb"},
        metadata={
            "dagster/table_name": f"latest.{source.name}",
            "dagster/column_schema": _schema(types, source),
            "source file": dg.MetadataValue.path(source.path),
        },
    )


def broken_description(source: BrokenSource) -> str:
    return f"Not visited: its file has a mistake.\n\n{fenced(source.error)}\n\nMend it, and reload."


def table_events(
    settings: Settings, names: Names, runs: Mapping[str, str], sources: Mapping[str, Source]
) -> Iterator[dg.AssetMaterialization]:
    """For the sources that these runs wrote. Publish first, so that downstream assets see them."""
    for name, table in describe_tables(settings, list(runs)).items():
        facts = {
            "dagster/row_count": table.rows,
            "dagster/column_schema": _schema(table.columns, sources.get(name)),
            "preview": table.preview,
            "visit": dg.MetadataValue.dagster_run(runs[name]) if runs[name] else "",
        }
        tags = {DATA_VERSION_TAG: table.digest}
        yield dg.AssetMaterialization(names.latest(name), metadata=as_metadata(facts), tags=tags)


def data_version(event: dg.AssetMaterialization | None) -> str | None:
    return (event.tags or {}).get(DATA_VERSION_TAG) if event else None


def _schema(types: Mapping[str, str], source: Source | None) -> dg.MetadataValue[dg.TableSchema]:
    fields = source.table.columns if source else {}
    columns = [
        dg.TableColumn(name, kind, fields[name].description if name in fields else None)
        for name, kind in types.items()
    ]
    return dg.MetadataValue.table_schema(dg.TableSchema(columns))
