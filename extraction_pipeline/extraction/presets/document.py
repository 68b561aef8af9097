"""Read a page as one document: its title, and its main content as Markdown."""

import re

from extraction_pipeline.common.values import clean_text
from extraction_pipeline.extraction.presets.findings import Finding, Findings, Unrecognized
from extraction_pipeline.markdown import main_markdown
from extraction_pipeline.page import Page
from extraction_pipeline.sources import Schema

LONGEST_TITLE = 200
# A page is prose if this share of its text, apart from code, stands in sentences.
PROSE_SHARE = 0.5
SHORTEST_PROSE = 300  # characters
SHORTEST_SENTENCE = 50  # characters in a line that counts as sentences

# A fenced block of code, and a heading, in Markdown.
_CODE = re.compile(r"^ *(`{3,})\n.*?^ *\1$", re.DOTALL | re.MULTILINE)
_HEADING = re.compile(r"^#{1,6} +(.+)", re.MULTILINE)
_SENTENCE_END = re.compile(r"\w[.!?:;。](?:\s|$)|。")


def read_documents(schema: Schema, page: Page) -> list[Findings]:
    """Return the page's title and main text as one record, or raise Unrecognized."""
    if page.format in ("json", "feed", "excel"):
        raise Unrecognized("it holds data, and no document; leave out `preset`")
    # Reject error pages and login walls here, or their text would be stored as the document.
    if page.health.likely_fault:
        raise Unrecognized("it shows a notice or a wall in place of a document")
    if not (text := page.part(main_markdown)):
        raise Unrecognized("it has no text")
    title = _title(page, text)
    return [
        {
            "title": Finding(title, title, "the page's title") if title else None,
            "text": Finding(text, text, "the page's main content"),
        }
    ]


def is_prose(page: Page) -> bool:
    """Return True if most of the page's main content is running text."""
    lines = _CODE.sub("", page.part(main_markdown)).splitlines()
    sentences = sum(
        len(line)
        for line in lines
        if len(line) >= SHORTEST_SENTENCE
        and not line.startswith("|")  # a row of a table
        and _SENTENCE_END.search(line)
    )
    return sentences >= max(SHORTEST_PROSE, PROSE_SHARE * sum(map(len, lines)))


def _title(page: Page, text: str) -> str:
    """Return the title. A heading beats <title>, which may add the site's name or an edition."""
    if page.format == "html" and page.heading is not None:
        shown = clean_text(page.heading.text()).rstrip("¶#§🔗 ")  # a manual's anchor link
    elif page.format == "html" and page.titles:
        shown = page.titles[-1]  # <title> comes last, after the Open Graph and Twitter titles
    else:
        # Take the first Markdown heading near the top, or else the first line if it is short.
        first = text.partition("\n")[0]
        heading = _HEADING.search(_CODE.sub("", text[:1000]))
        shown = heading[1] if heading else first if len(first) <= LONGEST_TITLE else ""
    return shown[:LONGEST_TITLE]
