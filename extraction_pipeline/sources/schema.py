"""Define a field, which is one column of a source's table."""

from decimal import Decimal
from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from extraction_pipeline.common.values import FIELD_TYPES, ChoiceType, FieldType
from extraction_pipeline.sources.options_options import JsonPath, OneOrMore, Options, Pattern

TypeName = Literal[
    "text",
    "integer",
    "number",
    "decimal",
    "price",
    "boolean",
    "date",
    "datetime",
    "url",
    "choice",
    "object",
]
# What other languages call them.
TYPE_ALIASES = {
    **dict.fromkeys(("string", "str", "varchar"), "text"),
    **dict.fromkeys(("int", "bigint"), "integer"),
    **dict.fromkeys(("float", "double"), "number"),
    **dict.fromkeys(("link", "uri"), "url"),
    "bool": "boolean",
    "money": "price",
    "timestamp": "datetime",
    "enum": "choice",
}
NUMERIC_BOUNDS = ("gt", "ge", "lt", "le", "multiple_of")


class Field(Options):
    type: TypeName = "text"
    """The type of the values. A `price` also gets the column `<field>_currency`."""
    description: str = ""
    """What the field means. The language model reads this."""
    required: bool = False
    """Drop a record that lacks this field."""
    many: bool = False
    """Store a list of values."""
    css: str | None = None
    """A CSS selector from which learning starts. It may end in `::text` or `::attr(name)`."""
    xpath: str | None = None
    """An XPath expression from which learning starts."""
    path: JsonPath | None = None
    """Where the value is in a record of JSON, a feed or a table: a key, a heading, or JMESPath."""
    pinned: bool = False
    """Use the selector or path exactly as written, and never repair it."""
    derived: bool = False
    """Have the language model write the value, such as a summary, instead of copying it."""
    judgement: bool = False
    """Another name for `derived`."""
    choices: list[str] | None = None
    """The values of a `choice`."""
    fields: "dict[str, Field] | None" = None
    """The fields of an `object`. Only a language model can read an object."""
    key: OneOrMore[str] = []
    """For a list of objects, the fields that identify an item. Items that only change their order
    are then no change.
    """
    gt: Decimal | None = None
    """A value must be greater than this."""
    ge: Decimal | None = None
    """A value must be at least this."""
    lt: Decimal | None = None
    """A value must be less than this."""
    le: Decimal | None = None
    """A value must be at most this."""
    multiple_of: Decimal | None = None
    """A value must be a multiple of this."""
    min_length: int | None = None
    """A value must have at least this many characters."""
    max_length: int | None = None
    """A value must have at most this many characters."""
    pattern: Pattern | None = None
    """A value must contain a match for this regular expression."""

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        """Expand `price: price`, which gives only the type, and `name:`, which gives nothing."""
        if value is None:
            return {}
        return {"type": value} if isinstance(value, str) else value

    @model_validator(mode="before")
    @classmethod
    def _spell_derived(cls, value: Any) -> Any:
        """Rename `derived` to `judgement`, which stored fingerprints and layouts use."""
        if isinstance(value, dict) and "derived" in value:
            return {"judgement" if key == "derived" else key: each for key, each in value.items()}
        return value

    @field_validator("type", mode="before")
    @classmethod
    def _resolve_alias(cls, value: Any) -> Any:
        return TYPE_ALIASES.get(value.lower(), value.lower()) if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.css and self.xpath:
            raise ValueError("has both `css` and `xpath`; keep one")
        if self.path and self.selector:
            raise ValueError("has both a `path` and a selector; keep one")
        if self.pinned and not (self.selector or self.path):
            raise ValueError("is `pinned` but has no selector; add `css`, `xpath` or `path`")
        if (self.type == "choice") != bool(self.choices):
            raise ValueError("`type: choice` and `choices: [...]` go together; give both")
        if (self.type == "object") != bool(self.fields):
            raise ValueError("`type: object` and `fields: {...}` go together; give both")
        if self.type == "object" and self.selector:
            raise ValueError("an object takes no selector; make its parts fields of their own")
        if self.key and not (self.many and self.fields):
            raise ValueError("`key` is for a list of objects; add `type: object` and `many: true`")
        for name in set(self.key).difference(self.fields or ()):
            raise ValueError(f"`key` names `{name}`, which is not one of its `fields`")
        return self

    @property
    def datatype(self) -> FieldType:
        """Return the object that parses and converts values of this field's type."""
        return ChoiceType(self.choices) if self.choices else FIELD_TYPES[self.type]

    @property
    def selector(self) -> str | None:
        """Return the field's CSS or XPath selector, if it has one."""
        return self.css or self.xpath


def currency_column(name: str) -> str:
    """Return the name of the column that holds a price field's currency."""
    return f"{name}_currency"
