"""Two workers with no disk in common give the change log of one machine, even when one dies."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
import pytest
import sqlalchemy

from extraction_pipeline.orchestration.supervision import CODE_LOCATION
from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.orchestration.runs import failing
from extraction_pipeline_tests.projects import CARD_FIELDS, Project, eventually, listing, product

pytestmark = pytest.mark.cluster

MANUAL = Path(__file__).parents[2] / "docs" / "cluster.md"
DAYS = [datetime.now(UTC).date() - timedelta(days=ago) for ago in (2, 1)]
PRODUCTS = 24
LEASE_SECONDS = 8
RETRY = """
import sys
from dagster import DagsterInstance
from extraction_pipeline.settings import Settings
from extraction_pipeline_tests.orchestration.runs import retry
assert retry(Settings.from_env(), DagsterInstance.get(), sys.argv[1]).success
"""


class Machine(Project):
    def __init__(self, folder, environment):
        super().__init__(folder / "data")
        home = folder / "dagster"
        home.mkdir()
        documented = re.search(r"```yml\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
        (home / "dagster.yaml").write_text(documented)
        self.environment = (
            os.environ | environment | {"DAGSTER_HOME": str(home), "TMPDIR": str(folder)}
        )

    def start(self, *arguments):
        command = [*self.command, *map(str, arguments)]
        return subprocess.Popen(command, env=self.environment, start_new_session=True)

    def start_worker(self, *options):
        return self.start("worker", "--concurrency", 1, "--step-seconds", LEASE_SECONDS, *options)


def declare(project, shop):
    project.declare_listing(shop.url + "/rates/{date}", name="rates")
    urls = [f"{shop.url}/item/{number}" for number in range(PRODUCTS)]
    fetch = {"render": "never", "delay": 0, "concurrency": 2, "timeout": 300}
    project.declare("items", urls=urls, fields=CARD_FIELDS, shards=2, fetch=fetch)


def stock(shop, rise):
    for number in range(PRODUCTS):
        price = 100 + number + rise * (number % 3 == 0)
        shop.pages[f"/item/{number}"] = product(f"Kettle {number}", price)


def log_of(project):
    rows = project.rows("changes")
    return [row | {"observed_at": row["observed_at"][:10]} for row in rows]


def hold_requests(shop, release):
    """Returns the requests that wait. A shard makes one at a time."""
    waiting = []

    def held(page):
        def answer(request):
            waiting.append(request)
            release.wait(300)
            return page

        return answer

    shop.pages |= {path: held(page) for path, page in shop.pages.items() if "/item/" in path}
    return waiting


def steps_started_again(environment):
    query = """
        SELECT step_key, count(*) FROM event_logs WHERE dagster_event_type = 'STEP_START'
        GROUP BY run_id, step_key HAVING count(*) > 1
    """
    address = environment["DAGSTER_POSTGRES_URL"]
    with sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool).connect() as db:
        return db.exec_driver_sql(query).all()


def test_a_lost_worker_s_step_is_done_again_and_a_long_step_once(
    project, shop, tmp_path, cluster_environment, request
):
    owner, other = (Machine(tmp_path / name, cluster_environment) for name in ("owner", "other"))
    for each in (project, owner, other):
        declare(each, shop)
    shop.pages |= {f"/rates/{day}": listing(alder=10 + n, birch=20) for n, day in enumerate(DAYS)}
    workers = [owner.start_worker("--warehouse"), other.start_worker()]
    for worker in workers:
        request.addfinalizer(lambda worker=worker: kill(worker))

    backfill = ["backfill", "rates", "--from", DAYS[0], "--to", DAYS[-1]]
    stock(shop, rise=0)
    for arguments in (backfill, ["run", "items"]):
        project.cli(*arguments)
        assert owner.start(*arguments).wait(600) == 0

    stock(shop, rise=5)
    del shop.pages["/item/1"]
    project.cli("run", "items")
    release = threading.Event()
    waiting = hold_requests(shop, release)
    visit = owner.start("run", "items")
    request.addfinalizer(lambda: kill(visit))
    eventually(lambda: len(waiting) >= 2)  # each worker is inside its shard
    kill(workers[1])
    time.sleep(1.5 * LEASE_SECONDS)  # the other's step outlasts its lease
    release.set()
    assert visit.wait(600) == 0

    [(step, starts)] = steps_started_again(cluster_environment)
    assert step.startswith("pages.share_pages") and starts == 2
    assert log_of(owner) == log_of(project)
    assert len(log_of(owner)) == (2 + 1) + (PRODUCTS + PRODUCTS // 3 + 1)
    snapshots = owner.sql("SELECT status, pages FROM snapshots WHERE source = 'items'")
    assert snapshots == [("complete", PRODUCTS)] * 2
    assert [path.name for path in other.data.iterdir()] == ["sources"]
    assert not (owner.data / "archive").exists()


@pytest.fixture
def alone(shop, tmp_path, cluster_environment):
    """A machine with the warehouse, and the cluster's only place for a step."""
    machine = Machine(tmp_path / "owner", cluster_environment)
    machine.declare_listing(f"{shop.url}/")
    machine.worker = machine.start_worker("--warehouse")
    yield machine
    kill(machine.worker)


def test_a_step_that_kills_its_process_fails_after_three_tries(alone, shop):
    def deadly(request):
        pid = alone.worker.pid
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            os.kill(int(child), signal.SIGKILL)
        return "too late"

    shop.pages["/"] = deadly
    command = [*alone.command, "run"]
    run = subprocess.run(
        command, env=alone.environment, capture_output=True, text=True, timeout=300
    )
    assert run.returncode == 1
    assert "its process died each time" in run.stderr
    assert "Traceback" not in run.stderr
    assert shop.paths.count("/") == 3


def test_a_source_s_asset_visits_on_the_workers_and_a_retry_fetches_again(alone, shop, monkeypatch):
    def python(*arguments):
        # fsspec reads its endpoint when it is imported, so only a new process finds the test's S3.
        environment = alone.environment | {"EXTRACTION_DATA": str(alone.data)}
        return subprocess.call([sys.executable, *arguments], env=environment, timeout=300)

    shop.pages["/"] = Answer("Down", 500)
    click = ["asset", "materialize", "-m", CODE_LOCATION, "--select", "latest/shop"]
    assert python("-m", "dagster", *click) == 1

    shop.pages["/"] = listing(alder=10, birch=20)
    monkeypatch.setenv("DAGSTER_POSTGRES_URL", alone.environment["DAGSTER_POSTGRES_URL"])
    with dg.DagsterInstance.from_config(alone.environment["DAGSTER_HOME"]) as instance:
        [failed] = instance.get_runs(dg.RunsFilter(job_name="visit_source"))
        assert failed.remote_job_origin.location_name == CODE_LOCATION
        assert failing(instance) == {"complete", "fresh", "fields_extracted"}
        assert python("-c", RETRY, failed.run_id) == 0
        assert failing(instance) == set()
    assert alone.sql("SELECT count(*) FROM latest.shop") == [(2,)]


def kill(process):
    """The process and its children, as when their machine is lost."""
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
