"""Report the events of `latest/<source>`, the asset that stands for a source's table."""

from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from extraction_pipeline.history.database.published import describe_tables
from extraction_pipeline.orchestration.assets.checks import CheckResults, check_evaluations
from extraction_pipeline.orchestration.assets.checks_metadata import as_metadata
from extraction_pipeline.orchestration.names_names import DefinitionNames
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source

DATA_VERSION_TAG = "dagster/data_version"


def table_reports(
    settings: Settings,
    instance: dg.DagsterInstance,
    names: DefinitionNames,
    verdicts: Mapping[str, CheckResults],
    runs: Mapping[str, str],
) -> Iterator[Any]:
    """Materialize the tables that `runs` names, and then check those of all the `verdicts`.

    Store each event before asking for the next, since the checks name the materialization.
    """
    yield from table_events(settings, names, verdicts, runs)
    for source, verdict in verdicts.items():
        yield from check_evaluations(instance, verdict, names.latest(source))


def table_events(
    settings: Settings,
    names: DefinitionNames,
    verdicts: Mapping[str, CheckResults],
    runs: Mapping[str, str],
) -> Iterator[dg.AssetMaterialization]:
    """Describe the published tables of these sources, each with the run that wrote it, if any."""
    stored = [name for name in runs if name in verdicts and verdicts[name].has_table]
    for name, table in describe_tables(settings, stored).items():
        facts = {
            "dagster/row_count": table.rows,
            "dagster/column_schema": table_schema(table.columns, verdicts[name].health.source),
            "preview": table.preview,
            "visit": dg.MetadataValue.dagster_run(runs[name]) if runs[name] else "",
        }
        tags = {DATA_VERSION_TAG: table.digest}
        yield dg.AssetMaterialization(names.latest(name), metadata=as_metadata(facts), tags=tags)


def data_version(event: dg.AssetMaterialization | None) -> str | None:
    """Return the digest of the table that a materialization reported, if any."""
    return (event.tags or {}).get(DATA_VERSION_TAG) if event else None


def table_schema(
    types: Mapping[str, str], source: Source | None
) -> dg.MetadataValue[dg.TableSchema]:
    """Return a table's columns as metadata, with the descriptions from the source's file."""
    fields = source.table.columns if source else {}
    columns = [
        dg.TableColumn(name, kind, fields[name].description if name in fields else None)
        for name, kind in types.items()
    ]
    return dg.MetadataValue.table_schema(dg.TableSchema(columns))
