"""Power losses, and `verify`."""

from datetime import UTC, datetime

import duckdb
import pytest


def cut(files):
    for file in (file for file in files if file.is_file()):
        file.write_bytes(file.read_bytes()[:11])


@pytest.mark.parametrize("pattern", ["archive/pages/*/*", "archive/**/*"])
def test_files_that_were_cut_short_give_one_warning(watched, shop, sell, pattern):
    cut([*watched.data.glob(pattern), *watched.data.glob("state/heads/*")])
    assert watched.visit() == []
    assert watched.said.count("was damaged") == 1
    assert "incomplete" not in watched.said
    assert "If-None-Match" not in shop.requests[-1].headers
    sell("18.00")
    assert watched.visit() == [("steel", "price", "19.90", "18.00")]
    assert "damaged" not in watched.said


@pytest.mark.parametrize("visit", [0, 1])
def test_verify_names_each_damaged_file_and_its_advice_works(watched, visit):
    assert "All is in order" in watched.cli("verify").stderr
    snapshots = watched.data.glob("archive/snapshots/shop/2*")
    snapshot = sorted(snapshots, key=lambda file: file.stat().st_mtime_ns)[visit]
    cut([snapshot, watched.settings.published])
    faults = watched.rows("verify", exit_code=1)
    assert [fault["place"].rpartition("/")[2] for fault in faults] == [
        snapshot.name,
        "extractions.duckdb",
    ]
    today = datetime.now(UTC).date()
    assert f"backfill shop --from {today} --to {today}" in faults[0]["mend"]
    watched.cli("backfill", "shop", "--from", today, "--to", today)
    watched.cli("verify", "shop")
    assert len(watched.sql("FROM changes WHERE field = 'price' AND kind = 'changed'")) == 1

    first, second = watched.data.glob("archive/pages/*/*")
    first.write_bytes(second.read_bytes())
    assert [fault["problem"] for fault in watched.rows("verify", exit_code=1)] == ["it is damaged"]
    assert "is missing" in watched.rows("verify", "--mend", exit_code=1)[0]["problem"]
    assert not first.exists()


def test_verify_rebuilds_a_table_that_differs_from_its_log(watched):
    log, records = watched.log(), watched.records()
    for edit in (
        "UPDATE internal.states SET text = replace(text, '19.90', '1.99')",
        "DELETE FROM feed WHERE kind = 'changed'",
        "DELETE FROM internal.states WHERE key = 'glass'",
        "UPDATE internal.states SET until = NULL",
    ):
        with duckdb.connect(watched.settings.state / "warehouse.duckdb") as db:
            db.execute(edit)
        assert watched.rows("verify", exit_code=1)[0]["place"] == "shop"
        watched.cli("verify", "--mend")
        assert (watched.log(), watched.records()) == (log, records)


def test_a_damaged_warehouse_never_replaces_the_copy_that_restores_it(watched):
    working = watched.settings.state / "warehouse.duckdb"
    cut([working])
    assert "move it away" in watched.rows("verify", "--mend", exit_code=1)[0]["mend"]
    assert "`verify`" in watched.cli("run", exit_code=1).stderr
    working.unlink()
    assert watched.visit() == []
    assert len(watched.log()) == 3
