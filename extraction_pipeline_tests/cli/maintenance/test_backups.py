import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from extraction_pipeline.cli import main
from extraction_pipeline.cli.maintenance.backups import back_up
from extraction_pipeline.cli.maintenance.verifying import verify_data
from extraction_pipeline.history import Warehouse
from extraction_pipeline.settings import Settings
from extraction_pipeline_tests.history.shop import priced, visit


@pytest.mark.parametrize("store", ["", "memory://restored"])
def test_a_restored_backup_goes_on_where_it_was_taken(watched, sell, tmp_path, monkeypatch, store):
    log, backup = watched.log(), tmp_path / "backup"
    watched.cli("backup", backup)
    for command in ("backup", "restore"):
        assert "not empty" in watched.cli(command, backup, exit_code=2).stderr
    shutil.rmtree(watched.data)
    monkeypatch.setenv("EXTRACTION_ARCHIVE", store)
    watched.cli("restore", backup)
    watched.cli("verify")
    today = datetime.now(UTC).date()
    watched.cli("backfill", "--from", today, "--to", today)
    assert watched.log() == log
    sell("18.00")
    assert watched.visit() == [("steel", "price", "19.90", "18.00")]


def test_backups_taken_among_commits_are_consistent(tmp_path):
    settings, stop = Settings(tmp_path / "data"), threading.Event()
    Warehouse(settings).commit(visit(1, priced(A="1.00")))

    def commit():
        for number in range(2, 200):
            Warehouse(settings).commit(visit(number, priced(A=f"{number}.00")))
            if stop.wait(0.02):
                return

    with ThreadPoolExecutor(1) as pool:
        committing = pool.submit(commit)
        try:
            for name in "abc":
                back_up(settings, tmp_path / name)
        finally:
            stop.set()
        committing.result()
    for name in "abc":
        assert Warehouse(Settings(tmp_path / name)).sources() == ["shop"]
        assert verify_data(Settings(tmp_path / name)) == []


@pytest.mark.parametrize(
    "command",
    [
        "status",
        "records",
        "changes",
        "report",
        "explain a b",
        "verify",
        "held show",
        "selectors show",
        "export records -o out.csv",
    ],
)
def test_a_mistyped_data_folder_is_an_error_and_is_not_made(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["--data", "dta", *command.split()])
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert "no data folder" in result.stderr
