"""Load source files, and build the schemas that they declare."""

from extraction_pipeline.sources.declarations import Declared, schema_of
from extraction_pipeline.sources.loading import (
    BrokenSource,
    load_source,
    load_sources,
    require_source,
    source_files,
)
from extraction_pipeline.sources.schema import (
    Example,
    Field,
    Schema,
    check_constraints,
    currency_column,
    has_constraints,
)
from extraction_pipeline.sources.secrets import expand_secrets
from extraction_pipeline.sources.source import Role, Source, SourceFile, find_files, json_schema

__all__ = [
    "BrokenSource",
    "Declared",
    "Example",
    "Field",
    "Role",
    "Schema",
    "Source",
    "SourceFile",
    "check_constraints",
    "currency_column",
    "expand_secrets",
    "find_files",
    "has_constraints",
    "json_schema",
    "load_source",
    "load_sources",
    "require_source",
    "schema_of",
    "source_files",
]
