"""Work out what a page holds, and plan the source that reads it, for `add`.

`plan_page` looks at one fetched page and at the user's flags. A product's page gives a plan with
`preset: product`, a CSV file gives one with a field for each column, and a documentation page gives
one with `preset: document`. `WatchList` adds the columns of a sheet of links to a plan.
`SourceBuilder` then tries the plan.

A plan's `found` says what the page is, in words for the user, and its `doubts` are notes that `add`
prints. `options.types` has the fields of `--fields`, and `options.records` the records of
`--example`.
"""

import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from extraction_pipeline.cli.onboarding.options import AddOptions
from extraction_pipeline.cli.onboarding.platforms import WOOCOMMERCE
from extraction_pipeline.cli.onboarding.source_file import SourcePlan, field_keys
from extraction_pipeline.common.records import Record
from extraction_pipeline.common.values import Locale
from extraction_pipeline.common.values.column_types import infer_type
from extraction_pipeline.common.values.columns import ColumnParser, notation_of
from extraction_pipeline.errors import PipelineError, UsageError
from extraction_pipeline.extraction.lists import InferredList, has_main_table, page_kind, read_list
from extraction_pipeline.extraction.lists.reading import PageKind, leads_to_own_pages
from extraction_pipeline.extraction.paths import InferredTable, infer_table
from extraction_pipeline.extraction.paths.names import field_name, hints_of, is_called
from extraction_pipeline.extraction.presets import is_prose, read_preset
from extraction_pipeline.fetching.url_lists import LinkTable, read_link_table
from extraction_pipeline.page import Page
from extraction_pipeline.page.formats import csv_table, main_list, search
from extraction_pipeline.page.groups import RepeatedGroup
from extraction_pipeline.page.long_tables import shorten_long_tables
from extraction_pipeline.sources import schema_of
from extraction_pipeline.sources.schema import PRESET_FIELDS
from extraction_pipeline.sources.yaml_file import suggestion
from extraction_pipeline.visits.watch_lists import PREFIX, column_headings, heading_path

# A page number in an address: "?p=2", "/2/", "page-2.html".
_NUMBERED_PAGE = re.compile(r"(?:[=/]|page\W?)\d+(?:[/&.]|$)", re.IGNORECASE)


# The share of a list's rows that a preset must read, to be preferred to the list's own columns.
PRESET_SHARE = 0.7
MIN_EMBEDDED_KEYS = 3
PRESET_KEYS = ["url", "sku", "name", "title"]  # the fields that may be a preset's key, best first
# These columns are named only by their position, which may hold something else in each row.
_POSITIONAL_NAME = re.compile(r"(?:text|description|number)_\d+")
# These keys identify a reply of WooCommerce's Store API.
_STORE_API_FIELDS = {"id", "permalink", "is_in_stock", "prices_currency_minor_unit"}
FORMAT_NAMES = {
    "json": "JSON",
    "feed": "a feed",
    "csv": "a CSV table",
    "excel": "an Excel workbook",
    "pdf": "a PDF",
}

# The types that a column of a list of links may get. Other columns stay text. A whole number is
# often a code, and a later row may have letters in it.
KEPT_TYPES = ("price", "decimal", "number", "date")


def plan_page(page: Page, options: AddOptions) -> SourcePlan | None:
    """Plan a source for a page, or return None if nothing can be read without more hints."""
    if options.preset == "document" or (_has_no_hints(options) and _is_text_document(page)):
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
    # "state" has the script state's JSON objects merged into one, and "array" its longest list.
    path = main_list({name: page.document[name] for name in ("state", "array")})
    if not (path and (table := infer_table(page, path))):
        return None
    is_named = table.fields.keys() & {"name", "title"} and len(table.fields) >= MIN_EMBEDDED_KEYS
    return _plan_data(table, "a list in the page's JSON", options) if is_named else None


def plan_declared(options: AddOptions, *, many: bool) -> SourcePlan:
    """Plan a source from only the preset, fields and examples that the user gave."""
    preset, fields = options.declaration()
    return SourcePlan("a list" if many else "one record", many=many, preset=preset, fields=fields)


def _is_window(page: Page, table: InferredTable) -> bool | None:
    """Return the source's `window` key, or None if the page is not a feed.

    An RSS, Atom or JSON feed shows only its newest entries. An XML feed with prices is a whole
    product catalogue instead.
    """
    if page.format == "feed":
        return not any(spec.datatype.is_money for spec in table.fields.values())
    if page.format == "json" and "jsonfeed.org" in str(search("version", page.document)):
        return True
    return None


def _plan_chosen(page: Page, listed: InferredList | None, options: AddOptions) -> SourcePlan:
    """Plan a source for the fields that the user named, finding out if the page is a list.

    Examples settle that by their number. Otherwise try the preset on the page as one item, then as
    a list, and last the columns of the page's own list, if it has all the named fields.
    """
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
        if name in plan.key or not _POSITIONAL_NAME.fullmatch(name)
    }
    return replace(plan, path=None, infer=True)


def _plan_table(table: InferredTable, found: str) -> SourcePlan:
    """Plan a source with all the columns and the key that were inferred for a table."""
    fields = field_keys(table.fields)
    plan = SourcePlan(found, table.many, fields=fields, key=table.key, path=table.path)
    return replace(plan, filled=table.filled, doubts=table.doubts, first_rows=table.first_rows)


def _plan_data(table: InferredTable, found: str, options: AddOptions) -> SourcePlan:
    """Plan a source for a table of data, with the user's preset or fields if any were given."""
    if options.preset or options.records:
        plan = plan_declared(options, many=table.many)
        plan.found, plan.path = found, table.path
        if options.preset and table.many:
            # The key is the first of the preset's possible keys that the table has a column for.
            keys = [name for name in PRESET_KEYS if name in PRESET_FIELDS[options.preset]]
            shown = (
                key
                for key in keys
                for column in table.fields
                if column == key or is_called(key, column)
            )
            plan.key = list(islice(shown, 1))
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
    # Keep only the notes that mention a field that stays, the key, or the choice of table.
    subjects = (*chosen, "key", "csv.table")
    plan.doubts = [each for each in plan.doubts if any(f"`{name}`" in each for name in subjects)]


def _preset_key(records: list[Record]) -> list[str]:
    """Return a key that all records have, or [] if any has `url`, which is the default key."""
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


def _is_text_document(page: Page) -> bool:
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
    page = shorten_long_tables(page).page
    if kind in ("product", "job") or not is_prose(page):
        return False
    if kind == "other":
        return True
    if kind == "article":
        return not _has_byline(page)
    # The page looks like a listing, but its rows may just be the sections of a document.
    if _NUMBERED_PAGE.search(page.pager.next_url or ""):  # a listing's pages are numbered
        return False
    # Teasers and reviews are prose too, but each has its own page, price or markup.
    group = page.groups.main
    if not group:
        return True
    return not (group.is_priced or _has_uniform_rows(group) or leads_to_own_pages(page, group))


def _has_byline(page: Page) -> bool:
    """Return True if a page has an author, or a date and publisher. Documentation has neither."""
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
    # Over two thirds of the rows share one set of at least three class attributes.
    return len(names) > 2 and count / len(group.rows) > 2 / 3


class WatchList:
    """Hold a list of addresses that was given to `add`."""

    def __init__(self, options: AddOptions) -> None:
        self._path = Path(options.address)
        if not self._path.is_file():
            raise UsageError(f"--compare-by needs a CSV or Excel file, and {options.url} is none.")
        # A `wide` list may have a column of links for each shop.
        self._table: LinkTable = read_link_table(
            self._path, wide=bool(options.compare_by), encoding=options.csv_options.encoding
        )
        self._headings = column_headings(self._table)  # each heading by the name of its field
        self._compare_by = options.compare_by and self._column_named(options.compare_by)

    @property
    def first_link(self) -> str:
        """Return the first address in the list."""
        return self._table.links[0].url

    def complete(self, plan: SourcePlan, taken: Collection[str]) -> SourcePlan:
        """Add the list's columns to a plan. `taken` names the columns that the pages fill."""
        names = {name: f"{PREFIX}{name}" if name in taken else name for name in self._headings}
        columns = {names[name]: self._type_of(name) for name in self._headings}
        doubts = [
            f"the column {self._headings[name]!r} is kept as `{new}`, since the pages give `{name}`"
            for name, new in names.items()
            if new != name
        ]
        count = len({link.url for link in self._table.links})
        return replace(
            plan,
            found=f"a list of {count:,} link{'s' * (count != 1)}",
            first_link=self.first_link,
            list_columns=columns,
            compare_by=names[self._compare_by] if self._compare_by else None,
            doubts=[*plan.doubts, *doubts],
        )

    def _column_named(self, typed: str) -> str:
        by_heading = {heading.casefold(): name for name, heading in self._headings.items()}
        name = by_heading.get(typed.strip().casefold()) or field_name(heading_path(typed))
        if name in self._headings:
            return name
        mend = "Give it a first row of headings."
        if self._headings:
            mend = suggestion(typed, self._headings.values())
        raise UsageError(
            f"--compare-by: {self._path} has no column `{typed}` beside its links. {mend}"
        )

    def _type_of(self, name: str) -> str:
        if name == self._compare_by:
            return "text"
        heading = self._headings[name]
        cells = self._table.columns[heading]
        # `machine=False`: people typed these cells, so they are not in a program's number format.
        parser = ColumnParser(cells, Locale(), notation_of(cells), machine=False)
        kind = infer_type(cells, parser, hints_of(heading_path(heading), is_quoted=True)).name
        return kind if kind in KEPT_TYPES else "text"
