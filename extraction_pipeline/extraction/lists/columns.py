"""A column of a list, with the name that the page suggests for it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from extraction_pipeline.extraction.presets.findings import Finding
from extraction_pipeline.extraction.presets.product.price import card_prices
from extraction_pipeline.page import Amount, Page
from extraction_pipeline.page.groups import Cell

RARE = 0.3  # the share of rows below which a cell is a badge, and no column
SUMMARY_LENGTH = 80
# At least three digits, and neither a year nor a date.
_REFERENCE = (
    r"(?:(?i:n[or]s?\.|n[°º]|№|#) ?)?(?!\d{1,4}[-./]\d\d?[-./]\d{2,4}\b|(?:19|20)\d\d(?![-/\w]))"
    r"(?P<number>(?=(?:[-/.:A-Z]*\d){3})[A-Z\d]+(?:[-/.:,][A-Za-z\d]+)*)"
)
_NAME = r"(?P<text>[^\W\d]\S* .+?)"
_WITH_REFERENCE = (
    re.compile(rf"{_REFERENCE}(?:[,:]| [-–—|])? {_NAME}"),
    re.compile(rf"{_NAME}(?:[,:] | [-–—|] | [(\[]){_REFERENCE}[)\]]?"),
)


@dataclass
class ListColumn:
    name: str  # any text; empty if the page suggests none
    texts: dict[int, str]  # by the row's number
    type: str = ""  # empty if the texts must tell


def by_column(rows: list[list[Cell]]) -> dict[str, dict[int, Cell]]:
    columns: defaultdict[str, dict[int, Cell]] = defaultdict(dict)
    for number, cells in enumerate(rows):
        for cell in cells:
            columns[cell.column][number] = cell
    return columns


def price_columns(page: Page, amounts: dict[int, list[Amount]]) -> list[ListColumn]:
    """The price and the former price, from the amounts of each row."""
    columns = [ListColumn("price", {}, "price"), ListColumn("list_price", {}, "price")]
    for number, own in amounts.items():
        prices = card_prices(page, own, [])
        for column, found in zip(columns, (prices.price, prices.list_price), strict=True):
            if isinstance(found, Finding):
                column.texts[number] = f"{found.value} {found.currency or ''}"
    return columns


def reference_apart(column: ListColumn) -> Iterator[ListColumn]:
    """Notices, cases and vacancies are often listed as a reference and a name in one text."""
    if column.type == "url" or any(
        len(text) > 3 * SUMMARY_LENGTH for text in column.texts.values()
    ):
        return
    for pattern in _WITH_REFERENCE:
        found = {n: match for n, text in column.texts.items() if (match := pattern.fullmatch(text))}
        if len({match["number"] for match in found.values()}) > max(1, len(column.texts) / 2):
            for part in ("number", "text"):
                texts = {n: match[part] for n, match in found.items()}
                yield ListColumn(f"{column.name} {part}", texts, "text")
            return
