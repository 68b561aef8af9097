"""Empty the elements that a reader does not need, before a page is parsed.

Menus, footers, scripts and reviews are most of a page, and so most of the cost of parsing it.
`find_cuts` notes how such elements begin and end on one page. `trim` looks for the same bytes on
another page of that template, and drops what stands between them:

    <nav class="menu"><ul><li>Kettles ... Contact</li></ul></nav><main>
    <nav class="menu"></nav><main>

An element that begins or ends differently is left whole, and so is a new element beside it.
`extraction/partial_reading.py` decides whether the reading of a trimmed page can be trusted.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from selectolax.lexbor import LexborHTMLParser, LexborNode

from extraction_pipeline.page.page import Page

SMALLEST_CUT = 500  # bytes of content; a smaller element costs as much to find as to parse
EDGE_BYTES = 60  # this much of an element's first and last content must match
_SLACK_BYTES = 20_000  # how much further on than expected an edge is still looked for
_CONTEXT_LENGTH = 300  # characters in the largest block that is kept whole around a needed node

# These say what a page is about, or how it looks, wherever they stand.
_ALWAYS_NEEDED = "meta[name], meta[property], link[rel=canonical], script[type*='ld+json' i], style"
# Only elements whose end tag HTML requires are cut.
_CONTAINERS = "aside div dl footer form header nav ol section select svg table ul".split()
_CUTTABLE = ", ".join([*_CONTAINERS, "script"])
# Matches a comment or a style sheet, a whole script, or the beginning of a container's tag.
_MARKUP = re.compile(
    rb"<(?:!--.*?-->|style\b.*?</style|(?P<script>script)\b.*?</script"
    rb"|(?P<slash>/?)(?P<container>%b)(?![\w-]))" % "|".join(_CONTAINERS).encode(),
    re.DOTALL,
)
_START_TAG = re.compile(rb"""<(?:[^<>"']++|"[^"]*+"|'[^']*+')*+>""")
# Matches the end tags after an element's content, and the name of the next start tag.
_UP_TO_NEXT_NAME = re.compile(rb"(?:[^<]++|<[/!])*+(?:<\w+)?")
_OFFSET = "data-byte-offset"


@dataclass(frozen=True, slots=True)
class Cut:
    """Describe an element to empty, by the bytes around the two edges of its content."""

    start_tag: bytes
    first_content: bytes
    last_content: bytes
    after: bytes  # from the end tag on
    # Where the content was on the page that the cut was found on.
    start: int = field(compare=False)
    end: int = field(compare=False)

    def locate(self, body: bytes, earliest: int, latest: int) -> tuple[int, int] | None:
        """Return where the content starts and ends, if the element begins between two offsets."""
        opening = body.find(self.start_tag + self.first_content, earliest, latest)
        if opening < 0:
            return None
        start = opening + len(self.start_tag)
        # The content may have grown to twice its length, plus some slack.
        furthest = start + 2 * (self.end - self.start) + _SLACK_BYTES
        closing = body.find(self.last_content + self.after, start, furthest)
        return (start, closing + len(self.last_content)) if closing >= 0 else None


def find_cuts(page: Page, needed: Iterable[LexborNode]) -> list[Cut]:
    """Return a cut for each of the largest elements that hold none of the `needed` nodes."""
    kept = _kept_elements([*needed, *page.tree.css(_ALWAYS_NEEDED)])
    cuts: list[Cut] = []
    for node, start, end in _spans(page):
        is_inside_a_cut = bool(cuts) and start < cuts[-1].end
        if is_inside_a_cut or end - start < SMALLEST_CUT or node.mem_id in kept:
            continue
        cut = _cut_between(page.body, start, end)
        # Its edges may also be those of an earlier element, which would then be cut in its place.
        if cut and cut.locate(page.body, 0, len(page.body)) == (cut.start, cut.end):
            cuts.append(cut)
    return cuts


def trim(page: Page, cuts: Sequence[Cut]) -> Page:
    """Return a copy of a page with the cuts that fit it, or the page itself if none does."""
    pieces: list[bytes] = []
    position = 0
    expected_position = 0  # the same place, on the page that the cuts were found on
    for cut in cuts:
        # Allow the stretch since the last cut to be twice as long as it was, plus some slack.
        latest = position + 2 * (cut.start - expected_position) + _SLACK_BYTES
        if span := cut.locate(page.body, position, latest):
            pieces.append(page.body[position : span[0]])
            position, expected_position = span[1], cut.end
    return replace(page, body=b"".join([*pieces, page.body[position:]])) if pieces else page


def _kept_elements(needed: list[LexborNode]) -> set[int]:
    """Return the `mem_id` of the elements inside, close to and around the needed nodes."""
    lengths: dict[int, int] = {}
    blocks = [_block_around(node, lengths) for node in needed]
    kept: set[int] = set()
    around: set[int] = set()
    for block in {each.mem_id: each for each in blocks}.values():
        kept.update(inner.mem_id for inner in block.css(_CUTTABLE))
        outer = block.parent
        while outer is not None and outer.mem_id not in around:
            around.add(outer.mem_id)
            outer = outer.parent
    return kept | around


def _block_around(node: LexborNode, lengths: dict[int, int]) -> LexborNode:
    """Widen a node to the short block that it is part of, such as a price with its label.

    `lengths` remembers the length of each element's text, as many nodes share their ancestors.
    """
    while (parent := node.parent) is not None and parent.tag not in ("head", "body"):
        if parent.mem_id not in lengths:
            lengths[parent.mem_id] = len(parent.text(strip=True))
        if lengths[parent.mem_id] > _CONTEXT_LENGTH:
            break
        node = parent
    return node


def _cut_between(body: bytes, start: int, end: int) -> Cut | None:
    """Describe the element whose start tag and end tag are at these offsets."""
    tag, after = _START_TAG.match(body, start), _UP_TO_NEXT_NAME.match(body, end)
    if not tag or not after or end - tag.end() < SMALLEST_CUT:
        return None
    first_content = body[tag.end() : tag.end() + EDGE_BYTES]
    if tag[0].startswith(b"<script"):  # scripts do not nest, so the first end tag is the right one
        return Cut(tag[0], first_content, b"", b"</script", tag.end(), end)
    return Cut(tag[0], first_content, body[end - EDGE_BYTES : end], after[0], tag.end(), end)


def _spans(page: Page) -> Iterator[tuple[LexborNode, int, int]]:
    """Yield each element that could be cut, with the offsets of its start tag and its end tag.

    The parser does not tell offsets. So we write them into a copy of the markup and parse that too.
    """
    nodes = page.tree.css(_CUTTABLE)
    copies = LexborHTMLParser(_MARKUP.sub(_with_offset, page.body)).css(_CUTTABLE)
    if len(nodes) != len(copies):  # as with an encoding that is not based on ASCII
        return
    for node, copy in zip(nodes, copies, strict=True):
        if not (start := copy.attrs.get(_OFFSET)):
            continue
        if copy.tag == "script":
            yield node, int(start), page.body.find(b"</script", int(start))
        elif copy.last_child and (copy.last_child.comment_content or "").startswith(_OFFSET):
            yield node, int(start), int(str(copy.last_child.comment_content).partition("=")[2])


def _with_offset(markup: re.Match[bytes]) -> bytes:
    """Give a start tag its offset as an attribute, and an end tag its offset in a comment."""
    offset = b"%b=%d" % (_OFFSET.encode(), markup.start())
    if markup["script"]:
        return b"<script %b></script" % offset
    if not markup["container"]:
        return markup[0]
    if markup["slash"]:
        return b"<!--%b-->%b" % (offset, markup[0])
    return b"%b %b " % (markup[0], offset)
