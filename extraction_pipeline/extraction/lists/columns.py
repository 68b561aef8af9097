"""Hold a column of an HTML list, and build the columns that cards and tables have in common."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from extraction_pipeline.common.values.columns import StoredNumber
from extraction_pipeline.extraction.presets.findings import Finding
from extraction_pipeline.extraction.presets.product.offer import card_prices
from extraction_pipeline.page import Amount, Page
from extraction_pipeline.page.groups import RowCell

MIN_SHARE = 0.3  # the share of rows below which a cell is a badge, and no column
SUMMARY_LENGTH = 80  # the mean number of characters above which a card's text is a summary
_SAMPLE_ROWS = 200
# A reference such as "No. 2024/117": at least three digits, and neither a year nor a date.
_REFERENCE = (
    r"(?:(?i:n[or]s?\.|n[°º]|№|#) ?)?(?!\d{1,4}[-./]\d\d?[-./]\d{2,4}\b|(?:19|20)\d\d(?![-/\w]))"
    r"(?P<number>(?=(?:[-/.:A-Z]*\d){3})[A-Z\d]+(?:[-/.:,][A-Za-z\d]+)*)"
)
_NAME = r"(?P<text>[^\W\d]\S* .+?)"  # two or more words, starting with a letter
# Match "2024/117: Road works" and "Road works (2024/117)".
_WITH_REFERENCE = (
    re.compile(rf"{_REFERENCE}(?:[,:]| [-–—|])? {_NAME}"),
    re.compile(rf"{_NAME}(?:[,:] | [-–—|] | [(\[]){_REFERENCE}[)\]]?"),
)


@dataclass
class ListColumn:
    """Hold a column's texts, with the name that the page suggests for it."""

    name: str  # any text; empty if the page suggests none
    texts: dict[int, str]  # by the row's number
    type: str = ""  # empty if it must be inferred from the texts
    field: str = ""  # the name of its field, where that is not the column's own
    is_usual: bool = True  # enough rows have it for it to become a field by default
    is_headed: bool = False  # a table's own column, and not one derived from its parts or links


def by_column(rows: list[list[RowCell]]) -> dict[str, dict[int, RowCell]]:
    """Group the rows' cells by column, and then by row number."""
    columns: defaultdict[str, dict[int, RowCell]] = defaultdict(dict)
    for number, cells in enumerate(rows):
        for cell in cells:
            columns[cell.column][number] = cell
    return columns


def price_columns(page: Page, amounts: dict[int, list[Amount]]) -> list[ListColumn]:
    """Return the columns of the price and the former price, from each row's sums of money."""
    columns = [ListColumn("price", {}, "price"), ListColumn("list_price", {}, "price")]
    for number, own in amounts.items():
        prices = card_prices(page, own, claims=[])
        for column, found in zip(columns, (prices.price, prices.list_price), strict=True):
            # Only a `Finding` has a value. `StoredNumber` marks its point as a decimal point.
            if isinstance(found, Finding):
                text = f"{found.value} {found.currency or ''}"
                column.texts[number] = StoredNumber(text.strip())
    return columns


def split_reference(column: ListColumn, *, is_usual: bool) -> Iterator[ListColumn]:
    """Split texts that are a reference and a name, as those of notices and cases often are.

    The column "Case" gives "Case number" and "Case text". They become fields by default only if
    `is_usual` allows it and the references mostly differ. Otherwise only a table's own column is
    split, so that a source can still ask for its parts.
    """
    first = list(islice(column.texts.values(), _SAMPLE_ROWS))
    if column.type == "url" or any(len(text) > 3 * SUMMARY_LENGTH for text in first):
        return
    # The reference may stand before or after the name. Take the order that fits more rows.
    pattern = max(_WITH_REFERENCE, key=lambda each: sum(bool(each.fullmatch(t)) for t in first))
    if not any(map(pattern.fullmatch, first)):
        return
    found = {n: match for n, text in column.texts.items() if (match := pattern.fullmatch(text))}
    # There must be several different references, and more than half as many as there are rows.
    has_distinct_numbers = len({match["number"] for match in found.values()}) > max(
        1, len(column.texts) / 2
    )
    is_usual = is_usual and has_distinct_numbers and column.is_usual
    for part in ("number", "text") if is_usual or column.is_headed else ():
        texts = {n: match[part] for n, match in found.items()}
        yield ListColumn(f"{column.name} {part}", texts, "text", is_usual=is_usual)
