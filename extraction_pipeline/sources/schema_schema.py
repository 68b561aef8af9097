"""Define the schema: what to extract from one kind of page, however the user declared it."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import msgspec
from pydantic import BaseModel

from extraction_pipeline.common.lexicon import LEXICON, Lexicon
from extraction_pipeline.sources.options_csv_options import CsvOptions
from extraction_pipeline.sources.options_options import Options
from extraction_pipeline.sources.schema import Field, currency_column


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
    infer: bool = False  # the page's main list teaches the selectors
    csv: CsvOptions = field(default_factory=CsvOptions)
    listed: frozenset[str] = frozenset()  # the fields that the list of addresses fills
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
