import random
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from decimal import Decimal

import pytest

from extraction_pipeline.history import Warehouse
from extraction_pipeline.outputs.sync import sync_database
from extraction_pipeline_tests.history.shop import PAGE, item, priced, schema, visit
from extraction_pipeline_tests.projects import free_port

KILLED_SYNC = """
import itertools, os, signal, sys
import sqlalchemy as sa
from extraction_pipeline.outputs.sync import sync_database
from extraction_pipeline.settings import Settings

writes = itertools.count(1)

def kill(connection, cursor, statement, *rest):
    is_write = statement.split()[0] in ("ALTER", "DELETE", "INSERT")
    if is_write and next(writes) == int(sys.argv[3]):
        os.kill(os.getpid(), signal.SIGKILL)

sa.event.listen(sa.Engine, "after_cursor_execute", kill)
list(sync_database(Settings.from_env(sys.argv[1]), sys.argv[2]))
"""


@pytest.fixture
def warehouse(project):
    return Warehouse(project.settings)


def assert_equal_after_sync(project, target, source="shop"):
    project.cli("sync", target.url)
    warehouse = Warehouse(project.settings)
    for name, sql, key in [
        (source, f'FROM latest."{source}"', "record_key"),
        ("changes", "FROM changes", "sequence"),
    ]:
        copied = {row[key]: row for row in target.rows(name)}
        stored = {row[key]: row for row in warehouse.query(sql)}
        assert copied.keys() == stored.keys()
        for each, row in stored.items():
            row.pop("last_seen_at", None)
            assert {column: copied[each][column] for column in row} == {
                column: value.replace(tzinfo=None) if isinstance(value, datetime) else value
                for column, value in row.items()
            }


def test_columns_are_typed_and_any_name_or_text_stays_as_it_is(project, warehouse, target):
    odd, long = 'Rabatt % (a:b) "x"; --', "ü" * 40
    fields = {"sold": "integer", "rating": "number", "new": "boolean", "day": "date"}
    fields |= {"at": "datetime", "tags": {"many": True}, f"{long}1": "text", f"{long}2": "text"}
    fields["maker"] = {"type": "object", "fields": {"name": "text", "fee": "decimal"}}
    values = {"price": "19.90", "sold": 10**17, "rating": 4.5, "new": True, "day": "2026-03-01"}
    values |= {"at": "2026-03-01T10:00:00+00:00", "tags": ["a", "b"]}
    values["maker"] = {"name": "Acme", "fee": "0.10"}
    name = "'); DROP TABLE changes; --"
    warehouse.commit(visit(1, [item(name, **values)], schema(**fields), source="my-shop.de"))
    project.cli("sync", target.url)
    again = [item(name, **values, **{odd: "007"})]
    warehouse.commit(visit(2, again, schema(**fields, **{odd: "text"}), source="my-shop.de"))
    project.cli("sync", target.url)

    [row] = target.rows("my-shop.de")
    expected = values | {"price": Decimal("19.90"), "day": date(2026, 3, 1), odd: "007"}
    expected |= {"at": datetime(2026, 3, 1, 10), "name": name, "record_key": name}
    assert {column: row[column] for column in expected} == expected
    assert sum(column.startswith("ü") for column in row) == 2


def test_only_what_changed_is_written(project, warehouse, target):
    prices = {f"item {number}": "10.00" for number in range(50)}
    warehouse.commit(visit(1, priced(**prices)))
    assert "wrote 50 records and 50 changes" in project.cli("sync", target.url).stderr
    warehouse.commit(visit(2, priced(**prices)))
    assert "up to date" in project.cli("sync", target.url).stderr
    warehouse.commit(visit(3, priced(**prices | {"item 7": "9.00"})))
    assert "wrote 1 record and 1 change." in project.cli("sync", target.url).stderr


def test_a_row_says_since_when_it_could_not_be_read(project, warehouse, target):
    def unread_after(snapshot):
        warehouse.commit(snapshot)
        project.cli("sync", target.url)
        return {
            row["name"]: row["unread_since"] and row["unread_since"].day
            for row in target.rows("shop")
        }

    everything = priced(A="1.00", B="1.00", C="1.00")
    assert unread_after(visit(1, everything)) == {"A": None, "B": None, "C": None}
    partly = visit(2, [everything[0], item("B")], status="incomplete")
    assert unread_after(partly) == {"A": None, "B": 1, "C": 1}
    assert unread_after(visit(3, [], status="failed")) == {"A": 2, "B": 1, "C": 1}
    assert unread_after(visit(4, everything)) == {"A": None, "B": None, "C": None}


@pytest.mark.parametrize("seed", range(2))
def test_the_copy_is_equal_after_any_history(project, warehouse, target, tmp_path, seed):
    chance, days = random.Random(seed), list(range(2, 40))
    layouts = [schema(), schema(), schema(stock="integer"), schema(stock="text")]
    warehouse.commit(visit(1, priced(A="1.00")))
    project.cli("backup", tmp_path / "backup")
    steps = ["visit"] * 9 + ["late visit", "late visit", "undo", "undo", "restore"]
    chance.shuffle(steps)
    for step in steps:
        if step == "restore":
            shutil.rmtree(project.data)
            project.cli("restore", tmp_path / "backup")
        elif step == "undo":
            if later := [row["visit"] for row in warehouse.snapshots("shop")[1:]]:
                warehouse.undo("shop", [chance.choice(later)], {})
        else:
            number = days.pop(0 if step == "late visit" else 2)
            layout = chance.choice(layouts)
            stock = layout.fields.get("stock")
            extra = {"stock": number if stock.type == "integer" else "many"} if stock else {}
            records = [
                item(
                    name,
                    f"{PAGE}/{chance.randrange(2)}",
                    price=f"{chance.randrange(2)}.50",
                    **extra,
                )
                for name in chance.sample("ABCDE", 4)
            ]
            warehouse.commit(visit(number, records, layout))
        if chance.random() < 0.7:
            assert_equal_after_sync(project, target)
    assert_equal_after_sync(project, target)


def test_a_restored_warehouse_that_has_gone_further_replaces_the_lost_changes(
    project, warehouse, target, tmp_path
):
    warehouse.commit(visit(1, priced(A="1.00", B="1.00")))
    shutil.copytree(project.data, tmp_path / "copy")
    warehouse.commit(visit(2, priced(A="2.00", B="1.00")))
    project.cli("sync", target.url)
    shutil.rmtree(project.data)
    shutil.copytree(tmp_path / "copy", project.data)
    warehouse.commit(visit(3, priced(A="1.00", B="3.00", C="3.00")))
    assert_equal_after_sync(project, target)


def test_a_kill_leaves_all_of_a_batch_or_none(project, warehouse, target):
    warehouse.commit(visit(1, priced(A="1.00", B="2.00")))
    project.cli("sync", target.url)
    before = target.rows("shop"), target.rows("changes")
    warehouse.commit(visit(2, [item("A", price="1.50", stock=3)], schema(stock="integer")))
    for writes in (2, 4, 6):
        command = [sys.executable, "-c", KILLED_SYNC, project.data, target.url, str(writes)]
        assert subprocess.run(command).returncode == -signal.SIGKILL
        assert (target.rows("shop"), target.rows("changes")) == before
    assert_equal_after_sync(project, target)


def test_syncs_that_start_together_write_each_change_once(project, warehouse, target):
    warehouse.commit(visit(1, "ABC"))
    with ThreadPoolExecutor(4) as pool:
        runs = pool.map(lambda _: list(sync_database(project.settings, target.url)), range(4))
    assert sorted((each.changes, each.error) for [each] in runs) == [(0, "")] * 3 + [(3, "")]


def test_a_table_that_sync_did_not_make_is_left_alone(project, warehouse, target):
    for source in ("shop", "other"):
        warehouse.commit(visit(1, "A", source=source))
    project.cli("sync", target.url, "shop")
    target.sql("DROP TABLE shop")
    target.sql("CREATE TABLE shop (record_key TEXT PRIMARY KEY)")
    target.sql("INSERT INTO shop VALUES ('mine')")
    assert "`shop` that `sync` did not make" in project.cli("sync", target.url, exit_code=1).stderr
    assert (target.sql("SELECT * FROM shop"), len(target.rows("other"))) == ([("mine",)], 1)
    target.sql("DROP TABLE shop")
    assert_equal_after_sync(project, target)
    target.sql("DROP TABLE changes")
    assert_equal_after_sync(project, target)


def test_the_user_s_view_outlives_a_new_and_a_removed_field(project, warehouse, target):
    warehouse.commit(visit(1, [item("A", price="1.00", stock=3)], schema(stock="integer")))
    project.cli("sync", target.url)
    target.sql("CREATE VIEW mine AS SELECT name, stock FROM shop")
    warehouse.commit(visit(2, [item("A", price="1.00", brand="Acme")], schema(brand="text")))
    assert_equal_after_sync(project, target)
    assert target.sql("SELECT * FROM mine") == [("A", None)]


def test_a_renamed_or_undone_source_leaves_no_rows_behind(project, warehouse, target):
    project.declare_listing(PAGE)
    warehouse.commit(visit(1, "AB"))
    project.cli("sync", target.url)
    project.cli("rename", "shop", "north")
    assert_equal_after_sync(project, target, "north")
    assert target.rows("shop") == []
    warehouse.undo("north", ["visit-1"], {})
    project.cli("sync", target.url)
    assert target.rows("north") == target.rows("changes") == []


def test_json_in_changes_can_be_queried(project, warehouse, target):
    warehouse.commit(visit(1, priced(A="1.00")))
    project.cli("sync", target.url)
    [(old, name)] = target.sql("SELECT old, new ->> 'name' FROM changes")
    assert (old, name) == (None, "A")


@pytest.mark.parametrize(
    ("address", "code", "said"),
    [
        ("postgres://ann:${PASSWORD}@127.0.0.1:PORT/db", 1, "ann:***@127.0.0.1"),
        ("postgresql://ann@127.0.0.1:PORT/db?password=hunter2", 1, "Cannot sync"),
        ("postgresql://ann:x@hunter2@127.0.0.1:PORT/db", 2, "%40"),
        ("postgresql://ann:${UNSET}@127.0.0.1:PORT/db", 1, "UNSET is not set"),
        ("mysql://ann:hunter2@127.0.0.1:PORT/db", 2, "PostgreSQL and SQLite"),
        ("ann:hunter2 prices.db", 2, "should look like"),
        ("sqlite://prices.db", 2, "three slashes"),
    ],
)
def test_a_wrong_address_is_explained_without_its_password(
    project, warehouse, monkeypatch, address, code, said
):
    monkeypatch.setenv("PASSWORD", "hunter2")
    warehouse.commit(visit(1, "A"))
    address = address.replace("PORT", str(free_port()))
    [line] = project.cli("sync", address, exit_code=code).stderr.splitlines()
    assert said in line
    assert "hunter2" not in line
