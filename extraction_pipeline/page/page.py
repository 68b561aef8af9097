"""Define `Page`: one page's bytes, with everything that readers derive from them.

Every reader asks the same `Page`, so a page is interpreted once and in one way. Each property is
computed on first use: `Page(b"<h1>Kettle</h1><p>$20</p>").amounts` parses the HTML, outlines its
visible text and finds the sums of money in that, and does nothing else.
"""

from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from typing import Any, cast

# In Python 3.11, functools.cached_property shares one lock, so threads could not parse in parallel.
from propcache import cached_property
from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode
from w3lib.encoding import html_encoding, html_to_unicode

from extraction_pipeline.common.lexicon import LEXICON, Lexicon
from extraction_pipeline.common.values import Locale, resolve_url
from extraction_pipeline.page.content.amounts import Amounts
from extraction_pipeline.page.content.labels import Labels
from extraction_pipeline.page.content.links import PageLinks
from extraction_pipeline.page.content.regions import Region, Regions, Skips, content_outline
from extraction_pipeline.page.content.titles import find_heading, page_titles, template_of
from extraction_pipeline.page.dom.outline import Outline, Text, read_outline
from extraction_pipeline.page.dom.raw_html import (
    MAX_OUTLINED_ELEMENTS,
    check_elements,
    check_nesting,
)
from extraction_pipeline.page.dom.styles import StyledTree
from extraction_pipeline.page.dom.superscripts import superscript_note_marks
from extraction_pipeline.page.dom.visibility import (
    MAY_RAISE,
    decode_masked_emails,
    hidden_wrappers,
    is_rendered,
)
from extraction_pipeline.page.formats import (
    detect_format,
    is_pdf,
    read_document,
    without_cdata,
)
from extraction_pipeline.page.groups import GroupFinder
from extraction_pipeline.page.health import PageHealth
from extraction_pipeline.page.pager.pager import Pager
from extraction_pipeline.page.parsed_page import Format, Kind, Part
from extraction_pipeline.page.search import Occurrence, TextIndex, ValueFinder
from extraction_pipeline.page.structured_data import PageData, SchemaOrg
from extraction_pipeline.sources import Field
from extraction_pipeline.sources.options import CsvOptions

# An excerpt takes these cached properties from its whole page, and computes the others anew.
_SHARED_WITH_EXCERPTS = (
    "format",
    "tree",
    "locale",
    "titles",
    "heading",
    "regions",
    "data",
    "schema_org",
)
_LANGUAGE_TAGS = 'meta[http-equiv="content-language" i], meta[property="og:locale"]'
_OWN_ADDRESS = 'link[rel="canonical"][href^="http"], meta[property="og:url"][content^="http"]'


@dataclass(eq=False)
class Page:
    """Hold a page's bytes, and derive each view of them once, on first use."""

    body: bytes
    url: str = ""  # as listed or linked
    final_url: str = ""  # after redirects
    encoding: str | None = None  # as the server declared it
    kind: Kind = "html"
    context: Mapping[str, Any] = field(default_factory=dict)  # the source's `context`
    fetched_at: datetime | None = None
    lexicon: Lexicon = LEXICON  # with the source's own phrases
    csv: CsvOptions = CsvOptions()  # noqa: RUF009, as it is frozen
    field_names: Collection[str] = ()  # the source's fields, used to recognize a CSV file's heading

    @cached_property
    def format(self) -> Format:
        """Return the page's format, as detected from its content."""
        return detect_format(self)

    @cached_property
    def document(self) -> Any:
        """Return the page as plain data, for JMESPath. Raises PipelineError if it is cut off."""
        return read_document(self)

    @cached_property
    def text(self) -> str:
        """Return the decoded body, or the text of a PDF."""
        if is_pdf(self.body):
            return str(self.document["text"])
        return html_to_unicode(self._content_type, self.body, url=self.url)[1]

    @cached_property
    def tree(self) -> LexborHTMLParser:
        """Return the parsed HTML, which no reader may change.

        Raises PipelineError on absurd nesting.
        """
        # Lexbor reads UTF-8 itself, and decoding first would add a third to the parse.
        is_utf8 = html_encoding(self._content_type, self.body, url=self.url) == "utf-8"
        html = self.body.removeprefix(BOM_UTF8) if is_utf8 else self.text.encode()
        if self.format == "feed":
            html = without_cdata(self.text).encode()
        check_nesting(html, self.url)
        # A StyledTree also indexes the page's style rules. In a browser's copy of a page, they are
        # already applied.
        has_own_styles = b"<style" in html and not is_rendered(html)
        parser = StyledTree if has_own_styles else LexborHTMLParser
        # Without events, Lexbor leaves each element with what the source has in it.
        tree = parser(html, options=LexborDocumentOptions.WO_EVENTS)
        # Look for masked email addresses, and for raised text that may be a footnote's mark.
        # One search of the tree is quicker than several of the bytes, and mostly finds nothing.
        if tree.css_first(f"[data-cfemail], {MAY_RAISE}"):
            decode_masked_emails(tree)
            superscript_note_marks(tree)
        return tree

    @cached_property
    def outline(self) -> Outline:
        """Return the outline of what a visitor sees."""
        check_elements(self.body, self.url, MAX_OUTLINED_ELEMENTS)
        return read_outline(self.tree.body, shown=self.hidden_wrappers)

    @cached_property
    def full_outline(self) -> Outline:
        """Return the outline with closed tabs, menus of options and all else that is hidden."""
        check_elements(self.body, self.url, MAX_OUTLINED_ELEMENTS)
        return read_outline(self.tree.root, with_hidden=True)

    @property
    def text_index(self) -> TextIndex:
        """Return the index of the full outline, which says where texts and elements stand."""
        return self.part(TextIndex)

    @cached_property
    def content(self) -> "Page":
        """Return an excerpt with only the page's own content, for reading its one subject."""
        return self.excerpt()

    def excerpt(self, skips: Skips | None = None) -> "Page":
        """Return a copy whose outline, labels, amounts and groups cover only its own content.

        `skips` is asked about each element, and returns True to leave it out as well.
        """
        excerpt = replace(self)
        # A cached property lives in `vars`, so writing there sets its value in advance.
        vars(excerpt).update({name: getattr(self, name) for name in _SHARED_WITH_EXCERPTS})
        vars(excerpt).update(outline=content_outline(self, self.regions, skips), content=excerpt)
        self._excerpts.append(excerpt)
        return excerpt

    def release(self) -> None:
        """Free the tree now. Reference cycles would keep it until the garbage collector runs."""
        for excerpt in self._excerpts:
            excerpt.release()
        # Drop every cached property. The page stays usable, and computes them again if asked.
        for name in vars(self).keys() - {each.name for each in fields(self)}:
            del vars(self)[name]

    @cached_property
    def _excerpts(self) -> list["Page"]:
        return []

    @cached_property
    def hidden_wrappers(self) -> set[int]:
        """Return the `mem_id` of what hides most of the page, until a script has run."""
        return hidden_wrappers(self.tree)

    @cached_property
    def titles(self) -> list[str]:
        """Return the titles in the page's <title> and meta tags."""
        return page_titles(self)

    @cached_property
    def heading(self) -> LexborNode | None:
        """Return the element that names the page's subject."""
        return find_heading(self)

    @cached_property
    def template(self) -> tuple[str, ...]:
        """Name the site and the elements around the heading, which a template's pages share."""
        return template_of(self)

    @property
    def heading_text(self) -> str:
        """Return the text of the page's heading, or ""."""
        return self.heading.text(strip=True) if self.heading else ""

    @cached_property
    def regions(self) -> Regions:
        """Return the lookup that tells main content from menus, sidebars and the like."""
        return Regions(self)

    @cached_property
    def main_texts(self) -> list[Text]:
        """Return the texts of the main content, without those of menus, sidebars and the like."""
        texts = self.outline.texts
        return [text for text in texts if self.regions.of(text.element.node) is Region.MAIN]

    @cached_property
    def labels(self) -> Labels:
        """Return the page's labelled values."""
        return Labels(self)

    @cached_property
    def amounts(self) -> Amounts:
        """Return the page's sums of money, with their roles."""
        return Amounts(self)

    @cached_property
    def groups(self) -> GroupFinder:
        """Return the page's lists of records."""
        return GroupFinder(self)

    @cached_property
    def pager(self) -> Pager:
        """Return the page's pagination: its next link, its button and its stated count."""
        return Pager(self)

    @cached_property
    def links(self) -> PageLinks:
        """Return the addresses that the page links to."""
        return PageLinks(self)

    @cached_property
    def health(self) -> PageHealth:
        """Return the checks for error pages, walls and cut-off markup."""
        return PageHealth(self)

    @cached_property
    def data(self) -> PageData:
        """Return the page's JSON-LD, microdata, meta tags and script state."""
        return PageData(self.tree)

    @cached_property
    def schema_org(self) -> SchemaOrg:
        """Return the page's schema.org items."""
        return SchemaOrg(self.data)

    def find(self, value: Any, field: Field, within: Sequence[LexborNode] = ()) -> list[Occurrence]:
        """Return the places that show one value of a field, however they write it."""
        return self.part(ValueFinder).find(value, field, within)

    def part(self, read: Callable[["Page"], Part]) -> Part:
        """Return `read(page)`, computed once per page, so that readers can cache their own data."""
        if read not in self._parts:
            self._parts[read] = read(self)
        return cast(Part, self._parts[read])

    @cached_property
    def _parts(self) -> dict[object, object]:
        return {}

    @property
    def _content_type(self) -> str | None:
        return self.encoding and f"charset={self.encoding}"

    @cached_property
    def locale(self) -> Locale:
        """Return the context in which this page's numbers, dates and links are read."""
        base_url, language = self.final_url or self.url, ""
        if not base_url.startswith("http"):  # a saved file
            base_url = str(self.context.get("base_url") or base_url)
        if self.format == "html" and (root := self.tree.root) and (head := self.tree.head):
            language = root.attributes.get("lang") or root.attributes.get("xml:lang") or ""
            if not language and (tag := head.css_first(_LANGUAGE_TAGS)):
                language = (tag.attributes.get("content") or "").partition(",")[0].replace("_", "-")
            if not base_url.startswith("http") and (own := head.css_first(_OWN_ADDRESS)):
                base_url = own.attributes.get("href") or own.attributes.get("content") or ""
            if base := head.css_first("base[href]"):
                base_url = resolve_url(base.attributes["href"] or "", base_url) or base_url
        return Locale(
            language=str(self.context.get("language") or language),
            country=str(self.context.get("country") or ""),
            currency=str(self.context.get("currency") or ""),
            timezone=str(self.context.get("timezone") or ""),
            base_url=base_url,
            now=self.fetched_at,
            lexicon=self.lexicon,
        )
