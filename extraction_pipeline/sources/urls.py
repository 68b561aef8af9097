"""Interpret the entries of `urls`, `url_lists` and `sitemaps` as people type them.

An entry may lack its scheme ("shop.example/kettles"), hold several addresses that were pasted
together, or name a file. Such a file can be a list of pages to visit, or a table that is itself the
data.
"""

import os
import re
import zipfile
import zlib
from pathlib import Path

from extraction_pipeline.sources.source import SourceFile, files_beside

FILE_SUFFIXES = (
    *(".html", ".htm", ".xhtml", ".mhtml", ".mht", ".md", ".markdown", ".txt", ".xml", ".gz"),
    *(".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".xlsx", ".xls", ".pdf", ".rss", ".atom"),
)
HEAD_BYTES = 16_000

_WEB = re.compile(r"https?://", re.IGNORECASE)
# A URL with no scheme, such as "shop.example/kettles" or "localhost:8000".
_HOST = re.compile(
    r"(?P<host>(?P<local>localhost|\d+(?:\.\d+){3})|(?:[\w-]+\.)+[a-z]{2,})(?::\d+)?(?:[/?]|$)",
    re.IGNORECASE,
)
# Bullets, quotes and link markup that get pasted from a word processor, a mail or Markdown.
_BULLET = re.compile(r"(?<!\S)(?:[•·–—]|\d{1,4}[.)](?= ))")
# An address written as “url”, <url> or [label](url).
_ENCLOSED = re.compile(r"(?<!\S)(?:[“„‘«<](\S+)[”“’»>]|\[[^\[\]]*\]\((\S+)\))(?=[,;]?(?!\S))")
# Such as "htp://", "https:/" or "http//".
MISTYPED_SCHEME = re.compile(r"(?!https?://)h?t+p+s?(?::/*|;?//)", re.IGNORECASE)

LIST_SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".xlsx")
WORKBOOK_HEAD_BYTES = 1_000_000  # how much is read of each XML file inside a workbook

_ADDRESS = re.compile(r"https?://[^\s\"<>,;|]+", re.IGNORECASE)
_PICTURE = re.compile(r"\.(?:jpe?g|png|gif|webp|avif|svg)(?:\?|$)", re.IGNORECASE)
_PICTURE_HEADING = re.compile(r"(?:image|img|photo|picture|thumb|logo)\w*[ _-]?(?:url|link|src)?")
_PAGE_HEADING = re.compile(r"url|link|page|address|site")


def split_entries(entry: str) -> list[str]:
    """Split an entry that holds several addresses, and strip bullets and quotes from them.

    YAML joins list lines that lack their dashes into one entry.
    """
    joined = _BULLET.sub(" ", entry)
    joined = _ENCLOSED.sub(lambda found: found[1] or found[2], joined).strip()
    # A comma before "https://" separates two addresses, except inside a query string.
    joined = re.sub(r"(?<!\S)[^\s?]+", lambda m: re.sub("[,;](?=https?://)", " ", m[0]), joined)
    # Split at whitespace, dropping a comma or semicolon before it and a list's dash after it.
    parts = re.split(r"[,;]?\s+(?:- ?)?", joined.removeprefix("-"))
    are_all_addresses = all(
        _WEB.match(part) or _HOST.match(part) or part.lower().endswith(FILE_SUFFIXES)
        for part in parts
    )
    # `https://shop.example/steel kettle.html` is one address: it starts as a URL, and a later part
    # is only a file's name.
    has_space_in_path = _WEB.match(entry) and not all(
        _WEB.match(p) or _match_host(p) for p in parts
    )
    return parts if are_all_addresses and not has_space_in_path else [entry]


def with_scheme(entry: str, folder: Path) -> str:
    """Add the missing scheme to an entry such as `shop.example/kettles`.

    The entry is left alone if it is a glob, or if a file or folder has the host's name.
    """
    found = _match_host(entry)
    if not found or "*" in entry:
        return entry
    # A relative path may start at the source file's `folder`, or at the data folder above it.
    if any(os.path.lexists(each / found["host"]) for each in (folder, folder.parent)):
        return entry
    return f"{'http' if found['local'] else 'https'}://{entry}"


def is_url_list(entry: str, folder: Path, options: SourceFile) -> bool:
    """Return True if the entry names a local file whose start looks like a list of pages.

    JSON must be a list of addresses. A text file must have one address on each line, and so must a
    table under `records: many`, in its only column. Any other table needs three lines, an address
    that is not a picture's in over a quarter of its rows, and headings that do not name only
    pictures.
    """
    suffix = Path(entry).suffix.lower()
    if _WEB.match(entry) or "*" in entry or suffix not in LIST_SUFFIXES:
        return False
    if not (found := files_beside(folder, entry)):
        return False
    _, path = found[0]
    try:
        if suffix == ".xlsx":
            return _is_list_workbook(path, options)
        with path.open("rb") as file:
            # Dropping NULs and other bytes beyond ASCII makes addresses readable in UTF-16 too.
            head = file.read(HEAD_BYTES).replace(b"\0", b"").decode("ascii", "ignore")
    except (OSError, zipfile.BadZipFile, zlib.error):
        return False  # the visit reports what is wrong with it
    if suffix == ".json":
        return bool(re.match(r'\s*\[\s*"https?:', head))
    lines = [line.strip(' "') for line in head.splitlines() if line.strip()[:1] not in ("", "#")]
    rows = lines[1:-1] or lines[-1:]  # the first may be a heading, and the last may be cut
    # With `records: many`, a table that has links among its columns is itself the data.
    if suffix == ".txt" or options.records == "many":
        is_one_column = suffix == ".txt" or not re.search("[,;\t]", "".join(lines[:1]))
        has_only_addresses = all(_WEB.match(row) and len(row.split()) == 1 for row in rows)
        return bool(rows) and is_one_column and has_only_addresses
    has_many_pages = sum(map(_has_page_url, rows)) > len(rows) / 4
    return len(lines) > 2 and has_many_pages and not _heads_only_pictures(lines[0])


def _match_host(entry: str) -> re.Match[str] | None:
    """Match the host name at the start of an entry, unless it is a file name like `a.html`."""
    found = _HOST.match(entry)
    return None if not found or found["host"].lower().endswith(FILE_SUFFIXES) else found


def _is_list_workbook(path: Path, options: SourceFile) -> bool:
    """Return True if a workbook has links to pages, and the source does not read its columns."""
    with zipfile.ZipFile(path) as book:
        parts = [
            name for name in book.namelist() if re.match("xl/(sharedStrings|worksheets/)", name)
        ]
        heads = (book.open(name).read(WORKBOOK_HEAD_BYTES) for name in parts)
        xml = b"".join(heads).decode(errors="ignore")
    # The cells' texts (<t> elements) and the targets of hyperlinks.
    texts = re.findall(r'(?:<(?:\w+:)?t(?: [^>]*)?>|Target=")([^<"]+)', xml)
    # Any cell may be a heading. Spell each as a field's name: "Unit price (EUR)" is unit_price.
    headings = {re.sub(r"\W+", "_", text.lower().partition("(")[0].strip()) for text in texts}
    asks_for_columns = (
        options.records == "many" and options.fields and headings >= set(options.fields)
    )
    # The cells are not read by row, so all the short texts stand in for the headings.
    short = " ".join(text for text in texts if len(text) < 30 and not _WEB.match(text))
    has_pages = any(map(_has_page_url, texts)) and not _heads_only_pictures(short)
    # `path` names a sheet to read as data.
    return has_pages and not (options.path or asks_for_columns)


def _has_page_url(text: str) -> bool:
    return any(not _PICTURE.search(address) for address in _ADDRESS.findall(text))


def _heads_only_pictures(headings: str) -> bool:
    """Return True if the headings name a column of images, and none of pages."""
    others, pictures = _PICTURE_HEADING.subn("", headings.lower())
    return bool(pictures) and not _PAGE_HEADING.search(others)
