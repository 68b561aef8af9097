"""Validate data with the user's own class, and keep the parts that are valid."""

import inspect
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Any, get_args

from pydantic import (
    AliasChoices,
    BaseModel,
    PydanticSchemaGenerationError,
    TypeAdapter,
    ValidationError,
)
from pydantic.fields import FieldInfo

from extraction_pipeline.common.records import Rejection, Values
from extraction_pipeline.common.values import InvalidValue, Locale, ParsedValue
from extraction_pipeline.sanitizing.cleaning import Drops, child_path, is_blank, shown
from extraction_pipeline.sources import Field, currency_column
from extraction_pipeline.sources.user_classes import field_of, layer_of

# Convert between canonical values and the Python values that users' code sees.
# --------------------------------------------------------------------------------------------------


def python_values(fields: Mapping[str, Field], values: Values) -> dict[str, Any]:
    """Convert canonical values to their Python types, such as Decimal and date."""
    return {
        name: _python_value(fields[name], value) if name in fields else value
        for name, value in values.items()
    }


def _python_value(field: Field, value: Any) -> Any:
    if isinstance(value, list):
        return [_python_value(field, item) for item in value]
    if value is None:
        return None
    if field.fields:
        return python_values(field.fields, value)
    return field.datatype.to_python(value)


def canonical_values(fields: Mapping[str, Field], instance: Any, before: Values) -> Values:
    """Return `before`, updated with the values that the class's validators produced.

    The class's defaults are left out, since they are not extracted data.
    """
    values = dict(before)
    for name in instance.model_fields_set & fields.keys():
        value = getattr(instance, name)
        if value is not None or name in before:
            values[name] = _canonical_value(fields[name], value, before.get(name))
    return values


def _canonical_value(field: Field, value: Any, before: Any) -> Any:
    if isinstance(value, list | tuple | set | frozenset):
        in_step = isinstance(before, list) and len(before) == len(value)
        earlier = before if in_step else [None] * len(value)
        items = [_canonical_value(field, *pair) for pair in zip(value, earlier, strict=True)]
        return sorted(items, key=str) if isinstance(value, set | frozenset) else items
    if value is None:
        return None
    if field.fields:
        return canonical_values(field.fields, value, before or {})
    if isinstance(value, Enum):
        value = value.value
    if not isinstance(value, str | int | float | Decimal | date):
        value = str(value)  # such as a URL or a UUID
    return field.datatype.parse(value, Locale(), machine=True).value


# Keep the parts of some data that the user's Pydantic class accepts, whatever its shape.
# --------------------------------------------------------------------------------------------------

_SEQUENCES = (list, tuple, set, frozenset)


class _Rejected(InvalidValue):
    """Report Pydantic's first error, and the members that its errors are about."""

    def __init__(self, error: ValidationError) -> None:
        faults = error.errors()
        super().__init__(faults[0]["msg"].removeprefix("Value error, "))
        self.members = [fault["loc"][0] if fault["loc"] else None for fault in faults]


class Recovery:
    """Validate data against an annotation from the leaves up, dropping the invalid parts.

    Pydantic validates what is left of each part.
    """

    def __init__(
        self, drops: Drops, read: Callable[[Field, object], ParsedValue] | None = None
    ) -> None:
        """Take `read` as the parser of leaves. Without it, they are already parsed."""
        self._drops, self._read = drops, read
        self._adapters: dict[tuple[str, Any], Any] = {}
        self._fields: dict[Any, Field] = {}
        self._tried: dict[tuple[str, int], tuple[Any, list[Rejection]] | InvalidValue] = {}

    def instance(self, annotation: Any, raw: object, path: str = "") -> Any:
        """Build an instance from the valid parts of `raw`, or raise InvalidValue."""
        self._tried.clear()
        try:
            if self._read is None:
                with suppress(InvalidValue):  # most data is valid, and needs no walk
                    return self._validated(annotation, raw)
            return self._validated(annotation, self._valid_parts(annotation, raw, path))
        except RecursionError:
            raise InvalidValue("is nested too deeply") from None

    def _valid_parts(self, annotation: Any, raw: Any, path: str) -> Any:
        """Return `raw` without its invalid parts, or raise InvalidValue if that is not enough."""
        structure, parts, members = layer_of(annotation)
        if structure == "wrapper":
            raw = self._valid_parts(parts[0], raw, path)
        elif structure == "union":
            raw = self._best_member(annotation, parts, raw, path)
        elif structure == "scalar":
            raw = self._scalar(annotation, raw)
        elif structure == "record" and isinstance(raw, Mapping):
            return self._record(annotation, members, raw, path)
        elif structure == "map" and isinstance(raw, Mapping):
            raw = self._map(parts, raw, path)
        elif structure == "list" and isinstance(raw, _SEQUENCES):
            items = (
                self._clean_or_drop(parts[0], v, child_path(path, n)) for n, v in enumerate(raw)
            )
            raw = [value for kept in items for value in kept]
        elif structure == "list" and not is_blank(raw):
            raw = [self._valid_parts(parts[0], raw, path)]
        elif structure == "tuple" and isinstance(raw, list | tuple) and len(raw) == len(parts):
            raw = [self._or_null(parts[n], v, child_path(path, n)) for n, v in enumerate(raw)]
        self._validated(annotation, raw)
        return raw

    def _clean_or_drop(self, annotation: Any, raw: Any, path: str) -> list[Any]:
        """Return the value in a list of one, or record its rejection and return []."""
        noted = len(self._drops.rejections)
        try:
            return [self._valid_parts(annotation, raw, path)]
        except InvalidValue as error:
            del self._drops.rejections[noted:]
            self._drops.add(path, raw, str(error))
            return []

    def _or_null(self, annotation: Any, raw: Any, path: str) -> Any:
        """Clean a value that cannot be left out, using None for an invalid one if allowed."""
        if self._accepts(annotation, None):
            return next(iter(self._clean_or_drop(annotation, raw, path)), None)
        return self._valid_parts(annotation, raw, path)

    def _scalar(self, annotation: Any, raw: Any) -> Any:
        if self._read is None or annotation in (Any, object):
            return raw
        if annotation not in self._fields:
            self._fields[annotation] = field_of(FieldInfo.from_annotation(annotation))
        field = self._fields[annotation]
        # Skip our own parser for a UUID, a time or a choice that Pydantic already accepts.
        if field.datatype.is_verbatim and annotation is not str and self._accepts(annotation, raw):
            return raw
        return field.datatype.to_python(self._read(field, raw).value)

    def _map(self, parts: tuple[Any, ...], raw: Mapping[Any, Any], path: str) -> dict[Any, Any]:
        kept: dict[Any, Any] = {}
        for name, item in raw.items():
            where = child_path(path, shown(name))
            for key in [name] if parts[0] is str else self._clean_or_drop(parts[0], name, where):
                if key in kept:
                    self._drops.add(where, item, "repeats an earlier key")
                elif value := self._clean_or_drop(parts[1], item, where):
                    kept[key] = value[0]
        return kept

    def _record(
        self, kind: Any, members: Mapping[str, FieldInfo], raw: Mapping[Any, Any], path: str
    ) -> dict[str, Any]:
        """Clean the members of a record, then drop those that the class's validators reject."""
        rest, kept = dict(raw), {}
        for name, info in members.items():
            value = rest.pop(next((s for s in spellings(name, info) if s in rest), name), None)
            if info.is_required() or not is_blank(value):
                kept[name] = value
        for name in self._to_clean(kind, kept):
            info = members[name]
            value = kept.pop(name)
            where = child_path(path, name)
            if info.is_required():
                try:
                    kept[name] = self._or_null(info.rebuild_annotation(), value, where)
                except InvalidValue as error:
                    fault = " is missing" if is_blank(value) else f" ({shown(value)}): {error}"
                    raise InvalidValue(f"the required field `{name}`{fault}") from None
            elif usable := self._clean_or_drop(info.rebuild_annotation(), value, where):
                kept[name] = usable[0]
        for name, value in rest.items():
            if getattr(kind, "model_config", {}).get("extra") == "allow":
                kept[name] = value
            elif not is_blank(value):
                self._drops.add(child_path(path, shown(name)), value, "is not a declared field")
        self._drop_refused(kind, members, kept, path)
        return kept

    def _to_clean(self, kind: Any, given: dict[str, Any]) -> list[str]:
        """Return the members to clean: all if they are raw, or else those that the class refuses.

        A validator of the class may accept a value that the member's type alone would not.
        """
        if self._read is not None:
            return list(given)
        try:
            self._validated(kind, given)
        except _Rejected as error:
            return [name for name in given if name in error.members]
        except InvalidValue:
            return list(given)
        return []

    def _drop_refused(
        self, kind: Any, members: Mapping[str, FieldInfo], kept: dict[str, Any], path: str
    ) -> None:
        """Drop members until the class's own validators accept the rest, or raise InvalidValue."""
        while True:
            try:
                self._validated(kind, kept)
            except _Rejected as error:
                name = str(error.members[0])
                is_required = name in members and members[name].is_required()
                if is_required and not self._accepts(members[name].rebuild_annotation(), None):
                    raise InvalidValue(f"the required field `{name}`: {error}") from None
                if kept.get(name) is None:
                    raise
                self._drops.add(child_path(path, name), kept.pop(name), str(error))
                if is_required:
                    kept[name] = None
            else:
                return

    def _best_member(self, union: Any, members: tuple[Any, ...], raw: Any, path: str) -> Any:
        """Clean the value as each member of the union, and keep the result that loses least."""
        kinds = [kind for kind in members if kind is not type(None)]
        if is_blank(raw) and len(kinds) < len(members):
            return None
        is_leaf = not isinstance(raw, (Mapping, *_SEQUENCES))
        if len(kinds) > 1 and is_leaf and self._accepts(union, raw):
            return raw
        outcomes = [self._outcome(kind, raw, path) for kind in kinds]
        if not (usable := [each for each in outcomes if isinstance(each, tuple)]):
            raise InvalidValue(str(outcomes[0]))
        value, rejections = min(usable, key=lambda each: sum(len(r.value) + 1 for r in each[1]))
        self._drops.rejections += rejections
        return value

    def _outcome(
        self, kind: Any, raw: Any, path: str
    ) -> tuple[Any, list[Rejection]] | InvalidValue:
        """Try one member of a union.

        The result is cached, or nested unions would take exponential time.
        """
        key = (f"{path} {kind!r}", id(raw))
        rejections = self._drops.rejections
        if key not in self._tried:
            noted = len(rejections)
            try:
                self._tried[key] = self._valid_parts(kind, raw, path), rejections[noted:]
            except InvalidValue as error:
                self._tried[key] = error
            del rejections[noted:]
        return self._tried[key]

    def _accepts(self, annotation: Any, value: Any) -> bool:
        with suppress(InvalidValue):
            self._validated(annotation, value)
            return True
        return False

    def _validated(self, annotation: Any, value: Any) -> Any:
        try:
            return self._adapter(annotation).validate_python(
                value, strict=False, by_alias=False, by_name=True
            )
        except ValidationError as error:
            raise _Rejected(error) from None
        except RecursionError:
            raise
        except Exception as error:  # the user's code can fail in any way
            raise InvalidValue(f"a validator raised {type(error).__name__}: {error}") from error

    def _adapter(self, annotation: Any) -> Any:
        # Not every annotation can be hashed, and two classes may share a name.
        key = repr(annotation), _classes_in(annotation)
        if key not in self._adapters:
            try:
                self._adapters[key] = TypeAdapter(annotation)
            except PydanticSchemaGenerationError:  # an arbitrary type, which its class checks
                self._adapters[key] = TypeAdapter(Any)
        return self._adapters[key]


def spellings(name: str, info: FieldInfo) -> list[str]:
    """Return a field's name, followed by its aliases."""
    alias = info.validation_alias
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    return [name, *(choice for choice in choices if isinstance(choice, str))]


def _classes_in(annotation: Any) -> tuple[Any, ...]:
    if isinstance(annotation, type):
        return (annotation,)
    return tuple(map(_classes_in, get_args(annotation)))


# Pass a record's values to the user's Pydantic class, and take back what it makes of them.
# --------------------------------------------------------------------------------------------------


def instance_of(
    model: type[BaseModel],
    fields: Mapping[str, Field],
    values: Values,
    drops: Drops,
    path: str = "",
) -> Any:
    """Build an instance from the canonical values that the class accepts, or raise InvalidValue."""
    return Recovery(drops).instance(model, _arguments(model, python_values(fields, values)), path)


def validated_values(
    model: type[BaseModel], fields: Mapping[str, Field], values: Values, drops: Drops
) -> Values:
    """Return canonical values as the class's validators leave them, or raise InvalidValue."""
    noted = len(drops.rejections)
    instance = instance_of(model, fields, values, drops)
    if dropped := {rejection.path for rejection in drops.rejections[noted:]}:
        values = _without(values, dropped | set(map(currency_column, dropped)), "")
    return canonical_values(fields, instance, values)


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


def _without(value: Any, dropped: Collection[str], path: str) -> Any:
    """Return a value without its parts at the dropped paths."""
    if not isinstance(value, dict | list):
        return value
    kept = {
        step: _without(part, dropped, child_path(path, step))
        for step, part in (value.items() if isinstance(value, dict) else enumerate(value))
        if child_path(path, step) not in dropped
    }
    return kept if isinstance(value, dict) else list(kept.values())
