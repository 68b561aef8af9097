"""Show a page as the model sees it: Markdown in blocks, with short names for long URLs.

A long URL costs many tokens, and a model may miscopy it. So the model sees `[Kettle](link:1)`, and
`restore` puts the real URL back into its reply.
"""

import html
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from propcache import cached_property

from extraction_pipeline.common.lexicon import LEXICON
from extraction_pipeline.markdown import Block, ConversionOptions, document_blocks
from extraction_pipeline.page import Page
from extraction_pipeline.page.dom.elements import letters_and_digits
from extraction_pipeline.sources import Field, Schema
from extraction_pipeline.sources.options import MarkdownOptions

LONGEST_URL = 60  # characters

# The end of a Markdown link or image: `](url)` or `](url "title")`.
_TARGET = re.compile(
    r"""\]\((?P<target>(?:\\.|[^\s()\\]|\([^\s()]*+\))*+)(?: "[^"\n]{0,300}")?\)"""
)
_SHORT_NAME = re.compile(r"link:\d+")


class PromptPage:
    """Convert a page for a prompt, and restore the URLs in the reply."""

    def __init__(
        self,
        page: Page,
        schema: Schema,
        options: MarkdownOptions,
        blocks: list[Block] | None = None,
    ) -> None:
        """Wrap a page. Pass `blocks` if an earlier step has converted it."""
        self.options, self._page, self._schema, self._given = options, page, schema, blocks
        self._names: dict[str, str] = {}  # by URL, its short name; `shown` fills this

    @cached_property
    def blocks(self) -> list[Block]:
        """Return the page's Markdown.

        By default it has links or images only if a field needs them.
        """
        options = self.options
        if self._given:
            return self._given
        are_pictures = list(map(_is_picture, _url_fields(self._schema.fields)))
        conversion = ConversionOptions(
            links=not all(are_pictures) if options.links is None else options.links,
            images=any(are_pictures) if options.images is None else options.images,
            main_content=options.main_content,
            clean_urls=options.clean_urls,
            header_footer=options.header_footer,
        )
        return document_blocks(self._page, conversion)

    @cached_property
    def shown(self) -> list[Block]:
        """Return the blocks with short names in place of long URLs."""
        return [Block(self._shorten(each.text), self._shorten(each.header)) for each in self.blocks]

    @cached_property
    def title_block(self) -> int:
        """Return the number of the block that names the page's subject, or 0 if none does."""
        heading = as_html(self._page).heading
        if not (title := letters_and_digits(heading.text()) if heading else ""):
            return 0
        texts = [without_targets(block.text).lstrip() for block in self.blocks]
        holding = [number for number, text in enumerate(texts) if title in letters_and_digits(text)]
        # Prefer a heading, since a breadcrumb may show the title earlier.
        return min(holding, key=lambda number: not texts[number].startswith("#"), default=0)

    @cached_property
    def _urls(self) -> dict[str, str]:
        """Return the URLs by their short names. `shown` must have been computed first."""
        return {name: url for url, name in self._names.items()}

    @property
    def text(self) -> str:
        """Return the whole Markdown that the model is shown."""
        return "\n".join(block.text for block in self.shown)

    def restore(self, raw: Any) -> Any:
        """Return part of a reply, with the real URLs in place of their short names."""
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


def as_html(page: Page) -> Page:
    """Return the page as HTML, converting Markdown and plain text, so that it can be searched."""
    if page.kind == "html":
        return page
    if page.kind == "text":
        return page_of_lines(page, page.text.splitlines())
    from markdown_it import MarkdownIt  # a run with no model starts without it

    return _html_page(page, MarkdownIt("js-default", {"breaks": True}).render(page.text))


def page_of_lines(page: Page, lines: Iterable[str]) -> Page:
    """Return a page with one paragraph for each line, in the language of `page`."""
    return _html_page(page, "".join(f"<p>{html.escape(line)}</p>" for line in lines))


def _html_page(page: Page, body: str) -> Page:
    markup = f"<html lang='{html.escape(page.locale.language)}'><body>{body}"
    return replace(page, body=markup.encode(errors="replace"), encoding="utf-8", kind="html")


def without_targets(markdown: str) -> str:
    """Leave out where the links and images point."""
    return _TARGET.sub("", markdown)


def _is_picture(about: str) -> bool:
    words = about.lower().replace("_", " ")
    return any(LEXICON[concept].search(words) for concept in ("image_field", "kind_of_picture"))


def _url_fields(fields: Mapping[str, Field]) -> Iterator[str]:
    """Yield the name and description of each URL field, at any depth."""
    for name, field in fields.items():
        if field.datatype.is_address:
            yield f"{name} {field.description}"
        yield from _url_fields(field.fields or {})
