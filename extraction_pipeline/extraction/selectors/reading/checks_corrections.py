"""Hold a reading to the user's corrections."""

from collections.abc import Iterator, Sequence

from selectolax.lexbor import LexborNode

from extraction_pipeline.extraction.selectors.reading.templates import Row, TemplateResult
from extraction_pipeline.extraction.selectors.reading.voting import BLANK, FieldResult
from extraction_pipeline.extraction.selectors.stored import Correction
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page import Page
from extraction_pipeline.page.dom.elements import comparison_key
from extraction_pipeline.sources import Schema


def row_of(correction: Correction, extracted: TemplateResult) -> int | None:
    """Return the corrected record's row number, or None. In a listing it may change pages."""
    if not correction.record:
        is_its_page = extracted.document.page.url == correction.url
        return 0 if is_its_page and len(extracted.rows) == 1 else None

    def is_it(row: Row) -> bool:
        pairs = [(row[name].value, said) for name, said in correction.record.items() if name in row]
        return bool(pairs) and all(
            comparison_key(read) == comparison_key(said) for read, said in pairs
        )

    return next((index for index, row in enumerate(extracted.rows) if is_it(row)), None)


def violations(
    corrections: Sequence[Correction], extracted: TemplateResult, schema: Schema
) -> Iterator[tuple[Row, Correction]]:
    """Yield the rows that read a rejected value again, where the page supports the user."""
    for correction in corrections:
        name = correction.field
        index = row_of(correction, extracted)
        if index is None or correction.rejected is None or name not in extracted.rows[index]:
            continue
        row, within = extracted.rows[index], extracted.scopes[index].nodes
        if is_violated(correction, row[name].value, extracted.document.page, schema, within):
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
    value = correction.value[0] if isinstance(correction.value, list) else correction.value
    return value is None or bool(page.find(value, target.field, within))


def enforce_corrections(
    corrections: Sequence[Correction], extracted: TemplateResult, schema: Schema
) -> None:
    """Make each such rejected value absent or doubtful, in place."""
    for row, correction in violations(corrections, extracted, schema):
        row[correction.field] = (
            FieldResult("absent", note=BLANK, share=1.0, is_certain=True)
            if correction.value is None
            else FieldResult("doubt", note="it reads the value that the user corrected")
        )
