"""Columns widen with their values, and long tables are stored as short ones are."""

from decimal import Decimal

import pytest

from extraction_pipeline.common import records as packed_records
from extraction_pipeline.history import observations
from extraction_pipeline.history.writing import committing
from extraction_pipeline_tests.page.formats.writers import as_csv, as_html, beside_names
from extraction_pipeline_tests.projects import Project


def test_a_column_of_whole_numbers_widens_for_a_fraction(project, shop, add):
    assert add(as_csv(beside_names("Depth", "4", "7")))["fields"]["depth"] == "integer"
    project.visit()
    assert project.sql("SELECT DISTINCT typeof(depth) FROM latest.shop") == [("BIGINT",)]
    shop.pages["/"] = as_csv(beside_names("Depth", "4.25", "7"))
    assert project.visit() == [("item a", "depth", 4, 4.25)]
    assert project.sql("SELECT depth FROM history.shop ORDER BY 1") == [(4,), (4.25,), (7,)]


def test_an_unchanged_long_table_is_not_compared_again(project, shop, add, monkeypatch):
    monkeypatch.setattr(packed_records, "BATCH", 2)
    monkeypatch.setattr(observations, "INLINE_BYTES", 0)
    add(as_csv(beside_names("Depth", *"4719")))
    project.visit()
    monkeypatch.delattr(committing, "apply_observation")
    assert project.visit() == [] and "4 records" in project.said
    assert project.sql("SELECT seen, records FROM snapshots WHERE version = 2") == [(4, 4)]
    project.cli("verify")


def test_each_column_has_its_own_decimal_places(project, shop):
    shop.pages["/"] = "name,price,rate\nA,1249.90,1.5\nB,5,0.000000000000000002\n"
    fields = {"name": "text", "price": "price", "rate": "decimal"}
    project.declare(urls=f"{shop.url}/", records="many", fields=fields)
    project.visit()
    sql = "SELECT typeof(price), typeof(rate), price * rate FROM latest.shop WHERE name = 'A'"
    assert project.sql(sql) == [("DECIMAL(38,2)", "DECIMAL(38,18)", Decimal("1874.85"))]


FIRST = [["A", "$1", "1"], ["B", "", "2"], ["C", "$3", "many"], ["D", "$4", "4"]]
FIRST += [[f"Item {n}", f"${n}", str(n)] for n in range(9)]
LATER = [["A", "$200", "1"], ["B", "$5", ""], *FIRST[3:], ["E", "$6", "6"]]


@pytest.mark.parametrize(
    ("write", "repeats"), [(as_csv, []), (as_html, [["A", "$9", "9"], ["{{ name }}", "$1", "1"]])]
)
def test_packed_records_give_the_same_history(tmp_path, shop, monkeypatch, write, repeats):
    def history(name):
        project = Project(tmp_path / name)
        fields = {"name": "text", "price": "price", "left": "integer"}
        project.declare(urls=f"{shop.url}/", records="many", infer=True, fields=fields)
        for rows in (FIRST + repeats, FIRST + repeats, LATER, LATER):
            shop.pages["/"] = write([["Name", "Price", "Left"], *rows])
            project.cli("run")
        project.cli("verify")
        return [
            project.sql("SELECT key, kind, field, old, new, cause FROM changes ORDER BY ALL"),
            project.sql("SELECT records, added, changed, removed FROM snapshots ORDER BY version"),
            project.sql('SELECT name, price, "left" FROM latest.shop ORDER BY ALL'),
            project.sql("SELECT key, field FROM held"),
            project.sql("SELECT count(DISTINCT sequence) = count(*) FROM feed"),
        ]

    plain = history("plain")
    monkeypatch.setattr(packed_records, "BATCH", 2)
    monkeypatch.setattr(observations, "INLINE_BYTES", 0)
    assert history("packed") == plain and len(plain[2]) > 10
