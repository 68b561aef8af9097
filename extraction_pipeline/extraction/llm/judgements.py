"""Values that the model decides: citing the page for them, and keeping them steady."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

from extraction_pipeline.extraction.llm.grounding import Grounding, Proof
from extraction_pipeline.extraction.llm.markup import Span
from extraction_pipeline.extraction.llm.passage import SNIPPET_CHARACTERS, Passage, Spot
from extraction_pipeline.records import Evidence, Record
from extraction_pipeline.sources import Field
from extraction_pipeline.values import fold, read_stock

_TEXT = Field()
_WORD = re.compile(r"\w+")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_ELLIPSIS = re.compile(r"\.{3}|…")


def judge(
    grounding: Grounding, name: str, field: Field, value: Any, quote: str, scope: Sequence[Span]
) -> Proof | None:
    page = grounding.page
    spot = _cited(page, quote, scope)
    if field.type == "choice" and not field.many:
        spot = spot or next(page.within(field, value, scope), None)
    if quote and not spot and field.datatype.is_categorical:
        grounding.reject(name, value, f"its evidence is not on the page: {quote[:100]!r}")
        return None
    cited = spot.value[:SNIPPET_CHARACTERS] if spot else ""
    if name == "in_stock" and read_stock(cited, page.locale) is (not value):
        grounding.reject(name, value, f"its evidence says the opposite: {cited!r}")
        return None
    return Proof(
        value, Evidence("model", cited, f"a judgement of text {_basis(page, field, scope)}")
    )


def steadied(
    page: Passage, name: str, field: Field, new: Proof, before: Record, scope: Sequence[Span]
) -> Proof:
    """The earlier judgement, unless the page gives cause for another."""
    old, evidence = before.values.get(name), before.evidence.get(name, Evidence("model"))
    if old is None or old == new.value or not _still_allowed(field, old):
        return new
    quote_stands = _cited(page, evidence.snippet, scope) is not None
    if _words(old) == _words(new.value) and field.datatype.is_text:
        holds = True
    elif field.datatype.is_text:
        # Prose may be worded anew each time, but a figure in it must still be on the page.
        figures = all(_cited(page, figure, scope) for figure in _NUMBER.findall(str(old)))
        holds = (evidence.note == new.evidence.note or quote_stands) and figures
    else:
        # "Add to cart" may outlive the stock, so here the model must cite the same words again.
        same_quote = quote_stands and fold(evidence.snippet) == fold(new.evidence.snippet)
        holds = evidence.note == new.evidence.note or (same_quote and not field.datatype.is_flag)
    if not holds:
        return new
    return Proof(old, Evidence("model", evidence.snippet * quote_stands, new.evidence.note))


def without_prose(field: Field, value: Any) -> Any:
    """An object, or a list of them, less the parts that the model words itself."""
    if isinstance(value, list):
        return [without_prose(field, item) for item in value]
    if not (isinstance(value, dict) and field.fields):
        return value
    return {
        name: without_prose(inner, value.get(name))
        for name, inner in field.fields.items()
        if not (inner.judgement and inner.datatype.is_text)
    }


def _cited(page: Passage, quote: str, scope: Sequence[Span]) -> Spot | None:
    """Where a quotation stands, or the longest part of one that leaves words out."""
    longest = max(_ELLIPSIS.split(quote), key=len).strip(" .\"'“”")
    return next(page.within(_TEXT, longest, scope), None)


def _basis(page: Passage, field: Field, scope: Sequence[Span]) -> str:
    """A digest of the text that was judged. A new price is no cause for a new summary."""
    text = " ".join(page.text[start:end] for start, end in scope)
    if field.datatype.is_verbatim:
        text = _NUMBER.sub("", text)
    return hashlib.sha256(fold(text).encode()).hexdigest()[:8]


def _still_allowed(field: Field, old: Any) -> bool:
    """False when the field was redefined since, so that the old value no longer fits it."""
    items = old if isinstance(old, list) else [old]
    fits = all(item in field.choices for item in items) if field.choices else True
    return fits and isinstance(old, list) == field.many


def _words(value: Any) -> list[str]:
    words = _WORD.findall(fold(str(value)))
    return sorted(words) if isinstance(value, list) else words
