"""Define the base class and value types that all blocks of a source file share."""

import re
from types import NoneType
from typing import Annotated, Any, TypeVar, get_args

import jmespath
from jmespath.exceptions import JMESPathError
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

T = TypeVar("T")


class Options(BaseModel):
    """A block of a source file. Attribute docstrings become the editor's help."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_keys(cls, value: Any) -> Any:
        """Take a key with nothing after its colon as absent, unless null has a meaning there."""
        if not isinstance(value, dict) or None not in value.values():
            return value
        fields = cls.model_fields.items()
        never_null = {name for name, each in fields if NoneType not in get_args(each.annotation)}
        never_null -= {name for name, each in fields if each.annotation is Any}
        return {
            key: each for key, each in value.items() if each is not None or key not in never_null
        }


def listed(value: Any) -> Any:
    """Wrap a value in a list, unless it is one."""
    return value if isinstance(value, list) else [value]


# People write `key: url` for `key: [url]`.
OneOrMore = Annotated[list[T], BeforeValidator(listed)]


def _compilable(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


Pattern = Annotated[str, AfterValidator(_compilable)]


def _parsable(path: str) -> str:
    """Validate a JMESPath expression, and quote a plain heading so that it is one key."""
    try:
        jmespath.compile(path)
    except (JMESPathError, RecursionError):
        if path.startswith(("$", ".", "/")):
            raise ValueError(f"`{path}` is not JMESPath; write it as `data.items`") from None
        # A column's heading, such as `Unit price (EUR)`, is one key.
        if re.search(r"[\[\]{}|@*`\"]", path) or not path.strip():
            raise ValueError(f"`{path}` is not JMESPath; check its brackets and quotes") from None
        return f'"{path}"'
    return path


JsonPath = Annotated[str, AfterValidator(_parsable)]
