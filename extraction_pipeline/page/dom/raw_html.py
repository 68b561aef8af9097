"""Refuses absurd nesting before parsing, which takes time quadratic in the depth."""

import re
from collections import defaultdict

from extraction_pipeline.errors import PipelineError

MAX_DEPTH = 10_000
MAX_ELEMENTS = 1_000_000  # each takes 1 kB once it is parsed
MAX_OUTLINED_ELEMENTS = 450_000  # and 3 kB more if a reader looks at each

_TAG = re.compile(
    rb"<!--.*?(?:-->|\Z)|<(script|style|textarea)\b.*?(?:</\1|\Z)|<(/?)([a-z][^\s/<>]*)([^<>]*)",
    re.DOTALL | re.IGNORECASE,
)
_VOID = frozenset(b"area base br col embed hr img input link meta param source track wbr".split())
# These end an open element of their own name, unless a list or table has begun inside that one.
_SELF_ENDING = frozenset(b"a button dd dt form li optgroup option p tbody td th tr".split())
_LEAF = re.compile(rb"<([a-z]++)(?:\s[^<>]*+)?>[^<]*+</\1>")  # an element with no other in it
_LEAF_ROUNDS = 5
_CONTAINERS = (b"dl", b"ol", b"table", b"ul")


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
    if len(html) > 3 * limit and html.count(b"<") - html.count(b"</") > limit:
        raise PipelineError(
            f"{url or 'The page'} has more than {limit:,} elements, so it was not read. Look for "
            "the same data in pages, or as a CSV file."
        )


def _has_many_elements(html: bytes) -> bool:
    """Rule out deep nesting quickly: hardly any page has that many elements around others."""
    for _ in range(_LEAF_ROUNDS):
        tags = html.count(b"<")
        if tags <= MAX_DEPTH or tags - html.count(b"</") <= MAX_DEPTH:
            return False
        html = _LEAF.sub(b"", html)
    return True


def _is_too_deep(html: bytes) -> bool:
    """Estimate the depth by the few rules of HTML that matter, and compare it with the limit."""
    stack: list[bytes] = []
    depths: defaultdict[bytes, list[int]] = defaultdict(lambda: [-1])
    for tag in _TAG.finditer(html):
        if not tag[3] or (name := tag[3].lower()) in _VOID:
            continue
        depth = depths[name][-1]
        if depth >= 0 and (
            tag[2] or (name in _SELF_ENDING and all(depths[c][-1] < depth for c in _CONTAINERS))
        ):
            while len(stack) > depth:
                depths[stack.pop()].pop()
        if not tag[2] and not (tag[4].endswith(b"/") and depths[b"svg"][-1] >= 0):
            depths[name].append(len(stack))
            stack.append(name)
            if len(stack) > MAX_DEPTH:
                return True
    return False
