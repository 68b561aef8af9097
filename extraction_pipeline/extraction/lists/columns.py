"""The columns of a repeated group, each with the name that the page suggests."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from extraction_pipeline.extraction.presets.findings import Finding
from extraction_pipeline.extraction.presets.product.images import first_picture
from extraction_pipeline.extraction.presets.product.price import card_prices
from extraction_pipeline.page import Page
from extraction_pipeline.page.groups import Cell, RepeatedGroup, Row
from extraction_pipeline.page.groups.cells import cells_of, is_amount
from extraction_pipeline.page.markup import is_named, spell_out
from extraction_pipeline.page.outline import Element
from extraction_pipeline.values import read_stock

_MAX_PARTS = 4  # that a table's cell is also split into
_RARE = 0.3  # the share of rows below which a cell is a badge, and no column
_SUMMARY_LENGTH = 80
# At least three digits, and neither a year nor a date.
_REFERENCE = (
    r"(?:(?i:n[or]s?\.|n[°º]|№|#) ?)?(?!\d{1,4}[-./]\d\d?[-./]\d{2,4}\b|(?:19|20)\d\d(?![-/\w]))"
    r"(?P<number>(?=(?:[-/.:A-Z]*\d){3})[A-Z\d]+(?:[-/.:,][A-Za-z\d]+)*)"
)
_NAME = r"(?P<text>[^\W\d]\S* .+?)"
_WITH_REFERENCE = (
    re.compile(rf"{_REFERENCE}(?:[,:]| [-–—|])? {_NAME}"),
    re.compile(rf"{_NAME}(?:[,:] | [-–—|] | [(\[]){_REFERENCE}[)\]]?"),
)


@dataclass
class Column:
    name: str  # any text; empty if the page suggests none
    texts: dict[int, str]  # by the row's number
    type: str = ""  # empty if the texts must tell


def columns_of(page: Page, group: RepeatedGroup) -> list[Column]:
    is_tabular = group.headers or (group.rows[0].grid and not _has_cards(page, group))
    columns = list((_table_columns if is_tabular else _card_columns)(page, group))
    if group.is_priced:
        return columns
    return [part for column in columns for part in (column, *_reference_apart(column))]


def _reference_apart(column: Column) -> Iterator[Column]:
    """Notices, cases and vacancies are often listed as a reference and a name in one text."""
    if column.type == "url" or any(
        len(text) > 3 * _SUMMARY_LENGTH for text in column.texts.values()
    ):
        return
    for pattern in _WITH_REFERENCE:
        found = {n: match for n, text in column.texts.items() if (match := pattern.fullmatch(text))}
        if len({match["number"] for match in found.values()}) > max(1, len(column.texts) / 2):
            for part in ("number", "text"):
                texts = {n: match[part] for n, match in found.items()}
                yield Column(f"{column.name} {part}", texts, "text")
            return


def _has_cards(page: Page, group: RepeatedGroup) -> bool:
    return group.is_priced and all(row.inside(page.outline, "image") for row in group.rows)


def _table_columns(page: Page, group: RepeatedGroup) -> Iterator[Column]:
    has_url = False
    for key, cells in _by_column(group.cells).items():
        first = next(iter(cells.values()))
        name = first.label or ("" if group.headers and key != "sequel" else _name_in_markup(first))
        yield Column(name, {number: cell.text for number, cell in cells.items()})
        rows = {number: Row.of(page.outline, cell.element) for number, cell in cells.items()}
        if group.is_priced and (prices := _prices(page, rows))["list_price"]:
            yield from (Column(role, texts, "price") for role, texts in prices.items())
        else:
            yield from _parts(page, name, rows)
        links = {n: row.links[0].attribute("href") for n, row in rows.items() if row.links}
        if len(links) >= _RARE * len(group.rows):
            is_own = not has_url and len(set(links.values())) > 0.9 * len(group.rows)
            has_url |= is_own
            yield Column("url" if is_own else f"{name or 'link'} url", links, "url")


def _parts(page: Page, name: str, rows: dict[int, Row]) -> Iterator[Column]:
    """A cell may hold several values, such as a name and below it a number."""
    parts = dict(zip(rows, cells_of(page.outline, list(rows.values())), strict=True))
    if sum(len(own) > 1 for own in parts.values()) < _RARE * len(rows):
        return
    for place in range(_MAX_PARTS):
        cells = {number: own[place] for number, own in parts.items() if len(own) > place}
        if len(cells) >= _RARE * len(rows):
            label = Counter(cell.label for cell in cells.values()).most_common(1)[0][0]
            texts = {number: cell.text for number, cell in cells.items()}
            yield Column(label or f"{name or 'part'} {place + 1}", texts)


def _card_columns(page: Page, group: RepeatedGroup) -> Iterator[Column]:
    rows, titles = dict(enumerate(group.rows)), dict(enumerate(group.titles))
    prices = _prices(page, rows) if group.is_priced else {}
    is_shop = len(prices.get("price", ())) >= _RARE * len(rows) and not _shows_pay(page, group)
    if named := sum(bool(title.text) for title in titles.values()) > len(rows) / 2:
        texts = {number: title.text for number, title in titles.items()}
        yield Column("name" if is_shop else "title", texts, "text")
    if is_shop:
        yield from (Column(role, texts, "price") for role, texts in prices.items())
    yield Column("url", {n: t.link.attribute("href") for n, t in titles.items() if t.link}, "url")
    images = (first_picture(row.inside(page.outline, "image"), page.locale) for row in group.rows)
    yield Column("image", {n: image.value for n, image in enumerate(images) if image}, "url")
    shown = Counter(cell.text for cells in group.cells for cell in cells)
    rest = [
        [
            cell
            for cell in cells
            if not (named and title.cell and title.cell.start == cell.start)
            if not (is_shop and (is_amount(page, cell) or _is_in_price(cell)))
            if not _is_control(page, cell, shown[cell.text] > 1)
        ]
        for cells, title in zip(group.cells, group.titles, strict=True)
    ]
    for cells in _by_column(list(map(_with_repeats_joined, rest))).values():
        first = next(iter(cells.values()))
        name = first.label or _name_in_markup(first)
        texts = {number: _machine_date(cell) or cell.text for number, cell in cells.items()}
        is_caption = not name and len(texts) > 2 and len(set(texts.values())) == 1
        is_copy = named and all(text == titles[number].text for number, text in texts.items())
        if len(texts) >= _RARE * len(rows) and not is_caption and not is_copy:
            is_summary = sum(map(len, texts.values())) > _SUMMARY_LENGTH * len(texts)
            if all(read_stock(text, page.locale) is not None for text in texts.values()):
                name = name if first.label or not is_shop else "in_stock"
            yield Column(name or ("description" if is_summary else ""), texts)


def _prices(page: Page, rows: dict[int, Row]) -> dict[str, dict[int, str]]:
    columns: dict[str, dict[int, str]] = {"price": {}, "list_price": {}}
    for number, row in rows.items():
        prices = card_prices(page, page.amounts.inside(row), [])
        for texts, found in zip(columns.values(), (prices.price, prices.list_price), strict=True):
            if isinstance(found, Finding):
                texts[number] = f"{found.value} {found.currency or ''}"
    return columns


def _shows_pay(page: Page, group: RepeatedGroup) -> bool:
    cells = (cell for row in group.cells for cell in row if page.amounts.inside(cell))
    return any(_name_in_markup(cell) == "salary" for cell in cells)


def _by_column(rows: list[list[Cell]]) -> dict[str, dict[int, Cell]]:
    columns: defaultdict[str, dict[int, Cell]] = defaultdict(dict)
    for number, cells in enumerate(rows):
        for cell in cells:
            columns[cell.column][number] = cell
    return columns


def _with_repeats_joined(cells: list[Cell]) -> list[Cell]:
    """A row's tags or sizes are one value, however many it has."""
    joined: list[Cell] = []
    for cell in cells:
        is_tag = cell.element.tag in ("a", "li") and len(cell.text) < _SUMMARY_LENGTH / 2
        if joined and is_tag and joined[-1].path == cell.path != "a":
            joined[-1] = replace(joined[-1], text=f"{joined[-1].text}, {cell.text}")
        else:
            joined.append(cell)
    return joined


def _is_in_price(cell: Cell) -> bool:
    return any(each.is_named("price_markup") for each in cell.element.upwards(3, 6))


def _is_control(page: Page, cell: Cell, repeats: bool) -> bool:
    """An accordion has values in its buttons, but those differ from row to row."""
    is_pressed = repeats and any(
        each.tag in ("button", "label") for each in cell.element.upwards(3, 3)
    )
    is_unseen = cell.element.is_named("unseen_markup") and not any(map(str.isdigit, cell.text[:1]))
    return is_pressed or is_unseen or bool(page.lexicon["row_action"].fullmatch(cell.text.lower()))


def _machine_date(cell: Cell) -> str:
    """It stays the same while "2 days ago" does not."""
    times = (each for each in cell.element.upwards(2, cell.element.size) if each.tag == "time")
    return "".join(each.attribute("datetime") for each in times)


def _name_in_markup(cell: Cell) -> str:
    """A usual field's name among the classes, or else a class that is no mere style."""
    around: list[Element] = list(cell.element.upwards(3, cell.element.size + 1))
    for element in around:
        if declared := element.attribute("itemprop") or element.attribute("data-label"):
            return spell_out(declared)
        if element.tag == "time":
            return "date"
        for name in _USUAL_NAMES:
            if element.is_named(f"{name}_field"):
                return name
    for element in around[:2]:
        classes = element.attribute("class").split()
        own = spell_out(classes[0].rpartition("__")[2]) if len(classes) == 1 else ""
        if own and not is_named(own, "style_markup") and not any(map(str.isdigit, classes[0])):
            return own
    return ""


_USUAL_NAMES = (
    *("salary", "company", "location", "author", "brand", "sku", "date"),
    *("reviews", "rating", "category", "tags", "description"),
)
