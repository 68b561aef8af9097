"""Read a set of pages by the stored selectors, parsing only the parts that the locators need.

`Selectors.read_pages` calls this for each pass over the pages. It learns and repairs nothing: the
`PageReport` of each page says what was read and what is broken. `extraction/partial_reading.py`
explains when a page is read in part.
"""

from collections.abc import Collection

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.records import Reading
from extraction_pipeline.extraction.pages import PageSet
from extraction_pipeline.extraction.partial_reading import PartialReader
from extraction_pipeline.extraction.selectors.breakage import PageReport, check_page
from extraction_pipeline.extraction.selectors.reading.hits import locate
from extraction_pipeline.extraction.selectors.reading.json_paths import APP_STATE
from extraction_pipeline.extraction.selectors.reading.scopes import as_html, page_scope
from extraction_pipeline.extraction.selectors.store import TemplateStore
from extraction_pipeline.page import Page

SMALLEST_TRIMMED = 100_000  # bytes; a smaller page is parsed in less time than trimming saves


class SelectorReader(PartialReader[PageReport]):
    """Give a report for each page. `rare` names the fields that many records lack."""

    def __init__(self, store: TemplateStore, pages: PageSet, rare: Collection[str]) -> None:
        super().__init__(pages)
        self._store, self._rare = store, rare
        # `store.written` is template 0, which has the selectors that the source file itself gives.
        self._templates = {each.number: each for each in (store.written, *store.templates)}

    def can_read_in_part(self, page: Page) -> bool:
        """Return True for a large page of a schema with single values.

        A list could go on in a part that was cut, and nothing would show that items are missing.
        """
        schema = self._store.schema
        has_lists = schema.many or any(field.many for field in schema.fields.values())
        return not has_lists and len(page.body) >= SMALLEST_TRIMMED

    def read_whole(self, page: Page) -> PageReport:
        """Read a page by its best template."""
        return check_page(self._store, as_html(page), self.pages.known(page.url), self._rare)

    def learn_needs(self, page: Page, result: PageReport) -> list[LexborNode] | None:
        """Return all that the template's locators match, if the page has a value for each field.

        A page that lacks a field does not show where that field stands on other pages.

        Later pages are trimmed to the parts that hold these nodes. None means that this page cannot
        show which parts are needed.
        """
        found = {name for record in result.reading.records for name in record.evidence}
        if result.breakages or not found.issuperset(self._store.schema.fields):
            return None
        rules = self._templates[result.template].rules.values()
        locators = [locator for rule in rules for locator in rule.locators]
        # An XPath or a `:not` may depend on elements that it does not match.
        if any(locator.xpath or ":not(" in locator.css for locator in locators):
            return None
        scope = page_scope(page)
        # A locator's CSS may find a label, and its value is then another element.
        nodes = [node for each in locators if each.css for node in scope.select(each.css)]
        nodes += [found.node for each in locators for found in locate(each, scope) if found.node]
        needs_scripts = any(locator.path[:1] == (APP_STATE,) for locator in locators)
        return nodes + scope.select("script") if needs_scripts else nodes

    def reading_of(self, result: PageReport) -> Reading:
        """Return the report's reading."""
        return result.reading

    def failure(self, reading: Reading) -> PageReport:
        """Return a report with no breakage, as the selectors are not at fault."""
        return PageReport(reading)
