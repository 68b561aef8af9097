"""Load source files, and build the schemas that they declare."""

from extraction_pipeline.sources.loading import (
    BrokenSource,
    load_source,
    load_sources,
    require_source,
    source_files,
)
from extraction_pipeline.sources.loading_declaring import Declared, schema_of
from extraction_pipeline.sources.schema import Field, currency_column
from extraction_pipeline.sources.schema_constraints import check_constraints, has_constraints
from extraction_pipeline.sources.schema_schema import Example, Schema
from extraction_pipeline.sources.secrets import expand_secrets
from extraction_pipeline.sources.source import Role, Source, SourceFile
from extraction_pipeline.sources.source_editor_schema import json_schema
from extraction_pipeline.sources.source_files import find_files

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
