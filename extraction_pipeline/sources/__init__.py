"""Source files, and the schemas that they declare."""

from extraction_pipeline.sources.fields import Field, currency_column
from extraction_pipeline.sources.schema import Example, Schema
from extraction_pipeline.sources.source import Role, Source, SourceFile

__all__ = ["Example", "Field", "Role", "Schema", "Source", "SourceFile", "currency_column"]
