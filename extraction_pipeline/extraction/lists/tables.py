"""Find the columns of an HTML table that has headings.

Each column of the table gives one column of texts, and may give more. A cell with a link adds
"<heading> url", one with a struck-out price adds `list_price`, and one with several values, such
as a name above a code, adds "<heading> 1" and "<heading> 2".

A long table's middle rows were cut from the page, and come as `PlainRow`s of texts and links. A
cell of the other rows covers the page's texts from position `start` up to `end`. A column
`is_usual` if it becomes a field by default.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from extraction_pipeline.common.values.columns import RAISED_DIGITS
from extraction_pipeline.extraction.lists.columns import (
    MIN_SHARE,
    ListColumn,
    by_column,
    price_columns,
)
from extraction_pipeline.extraction.paths.names import is_called
from extraction_pipeline.page import Page
from extraction_pipeline.page.dom.superscripts import is_note_mark, may_be_cents, to_superscript
from extraction_pipeline.page.dom.visibility import MAY_RAISE, raises_content
from extraction_pipeline.page.formats import joined_path
from extraction_pipeline.page.groups import RepeatedGroup, Row, RowCell
from extraction_pipeline.page.groups.cells import cells_of
from extraction_pipeline.page.groups.rows import text_between
from extraction_pipeline.page.long_tables import MARK, PlainRow

# A footnote's mark in a heading, such as "[1]" or the "²" of "2025²". "[m]" is a unit and stays.
_NUMBERED_NOTE = re.compile(rf"\[ ?\d{{1,3}} ?\]|(?<=\d) ?[{RAISED_DIGITS}]+")
_WORDED_NOTE = re.compile(r"(?:\[ ?(?:\w+ )?(?:\d{1,3}|[a-z]) ?\] ?)+")  # "[note 1]"
_MAX_PARTS = 4  # the most parts that a table's cell is split into
_OWN_LINKS = 0.9  # a column gives the rows' `url` if over this share of rows have distinct links


def table_columns(
    page: Page, group: RepeatedGroup, omitted: dict[str, list[PlainRow]]
) -> Iterator[ListColumn]:
    """Yield each column, then its former prices, its parts and its links.

    `omitted` has the rows that `shorten_long_tables` cut from the page.
    """
    row_numbers, cut_rows = _numbered(page, group, omitted)
    total = len(row_numbers) + len(cut_rows)
    # A cut row has lost the borders between a cell's texts, so if it had several, none is split.
    can_split = not any(row.is_joined for row in cut_rows.values())
    has_url = False
    for key, group_cells in by_column(group.cells).items():
        cells = {row_numbers[number]: cell for number, cell in group_cells.items()}
        # The key is the column's index, or "sequel" for a wide second row under each record.
        place = int(key) if key.isdigit() else -1
        label = _NUMBERED_NOTE.sub("", next(iter(cells.values())).label).strip()
        heading = label or ("description" if key == "sequel" else f"column {place + 1}")
        cut_texts = {
            n: row.texts[place] for n, row in cut_rows.items() if 0 <= place < len(row.texts)
        }
        texts = {number: _text(page, cell, label) for number, cell in cells.items()} | cut_texts
        is_usual = _has_values(page, cells, texts) and bool(label or any(texts.values()))

        # A cell that shows two prices keeps today's, and the former one gets its own column.
        # `reduced` has the former prices of those cells, by row number.
        amounts = {number: page.amounts.inside(cell) for number, cell in cells.items()}
        price, former = price_columns(page, amounts)
        reduced = {number: text for number, text in former.texts.items() if number in price.texts}
        texts |= {number: price.texts[number] for number in reduced}
        yield ListColumn(heading, texts, is_usual=is_usual, is_headed=True)
        if price.texts:
            yield ListColumn(
                f"former {heading}",
                reduced,
                type="price",
                field="list_price",
                is_usual=bool(reduced),
            )

        contents = {number: Row.of(page.outline, cell.element) for number, cell in cells.items()}
        if is_usual and can_split and not reduced:
            yield from _parts(page, heading, contents, cut_texts)

        links = {n: row.links[0].attribute("href") for n, row in contents.items() if row.links}
        links |= {n: row.links[place] for n, row in cut_rows.items() if place in row.links}
        if links:
            # The first column of distinct links is the field `url`. Another is named after its
            # heading, or is `link_url` if it has none.
            is_own = not has_url and len(set(links.values())) > _OWN_LINKS * total
            has_url |= is_own
            name = "url" if is_own else "" if label else "link_url"
            is_common = len(links) >= MIN_SHARE * total
            yield ListColumn(f"{heading} url", links, type="url", field=name, is_usual=is_common)


def _numbered(
    page: Page, group: RepeatedGroup, omitted: dict[str, list[PlainRow]]
) -> tuple[list[int], dict[int, PlainRow]]:
    """Return the group's row numbers in the whole table, and the omitted rows by their numbers."""
    row_numbers: list[int] = []
    cut_rows: dict[int, PlainRow] = {}
    own = {row.element for row in group.rows}
    sections = dict.fromkeys(row.element.parent for row in group.rows)
    # Omitted rows may follow one that is no record, such as a repeated heading.
    for element in (each for part in sections if part for each in page.outline.children(part)):
        if element in own:
            row_numbers.append(len(row_numbers) + len(cut_rows))
        # The attribute MARK names the run of rows that was cut after this one.
        following = omitted.get(element.attribute(MARK), []) if omitted else []
        records = [each for each in following if each.texts != group.headers]
        cut_rows.update(enumerate(records, len(row_numbers) + len(cut_rows)))
    return row_numbers, cut_rows


def _text(page: Page, cell: RowCell, heading: str) -> str:
    """Return a cell's text without the marks of footnotes, or else what its icon stands for."""
    if not cell.text:
        icon = cell.element.node.css_first("[alt], [aria-label], [title]")
        if not (icon and heading) or is_called("image", joined_path("", heading)):
            return ""
        return next(filter(None, map(icon.attrs.get, ("alt", "aria-label", "title"))), "").strip()
    if cell.end - cell.start < 2 or not cell.element.node.css_first(MAY_RAISE):
        return cell.text
    outline, text = page.outline, ""
    for is_raised, run in groupby(range(cell.start, cell.end), lambda at: _is_raised(page, at)):
        places = list(run)
        part = text_between(outline, places[0], places[-1] + 1)
        # Two raised digits after a whole number stay raised, as in "12⁹⁹", so that the column's
        # parser can decide if they are cents. A footnote's mark is dropped.
        if is_raised and may_be_cents(text, part):
            text += to_superscript(part)
        elif not (is_raised and _is_note(text, part)):
            text += part if outline.texts[places[0]].touches else f" {part}"
    return text.strip()


def _is_raised(page: Page, position: int) -> bool:
    """Return True if a text is superscript, by its element or one of 3 ancestors."""
    return any(
        raises_content(each.node) for each in page.outline.texts[position].element.upwards(4)
    )


def _is_note(before: str, raised: str) -> bool:
    # When the page was parsed, the marks after numbers were respelt in raised digits, as "120¹".
    is_converted = raised[0] in RAISED_DIGITS and before[-1:].isdigit()
    return is_converted or is_note_mark(before, raised) or bool(_WORDED_NOTE.fullmatch(raised))


def _has_values(page: Page, cells: dict[int, RowCell], texts: dict[int, str]) -> bool:
    """Return False for a column of buttons or pictures. An empty one may yet get values."""
    if not any(texts.values()):
        # The column is really empty only if no cell has a child element, such as a picture.
        return all(cell.element.last == cell.element.index for cell in cells.values())
    return not all(_has_only_actions(page, cell, texts[n]) for n, cell in cells.items())


def _has_only_actions(page: Page, cell: RowCell, text: str) -> bool:
    """Return True if a cell is empty, or has only links and buttons such as "Edit" or an icon."""
    if not cell.text:
        return not text or bool(cell.element.node.css_first("a, button"))
    return all(
        page.lexicon["row_action"].fullmatch(each.text.lower())
        and any(around.tag in ("a", "button") for around in each.element.upwards(3))
        for each in page.outline.texts[cell.start : cell.end]
    )


def _parts(
    page: Page, heading: str, rows: dict[int, Row], unsplit: dict[int, str]
) -> Iterator[ListColumn]:
    """Split the cells that hold several values, such as a name and below it a number.

    `unsplit` has the texts of the omitted rows, which have one value each.
    """
    if all(row.end - row.start < 2 for row in rows.values()):
        return
    pieces = zip(rows, cells_of(page.outline, list(rows.values())), strict=True)
    parts = {n: [each for each in own if not _is_raised(page, each.start)] for n, own in pieces}
    split = sum(len(own) > 1 for own in parts.values())
    for place in range(_MAX_PARTS if split else 0):
        if cells := {number: own[place] for number, own in parts.items() if len(own) > place}:
            label = Counter(cell.label for cell in cells.values()).most_common(1)[0][0]
            texts = {number: cell.text for number, cell in cells.items()}
            # An omitted row's one value is its first part.
            texts |= {} if place else unsplit
            is_usual = min(split, len(cells)) >= MIN_SHARE * (len(rows) + len(unsplit))
            yield ListColumn(label or f"{heading} {place + 1}", texts, is_usual=is_usual)
