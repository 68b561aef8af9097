"""Interpret a page once for every reader. Each part is made when it is first asked for."""

from extraction_pipeline.page.content.amount_parsing import Amount, PriceRole, role_for_field
from extraction_pipeline.page.content.regions import Region
from extraction_pipeline.page.dom.outline import Element, Outline, Text
from extraction_pipeline.page.dom.visibility import (
    hides_content,
    is_hidden,
    is_struck,
    strikes_content,
)
from extraction_pipeline.page.page import Page
from extraction_pipeline.page.parsed_page import Kind
from extraction_pipeline.page.structured_data import Item, PageData

__all__ = [
    "Amount",
    "Element",
    "Item",
    "Kind",
    "Outline",
    "Page",
    "PageData",
    "PriceRole",
    "Region",
    "Text",
    "hides_content",
    "is_hidden",
    "is_struck",
    "role_for_field",
    "strikes_content",
]
