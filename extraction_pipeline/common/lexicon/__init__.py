r"""Provide the phrases that sites use for concepts such as "sold out", in many languages.

Each TOML file in this folder lists concepts, with their phrases by language.

A phrase is a regular expression that matches whole words; end it in `\w*` to match a stem.

Several files may add to one concept. A source's own phrases are plain text, and also match inside
words.
"""

import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from importlib.resources import files

# Phrases in these languages also match inside words. `any` is the pseudo-language for symbols and
# for parts of class names.
_UNSPACED = frozenset({"any", "ja", "ko", "th", "zh"})
_NOTHING = "(?!)"  # a pattern that never matches
_OUTSIDE_A_NUMBER = r"(?!(?<=\d)\d)"  # "20 products" does not say "0 products"

Phrases = tuple[tuple[str, tuple[str, ...]], ...]  # (concept, phrases) pairs, which can be hashed


@cache
def concepts() -> dict[str, dict[str, list[str]]]:
    """Load each concept's phrases, by language, from the TOML files."""
    found: dict[str, dict[str, list[str]]] = {}
    for file in sorted(files(__package__).iterdir(), key=lambda file: file.name):
        if file.name.endswith(".toml"):
            for concept, languages in tomllib.loads(file.read_text(encoding="utf-8")).items():
                for language, phrases in languages.items():
                    found.setdefault(concept, {}).setdefault(language, []).extend(phrases)
    return found


class Lexicon:
    """Look up a concept's pattern, as in `lexicon["sold_out"].search(text)`.

    `lexicon["sold_out", "pre_order"]` is one pattern for the phrases of several concepts. Pages mix
    languages, so all languages always apply.
    """

    def __init__(self, own: Phrases = ()) -> None:
        self.own = dict(own)  # extra phrases from the source file, as plain text and not patterns
        self._patterns: dict[str | tuple[str, ...], re.Pattern[str]] = {}

    @classmethod
    def with_phrases(cls, own: Mapping[str, Sequence[str]]) -> "Lexicon":
        """Return the lexicon extended with a source's own phrases."""
        phrases = tuple((concept, tuple(own[concept])) for concept in sorted(own))
        return _extended(phrases) if phrases else LEXICON

    def __getitem__(self, key: str | tuple[str, ...]) -> re.Pattern[str]:
        if key not in self._patterns:
            self._patterns[key] = self._compile([key] if isinstance(key, str) else key)
        return self._patterns[key]

    def _compile(self, names: Sequence[str]) -> re.Pattern[str]:
        spaced: list[str] = []
        unspaced: list[str] = []
        for name in names:
            unspaced += [re.escape(" ".join(own.lower().split())) for own in self.own.get(name, ())]
            for language, phrases in concepts()[name].items():
                (unspaced if language in _UNSPACED else spaced).extend(phrases)
        patterns = [_either(unspaced)] if unspaced else []
        if spaced:
            # No letter may touch the phrase. Unlike with `\b`, a digit may, as in "page2".
            patterns.append(rf"(?<![^\W\d]){_OUTSIDE_A_NUMBER}(?:{_either(spaced)})(?![^\W\d])")
        return re.compile("|".join(patterns) or _NOTHING)


def _either(phrases: list[str]) -> str:
    """Join phrases into a pattern that matches any of them."""
    # The first alternative that matches is taken, so longer ones go first.
    ordered = sorted(dict.fromkeys(phrases), key=len, reverse=True)
    # Testing for the start of a word once, and not in each phrase, triples the speed of a search.
    words = "|".join(phrase[2:] for phrase in ordered if phrase.startswith(r"\b"))
    others = [phrase for phrase in ordered if not phrase.startswith(r"\b")]
    return "|".join([rf"\b(?:{words})", *others] if words else others)


@lru_cache(maxsize=256)
def _extended(phrases: Phrases) -> Lexicon:
    return Lexicon(phrases)


LEXICON = Lexicon()
