"""Name fields after paths, and find the paths that a field's name could mean.

The path `offers[].unitPrice` has the steps ("offers", "unitPrice"), and gives the field name
`offers_unit_price`. The heading "Price (EUR)" gives the name `price` and the currency EUR. What
else a field may be called, in each language, is in `common/lexicon/keys.toml`.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, count

from extraction_pipeline.common.lexicon import LEXICON, concepts
from extraction_pipeline.common.values import Locale, read_currency
from extraction_pipeline.common.values.column_types import HeadingHints
from extraction_pipeline.page.formats import key_words

# Keys that only wrap a value, as in `title.rendered`, and are left out of names.
WRAPPERS = frozenset(
    "rendered node edges nodes attributes properties fields labels _source".split()
)

MAX_NAME_LENGTH = 40

_MONEY_WORDS = re.compile(r"\b(?:price|cost|salary|fee|rent)$")
# Matches one key of a path, quoted or bare, but not a function's name such as `text(`.
_STEP = re.compile(r'"(?:[^"\\]|\\.)*"|[A-Za-z_]\w*(?![\w(])')
# Matches a unit in brackets at the end of a heading, as in "Weight (kg)".
_UNIT = re.compile(r"[(\[]([^()\[\]]*)[)\]]\s*$")


@lru_cache(maxsize=8192)
def steps_of(path: str) -> tuple[str, ...]:
    """Return the keys that lead to a value. For a function, return its first argument's.

    WRAPPERS are left out, unless the path has no other key.
    """
    # Cut at the first comma that is outside quotes.
    argument = re.sub(r'^((?:"(?:[^"\\]|\\.)*"|[^",])*),.*', r"\1", path)
    steps = [step.strip('"') for step in _STEP.findall(argument)]
    return tuple([step for step in steps if step not in WRAPPERS] or steps[-1:])


def last_step(path: str) -> str:
    """Return the last key of a path, or "" if it has none."""
    return "".join(steps_of(path)[-1:])


def unit_of(path: str) -> str:
    """Return the unit in a heading, such as the "EUR" of `Price (EUR)`."""
    found = _UNIT.search(last_step(path))
    return found[1] if found else ""


@lru_cache(maxsize=8192)
def name_of(path: str) -> str:
    """Return a path as plain words, without a unit."""
    return key_words(*(_UNIT.sub("", step) for step in steps_of(path)))


@lru_cache(maxsize=8192)
def field_name(path: str) -> str:
    """Name a field after its path. A currency is left out, since it gets a column of its own."""
    steps = [step.replace("#", " number ") for step in steps_of(path)]
    words = name_of(path) if read_currency(unit_of(path), Locale()) else key_words(*steps)
    name = words.replace(" ", "_")[:MAX_NAME_LENGTH].rstrip("_")
    return f"column_{name}" if name[:1].isdigit() else name


def field_names(paths: Sequence[str]) -> dict[str, str]:
    """Return each path by the name of its field.

    A path with no words, such as "[2]", gives a name such as `value2`.
    """
    names = (field_name(path) or "value" + "".join(re.findall(r"\d+", path)) for path in paths)
    return dict(zip(number_repeats(names), paths, strict=True))


def number_repeats(names: Iterable[str]) -> list[str]:
    """Number the names that repeat: `text`, `text_2`."""
    taken: dict[str, None] = {}
    for base in names:
        further = (f"{base}_{number}" for number in count(2))
        taken[next(name for name in chain([base], further) if name not in taken)] = None
    return list(taken)


def currency_of(path: str, locale: Locale) -> str | None:
    """Return the sign in a heading such as `Price (EUR)` or `Price in €`."""
    signs = [unit_of(path)]
    words = last_step(path).split()
    # The last word counts only in capitals or as a symbol, since the word "try" is no currency.
    if len(words) > 1 and (words[-1].isupper() or not words[-1].isalpha()):
        signs.append(words[-1])
    return next((sign for sign in signs if sign and read_currency(sign, locale)), None)


def is_identifier(path: str) -> bool:
    """Return True if a path's name suggests an identifier, such as `Part ID`."""
    return bool(LEXICON["key_identifier"].search(name_of(path)))


def hints_of(path: str, *, is_quoted: bool) -> HeadingHints:
    """Return what a column's name suggests about its type.

    `is_quoted` says that its values are strings in a format that has numbers, such as JSON.
    """
    name = name_of(path)
    last = key_words(last_step(path))
    # "Price net" and "Net price" are prices, and "Date sale price ends" is not.
    is_labelled = any(map(LEXICON["price_label"].search, last.split()[:1] + last.split()[-1:]))
    is_named_price = is_called("price", path) or is_former_price(path) or _MONEY_WORDS.search(name)
    is_money = is_named_price or is_labelled or currency_of(path, Locale())
    return HeadingHints(
        code=bool(LEXICON["key_code"].search(name)) or (is_quoted and is_identifier(path)),
        money=bool(is_money) and not is_identifier(path),
        stock=is_called("in_stock", path),
        address=is_called("url", path),
    )


def is_called(concept: str, path: str) -> bool:
    """Return True if a path is one of the lexicon's names for a concept, such as "price"."""
    return f"key_{concept}" in concepts() and bool(
        LEXICON[f"key_{concept}"].fullmatch(name_of(path))
    )


def is_former_price(path: str) -> bool:
    """Return True if a path's name means a list price or a price before a sale."""
    return bool(LEXICON["key_list_price"].search(name_of(path)))


def paths_named(name: str, paths: Sequence[str]) -> list[list[str]]:
    """Return the paths that a field could mean, in groups from the surest to the loosest.

    The three groups are: the very same key, the same words in any spelling (`unitPrice` for
    `unit_price`), and the lexicon's other names for the field ("Preis" for `price`).
    """
    words = key_words(name)
    return [
        [path for path in paths if steps_of(path) == (name,)],
        [path for path in paths if words in _spellings(path)],
        [path for path in paths if is_called(name, path)],
    ]


def _spellings(path: str) -> tuple[str, ...]:
    return key_words(*steps_of(path)), name_of(path), key_words(field_name(path))


def paths_ending_in(name: str, paths: Sequence[str]) -> list[str]:
    """Return the paths whose last key has this name, such as `pricing.price` for `price`."""
    words = key_words(name).replace(" ", "")
    return [p for p in paths if key_words(last_step(p)).replace(" ", "") == words]
