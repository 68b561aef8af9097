"""A field, together with what is remembered of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from extraction_pipeline.extraction.selectors.stored import FieldProfile
from extraction_pipeline.extraction.selectors.vocabulary import name_match
from extraction_pipeline.page.text import comparable
from extraction_pipeline.sources import Field


@dataclass(frozen=True)
class TargetField:
    name: str
    field: Field
    profile: FieldProfile | None = None

    @cached_property
    def is_numeric(self) -> bool:
        return self.field.datatype.is_numeric

    @cached_property
    def is_text(self) -> bool:
        return self.field.datatype.is_text

    def key(self, value: Any) -> object:
        """Equal for two readings of the same value."""
        if self.is_text:
            return comparable(value)
        return tuple(value) if isinstance(value, list) else value

    def named_by(self, words: frozenset[str]) -> float:
        """From 0 to 1: how well some words name this field, or its element as it last was."""
        remembered = self.profile.words if self.profile else []
        shared = len(words.intersection(remembered)) / len(remembered) if remembered else 0.0
        return max(name_match(self.name, words), shared)
