"""Check a page's bytes for faults that an HTML parser would choke on or hide.

`check_nesting` runs before parsing, which takes time quadratic in the depth of the elements. The
other functions help `page/health.py` to notice a page that breaks off, as in `<span class="price">
$12`. A parser would close the open tags, and the price would pass for the whole of "$129".
"""

import re
from collections import defaultdict
from dataclasses import dataclass

from extraction_pipeline.errors import PipelineError

MAX_DEPTH = 10_000
MAX_ELEMENTS = 1_000_000  # each takes 1 kB once it is parsed
MAX_OUTLINED_ELEMENTS = 450_000  # a lower limit for outlining, which takes 3 kB more for each

# A comment, a whole script, style or textarea, or a tag. For a tag, group 2 is the closing slash, 3
# the name and 4 the attributes.
_TAG = re.compile(
    rb"<!--.*?(?:-->|\Z)|<(script|style|textarea)\b.*?(?:</\1|\Z)|<(/?)([a-z][^\s/<>]*)([^<>]*)",
    re.DOTALL | re.IGNORECASE,
)
_VOID = frozenset(b"area base br col embed hr img input link meta param source track wbr".split())
# These end an open element of their own name, unless a list or table has begun inside that one.
_SELF_ENDING = frozenset(b"a button dd dt form li optgroup option p tbody td th tr".split())
_LEAF = re.compile(rb"<([a-z]++)(?:\s[^<>]*+)?>[^<]*+</\1>")  # an element with no other in it
_LEAF_ROUNDS = 5
_LISTS_AND_TABLES = (b"dl", b"ol", b"table", b"ul")


def check_nesting(html: bytes, url: str) -> None:
    """Raise PipelineError if markup has too many elements or nests them too deeply."""
    check_elements(html, url, MAX_ELEMENTS)
    if _has_many_elements(html) and _is_too_deep(html):
        raise PipelineError(
            f"{url or 'The page'} nests its elements more than {MAX_DEPTH:,} deep, so it was "
            "not read. Check that it is the page you meant, and that its tags are closed."
        )


def check_elements(html: bytes, url: str, limit: int) -> None:
    """Raise PipelineError if markup has more than `limit` elements."""
    # The shortest tag, such as "<p>", has 3 bytes.
    if len(html) > 3 * limit and html.count(b"<") - html.count(b"</") > limit:
        raise PipelineError(
            f"{url or 'The page'} has more than {limit:,} elements, so it was not read. Look for "
            "the same data in pages, or as a CSV file."
        )


def _has_many_elements(html: bytes) -> bool:
    """Return False if too few elements have children for the nesting to exceed MAX_DEPTH."""
    # Each round removes the innermost elements. What nests 10,000 deep would survive them all.
    for _ in range(_LEAF_ROUNDS):
        tags = html.count(b"<")
        if tags <= MAX_DEPTH or tags - html.count(b"</") <= MAX_DEPTH:
            return False
        html = _LEAF.sub(b"", html)
    return True


def _is_too_deep(html: bytes) -> bool:
    """Estimate the depth by the few rules of HTML that matter, and compare it with the limit."""
    stack: list[bytes] = []
    # For each name, where its open elements are in the stack, after a -1 that stands for none.
    depths: defaultdict[bytes, list[int]] = defaultdict(lambda: [-1])
    for tag in _TAG.finditer(html):
        if not tag[3] or (name := tag[3].lower()) in _VOID:
            continue
        depth = depths[name][-1]
        is_end_tag = bool(tag[2])
        if depth >= 0 and (
            is_end_tag
            or (name in _SELF_ENDING and all(depths[c][-1] < depth for c in _LISTS_AND_TABLES))
        ):
            while len(stack) > depth:
                depths[stack.pop()].pop()
        # A tag such as <path/> closes itself only inside an <svg>.
        if not is_end_tag and not (tag[4].endswith(b"/") and depths[b"svg"][-1] >= 0):
            depths[name].append(len(stack))
            stack.append(name)
            if len(stack) > MAX_DEPTH:
                return True
    return False


TAIL_BYTES = 8_000  # enough for a stack trace
_VALUE_BYTES = 120  # content that is shorter than this, and starts with text, counts as a value

# Elements whose closing tags are required, unlike those of <li> or <body>, so minifiers keep them.
_CONTAINER = re.compile(rb"<(/?)(?:div|ul|ol|table|main|section|article|span|a)[\s>]", re.I)
_LIST = re.compile(rb"<(/?)(?:ul|ol|table|main)[\s>]", re.I)
_UNSEEN = re.compile(rb"<!--.*?-->|<(script|style|svg)\b.*?</\1\s*>", re.DOTALL)
# The whole tags that `ends_inside_a_value` follows: a closing slash, a name and the attributes.
_CONTAINER_TAG = re.compile(
    rb"<(/?)(div|ul|ol|table|main|section|article|footer|form|li|tr|td|dd|p|h[1-6]|span|a|b|strong"
    rb"|bdi)(?![\w-])([^<>]*)>"
)
_CLASS = re.compile(rb"""\bclass=["']?([^\s"']*)""")
# Text that a block follows at once, as in "12<br>Fatal error". A healthy <span> has none.
_TEXT_THEN_BLOCK = re.compile(rb"[^<]*\w[^<]*<(?:br|hr|h\d|p|div|pre|center|html|!doctype)\b")


@dataclass(slots=True)
class OpenTag:
    """Record a start tag whose end tag has not been seen."""

    name: bytes
    kind: tuple[bytes, bytes]  # the tag's name and its first class
    end: int  # the offset just after the start tag


def count_unclosed_tags(markup: bytes, *, lists_only: bool = False) -> int:
    """Return how many more container tags the markup opens than it closes."""
    slashes = (_LIST if lists_only else _CONTAINER).findall(markup)
    return slashes.count(b"") - slashes.count(b"/")


def tail_of(body: bytes) -> bytes:
    """Return the last markup, in lower case, without scripts and styles."""
    tail = _UNSEEN.sub(b"", body[-TAIL_BYTES:].lower())
    return re.split(rb"</(?:script|style)\s*>", tail)[-1]  # it may have begun inside one


def ends_inside_a_value(tail: bytes) -> bool:
    """Return True if the markup is cut off in a record's value, even if an error text follows.

    That is so if an element is left open whose kind (tag and first class) held a short text in an
    earlier record, and it lies in an open element whose kind was closed before. It is also so if an
    open <span> has text that a block follows at once. `tail` is what `tail_of` returns.

    In `<li><b>$15</b></li><li><b>$12`, the first record shows that a <b> holds a value and that an
    <li> gets closed. So the second record is cut off in its value.
    """
    stack: list[OpenTag] = []
    closed: set[tuple[bytes, bytes]] = set()
    values: set[tuple[bytes, bytes]] = set()
    for tag in _CONTAINER_TAG.finditer(tail):
        is_closing, name, attributes = tag.groups()
        if not is_closing:
            named = _CLASS.search(attributes)
            stack.append(OpenTag(name, (name, named[1] if named else b""), tag.end()))
            continue
        while stack and (opened := stack.pop()):
            if opened.name == name:
                closed.add(opened.kind)
                if _is_value(tail[opened.end : tag.start()]):
                    values.add(opened.kind)
                break
    for depth, opened in enumerate(stack[1:], 1):
        is_in_a_record = any(outer.kind in closed for outer in stack[:depth])
        has_text = bool(tail[opened.end : opened.end + _VALUE_BYTES].partition(b"<")[0].strip())
        if is_in_a_record and opened.kind in values and has_text:
            return True
        if opened.name == b"span" and _TEXT_THEN_BLOCK.match(tail, opened.end):
            return True
    return False


def _is_value(markup: bytes) -> bool:
    return len(markup) < _VALUE_BYTES and bool(markup.partition(b"<")[0].strip())
