"""Read people's names from the rest of a byline, for `article_authors.py`.

"Ann Lee and Bo van Ray, Food Editor | 3 May 2025" gives ["Ann Lee", "Bo van Ray"].
"""

import re

from extraction_pipeline.common.values import FIELD_TYPES, Locale

MAX_NAME_WORDS = 5

# Where the names end: at punctuation such as "|", at a number, or at a label such as "Photo:".
_END = re.compile(r"[|·•/\\–—»›()\[\]@;©\"“”„、。，]| - |(?<!\S)(?:\d|[^\s:：]*[:：])")
_WORD = re.compile(r"[^\s,]+|,|\n")
# Initials and short titles, such as "J.", "J.-P." or "Prof.".
_ABBREVIATION = re.compile(r"(?:[^\W\d]{1,4}\.-?)+")


def person_names_in(text: str, locale: Locale, *, any_case: bool = False) -> list[str]:
    """Return the names that a text starts with. A newline marks where markup splits the text.

    Pass `any_case` if markup says that a name starts here, so that a handle such as "admin" counts.
    """
    text = text.lstrip(" \n:：/／=＝@-–—")
    if date := next(FIELD_TYPES["date"].find(text.replace("\n", " "), locale), None):
        text = text[: date.start]
    tokens = [*_WORD.findall(_END.split(text, maxsplit=1)[0]), "\n"]
    second = tokens[min(1, len(tokens) - 1)]
    # A lower-case first word counts as a user name only if no other word of a name follows.
    is_handle = any_case and (
        second in ",\n" or bool(locale.lexicon["not_a_name"].fullmatch(second))
    )
    names: list[str] = []
    words: list[str] = []
    joiner = ""
    for word in tokens:
        is_joiner = word == "," or bool(locale.lexicon["and"].fullmatch(word))
        is_start = not names and not words
        if word != "\n" and not is_joiner and _is_name_word(word, locale, is_handle and is_start):
            if names and not joiner:
                break
            words.append(word)
            continue
        if words:
            name = _name(words, locale)
            # After a comma, one word or a role is a remark: "Ann Lee, CNN", "Ann Lee, Editor".
            is_remark = bool(names) and joiner == "," and " " not in name
            if not name or is_remark or (names and _is_role(f"{name} {word}", locale)):
                break
            names.append(name)
            words, joiner = [], ""
        if is_joiner:
            joiner = word
        elif word != "\n":
            break
    return names


def _is_name_word(word: str, locale: Locale, any_case: bool) -> bool:
    if locale.lexicon["name_particle"].fullmatch(word):
        return True
    if not word[0].isalpha() or locale.lexicon["not_a_name"].fullmatch(word.lower().rstrip(".")):
        return False
    return any_case or not word.islower()


def _name(words: list[str], locale: Locale) -> str:
    """Join words into a name, up to a sentence's full stop. Return "" if there are too many."""
    for number, word in enumerate(words, 1):
        if word.endswith(".") and not (_ABBREVIATION.fullmatch(word) and words[number:]):
            words = [*words[: number - 1], word if len(word) == 2 else word[:-1]]
            break
    while words and locale.lexicon["name_particle"].fullmatch(words[-1]):
        words = words[:-1]
    return " ".join(words) if len(words) <= MAX_NAME_WORDS else ""


def _is_role(text: str, locale: Locale) -> bool:
    return bool(locale.lexicon["occupation"].search(text.lower()))
