"""Keep a value that the user has corrected from being read again.

After `correct` changes a brand from "Sale" to "Acme", any locator or preset that reads "Sale" for
that record is overruled, for as long as the page shows "Acme".
"""

from collections.abc import Iterator, Sequence

from selectolax.lexbor import LexborNode

from extraction_pipeline.extraction.selectors.reading.templates import Row, TemplateResult
from extraction_pipeline.extraction.selectors.stored import Correction
from extraction_pipeline.extraction.selectors.target import TargetField, first_item
from extraction_pipeline.page import Page
from extraction_pipeline.page.dom.elements import comparison_key
from extraction_pipeline.sources import Schema


def violations(
    corrections: Sequence[Correction], result: TemplateResult, schema: Schema
) -> Iterator[tuple[Row, Correction]]:
    """Yield each row that repeats a value which the user rejected, with that correction."""
    for correction in corrections:
        index = row_of(correction, result)
        if index is None or correction.rejected is None:
            continue
        row, nodes = result.rows[index], result.scopes[index].nodes
        read = row.get(correction.field)
        if read and is_violated(correction, read.value, result.page, schema, nodes):
            yield row, correction


def is_violated(
    correction: Correction,
    read: object,
    page: Page,
    schema: Schema,
    within: Sequence[LexborNode] = (),
) -> bool:
    """Return True if the rejected value is read again, while the page still shows the user's."""
    target = TargetField(correction.field, schema.fields[correction.field])
    if target.key(read) != target.key(correction.rejected):
        return False
    value = first_item(correction.value)
    return value is None or bool(page.find(value, target.field, within))


def row_of(correction: Correction, result: TemplateResult) -> int | None:
    """Return the corrected record's row number, or None. A listing's record may change pages."""
    if not correction.record:
        return 0 if result.page.url == correction.url and len(result.rows) == 1 else None
    wanted = {name: comparison_key(value) for name, value in correction.record.items()}
    for index, row in enumerate(result.rows):
        shared = wanted.keys() & row.keys()
        if shared and all(comparison_key(row[name].value) == wanted[name] for name in shared):
            return index
    return None
