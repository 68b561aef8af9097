"""Convert the user's own Pydantic class to the fields that all readers work with.

`price: Decimal | None` becomes an optional field of the type "decimal". A class whose members all
convert like that is called tabular, and a source file can use no other. `extract` takes any class:
`record_encoding` expresses a map, a tuple or a union by lists and objects, and converts them back.
"""

import dataclasses
import importlib
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import MISSING
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from pydantic import AnyUrl, AwareDatetime, BaseModel, NaiveDatetime, RootModel
from pydantic.fields import FieldInfo
from typing_extensions import is_typeddict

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
RECURSION = 3  # how many levels of a class that contains itself are asked of a model

Structure = Literal["scalar", "list", "tuple", "map", "record", "union", "wrapper"]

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
        # A Field's bounds apply to each item, so leave the list's own bounds to the user's class.
        annotation, _, metadata = _unwrap(next(iter(get_args(annotation)), str))
    declared = _kind(annotation, name, within)
    if derived or DERIVED in metadata:
        declared["derived"] = True
    bounds = NUMERIC_BOUNDS if FIELD_TYPES[declared["type"]].is_numeric else ()
    declared |= _bounds(metadata, TEXT_BOUNDS if declared["type"] == "text" else bounds)
    extra = info.json_schema_extra if isinstance(info.json_schema_extra, dict) else {}
    # `json_schema_extra` can set any key of a source file's field, such as `css`.
    declared |= {key: value for key, value in extra.items() if key in Field.model_fields}
    required = info.is_required() and not nullable
    general = {"many": many, "required": required, "description": info.description or ""}
    return Field.model_validate(general | declared)


def _union_members(annotation: Any) -> tuple[Any, ...]:
    """Return the members of a union, or () for any other annotation."""
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else ()


def _unwrap(annotation: Any) -> tuple[Any, bool, list[Any]]:
    """Return the type without `| None` and Annotated, whether it may be None, and its metadata."""
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Annotated:
        inner, nullable, metadata = _unwrap(arguments[0])
        return inner, nullable, [*metadata, *arguments[1:]]
    if _union_members(annotation):
        members = [member for member in arguments if member is not NoneType]
        # Take the widest type of a union. The user's class still validates the value later.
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
    """Return the constraints of these names in the metadata. A compiled pattern becomes text."""
    return {
        name: getattr(value, "pattern", value)
        for item in _flattened(metadata)
        for name in names
        if (value := getattr(item, name, None)) is not None
    }


def _flattened(metadata: Sequence[Any]) -> Iterator[Any]:
    for item in metadata:
        yield from item.metadata if isinstance(item, FieldInfo) else [item]


class Layer(NamedTuple):
    """Describe the outermost layer of an annotation."""

    structure: Structure
    parts: tuple[Any, ...] = ()  # the annotations inside it
    members: Mapping[str, FieldInfo] = {}  # the fields, if it is a record


def layer_of(annotation: Any) -> Layer:
    """Classify an annotation as a list, map, record and so on, and return what is inside it."""
    kind = get_origin(annotation) or annotation
    parts = get_args(annotation)
    if kind is Annotated:
        return Layer("wrapper", parts[:1])
    if members := _union_members(annotation):
        return Layer("union", members)
    if not inspect.isclass(kind):  # perhaps a `type` statement's alias, or a NewType
        inner = getattr(kind, "__value__", None) or getattr(kind, "__supertype__", None)
        return Layer("wrapper", (inner,)) if inner else Layer("scalar")
    if issubclass(kind, RootModel):
        return Layer("wrapper", (kind.model_fields["root"].rebuild_annotation(),))
    if issubclass(kind, BaseModel):
        return Layer("record", members=kind.model_fields)
    # `_fields` marks a NamedTuple.
    if is_typeddict(kind) or dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"):
        return Layer("record", members=_members(kind))
    if issubclass(kind, Mapping):
        # The types of the key and the value, which are Any for a bare `dict`.
        return Layer("map", (*parts, Any, Any)[:2])
    if kind is tuple and parts and ... not in parts:
        return Layer("tuple", parts)
    if issubclass(kind, Iterable) and not issubclass(kind, str | bytes) and not _is_scalar(kind):
        return Layer("list", parts[:1] or (Any,))
    return Layer("scalar")


def _is_scalar(kind: type) -> bool:
    """Return True for an iterable class that is one value, such as a flag or an IP network."""
    return kind.__module__ not in ("builtins", "collections", "collections.abc")


def _members(kind: Any) -> dict[str, FieldInfo]:
    """Return the members of a TypedDict, a dataclass or a NamedTuple as Pydantic fields."""
    optional = {*getattr(kind, "__optional_keys__", ()), *getattr(kind, "_field_defaults", ())}
    for each in dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ():
        if each.default is not MISSING or each.default_factory is not MISSING:
            optional.add(each.name)
    # To Pydantic, a default of `...` means that the member is required.
    return {
        name: FieldInfo.from_annotated_attribute(hint, None if name in optional else ...)
        for name, hint in get_type_hints(kind, include_extras=True).items()
    }


def is_tabular(annotation: Any, within: tuple[Any, ...] = (), *, listed: bool = False) -> bool:
    """Return True if the annotation uses only what a source's fields can declare.

    `within` has the enclosing classes, and `listed` says that the annotation is a list's item.
    """
    structure, parts, members = layer_of(annotation)
    if structure == "record":
        inner = (info.annotation for info in members.values())
        is_model = inspect.isclass(annotation) and issubclass(annotation, BaseModel)
        is_new = is_model and annotation not in within
        return is_new and all(is_tabular(each, (*within, annotation)) for each in inner)
    if structure == "list":
        return not listed and is_tabular(parts[0], within, listed=True)
    if structure == "union":
        kinds = [part for part in parts if part is not type(None)]
        if len(kinds) > 1:
            return all(layer_of(kind).structure == "scalar" for kind in kinds)
        return is_tabular(kinds[0], within, listed=listed)
    if get_origin(annotation) is Annotated:
        return is_tabular(parts[0], within, listed=listed)
    return structure == "scalar"


class Encoding(NamedTuple):
    """Represent any annotation as a field, with a function that converts its values back.

    A map becomes a list of entries, and a list inside a list becomes an object.
    """

    field: Field
    decode: Callable[[Any], Any]  # from the field's value to what the annotation takes


def record_encoding(model: type[BaseModel]) -> Encoding:
    """Encode a class as an object field, whose own fields are those of one record."""
    encoded = _encoding(FieldInfo.from_annotation(model), ()) or _object({})
    # A RootModel may be a list or a single value, which needs an object around it to be a record.
    return encoded if encoded.field.fields and not encoded.field.many else _boxed(encoded)


def _encoding(info: FieldInfo, within: tuple[Any, ...]) -> Encoding | None:
    """Encode one member, or return None below the deepest level of a recursive class."""
    annotation: Any = info.annotation
    if within.count(annotation) >= RECURSION:
        return None
    # A plain value, or a list of them, needs no converting back. An object is encoded by its
    # members.
    if is_tabular(annotation) and not (plain := field_of(info)).fields:
        return Encoding(plain, lambda value: value)
    if encoded := _layer_encoding(layer_of(annotation), (*within, annotation)):
        description = info.description or encoded.field.description
        update = {"description": description, "required": False}
        # `judgement` is the name under which a Field keeps `derived`.
        update["judgement"] = encoded.field.judgement or DERIVED in info.metadata
        return encoded._replace(field=encoded.field.model_copy(update=update))
    return None


def _layer_encoding(layer: Layer, within: tuple[Any, ...]) -> Encoding | None:
    """Encode a record, list, map, tuple or union from the encodings of its parts."""
    structure, parts, members = layer
    if structure == "record":
        named = {name: each for name in members if (each := _encoding(members[name], within))}
        return _object(named) if named else None
    infos = [FieldInfo.from_annotation(part) for part in parts if part is not type(None)]
    inner = [each for info in infos if (each := _encoding(info, within))]
    # A part is missing if it lies too deep in a recursive class. Only a union can do without one.
    if not inner or (structure != "union" and len(inner) < len(infos)):
        return None
    if structure == "list":
        return _listed(inner[0])
    if structure == "map":
        field, decode = _listed(_object({"key": inner[0], "value": inner[1]}))
        return Encoding(
            field, lambda v: {e["key"]: e.get("value") for e in decode(v) if "key" in e}
        )
    # A wrapper, or a union with one member left, is encoded as that member. A tuple becomes an
    # object of item_1, item_2 and so on, and a union one of option_1, option_2, of which one is
    # filled.
    if len(inner) == 1 and structure != "tuple":
        return inner[0]
    word = "item" if structure == "tuple" else "option"
    named = {f"{word}_{number}": each for number, each in enumerate(inner, 1)}
    field, decode = _object(named)
    if structure == "tuple":
        return Encoding(field, lambda value: list(map(decode(value).get, named)))
    options = {name: _optional(each.field) for name, each in named.items()}
    either = Field(type="object", fields=options, description="give one option, the rest empty")
    return Encoding(either, lambda value: next(iter(decode(value).values()), None))


def _optional(field: Field) -> Field:
    return field.model_copy(update={"required": False})


def _object(members: dict[str, Encoding]) -> Encoding:
    def decode(value: Mapping[str, Any]) -> dict[str, Any]:
        given = (name for name in members if value.get(name) is not None)
        return {name: members[name].decode(value[name]) for name in given}

    fields = {name: each.field for name, each in members.items()}
    return Encoding(Field(type="object", fields=fields), decode)


def _boxed(inner: Encoding) -> Encoding:
    """Wrap an encoding in an object with a single member."""
    name = "items" if inner.field.many else "value"
    field, decode = _object({name: inner})
    return Encoding(field, lambda value: decode(value).get(name))


def _listed(item: Encoding) -> Encoding:
    field, decode = _boxed(item) if item.field.many else item
    return Encoding(field.model_copy(update={"many": True}), lambda items: list(map(decode, items)))
