"""The entries of `urls` and its kin, as people type them."""

import os
import re
from pathlib import Path

from extraction_pipeline.sources.files import files_beside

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
# What comes along from a word processor, a mail or Markdown.
_BULLET = re.compile(r"(?<!\S)(?:[•·–—]|\d{1,4}[.)](?= ))")
_ENCLOSED = re.compile(r"(?<!\S)(?:[“„‘«<](\S+)[”“’»>]|\[[^\[\]]*\]\((\S+)\))(?=[,;]?(?!\S))")
MISTYPED_SCHEME = re.compile(r"(?!https?://)h?t+p+s?(?::/*|;?//)", re.IGNORECASE)


def split_entries(entry: str) -> list[str]:
    """YAML joins lines that lack their dashes into one."""
    joined = _ENCLOSED.sub(lambda found: found[1] or found[2], _BULLET.sub(" ", entry)).strip()
    # Within a query, a comma before an address may be the address's own.
    joined = re.sub(r"(?<!\S)[^\s?]+", lambda m: re.sub("[,;](?=https?://)", " ", m[0]), joined)
    parts = re.split(r"[,;]?\s+(?:- ?)?", joined.removeprefix("-"))
    are_whole = all(
        _WEB.match(part) or _HOST.match(part) or part.lower().endswith(FILE_SUFFIXES)
        for part in parts
    )
    # `https://shop.example/steel kettle.html` is one address.
    is_mixed = _WEB.match(entry) and not all(_WEB.match(p) or _is_host(p) for p in parts)
    return parts if are_whole and not is_mixed else [entry]


def with_scheme(entry: str, folder: Path) -> str:
    """`shop.example/kettles` is a web page, unless a file or a folder has that name."""
    found = _is_host(entry)
    if not found or "*" in entry:
        return entry
    if any(os.path.lexists(each / found["host"]) for each in (folder, folder.parent)):
        return entry
    return f"{'http' if found['local'] else 'https'}://{entry}"


def is_url_list(entry: str, folder: Path, *, may_be_table: bool) -> bool:
    """Whether a file under `urls` lists pages, as opposed to being one."""
    if _WEB.match(entry) or "*" in entry:
        return False
    suffix = Path(entry).suffix.lower()
    if suffix not in (".txt", ".csv", ".tsv", ".json") or not (
        found := files_beside(folder, entry)
    ):
        return suffix == ".xlsx"
    try:
        with found[0][1].open("rb") as file:
            head = file.read(HEAD_BYTES).replace(b"\0", b"").decode("ascii", "ignore")
    except OSError:
        return False
    if suffix == ".json":
        return bool(re.match(r'\s*\[\s*"https?:', head))
    lines = [line.strip(' "') for line in head.splitlines() if line.strip()[:1] not in ("", "#")]
    rows = lines[1:-1] or lines[-1:]  # the first may be a heading, and the last may be cut
    if suffix == ".txt" or may_be_table:
        is_one_column = suffix == ".txt" or not re.search("[,;\t]", "".join(lines[:1]))
        is_plain = all(_WEB.match(row) and len(row.split()) == 1 for row in rows)
        return bool(rows) and is_one_column and is_plain
    return len(lines) > 2 and any(map(_WEB.search, rows))


def _is_host(entry: str) -> re.Match[str] | None:
    found = _HOST.match(entry)
    return None if not found or found["host"].lower().endswith(FILE_SUFFIXES) else found
