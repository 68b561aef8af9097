"""Check a reading against the user's corrections, and against what the listing says it has."""

import re
from collections.abc import Collection, Iterator, Sequence

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.records import Values
from extraction_pipeline.extraction.selectors.reading import roles
from extraction_pipeline.extraction.selectors.reading.scopes import Scope
from extraction_pipeline.extraction.selectors.reading.templates import Row, TemplateResult
from extraction_pipeline.extraction.selectors.reading.voting import BLANK, FieldResult
from extraction_pipeline.extraction.selectors.stored import Correction
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page import Page, Region
from extraction_pipeline.page.dom.elements import (
    comparison_key,
    letters_and_digits,
    marked_text,
    without_marks,
)
from extraction_pipeline.sources import Schema

# Make a reading obey the user's corrections.
# --------------------------------------------------------------------------------------------------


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
    """Yield the rows that repeat a value the user rejected, while the page shows the user's."""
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
    """Mark each rejected value that was read again as absent or doubtful, in place."""
    for row, correction in violations(corrections, extracted, schema):
        row[correction.field] = (
            FieldResult("absent", note=BLANK, share=1.0, is_certain=True)
            if correction.value is None
            else FieldResult("doubt", note="it reads the value that the user corrected")
        )


# Check whether the records that were read are all that a listing has.
# --------------------------------------------------------------------------------------------------

# An empty listing may have a notice of this many letters in place of its records.
LONGEST_NOTICE = 150
# A shorter text may stand on a page by chance.
SHORTEST_TELLING = 4
# At most this many known records are searched for in a page's text.
MISSING_CHECKED = 50


def measure_content(node: LexborNode, without: Collection[int] = ()) -> tuple[int, int]:
    """Count an element's letters, except under the `mem_id`s in `without`, and its links."""
    text = marked_text(node, lambda inner: inner.mem_id in without)
    return len(letters_and_digits(text)), len(node.css("a[href]"))


def is_plainly_empty(extracted: TemplateResult, schema: Schema, known: Sequence[Values]) -> bool:
    """Return True if the listing's container is present, and has nothing like a record in it.

    `known` has the values of the page's records at its last good reading.
    """
    records, page = extracted.template.records, extracted.document.page
    if (
        records
        and records.css
        and not all(map(marked_text, extracted.document.select(records.css)))
    ):
        return False  # placeholders, which a script has yet to fill
    for level, container in enumerate(extracted.template.containers):
        if nodes := extracted.document.select(container.css):
            letters, links = measure_content(nodes[0])
            text = marked_text(nodes[0])
            if letters > container.letters + LONGEST_NOTICE or _shows_any(text, known, schema):
                return False
            # The innermost container has no more text or links than it had besides its records.
            is_bare = level == 0 and letters <= container.letters and links <= container.links
            return is_bare or bool(page.lexicon["empty_notice"].search(without_marks(text).lower()))
    return False


def is_overlooked(extracted: TemplateResult, schema: Schema, known: Sequence[Values]) -> bool:
    """Return True if a known record was not read, but is still in the list in other markup."""
    # Compare only fields that have a rule. Others are in no row, so every record would seem
    # missing.
    schema = schema.only(extracted.template.rules)
    names = [name for name, field in schema.fields.items() if field.datatype.is_text]
    if not (known and names and extracted.scopes and extracted.scopes[0].nodes):
        return False
    read = {str(row[name].value) for row in extracted.rows for name in names if name in row}
    missing = [values for values in known if longest_text(values, schema) not in read]
    parent = extracted.scopes[0].nodes[0].parent
    if not missing or parent is None:
        return False
    required = [name for name in extracted.template.rules if schema.fields[name].required] or names[
        :1
    ]
    records = {
        node.mem_id
        for scope, row in zip(extracted.scopes, extracted.rows, strict=True)
        if all(name not in row or row[name].state == "value" for name in required)
        for node in scope.nodes
    }
    records.update(node.mem_id for scope in extracted.foreign for node in scope.nodes)
    is_wrapped = parent.parent is not None and parent.tag not in ("body", "main")
    around = parent.parent if is_wrapped and parent.parent is not None else parent
    opens = extracted.document.page.regions.opened_by
    rest = marked_text(
        around, lambda n: n.mem_id in records or opens(n) not in (None, Region.HIDDEN)
    )
    return _shows_any(rest, missing, schema, whole_lines=True)


def longest_text(values: Values, schema: Schema) -> str:
    """Return the longest text of a record."""
    texts = (values.get(name) for name, field in schema.fields.items() if field.datatype.is_text)
    return max((text for text in texts if isinstance(text, str)), key=len, default="")


def _shows_any(
    text: str, records: Sequence[Values], schema: Schema, *, whole_lines: bool = False
) -> bool:
    lines = set(map(letters_and_digits, re.split(r"[\n\0]", text)))
    letters = letters_and_digits(text)
    for values in records[:MISSING_CHECKED]:
        sought = letters_and_digits(longest_text(values, schema))
        if sought and sought in lines:
            return True
        if not whole_lines and len(sought) >= SHORTEST_TELLING and sought in letters:
            return True
    return False


def doubt_false_absences(
    extracted: TemplateResult, schema: Schema, known: Sequence[Values]
) -> None:
    """Mark an absent value as doubtful if its record still shows it in other markup."""
    gaps = [
        (scope, row, name)
        for scope, row in zip(extracted.scopes, extracted.rows, strict=True)
        for name, result in row.items()
        if result.state == "absent" and scope.nodes
    ]
    before = {longest_text(values, schema): values for values in known} if gaps else {}
    for scope, row, name in gaps if before else ():
        now = {each: result.value for each, result in row.items()}
        old = before.get(longest_text(now, schema), {}).get(name)
        target = TargetField(name, schema.fields[name], extracted.template.rules[name].profile)
        if old is not None and _still_shows(scope, old, target, now):
            row[name] = FieldResult("doubt", note="a record seems to show it in other markup")


def _still_shows(scope: Scope, old: object, target: TargetField, now: Values) -> bool:
    page = scope.document.page
    item = old[0] if isinstance(old, list) else old
    if target.is_money:
        amounts = (each for node in scope.nodes for each in scope.amounts.at(node))
        return any(each.role is target.role and each.value not in now.values() for each in amounts)
    others = " ".join(str(value) for value in now.values() if value is not None)
    if not target.is_numeric and letters_and_digits(str(item)) in letters_and_digits(others):
        return False
    found = page.find(item, target.field, scope.nodes)
    return any(not roles.flags_of(each.node) for each in found)
