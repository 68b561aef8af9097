"""Build a schema from what the user declared: fields, a preset or a Pydantic class.

Source files and the function `extract` both come through `schema_of`. For example,
`schema_of({"name": "text", "price": "price"}, many=True)` gives a schema with two fields, whose key
is `name`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from extraction_pipeline.common.lexicon import Lexicon
from extraction_pipeline.errors import DeclarationError, SourceError
from extraction_pipeline.sources.options import CsvOptions
from extraction_pipeline.sources.schema import (
    NUMERIC_BOUNDS,
    PRESET_FIELDS,
    Example,
    Field,
    Schema,
    currency_column,
)
from extraction_pipeline.sources.source import Declaration
from extraction_pipeline.sources.user_classes import fields_of
from extraction_pipeline.sources.yaml_file import explain, suggestion

MAX_FIELDS = 500
IDENTIFYING_NAMES = ("url", "link", "sku", "id", "name", "title")

Declared = type[BaseModel] | Mapping[str, Any] | str | Schema


def schema_of(
    declared: Declared,
    *,
    fields: Mapping[str, Field] | None = None,
    many: bool = False,
    key: Sequence[str] = (),
    css: str | None = None,
    examples: Sequence[Example] = (),
    context: Mapping[str, Any] | None = None,
    variants: bool = False,
    phrases: Mapping[str, Sequence[str]] | None = None,
    path: str | None = None,
    infer: bool = False,
    csv: CsvOptions | None = None,
) -> Schema:
    """Build and validate a schema. `fields` adds to the declared fields or adjusts them."""
    if isinstance(declared, Schema):
        return declared
    merged = _adjusted(_declared_fields(declared), fields or {})
    if variants:
        merged.setdefault("variant", Field(description="what sets this variant apart"))
    _check_names(merged)
    _check_bounds(merged)
    key = tuple(key) or _default_key(merged, many, variants)
    _check_key(key, merged)
    _check_examples(examples, merged)
    # Key fields are required, except `variant`: a product without variants is still a record.
    for name in set(key) - ({"variant"} if variants else set()):
        merged[name] = merged[name].model_copy(update={"required": True})
    return Schema(
        fields=merged,
        many=many,
        css=css,
        key=key,
        examples=tuple(examples),
        preset=declared if isinstance(declared, str) else None,
        variants=variants,
        model=declared if isinstance(declared, type) else None,
        context=dict(context or {}),
        lexicon=Lexicon.with_phrases(phrases or {}),
        path=path,
        infer=infer,
        csv=csv or CsvOptions(),
    )


def _declared_fields(declared: object) -> dict[str, Field]:
    """Return the fields of a preset's name, a Pydantic class or a mapping."""
    if isinstance(declared, str):
        if declared not in PRESET_FIELDS:
            raise SourceError(f"unknown preset `{declared}`. {suggestion(declared, PRESET_FIELDS)}")
        return dict(PRESET_FIELDS[declared])
    try:
        if isinstance(declared, type) and issubclass(declared, BaseModel):
            return fields_of(declared)
        return dict(Declaration.model_validate({"fields": declared}).fields)
    except ValidationError as error:
        raise SourceError(explain(error, Declaration)) from None


def _adjusted(base: dict[str, Field], changes: Mapping[str, Field]) -> dict[str, Field]:
    """Add the new fields to `base`, and apply to the existing ones only the keys that were set."""
    for name, change in changes.items():
        given = {option: getattr(change, option) for option in change.model_fields_set}
        base[name] = base[name].model_copy(update=given) if name in base else change
    return base


def _default_key(fields: Mapping[str, Field], many: bool, variants: bool) -> tuple[str, ...]:
    """Choose the key of a source that names none. An empty key means the page's address."""
    if variants:
        return ("url", "variant")
    if not many:
        return ()
    scalars = [
        name for name, spec in fields.items() if not spec.many and not spec.datatype.is_nested
    ]
    return tuple([name for name in IDENTIFYING_NAMES if name in scalars] or scalars)[:1]


def _check_names(fields: Mapping[str, Field]) -> None:
    """Raise DeclarationError unless every field can become a column of its own."""
    if not fields:
        raise DeclarationError(
            "nothing to extract. Add `fields`, a `preset`, or a Pydantic class under `model`."
        )
    if len(fields) > MAX_FIELDS:
        raise DeclarationError(f"over {MAX_FIELDS} fields. Split the source.", "fields")
    # DuckDB ignores the case of column names.
    taken = {
        currency_column(name).casefold(): f"the currency of `{name}`"
        for name, spec in fields.items()
        if spec.datatype.is_money
    }
    for name in fields:
        if not name.strip():
            raise DeclarationError("a field has no name; give it one.", "fields", name)
        if owner := taken.get(name.casefold()):
            raise DeclarationError(f"`{name}` is the column of {owner}. Rename it.", "fields", name)
        taken[name.casefold()] = f"`{name}`"


def _check_bounds(fields: Mapping[str, Field]) -> None:
    for name, spec in fields.items():
        bounded = any(getattr(spec, bound) is not None for bound in NUMERIC_BOUNDS)
        if bounded and not spec.datatype.is_numeric:
            message = f"`{name}` is {spec.type} but has numeric bounds. Set `type: number`."
            raise DeclarationError(message, "fields", name)


def _check_key(key: Sequence[str], fields: Mapping[str, Field]) -> None:
    for name in key:
        if name not in fields:
            mend = suggestion(name, fields)
            raise DeclarationError(f"`key` names `{name}`, which is not a field. {mend}", "key")


def _check_examples(examples: Sequence[Example], fields: Mapping[str, Field]) -> None:
    for index, example in enumerate(examples):
        for name in example.values.keys() - fields.keys():
            message = f"the example has `{name}`, which is not a field. {suggestion(name, fields)}"
            raise DeclarationError(message, "examples", index, "values", name)
