"""Print rows as an aligned table, JSON Lines or CSV, for every command that takes `--format`.

A row is a dict. The row of a record is `{"source": ..., "url": ..., "record": {...}}`, and in a
table or in CSV each of its fields becomes a column. Values come from pages, so none may act as an
escape sequence in a terminal or as a formula in a spreadsheet.
"""

import csv
import re
import shutil
import sys
import tempfile
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, zip_longest
from operator import itemgetter
from typing import Any, TextIO

import msgspec
from rich.cells import cell_len

from extraction_pipeline.cli.output import CONTROLS, say
from extraction_pipeline.common.records import Packed
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.outputs.formatting import exact_text
from extraction_pipeline.outputs.wording import format_parts

RAW_CSV = "raw csv"  # the format of `export --raw`, whose cells are not changed for spreadsheets
# The control characters that CSV loses. It keeps tabs, line ends and right-to-left marks.
ESCAPES = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
# The start of a cell that a spreadsheet may run, such as "=SUM(" or "@cmd".
FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
NUMBER = re.compile(r"-?\d+(\.\d+)?(e[+-]?\d+)?")

# An ISO time in UTC, such as "2026-01-31T09:00:00.5Z". Tables show it to the second.
UTC_TIME = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)(\.\d+)?(Z|\+00:00)")
# In these columns and in a record's fields, a table shows only the start of a long text.
VALUE_COLUMNS = ("old", "new", "value")
LONGEST_VALUE = 300
GAP = "  "
# A column is squeezed to no less than this on a terminal, and padded to no more than that.
NARROWEST, WIDEST = 8, 80


def write_rows(groups: Iterable[Iterable[Row]], style: str, out: TextIO | None = None) -> None:
    """Write rows in the format `style`. Each group is one table, whose rows share their columns."""
    out = out or sys.stdout
    if style == "table":
        _write_tables(groups, out)
    elif style == "jsonl":
        out.writelines(map(_json_line, chain.from_iterable(groups)))
    else:
        # Even raw CSV is made safe on a terminal, where a page's escape sequences would act.
        cell = exact_text if style == RAW_CSV and not out.isatty() else _for_spreadsheets
        _write_csv(map(_flattened, chain.from_iterable(groups)), out, cell)
    out.flush()


def by_source(rows: Iterable[Row]) -> Iterator[Iterator[Row]]:
    """Group consecutive rows by their source."""
    return (group for _, group in groupby(rows, itemgetter("source")))


def change_rows(changes: Iterable[Row], style: str) -> Iterator[Row]:
    """Fit the changes' `parts` to a format.

    The parts are the differences inside a changed list, object or long text. JSON Lines keeps
    them, a table gives each a row in place of the change's own, and other formats leave them out.
    """
    for change in changes:
        parts = None if style == "jsonl" else change.pop("parts")
        if parts and style == "table":
            for path, old, new in format_parts(parts):
                yield change | {"field": path, "old": old, "new": new}
        else:
            yield change


def _flattened(row: Row) -> Row:
    """Make a column of each of a record's fields, beside `source`, `page_url` and `record_key`.

    If a field has one of those three names, the added column gets a `_` at its end.
    """
    if "record" not in row:
        return row
    record: Row = row["record"]
    own = {"source": row["source"], "page_url": row["url"]}
    cells = {f"{name}_" if name in record else name: value for name, value in own.items()} | record
    if "record_key" in row:
        cells["record_key_" if "record_key" in record else "record_key"] = row["record_key"]
    return cells


def _json_line(row: Row) -> str:
    line = msgspec.json.encode(row).decode()
    if not line.isascii():  # JSON allows some control characters as they are, so escape those
        line = CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", line)
    return line + "\n"


def _write_csv(rows: Iterable[Row], out: TextIO, cell: Callable[[Any], str]) -> None:
    columns: dict[str, None] = {}
    # The header needs every source's columns, so the rows wait on disk until all are seen.
    with tempfile.TemporaryFile() as waiting:
        for row in rows:
            columns |= dict.fromkeys(row)
            cells = {name: cell(value) for name, value in row.items()}
            waiting.write(msgspec.json.encode(cells) + b"\n")
        waiting.seek(0)
        writer = csv.DictWriter(out, columns, lineterminator="\n")
        if columns:
            writer.writerow({name: cell(name) for name in columns})
        writer.writerows(map(msgspec.json.decode, waiting))


def _for_spreadsheets(value: Any) -> str:
    """Return a CSV cell that a spreadsheet will not run as a formula."""
    text = ESCAPES.sub(" ", exact_text(value))
    return f"'{text}" if FORMULA.match(text) and not NUMBER.fullmatch(text) else text


def _write_tables(groups: Iterable[Iterable[Row]], out: TextIO) -> None:
    written = False
    for rows in map(iter, groups):
        if first := next(rows, None):
            if written:
                out.write("\n")
            _write_table(first, rows, out)
            written = True
    if not written and sys.stderr.isatty():
        say("No rows.")


def _write_table(first: Row, rest: Iterable[Row], out: TextIO) -> None:
    """Write aligned columns under a heading. Rich's tables are too slow for a whole change log."""
    names = list(_flattened(first))
    # The names of the columns whose long texts are cut: a record's fields, or else VALUE_COLUMNS.
    shortened = first.get("record", VALUE_COLUMNS)
    limits = [(name, LONGEST_VALUE if name in shortened else sys.maxsize) for name in names]
    cells = (
        [_one_line(_spelled(row.get(name), limit)) for name, limit in limits]
        for row in map(_flattened, chain([first], rest))
    )
    # The widths need every row, so the rows wait compressed until all are seen.
    lines = Packed[list[str]](list[str], cells, columns=len(names))
    widths = [cell_len(name) for name in names]
    for batch in lines.batches():
        widths = list(map(max, widths, map(_widest, zip(*batch, strict=True))))
    widths = [min(width, WIDEST) for width in widths]
    wraps = out.isatty()
    room = shutil.get_terminal_size().columns - len(GAP) * (len(names) - 1)
    while wraps and sum(widths) > room and max(widths) > NARROWEST:
        widths[widths.index(max(widths))] -= 1
    for row in chain([names, ["-" * width for width in widths]], lines):
        for line in _wrapped(row, widths) if wraps else [row]:
            out.write(GAP.join(map(_padded, line, widths)).rstrip() + "\n")


def _spelled(value: Any, limit: int) -> str:
    """Spell a value out for a table, with each text in it cut to `limit` characters."""
    if value is None:
        return ""
    if isinstance(value, dict):
        parts = [f"{name}: {_spelled(v, limit)}" for name, v in value.items() if v is not None]
        return ", ".join(parts)
    if isinstance(value, list):
        return "; ".join(_spelled(item, limit) for item in value)
    text = value if isinstance(value, str) else exact_text(value)
    if len(text) > limit:
        return f"{text[:limit]}… ({len(text):,} characters)"
    # Looking for the "T" first spares most cells the regular expression.
    moment = text[10:11] == "T" and UTC_TIME.fullmatch(text)
    return f"{moment[1]} {moment[2]}" if moment else text


def _one_line(text: str) -> str:
    """Replace each run of whitespace and control characters with one space."""
    if text.isprintable() and "  " not in text:
        return text.strip()
    return " ".join(CONTROLS.sub(" ", text).split())


def _widest(cells: Sequence[str]) -> int:
    return max(map(len if "".join(cells).isascii() else cell_len, cells))


def _wrapped(cells: list[str], widths: list[int]) -> Iterable[Sequence[str]]:
    parts = [
        textwrap.wrap(cell, width) if len(cell) > width else [cell]
        for cell, width in zip(cells, widths, strict=True)
    ]
    return zip_longest(*parts, fillvalue="")


def _padded(text: str, width: int) -> str:
    return text.ljust(width) if text.isascii() else text + " " * (width - cell_len(text))
