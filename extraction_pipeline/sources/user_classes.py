"""Take type annotations apart, and encode as fields the classes that do not fit a table."""

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

from pydantic import BaseModel, RootModel
from pydantic.fields import FieldInfo
from typing_extensions import is_typeddict

from extraction_pipeline.sources.schema import Field
from extraction_pipeline.sources.user_classes_user_models import DERIVED, field_of, union_members

RECURSION = 3  # how many levels of a class that contains itself are asked of a model

Structure = Literal["scalar", "list", "tuple", "map", "record", "union", "wrapper"]


class Layer(NamedTuple):
    """Describe the outermost layer of an annotation."""

    structure: Structure
    parts: tuple[Any, ...] = ()  # the annotations inside it
    members: Mapping[str, FieldInfo] = {}  # a record's


def layer_of(annotation: Any) -> Layer:
    """Classify an annotation as a list, map, record and so on, and return what is inside it."""
    kind = get_origin(annotation) or annotation
    parts = get_args(annotation)
    if kind is Annotated:
        return Layer("wrapper", parts[:1])
    if members := union_members(annotation):
        return Layer("union", members)
    if not inspect.isclass(kind):  # perhaps a `type` statement's alias, or a NewType
        inner = getattr(kind, "__value__", None) or getattr(kind, "__supertype__", None)
        return Layer("wrapper", (inner,)) if inner else Layer("scalar")
    if issubclass(kind, RootModel):
        return Layer("wrapper", (kind.model_fields["root"].rebuild_annotation(),))
    if issubclass(kind, BaseModel):
        return Layer("record", members=kind.model_fields)
    if is_typeddict(kind) or dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"):
        return Layer("record", members=_members(kind))
    if issubclass(kind, Mapping):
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
    optional = {*getattr(kind, "__optional_keys__", ()), *getattr(kind, "_field_defaults", ())}
    for each in dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ():
        if not each.default is each.default_factory is dataclasses.MISSING:
            optional.add(each.name)
    return {
        name: FieldInfo.from_annotated_attribute(hint, None if name in optional else ...)
        for name, hint in get_type_hints(kind, include_extras=True).items()
    }


def is_tabular(annotation: Any, within: tuple[Any, ...] = (), *, listed: bool = False) -> bool:
    """Return True if the annotation uses only what a source's fields can declare."""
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
    return encoded if encoded.field.fields and not encoded.field.many else _boxed(encoded)


def _encoding(info: FieldInfo, within: tuple[Any, ...]) -> Encoding | None:
    """Encode one member, or return None below the deepest level of a recursive class."""
    annotation: Any = info.annotation
    if within.count(annotation) >= RECURSION:
        return None
    if is_tabular(annotation) and not (plain := field_of(info)).fields:
        return Encoding(plain, lambda value: value)
    if encoded := _layer_encoding(layer_of(annotation), (*within, annotation)):
        description = info.description or encoded.field.description
        update = {"description": description, "required": False}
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
    if not inner or (structure != "union" and len(inner) < len(infos)):
        return None
    if structure == "list":
        return _listed(inner[0])
    if structure == "map":
        field, decode = _listed(_object({"key": inner[0], "value": inner[1]}))
        return Encoding(
            field, lambda v: {e["key"]: e.get("value") for e in decode(v) if "key" in e}
        )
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
