"""Which parts of a page are side matter."""

from functools import cached_property

from extraction_pipeline.extraction.selectors.reading.scopes import Document
from extraction_pipeline.page import hides
from extraction_pipeline.page.occurrences import Finder
from extraction_pipeline.page.text import words_of
from extraction_pipeline.page.text_index import Element, TextIndex

_ASIDE_TAGS = frozenset({"aside", "footer", "nav", "select", "dialog"})
_ASIDE_WORDS = words_of(
    "related recommended recommendation similar suggested suggestion sidebar comment breadcrumb "
    "footer nav navigation navbar menu teaser promo newsletter modal popup recently also upsell "
    "crosssell trending popular cookie minicart basket"
)
# An element with more of the page's text than this is its main part, whatever its name.
_LARGEST_ASIDE = 0.6


class Outline(TextIndex):
    def __init__(self, document: Document) -> None:
        super().__init__(document.root)
        self.document, self.finder = document, Finder(document.page, self)
        self.heading = next((e for e in self.elements if e.tag == "h1" and e.size), None)
        self._mark_regions()

    @cached_property
    def prose(self) -> int:
        """How many letters stand outside links and side matter."""
        runs = (run for run in self.runs if not run.owner.is_aside and run.owner.tag != "a")
        return sum(len(run.text) for run in runs)

    def _mark_regions(self) -> None:
        for element in self.elements:
            if (parent := element.parent) and element.depth > 1:
                element.is_hidden = parent.is_hidden or self._is_concealed(element)
                element.is_aside = parent.is_aside or self._is_side_matter(element)

    def _is_concealed(self, element: Element) -> bool:
        """A page may hide all of its content until a script has moved it into place."""
        return hides(element.node) and not (self.heading and element.holds(self.heading))

    def _is_side_matter(self, element: Element) -> bool:
        if self.heading and element.holds(self.heading):
            return False
        if element.tag in _ASIDE_TAGS:
            return True
        is_small = element.size <= _LARGEST_ASIDE * len(self.letters)
        return is_small and not _ASIDE_WORDS.isdisjoint(element.words)
