"""`inspect_page`: what a page is, what it lists and where it goes on, with no schema or model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from extraction_pipeline.common.records_records import Record
from extraction_pipeline.extraction.lists import PageKind, page_kind, read_list
from extraction_pipeline.extraction.paths import PathReader, infer_table
from extraction_pipeline.page import Page
from extraction_pipeline.page.long_tables import shorten_long_tables
from extraction_pipeline.sources import Field, Schema, schema_of


@dataclass(frozen=True)
class Inspection:
    """Hold what `inspect_page` found: the page's kind, its records and its next page."""

    kind: PageKind
    records: list[dict[str, Any]]  # empty unless the page is a listing
    next_page: str | None


def inspect_page(content: str | bytes, *, url: str) -> Inspection:
    """Read a page that was fetched from `url`. It uses no network and stores nothing.

    The records are the page's main list, with typed values under inferred names.
    """
    is_text = isinstance(content, str)
    body = content.encode(errors="replace") if isinstance(content, str) else content
    page = Page(body, url, encoding="utf-8" if is_text else None)
    if page.format != "html":
        return _inspect_data(page)
    kind = page_kind(page)
    found = read_list(page) if kind == "listing" else None
    records = _typed(found.records, found.fields) if found else []
    return Inspection(kind, records, shorten_long_tables(page).page.pager.next_url)


def _inspect_data(page: Page) -> Inspection:
    """Inspect JSON, a feed, CSV, a workbook or a PDF."""
    table = infer_table(page) if page.format in ("json", "feed", "csv", "excel", "pdf") else None
    if not (table and table.many):
        return Inspection("other", [], None)
    schema = schema_of(table.fields, many=True, key=table.key, path=table.path)
    return Inspection("listing", _typed(PathReader(schema).read(page).records, table.fields), None)


def _typed(records: list[Record], fields: Mapping[str, Field]) -> list[dict[str, Any]]:
    def typed(name: str, value: Any) -> Any:
        if isinstance(value, list):
            return [typed(name, each) for each in value]
        return (
            fields[name].datatype.to_python(value)
            if name in fields and value is not None
            else value
        )

    names = Schema(fields).columns
    return [{name: typed(name, each.values.get(name)) for name in names} for each in records]
