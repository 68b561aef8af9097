"""The checks say what `status` says, whatever ran last."""

import os
import random
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

from extraction_pipeline.orchestration import build_definitions
from extraction_pipeline.orchestration.assets.checks import CHECKS, TABLE_CHECKS
from extraction_pipeline.orchestration.partitions import today
from extraction_pipeline.orchestration.runner import QUIET
from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.orchestration.runs import (
    click,
    failing,
    materialize,
    retry,
    shown,
    tick,
)
from extraction_pipeline_tests.orchestration.test_definitions import ASSETS
from extraction_pipeline_tests.projects import listing

DOWN = Answer("Down", 500)
RECORD_CHANGES = dg.AssetKey("record_changes")


def failing_today(instance):
    return failing(instance, "record_changes", f"{today()}|shop")


def test_fresh_follows_each_lapse_and_recovery_of_one_day(declared, instance, lapse, tmp_path):
    saved = tmp_path / "saved.html"
    saved.write_text(listing(alder=10, birch=20))
    materialize(declared)
    cursor = tick(declared, instance)
    for recover in (["run"], ["import", "shop", saved, "--at", "0m"], ["run"]):
        lapse()
        cursor = tick(declared, instance, cursor)
        assert failing(instance) == failing_today(instance) == {"fresh"}
        declared.cli(*recover)
        assert failing(instance) == failing_today(instance) == set()
        cursor = tick(declared, instance, cursor)


def test_a_tick_with_no_news_writes_nothing(declared, shop, instance):
    materialize(declared)
    shop.pages["/"] = listing(alder=100, birch=20)
    declared.cli("run")
    before = instance.event_log_storage.get_maximum_record_id()
    tick(declared, instance, tick(declared, instance))
    assert instance.event_log_storage.get_maximum_record_id() == before


def test_a_source_that_never_ran_is_fresh_until_it_misses_two_visits(declared, instance):
    tick(declared, instance)
    results = shown(instance)
    assert results["fresh"].passed
    assert {each.severity.value for each in results.values() if not each.passed} == {"WARN"}
    assert shown(instance, "record_changes") == {}
    long_ago = (datetime.now(UTC) - timedelta(hours=13)).timestamp()
    os.utime(declared.settings.sources / "shop.yaml", (long_ago, long_ago))
    tick(declared, instance)
    assert not shown(instance)["fresh"].passed


def test_a_day_with_no_visit_shows_a_fault_only_while_it_lasts(declared, shop, instance):
    yesterday, healthy = today() - timedelta(days=1), shop.pages["/"]
    materialize(declared)
    shop.pages["/"] = DOWN
    materialize(declared)
    materialize(declared, yesterday)
    assert failing(instance, "record_changes") == {"complete"}
    shop.pages["/"] = healthy
    materialize(declared)
    tick(declared, instance)
    assert failing(instance, "record_changes", f"{yesterday}|shop") == set()


def test_the_sensor_gives_the_results_that_a_killed_run_owed(declared, instance):
    materialize(declared)
    cursor = tick(declared, instance)
    job = build_definitions(declared.data).resolve_job_def("scheduled_visit_shop")
    tags = job.get_tags_for_partition_key(f"{today()}|shop", None)
    run = instance.create_run_for_job(job, tags=tags)
    cursor = tick(declared, instance, cursor)
    assert failing_today(instance) == CHECKS.keys()  # under way, so with no result yet
    instance.report_run_failed(run)
    tick(declared, instance, cursor)
    assert failing(instance) == failing_today(instance) == set()


class Story:
    """Random doings of a site and its watcher."""

    def __init__(self, project, shop, instance, lapse, seed):
        self.project, self.shop, self.instance, self.lapse = project, shop, instance, lapse
        self.random, self.cursor = random.Random(seed), None
        self.price, self.is_up = 10, True

    def serve(self):
        self.shop.pages["/"] = listing(alder=self.price, birch=20) if self.is_up else DOWN

    def go_up_or_down(self):
        self.is_up = not self.is_up
        self.visit()

    def change_a_price(self):
        self.price += 1
        self.visit()

    def show_an_implausible_price(self):
        self.price = self.price * 20 + 1 if self.price < 200 else self.price // 20
        self.visit()

    def visit(self):
        self.serve()
        way = self.random.choice(["partition", "command", "click", "schedule"])
        if way == "partition":
            materialize(self.project)
        elif way == "command":
            self.project.cli("run", exit_code=int(not self.is_up))
        elif way == "click":
            assert click(self.project, self.instance, "latest/shop").success == self.is_up
        else:
            job = build_definitions(self.project.data).resolve_job_def("scheduled_visit_shop")
            options = {"instance": self.instance, "raise_on_error": False, "run_config": QUIET}
            job.execute_in_process(partition_key=f"{today()}|shop", **options)

    def retry(self):
        runs = self.instance.get_runs()
        failed = [run for run in runs if run.is_failure and "dagster/partition" in run.tags]
        if failed:
            result = retry(self.project, self.instance, self.random.choice(failed).run_id)
            assert result.success or not self.is_up

    def select_some_assets(self):
        first, last = sorted(self.random.choices(range(len(ASSETS) + 1), k=2))
        some = ASSETS[first : last + 1] or self.random.sample(ASSETS, 3)
        assert materialize(self.project, only=" ".join(some)).success or not self.is_up

    def backfill(self):
        if self.random.random() < 0.5:
            assert materialize(self.project, today() - timedelta(days=1)).success
        else:
            assert materialize(self.project, config={"extract_again": True}).success

    def miss_two_visits(self):
        self.lapse()
        self.tick()

    def accept_what_is_held(self):
        self.project.cli("held", "accept", "shop")
        self.tick()

    def tick(self):
        self.cursor = tick(self.project, self.instance, self.cursor)


DOINGS = [
    Story.go_up_or_down,
    Story.change_a_price,
    Story.show_an_implausible_price,
    Story.visit,
    Story.retry,
    Story.select_some_assets,
    Story.backfill,
    Story.miss_two_visits,
    Story.accept_what_is_held,
    Story.tick,
]


def assert_checks_agree_with_status(project, instance):
    [status] = project.rows("status")
    expected = {"failing": {"complete"}, "stale": {"fresh"}, "ok": set()}[status["state"]]
    expected |= {"no_held_changes"} if status["held"] else set()
    # Of a source that is both failing and stale, `status` names only the worse.
    unnamed = {"fresh"} if status["state"] == "failing" else set()
    assert shown(instance).keys() == TABLE_CHECKS.keys()
    assert failing(instance) - unnamed == expected
    assert failing(instance, "record_changes") == failing(instance)


def assert_each_change_is_told_once(project, instance):
    prices = [(row[2], row[3]) for row in project.log() if row[1] == "price"]
    assert [old for old, _ in prices] == ["10.00", *(new for _, new in prices)][:-1]
    assert project.sql("SELECT count(*) FROM changes WHERE kind <> 'changed'") == [(2,)]
    told = [
        (row.data["key"], row.data["kind"], row.data["old"], row.data["new"])
        for record in instance.fetch_materializations(RECORD_CHANGES, limit=999).records
        for row in getattr(record.asset_materialization.metadata.get("changes"), "records", ())
    ]
    assert len(told) == len(set(told))


@pytest.mark.parametrize("seed", range(int(os.environ.get("STORIES", 2))))
def test_after_any_doings_the_checks_agree_with_status(declared, shop, instance, lapse, seed):
    story = Story(declared, shop, instance, lapse, seed)
    story.visit()
    for doing in story.random.sample(DOINGS * 2, 2 * len(DOINGS)):
        print(doing.__name__)
        doing(story)
        assert_checks_agree_with_status(declared, instance)
        assert_each_change_is_told_once(declared, instance)
