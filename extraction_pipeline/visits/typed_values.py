"""Parse the values that the user types for the `correct` command.

The user names a field, or a path into one. `price` with the text "24,90 €" gives "24.90", and
`fixes[CVE-2026-1].severity` with "high" gives the whole list `fixes`, with that one part changed.
"""

import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import msgspec

from extraction_pipeline.common.diffs import keyed_items
from extraction_pipeline.common.records import Values
from extraction_pipeline.common.values import InvalidValue
from extraction_pipeline.errors import UsageError
from extraction_pipeline.page import Page
from extraction_pipeline.page.structured_data import as_list
from extraction_pipeline.sanitizing import sanitize_records
from extraction_pipeline.sources import Field, Schema
from extraction_pipeline.sources.yaml_file import suggestion

# One step of a path, after its first field: `[CVE-2026-1].severity` into a list, or `.town` into an
# object.
_STEP = re.compile(r"(?:\[(?P<item>.+?)\])?\.(?P<name>[^.\[]+)")


def top_field_of(path: str, fields: Mapping[str, Field]) -> str:
    """Return the record's field in which a path starts."""
    return path if path in fields else re.split(r"[.\[]", path)[0]


def corrected_value(
    values: Values, fields: Mapping[str, Field], path: str, texts: Sequence[str], page: Page
) -> Any:
    """Return the top-level field's new value, after setting `path` in it to the typed `texts`."""
    top = name = top_field_of(path, fields)
    record = {top: deepcopy(values.get(top))}
    holder: Any = record  # the object that has the field `name`
    spec, rest = fields[top], path.removeprefix(top)
    while rest:
        # A step must go into an object, and must name an item exactly if the field is a list.
        if not (step := _STEP.match(rest)) or not spec.fields or spec.many != bool(step["item"]):
            raise UsageError(f"`{path}` names no part of `{top}`. Write it as `changes` prints it.")
        if step["name"] not in spec.fields:
            mend = suggestion(step["name"], spec.fields)
            raise UsageError(f"`{name}` has no field `{step['name']}`. {mend}")
        holder = _item(holder[name], spec, step["item"]) if spec.many else holder[name]
        if not isinstance(holder, dict):
            raise UsageError(f"The record has nothing at `{path}`. `explain` shows its values.")
        name, spec, rest = step["name"], spec.fields[step["name"]], rest[step.end() :]
        holder.setdefault(name, None)
    holder[name] = _parsed(name, spec, texts, page)
    return record[top]


def _item(items: list[Any] | None, spec: Field, label: str) -> Any:
    """Return a list's item by its key or, if the items have no distinct keys, by its index."""
    by_label = keyed_items(items, spec) or {str(n): item for n, item in enumerate(items or ())}
    return by_label.get(label)


def _parsed(name: str, field: Field, texts: Sequence[str], page: Page) -> Any:
    if not texts:
        if field.required:
            raise UsageError(f"`{name}` is required, so every record has one. Give its value.")
        return None
    if len(texts) > 1 and not field.many:
        raise UsageError(f"`{name}` holds one value, and was given {len(texts)}.")
    if field.fields:
        return _parsed_objects(name, field, texts, page)
    items: list[Any] = []
    for text in texts:
        try:
            items.append(field.datatype.parse(text, page.locale).value)
        except InvalidValue as error:
            raise UsageError(f"`{name}`: {text!r} {error}.") from None
    return items if field.many else items[0]


def _parsed_objects(name: str, field: Field, texts: Sequence[str], page: Page) -> Any:
    try:
        decoded = [msgspec.json.decode(text) for text in texts]
    except msgspec.DecodeError:
        index = "[0]" if field.many else ""
        example = f"{name}{index}.{next(iter(field.fields or ()))}"
        raise UsageError(f"Give `{name}` as JSON, or name one part, as in `{example}`.") from None
    # A list can be typed as one JSON array, or as one JSON object for each item.
    raw = [item for each in decoded for item in as_list(each)] if field.many else decoded[0]
    schema = Schema({name: field})
    values, rejections = sanitize_records(schema, [{name: raw}], page.locale, url="")
    if rejections:
        raise UsageError(f"`{rejections[0].path or name}`: {rejections[0].reason}.")
    return values[0][name]
