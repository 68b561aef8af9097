"""An HTML table with headings is read by them, from visit to visit."""

import pytest

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.page import long_tables
from extraction_pipeline_tests.extraction.paths.documents import Visits
from extraction_pipeline_tests.page.formats.writers import as_html, read
from extraction_pipeline_tests.projects import listing

FIELDS = {"name": "text", "price": "price"}
ROWS = [["Name", "Price"], ["Steel", "$10"], ["Glass", "$20"], ["Tin", "$30"]]
PRICES = ["10.00", "20.00", "30.00"]


def known_table():
    visits = Visits(FIELDS, infer=True)
    visits.read(as_html(ROWS))
    return visits


def test_columns_may_move_and_be_renamed():
    visits = known_table()
    rows = [["Fee", "Tax", "Model"], *([price, "$1", name] for name, price in ROWS[1:])]
    assert visits.column("price", as_html(rows)) == PRICES
    assert visits.repairs == {"name": "data: Model", "price": "data: Fee"}


def test_a_table_may_become_cards():
    assert known_table().column("price", listing(Steel=10, Glass=20, Tin=30)) == PRICES


def test_another_table_never_stands_in_for_it():
    visits = known_table()
    staff = as_html([["Name", "Desk", "Floor"], *([f"Person {n}", "A", "2"] for n in range(9))])
    assert visits.read(staff) == [] and not visits.reading.whole
    both = staff.replace("</table>", "</table><table>" + as_html(ROWS).partition("<table>")[2])
    assert visits.column("price", both) == PRICES


def test_a_correction_moves_a_field_to_another_column(project, shop):
    shop.pages["/"] = as_html(
        [["Name", "Price", "Gross"], ["Steel", "$10", "$12"], ["Tin", "$5", "$6"]]
    )
    project.declare(urls=f"{shop.url}/", records="many", infer=True, fields=FIELDS)
    project.visit()
    project.cli("correct", "shop", "steel", "price=$12")
    assert [each["price"] for each in project.records()] == ["12.00", "6.00"]


def test_a_page_of_too_many_elements_is_refused_at_once():
    with pytest.raises(PipelineError, match="more than 1,000,000 elements"):
        read("<table>" + "<tr><td>a<td>1" * 400_000)


def test_a_long_table_reads_as_a_short_one_does(monkeypatch):
    odd = {
        150: "<td>Odd<sup>1</sup><td><del>$9</del> $8<td>1",
        200: "<th>Name<th>Price<th>Left",
        250: '<td colspan="3">More kettles',
        300: "<td>Gap<td> <td><b> 5 </b>",
        320: "<td><b>Big</b> pot<td><span>$</span>5<td><i></i>2",
        330: "<td>Tall <em>jug</em><td><span>$</span>6<td>2",
        350: "<td>Veiled<td>$1<td><span hidden>7</span>",
    }
    rows = "".join(
        "<tr>" + odd.get(n, f'<td><a href="/k/{n}">Kettle {n}</a><td>${n}.50<td>{n}')
        for n in range(520)
    )
    html = f"<h1>Kettles</h1><table><thead><tr><th>Name<th>Price<th>Left<tbody>{rows}</table>"
    found = read(html)
    monkeypatch.setattr(long_tables, "MIN_ROWS_UNSPLIT", 500)
    assert found == read(html + " ")
    monkeypatch.setattr(long_tables, "MIN_ROWS", 10_000)
    assert len(found) == 518 and found == read(html)
