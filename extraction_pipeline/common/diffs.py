"""Find what differs inside a list, an object or a long text.

If the list `tags` goes from ["new", "steel"] to ["new", "steel", "sale"], its one changed part is
{"path": "tags[2]", "old": None, "new": "sale"}. The change log, alerts and the report all take the
parts of a change from `changed_parts`.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, Protocol, TypedDict

import msgspec

# A text of up to this many characters is short enough to show whole, so it is not divided.
PASSAGE_LENGTH = 300
# The unchanged words that stay on each side of an edit in a very long sentence.
CONTEXT_WORDS = 8
# Aligning two sequences takes one bit of memory per pair of items. Beyond this, they count as one
# change.
MOST_PAIRS = 2_000_000_000

_LINE = re.compile(r"[^\n]+\n*")
_SENTENCE = re.compile(r".+?(?:[.!?]\s+|[。！？]\s*|\n+|\Z)", re.DOTALL)
# Chinese and Japanese put no space between words, so each of their characters counts as one.
_WORD = re.compile(r"(?:[\u3000-\u9fff]|[^\s\u3000-\u9fff]+)\s*")
# A fenced code block, or a Markdown heading, whose words are group 2.
_HEADING_OR_CODE = re.compile(r"^(`{3,})\n.*?^\1$|^#{1,6} +([^\n]+)", re.DOTALL | re.MULTILINE)


class Part(TypedDict):
    """Describe one difference. `old` is None for what was added, and `new` for what was removed."""

    path: str  # such as "fixes[CVE-2026-1].severity", "tags[2]" or "text[Late fees]"
    old: Any
    new: Any


class DeclaredShape(Protocol):
    """Describe a value's declared structure. Source fields and stored columns implement this."""

    @property
    def key(self) -> Sequence[str]:
        """Return the fields that identify an item of a list."""
        ...

    @property
    def fields(self) -> "Mapping[str, DeclaredShape] | None":
        """Return the declarations of an object's fields, or None if it is not an object."""
        ...


class _Hunk(NamedTuple):
    """Hold the positions of some old items, and of the new ones that took their place."""

    old: range
    new: range


def changed_parts(
    name: str, old: Any, new: Any, shape: DeclaredShape | None = None
) -> list[Part] | None:
    """Return the differences inside a field's value, in order, or None if it has no parts."""
    if _is_long_text(old, new) or isinstance(old, list | dict) or isinstance(new, list | dict):
        return list(_parts(name, old, new, shape))
    return None


def keyed_items(items: Any, shape: DeclaredShape | None) -> dict[str, Any] | None:
    """Return a list's items by its declared `key`, or None if that does not tell them apart."""
    if not (shape and shape.key and isinstance(items, list)):
        return None
    if not all(isinstance(item, dict) for item in items):
        return None
    by_key = {", ".join(str(item.get(name)) for name in shape.key): item for item in items}
    return by_key if len(by_key) == len(items) else None


def inner_shape(shape: DeclaredShape | None, name: str) -> DeclaredShape | None:
    """Return the declaration of one of an object's fields."""
    return (shape.fields or {}).get(name) if shape else None


def excerpts(old: str, new: str, context: int = 4) -> tuple[str, str]:
    """Shorten two texts to the words that differ, each with a few words around it."""
    old_words, new_words = _WORD.findall(old), _WORD.findall(new)
    hunks = _with_context(_hunks(_stripped(old_words), _stripped(new_words)), context)
    return (
        _excerpt(old_words, [hunk.old for hunk in hunks]),
        _excerpt(new_words, [hunk.new for hunk in hunks]),
    )


def _parts(path: str, old: Any, new: Any, shape: DeclaredShape | None) -> Iterator[Part]:
    if old == new or (old in (None, []) and new in (None, [])):
        return
    if isinstance(old, list | None) and isinstance(new, list | None):
        yield from _list_parts(path, old or [], new or [], shape)
    elif isinstance(old, dict | None) and isinstance(new, dict | None):
        old, new = old or {}, new or {}
        for name in old | new:
            inner = inner_shape(shape, name)
            yield from _parts(f"{path}.{name}", old.get(name), new.get(name), inner)
    elif _is_long_text(old, new):
        yield from _text_parts(path, old, new)
    else:
        yield Part(path=path, old=old, new=new)


def _list_parts(
    path: str, old: list[Any], new: list[Any], shape: DeclaredShape | None
) -> Iterator[Part]:
    for label, old_item, new_item in _paired_items(old, new, shape):
        if old_item is None or new_item is None:
            yield Part(path=f"{path}[{label}]", old=old_item, new=new_item)
        else:
            yield from _parts(f"{path}[{label}]", old_item, new_item, shape)


def _paired_items(
    old: list[Any], new: list[Any], shape: DeclaredShape | None
) -> Iterator[tuple[object, Any, Any]]:
    """Pair the items by their key, or else by their place among the unchanged ones."""
    old_by_key, new_by_key = keyed_items(old, shape), keyed_items(new, shape)
    if old_by_key is not None and new_by_key is not None:
        for key in new_by_key | old_by_key:
            yield key, old_by_key.get(key), new_by_key.get(key)
        return
    for hunk in _hunks([_encoded(item) for item in old], [_encoded(item) for item in new]):
        # Pair each new item with the first waiting old item that it is an edit of. The old items
        # that are passed over were removed, and a new item without a partner was added.
        waiting = list(hunk.old)
        for position in hunk.new:
            # An edited item is near its old place, and looking further would take quadratic time.
            earlier = next((n for n in waiting[:20] if _is_edit(old[n], new[position], hunk)), None)
            while earlier is not None and (skipped := waiting.pop(0)) != earlier:
                yield skipped, old[skipped], None
            yield position, None if earlier is None else old[earlier], new[position]
        for position in waiting:
            yield position, old[position], None


def _is_edit(old: Any, new: Any, hunk: _Hunk) -> bool:
    """Return True if the new item is the old one with changes, and not another in its place."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        # Plain values count as edited only if as many came as went.
        return len(hunk.old) == len(hunk.new)
    names = [name for name in old | new if (old.get(name), new.get(name)) != (None, None)]
    kept = [name for name in names if old.get(name) == new.get(name)]
    # It is the same item if its first field, usually its name, or most fields are unchanged.
    return bool(kept) and (kept[0] == names[0] or 2 * len(kept) > len(names))


def _text_parts(path: str, old: str, new: str) -> Iterator[Part]:
    """Label each changed passage with the heading above it, if the text has headings."""
    old_headings, new_headings = _headings(old), _headings(new)
    whole = _Hunk(range(len(old)), range(len(new)))
    for hunk in _passages(old, new, whole, (_LINE, _SENTENCE, _WORD)):
        before = old[hunk.old.start : hunk.old.stop].strip()
        after = new[hunk.new.start : hunk.new.stop].strip()
        headings, start = (
            (new_headings, hunk.new.start) if after else (old_headings, hunk.old.start)
        )
        above = bisect_right(headings, start, key=lambda heading: heading[0])
        label = f"[{headings[above - 1][1]}]" if above else ""
        yield Part(path=path + label, old=before or None, new=after or None)


def _passages(
    old: str, new: str, within: _Hunk, units: Sequence[re.Pattern[str]]
) -> Iterator[_Hunk]:
    """Yield the changed stretches by paragraph, and the long ones by sentence or by word.

    `units` has the patterns to divide the text by, the coarsest first. `within` and the results are
    ranges of characters.
    """
    old_units = units[0].findall(old, within.old.start, within.old.stop)
    new_units = units[0].findall(new, within.new.start, within.new.stop)
    old_at = _offsets(old_units, within.old.stop)
    new_at = _offsets(new_units, within.new.stop)
    hunks = _hunks(_stripped(old_units), _stripped(new_units))
    for hunk in _with_context(hunks, CONTEXT_WORDS) if units[0] is _WORD else _one_by_one(hunks):
        stretch = _Hunk(
            range(old_at(hunk.old.start), old_at(hunk.old.stop)),
            range(new_at(hunk.new.start), new_at(hunk.new.stop)),
        )
        is_long = max(len(stretch.old), len(stretch.new)) > PASSAGE_LENGTH
        if units[1:] and stretch.old and stretch.new and is_long:
            yield from _passages(old, new, stretch, units[1:])
        else:
            yield stretch


def _offsets(units: list[str], end: int) -> Callable[[int], int]:
    """Return a function from a unit's number to where it starts. The last unit ends at `end`."""
    starts = list(accumulate(map(len, units), initial=end - sum(map(len, units))))
    return lambda number: starts[min(number, len(units))]


def _hunks(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[_Hunk]:
    """Return the stretches that lie outside the longest common subsequence."""
    from rapidfuzz.distance import Indel  # most commands never compare a long value

    if len(old) * len(new) > MOST_PAIRS:
        return [_Hunk(range(len(old)), range(len(new)))]
    hunks, old_start, new_start = [], 0, 0
    for same in Indel.editops(old, new).as_matching_blocks():
        if same.a > old_start or same.b > new_start:
            hunks.append(_Hunk(range(old_start, same.a), range(new_start, same.b)))
        old_start, new_start = same.a + same.size, same.b + same.size
    return hunks


def _one_by_one(hunks: list[_Hunk]) -> Iterator[_Hunk]:
    """Split each hunk that has as many new items as old ones into one hunk per item."""
    for hunk in hunks:
        if len(hunk.old) == len(hunk.new):
            for old, new in zip(hunk.old, hunk.new, strict=True):
                yield _Hunk(range(old, old + 1), range(new, new + 1))
        else:
            yield hunk


def _with_context(hunks: list[_Hunk], context: int) -> list[_Hunk]:
    """Widen each hunk by some items, and join those that then touch. One may overrun the end."""
    widened: list[_Hunk] = []
    for hunk in hunks:
        old_start, new_start = max(hunk.old.start - context, 0), max(hunk.new.start - context, 0)
        if widened and old_start <= widened[-1].old.stop:
            last = widened.pop()
            old_start, new_start = last.old.start, last.new.start
        old = range(old_start, hunk.old.stop + context)
        new = range(new_start, hunk.new.stop + context)
        widened.append(_Hunk(old, new))
    return widened


def _excerpt(words: list[str], kept: list[range]) -> str:
    if not kept:
        return "".join(words).strip()
    text = " … ".join("".join(words[each.start : each.stop]).strip() for each in kept)
    return "…" * (kept[0].start > 0) + text + "…" * (kept[-1].stop < len(words))


def _headings(text: str) -> list[tuple[int, str]]:
    """Return the offset and text of each Markdown heading, ignoring `#` lines in code blocks."""
    return [(found.start(), found[2]) for found in _HEADING_OR_CODE.finditer(text) if found[2]]


def _is_long_text(old: Any, new: Any) -> bool:
    if not (isinstance(old, str) and isinstance(new, str)):
        return False
    return max(len(old), len(new)) > PASSAGE_LENGTH or "\n" in old or "\n" in new


def _stripped(units: list[str]) -> list[str]:
    return [unit.strip() for unit in units]


def _encoded(item: Any) -> bytes:
    if isinstance(item, dict):
        item = {name: value for name, value in item.items() if value is not None}
    return msgspec.json.encode(item, order="sorted")
