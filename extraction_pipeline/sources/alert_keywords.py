"""Parse and match the words and patterns that an alert rule looks for in a text.

In the rule `title contains nurse or "care assistant" but not agency`, this module reads all that
follows `contains`.
"""

import re
from dataclasses import dataclass
from functools import cached_property

import regex

from extraction_pipeline.common.values import clean_text, fold

TIMEOUT_SECONDS = 1.0  # for one text, because a bad pattern can backtrack without end
# One of: /a pattern/, "a quoted phrase", or bare words up to the next separator. The second line
# matches that separator: "but not" or "except", after which terms are excluded, or a comma, "or" or
# the end.
TERM = re.compile(
    r"""(?:/(?P<pattern>.+?)/i?|["“](?P<quoted>.+?)["”]|'(?P<single>.+?)'|(?P<bare>[^,/"“].*?))"""
    r"(?:(?P<excluding>,? (?:but not|except) )| ?, ?(?:or )?| or |$)",
    re.IGNORECASE,
)
# Matches a letter of a script that separates its words. In other scripts, any substring matches.
_LETTER = r"[[\w]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}]]"


@dataclass(frozen=True)
class Keywords:
    """Hold the patterns that a text must match one of, and those that it must not match."""

    wanted: tuple[str, ...]  # regular expressions
    excluded: tuple[str, ...]

    def found_in(self, text: str) -> bool:
        """Return True if the text has a wanted term and no excluded one.

        Raise TimeoutError if a pattern takes too long.
        """
        wanted, excluded = self._compiled
        # Search the text both as it is and folded, that is, in lower case and with plain quotes and
        # dashes. Typed words are folded too, while a /pattern/ is used as it was typed.
        forms = {clean_text(text), fold(text)}

        def has(patterns: list[regex.Pattern[str]]) -> bool:
            return any(
                each.search(form, timeout=TIMEOUT_SECONDS) for each in patterns for form in forms
            )

        return has(wanted) and not has(excluded)

    @cached_property
    def _compiled(self) -> list[list[regex.Pattern[str]]]:
        return [
            [regex.compile(each, regex.I) for each in own] for own in (self.wanted, self.excluded)
        ]


def parse_keywords(typed: str, *, are_patterns: bool) -> Keywords:
    """Parse terms such as `a, "b c" or /d+/ but not e`, or raise ValueError."""
    if are_patterns and not typed.startswith("/"):
        raise ValueError(f"put the pattern between slashes, as in `matches /{typed}/`")
    wanted: list[str] = []
    excluded: list[str] = []
    terms, position = wanted, 0
    while position < len(typed):
        if not (term := TERM.match(typed, position)):
            raise ValueError(f"`{typed[position:]}` lacks its closing quote or slash; add it")
        if term["bare"] and re.search(r"(?i)(^| )(and|not|or|except)( |$)", term["bare"]):
            raise ValueError(
                f"`{term['bare']}` is unclear. Write `a or b but not c`, and put a phrase in quotes"
            )
        words = term["quoted"] or term["single"] or term["bare"]
        terms.append(_whole_words(words) if words else _checked_pattern(term["pattern"]))
        if term["excluding"]:
            terms = excluded
        position = term.end()
    return Keywords(tuple(wanted), tuple(excluded))


def _whole_words(words: str) -> str:
    """Build a pattern that matches the words whole, with `*` as a wildcard."""
    plain = fold(words)
    body = r"\w*".join(map(regex.escape, plain.strip("*").split("*")))
    # Demand a word boundary only at an end that is such a letter, so not beside a `*`. (?V1) turns
    # on the syntax for the difference of two sets, which _LETTER uses.
    before = f"(?<!{_LETTER})" if regex.match(f"(?V1){_LETTER}", plain[:1]) else ""
    after = f"(?!{_LETTER})" if regex.match(f"(?V1){_LETTER}", plain[-1:]) else ""
    return f"(?V1){before}{body}{after}"


def _checked_pattern(pattern: str) -> str:
    """Return the pattern, or raise ValueError if it is invalid or too costly to compile."""
    # The regex library expands counted repeats when it compiles, so nested ones multiply.
    repeats = 1
    for count in re.findall(r"\{(\d+)", pattern):
        repeats *= max(int(count), 1)
    if repeats > 100_000:
        raise ValueError(f"`/{pattern}/` has too many repeats. Use `+` for a large count")
    try:
        regex.compile(pattern)
    except (regex.error, OverflowError) as error:
        raise ValueError(f"`/{pattern}/` is not a regular expression: {error}") from None
    return pattern
