"""Generate the JSON Schema of source files, so that editors complete and check them."""

from typing import Any, get_args

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from extraction_pipeline.sources.fields import TypeName
from extraction_pipeline.sources.options import listed
from extraction_pipeline.sources.source import SourceFile


class _WithShorthands(GenerateJsonSchema):
    """Generate a schema that also accepts a single value where `OneOrMore` does."""

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        full = super().function_before_schema(schema)
        if schema["function"]["function"] is listed:
            return {"anyOf": [full, full["items"]]}
        return full

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    """Return the JSON Schema of a source file, including its shorthand forms."""
    schema = SourceFile.model_json_schema(schema_generator=_WithShorthands)
    shorthands = [{"enum": list(get_args(TypeName))}, {"type": "null"}]
    schema["$defs"]["Field"] = {"anyOf": [schema["$defs"]["Field"], *shorthands]}
    schema["$defs"]["LlmOptions"] = {"anyOf": [schema["$defs"]["LlmOptions"], {"type": "boolean"}]}
    return {"$schema": _WithShorthands.schema_dialect, **schema, "title": "A source"}
