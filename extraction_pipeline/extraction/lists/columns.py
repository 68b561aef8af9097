"""Find the columns of a page's list, whether it is made of cards or is a table."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice

from extraction_pipeline.common.values import read_stock
from extraction_pipeline.common.values.columns import RAISED_DIGITS, StoredNumber
from extraction_pipeline.extraction.paths.names import is_called
from extraction_pipeline.extraction.presets.findings import Finding
from extraction_pipeline.extraction.presets.product.identifiers import first_picture
from extraction_pipeline.extraction.presets.product.offer import card_prices
from extraction_pipeline.page import Amount, Element, Page
from extraction_pipeline.page.dom.elements import is_named, spell_out
from extraction_pipeline.page.dom.superscripts import is_note_mark, may_be_cents, to_superscript
from extraction_pipeline.page.dom.visibility import MAY_RAISE, raises_content
from extraction_pipeline.page.formats import joined_path
from extraction_pipeline.page.groups import RepeatedGroup, Row, RowCell, Title
from extraction_pipeline.page.groups.cells import cells_of, is_amount
from extraction_pipeline.page.groups.rows import element_signature, text_between
from extraction_pipeline.page.long_tables import MARK, PlainRow

# Represent the columns of a list, and build those that cards and tables have in common.
# --------------------------------------------------------------------------------------------------

RARE = 0.3  # the share of rows below which a cell is a badge, and no column
SUMMARY_LENGTH = 80
_SAMPLE_ROWS = 200
# A reference such as "No. 2024/117": at least three digits, and neither a year nor a date.
_REFERENCE = (
    r"(?:(?i:n[or]s?\.|n[°º]|№|#) ?)?(?!\d{1,4}[-./]\d\d?[-./]\d{2,4}\b|(?:19|20)\d\d(?![-/\w]))"
    r"(?P<number>(?=(?:[-/.:A-Z]*\d){3})[A-Z\d]+(?:[-/.:,][A-Za-z\d]+)*)"
)
_NAME = r"(?P<text>[^\W\d]\S* .+?)"
# Match "2024/117: Road works" and "Road works (2024/117)".
_WITH_REFERENCE = (
    re.compile(rf"{_REFERENCE}(?:[,:]| [-–—|])? {_NAME}"),
    re.compile(rf"{_NAME}(?:[,:] | [-–—|] | [(\[]){_REFERENCE}[)\]]?"),
)


@dataclass
class ListColumn:
    """Hold a column's texts, with the name that the page suggests for it."""

    name: str  # any text; empty if the page suggests none
    texts: dict[int, str]  # by the row's number
    type: str = ""  # empty if it must be inferred from the texts
    field: str = ""  # the name of its field, where that is not the column's own
    is_usual: bool = True  # enough rows have it for it to become a field by default
    is_headed: bool = False  # a table's own column, and not one derived from its parts or links


def by_column(rows: list[list[RowCell]]) -> dict[str, dict[int, RowCell]]:
    """Group the rows' cells by column, and then by row number."""
    columns: defaultdict[str, dict[int, RowCell]] = defaultdict(dict)
    for number, cells in enumerate(rows):
        for cell in cells:
            columns[cell.column][number] = cell
    return columns


def price_columns(page: Page, amounts: dict[int, list[Amount]]) -> list[ListColumn]:
    """Return the columns of the price and the former price, from each row's amounts."""
    columns = [ListColumn("price", {}, "price"), ListColumn("list_price", {}, "price")]
    for number, own in amounts.items():
        prices = card_prices(page, own, [])
        for column, found in zip(columns, (prices.price, prices.list_price), strict=True):
            if isinstance(found, Finding):
                text = f"{found.value} {found.currency or ''}"
                column.texts[number] = StoredNumber(text.strip())
    return columns


def split_reference(column: ListColumn, *, is_usual: bool) -> Iterator[ListColumn]:
    """Split texts that are a reference and a name, as those of notices and cases often are."""
    first = list(islice(column.texts.values(), _SAMPLE_ROWS))
    if column.type == "url" or any(len(text) > 3 * SUMMARY_LENGTH for text in first):
        return
    pattern = max(_WITH_REFERENCE, key=lambda each: sum(bool(each.fullmatch(t)) for t in first))
    if not any(map(pattern.fullmatch, first)):
        return
    found = {n: match for n, text in column.texts.items() if (match := pattern.fullmatch(text))}
    # There must be several different references, and more than half as many as there are rows.
    has_distinct_numbers = len({match["number"] for match in found.values()}) > max(
        1, len(column.texts) / 2
    )
    is_usual = is_usual and has_distinct_numbers and column.is_usual
    for part in ("number", "text") if is_usual or column.is_headed else ():
        texts = {n: match[part] for n, match in found.items()}
        yield ListColumn(f"{column.name} {part}", texts, "text", is_usual=is_usual)


# Derive a name from the markup, for a cell that has no header and no label.
# --------------------------------------------------------------------------------------------------

_USUAL_NAMES = (
    *("salary", "company", "location", "author", "brand", "sku", "date"),
    *("reviews", "rating", "category", "tags", "description"),
)


def name_in_markup(cell: RowCell) -> str:
    """Return a name from a cell's attributes, or from a class that is no mere style."""
    # The cell and up to 2 ancestors, while they add at most one text.
    around = list(cell.element.upwards(3, cell.element.size + 1))
    for element in around:
        if declared := element.attribute("itemprop") or element.attribute("data-label"):
            return spell_out(declared)
        if element.tag == "time":
            return "date"
        for name in _USUAL_NAMES:
            if element.is_named(f"{name}_column"):
                return name
    for element in around[:2]:
        classes = element.attribute("class").split()
        own = spell_out(classes[0].rpartition("__")[2]) if len(classes) == 1 else ""
        if own and not is_named(own, "style_markup") and not any(map(str.isdigit, classes[0])):
            return own
    return ""


# Find the columns of cards, and of other rows that have no headers.
# --------------------------------------------------------------------------------------------------


def card_columns(page: Page, group: RepeatedGroup) -> Iterator[ListColumn]:
    """Yield the columns of a list of cards: title, prices, link, image and other values."""
    titles = dict(enumerate(group.titles))
    amounts = map(group.amounts_in, group.rows, (title.cell for title in group.titles))
    prices = price_columns(page, dict(enumerate(amounts)))
    is_job_list = _shows_pay(page, group)
    is_shop = len(prices[0].texts) >= RARE * len(titles) and not is_job_list
    is_titled = sum(bool(title.text) for title in titles.values()) > len(titles) / 2
    if is_titled := is_titled and (is_shop or group.head is None):
        texts = {number: title.text for number, title in titles.items()}
        yield ListColumn("name" if is_shop else "title", texts, "text")
    if is_shop:
        yield from prices
    yield ListColumn(
        "url", {n: t.link.attribute("href") for n, t in titles.items() if t.link}, "url"
    )
    images = (first_picture(row.inside(page.outline, "image"), page.locale) for row in group.rows)
    yield ListColumn("image", {n: image.value for n, image in enumerate(images) if image}, "url")
    for column in by_column(_other_cells(page, group, is_titled, is_shop)).values():
        if len(column) >= RARE * len(titles):
            texts = {number: _machine_date(cell) or cell.text for number, cell in column.items()}
            cells = list(column.values())
            is_pay = is_job_list and not cells[0].label and is_amount(page, cells[0])
            yield ListColumn("salary" if is_pay else _name(page, cells), texts)


def _other_cells(
    page: Page, group: RepeatedGroup, is_titled: bool, is_shop: bool
) -> list[list[RowCell]]:
    """Return the values of each row besides its title and its prices."""
    shown = Counter(text for cells in group.pieces for text in {cell.text for cell in cells})
    usual = {text for text, count in shown.items() if count > max(1, len(group.rows) / 2)}
    varied = {
        key
        for key, column in by_column(group.pieces).items()
        if len({cell.text for cell in column.values()}) > 1
    }

    def is_caption(before: RowCell | None, cell: RowCell, after: RowCell | None) -> bool:
        if cell.text not in usual or _is_value(page, cell):
            return False
        is_lead_in = after is not None and cell.element.holds(after.element)
        is_unit = before and before.text not in usual and cell.element.parent is before.element
        if is_lead_in or is_unit or cell.element.is_named("label_markup"):
            return True
        return cell.column not in varied and not name_in_markup(cell)

    def is_title(cell: RowCell, title: Title) -> bool:
        own = title.cell or cell
        is_part = title.cell is not None and (
            own.start <= cell.start < own.end or cell.text == own.text
        )
        return is_titled and (is_part or cell.text == title.text)

    def value_cells(cells: list[RowCell], title: Title) -> Iterator[RowCell]:
        for before, cell, after in zip([None, *cells], cells, [*cells[1:], None], strict=False):
            if is_title(cell, title) or (is_shop and _is_about_the_price(page, cell)):
                continue
            if _is_control(page, cell, shown[cell.text] > 1) or is_caption(before, cell, after):
                continue
            yield cell

    rows = [
        list(value_cells(cells, title))
        for cells, title in zip(group.pieces, group.titles, strict=True)
    ]
    # Don't join numbers like "2 beds" and "1 bath", of which every row has the same count.
    figures = Counter(
        pair
        for row in rows
        for pair in Counter(c.path for c in row if c.text[:1].isdigit()).items()
    )
    fixed = {path for (path, _), count in figures.items() if count == len(rows)}
    return [_with_repeats_joined(row, fixed) for row in rows]


def _name(page: Page, cells: list[RowCell]) -> str:
    """Suggest a column's name from its label, its values or its markup."""
    if cells[0].label:
        return cells[0].label
    if all(_is_stock(page, cell) for cell in cells):
        return "in_stock"
    if _is_pay(page, cells[0]):
        return "salary"
    is_summary = sum(len(cell.text) for cell in cells) > SUMMARY_LENGTH * len(cells)
    return name_in_markup(cells[0]) or ("description" if is_summary else "")


def _shows_pay(page: Page, group: RepeatedGroup) -> bool:
    """Return True if the list is one of jobs, whose amounts are salaries and not prices."""
    addresses = (title.link.attribute("href").lower() for title in group.titles if title.link)
    if (
        sum(bool(page.lexicon["job_address"].search(each)) for each in addresses)
        > len(group.rows) / 2
    ):
        return True
    paying = sum(any(_is_pay(page, cell) for cell in cells) for cells in group.pieces)
    return paying >= RARE * len(group.rows)


def _is_pay(page: Page, cell: RowCell) -> bool:
    if not page.amounts.inside(cell):
        return False
    words = f"{cell.label} {cell.text}".lower()
    return name_in_markup(cell) == "salary" or bool(page.lexicon["pay_words"].search(words))


def _is_stock(page: Page, cell: RowCell) -> bool:
    return len(cell.text) < SUMMARY_LENGTH / 2 and read_stock(cell.text, page.locale) is not None


def _is_about_the_price(page: Page, cell: RowCell) -> bool:
    # Check the cell and up to 2 ancestors, while they have at most 6 texts.
    is_beside = any(each.is_named("price_markup") for each in cell.element.upwards(3, 6))
    return is_amount(page, cell) or (is_beside and not _is_stock(page, cell))


def _is_value(page: Page, cell: RowCell) -> bool:
    """Return True if a cell is data and no caption, even if most rows show the same text."""
    if cell.label or cell.element.tag in ("td", "time") or cell.text[:1].isdigit():
        return True
    return _is_stock(page, cell) or bool(page.amounts.inside(cell))


def _with_repeats_joined(cells: list[RowCell], apart: set[str]) -> list[RowCell]:
    """Join a row's tags or sizes into one value, however many it has."""
    joined: list[RowCell] = []
    for cell in cells:
        is_tag = cell.element.tag in ("a", "li") and len(cell.text) < SUMMARY_LENGTH / 2
        is_tag = is_tag and not cell.label and cell.path not in apart
        if joined and is_tag and _are_alike(joined[-1].element, cell.element):
            joined[-1] = replace(joined[-1], text=f"{joined[-1].text}, {cell.text}")
        else:
            joined.append(cell)
    return joined


def _are_alike(one: Element, other: Element) -> bool:
    """Return True if two elements have the same markup, unless they are plain sibling links."""
    shapes = [[element_signature(each) for each in element.upwards(2)] for element in (one, other)]
    return shapes[0] == shapes[1] and (shapes[0][0] != "a" or one.parent is not other.parent)


def _is_control(page: Page, cell: RowCell, repeats: bool) -> bool:
    """Return True for a button, a row's action or hidden text.

    A button counts only if its text repeats, since an accordion has values in its buttons.
    """
    # Check the cell and up to 2 ancestors, while they have at most 3 texts.
    is_pressed = repeats and any(
        each.tag in ("button", "label") for each in cell.element.upwards(3, 3)
    )
    is_unseen = cell.element.is_named("unseen_markup") and not any(map(str.isdigit, cell.text[:1]))
    return is_pressed or is_unseen or bool(page.lexicon["row_action"].fullmatch(cell.text.lower()))


def _machine_date(cell: RowCell) -> str:
    """Return the `datetime` of a cell's <time>, which stays the same while "2 days ago" changes."""
    times = (each for each in cell.element.upwards(2, cell.element.size) if each.tag == "time")
    return "".join(each.attribute("datetime") for each in times)


# Find the columns of an HTML table that has headers.
# --------------------------------------------------------------------------------------------------

_NUMBERED_NOTE = re.compile(rf"\[ ?\d{{1,3}} ?\]|(?<=\d) ?[{RAISED_DIGITS}]+")  # "[m]" is a unit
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
    total, has_url = len(row_numbers) + len(cut_rows), False
    is_joined = any(row.is_joined for row in cut_rows.values())
    for key, group_cells in by_column(group.cells).items():
        cells = {row_numbers[number]: cell for number, cell in group_cells.items()}
        place = int(key) if key.isdigit() else -1
        label = _NUMBERED_NOTE.sub("", next(iter(cells.values())).label).strip()
        heading = label or ("description" if key == "sequel" else f"column {place + 1}")
        # The omitted rows that have a cell in this column.
        cut_rows_here = {n: row for n, row in cut_rows.items() if 0 <= place < len(row.texts)}
        texts = {number: _text(page, cell, label) for number, cell in cells.items()}
        texts |= {number: row.texts[place] for number, row in cut_rows_here.items()}
        cell_contents = {
            number: Row.of(page.outline, cell.element) for number, cell in cells.items()
        }
        is_usual = _has_values(page, cells, texts) and bool(label or any(texts.values()))
        column = ListColumn(heading, texts, is_usual=is_usual, is_headed=True)
        yield column
        amounts = {number: page.amounts.inside(cell) for number, cell in cells.items()}
        price, former = price_columns(page, amounts)
        reduced = {n: text for n, text in former.texts.items() if n in price.texts}
        # This updates the column that was yielded above, in place: a cell that shows both prices
        # keeps only today's. So a caller must exhaust this generator before it reads the texts.
        texts |= {number: price.texts[number] for number in reduced}
        if price.texts:
            yield ListColumn(f"former {heading}", reduced, "price", "list_price", bool(reduced))
        if is_usual and not reduced and not is_joined:
            unsplit = {number: texts[number] for number in cut_rows_here}
            yield from _parts(page, heading, cell_contents, unsplit)
        links = {n: row.links[0].attribute("href") for n, row in cell_contents.items() if row.links}
        links |= {n: row.links[place] for n, row in cut_rows_here.items() if place in row.links}
        if links:
            is_own = not has_url and len(set(links.values())) > _OWN_LINKS * total
            has_url |= is_own
            name = "url" if is_own else "" if label else "link_url"
            yield ListColumn(f"{heading} url", links, "url", name, len(links) >= RARE * total)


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
    is_converted = raised[0] in RAISED_DIGITS and before[-1:].isdigit()
    return is_converted or is_note_mark(before, raised) or bool(_WORDED_NOTE.fullmatch(raised))


def _has_values(page: Page, cells: dict[int, RowCell], texts: dict[int, str]) -> bool:
    """Return False for a column of buttons or pictures. An empty one may yet get values."""
    if not any(texts.values()):
        # The column is really empty only if no cell has a child element, such as a picture.
        return all(cell.element.last == cell.element.index for cell in cells.values())
    return not all(_has_only_actions(page, cell, texts[n]) for n, cell in cells.items())


def _has_only_actions(page: Page, cell: RowCell, text: str) -> bool:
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
    """Split the cells that hold several values, such as a name and below it a number."""
    if all(row.end - row.start < 2 for row in rows.values()):
        return
    pieces = zip(rows, cells_of(page.outline, list(rows.values())), strict=True)
    parts = {n: [each for each in own if not _is_raised(page, each.start)] for n, own in pieces}
    split = sum(len(own) > 1 for own in parts.values())
    for place in range(_MAX_PARTS if split else 0):
        if cells := {number: own[place] for number, own in parts.items() if len(own) > place}:
            label = Counter(cell.label for cell in cells.values()).most_common(1)[0][0]
            texts = {number: cell.text for number, cell in cells.items()}
            texts |= {} if place else unsplit
            is_usual = min(split, len(cells)) >= RARE * (len(rows) + len(unsplit))
            yield ListColumn(label or f"{heading} {place + 1}", texts, is_usual=is_usual)
