"""One page's bytes, with everything that readers derive from them."""

import logging
from codecs import BOM_UTF8
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from bs4.dammit import UnicodeDammit

# In Python 3.11, that of functools holds one lock for all pages, so threads would parse in turn.
from propcache import cached_property
from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

from extraction_pipeline.lexicon import LEXICON, Lexicon
from extraction_pipeline.page.data import PageData
from extraction_pipeline.page.nesting import check_nesting
from extraction_pipeline.values import Locale, resolve_url

Kind = Literal["html", "markdown", "text"]

_AS_BROWSERS_READ = {"iso-8859-1": "cp1252", "latin1": "cp1252"}
_LANGUAGE_TAGS = 'meta[http-equiv="content-language" i], meta[property="og:locale"]'

# It would tell the terminal that an empty page "could not be decoded".
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())


@dataclass(eq=False)
class Page:
    body: bytes
    url: str = ""  # as listed or linked
    final_url: str = ""  # after redirects
    encoding: str | None = None  # as the server declared it
    kind: Kind = "html"
    context: Mapping[str, Any] = field(default_factory=dict)  # the source's
    fetched_at: datetime | None = None
    lexicon: Lexicon = LEXICON  # with the source's own phrases

    @cached_property
    def text(self) -> str:
        label = (self.encoding or "").lower()
        declared = [_AS_BROWSERS_READ.get(label, label)] if label else []
        decoded = UnicodeDammit(
            self.body, declared, is_html=self.kind == "html", user_encodings=["utf-8"]
        )
        return decoded.unicode_markup or ""

    @cached_property
    def tree(self) -> LexborHTMLParser:
        """Shared by all readers, so none may change it. Raises PipelineError on absurd nesting."""
        # Lexbor reads UTF-8 itself, and decoding first would add a third to the parse.
        is_utf8 = (self.encoding or "").lower() == "utf-8"
        html = self.body.removeprefix(BOM_UTF8) if is_utf8 else self.text.encode()
        check_nesting(html, self.url)
        return LexborHTMLParser(html, options=LexborDocumentOptions.WO_EVENTS)

    @cached_property
    def data(self) -> PageData:
        return PageData(self.tree)

    @cached_property
    def locale(self) -> Locale:
        """How this page writes its numbers, dates and links."""
        base_url, language = self.final_url or self.url, ""
        if self.kind == "html" and (root := self.tree.root) and (head := self.tree.head):
            language = root.attributes.get("lang") or root.attributes.get("xml:lang") or ""
            if not language and (tag := head.css_first(_LANGUAGE_TAGS)):
                language = (tag.attributes.get("content") or "").partition(",")[0].replace("_", "-")
            if base := head.css_first("base[href]"):
                base_url = resolve_url(base.attributes["href"] or "", base_url) or base_url
        return Locale(
            language=str(self.context.get("language") or language),
            country=str(self.context.get("country") or ""),
            currency=str(self.context.get("currency") or ""),
            base_url=base_url,
            now=self.fetched_at,
            lexicon=self.lexicon,
        )
