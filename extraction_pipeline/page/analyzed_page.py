"""Declare what the later analyses of a page, such as its lists and health, may ask of it."""

from typing import Protocol

from extraction_pipeline.page.content.amounts import Amounts
from extraction_pipeline.page.content.labels import Labels
from extraction_pipeline.page.content.regions import Regions
from extraction_pipeline.page.dom.outline import Text
from extraction_pipeline.page.parsed_page import ParsedPage


class AnalyzedPage(ParsedPage, Protocol):
    """Give a parsed page with its regions, labels and amounts. `Page` describes each member."""

    @property
    def regions(self) -> Regions: ...
    @property
    def main_texts(self) -> list[Text]: ...
    @property
    def labels(self) -> Labels: ...
    @property
    def amounts(self) -> Amounts: ...
