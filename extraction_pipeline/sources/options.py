"""What all parts of a source file have in common."""

import re
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

T = TypeVar("T")


class Options(BaseModel):
    """A block of a source file. Attribute docstrings become the editor's help."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, coerce_numbers_to_str=True
    )


def listed(value: Any) -> Any:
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
