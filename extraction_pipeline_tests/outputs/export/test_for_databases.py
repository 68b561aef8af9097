"""Exports that another program reads: exact cells, keys, and a cursor that skips nothing."""

import csv
import io
import json
import shutil

import duckdb
import pytest

from extraction_pipeline.history import Warehouse
from extraction_pipeline_tests.history.shop import item, priced, visit


@pytest.fixture
def warehouse(project):
    return Warehouse(project.settings)


def test_raw_csv_has_the_cells_exactly_and_every_format_has_the_key(project, warehouse, tmp_path):
    names = ["+44 20 7946 0000", "--clean"]
    warehouse.commit(visit(1, [item(name, key=f"key {name}") for name in names]))

    def cells(*options):
        text = project.cli("export", "records", "--format", "csv", *options).stdout
        return [(row["name"], row["record_key"]) for row in csv.DictReader(io.StringIO(text))]

    assert cells("--raw") == [(name, f"key {name}") for name in names]
    assert cells() == [(f"'{name}", f"key {name}") for name in names]
    assert project.rows("export", "records")[1]["record_key"] == "key --clean"
    project.cli("export", "records", "-o", tmp_path / "out.parquet")
    keys = duckdb.sql(f"SELECT record_key FROM '{tmp_path}/out.parquet'").fetchall()
    assert keys[1] == ("key --clean",)


def test_a_page_s_control_characters_do_not_reach_the_terminal(project, warehouse):
    name = "Kettle \u009b2J\u009d0;title\x07"
    warehouse.commit(visit(1, [item(name)]))
    for command in ("records", "changes"):
        for style in ("csv", "jsonl", "table"):
            assert project.cli(command, "--format", style).stdout.replace("\n", "").isprintable()
    assert project.records()[0]["name"] == name


def test_old_and_new_are_plain_text_in_parquet(project, warehouse, tmp_path):
    warehouse.commit(visit(1, priced(A="1.00")))
    for options in ([], ["--cursor", tmp_path / "cursor"]):
        project.cli("export", "changes", "-o", tmp_path / "out.parquet", *options)
        schema = f"parquet_schema('{tmp_path}/out.parquet') WHERE name IN ('old', 'new')"
        assert duckdb.sql(f"SELECT converted_type FROM {schema}").fetchall() == [("UTF8",)] * 2


@pytest.fixture
def export_new(project, warehouse, tmp_path):
    """Export with a cursor that has read further than the backup and the plain copy go."""

    def export_new(exit_code=0):
        arguments = ("export", "changes", "--cursor", tmp_path / "cursor")
        result = project.cli(*arguments, exit_code=exit_code)
        project.said = result.stderr
        return [json.loads(line)["new"] for line in result.stdout.splitlines()]

    warehouse.commit(visit(1, priced(A="1.00")))
    project.cli("backup", tmp_path / "backup")
    shutil.copytree(project.data, tmp_path / "copy")
    for number in (2, 3):
        warehouse.commit(visit(number, priced(A=f"{number}.00")))
    assert len(export_new()) == 3
    shutil.rmtree(project.data)
    return export_new


def test_after_a_restore_a_cursor_gets_every_new_change(project, warehouse, export_new, tmp_path):
    project.cli("restore", tmp_path / "backup")
    assert export_new() == []
    assert "restored from a backup" in project.said
    for number in (4, 5, 6):
        warehouse.commit(visit(number, priced(A=f"{number}.00")))
    assert export_new() == ["4.00", "5.00", "6.00"]
    assert (export_new(), "from a backup" in project.said) == ([], False)

    shutil.rmtree(project.data)
    project.cli("restore", tmp_path / "backup")
    warehouse.commit(visit(7, priced(A="7.00")))
    assert export_new() == ["7.00"]


@pytest.mark.parametrize("visits", [1, 3])
def test_a_folder_that_was_put_back_by_hand_is_refused(
    project, warehouse, export_new, tmp_path, visits
):
    shutil.copytree(tmp_path / "copy", project.data)
    for number in range(4, 4 + visits):
        warehouse.commit(visit(number, priced(A=f"{number}.00")))
    assert export_new(exit_code=1) == []
    assert "another history" in project.said


def test_a_cursor_of_the_last_release_goes_on(project, warehouse, tmp_path):
    for number in (1, 2):
        warehouse.commit(visit(number, priced(A=f"{number}.00")))
    (tmp_path / "cursor").write_text("1\n")
    [row] = project.rows("export", "changes", "--cursor", tmp_path / "cursor")
    assert row["new"] == "2.00"
