"""A page, interpreted once for every reader. Each part is made when it is first asked for."""

from extraction_pipeline.page.amount_reading import Amount
from extraction_pipeline.page.data import Item, PageData
from extraction_pipeline.page.outline import Element, Outline, Text
from extraction_pipeline.page.page import Page
from extraction_pipeline.page.parsed_page import Kind
from extraction_pipeline.page.price_roles import PriceRole, role_for_field
from extraction_pipeline.page.regions import Region
from extraction_pipeline.page.visibility import hides_content, is_hidden, is_struck, strikes_content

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
