"""Headings, spans, totals and footnotes, in each format that can have them."""

from datetime import date, datetime
from decimal import Decimal

import pytest
from fpdf import FPDF
from fpdf.enums import TableSpan

from extraction_pipeline import extract
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.page.formats import excel, grids
from extraction_pipeline_tests.extraction.paths.documents import Visits, pdf
from extraction_pipeline_tests.page.formats.writers import (
    as_csv,
    as_excel,
    as_html,
    as_pdf,
    beside_names,
    column,
    read,
)

SPANNED = [
    {"part": "M4", "weight_net": 1, "weight_gross": 2},
    {"part": "M4", "weight_net": 3, "weight_gross": 4},
    {"part": "M6", "weight_net": 5, "weight_gross": 6},
]
GRID = [
    ["Part", "Weight", ""],
    ["", "Net", "Gross"],
    ["M4", "1", "2"],
    ["", "3", "4"],
    ["M6", "5", "6"],
]


def test_spans_in_a_pdf():
    rows = [[cell or TableSpan.ROW for cell in cells] for cells in GRID]
    rows[0][2] = TableSpan.COL
    assert read(pdf(table=rows, num_heading_rows=2)) == SPANNED


def test_merged_cells_in_a_workbook():
    def merge(book):
        for cells in ("A1:C1", "A2:A3", "B2:C2", "A4:A5"):
            book.active.merge_cells(cells)

    assert read(as_excel([["Bolts, March"], *GRID], merge)) == SPANNED


def test_two_heading_rows_in_csv():
    assert read(as_csv([*GRID[:3], ["M4", "3", "4"], GRID[4]])) == SPANNED


@pytest.mark.parametrize("write", [as_html, as_csv, as_excel, as_pdf])
@pytest.mark.parametrize(
    ("last", "is_record"),
    [
        (["Total", "Energy", "45"], True),
        (["Total", "All", "30"], False),
        (["Total", "", "4500"], False),
    ],
)
def test_a_last_row_named_total_is_a_record_unless_it_is_a_sum(write, last, is_record):
    rows = [["Company", "Sector", "Sites"], ["Shell", "Oil", "10"], ["Eni", "Gas", "20"], last]
    assert column("company", write(rows)) == ["Shell", "Eni", *["Total"] * is_record]


def test_subtotals_are_no_records():
    rows = [["Item", "Sum"], ["A", "1"], ["B", "2"], ["Subtotal", "3"], ["C", "4"], ["Total", "7"]]
    assert column("item", as_csv(rows)) == ["A", "B", "C"]


NOTED = [
    "120<sup>1</sup>",
    "1,200<sup>1</sup>",
    '95<sup><a href="#n">12</a></sup>',
    "7<sup>a</sup>",
]


def test_a_footnote_s_mark_is_no_digit():
    rows = beside_names("Cases", *NOTED, "30<sup>12</sup>")
    rows[1][0] = "Kerala<sup>2</sup>"
    found = read(as_html(rows, "en", raw=True))
    assert [each["cases"] for each in found] == [120, 1200, 95, 7, 30]
    assert found[0]["name"] == "Kerala"


def test_selectors_leave_a_footnote_s_mark_out_too():
    fields = {"name": {"css": "td:first-child"}, "cases": {"type": "integer", "css": "td + td"}}
    html = as_html(beside_names("Cases", *NOTED), "en", raw=True)
    assert [each["cases"] for each in extract(html, fields, many=True).data] == [120, 1200, 95, 7]


@pytest.mark.parametrize("sign", ["", "$"])
def test_raised_cents_are_no_footnote(sign):
    rows = beside_names("Price", f"{sign}12<sup>99</sup>", f"{sign}5<sup>50</sup>")
    assert column("price", as_html(rows, raw=True)) == [Decimal("12.99"), Decimal("5.50")]


def printed(rows, *, overprint=0.0, mark=""):
    """Set a table without rules. `mark` is raised after the first row's last cell."""
    document = FPDF(unit="pt")
    document.add_page()
    for number, cells in enumerate(rows):
        document.set_font("helvetica", size=11)
        for place, cell in enumerate(cells):
            for shift in {0, overprint}:
                document.text(50 + 150 * place + shift, 50 + 20 * number + shift, cell)
        if number == 1:
            left = 50 + 150 * place + document.get_string_width(cell)
            document.set_font("helvetica", size=7)
            document.text(left, 66, mark)
    return bytes(document.output())


@pytest.mark.parametrize(
    "style", [{"overprint": 0.3}, {"overprint": 1.5}, {"mark": "1"}, {"mark": "12"}], ids=str
)
def test_a_pdf_s_overprint_and_footnotes_add_no_digits(style):
    rows = beside_names("Sum", "120", "1100", "7", "44")
    assert column("sum", printed(rows, **style)) == [120, 1100, 7, 44]


def test_a_row_that_numbers_the_columns_is_no_record():
    content = "State,Debt,Loans,Bonds\n1,2=3+4,3,4\nGoa,5,2,3\nAssam,9,4,5\nBihar,2,1,1\n"
    assert column("debt", content) == [5, 9, 2]


def test_icons_are_read_by_their_labels():
    rows = beside_names("Wifi", '<img alt="Yes" src="y.png">', '<i aria-label="No"></i>')
    assert column("wifi", as_html(rows, raw=True)) == [True, False]


def test_a_former_price_has_a_column_of_its_own():
    rows = beside_names("Price", "<del>$20.00</del> $15.00", "$30.00")
    found = read(as_html(rows, raw=True))
    assert [(each["price"], each["list_price"]) for each in found] == [(15, 20), (30, None)]


@pytest.mark.parametrize(
    "content",
    [
        '# sku,name\nK1,"""Big"" kettle"\nK2,Pot\n',
        '# Exported by Kim, March\nsku,name\nK1,"""Big"" kettle"\nK2,Pot\n',
        'sku\tname\nK1\t"Big" kettle\nK2\tPot\n',
        'sku\tname\nK1\t"""Big"" kettle"\nK2\tPot\n',
        'sep=;\rsku;name\r="K1";"""Big"" kettle"\rK2;Pot\r',
        'sku,name\nK1,"""Big"" kettle"\nK2,Pot\n\nSource: the shop,\n',
    ],
    ids=range(6),
)
def test_delimited_files_as_they_are_written(content):
    assert Visits({"sku": "text", "name": "text"}).read(
        content, url="https://shop.example/data"
    ) == [
        {"sku": "K1", "name": '"Big" kettle'},
        {"sku": "K2", "name": "Pot"},
    ]


def test_a_row_of_units_belongs_to_the_heading():
    found = read("sku,price,weight,left\n,€,kg,-\nK1,5.00,1.5,3\nK2,7.00,2.5,4\n")
    assert list(found[0].values()) == ["K1", Decimal(5), "EUR", 1.5, 3]
    assert list(found[0]) == ["sku", "price", "price_currency", "weight_kg", "left"]


@pytest.mark.parametrize(
    "content",
    [
        "sku,name,price\n,Kettle,on request\nK2,Pot,5.00\nK3,Pan,6.00\n",
        "sku,name,price,\nK1,Kettle,TBA,new\nK2,Pot,5.00,\nK3,Pan,6.00,\n",
        "name,price,left\nKettle,4.00,1\nPot,5.00,2\nPan: a very large and heavy one,,\n",
    ],
)
def test_a_sparse_record_is_no_heading_and_no_note(content):
    assert len(column("name", content)) == 3


def test_a_workbook_s_cells_keep_what_their_formats_say():
    def style(book):
        sheet = book.active
        for name, number_format in zip("BCD", ("00000", "0.0%", '"$"#,##0.00'), strict=True):
            sheet[f"{name}2"].number_format = number_format
        sheet["A2"].hyperlink = "https://data.example/a"
        book.create_sheet("Old").append(["Hidden", "sheet"])
        book["Old"].sheet_state = "hidden"

    headings = ["Name", "Bin", "Share", "Fee", "Day", "Size"]
    rows = [headings, ["A", 42, 0.059, 1.799, datetime(2026, 3, 1), 0.1 + 0.2]]
    assert read(as_excel(rows, style)) == [
        {
            "name": "A",
            "bin": "00042",
            "share": 5.9,
            "fee": Decimal("1.799"),
            "fee_currency": "$",
            "day": date(2026, 3, 1),
            "size": 0.3,
            "name_url": "https://data.example/a",
        }
    ]


def test_a_sheet_is_chosen_by_its_name():
    def second(book):
        for cells in beside_names("Left", 4):
            (book["Week 2"] if "Week 2" in book else book.create_sheet("Week 2")).append(cells)

    content = as_excel(beside_names("Left", 1, 2, 3), second)
    fields = {"name": "text", "left": "integer"}
    assert Visits(fields).column("left", content) == [1, 2, 3]
    assert Visits(fields, path='"Week 2"').column("left", content) == [4]


def test_a_table_past_the_limits_is_refused(monkeypatch):
    rows = beside_names("Left", *"12345")
    monkeypatch.setattr(grids, "MAX_ROWS", 4)
    with pytest.raises(PipelineError, match="over 4 rows"):
        read(as_csv(rows))
    monkeypatch.setattr(excel, "MAX_CELLS", 100)
    with pytest.raises(PipelineError, match="over 100 cells"):
        read(as_excel(rows[:2], lambda book: book.active.merge_cells("A5:Z20")))


@pytest.mark.parametrize("limit", ["MAX_PAGE_OBJECTS", "MAX_CHARACTERS"])
def test_a_pdf_past_the_limits_is_refused(monkeypatch, limit):
    monkeypatch.setattr(f"extraction_pipeline.page.formats.pdf.{limit}", 20)
    with pytest.raises(PipelineError, match="over 20 characters"):
        read(as_pdf(beside_names(limit, *"12345")))
