"""The columns of cards, and of other rows that have no headers."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest

from extraction_pipeline.extraction.lists.columns import (
    RARE,
    SUMMARY_LENGTH,
    Column,
    by_column,
    price_columns,
)
from extraction_pipeline.extraction.lists.names import name_in_markup
from extraction_pipeline.extraction.presets.product.images import first_picture
from extraction_pipeline.page import Element, Page
from extraction_pipeline.page.groups import Cell, RepeatedGroup
from extraction_pipeline.page.groups.cells import is_amount
from extraction_pipeline.page.groups.siblings import shape_of
from extraction_pipeline.values import read_stock


def card_columns(page: Page, group: RepeatedGroup) -> Iterator[Column]:
    titles = dict(enumerate(group.titles))
    prices = price_columns(page, dict(enumerate(map(group.amounts_in, group.rows))))
    is_shop = len(prices[0].texts) >= RARE * len(titles) and not _shows_pay(page, group)
    is_titled = sum(bool(title.text) for title in titles.values()) > len(titles) / 2
    if is_titled := is_titled and (is_shop or group.head is None):
        texts = {number: title.text for number, title in titles.items()}
        yield Column("name" if is_shop else "title", texts, "text")
    if is_shop:
        yield from prices
    yield Column("url", {n: t.link.attribute("href") for n, t in titles.items() if t.link}, "url")
    images = (first_picture(row.inside(page.outline, "image"), page.locale) for row in group.rows)
    yield Column("image", {n: image.value for n, image in enumerate(images) if image}, "url")
    shown = Counter(text for cells in group.pieces for text in {cell.text for cell in cells})
    usual = {text for text, count in shown.items() if count > max(1, len(titles) / 2)}
    rest = []
    for cells, title in zip(group.pieces, group.titles, strict=True):
        values = [
            cell
            for cell, following in zip_longest(cells, cells[1:])
            if not (is_titled and cell.text in (title.text, title.cell and title.cell.text))
            if not (is_shop and _is_about_the_price(page, cell))
            if not _is_control(page, cell, shown[cell.text] > 1)
            if not (cell.text in usual and _is_caption(page, cell, following))
        ]
        rest.append(_with_repeats_joined(values))
    for column in by_column(rest).values():
        if len(column) >= RARE * len(titles):
            texts = {number: _machine_date(cell) or cell.text for number, cell in column.items()}
            yield Column(_name(page, list(column.values())), texts)


def _name(page: Page, cells: list[Cell]) -> str:
    if cells[0].label:
        return cells[0].label
    if all(_is_stock(page, cell) for cell in cells):
        return "in_stock"
    if _is_pay(page, cells[0]):
        return "salary"
    is_summary = sum(len(cell.text) for cell in cells) > SUMMARY_LENGTH * len(cells)
    return name_in_markup(cells[0]) or ("description" if is_summary else "")


def _shows_pay(page: Page, group: RepeatedGroup) -> bool:
    paying = sum(any(_is_pay(page, cell) for cell in cells) for cells in group.pieces)
    return paying >= RARE * len(group.rows)


def _is_pay(page: Page, cell: Cell) -> bool:
    if not page.amounts.inside(cell):
        return False
    words = f"{cell.label} {cell.text}".lower()
    return name_in_markup(cell) == "salary" or bool(page.lexicon["pay_words"].search(words))


def _is_stock(page: Page, cell: Cell) -> bool:
    return len(cell.text) < SUMMARY_LENGTH / 2 and read_stock(cell.text, page.locale) is not None


def _is_about_the_price(page: Page, cell: Cell) -> bool:
    is_beside = any(each.is_named("price_markup") for each in cell.element.upwards(3, 6))
    return is_amount(page, cell) or (is_beside and not _is_stock(page, cell))


def _is_caption(page: Page, cell: Cell, following: Cell | None) -> bool:
    """Of a text that most rows have: whether it leads up to a value, as "by" does, or is filler."""
    if cell.label or cell.element.tag in ("td", "time") or _is_stock(page, cell):
        return False
    if page.amounts.inside(cell):
        return False
    is_lead_in = following is not None and following.element.parent is cell.element
    return is_lead_in or cell.element.is_named("label_markup") or not name_in_markup(cell)


def _with_repeats_joined(cells: list[Cell]) -> list[Cell]:
    """A row's tags or sizes are one value, however many it has."""
    joined: list[Cell] = []
    for cell in cells:
        is_tag = cell.element.tag in ("a", "li") and len(cell.text) < SUMMARY_LENGTH / 2
        if joined and is_tag and not cell.label and _are_alike(joined[-1].element, cell.element):
            joined[-1] = replace(joined[-1], text=f"{joined[-1].text}, {cell.text}")
        else:
            joined.append(cell)
    return joined


def _are_alike(one: Element, other: Element) -> bool:
    """Bare links side by side may be anything."""
    shapes = [[shape_of(each) for each in element.upwards(2)] for element in (one, other)]
    return shapes[0] == shapes[1] and (shapes[0][0] != "a" or one.parent is not other.parent)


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
