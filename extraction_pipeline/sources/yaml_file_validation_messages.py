"""Turn Pydantic's errors into sentences that name the line and the fix."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from extraction_pipeline.sources.yaml_file import YamlFile

MAX_SHOWN = 10

_SELECTOR = re.compile(r"[.#>]|^(?:h[1-6]|a|p|img|span|div)$")


def suggestion(word: str, known: Iterable[str]) -> str:
    """Suggest the known word that is closest to a mistyped one, or else list them all."""
    options = list(known)
    if close := difflib.get_close_matches(word.lower(), options, n=1):
        return f"Did you mean `{close[0]}`?"
    return f"Use one of: {', '.join(options)}."


def explain(error: ValidationError, model: type[BaseModel], file: YamlFile | None = None) -> str:
    """Describe the first validation errors, one on each line, with their places in the file."""
    lines = []
    for detail in error.errors()[:MAX_SHOWN]:
        where = f"{file.where(detail['loc'])}: " if file else ""
        lines.append(where + _sentence(detail, model))
    return "\n".join(lines)


def _sentence(detail: ErrorDetails, model: type[BaseModel]) -> str:
    """Reword one Pydantic error for the author of a source file."""
    place = detail["loc"]
    name = ".".join(str(part) for part in place)
    match detail["type"]:
        case "extra_forbidden":
            return (
                f"unknown key `{name}`. {_key_advice(str(place[-1]), _block_at(model, place[:-1]))}"
            )
        case "literal_error" if place[-1] == "type" and _SELECTOR.search(str(detail["input"])):
            return f"`{name}` cannot be a selector. Write it as {{css: '{detail['input']}'}}."
        case "dict_type" if place[-1] == "fields":
            return f"`{name}` must be `name: type` pairs with no dashes, as in `price: price`."
        case "literal_error":
            known_values = detail["ctx"]["expected"].replace(" or ", ", ").replace("'", "")
            mend = suggestion(str(detail["input"]), known_values.split(", "))
            return f"`{name}` cannot be `{detail['input']}`. {mend}"
        case "missing":
            return f"`{name}` is missing; add it."
        case "model_type" | "dict_type":
            return f"`{name}` must be `key: value` pairs, indented or in {{braces}}."
        case "value_error":
            return f"`{name}`: {detail['ctx']['error']}." if name else f"{detail['ctx']['error']}."
    return f"`{name}`: {detail['msg'].replace('Input', 'it', 1)}."


def _key_advice(key: str, block: type[BaseModel]) -> str:
    """Suggest the block where an unknown key belongs, or the key that was meant."""
    known = block.model_fields
    homes = [
        name
        for name, declared in known.items()
        if name != "fields" and any(key in m.model_fields for m in _models_in(declared.annotation))
    ]
    if len(homes) == 1 and not difflib.get_close_matches(key, known, cutoff=0.8):
        return f"It belongs under `{homes[0]}`, indented."
    return suggestion("css" if key == "selector" and "css" in known else key, known)


def _block_at(model: type[BaseModel], place: Sequence[str | int]) -> type[BaseModel]:
    """Return the class that validates the mapping at a place in the file."""
    steps = iter(place)
    for step in steps:
        if declared := model.model_fields.get(str(step)):
            model = next(_models_in(declared.annotation), model)
            if step == "fields":
                next(steps, None)  # the user's own name for a field
    return model


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    """Yield the Pydantic classes in a type annotation, at any depth."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
