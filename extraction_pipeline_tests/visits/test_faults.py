import asyncio
import json
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import duckdb
import pytest
import zstandard

from extraction_pipeline.fetching.http.politeness import HostThrottle
from extraction_pipeline.orchestration.instance import open_instance
from extraction_pipeline_tests.fetching.sites import redirect
from extraction_pipeline_tests.projects import FETCH, listing


def test_the_run_after_a_kill_just_works(project, shop):
    fetching, killed = threading.Event(), threading.Event()

    def hang(request):
        fetching.set()
        killed.wait(60)

    project.declare_listing(f"{shop.url}/")
    shop.pages["/"] = listing(alder=10, birch=20)
    project.visit()
    shop.pages["/"] = hang
    with subprocess.Popen([*project.command, "run"]) as run:
        assert fetching.wait(120)
        run.kill()
    killed.set()
    shop.pages["/"] = listing(alder=11, birch=20)
    assert project.visit() == [("alder", "price", "10.00", "11.00")]

    with open_instance(project.settings) as instance:
        assert [run.status.value for run in instance.get_runs()] == [
            "SUCCESS",
            "FAILURE",
            "SUCCESS",
        ]


def test_parallel_runs_in_a_new_folder_each_commit_once_beside_an_open_notebook(project, shop):
    shop.pages["/"] = listing(alder=10, birch=20)
    names = ["first", "second", "third"]
    for name in names:
        project.declare_listing(f"{shop.url}/", name=name)

    def run_all_at_once():
        runs = [subprocess.Popen([*project.command, "run", name]) for name in names]
        assert [run.wait(300) for run in runs] == [0, 0, 0]

    run_all_at_once()
    with duckdb.connect(project.settings.published, read_only=True):
        run_all_at_once()
    counts = project.sql("SELECT source, count(*), sum(added) FROM snapshots GROUP BY 1 ORDER BY 1")
    assert counts == [(name, 2, 2) for name in names]


def test_a_second_run_of_a_source_says_what_it_waits_for(project, shop):
    fetching, told = threading.Event(), threading.Event()

    def slow(request):
        fetching.set()
        told.wait(120)
        return listing(alder=10, birch=20)

    project.declare_listing(f"{shop.url}/", fetch=FETCH | {"timeout": 120})
    shop.pages["/"] = slow
    with ThreadPoolExecutor(1) as pool:

        def second_run():
            assert fetching.wait(120)
            with subprocess.Popen([*project.command, "run"], stderr=subprocess.PIPE) as run:
                said = run.stderr.readline()
                told.set()
                return said + run.stderr.read()

        second = pool.submit(second_run)
        project.cli("run")
    assert second.result().decode().splitlines() == [
        "Waiting for another command to finish its visit of shop.",
        "shop: 2 records from 1 page; no change",
    ]


def test_a_delay_from_a_clock_that_was_ahead_is_not_waited_out(tmp_path, monkeypatch):
    host, later = HostThrottle(tmp_path, "shop.example", [0], delay=600), time.time() + 365 * 86_400
    with monkeypatch.context() as wrong:
        wrong.setattr(time, "time", lambda: later)
        asyncio.run(host.pace())
        host.pause(5)
    asyncio.run(asyncio.wait_for(host.pace(), 30))
    with pytest.raises(TimeoutError):  # the delay of that request counts
        asyncio.run(asyncio.wait_for(host.pace(), 0.01))


def test_a_missing_secret_fails_the_visit_by_name(project, shop):
    fetch = {"delay": 0, "headers": {"Authorization": "${SHOP_TOKEN}"}}
    project.declare_listing(f"{shop.url}/", fetch=fetch)
    assert project.visit(exit_code=1) == []
    assert "SHOP_TOKEN is not set" in project.said


def test_a_secret_reaches_no_file(project, shop, monkeypatch):
    secret = 'open/sesame "1" é&x'
    monkeypatch.setenv("SHOP_TOKEN", secret)
    shop.pages["/"] = lambda request: listing(
        alder=10, birch=20, after=f'<a href="{request.path}">Again</a>{json.dumps(secret)}'
    )
    shop.pages["/gone"] = redirect(f"/missing?from={quote(secret, safe='')}")
    fetch = {"delay": 0, "headers": {"Authorization": "${SHOP_TOKEN}"}}
    project.declare_listing(
        shop.url + "/?key=${SHOP_TOKEN}", shop.url + "/gone?key=${SHOP_TOKEN}", fetch=fetch
    )
    project.visit()
    assert shop.visits[0].headers["Authorization"].encode("latin-1").decode() == secret
    assert "sesame" not in project.said
    for path in filter(lambda path: path.is_file(), project.data.rglob("*")):
        content = path.read_bytes()
        if content.startswith(zstandard.FRAME_HEADER):
            reader = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True)
            content = reader.decompress(content)
        assert b"sesame" not in content, path
