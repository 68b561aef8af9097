"""Whether an item is new, and if not, what it is."""

from extraction_pipeline.lexicon import LEXICON
from extraction_pipeline.values.text import fold

NEW = "new"


def read_condition(text: str) -> str:
    """Of a stated condition, in words or schema.org's. Empty if it is not understood."""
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
    """Empty for a name that does not say the item is anything but new."""
    kinds = ("refurbished", "open_box", "used")
    return next((kind.replace("_", " ") for kind in kinds if LEXICON[kind].search(fold(name))), "")
