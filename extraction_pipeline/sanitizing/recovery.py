"""Keep the parts of some data that the user's Pydantic class accepts, whatever its shape.

Pydantic refuses a whole object for one bad value. Given `sizes: list[int]` and `[1, "x", 3]`,
`Recovery` keeps `[1, 3]` and records a rejection for `sizes[1]`. It walks type annotations, and so
handles what a source's fields cannot express, such as maps, unions and the class's own validators.
`cleaning.py` does the same job for fields.

`layer_of` describes the outside of an annotation: its structure, the annotations inside it
(`parts`), and its fields (`members`) if it is a "record", such as a Pydantic class or a dataclass.
A "wrapper" is `Annotated`, a root model or an alias, and a "tuple" has a fixed length.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, get_args

from pydantic import (
    AliasChoices,
    PydanticSchemaGenerationError,
    TypeAdapter,
    ValidationError,
)
from pydantic.fields import FieldInfo

from extraction_pipeline.common.records import Rejection
from extraction_pipeline.common.values import InvalidValue, ParsedValue
from extraction_pipeline.sanitizing.cleaning import Drops, child_path, is_blank, shown
from extraction_pipeline.sources import Field
from extraction_pipeline.sources.user_classes import field_of, layer_of

_SEQUENCES = (list, tuple, set, frozenset)

# The valid part of a value and what was dropped from it, or else why none of it is valid.
_Outcome = tuple[Any, list[Rejection]] | InvalidValue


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
        """Take `read` to parse single values, such as "1,200". Without it, none is parsed."""
        self._drops, self._read = drops, read
        self._adapters: dict[tuple[str, Any], Any] = {}
        self._fields: dict[Any, Field] = {}
        self._tried: dict[tuple[str, int], _Outcome] = {}  # the cache of `_outcome`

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
            raw = [
                kept
                for number, item in enumerate(raw)
                for kept in self._clean_or_drop(parts[0], item, child_path(path, number))
            ]
        elif structure == "list" and not is_blank(raw):  # a lone value becomes a list of one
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
            # One rejection of the whole value replaces those of its parts.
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
        key_type, value_type = parts[0], parts[1]
        kept: dict[Any, Any] = {}
        for name, item in raw.items():
            where = child_path(path, shown(name))
            # This has the one cleaned key, or nothing if the key is invalid.
            keys = [name] if key_type is str else self._clean_or_drop(key_type, name, where)
            for key in keys:
                if key in kept:
                    self._drops.add(where, item, "repeats an earlier key")
                elif value := self._clean_or_drop(value_type, item, where):
                    kept[key] = value[0]
        return kept

    def _record(
        self, kind: Any, members: Mapping[str, FieldInfo], raw: Mapping[Any, Any], path: str
    ) -> dict[str, Any]:
        """Clean the members of a record, then drop those that the class's validators reject."""
        rest, kept = dict(raw), {}
        for name, info in members.items():
            given_as = next((s for s in spellings(name, info) if s in rest), name)
            value = rest.pop(given_as, None)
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
        """Drop members until the class's own validators accept the rest, or raise InvalidValue.

        A required member that may be None is set to None instead.
        """
        while True:
            try:
                self._validated(kind, kept)
            except _Rejected as error:
                name = str(error.members[0])
                is_required = name in members and members[name].is_required()
                if is_required and not self._accepts(members[name].rebuild_annotation(), None):
                    raise InvalidValue(f"the required field `{name}`: {error}") from None
                # The error is about the whole record, or about a member that is already gone.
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
        # The loss is measured in characters, plus one for each dropped value.
        value, rejections = min(usable, key=lambda each: sum(len(r.value) + 1 for r in each[1]))
        self._drops.rejections += rejections
        return value

    def _outcome(self, kind: Any, raw: Any, path: str) -> _Outcome:
        """Try one member of a union. Uncached, nested unions would take exponential time."""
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
