"""What a path is called, and which paths a field's name could mean."""

import re
from collections.abc import Sequence
from functools import lru_cache

from extraction_pipeline.lexicon import LEXICON, concepts
from extraction_pipeline.page.formats import words_of

# Steps that wrap a value and say nothing of it.
WRAPPERS = frozenset(
    "rendered node edges nodes attributes properties fields labels _source".split()
)

_STEP = re.compile(r'"(?:[^"\\]|\\.)*"|[A-Za-z_]\w*(?![\w(])')
_UNIT = re.compile(r"[(\[]([^()\[\]]*)[)\]]\s*$")


@lru_cache(maxsize=8192)
def steps_of(path: str) -> tuple[str, ...]:
    """The keys that lead to the value; of a function, those of its first argument."""
    argument = re.sub(r'^((?:"(?:[^"\\]|\\.)*"|[^",])*),.*', r"\1", path)
    steps = [step.strip('"') for step in _STEP.findall(argument)]
    return tuple([step for step in steps if step not in WRAPPERS] or steps[-1:])


def unit_of(path: str) -> str:
    """The "EUR" of the heading `Price (EUR)`."""
    found = _UNIT.search("".join(steps_of(path)[-1:]))
    return found[1] if found else ""


def name_of(path: str) -> str:
    """In words, and without a unit."""
    return words_of(*(_UNIT.sub("", step) for step in steps_of(path)))


def is_called(concept: str, path: str) -> bool:
    return f"key_{concept}" in concepts() and bool(
        LEXICON[f"key_{concept}"].fullmatch(name_of(path))
    )


def is_former_price(path: str) -> bool:
    return bool(LEXICON["key_list_price"].search(name_of(path)))


def paths_named(name: str, paths: Sequence[str]) -> list[list[str]]:
    """The paths that a field could mean, in groups from the surest to the loosest."""
    words = words_of(name)
    return [
        [path for path in paths if steps_of(path) == (name,)],
        [path for path in paths if words in (words_of(*steps_of(path)), name_of(path))],
        [path for path in paths if is_called(name, path)],
    ]


def paths_ending_in(name: str, paths: Sequence[str]) -> list[str]:
    """Nested ones, such as `pricing.price`."""
    words = words_of(name).replace(" ", "")
    return [p for p in paths if words_of(*steps_of(p)[-1:]).replace(" ", "") == words]
