"""Generate the JSON Schema of source files, so that editors complete and check them.

The command `schema` prints it, and scripts/generate_reference.py writes the manual's list of keys
from it.
"""

import ast
import inspect
from itertools import pairwise
from typing import Any, get_args

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from extraction_pipeline.sources.options import (
    Options,
    listed,
)
from extraction_pipeline.sources.schema import TypeName
from extraction_pipeline.sources.source import SourceFile


class _WithShorthands(GenerateJsonSchema):
    """Generate a schema that also accepts a single value where `OneOrMore` does."""

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        full = super().function_before_schema(schema)
        if schema["function"]["function"] is listed:
            return {"anyOf": [full, full["items"]]}
        return full

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        block = super().model_schema(schema)
        for name, text in _attribute_docstrings(schema["cls"]).items():
            if name in block["properties"]:
                block["properties"][name]["description"] = text
        return block

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    """Return the JSON Schema of a source file, including its shorthand forms."""
    schema = SourceFile.model_json_schema(schema_generator=_WithShorthands)
    shorthands = [{"enum": list(get_args(TypeName))}, {"type": "null"}]
    schema["$defs"]["Field"] = {"anyOf": [schema["$defs"]["Field"], *shorthands]}
    schema["$defs"]["LlmOptions"] = {"anyOf": [schema["$defs"]["LlmOptions"], {"type": "boolean"}]}
    return {"$schema": _WithShorthands.schema_dialect, **schema, "title": "A source"}


def _attribute_docstrings(model: type) -> dict[str, str]:
    """Return the text under each key of a block.

    Pydantic can do this too, but only on import, where it would slow down every command.
    """
    found = {}
    for base in reversed([each for each in model.__mro__ if issubclass(each, Options)]):
        [definition] = ast.parse(inspect.getsource(base)).body
        for pair in pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = inspect.cleandoc(text)
    return found
