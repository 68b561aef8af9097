"""Keep a source's templates in step with its definition.

A field's profile is what it looked like when it was last known to be right: sample values, its
label, its tag and so on.
"""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any
from urllib.parse import urlsplit

from extraction_pipeline.common.records import Record, Repair, Values
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction.pages import PageSet
from extraction_pipeline.extraction.selectors.describing import format_locator
from extraction_pipeline.extraction.selectors.learning.templates import is_same_layout
from extraction_pipeline.extraction.selectors.learning.training import TrainingPage
from extraction_pipeline.extraction.selectors.reading.checks import enforce_corrections
from extraction_pipeline.extraction.selectors.reading.scopes import PageScope
from extraction_pipeline.extraction.selectors.reading.templates import (
    TemplateResult,
    apply_best_template,
)
from extraction_pipeline.extraction.selectors.stored import (
    Correction,
    FieldRule,
    Locator,
    Template,
    load_selector_set,
)
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.extraction.selectors.written import declaration, written_template
from extraction_pipeline.sources import Schema

# Open a visit's pages, and sample some of one layout to compare with a page being learned from.
# --------------------------------------------------------------------------------------------------

SAMPLE_SIZE = 12  # pages of one site


def document_of(pages: PageSet, url: str) -> PageScope | None:
    """Open a page as a PageScope, or return None. The page's own reading reports the cause."""
    try:
        page = pages.open(url)
        return PageScope(page) if page else None
    except PipelineError:
        return None


class PageSample:
    """Keep a few pages of a site open, so that all that is learned in a visit shares them."""

    def __init__(self) -> None:
        self._pages: PageSet | None = None
        self._host = ""
        self._documents: list[PageScope] = []

    def draw_from(self, pages: PageSet) -> None:
        """Take later samples from these pages, unless the current page set is at least as large."""
        if self._pages is None or len(pages.urls) > len(self._pages.urls):
            self._pages = pages
            self._host = ""
            self._documents = []

    def alike(self, document: PageScope) -> list[PageScope]:
        """Return the other pages of the sample that have this page's layout."""
        url = document.page.url
        if self._pages and (not self._documents or self._host != urlsplit(url).netloc):
            self._host = urlsplit(url).netloc
            urls = [each for each in self._pages.urls if urlsplit(each).netloc == self._host]
            # Sample evenly, since neighbouring pages tend to share a category and a state.
            spread = {urls[n * len(urls) // SAMPLE_SIZE] for n in range(SAMPLE_SIZE) if urls}
            opened = (document_of(self._pages, each) for each in sorted(spread))
            self._documents = [each for each in opened if each and each.page.kind == "html"]
        others = (each for each in self._documents if each.page.url != url)
        return [each for each in others if is_same_layout(document, each)]


# Keep a source's templates in step with its definition.
# --------------------------------------------------------------------------------------------------

# Past this many templates, the oldest makes room for a new one.
MOST_TEMPLATES = 32
VALUES_RECORDED = 3
# The field name under which a repair of a listing's record selector is logged.
RECORD_ELEMENT = "(record)"


class TemplateStore:
    """Hold one schema's templates and corrections, and log their repairs."""

    def __init__(self, schema: Schema, stored: dict[str, Any] | None) -> None:
        self.schema = schema
        self.state = load_selector_set(stored)
        self.written = written_template(schema)
        self.repairs: list[Repair] = []
        self.sample = PageSample()
        self._drop_what_was_edited()

    def training_page(self, document: PageScope, records: Sequence[Record] = ()) -> TrainingPage:
        """Prepare a page to be learned from. A listing's rows are compared with each other."""
        alike = () if self.schema.many else self.sample.alike(document)
        return TrainingPage(document, list(records), alike)

    @property
    def templates(self) -> list[Template]:
        """Return the learned templates, oldest first."""
        return self.state.templates

    @property
    def targets(self) -> dict[str, TargetField]:
        """Return every field with its latest profile, by name."""
        return {name: self.target(name) for name in self.schema.fields}

    @property
    def given(self) -> dict[str, Locator]:
        """Return the locators that the user wrote, by field."""
        return {name: rule.locators[0] for name, rule in self.written.rules.items()}

    def target(self, name: str) -> TargetField:
        """Return a field with its latest profile."""
        profiles = (rule.profile for rule in self.rules(name) if rule.profile)
        return TargetField(name, self.schema.fields[name], next(profiles, None))

    def rules(self, name: str) -> list[FieldRule]:
        """Return a field's rules from all templates, newest first."""
        return [each.rules[name] for each in reversed(self.templates) if name in each.rules]

    def is_pinned(self, name: str) -> bool:
        """Return True if the user has forbidden repairs of a field's locators."""
        is_frozen = name in self.state.pinned and self.target(name).profile is not None
        return is_frozen or self.schema.fields[name].pinned

    def apply(
        self, document: PageScope, known: Sequence[Values] = (), template: Template | None = None
    ) -> TemplateResult:
        """Read a page by one template, or by the best, and enforce the user's corrections.

        `known` has the values of the page's records at its last good reading.
        """
        templates = [template] if template else self.templates or [self.written]
        extracted = apply_best_template(document, templates, self.schema, known)
        enforce_corrections(self.state.corrections, extracted, self.schema)
        return extracted

    def remember(self, correction: Correction) -> None:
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
            if self.is_pinned(name):
                rules[name] = self.rules(name)[0]
        return Template(number, rules=rules, records=self.written.records)

    def keep(self, template: Template) -> None:
        """Add a template, or replace the one of its number."""
        others = [each for each in self.templates if each.number != template.number]
        ordered = sorted([*others, template], key=lambda each: each.number)
        self.state.templates = ordered[-MOST_TEMPLATES:]

    def record_repair(
        self,
        before: TemplateResult,
        after: TemplateResult,
        known: Sequence[Values],
        why: dict[str, str],
        how: str,
    ) -> None:
        """Log a repair for the record element and each field in `why` whose locators changed."""
        old, new, url = before.template, after.template, after.document.page.url
        if old.records and new.records and old.records != new.records:
            spelt = [format_locator(old.records)], [format_locator(new.records)]
            counts = [len(known)], [len(after.rows)]
            cause = "it no longer matches the page's records"
            self.repairs.append(Repair(RECORD_ELEMENT, url, cause, how, *spelt, *counts))
        for name, cause in why.items():
            rule = old.rules.get(name) or next(iter(self.rules(name)), None)
            if rule is None or name not in new.rules or rule.locators == new.rules[name].locators:
                continue
            earlier = [values[name] for values in known if values.get(name) is not None]
            earlier = earlier or (rule.profile.samples if rule.profile else [])
            now = [row[name].value for row in after.rows if row[name].state == "value"]
            spelt = (
                [*map(format_locator, rule.locators)],
                [*map(format_locator, new.rules[name].locators)],
            )
            values = earlier[:VALUES_RECORDED], now[:VALUES_RECORDED]
            self.repairs.append(Repair(name, url, cause, how, *spelt, *values))

    def _drop_what_was_edited(self) -> None:
        """Forget what was learned for the parts of the source file that the user has edited."""
        schema, state = self.schema, self.state
        listing = f"{'many' if schema.many else 'one'} {schema.css or ''}".strip()
        had = {name: len(self.rules(name)) for name in schema.fields}
        if state.listing != listing:
            state.listing, state.templates, state.taught = listing, [], []
        declared = {name: declaration(field) for name, field in schema.fields.items()}
        for template in state.templates:
            kept = {
                n: rule for n, rule in template.rules.items() if rule.declared == declared.get(n)
            }
            template.rules = kept
        state.templates = [template for template in state.templates if template.rules]
        edited = {name for name in had if had[name] > len(self.rules(name))}
        void = edited | ({each.field for each in state.corrections} - schema.fields.keys())
        state.corrections = [each for each in state.corrections if each.field not in void]
        for name, rule in self.written.rules.items():
            if not self.rules(name):
                for template in state.templates:
                    template.rules[name] = rule
        # The examples of a field that has lost its rules are needed again.
        state.taught = [mark for mark in state.taught if self.rules(mark.rpartition(" ")[0])]
