"""Try a repair on the pages at hand before it is kept."""

from collections import Counter
from collections.abc import Iterable, Mapping

from extraction_pipeline.extraction.pages_pages import PageSet
from extraction_pipeline.extraction.selectors.breakage import PageReport
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase
from extraction_pipeline.extraction.selectors.reading.checks_corrections import violations
from extraction_pipeline.extraction.selectors.reading.roles import fits_role
from extraction_pipeline.extraction.selectors.reading.scopes import PageScope
from extraction_pipeline.extraction.selectors.reading.templates import (
    apply_template,
)
from extraction_pipeline.extraction.selectors.store import TemplateStore
from extraction_pipeline.extraction.selectors.store_sampling import document_of
from extraction_pipeline.extraction.selectors.stored import Template
from extraction_pipeline.extraction.selectors.target import TargetField


def contradicted_fields(
    store: TemplateStore,
    template: Template,
    documents: Iterable[PageScope],
    reports: Mapping[str, PageReport],
    pages: PageSet,
) -> list[str]:
    """Return the fields that a new template would misread on other pages, or against a correction.

    A field is misread if it differs from what a page gives today, or is mostly something new on
    pages that still show their known value.
    """
    balance: Counter[str] = Counter()
    conflicts: set[str] = set()
    for document in () if store.schema.many else documents:
        url = document.page.url
        today = reports[url].reading.records if url in reports else []
        read = today[0].values if today else {}
        known = next(iter(pages.known(url)), {})
        extracted = apply_template(document, template, store.schema)
        for name, result in (
            extracted.rows[0].items() if extracted.rows and extracted.is_recognized else ()
        ):
            target = store.target(name)
            old = known.get(name)
            if result.state != "value" or target.field.many:
                continue
            if read.get(name) is not None and target.key(read[name]) != target.key(result.value):
                conflicts.add(name)
            elif old is not None and target.key(result.value) == target.key(old):
                balance[name] -= 1
            elif old is not None and _still_shown(document, target, old):
                balance[name] += 1
    names = conflicts | {name for name, against in balance.items() if against > 1}
    for url in dict.fromkeys(correction.url for correction in store.state.corrections):
        if corrected := document_of(pages, url):
            extracted = apply_template(corrected, template, store.schema)
            found = violations(store.state.corrections, extracted, store.schema)
            names.update(each.field for _, each in found if each.value is not None)
    return [name for name in names if not store.is_pinned(name)]


def _still_shown(document: PageScope, target: TargetField, value: object) -> bool:
    page = document.page
    return any(
        not (each.span or target.is_foreign(page, each.node, is_subject=True))
        and (not target.is_numeric or fits_role(document, each.node, value, target))
        for each in TrainingCase(document, value).visible(target, value)
    )
