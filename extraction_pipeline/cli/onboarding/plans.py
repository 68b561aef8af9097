"""Work out what a page holds, and plan the source that reads it."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from extraction_pipeline.cli.onboarding.options import AddOptions
from extraction_pipeline.cli.onboarding.plans_documents import is_document, is_text_document
from extraction_pipeline.cli.onboarding.plans_platform_fields import WOOCOMMERCE
from extraction_pipeline.common.records_records import Record
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction.lists import InferredList, has_main_table, page_kind, read_list
from extraction_pipeline.extraction.paths import InferredTable, has_field_called, infer_table
from extraction_pipeline.extraction.presets import read_preset
from extraction_pipeline.page import Page
from extraction_pipeline.page.formats import main_list, search
from extraction_pipeline.sources import schema_of
from extraction_pipeline.sources.schema_preset_fields import PRESET_FIELDS

# The share of a list's rows that a preset must read, to be preferred to the list's own columns.
PRESET_SHARE = 0.7
MIN_EMBEDDED_KEYS = 3
PRESET_KEYS = ["url", "sku", "name", "title"]
# These columns are named only by their position, which may hold something else in each row.
_NUMBERED = re.compile(r"(?:text|description|number)_\d+")
_STORE_API_FIELDS = {"id", "permalink", "is_in_stock", "prices_currency_minor_unit"}
FORMAT_NAMES = {
    "json": "JSON",
    "feed": "a feed",
    "csv": "a CSV table",
    "excel": "an Excel workbook",
    "pdf": "a PDF",
}


@dataclass
class SourcePlan:
    """Hold the keys of a source file that is yet to be written, and notes for the user."""

    found: str  # what the address is, in words
    many: bool = False
    preset: str | None = None
    fields: dict[str, dict[str, Any]] = field(default_factory=dict)
    key: list[str] = field(default_factory=list)
    path: str | None = None
    infer: bool = False
    url: str | None = None  # the address to use instead of the one that the user gave
    context: dict[str, str] = field(default_factory=dict)
    max_pages: int | None = None
    format: str = "html"
    filled: list[str] = field(default_factory=list)  # the fields from which a key can be made
    window: bool | None = None
    body: Any = None  # the POST body, with {page} or {cursor} put into it
    paginate: dict[str, int] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)  # notes that `add` prints for the user
    first_rows: dict[str, list[Any]] = field(default_factory=dict)  # first values, by field
    first_link: str = ""  # set only if the address is a list of links
    list_columns: dict[str, str] = field(default_factory=dict)  # types, by column
    compare_by: str | None = None
    follow: dict[str, str] = field(default_factory=dict)


def plan_page(page: Page, options: AddOptions) -> SourcePlan | None:
    """Plan a source for a page, or return None if nothing can be read without more hints."""
    if options.preset == "document" or (_has_no_hints(options) and is_text_document(page)):
        _, own_fields = options.declaration()
        return SourcePlan("a document", preset="document", fields=own_fields)
    if page.format in FORMAT_NAMES or options.path:
        return _plan_file(page, options)
    if page.format == "html":
        return _plan_html(page, options)
    return plan_declared(options, many=False) if options.declares_fields else None


def _has_no_hints(options: AddOptions) -> bool:
    """Return True if the user did not say what the page holds."""
    return not (options.declares_fields or options.many or options.path)


def _plan_file(page: Page, options: AddOptions) -> SourcePlan | None:
    """Plan a source for JSON, a feed, a CSV file, a workbook, a PDF, or the JSON in a page."""
    table = infer_table(page, options.path)
    if not table:
        return None
    plan = _plan_data(table, FORMAT_NAMES.get(page.format, "JSON in a page"), options)
    if table.fields.keys() >= _STORE_API_FIELDS and not options.declares_fields:
        plan = replace(
            plan,
            found="WooCommerce's Store API",
            fields=dict(WOOCOMMERCE),
            key=["id"] if plan.many else [],
            filled=[],
            doubts=[],
        )
    return replace(plan, format=page.format, window=_is_window(page, table))


def _plan_html(page: Page, options: AddOptions) -> SourcePlan | None:
    """Plan a source for an HTML page that is a document, one item, or a list."""
    kind = page_kind(page)
    if _has_no_hints(options) and is_document(page, kind):
        return SourcePlan("a document", preset="document")
    is_item = kind in PRESET_FIELDS and not options.many
    may_be_list = not is_item and options.many is not False
    listed = read_list(page) if may_be_list else None
    if options.declares_fields:
        return _plan_chosen(page, listed, options)
    if is_item:
        return SourcePlan(f"{'an' if kind == 'article' else 'a'} {kind}", preset=kind)
    # A table's headings say more than a preset's fields do.
    is_table = bool(listed and has_main_table(page))
    if may_be_list and not is_table and (plan := _plan_preset_list(page, listed)):
        return plan
    if listed and (kind == "listing" or options.many):
        return _plan_list(listed, "a table" if is_table else "a list")
    return None


def _plan_preset_list(page: Page, listed: InferredList | None) -> SourcePlan | None:
    """Plan a list of products or jobs, if that preset reads most rows of the page's list."""
    # The product preset could take a salary for a price, so it needs a list that has prices.
    presets = ("job",) if listed and "price" not in listed.fields else ("product", "job")
    rows = len(listed.records) if listed else 0
    for preset in presets:
        records = _listed_by(preset, page)
        if len(records) >= max(PRESET_SHARE * rows, 2):
            key = _preset_key(records)
            return SourcePlan(f"a list of {preset}s", many=True, preset=preset, key=key)
    return None


def plan_embedded(page: Page, options: AddOptions) -> SourcePlan | None:
    """Plan a source for a list of named things in the page's script state, if there is one."""
    if page.format != "html":
        return None
    path = main_list({name: page.document[name] for name in ("state", "array")})
    if not (path and (table := infer_table(page, path))):
        return None
    is_named = table.fields.keys() & {"name", "title"} and len(table.fields) >= MIN_EMBEDDED_KEYS
    return _plan_data(table, "a list in the page's JSON", options) if is_named else None


def plan_declared(options: AddOptions, *, many: bool) -> SourcePlan:
    """Plan a source from only the preset, fields and examples that the user gave."""
    preset, fields = options.declaration()
    return SourcePlan("a list" if many else "one record", many, preset, fields)


def _is_window(page: Page, table: InferredTable) -> bool | None:
    """Return the source's `window` key, or None if the page is not a feed.

    A feed shows only its newest entries, unless it has prices, which makes it a whole catalogue.
    """
    if page.format == "feed":
        return not any(spec.datatype.is_money for spec in table.fields.values())
    if page.format == "json" and "jsonfeed.org" in str(search("version", page.document)):
        return True
    return None


def _plan_chosen(page: Page, listed: InferredList | None, options: AddOptions) -> SourcePlan:
    """Plan a source for the fields that the user named, finding out if the page is a list."""
    plan = plan_declared(options, many=options.many or len(options.records) > 1)
    if options.records:
        return plan
    if plan.preset and not plan.many and _read(plan.preset, page, many=False):
        return plan
    if plan.preset and len(records := _listed_by(plan.preset, page)) > 1:
        return replace(plan_declared(options, many=True), key=_preset_key(records))
    if listed and not options.preset and listed.fields.keys() >= options.types.keys():
        plan = _plan_list(listed, "a list")
        _keep_chosen(plan, options)
    return plan


def _plan_list(listed: InferredList, found: str) -> SourcePlan:
    """Plan a source for an HTML list, without the columns that have no real name."""
    plan = _plan_table(listed, found)
    plan.fields = {
        name: spec
        for name, spec in plan.fields.items()
        if name in plan.key or not _NUMBERED.fullmatch(name)
    }
    return replace(plan, path=None, infer=True)


def _plan_table(table: InferredTable, found: str) -> SourcePlan:
    """Plan a source with all the columns and the key that were inferred for a table."""
    fields = {
        name: {"type": spec.type} | spec.model_dump(exclude_defaults=True)
        for name, spec in table.fields.items()
    }
    plan = SourcePlan(found, table.many, fields=fields, key=table.key, path=table.path)
    return replace(plan, filled=table.filled, doubts=table.doubts, first_rows=table.first_rows)


def _plan_data(table: InferredTable, found: str, options: AddOptions) -> SourcePlan:
    """Plan a source for a table of data, with the user's preset or fields if any were given."""
    if options.preset or options.records:
        plan = plan_declared(options, many=table.many)
        plan.found, plan.path = found, table.path
        if options.preset and table.many:
            keys = [name for name in PRESET_KEYS if name in PRESET_FIELDS[options.preset]]
            plan.key = [name for name in keys if has_field_called(name, table.fields)][:1]
        return plan
    plan = _plan_table(table, found)
    _keep_chosen(plan, options)
    return plan


def _keep_chosen(plan: SourcePlan, options: AddOptions) -> None:
    """Keep only the fields that the user named, and those that tell the records apart."""
    if not options.types:
        return
    guessed = options.guessed_fields()
    chosen = {}
    for name in dict.fromkeys([*(options.key or plan.key), *options.types]):
        spec = plan.fields.get(name) or guessed.get(name, {"type": "text"})
        chosen[name] = spec | {"type": options.types.get(name) or spec["type"]}
    plan.fields = chosen
    plan.doubts = [
        each for each in plan.doubts if any(f"`{name}`" in each for name in (*chosen, "key"))
    ]


def _preset_key(records: list[Record]) -> list[str]:
    """Return a key that all records have, or [] if they have `url`, which is the default key."""
    if any(record.values.get("url") for record in records):
        return []
    return [name for name in PRESET_KEYS if all(each.values.get(name) for each in records)][:1]


def _listed_by(preset: str, page: Page) -> list[Record]:
    """Return the records that a preset reads from a listing. Products must have some price."""
    records = _read(preset, page, many=True)
    is_priced = any(record.values.get("price") for record in records)
    return records if is_priced or preset != "product" else []


def _read(preset: str, page: Page, *, many: bool) -> list[Record]:
    """Return the records that a preset reads from a page, or none if it fails."""
    try:
        return read_preset(schema_of(preset, many=many), page).records
    except PipelineError:  # the preview reports it
        return []
