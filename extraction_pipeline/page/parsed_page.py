"""Declare what the basic analyses of a page, such as regions and labels, may ask of it.

`Page` imports those modules, so they use this protocol to avoid a circular import.
"""

from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from typing import Any, Literal, Protocol, TypeVar

from selectolax.lexbor import LexborHTMLParser, LexborNode

from extraction_pipeline.common.lexicon import Lexicon
from extraction_pipeline.common.values import Locale
from extraction_pipeline.page.dom.outline import Outline
from extraction_pipeline.page.structured_data import PageData, SchemaOrg
from extraction_pipeline.sources.options import CsvOptions

Kind = Literal["html", "markdown", "text"]
Format = Literal["html", "json", "feed", "csv", "excel", "pdf", "text"]
Part = TypeVar("Part")


class ParsedPage(Protocol):
    """Give a page's bytes and what parsing them yields. `Page` describes each member."""

    body: bytes
    url: str
    final_url: str
    encoding: str | None
    kind: Kind
    context: Mapping[str, Any]
    fetched_at: datetime | None
    lexicon: Lexicon
    csv: CsvOptions
    field_names: Collection[str]

    @property
    def locale(self) -> Locale: ...
    @property
    def format(self) -> Format: ...
    @property
    def document(self) -> Any: ...
    @property
    def text(self) -> str: ...
    @property
    def tree(self) -> LexborHTMLParser: ...
    @property
    def hidden_wrappers(self) -> set[int]: ...
    @property
    def outline(self) -> Outline: ...
    @property
    def full_outline(self) -> Outline: ...
    @property
    def data(self) -> PageData: ...
    @property
    def schema_org(self) -> SchemaOrg: ...
    @property
    def titles(self) -> list[str]: ...
    @property
    def heading(self) -> LexborNode | None: ...
    @property
    def heading_text(self) -> str: ...
    def part(self, read: Callable[["ParsedPage"], Part]) -> Part: ...
