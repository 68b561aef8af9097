"""Define a source file's top-level keys, and the loaded source.

`SourceFile` is the file's content once it is validated. `Source` adds the source's name and the
schemas built from that content. The text under each key is its help: `json_schema` gives it to
editors and to the manual.
"""

import ast
import glob
import hashlib
import inspect
import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, Self, get_args
from urllib.parse import urlsplit
from urllib.request import url2pathname
from zoneinfo import available_timezones

from pydantic import PositiveInt, field_validator, model_validator
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from extraction_pipeline.sources.alert_rules import AlertOptions
from extraction_pipeline.sources.options import (
    Concept,
    CsvOptions,
    FetchOptions,
    HoldOptions,
    JsonPath,
    LlmOptions,
    MarkdownOptions,
    OneOrMore,
    Options,
    PaginationKey,
    Pattern,
    Phrase,
    WholeSiteKey,
    listed,
)
from extraction_pipeline.sources.schedules import Cron
from extraction_pipeline.sources.schema import Example, Field, Preset, Schema, TypeName

# Listed pages, and the detail pages that their records link to.
Role = Literal["main", "detail"]


class Declaration(Options):
    """The keys that say what a page holds."""

    fields: dict[str, Field] = {}
    """The table's columns, by name. They add to those of a `preset` or a class, or adjust them."""
    preset: Preset | None = None
    """A ready set of fields that needs no selectors, examples or language model."""
    model: str | None = None
    """A Pydantic class of your own that declares the fields, written as `my.module:ClassName`. This
    is not the language model, which `llm.model` sets.
    """
    examples: list[Example] = []
    """Records as a page shows them. The pipeline learns selectors from them."""
    path: JsonPath | None = None
    """Where the records are in JSON, a PDF or a page's embedded JSON, as JMESPath. For an Excel
    workbook, it is the name of a sheet. By default, the main list is read.
    """

    @field_validator("model")
    @classmethod
    def _check_class_name(cls, name: str | None) -> str | None:
        """Refuse a language model's name, such as openai/gpt-5-mini or llama3:8b."""
        if name and not re.fullmatch(r"[^/:]+:[^\W\d]\w*", name):
            raise ValueError(
                "must name a Pydantic class, as my.module:ClassName. To choose a language model, "
                "set EXTRACTION_MODEL, or put `model: provider/name` under `llm`"
            )
        return name

    @model_validator(mode="after")
    def _check_one_base(self) -> Self:
        if self.preset and self.model:
            raise ValueError("has both a `preset` and a Pydantic class under `model`; keep one")
        return self


class Follow(Declaration):
    link: str = "url"
    """The listing's field that holds the address of the detail page."""
    only_new: bool = False
    """Request a record's page only until it has been read once. Later visits use the archived copy,
    so they do not see its changes.
    """
    days: PositiveInt | None = None
    """Keep checking a record's page for this many days after the list last showed it, or until that
    page is gone. As with `window: true`, a record that leaves the list is not removed.
    """

    @model_validator(mode="after")
    def _check_one_way(self) -> Self:
        if self.only_new and self.days:
            raise ValueError("`only_new` opens a page once, and `days` again and again; keep one")
        return self


class SourceFile(Declaration):
    urls: OneOrMore[str] = []
    """The addresses to visit, or saved files. `{date}` stands for the visit's day, as in
    2026-01-31, and `{page}` for a page number. A file's path may be a glob. A relative path starts
    at the source's folder or, failing that, at the data folder.
    """
    url_lists: OneOrMore[str] = []
    """Files that list the pages to visit: text with one address a line, CSV, JSON or Excel. A line
    that starts with `#` is skipped. If several columns hold addresses, head the one to visit `url`.
    """
    list_columns: dict[str, Field] = {}
    """The columns of the `url_lists` to keep as fields, named by their headings in snake case."""
    compare_by: str | None = None
    """The field that holds your own code for a product. `compare` treats offers that have the same
    code as offers of the same product.
    """
    sitemaps: OneOrMore[str] = []
    """Sitemaps or sitemap indexes that list the pages: XML, RSS, Atom or text, gzipped or not."""
    url_pattern: Pattern | None = None
    """A regular expression. Only the addresses in a sitemap that match it are visited. With
    `whole_site`, it says which pages are items.
    """
    paginate: PaginationKey = None
    """How to reach the further pages of a listing. `auto` finds them with no selector."""
    whole_site: WholeSiteKey = None
    """Set this to `true` to find every item of the site, starting at `urls`."""
    follow: Follow | None = None
    """The fields to add from each record's own page."""
    max_pages: PositiveInt = 100_000
    """A visit that reaches this many pages stops, and is incomplete."""
    records: Literal["one", "many"] = "one"
    """How many records each page has."""
    css: str | None = None
    """The CSS selector of the element that holds one record."""
    infer: bool = False
    """Take the fields from the columns of the page's main list, with no selectors or examples."""
    key: OneOrMore[str] = []
    """The fields that identify a record. A record that lacks one is dropped. With `records: one`,
    the default is the page's address. With `records: many`, it is the first of `url`, `link`,
    `sku`, `id`, `name` and `title` that is a field, or else the first field.
    """
    keep_parameters: OneOrMore[str] = []
    """URL parameters that identify an item, although they look like tracking. `*` is a wildcard."""
    drop_parameters: OneOrMore[str] = []
    """URL parameters to remove from an item's address. `*` is a wildcard."""
    merge_addresses: bool = True
    """Store a product that the site shows under several addresses as one record."""
    variants: bool = False
    """With `preset: product`, make a record of each variant."""
    context: dict[str, Any] = {}
    """Facts that the pages lack. An entry fills the field of the same name, and the language model
    sees all entries. `language`, `country`, `currency` and `timezone` also settle how values are
    read.
    """
    phrases: dict[Concept, OneOrMore[Phrase]] = {}
    """This site's own words for a concept, such as `sold_out: [Gone for now]`."""
    schedule: Cron | None = None
    """When to visit, as a cron expression or in words such as `daily` or `every 6 hours`. The time
    is in UTC unless a time zone follows it.
    """
    confirm_removal: PositiveInt = 1
    """How many complete visits must miss a record before it is removed."""
    window: bool | None = None
    """Set this if the pages show only the newest records. No record is then removed. It is on by
    default for a feed.
    """
    hold: HoldOptions | bool = True
    """Keep suspicious changes out of the table until a later visit confirms them. `false` stores
    every change at once.
    """
    shards: PositiveInt = 1
    """On a cluster, how many workers share one visit."""
    fetch: FetchOptions = FetchOptions()
    """How the pages are requested."""
    csv: CsvOptions = CsvOptions()
    """How to read a CSV file or an Excel sheet that can be read in more than one way."""
    markdown: MarkdownOptions = MarkdownOptions()
    """Which parts of a page the language model sees."""
    llm: LlmOptions = LlmOptions()
    """Which language model is asked, and what it may spend. `false` means that none is asked."""
    alerts: AlertOptions | None = None
    """Where to send alerts, and about what."""

    @field_validator("context")
    @classmethod
    def _check_timezone(cls, context: dict[str, Any]) -> dict[str, Any]:
        if (zone := context.get("timezone")) and str(zone) not in available_timezones():
            raise ValueError(f"`timezone: {zone}` is no time zone; write one such as Asia/Tokyo")
        return context

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if not (self.urls or self.url_lists or self.sitemaps):
            raise ValueError("no pages to visit. Add `urls`, `url_lists` or `sitemaps`")
        if self.infer and self.records != "many":
            raise ValueError("`infer` reads a list; add `records: many`")
        if self.follow and self.follow.days and self.window is False:
            raise ValueError("`follow.days` is for a window of the newest records; remove `window`")
        if self.path and self.css:
            raise ValueError("has both `path` and `css`; keep one")
        if self.variants and self.preset != "product":
            raise ValueError("`variants` needs `preset: product`; for others use `records: many`")
        return self


@dataclass(frozen=True)
class Source:
    """Hold a loaded source: its name, file, options and the schema of each kind of page."""

    name: str
    path: Path  # the file; relative paths start at its folder
    options: SourceFile
    schemas: dict[Role, Schema]

    @cached_property
    def table(self) -> Schema:
        """Return the schema of whole records: the listed page's fields, then the detail page's.

        The columns of its list of addresses come last.
        """
        options, table = self.options, self._read_table()
        if not (options.list_columns or options.compare_by):
            return table
        fields = {**table.fields, **options.list_columns}
        listed = frozenset(options.list_columns)
        return replace(table, fields=fields, listed=listed, compare_by=options.compare_by)

    def _read_table(self) -> Schema:
        """Return the schema of all the fields that are read from pages, with those of `follow`."""
        main = self.schemas["main"]
        detail = self.schemas.get("detail")
        if detail is None:
            return main
        # A record stays when its detail page fails, so none of that page's fields is required.
        further = {
            name: spec.model_copy(update={"required": False})
            for name, spec in detail.fields.items()
            if name not in main.fields
        }
        return replace(main, fields={**main.fields, **further}, model=None)

    @property
    def dated_urls(self) -> list[str]:
        """Return the addresses with `{date}`, which alone can be fetched for a past day."""
        return [url for url in self.options.urls if "{date}" in url]

    @cached_property
    def definition(self) -> str:
        """Return a hash that changes when the same pages could give other records.

        Editing `urls` does not change it.
        """
        parts = [schema.fingerprint for schema in self.schemas.values()]
        parts += [self.options.llm.prompt, self.options.markdown.model_dump_json()]
        return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]


class _WithShorthands(GenerateJsonSchema):
    """Generate a schema that also accepts a single value where `OneOrMore` does."""

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        full = super().function_before_schema(schema)
        if schema["function"]["function"] is listed:
            return {"anyOf": [full, full["items"]]}
        return full

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        block = super().model_schema(schema)
        for name, text in _attribute_docstrings(schema["cls"]).items():
            if name in block["properties"]:
                block["properties"][name]["description"] = text
        return block

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def find_files(source: Source, entry: str) -> list[tuple[str, Path]]:
    """Return each file that a path or glob names, with the name it is listed under."""
    return files_beside(source.path.parent, entry)


def files_beside(sources: Path, entry: str) -> list[tuple[str, Path]]:
    """Return the name and path of each file that a path, glob or file URL matches.

    A relative path starts at the source file's folder or, failing that, at the data folder.
    """
    is_url = entry.lower().startswith("file:")
    pattern = Path(url2pathname(urlsplit(entry).path) if is_url else entry).expanduser()
    for folder in (sources, sources.parent):
        if (folder / pattern).is_file():
            return [(entry, folder / pattern)]
        # Path.glob takes no absolute pattern.
        names = glob.glob(str(pattern), root_dir=folder, recursive=True)  # noqa: PTH207
        if found := [(name, folder / name) for name in sorted(names) if (folder / name).is_file()]:
            return found
    # If nothing matches, try again with the backslashes of a Windows path as slashes.
    return files_beside(sources, entry.replace("\\", "/")) if "\\" in entry else []


def json_schema() -> dict[str, Any]:
    """Return the JSON Schema of a source file, including its shorthand forms."""
    schema = SourceFile.model_json_schema(schema_generator=_WithShorthands)
    shorthands = [{"enum": list(get_args(TypeName))}, {"type": "null"}]
    schema["$defs"]["Field"] = {"anyOf": [schema["$defs"]["Field"], *shorthands]}
    schema["$defs"]["LlmOptions"] = {"anyOf": [schema["$defs"]["LlmOptions"], {"type": "boolean"}]}
    return {"$schema": _WithShorthands.schema_dialect, **schema, "title": "A source"}


def _attribute_docstrings(model: type) -> dict[str, str]:
    """Return the text under each key of a block.

    Pydantic can do this too, but only on import, where it would slow down every command.
    """
    found = {}
    for base in reversed([each for each in model.__mro__ if issubclass(each, Options)]):
        [definition] = ast.parse(inspect.getsource(base)).body
        for pair in pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = inspect.cleandoc(text)
    return found
