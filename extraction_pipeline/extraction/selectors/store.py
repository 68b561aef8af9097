"""Hold what one schema has learned during a visit, and keep it in step with the source file.

The readers, the teachers and the healer share one `TemplateStore`. When the user edits a field's
type or selector, the store forgets that field's rules, so they are learned again.

The store also enforces the user's corrections. After `correct` changes a brand from "Sale" to
"Acme", a locator that reads "Sale" for that record is overruled while the page shows "Acme".

"Written" rules are the selectors in the source file. A rule gets a `profile` once it is learned.
"""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.records import Record, Repair, Values
from extraction_pipeline.extraction.selectors.learning.training import TrainingPage
from extraction_pipeline.extraction.selectors.reading.templates import (
    Row,
    TemplateResult,
    apply_best_template,
)
from extraction_pipeline.extraction.selectors.reading.voting import BLANK, FieldResult
from extraction_pipeline.extraction.selectors.sample import PageSample
from extraction_pipeline.extraction.selectors.stored import (
    Correction,
    FieldRule,
    Template,
    load_selector_set,
)
from extraction_pipeline.extraction.selectors.target import TargetField, first_item
from extraction_pipeline.extraction.selectors.written import declaration, written_template
from extraction_pipeline.page import Page
from extraction_pipeline.page.dom.elements import comparison_key
from extraction_pipeline.sources import Schema

# Past this many templates, the oldest makes room for a new one.
MOST_TEMPLATES = 32


class TemplateStore:
    """Hold one schema's templates and corrections, and the log of their repairs."""

    def __init__(self, schema: Schema, stored: dict[str, Any] | None) -> None:
        self.schema = schema
        self.state = load_selector_set(stored)
        self.written = written_template(schema)
        self.repairs: list[Repair] = []
        self.sample = PageSample()
        self._drop_what_was_edited()

    def training_page(self, page: Page, records: Sequence[Record] = ()) -> TrainingPage:
        """Prepare a page to be learned from. A listing's rows are compared with each other."""
        alike = () if self.schema.many else self.sample.alike(page)
        return TrainingPage(page, list(records), alike)

    @property
    def templates(self) -> list[Template]:
        """Return the learned templates, oldest first."""
        return self.state.templates

    @property
    def targets(self) -> dict[str, TargetField]:
        """Return every field with its latest profile, by name."""
        return {name: self.target(name) for name in self.schema.fields}

    def target(self, name: str) -> TargetField:
        """Return a field with its latest profile."""
        profiles = (rule.profile for rule in self.rules(name) if rule.profile)
        return TargetField(name, self.schema.fields[name], next(profiles, None))

    def rules(self, name: str) -> list[FieldRule]:
        """Return a field's rules from all templates, newest first."""
        return [each.rules[name] for each in reversed(self.templates) if name in each.rules]

    def is_pinned(self, name: str) -> bool:
        """Return True if the user has forbidden repairs of a field's locators."""
        # A pin by the `selectors` command holds only for a field that is learned. A pin in the
        # source file always holds.
        is_pinned_by_command = name in self.state.pinned and self.target(name).profile is not None
        return is_pinned_by_command or self.schema.fields[name].pinned

    def apply(
        self,
        page: Page,
        known: Sequence[Values] = (),
        template: Template | None = None,
        *,
        corrected: bool = True,
    ) -> TemplateResult:
        """Read a page by one template, or by the best one.

        `known` has the values of the page's records at its last good reading. With `corrected`, a
        value that the user has rejected becomes absent or doubtful.
        """
        templates = [template] if template else self.templates or [self.written]
        result = apply_best_template(page, templates, self.schema, known)
        corrections = self.state.corrections if corrected else []
        for row, correction in violations(corrections, result, self.schema):
            row[correction.field] = (
                FieldResult("absent", note=BLANK, share=1.0, is_certain=True)
                if correction.value is None
                else FieldResult("doubt", note="it reads the value that the user corrected")
            )
        return result

    def add_correction(self, correction: Correction) -> None:
        """Store a correction, in place of any earlier one of the same value."""
        about = attrgetter("field", "url", "record", "key")
        others = [each for each in self.state.corrections if about(each) != about(correction)]
        self.state.corrections = [*others, correction]

    def blank_template(self) -> Template:
        """Return a new template with only the pinned rules, and written ones not yet learned."""
        number = max((template.number for template in self.templates), default=0) + 1
        rules = {
            name: rule
            for name, rule in self.written.rules.items()
            if self.schema.fields[name].pinned or not self.target(name).profile
        }
        for name in self.schema.fields.keys() - rules.keys():
            if self.is_pinned(name) and self.rules(name):
                rules[name] = self.rules(name)[0]
        return Template(number, rules=rules, records=self.written.records)

    def keep(self, template: Template) -> None:
        """Add a template, or replace the one of its number."""
        others = [each for each in self.templates if each.number != template.number]
        ordered = sorted([*others, template], key=lambda each: each.number)
        self.state.templates = ordered[-MOST_TEMPLATES:]

    def _drop_what_was_edited(self) -> None:
        """Forget what was learned for the parts of the source file that the user has edited."""
        schema, state = self.schema, self.state
        listing = f"{'many' if schema.many else 'one'} {schema.css or ''}".strip()
        # A field that ends up with fewer rules than this was edited, so its corrections are void.
        had = {name: len(self.rules(name)) for name in schema.fields}
        # If `many` or the records' own `css` has changed, all templates are forgotten.
        if state.listing != listing:
            state.listing, state.templates, state.taught = listing, [], []
        # Each rule keeps, in `declared`, how its field was written when the rule was made.
        declared = {name: declaration(field) for name, field in schema.fields.items()}
        for template in state.templates:
            rules = template.rules.items()
            template.rules = {n: rule for n, rule in rules if rule.declared == declared.get(n)}
        state.templates = [template for template in state.templates if template.rules]
        edited = {name for name in had if had[name] > len(self.rules(name))}
        void = edited | ({each.field for each in state.corrections} - schema.fields.keys())
        state.corrections = [each for each in state.corrections if each.field not in void]
        # A selector that the user has just added or edited is tried in every layout.
        for name, rule in self.written.rules.items():
            if not self.rules(name):
                for template in state.templates:
                    template.rules[name] = rule
        # The examples of a field that has lost its rules are needed again.
        # Each entry of `taught` is a field's name, a space and the hash of an example value.
        state.taught = [each for each in state.taught if self.rules(each.rpartition(" ")[0])]


def violations(
    corrections: Sequence[Correction], result: TemplateResult, schema: Schema
) -> Iterator[tuple[Row, Correction]]:
    """Yield each row that repeats a value which the user rejected, with that correction."""
    for correction in corrections:
        index = row_of(correction, result)
        # `rejected` is None if nothing wrong was read when the correction was made.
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
    # `record` has the values that identify a listing's row. It is empty for a page with one record.
    if not correction.record:
        return 0 if result.page.url == correction.url and len(result.rows) == 1 else None
    wanted = {name: comparison_key(value) for name, value in correction.record.items()}
    for index, row in enumerate(result.rows):
        shared = wanted.keys() & row.keys()
        if shared and all(comparison_key(row[name].value) == wanted[name] for name in shared):
            return index
    return None
