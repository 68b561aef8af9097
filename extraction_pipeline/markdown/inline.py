"""The text of one line, put together from many nodes."""

import re

from selectolax.lexbor import LexborNode

from extraction_pipeline.values import clean_text

# Marks in a line under construction. Unicode sets these aside for such private use.
EDGE = "\ufdd0"  # between elements that a style sheet probably sets apart
SOFT_EDGE = "\ufdd1"  # around emphasis, which may start inside a word
STRIKE_START = "\ufdd2"
STRIKE_END = "\ufdd3"

_EDGES = EDGE + SOFT_EDGE
_SIGNS = "$€£¥₹₩₽₺₴"
_SYNTAX = re.compile(r"\\(?=[^\w\s]|$)|<(?=[A-Za-z/!?]|$)|\](?=[(\[:]|$)|~(?=~)|`|[\ufdd0-\ufdd3]")
_LINE_SYNTAX = re.compile(r"#{1,6}(?: |$)|>|[-=*_]{3,}$|\|")
_STRIKES_MEET = re.compile(f"{STRIKE_END}([\\s{_EDGES}]*){STRIKE_START}")
_DIGITS_MEET = re.compile(f"(?<=[0-9]){SOFT_EDGE}+(?=[0-9{_SIGNS}])")
_TIGHT_EDGE = re.compile(f"{EDGE}(?:(?<=[{_SIGNS}(\\[]{EDGE}){EDGE}*|{EDGE}*+(?=[.,;:!?)%\\]]))")
_CENTS = re.compile(rf"\s*([.,]|€)?\s*([0-9]{{2}})\s*([{_SIGNS}]|[^\W\d]{{1,3}}\.?)?\s*")
_WHOLE_UNITS = re.compile(r"(?<![0-9.,])([0-9]+(?:[., \xa0][0-9]{3})*)\s*([.,])?\s*$")
_CENTS_CLASS = re.compile(r"cent(?!e?r)|fraction|decimal|penn|minor|sup(?:er|\b)", re.IGNORECASE)
_WITHOUT_MARKS = str.maketrans("", "", _EDGES + STRIKE_START + STRIKE_END)


def escape(text: str) -> str:
    """Page text that cannot turn into a link, an image or HTML."""
    return _SYNTAX.sub(_escaped, text)


def _escaped(match: re.Match[str]) -> str:
    return f"\\{match[0]}" if match[0].isascii() else ""


def escape_line_start(text: str) -> str:
    return f"\\{text}" if _LINE_SYNTAX.match(text) else text


def finish(pieces: list[str]) -> str:
    text = "".join(pieces)
    if STRIKE_END in text:
        text = _STRIKES_MEET.sub(r"\1", text)
        text = text.replace(STRIKE_START, f"{EDGE}~~").replace(STRIKE_END, f"~~{EDGE}")
    if SOFT_EDGE in text:
        text = _DIGITS_MEET.sub(" ", text).replace(SOFT_EDGE, "")
    if EDGE in text:
        text = _TIGHT_EDGE.sub("", text).replace(EDGE, " ")
    return clean_text(text)


def join_cents(pieces: list[str], text: str, node: LexborNode) -> str | None:
    """If the text is the cents of the price before it, open that price and return its end."""
    cents = _CENTS.fullmatch(text)
    if not cents:
        return None
    tail = "".join(pieces[-12:])[-60:].replace(EDGE, " ").translate(_WITHOUT_MARKS)
    whole = _WHOLE_UNITS.search(tail)
    if not whole:
        return None
    mark = cents[1] or whole[2]
    touching = tail[whole.start(2) - 1 : whole.end(2)].strip() and not _spaced(pieces, text)
    if not (cents[1] or (whole[2] and touching) or _styled_as_cents(node, tail[: whole.start()])):
        return None
    while not (kept := pieces[-1].rstrip(f" \t\r\n\xa0.,{_EDGES}{STRIKE_END}")).strip(STRIKE_START):
        pieces.pop()
    struck = STRIKE_END if STRIKE_END in pieces[-1] else ""
    if mark not in (".", ","):
        mark = "," if "." in whole[1] else "."
    pieces[-1] = f"{kept}{mark}{cents[2]}{struck}"
    return cents[3] or ("€" if cents[1] == "€" else "")


def _spaced(pieces: list[str], text: str) -> bool:
    """Whether a space stands between the last mark and the text, as in "March 3, 24"."""
    return text[0].isspace() or "".join(pieces[-12:]).translate(_WITHOUT_MARKS)[-1:].isspace()


def _styled_as_cents(node: LexborNode, before: str) -> bool:
    element = node.parent
    for _ in range(2):
        if element is None:
            break
        if element.tag == "sup":
            return not before.rstrip().endswith(("×", "x"))  # 6 × 10²³
        if _CENTS_CLASS.search(element.attrs.get("class") or ""):
            return True
        if element.tag == "small" and before.rstrip().endswith(tuple(_SIGNS)):
            return True
        element = element.parent
    return False


def is_cents_class(classes: str) -> bool:
    return bool(_CENTS_CLASS.search(classes))
