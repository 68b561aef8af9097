"""Reads an item's condition: new, used, refurbished, open box or damaged."""

from extraction_pipeline.common.lexicon import LEXICON
from extraction_pipeline.common.values.text import fold

NEW = "new"


def read_condition(text: str) -> str:
    """Normalize a condition given in words or by schema.org. Return "" if it is unknown."""
    words = fold(text).rpartition("schema.org/")[2].removeprefix("schema:")
    words = words.removesuffix("condition").replace("_", " ")
    if LEXICON["damaged"].search(words):
        return "damaged"
    if named := condition_in_name(words):
        return named
    if LEXICON["wear_grade"].search(words):
        return "used"
    return NEW if LEXICON["new_condition"].search(words) else ""


def condition_in_name(name: str) -> str:
    """Return "refurbished", "open box" or "used" if a name says so, or else ""."""
    kinds = ("refurbished", "open_box", "used")
    return next((kind.replace("_", " ") for kind in kinds if LEXICON[kind].search(fold(name))), "")
