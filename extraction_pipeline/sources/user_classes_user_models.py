"""Import the user's own Pydantic class, and convert it to fields."""

import importlib
import inspect
import sys
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import AnyUrl, AwareDatetime, BaseModel, NaiveDatetime
from pydantic.fields import FieldInfo

from extraction_pipeline.common.values import FIELD_TYPES
from extraction_pipeline.errors import SourceError
from extraction_pipeline.sources.schema import NUMERIC_BOUNDS, Field, TypeName

# Subclasses come before their bases.
SCALARS: tuple[tuple[type | tuple[type, ...], TypeName], ...] = (
    (bool, "boolean"),
    (int, "integer"),
    (float, "number"),
    (Decimal, "decimal"),
    ((datetime, AwareDatetime, NaiveDatetime), "datetime"),
    (date, "date"),
    (AnyUrl, "url"),
)
COLLECTIONS = (list, set, frozenset, tuple, Sequence)
TEXT_BOUNDS = ("min_length", "max_length", "pattern")

T = TypeVar("T")
DERIVED = "derived"
Derived = Annotated[T, DERIVED]
"""`summary: Derived[str]` is written by the model, and need not stand on the page."""


def import_model(reference: str, folders: Sequence[Path]) -> type[BaseModel]:
    """Import `my.module:ClassName` from the environment or from one of the folders."""
    module_name, _, class_name = reference.partition(":")
    if not class_name:
        raise SourceError(
            f"`model: {reference}` must name a Pydantic class, as my.module:ClassName. "
            "A language model is chosen with EXTRACTION_MODEL."
        )
    sys.path.extend(str(folder) for folder in folders if str(folder) not in sys.path)
    importlib.invalidate_caches()
    try:
        found = getattr(importlib.import_module(module_name), class_name)
    except (Exception, SystemExit) as error:  # the user's code can fail in any way
        raise SourceError(
            f"cannot import `{reference}`: {type(error).__name__}: {error}. "
            "Install the module, or put it beside the source file."
        ) from None
    if not (inspect.isclass(found) and issubclass(found, BaseModel)):
        raise SourceError(f"`{reference}` is not a Pydantic class. Derive it from BaseModel.")
    return found


def fields_of(model: type[BaseModel], within: tuple[type, ...] = ()) -> dict[str, Field]:
    """Convert a Pydantic class to fields.

    `within` has the enclosing classes, to detect recursion.
    """
    if model in within:
        raise SourceError(f"{model.__name__} contains itself. A table needs a fixed depth.")
    return {
        name: field_of(info, f"{model.__name__}.{name}", (*within, model))
        for name, info in model.model_fields.items()
    }


def field_of(info: FieldInfo, name: str = "", within: tuple[type, ...] = ()) -> Field:
    """Convert one Pydantic field, with its type, bounds and description, to a Field."""
    annotation, nullable, metadata = _unwrap(info.annotation)
    metadata += info.metadata
    derived = DERIVED in metadata
    many = get_origin(annotation) in COLLECTIONS or annotation in COLLECTIONS
    if many:
        # The list's own bounds are left to the class; a Field's apply to each item.
        annotation, _, metadata = _unwrap(next(iter(get_args(annotation)), str))
    declared = _kind(annotation, name, within)
    if derived or DERIVED in metadata:
        declared["derived"] = True
    bounds = NUMERIC_BOUNDS if FIELD_TYPES[declared["type"]].is_numeric else ()
    declared |= _bounds(metadata, TEXT_BOUNDS if declared["type"] == "text" else bounds)
    extra = info.json_schema_extra if isinstance(info.json_schema_extra, dict) else {}
    declared |= {key: value for key, value in extra.items() if key in Field.model_fields}
    required = info.is_required() and not nullable
    general = {"many": many, "required": required, "description": info.description or ""}
    return Field.model_validate(general | declared)


def union_members(annotation: Any) -> tuple[Any, ...]:
    """Return the members of a union, or () for any other annotation."""
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else ()


def _unwrap(annotation: Any) -> tuple[Any, bool, list[Any]]:
    """Return the type without `| None` and Annotated, whether it may be None, and its metadata."""
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Annotated:
        inner, nullable, metadata = _unwrap(arguments[0])
        return inner, nullable, [*metadata, *arguments[1:]]
    if union_members(annotation):
        members = [member for member in arguments if member is not NoneType]
        # Of several types, take the widest; the class itself has the last word.
        widest = next((kind for kind in (str, Decimal, float) if kind in members), members[0])
        inner, _, metadata = _unwrap(widest)
        return inner, NoneType in arguments, metadata
    return annotation, False, []


def _kind(annotation: Any, name: str, within: tuple[type, ...]) -> dict[str, Any]:
    """Return the Field options that express an annotation's type."""
    if get_origin(annotation) is Literal:
        return _choice(get_args(annotation))
    if (get_origin(annotation) or annotation) in (dict, *COLLECTIONS):
        raise SourceError(f"{name} has no fixed fields. Give it a Pydantic class of its own.")
    if not inspect.isclass(annotation):
        return {"type": "text"}
    if issubclass(annotation, Enum):
        return _choice([member.value for member in annotation])
    if issubclass(annotation, BaseModel):
        return {"type": "object", "fields": fields_of(annotation, within)}
    return {"type": next((kind for base, kind in SCALARS if issubclass(annotation, base)), "text")}


def _choice(values: Sequence[Any]) -> dict[str, Any]:
    if all(type(value) is int for value in values):
        return {"type": "integer"}
    return {"type": "choice", "choices": [str(value) for value in values]}


def _bounds(metadata: Sequence[Any], names: Sequence[str]) -> dict[str, Any]:
    return {
        name: getattr(value, "pattern", value)
        for item in _flattened(metadata)
        for name in names
        if (value := getattr(item, name, None)) is not None
    }


def _flattened(metadata: Sequence[Any]) -> Iterator[Any]:
    for item in metadata:
        yield from item.metadata if isinstance(item, FieldInfo) else [item]
