"""Read what a page says of its list's length, as in "Showing 1 to 12 of 24" or "24 results".

A visit that finds fewer records than this count is incomplete.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.lexicon import Lexicon
from extraction_pipeline.common.values.text import to_ascii_forms
from extraction_pipeline.page.dom.elements import self_and_ancestors
from extraction_pipeline.page.dom.visibility import UNSEEN_TAGS, is_hidden
from extraction_pipeline.page.pager.controls import is_near, short_text
from extraction_pipeline.page.parsed_page import ParsedPage

_COUNT = re.compile(r"[0-9]{1,3}(?:[,. '][0-9]{3})+(?![0-9])|[0-9]{1,9}")  # "1,024" or "24"
_DIGIT = re.compile(r"\d")
# A statement is reduced to one letter per word: "n" for a number, these letters for concepts, and
# "?" for anything else. So "Showing 1 to 12 of 24" becomes "wnrnon".
_LETTERS = {
    "total_first": "f",  # follows a total that comes first, as "件中" does
    "page_word": "p",  # "page"
    "listed_things": "t",  # "results", "products"
    "out_of": "o",  # "of"
    "range_to": "r",  # "to"
    "count_words": "w",  # "showing"
}
# "Showing 1 to 12 of 24", but not if the 24 begins a range of its own.
_RANGE = re.compile(r"[wto]*nrn[wt]*ow*n(?!r)")
# "Showing 12 of 24", but not if a number or a range follows.
_PART = re.compile(r"[wt]*n[wt]*ow*n(?![nr])")
# The total comes first, and then a range or a single number: "24件中 1-12" or "24件中 12".
_TOTAL_FIRST = re.compile(r"[wt]*nf[wp]*(?:nt?r)?n")
_TOTAL = re.compile(r"w*nw*tw*|w*tw*n")  # "24 results" or "Results: 24"
# The class names and ids of boxes that count something other than the list.
_OTHER_COUNT = re.compile(
    r"cart|basket|\bbag|compare|wish|(?<!p)review|comment|carousel|slider|swiper|gallery"
)
_FORM_CONTROLS = ("a", "button", "label", "option", "select")
_LONGEST = 100  # characters in a statement


class StatedCount(NamedTuple):
    """Hold the numbers of a statement such as "Showing 1 to 12 of 24"."""

    total: int  # on all pages together
    first: int | None = None  # the number of the first record on this page, if it says so
    last: int | None = None
    shown: int | None = None  # how many this page has, if it says so

    @property
    def reaches_the_end(self) -> bool:
        """Return True if the page shows the list's last record."""
        return self.total in (self.last, self.shown)


def stated_count(page: ParsedPage) -> StatedCount | None:
    """Return the count that a page states, or None if it states none or several that differ."""
    found: set[StatedCount] = set()
    for number in _elements_with_digits(page):
        # The count may be spread over several elements: "<b>24</b> results".
        for node in islice(self_and_ancestors(number), 3):
            if not 0 < len(text := short_text(node)) <= _LONGEST:
                break
            if count := _parse_count(text, page.lexicon):
                if not _is_about_the_list(node):
                    break
                found.add(count)
    # A bare "24 results" may count something else, so it is used only if there is nothing better.
    found = {count for count in found if count.shown is not None} or found
    if len({count.total for count in found}) != 1:
        return None
    # The totals agree, so take the statement that reaches furthest into the list.
    return max(found, key=lambda count: (count.first or 0, count.shown or 0))


@lru_cache(maxsize=1024)
def _parse_count(text: str, lexicon: Lexicon) -> StatedCount | None:
    text = to_ascii_forms(text).lower()
    if not lexicon["listed_things", "count_words", "out_of"].search(text):
        return None
    numbers = [int(re.sub(r"\D", "", number)) for number in _COUNT.findall(text)]
    # The text is in lower case, so upper case marks the words that were replaced by a letter.
    spelt = _COUNT.sub(" N ", text)
    for concept, letter in _LETTERS.items():
        spelt = lexicon[concept].sub(f" {letter.upper()} ", spelt)
    words = re.findall(r"\w+|[+%$€£]", spelt)
    letters = "".join(word.lower() if word.isupper() else "?" for word in words)
    # "1,000+" is no count. Nor is "1 of 9" alone, which counts pictures or pages: it takes a full
    # range such as "1 to 12 of 24", or a word such as "showing" or "results".
    if "+" in words or not (letters == "nrnon" or set(letters) & set("twf")):
        return None
    if _TOTAL_FIRST.match(letters) and "r" in letters and len(numbers) > 2:
        total, first, last = numbers[:3]
    elif _RANGE.match(letters):
        first, last, total = numbers[:3]
    elif _PART.match(letters) or _TOTAL_FIRST.match(letters):
        shown, total = numbers[:2]
        if "f" in letters:  # the total comes first
            shown, total = total, shown
        return StatedCount(total, shown=shown) if shown <= total else None
    else:
        return StatedCount(numbers[0]) if _TOTAL.fullmatch(letters) else None
    last = min(last, total)  # some sites count to the end of a full page
    shown = last - max(first, 1) + 1  # "1 to 12" and "0 to 12" both give 12
    return StatedCount(total, first, last, shown) if first <= last else None


def _elements_with_digits(page: ParsedPage) -> Iterator[LexborNode]:
    """Yield the elements whose own text has a digit."""
    for text in page.tree.body.traverse(include_text=True) if page.tree.body else ():
        parent = text.parent if text.is_text_node else None
        if parent and parent.tag not in UNSEEN_TAGS and _DIGIT.search(text.text_content or ""):
            yield parent


def _is_about_the_list(node: LexborNode) -> bool:
    """Return False for a count of something else, such as the items in the cart."""
    is_control = any(each.tag in _FORM_CONTROLS for each in islice(self_and_ancestors(node), 3))
    return not (is_control or is_near(node, _OTHER_COUNT) or is_hidden(node))
