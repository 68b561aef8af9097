"""Check that what a template did not find in a listing is really gone from the page.

`breakage` asks these before it accepts an empty list, a missing record or a missing value. Each
check looks in the page's text for what the last visit stored. If that is still there, the markup
has changed, and nothing may be removed or set to null.

Throughout, `known` has the values of the page's records at its last good reading.
"""

import re
from collections.abc import Collection, Sequence

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.records import Values
from extraction_pipeline.extraction.selectors.reading import roles
from extraction_pipeline.extraction.selectors.reading.scopes import Scope, page_scope
from extraction_pipeline.extraction.selectors.reading.templates import TemplateResult, row_values
from extraction_pipeline.extraction.selectors.reading.voting import FieldResult
from extraction_pipeline.extraction.selectors.stored import Template
from extraction_pipeline.extraction.selectors.target import TargetField, first_item
from extraction_pipeline.page import Page, Region
from extraction_pipeline.page.dom.elements import letters_and_digits, marked_text, without_marks
from extraction_pipeline.sources import Schema

# An empty listing may have a notice of this many letters in place of its records.
LONGEST_NOTICE = 150
# A text with fewer letters may be part of another by chance.
FEWEST_LETTERS = 4
# At most this many known records are searched for in a page's text.
RECORDS_SOUGHT = 50


def is_really_empty(
    page: Page, template: Template, schema: Schema, known: Sequence[Values]
) -> bool:
    """Return True if the listing's container is present, and has nothing like a record in it.

    `template.containers` are the elements around the list, innermost first. Each has the number of
    `letters` and `links` that it held besides the records when it was learned. The first one that
    the page still has decides. It must be bare, or have a notice such as "No results".
    """
    select = page_scope(page).select
    css = template.records.css if template.records else ""
    if css and not all(map(marked_text, select(css))):
        return False  # the records' elements are placeholders, which a script has yet to fill
    for level, container in enumerate(template.containers):
        if nodes := select(container.css):
            letters, links = measure_content(nodes[0])
            text = marked_text(nodes[0])
            if letters > container.letters + LONGEST_NOTICE or _shows_any(text, known, schema):
                return False
            # The innermost container has no more text or links than it had besides its records.
            is_bare = level == 0 and letters <= container.letters and links <= container.links
            return is_bare or bool(page.lexicon["empty_notice"].search(without_marks(text).lower()))
    return False


def measure_content(node: LexborNode, without: Collection[int] = ()) -> tuple[int, int]:
    """Count an element's letters, except under the `mem_id`s in `without`, and its links."""
    text = marked_text(node, lambda inner: inner.mem_id in without)
    return len(letters_and_digits(text)), len(node.css("a[href]"))


def overlooks_records(result: TemplateResult, schema: Schema, known: Sequence[Values]) -> bool:
    """Return True if a known record was not read, but is still in the list in other markup."""
    # Compare only the fields that have a rule, since the others are in no row.
    schema = schema.only(result.template.rules)
    texts = [name for name, field in schema.fields.items() if field.datatype.is_text]
    if not (known and texts and result.scopes and result.scopes[0].nodes):
        return False
    read = {str(row[name].value) for row in result.rows for name in texts}
    missing = [values for values in known if longest_text(values, schema) not in read]
    around = result.scopes[0].nodes[0].parent
    if not missing or around is None:
        return False
    # Search one level above the records' parent, unless that parent is already the whole content.
    if around.parent is not None and around.tag not in ("body", "main"):
        around = around.parent
    # Leave out of the search the records that were read in full, and the `foreign` ones, such as
    # ads. A row that lacks a required value, or else its first text, is searched too.
    required = [name for name, field in schema.fields.items() if field.required] or texts[:1]
    rows = zip(result.scopes, result.rows, strict=True)
    complete = [
        scope for scope, row in rows if all(row[name].state == "value" for name in required)
    ]
    skipped = {node.mem_id for scope in (*complete, *result.foreign) for node in scope.nodes}

    def is_skipped(node: LexborNode) -> bool:
        if node.mem_id in skipped:
            return True
        # Also skip a menu, a sidebar or the like, but not markup that is only hidden.
        return result.page.regions.opened_by(node) not in (None, Region.HIDDEN)

    return _shows_any(marked_text(around, is_skipped), missing, schema, whole_lines=True)


def doubt_false_absences(result: TemplateResult, schema: Schema, known: Sequence[Values]) -> None:
    """Turn an absent value into a doubt, in place, if its record still shows it in other markup."""
    gaps = [
        (scope, row, name)
        for scope, row in zip(result.scopes, result.rows, strict=True)
        for name in row
        if row[name].state == "absent" and scope.nodes and known
    ]
    before = {longest_text(values, schema): values for values in known} if gaps else {}
    for scope, row, name in gaps:
        now = row_values(row)
        old = before.get(longest_text(now, schema), {}).get(name)
        target = TargetField(name, schema.fields[name], result.template.rules[name].profile)
        if old is not None and _still_shows(scope, first_item(old), target, now):
            row[name] = FieldResult("doubt", note="a record seems to show it in other markup")


def longest_text(values: Values, schema: Schema) -> str:
    """Return the longest text of a record, by which the record is recognized on a changed page."""
    texts = (values.get(name) for name, field in schema.fields.items() if field.datatype.is_text)
    return max((text for text in texts if isinstance(text, str)), key=len, default="")


def _shows_any(
    text: str, records: Sequence[Values], schema: Schema, *, whole_lines: bool = False
) -> bool:
    """Return True if a text shows the `longest_text` of one of the records.

    It counts as a line of its own. Unless `whole_lines` is set, it also counts inside other text.
    """
    # "\n" marks the end of a block, and "\0" the boundary between two inline elements.
    lines = set(map(letters_and_digits, re.split(r"[\n\0]", text)))
    letters = "" if whole_lines else letters_and_digits(text)
    for values in records[:RECORDS_SOUGHT]:
        sought = letters_and_digits(longest_text(values, schema))
        if (sought and sought in lines) or (len(sought) >= FEWEST_LETTERS and sought in letters):
            return True
    return False


def _still_shows(scope: Scope, old: object, target: TargetField, now: Values) -> bool:
    """Return True if a record shows an old value, or a price, that none of its fields has `now`."""
    if target.is_money:
        # Any amount in the field's role, such as a former price, counts even if it is not `old`.
        amounts = (each for node in scope.nodes for each in scope.amounts.at(node))
        return any(each.role is target.role and each.value not in now.values() for each in amounts)
    others = " ".join(str(value) for value in now.values() if value is not None)
    # A text inside another field's value, as a brand is in a name, proves nothing.
    if not target.is_numeric and letters_and_digits(str(old)) in letters_and_digits(others):
        return False
    # A value that is struck out or hidden has flags, and does not count.
    return any(
        not roles.flags_of(each.node) for each in scope.page.find(old, target.field, scope.nodes)
    )
