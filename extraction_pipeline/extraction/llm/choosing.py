"""Where the ranker abstains, the model chooses among its best candidates."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, create_model

from extraction_pipeline.extraction.llm.replies import ReplyShape
from extraction_pipeline.extraction.ranking import Candidate
from extraction_pipeline.page import Amount, Page

MOST_CANDIDATES = 4
NONE = "none"

_BEFORE, _AFTER = 4, 3  # texts shown around a candidate
_TEXT_CHARACTERS = 40


def shortlist(ranked: Sequence[Candidate[Amount]]) -> dict[str, Candidate[Amount]]:
    """The best place of each of the best values, in page order, so that rank suggests nothing."""
    best: dict[str, Candidate[Amount]] = {}
    for candidate in ranked:
        if candidate.score >= 0 and len(best) < MOST_CANDIDATES:
            best.setdefault(candidate.value, candidate)
    return dict(sorted(best.items(), key=lambda pair: pair[1].origin.position))


def excerpt(page: Page, amount: Amount) -> str:
    """An amount between its label and its other neighbours."""
    texts, at = page.outline.texts, amount.position
    before = [each.text[-_TEXT_CHARACTERS:] for each in texts[max(at - _BEFORE, 0) : at]]
    after = [each.text[:_TEXT_CHARACTERS] for each in texts[at + 1 : at + 1 + _AFTER]]
    return " | ".join([*before, f"**{amount.snippet}**", *after])


def choice_shape(values: Sequence[str]) -> type[BaseModel]:
    """It admits no value that is not on the page."""
    options: Any = Literal[(*values, NONE)]
    return create_model("Choice", __base__=ReplyShape, price=(options, ...))
