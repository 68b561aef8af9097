"""What all parts of a source file have in common."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict

T = TypeVar("T")


class Options(BaseModel):
    """A block of a source file. Attribute docstrings become the editor's help."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, coerce_numbers_to_str=True
    )


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


# People write `key: url` for `key: [url]`.
OneOrMore = Annotated[list[T], BeforeValidator(_listed)]
