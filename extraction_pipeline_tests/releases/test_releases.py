"""Programs written for a release keep working, and the data that it stored opens whole."""

import json
import tarfile
from dataclasses import replace

import pytest

from extraction_pipeline.extraction.presets.product import offer as product_price
from extraction_pipeline.orchestration.instance import open_instance
from extraction_pipeline_tests.projects import Project
from extraction_pipeline_tests.releases.stored import FOLDER, PROXY_VARIABLE, answers
from extraction_pipeline_tests.releases.surface import surface

# The changelog tells how to do without each of these.
REMOVED = {"key source.llm.choose"}


@pytest.fixture(params=sorted(path.stem for path in FOLDER.glob("*.txt")))
def release(request):
    return request.param


@pytest.fixture
def upgraded(release, tmp_path, shop, monkeypatch):
    project = Project(tmp_path / "data")
    with tarfile.open(FOLDER / f"{release}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    kept = json.loads((tmp_path / "kept.json").read_text(encoding="utf-8"))
    shop.pages, project.released = kept["pages"], kept["answers"]
    monkeypatch.setenv(PROXY_VARIABLE, shop.url)
    return project


def assert_still_answers(project):
    for query, rows in answers(project).items():
        released = project.released[query]
        assert len(rows) == len(released), query
        # A later release may print further columns.
        assert [
            {n: row[n] for n in old} for row, old in zip(rows, released, strict=True)
        ] == released


def run_ids(project):
    with open_instance(project.settings) as instance:
        runs = [run.run_id for run in instance.get_runs() if run.is_success]
        assert all(instance.all_logs(run) for run in runs)
        return set(runs)


def test_the_public_surface_is_kept(release, upgraded):
    upgraded.cli("run", "written")
    released = (FOLDER / f"{release}.txt").read_text(encoding="utf-8").splitlines()
    assert sorted(set(released) - surface(upgraded.settings) - REMOVED) == []


def test_stored_data_opens_and_takes_a_visit_with_no_change_or_relearning(upgraded, shop):
    assert_still_answers(upgraded)
    runs, repairs = run_ids(upgraded), upgraded.sql("SELECT * FROM repairs")
    assert len(runs) == 15
    assert repairs

    # Other bytes, so that every page is read again.
    shop.pages = {url: f"{page}<!-- a later day -->" for url, page in shop.pages.items()}
    upgraded.cli("run")

    assert_still_answers(upgraded)
    assert upgraded.sql("SELECT * FROM repairs") == repairs
    latest = "SELECT status, unread, unchanged_pages FROM snapshots WHERE version = 4"
    assert upgraded.sql(latest) == [("complete", "{}", 0)] * 5
    assert run_ids(upgraded) > runs


def test_released_selectors_read_the_next_change(upgraded, shop):
    shop.pages = {url: page.replace("39.00", "35.50") for url, page in shop.pages.items()}
    changes = [change[1:] for change in _added(upgraded)]
    assert changes == [("price", "39.00", "35.50")] * 4


def test_a_released_visit_can_be_replayed(upgraded):
    [(day,)] = upgraded.sql("SELECT min(observed_at)::DATE FROM snapshots")
    upgraded.cli("backfill", "learned", "written", "--from", day, "--to", day)
    assert answers(upgraded)["records"] == upgraded.released["records"]


def _added(project):
    before = project.log()
    project.cli("run")
    return [change for change in project.log() if change not in before]


def test_what_a_preset_now_reads_otherwise_is_not_the_sites_change(upgraded, shop, monkeypatch):
    read = product_price._finding

    def dearer(amount, note):
        found = read(amount, note)
        return replace(found, value="25.00") if found.value == "19.90" else found

    monkeypatch.setattr(product_price, "_finding", dearer)
    shop.pages = {url: page.replace("39.00", "35.50") for url, page in shop.pages.items()}
    upgraded.cli("run", "cards")
    last = upgraded.rows("changes", "cards")[-2:]
    assert {(row["new"], row["cause"]) for row in last} == {("35.50", "site"), ("25.00", "upgrade")}
