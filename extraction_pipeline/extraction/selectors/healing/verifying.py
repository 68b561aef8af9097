"""A repair is tried on the pages at hand before it is kept."""

from collections import Counter
from collections.abc import Sequence

from extraction_pipeline.extraction.selectors.breakage import PageReport
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase
from extraction_pipeline.extraction.selectors.pages import Pages, document_of
from extraction_pipeline.extraction.selectors.reading.corrections import violations
from extraction_pipeline.extraction.selectors.reading.roles import fits
from extraction_pipeline.extraction.selectors.reading.scopes import Document
from extraction_pipeline.extraction.selectors.reading.templates import (
    TemplateResult,
    apply_template,
)
from extraction_pipeline.extraction.selectors.store import TemplateStore
from extraction_pipeline.extraction.selectors.stored import Template
from extraction_pipeline.extraction.selectors.target import TargetField


def is_improvement(before: TemplateResult, after: TemplateResult, report: PageReport) -> bool:
    """The new template reads the page that it was learned from, and no worse than the old one."""
    if not after.is_recognized or not after.rows:
        return False
    if not report.recognized or report.template != before.template.number:
        return True
    return (
        after.merit[1] > before.merit[1] if report.is_serious else after.merit[1] >= before.merit[1]
    )


def contradicted_fields(
    store: TemplateStore, template: Template, urls: Sequence[str], pages: Pages
) -> list[str]:
    """The fields that mostly read something new on pages which still show their known value,
    and those that go against a correction."""
    balance: Counter[str] = Counter()
    for url in () if store.schema.many else urls:
        if not (known := pages.known(url)) or not (document := document_of(pages, url)):
            continue
        extracted = apply_template(document, template, store.schema)
        for name, result in (
            extracted.rows[0].items() if extracted.rows and extracted.is_recognized else ()
        ):
            target, old = store.target(name), known[0].get(name)
            if result.state != "value" or old is None or target.field.many:
                continue
            if target.key(result.value) == target.key(old):
                balance[name] -= 1
            elif _still_shown(document, target, old):
                balance[name] += 1
    names = {name for name, against in balance.items() if against > 1}
    for url in dict.fromkeys(correction.url for correction in store.corrections):
        if document := document_of(pages, url):
            extracted = apply_template(document, template, store.schema)
            found = violations(store.corrections, extracted, store.schema)
            names.update(each.field for _, each in found if each.value is not None)
    return [name for name in names if not store.is_pinned(name)]


def _still_shown(document: Document, target: TargetField, value: object) -> bool:
    page = document.page
    return any(
        not (each.span or target.is_foreign(page, each.node, is_subject=True))
        and (not target.is_numeric or fits(document, each.node, value, target))
        for each in TrainingCase(document, value).visible(target, value)
    )
