"""Values that the model writes or decides: citing the page for them, and keeping them steady."""

import hashlib
import re
from typing import Any

from extraction_pipeline.extraction.llm.expectations import Wanted
from extraction_pipeline.extraction.llm.grounding import Grounded, Grounding
from extraction_pipeline.extraction.llm.mentions import SNIPPET_CHARACTERS, TEXT, Scope
from extraction_pipeline.page import Page, Region
from extraction_pipeline.records import Evidence, Record
from extraction_pipeline.sources import Field
from extraction_pipeline.values import fold, read_stock

NOTE = "derived from text"
_RELEASED_NOTE = (
    "a judgement of text"  # whose digest is of Markdown, and compares with none of ours
)

_WORD = re.compile(r"\w+")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_ELLIPSIS = re.compile(r"\.{3}|…")


def cite(
    grounding: Grounding, name: str, field: Field, value: Any, quote: str, scope: Scope
) -> Grounded | None:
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
    if is_uncited_stock and (fault := grounding.locate(Wanted(name, field), value, scope)[1]):
        grounding.reject(name, value, f"is on the page only {fault}")
        return None
    return Grounded(value, Evidence("model", cited, _note(grounding, field, scope)))


def unchanged(
    grounding: Grounding, name: str, field: Field, before: Record, scope: Scope
) -> Grounded | None:
    """The earlier value, if the text that it was derived from is as it was."""
    old, evidence = before.values.get(name), before.evidence.get(name)
    if old is None or not evidence or evidence.note != _note(grounding, field, scope):
        return None
    holds = _still_allowed(field, old) and _figures_stand(grounding, field, old, scope)
    return Grounded(old, evidence) if holds else None


def steadied(
    grounding: Grounding, name: str, field: Field, new: Grounded, before: Record, scope: Scope
) -> Grounded:
    """The earlier value, unless the page gives cause for another."""
    old, evidence = before.values.get(name), before.evidence.get(name, Evidence("model"))
    if old is None or old == new.value or not _still_allowed(field, old):
        return new
    quote = _cited(grounding, name, evidence.snippet, scope)
    same_text = evidence.note == new.evidence.note
    if field.datatype.is_text:
        is_upgraded = evidence.note.startswith(_RELEASED_NOTE) and not evidence.snippet
        stands = same_text or bool(quote) or is_upgraded
        holds = _words(old) == _words(new.value) or (
            stands and _figures_stand(grounding, field, old, scope)
        )
    else:
        # "Add to cart" may outlive the stock, so here the model must cite the same words again.
        same_quote = bool(quote) and fold(quote) == fold(new.evidence.snippet)
        holds = same_text or (same_quote and not field.datatype.is_flag)
    return Grounded(old, Evidence("model", quote, new.evidence.note)) if holds else new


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


def _cited(grounding: Grounding, name: str, quote: str, scope: Scope) -> str:
    """A quotation as the page has it, or the longest part of one that leaves words out."""
    longest = max(_ELLIPSIS.split(quote), key=len).strip(" .\"'“”")
    place = grounding.locate(Wanted(name, TEXT), longest, scope)[0] if longest else None
    return place.found.shown[:SNIPPET_CHARACTERS] if place else ""


def _figures_stand(grounding: Grounding, field: Field, value: Any, scope: Scope) -> bool:
    """Prose may be worded anew each time, but a figure in it must still be on the page."""
    figures = _NUMBER.findall(str(value)) if field.datatype.is_text else []
    return all(_cited(grounding, "", figure, scope) for figure in figures)


def _note(grounding: Grounding, field: Field, scope: Scope) -> str:
    """With a digest of the question and the text. A new price is no cause for a new summary."""
    if scope is None:
        text = grounding.page.part(_own_text)
    else:
        index = grounding.mentions.index
        parts = (
            p for each, stretch in scope for p in ([stretch] if stretch else map(index.span, each))
        )
        text = "".join(index.letters[part.start : part.stop] for part in parts)
    if field.datatype.is_verbatim:
        text = _NUMBER.sub("", text)
    digest = hashlib.sha256(f"{field.description} {field.choices} {fold(text)}".encode())
    return f"{NOTE} {digest.hexdigest()[:8]}"


def _own_text(page: Page) -> str:
    """Menus and shelves of other items change by themselves."""
    own = (Region.MAIN, Region.SIDEBAR, Region.COMMENTS)
    return " ".join(t.text for t in page.outline.texts if page.regions.of(t.element.node) in own)


def _still_allowed(field: Field, old: Any) -> bool:
    """False when the field was redefined since, so that the old value no longer fits it."""
    items = old if isinstance(old, list) else [old]
    fits = all(item in field.choices for item in items) if field.choices else True
    return fits and isinstance(old, list) == field.many


def _words(value: Any) -> list[str]:
    words = _WORD.findall(fold(str(value)))
    return sorted(words) if isinstance(value, list) else words
