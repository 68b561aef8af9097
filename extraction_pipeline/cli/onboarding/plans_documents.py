"""Tell whether an address holds a document, and not an article, a list or a table."""

import re
from collections import Counter
from contextlib import suppress

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction.lists.reading_kinds import PageKind, leads_to_own_pages
from extraction_pipeline.extraction.presets import is_prose, read_preset
from extraction_pipeline.page import Page
from extraction_pipeline.page.formats import csv_table
from extraction_pipeline.page.groups import RepeatedGroup
from extraction_pipeline.sources import schema_of

_NUMBERED_PAGE = re.compile(r"(?:[=/]|page\W?)\d+(?:[/&.]|$)", re.IGNORECASE)


def is_text_document(page: Page) -> bool:
    """Return True for a text file, or a PDF that is mostly prose."""
    if page.format == "pdf":
        return is_prose(page)
    if page.format == "csv":  # commas may make the first lines of a text look like a table
        with suppress(PipelineError):
            if page.part(csv_table):
                return False
        return not page.url.lower().endswith((".csv", ".tsv")) and is_prose(page)
    return page.format == "text"


def is_document(page: Page, kind: PageKind) -> bool:
    """Return True if an HTML page is mostly prose, and no part of it is a record of its own."""
    if kind in ("product", "job") or not is_prose(page):
        return False
    if kind == "other":
        return True
    if kind == "article":
        return not _has_byline(page)
    if _NUMBERED_PAGE.search(page.pager.next_url or ""):  # a listing's pages are numbered
        return False
    # Teasers and reviews are prose too, but each has its own page, price or markup.
    group = page.groups.main
    if not group:
        return True
    return not (group.is_priced or _has_uniform_rows(group) or leads_to_own_pages(page, group))


def _has_byline(page: Page) -> bool:
    """Return True if the page has an author, or a date and a publisher. A manual has neither."""
    return any(
        record.values.get("authors") or all(map(record.values.get, ("published", "publisher")))
        for record in read_preset(schema_of("article"), page).records
    )


def _has_uniform_rows(group: RepeatedGroup) -> bool:
    """Return True if most rows use the same class names, as records do and sections do not."""
    shapes = Counter(
        frozenset(node.attrs.get("class") for node in row.element.node.css("[class]"))
        for row in group.rows
    )
    [(names, count)] = shapes.most_common(1)
    return len(names) > 2 and count / len(group.rows) > 2 / 3
