"""Check the words that the model quotes for a value that it writes or decides."""

import re
from typing import Any

from extraction_pipeline.common.records_records import Evidence
from extraction_pipeline.common.values import read_stock
from extraction_pipeline.extraction.llm.grounding import GroundedValue, Grounding
from extraction_pipeline.extraction.llm.grounding_expectations import WantedField
from extraction_pipeline.extraction.llm.mentions import SNIPPET_CHARACTERS, TEXT, Scope
from extraction_pipeline.sources import Field

NOTE = "derived from the record's text"

_ELLIPSIS = re.compile(r"\.{3}|…")


def cite(
    grounding: Grounding, name: str, field: Field, value: Any, quote: str, scope: Scope
) -> GroundedValue | None:
    """Return the value with its quotation as evidence, or None if the page speaks against it."""
    cited = _cited(grounding, name, quote, scope)
    if not cited and field.choices and not field.many:
        cited = _cited(grounding, name, value, scope)
    if quote and not cited and field.datatype.is_categorical:
        grounding.reject(name, value, f"its evidence is not on the page: {quote[:100]!r}")
        return None
    if name == "in_stock" and read_stock(cited, grounding.page.locale) is (not value):
        grounding.reject(name, value, f"its evidence says the opposite: {cited!r}")
        return None
    is_uncited_stock = name == "in_stock" and isinstance(value, bool) and not cited
    if is_uncited_stock and (fault := grounding.locate(WantedField(name, field), value, scope)[1]):
        grounding.reject(name, value, f"is on the page only {fault}")
        return None
    return GroundedValue(value, Evidence("model", cited, NOTE))


def _cited(grounding: Grounding, name: str, quote: str, scope: Scope) -> str:
    """Return a quotation as the page has it, or the longest part of one that leaves words out."""
    longest = max(_ELLIPSIS.split(quote), key=len).strip(" .\"'“”")
    place = grounding.locate(WantedField(name, TEXT), longest, scope)[0] if longest else None
    return place.found.shown[:SNIPPET_CHARACTERS] if place else ""
