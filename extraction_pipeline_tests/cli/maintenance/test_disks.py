"""Disks that are full, and folders that are read-only."""

import os
import resource
import shutil
import subprocess

import pytest


def with_full_disk(project, *arguments, room):
    """Run a command in which no file can grow past this size."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    command = [*project.command, *map(str, arguments)]
    return subprocess.run(command, preexec_fn=limit, capture_output=True, text=True)


def assert_one_clear_line(result):
    assert result.returncode == 1, result.stderr
    assert len(result.stderr.splitlines()) == 1, result.stderr
    assert "space" in result.stderr


@pytest.mark.parametrize("room", [0, 1000, 100_000])
def test_repeating_an_undo_that_failed_takes_out_one_visit(watched, room):
    assert_one_clear_line(with_full_disk(watched, "undo", "shop", "last", room=room))
    watched.cli("undo", "shop", "last")
    assert watched.sql("SELECT count(*) FROM snapshots") == [(1,)]
    watched.cli("verify")
    watched.cli("undo", "shop", "last")
    assert watched.records() == []


@pytest.mark.parametrize("room", [0, 20_000])
def test_a_run_on_a_full_disk_can_be_repeated(watched, sell, room):
    sell("18.00")
    assert_one_clear_line(with_full_disk(watched, "run", room=room))
    watched.cli("run")
    assert watched.log()[3:] == [("steel", "price", "19.90", "18.00")]


def test_an_export_to_a_full_disk_leaves_nothing(watched, tmp_path):
    folder = tmp_path / "out"
    folder.mkdir()
    for name in ("a.csv", "a.jsonl", "a.parquet", "a.xlsx"):
        arguments = ("export", "changes", "-o", folder / name)
        assert_one_clear_line(with_full_disk(watched, *arguments, room=100))
    assert list(folder.iterdir()) == []


def test_a_restore_to_a_full_disk_can_be_repeated(watched, tmp_path):
    log = watched.log()
    watched.cli("backup", tmp_path / "backup")
    shutil.rmtree(watched.data)
    for room in (0, 20_000):
        assert_one_clear_line(with_full_disk(watched, "restore", tmp_path / "backup", room=room))
    watched.cli("restore", tmp_path / "backup")
    watched.cli("verify")
    assert watched.log() == log


def test_a_read_only_folder_can_be_looked_at_and_backed_up(watched, tmp_path):
    # Root may write anywhere, unless it gives that right up.
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    subprocess.run(["chmod", "-R", "a-w", watched.data], check=True)
    try:
        assert subprocess.run(
            [*prefix, "touch", watched.data / "x"], capture_output=True
        ).returncode
        for arguments in (["status"], ["compare"], ["verify"], ["backup", tmp_path / "backup"]):
            subprocess.run([*prefix, *watched.command, *arguments], check=True)
    finally:
        subprocess.run(["chmod", "-R", "u+w", watched.data], check=True)
    log = watched.log()
    shutil.rmtree(watched.data)
    watched.cli("restore", tmp_path / "backup")
    assert watched.log() == log
    assert all(path.stat().st_mode & 0o200 for path in watched.data.rglob("*"))
