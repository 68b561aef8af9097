"""Find the columns of a list that has no headings, such as a shop's cards or a list of jobs.

Each card gives its title, prices, link and image. Its other texts are lined up by their markup,
and named by their label, their values or their class. `<span class="company">Acme</span>` in
each card gives the column "company".

A group's `pieces` are the cells of each card. Cells with the same `column` line up across the
cards, and a card's look-alike cells share a `path`. `is_named` tests an element's classes and id
against a list of words in the lexicon.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from extraction_pipeline.common.values import read_stock
from extraction_pipeline.extraction.lists.columns import (
    MIN_SHARE,
    SUMMARY_LENGTH,
    ListColumn,
    by_column,
    price_columns,
)
from extraction_pipeline.extraction.presets.product.identifiers import first_picture
from extraction_pipeline.page import Element, Page
from extraction_pipeline.page.dom.elements import is_named, spell_out
from extraction_pipeline.page.groups import RepeatedGroup, RowCell, Title
from extraction_pipeline.page.groups.cells import is_amount
from extraction_pipeline.page.groups.rows import element_signature

# The lexicon has the class names for each of these, as `salary_column` and so on.
_USUAL_NAMES = (
    *("salary", "company", "location", "author", "brand", "sku", "date"),
    *("reviews", "rating", "category", "tags", "description"),
)


def card_columns(page: Page, group: RepeatedGroup) -> Iterator[ListColumn]:
    """Yield the columns of a list of cards: title, prices, link, image and other values."""
    titles = dict(enumerate(group.titles))
    amounts = map(group.amounts_in, group.rows, (title.cell for title in group.titles))
    prices = price_columns(page, dict(enumerate(amounts)))
    is_job_list = _shows_pay(page, group)
    current_price = prices[0]  # the other column is the list price
    is_shop = len(current_price.texts) >= MIN_SHARE * len(titles) and not is_job_list
    is_titled = sum(bool(title.text) for title in titles.values()) > len(titles) / 2
    # A list with a `head`, a row of column names, is a table made of elements such as <div>. Unless
    # it is a shop's, its title is left to become a column like any other cell.
    is_titled = is_titled and (is_shop or group.head is None)
    if is_titled:
        texts = {number: title.text for number, title in titles.items()}
        yield ListColumn("name" if is_shop else "title", texts, "text")
    if is_shop:
        yield from prices
    links = {number: title.link.attribute("href") for number, title in titles.items() if title.link}
    yield ListColumn("url", links, "url")
    images = (first_picture(row.inside(page.outline, "image"), page.locale) for row in group.rows)
    yield ListColumn("image", {n: image.value for n, image in enumerate(images) if image}, "url")
    for column in by_column(_other_cells(page, group, is_titled, is_shop)).values():
        if len(column) >= MIN_SHARE * len(titles):
            texts = {number: _machine_date(cell) or cell.text for number, cell in column.items()}
            cells = list(column.values())
            is_pay = is_job_list and not cells[0].label and is_amount(page, cells[0])
            yield ListColumn("salary" if is_pay else _name(page, cells), texts)


def _other_cells(
    page: Page, group: RepeatedGroup, is_titled: bool, is_shop: bool
) -> list[list[RowCell]]:
    """Return the values of each row besides its title and its prices."""
    # `usual` has the texts that most rows show, and `varied` the columns whose texts differ.
    shown = Counter(text for cells in group.pieces for text in {cell.text for cell in cells})
    usual = {text for text, count in shown.items() if count > max(1, len(group.rows) / 2)}
    varied = {
        key
        for key, column in by_column(group.pieces).items()
        if len({cell.text for cell in column.values()}) > 1
    }

    def is_caption(before: RowCell | None, cell: RowCell, after: RowCell | None) -> bool:
        """Return True for fixed words beside a value, such as "Posted by" or "reviews"."""
        if cell.text not in usual or _is_value(page, cell):
            return False
        # A lead-in's element holds the value after it, as "by" does in `<p>by <b>Ann</b></p>`. A
        # unit's element lies inside that of the value before it, as in `<p>5 <i>kg</i></p>`.
        is_lead_in = after is not None and cell.element.holds(after.element)
        is_unit = before and before.text not in usual and cell.element.parent is before.element
        if is_lead_in or is_unit or cell.element.is_named("label_markup"):
            return True
        # Otherwise it is a caption if its column never varies and its markup gives it no name.
        return cell.column not in varied and not _name_in_markup(cell)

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
    # If ten rows each have two numbers at the path `p`, `rows_with[p, 2]` is 10.
    numbers_by_path = (Counter(c.path for c in row if c.text[:1].isdigit()) for row in rows)
    rows_with = Counter(pair for counts in numbers_by_path for pair in counts.items())
    fixed = {path for (path, _), count in rows_with.items() if count == len(rows)}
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
    return _name_in_markup(cells[0]) or ("description" if is_summary else "")


def _name_in_markup(cell: RowCell) -> str:
    """Return a name from a cell's attributes, or from a class that is no mere style."""
    # The cell and up to 2 ancestors, while they add at most one text.
    around = list(cell.element.upwards(levels=3, size=cell.element.size + 1))
    for element in around:
        if declared := element.attribute("itemprop") or element.attribute("data-label"):
            return spell_out(declared)
        if element.tag == "time":
            return "date"
        for name in _USUAL_NAMES:
            if element.is_named(f"{name}_column"):
                return name
    # An element's only class is a name if it has no digits: "card__size" gives "size".
    for element in around[:2]:
        classes = element.attribute("class").split()
        own = spell_out(classes[0].rpartition("__")[2]) if len(classes) == 1 else ""
        if own and not is_named(own, "style_markup") and not any(map(str.isdigit, classes[0])):
            return own
    return ""


def _shows_pay(page: Page, group: RepeatedGroup) -> bool:
    """Return True if the list is one of jobs, whose amounts are salaries and not prices."""
    addresses = (title.link.attribute("href").lower() for title in group.titles if title.link)
    job_links = sum(bool(page.lexicon["job_address"].search(each)) for each in addresses)
    if job_links > len(group.rows) / 2:
        return True
    paying = sum(any(_is_pay(page, cell) for cell in cells) for cells in group.pieces)
    return paying >= MIN_SHARE * len(group.rows)


def _is_pay(page: Page, cell: RowCell) -> bool:
    if not page.amounts.inside(cell):
        return False
    words = f"{cell.label} {cell.text}".lower()
    return _name_in_markup(cell) == "salary" or bool(page.lexicon["pay_words"].search(words))


def _is_stock(page: Page, cell: RowCell) -> bool:
    return len(cell.text) < SUMMARY_LENGTH / 2 and read_stock(cell.text, page.locale) is not None


def _is_about_the_price(page: Page, cell: RowCell) -> bool:
    """Return True for an amount, or for words in its box such as "incl. VAT"."""
    # Check the cell and up to 2 ancestors, while they have at most 6 texts.
    box = cell.element.upwards(levels=3, size=6)
    is_beside = any(each.is_named("price_markup") for each in box)
    return is_amount(page, cell) or (is_beside and not _is_stock(page, cell))


def _is_value(page: Page, cell: RowCell) -> bool:
    """Return True if a cell is data and no caption, even if most rows show the same text."""
    if cell.label or cell.element.tag in ("td", "time") or cell.text[:1].isdigit():
        return True
    return _is_stock(page, cell) or bool(page.amounts.inside(cell))


def _with_repeats_joined(cells: list[RowCell], apart: set[str]) -> list[RowCell]:
    """Join a row's tags or sizes into one value, except in the columns that `apart` names."""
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
    """Return True if two elements have the same markup, unless they are plain sibling links.

    Links with no class that stand side by side may be anything, so they are not taken for tags.
    """
    # A shape is the tag and first class of an element and of its parent: ["a.tag", "div.tags"].
    shape, other_shape = (
        [element_signature(each) for each in element.upwards(levels=2)] for element in (one, other)
    )
    return shape == other_shape and (shape[0] != "a" or one.parent is not other.parent)


def _is_control(page: Page, cell: RowCell, repeats: bool) -> bool:
    """Return True for a button, a row's action or hidden text.

    A button counts only if its text repeats, since an accordion has values in its buttons.
    """
    # Check the cell and up to 2 ancestors, while they have at most 3 texts.
    is_pressed = repeats and any(
        each.tag in ("button", "label") for each in cell.element.upwards(levels=3, size=3)
    )
    # Text for screen readers is kept if it starts with a digit, as "4.5 out of 5" does.
    is_unseen = cell.element.is_named("unseen_markup") and not any(map(str.isdigit, cell.text[:1]))
    return is_pressed or is_unseen or bool(page.lexicon["row_action"].fullmatch(cell.text.lower()))


def _machine_date(cell: RowCell) -> str:
    """Return the `datetime` of a cell's <time>, which stays the same while "2 days ago" changes."""
    around = cell.element.upwards(levels=2, size=cell.element.size)
    times = (each for each in around if each.tag == "time")
    return "".join(each.attribute("datetime") for each in times)
