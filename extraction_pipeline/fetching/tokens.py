"""Recognize a copy of a page that differs from the last only in its tokens.

A token is a nonce, a session's id, a timestamp or the like. Many sites put new ones into every
reply, so that no two copies are equal and no ETag matches.
"""

import hashlib
import re
import string
from collections.abc import Iterator

from msgspec import Struct

MAX_TOKENS = 500  # limited, since tokens are kept in the crawl's manifest, in memory
_SHORTEST, _LONGEST = 8, 1000  # bytes
_CHARACTERS = (string.ascii_letters + string.digits + "_+/:.%-").encode()
_RUN = re.compile(b"[%b]*" % re.escape(_CHARACTERS))
# Short numbers and words are never tokens: they may be real data, such as 0 or "SoldOut".
# "12:30:05", "2026-02-13" or a Unix time.
_TIME = re.compile(rb"\d\d:\d\d:\d\d|\d{4}-\d\d-\d\d|\d{10}")
# A random string often changes between digits, small letters and capitals.
_FEWEST_CHANGES = 4
_CHANGE = re.compile(rb"\d(?=[a-zA-Z])|[a-zA-Z](?=\d)|[a-z](?=[A-Z])")


class Tokens(Struct, frozen=True, array_like=True, gc=False):
    """Record the positions and values of a page's tokens, and a digest of everything else."""

    gaps: str  # the number of bytes before each token, from the end of the one before
    values: str  # the tokens' own text; this and `gaps` are lists separated by spaces
    rest: str  # a digest of all other bytes
    # A digest, not a time: that of the previous copy of the page, if every token has changed since
    # that copy. Otherwise it is empty. If the two copies then read the same, the tokens are known
    # not to affect the records.
    renewed_since: str = ""


def find_tokens(old: bytes, new: bytes, old_digest: str) -> Tokens | None:
    """Compare two copies of a page. Return None unless they differ in tokens, and only in them."""
    gaps: list[int] = []
    in_old = in_new = 0  # the offsets in each copy just after the last token found
    while len(gaps) <= MAX_TOKENS:
        common = _common_length(memoryview(old)[in_old:], new, in_new)
        if in_old + common == len(old) and in_new + common == len(new):
            return _tokens_in(new, " ".join(map(str, gaps)), old_digest) if gaps else None
        # The difference may lie in the middle of a token, so step back to where that token starts.
        before = new[in_new + max(0, common - _LONGEST) : in_new + common]
        gap = common - len(before) + len(before.rstrip(_CHARACTERS))
        was, now = _run_at(old, in_old + gap), _run_at(new, in_new + gap)
        if was == now or not (_is_token(was) and _is_token(now)):
            return None
        gaps.append(gap)
        in_old, in_new = in_old + gap + len(was), in_new + gap + len(now)
    return None


def match_tokens(last: Tokens, body: bytes, last_digest: str) -> Tokens | None:
    """Return a copy's tokens if it has them where the last copy did, and is otherwise the same."""
    found = _tokens_in(body, last.gaps, last_digest)
    if not found or found.rest != last.rest:
        return None
    pairs = zip(found.values.split(), last.values.split(), strict=True)
    if any(now == was for now, was in pairs):  # not all are new, so leave out `renewed_since`
        return Tokens(found.gaps, found.values, found.rest)
    return found


def with_tokens(body: bytes, tokens: Tokens) -> bytes:
    """Put these tokens into a copy that has others in their places."""
    pieces, position = [], 0
    places = _places(body, tokens.gaps)
    for (start, token), value in zip(places, tokens.values.split(), strict=True):
        pieces += [body[position:start], value.encode()]
        position = start + len(token)
    return b"".join([*pieces, body[position:]])


def _tokens_in(body: bytes, gaps: str, renewed_since: str) -> Tokens | None:
    """Read a page's tokens at known places. Return None if something else stands there."""
    pieces, values, position = [], [], 0
    for start, token in _places(body, gaps):
        pieces.append(memoryview(body)[position:start])
        values.append(token)
        position = start + len(token)
    if not all(map(_is_token, set(values))):
        return None
    rest = hashlib.sha256(b"".join([gaps.encode(), b"|", *pieces, body[position:]]))
    return Tokens(gaps, b" ".join(values).decode(), rest.hexdigest()[:32], renewed_since)


def _places(body: bytes, gaps: str) -> Iterator[tuple[int, bytes]]:
    """Yield where each token starts, and its text. A token's length may differ between copies."""
    position = 0
    for gap in map(int, gaps.split()):
        token = _run_at(body, position + gap)
        yield position + gap, token
        position += gap + len(token)


def _run_at(body: bytes, position: int) -> bytes:
    found = _RUN.match(body, position)
    return found[0] if found else b""


def _is_token(text: bytes) -> bool:
    """Return True for a text of a token's length that holds a time or looks random."""
    if not _SHORTEST <= len(text) < _LONGEST:
        return False
    return bool(_TIME.search(text)) or len(_CHANGE.findall(text)) >= _FEWEST_CHANGES


def _common_length(old: memoryview, new: bytes, start: int) -> int:
    """Count the bytes that agree between the beginning of `old` and `new` from `start`."""
    length = 0
    # Compare in large blocks while they agree, and then in ever smaller ones.
    for step in (32768, 2048, 128, 8, 1):
        while length + step <= len(old) and new.startswith(
            old[length : length + step], start + length
        ):
            length += step
    return length
