"""Turn a text file or a Markdown file into one line for each paragraph.

Where a line ends is the editor's choice, so a paragraph that is only wrapped anew must not differ.
"""

import re

from extraction_pipeline.common.values import clean_text

# A line of this length was ended by the editor. A shorter or a longer one ended with its words.
WRAPPED_LENGTHS = range(50, 101)

_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)
_FENCE = re.compile(r"\s*(?:```|~~~)")
_STANDS_ALONE = re.compile(r"#{1,6} |\||[-=*_~]{3,}$")
_OPENS_ITEM = re.compile(r"(?:[-*+•>]|\(?(?:\d{1,3}(?:\.\d{1,3})*|[a-z]|[ivx]{2,4})[.)]) ")


def unwrap_paragraphs(text: str) -> str:
    """Join the lines of each paragraph, and keep headings, list items, tables and code apart."""
    lines: list[str] = []
    previous, is_code = "", False
    for raw in _FRONT_MATTER.sub("", "\n".join(text.splitlines()) + "\n").splitlines():
        line = clean_text(raw)
        if is_code or _FENCE.match(raw):
            is_code ^= bool(_FENCE.match(raw))
            lines.append(raw.rstrip())
            line = ""
        elif previous and line and continues_paragraph(previous, line):
            lines[-1] += f" {line}"
        elif line:
            indent = len(raw) - len(raw.lstrip()) if _OPENS_ITEM.match(line) else 0
            lines.append(" " * indent + line)
        elif lines and lines[-1]:
            lines.append("")
        previous = line
    return "\n".join(lines).strip()


def continues_paragraph(previous: str, line: str) -> bool:
    """Return True if a line goes on with the paragraph of the line before it."""
    if _STANDS_ALONE.match(previous) or _STANDS_ALONE.match(line) or opens_item(line):
        return False
    return len(previous) in WRAPPED_LENGTHS or line[0].islower()


def opens_item(line: str) -> bool:
    """Return True if a line starts with a bullet, a list number or a quote marker."""
    return bool(_OPENS_ITEM.match(line))
