"""A page as the model sees it: Markdown in blocks, with short names in place of long URLs."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from extraction_pipeline.extraction.llm.markup import TARGET
from extraction_pipeline.markdown import Block, document_blocks
from extraction_pipeline.page import Page
from extraction_pipeline.sources import Field, Schema
from extraction_pipeline.sources.model_options import MarkdownOptions

LONGEST_URL = 60  # characters

_IMAGE = re.compile(r"image|img|photo|picture|thumb|logo|avatar|cover|poster|icon", re.IGNORECASE)
_TARGET = re.compile(TARGET)
_SHORT_NAME = re.compile(r"link:\d+")


class PromptPage:
    def __init__(self, page: Page, schema: Schema, options: MarkdownOptions) -> None:
        wanted = [bool(_IMAGE.search(about)) for about in _url_fields(schema.fields)]
        self.blocks = document_blocks(
            page,
            links=not all(wanted) if options.links is None else options.links,
            images=any(wanted) if options.images is None else options.images,
            main_content=options.main_content,
            clean_urls=options.clean_urls,
            header_footer=options.header_footer,
        )
        self._names: dict[str, str] = {}
        self.shown = [
            Block(self._shorten(block.text), self._shorten(block.header)) for block in self.blocks
        ]
        self._urls = {name: url for url, name in self._names.items()}

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.shown)

    def restore(self, raw: Any) -> Any:
        """Part of a reply, with the real URLs in place of their short names."""
        if isinstance(raw, dict):
            return {name: self.restore(value) for name, value in raw.items()}
        if isinstance(raw, list):
            return [self.restore(item) for item in raw]
        if isinstance(raw, str):
            return _SHORT_NAME.sub(lambda name: self._urls.get(name[0], name[0]), raw)
        return raw

    def _shorten(self, text: str) -> str:
        return _TARGET.sub(self._short_target, text)

    def _short_target(self, link: re.Match[str]) -> str:
        url = link["target"]
        if url.startswith("data:"):  # as a saved Markdown file may have
            return "]()"
        if len(url) <= LONGEST_URL:
            return link[0]
        return f"]({self._names.setdefault(url, f'link:{len(self._names) + 1}')})"


def _url_fields(fields: Mapping[str, Field]) -> Iterator[str]:
    for name, field in fields.items():
        if field.datatype.is_address:
            yield f"{name} {field.description}"
        yield from _url_fields(field.fields or {})
