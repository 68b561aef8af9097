"""Clean up the entries of `urls`, `url_lists` and `sitemaps` as people type them."""

import os
import re
from pathlib import Path

FILE_SUFFIXES = (
    *(".html", ".htm", ".xhtml", ".mhtml", ".mht", ".md", ".markdown", ".txt", ".xml", ".gz"),
    *(".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".xlsx", ".xls", ".pdf", ".rss", ".atom"),
)
HEAD_BYTES = 16_000

_WEB = re.compile(r"https?://", re.IGNORECASE)
_HOST = re.compile(
    r"(?P<host>(?P<local>localhost|\d+(?:\.\d+){3})|(?:[\w-]+\.)+[a-z]{2,})(?::\d+)?(?:[/?]|$)",
    re.IGNORECASE,
)
# Bullets, quotes and link markup that get pasted from a word processor, a mail or Markdown.
_BULLET = re.compile(r"(?<!\S)(?:[•·–—]|\d{1,4}[.)](?= ))")
_ENCLOSED = re.compile(r"(?<!\S)(?:[“„‘«<](\S+)[”“’»>]|\[[^\[\]]*\]\((\S+)\))(?=[,;]?(?!\S))")
MISTYPED_SCHEME = re.compile(r"(?!https?://)h?t+p+s?(?::/*|;?//)", re.IGNORECASE)


def split_entries(entry: str) -> list[str]:
    """Split an entry that holds several addresses, and strip bullets and quotes from them.

    YAML joins list lines that lack their dashes into one entry.
    """
    joined = _BULLET.sub(" ", entry)
    joined = _ENCLOSED.sub(lambda found: found[1] or found[2], joined).strip()
    # A comma before "https://" separates two addresses, except inside a query string.
    joined = re.sub(r"(?<!\S)[^\s?]+", lambda m: re.sub("[,;](?=https?://)", " ", m[0]), joined)
    parts = re.split(r"[,;]?\s+(?:- ?)?", joined.removeprefix("-"))
    are_all_addresses = all(
        _WEB.match(part) or _HOST.match(part) or part.lower().endswith(FILE_SUFFIXES)
        for part in parts
    )
    # `https://shop.example/steel kettle.html` is one address.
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
    if any(os.path.lexists(each / found["host"]) for each in (folder, folder.parent)):
        return entry
    return f"{'http' if found['local'] else 'https'}://{entry}"


def _match_host(entry: str) -> re.Match[str] | None:
    """Match the host name at the start of an entry, unless it is a file name like `a.html`."""
    found = _HOST.match(entry)
    return None if not found or found["host"].lower().endswith(FILE_SUFFIXES) else found
