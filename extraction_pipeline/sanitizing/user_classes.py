"""Run the validators of the user's Pydantic class, dropping only the parts that fail."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple, get_args

from pydantic import AliasChoices, BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from extraction_pipeline.records import Values
from extraction_pipeline.sanitizing.drops import Drops, child_path
from extraction_pipeline.sanitizing.python_values import python_values
from extraction_pipeline.sources import Field, currency_column
from extraction_pipeline.values import InvalidValue


class _OptionalPart(NamedTuple):
    """Locate a part of a record that can be dropped without its parent."""

    parent: Any  # a list or a dict
    step: Any
    path: str


def validate(
    model: type[BaseModel],
    fields: Mapping[str, Field],
    values: Values,
    drops: Drops,
    path: str = "",
) -> tuple[BaseModel, Values]:
    """Build an instance, dropping the optional parts that fail, or raise InvalidValue.

    Return the instance and the values that went into it.
    """
    while True:  # each round drops something, or raises
        arguments = _arguments(model, python_values(fields, values))
        try:
            return model.model_validate(
                arguments, strict=False, by_alias=False, by_name=True
            ), values
        except ValidationError as error:
            values = copy.deepcopy(values)
            _drop_faults(error.errors(), fields, values, drops, path)
        except Exception as error:  # the user's code can fail in any way
            fault = f"a validator of {model.__name__} raised {type(error).__name__}: {error}"
            raise InvalidValue(fault) from error


def by_field_names(model: type[BaseModel], raw: Any) -> Any:
    """Return raw data with the class's aliases replaced by its field names."""
    if not isinstance(raw, Mapping):
        return raw
    renamed = dict(raw)
    for name, info in model.model_fields.items():
        if spelling := next((each for each in spellings(name, info) if each in renamed), None):
            renamed[name] = renamed.pop(spelling)
        if name in renamed and (nested := _nested_class(info.annotation)):
            value = renamed[name]
            many = isinstance(value, list)
            items = [by_field_names(nested, item) for item in (value if many else [value])]
            renamed[name] = items if many else items[0]
    return renamed


def spellings(name: str, info: FieldInfo) -> list[str]:
    """Return a field's name, followed by its aliases."""
    alias = info.validation_alias
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    return [name, *(choice for choice in choices if isinstance(choice, str))]


def _arguments(model: type[BaseModel], values: Any) -> Any:
    """Select the class's own fields. A None is passed only for a field that has no default."""
    if isinstance(values, list):
        return [_arguments(model, item) for item in values]
    arguments = {}
    for name, info in model.model_fields.items():
        value = values.get(name)
        if value is not None:
            nested = isinstance(value, dict | list) and _nested_class(info.annotation)
            arguments[name] = _arguments(nested, value) if nested else value
        elif info.is_required():
            arguments[name] = None
    return arguments


def _nested_class(annotation: Any) -> type[BaseModel] | None:
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_nested_class, get_args(annotation))), None)


def _drop_faults(
    faults: list[ErrorDetails], fields: Mapping[str, Field], values: Values, drops: Drops, path: str
) -> None:
    """Delete the smallest optional part around each error, or raise InvalidValue."""
    places: dict[str, _OptionalPart] = {}
    for fault in faults:
        reason = fault["msg"].removeprefix("Value error, ")
        place = _smallest_droppable(fault["loc"], fields, values, path)
        if not place:
            where = ".".join(map(str, fault["loc"]))
            raise InvalidValue(f"the required field `{where}`: {reason}" if where else reason)
        if places.setdefault(place.path, place) is place:
            drops.add(place.path, place.parent[place.step], reason)
    # From the end of each list, so that positions hold.
    for parent, step, _ in sorted(places.values(), key=_position, reverse=True):
        del parent[step]
        if isinstance(parent, dict):
            parent.pop(currency_column(step), None)


def _position(place: _OptionalPart) -> int:
    return place.step if isinstance(place.step, int) else 0


def _smallest_droppable(
    location: tuple[str | int, ...], fields: Mapping[str, Field], node: Any, path: str
) -> _OptionalPart | None:
    """Return the innermost list item or optional field on the path to an error."""
    place = None
    for step in location:
        if isinstance(node, list) and isinstance(step, int) and step < len(node):
            optional = True
        elif isinstance(node, dict) and step in fields and node.get(step) is not None:
            field = fields[str(step)]
            optional, fields = not field.required, field.fields or {}
        else:
            continue  # the name of a union's member, or a field that is not there
        path = child_path(path, step)
        if optional:
            place = _OptionalPart(node, step, path)
        node = node[step]
    return place
