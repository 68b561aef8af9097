"""Define a schema, which says what to extract from one kind of page, and its fields.

A `Field` is one column, with its type and constraints, as a source file declares it. A preset is a
ready set of fields. Every reader is given a `Schema`, which `declarations.py` builds.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal, Self

import msgspec
from pydantic import BaseModel, field_validator, model_validator

from extraction_pipeline.common.lexicon import LEXICON, Lexicon
from extraction_pipeline.common.values import FIELD_TYPES, ChoiceType, FieldType, InvalidValue
from extraction_pipeline.sources.options import CsvOptions, JsonPath, OneOrMore, Options, Pattern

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
# Type names from programming languages and SQL, which are accepted too.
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

_CONSTRAINTS = ("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern")

Preset = Literal["product", "job", "article", "document"]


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
    """A CSS selector for the value. It may end in `::text` or `::attr(name)`. From what it matches,
    the pipeline learns further ways to find the value, in case the site changes.
    """
    xpath: str | None = None
    """An XPath expression for the value. The pipeline learns from it as it does from `css`."""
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


PRESET_FIELDS: dict[str, dict[str, Field]] = {
    "product": {
        "name": Field(required=True, description="the product's name"),
        "price": Field(type="price", description="what a buyer pays today"),
        "list_price": Field(type="price", description="the higher price before a discount"),
        "sku": Field(description="the shop's own code for the product"),
        "gtin": Field(description="the barcode number: GTIN, EAN, UPC or ISBN"),
        "brand": Field(description="the brand or maker"),
        "in_stock": Field(type="boolean", description="whether it can be bought now"),
        "image": Field(type="url", description="the main picture"),
        "url": Field(type="url", description="the product's own page"),
    },
    "job": {
        "title": Field(required=True, description="the job's title"),
        "company": Field(description="the employer"),
        "location": Field(description="where the work is"),
        "remote": Field(type="boolean", description="whether the job is remote"),
        "employment_type": Field(description="such as full time or contract"),
        "salary_min": Field(type="price", description="the lowest pay offered"),
        "salary_max": Field(type="price", description="the highest pay offered"),
        "salary_period": Field(description="hour, day, week, month or year"),
        "posted": Field(type="date", description="when the job was posted"),
        "closes": Field(type="date", description="the last day to apply"),
        "url": Field(type="url", description="the job's own page"),
    },
    "article": {
        "title": Field(required=True, description="the headline"),
        "authors": Field(many=True, description="the names of the authors"),
        "published": Field(type="datetime", description="when it was first published"),
        "modified": Field(type="datetime", description="when it was last changed"),
        "publisher": Field(description="the publication"),
        "section": Field(description="the section it appeared in"),
        "description": Field(description="the standfirst"),
        "image": Field(type="url", description="the main picture"),
        "url": Field(type="url", description="the article's own page"),
    },
    "document": {
        "title": Field(description="the document's title"),
        "text": Field(required=True, description="the main content, as Markdown"),
    },
}


class Example(Options):
    url: str
    """The address of the page that shows the record."""
    values: dict[str, Any]
    """The record's values by field, typed as that page shows them."""


@dataclass(frozen=True)
class Schema:
    """Describe the records of one kind of page: their fields, their key and where they are."""

    fields: Mapping[str, Field]  # those in the key are marked required
    many: bool = False
    css: str | None = None  # the element of one record
    key: tuple[str, ...] = ()  # empty: the page's URL
    examples: tuple[Example, ...] = ()
    preset: str | None = None
    variants: bool = False  # a preset gives one record per variant
    model: type[BaseModel] | None = None  # the user's class, for its validators
    context: Mapping[str, Any] = field(default_factory=dict)
    lexicon: Lexicon = LEXICON  # with the source's own phrases
    path: str | None = None  # to the records, in a page's data
    infer: bool = False  # learn the selectors from the page's main list
    csv: CsvOptions = field(default_factory=CsvOptions)
    listed: frozenset[str] = frozenset()  # the fields filled from columns of the `url_lists`
    compare_by: str | None = None  # the field that has the user's own code for a product

    @cached_property
    def columns(self) -> dict[str, Field]:
        """Return the fields, with each price followed by its currency column."""
        columns = {}
        for name, spec in self.fields.items():
            columns[name] = spec
            if spec.datatype.is_money:
                columns[currency_column(name)] = Field()
        return columns

    @cached_property
    def fingerprint(self) -> str:
        """Return a hash that changes when the same page could give other records."""
        declared = (
            {name: spec.model_dump(exclude_defaults=True) for name, spec in self.fields.items()},
            (self.many, self.css, self.key, self.preset, self.variants),
            self.model and self.model.__qualname__,
            dict(self.context),
            # These count only if they are set, so that a source without them keeps its stored hash.
            # `lexicon.own` is the source's own phrases, and `csv.stated` its CSV options.
            *filter(None, [self.lexicon.own, self.path, self.infer, self.csv.stated]),
        )
        return hashlib.sha256(msgspec.json.encode(declared, order="sorted")).hexdigest()[:16]

    def only(self, names: Iterable[str]) -> Self:
        """Return a schema for the same pages with only these fields, and no Pydantic class."""
        kept = set(names)
        fields = {name: spec for name, spec in self.fields.items() if name in kept}
        shown = (
            Example(url=example.url, values={n: v for n, v in example.values.items() if n in kept})
            for example in self.examples
        )
        return replace(
            self,
            fields=fields,
            key=tuple(name for name in self.key if name in kept),
            examples=tuple(example for example in shown if example.values),
            model=None,
        )


def currency_column(name: str) -> str:
    """Return the name of the column that holds a price field's currency."""
    return f"{name}_currency"


def has_constraints(field: Field) -> bool:
    """Return True if the field declares any bound, length limit or pattern."""
    return any(getattr(field, name) is not None for name in _CONSTRAINTS)


def check_constraints(field: Field, value: Any) -> None:
    """Raise InvalidValue if the value, or any item of a list, breaks a constraint."""
    if isinstance(value, list):
        for item in value:
            check_constraints(field, item)
    elif value is not None:
        _check_text(field, str(value))
        _check_number(field, str(value))


def _check_text(field: Field, text: str) -> None:
    if field.min_length is not None and len(text) < field.min_length:
        raise InvalidValue(f"must have at least {field.min_length} characters")
    if field.max_length is not None and len(text) > field.max_length:
        raise InvalidValue(f"must have at most {field.max_length} characters")
    if field.pattern and not re.search(field.pattern, text):
        raise InvalidValue(f"must match the pattern {field.pattern}")


def _check_number(field: Field, number: str) -> None:
    if field.gt is not None and Decimal(number) <= field.gt:
        raise InvalidValue(f"must be greater than {field.gt}")
    if field.ge is not None and Decimal(number) < field.ge:
        raise InvalidValue(f"must be at least {field.ge}")
    if field.lt is not None and Decimal(number) >= field.lt:
        raise InvalidValue(f"must be less than {field.lt}")
    if field.le is not None and Decimal(number) > field.le:
        raise InvalidValue(f"must be at most {field.le}")
    if field.multiple_of and Fraction(number) % Fraction(field.multiple_of):
        raise InvalidValue(f"must be a multiple of {field.multiple_of}")
