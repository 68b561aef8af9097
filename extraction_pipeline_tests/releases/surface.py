"""The public surface, as one line for each thing that a user's program can rely on."""

import inspect

import click
import duckdb

import extraction_pipeline
from extraction_pipeline import orchestration
from extraction_pipeline.cli import main
from extraction_pipeline.sources import json_schema


def surface(settings):
    """`settings` is a data folder that has had a visit."""
    return {
        *_functions(extraction_pipeline),
        *_functions(orchestration),
        *_results(),
        *_commands(main, "extraction-pipeline"),
        *_source_keys(),
        *_definitions(settings),
        *_columns(settings),
    }


def _functions(module):
    for name in module.__all__:
        member, path = getattr(module, name), f"python {module.__name__}.{name}"
        yield path
        if inspect.isclass(member):
            yield from (f"{path} is a {base.__name__}" for base in member.__mro__[1:-1])
            continue
        parameters = list(inspect.signature(member).parameters.values())
        yield f"{path} needs {[p.name for p in parameters if p.default is p.empty]}"
        for position, parameter in enumerate(parameters):
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            yield f"{path}({parameter.name}{default})"
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                yield f"{path}({parameter.name} at {position})"


def _results():
    extracted = extraction_pipeline.extract("<h1>Kettle</h1>", {"name": {"css": "h1"}})
    sanitized = extraction_pipeline.sanitize({"watts": "integer"}, {"watts": "many"})
    results = {
        "extract()": extracted,
        "sanitize()": sanitized,
        "rejection": sanitized.rejections[0],
    }
    for function, result in results.items():
        yield from (f"python {function}.{name}" for name in dir(result) if name[0] != "_")


def _commands(command, path):
    yield f"command {path}"
    for parameter in command.params:
        for spelling in parameter.opts:
            yield f"command {path} {spelling}"
            for choice in getattr(parameter.type, "choices", ()):
                yield f"command {path} {spelling} {choice}"
    if isinstance(command, click.Group):
        for name, inner in command.commands.items():
            yield from _commands(inner, f"{path} {name}")


def _source_keys():
    schema = json_schema()

    def keys(node, path, seen):
        if (name := node.get("$ref", "").rpartition("/")[2]) and name not in seen:
            yield from keys(schema["$defs"][name], path, {*seen, name})
        yield from (f"key {path}: {choice}" for choice in node.get("enum", ()))
        for name, inner in node.get("properties", {}).items():
            yield f"key {path}.{name}"
            yield from keys(inner, f"{path}.{name}", seen)
        further = [node.get("items"), node.get("additionalProperties"), *node.get("anyOf", ())]
        for inner in further:
            if isinstance(inner, dict):
                yield from keys(inner, path, seen)

    return keys(schema, "source", set())


def _definitions(settings):
    definitions = orchestration.build_definitions(settings.data)
    graph = definitions.resolve_asset_graph()
    yield from (f"asset {key.to_user_string()}" for key in graph.get_all_asset_keys())
    yield from (f"check {key.to_user_string()}" for key in graph.asset_check_keys)
    yield from (f"resource {name}" for name in definitions.resources)
    for kind in ("jobs", "schedules", "sensors"):
        yield from (f"{kind[:-1]} {each.name}" for each in getattr(definitions, kind))


def _columns(settings):
    with duckdb.connect(settings.published, read_only=True) as db:
        rows = db.execute(
            "SELECT table_schema, table_name, column_name, data_type "
            "FROM information_schema.columns WHERE table_schema <> 'internal'"
        ).fetchall()
    return (f"column {schema}.{table}.{name} {kind}" for schema, table, name, kind in rows)
