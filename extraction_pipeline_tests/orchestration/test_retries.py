"""Any selection of assets, and any retry, does the right work or says that there is none."""

import time
from datetime import timedelta
from unittest.mock import Mock

import dagster as dg
import pytest

from extraction_pipeline.history import Warehouse
from extraction_pipeline.orchestration.partitions import today
from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.orchestration.runs import (
    facts,
    failed_checks,
    failures,
    materialize,
    retry,
)
from extraction_pipeline_tests.projects import CARD_FIELDS, listing, page, product

DOWN = Answer("Down", 500)
NO_RECORDS = page("<h1>Kettles</h1><p>" + "We sell fine kettles, and mend them. " * 30)
READING = "selector_records page_markdown llm_records sanitized_records"


@pytest.mark.parametrize(("fault", "step"), [(DOWN, "pages"), (NO_RECORDS, "record_changes")])
def test_a_second_retry_from_failure_visits_again(declared, shop, instance, fault, step):
    healthy, shop.pages["/"] = shop.pages["/"], fault
    first = materialize(declared)
    second = retry(declared, instance, first.run_id)
    assert list(failures(first)) == list(failures(second)) == [step]

    shop.pages["/"] = healthy
    third = retry(declared, instance, second.run_id)
    assert third.success
    assert failed_checks(third) == set()
    assert len(declared.records()) == 2


def test_a_retry_of_an_older_run_starts_from_the_newest_snapshot(declared, shop, instance):
    shop.pages["/"] = DOWN
    old = materialize(declared)
    for price in (10, 9):
        shop.pages["/"] = listing(alder=price, birch=20)
        materialize(declared)
    shown = facts(retry(declared, instance, old.run_id), "record_changes")
    assert (shown["snapshot"], shown["added"], shown["changed"]) == (3, 0, 0)


def test_a_retry_after_midnight_is_still_a_visit(declared, shop, instance, monkeypatch):
    healthy, shop.pages["/"], real = shop.pages["/"], DOWN, time.time
    with monkeypatch.context() as yesterday:
        yesterday.setattr(time, "time", lambda: real() - 86_400)
        failed = materialize(declared, today() - timedelta(days=1))
    assert list(failures(failed)) == ["pages"]
    shop.pages["/"] = healthy
    assert facts(retry(declared, instance, failed.run_id), "record_changes")["added"] == 2


def test_a_retry_keeps_the_run_s_config(project, shop, instance):
    project.declare(urls=[f"{shop.url}/{n}" for n in range(5)], fields=CARD_FIELDS)
    shop.pages |= {f"/{n}": DOWN for n in range(5)}
    failed = materialize(project, config={"max_pages": 2})
    shop.pages |= {f"/{n}": product(f"Kettle {n}", 10 + n) for n in range(5)}
    assert facts(retry(project, instance, failed.run_id), "pages")["pages"] == 2


def test_a_retry_after_a_full_disk_stores_what_was_fetched(declared, shop, instance, monkeypatch):
    with monkeypatch.context() as full_disk:
        full_disk.setattr(Warehouse, "commit", Mock(side_effect=OSError("No space left")))
        failed = materialize(declared)
    fetched = len(shop.requests)
    assert facts(retry(declared, instance, failed.run_id), "record_changes")["added"] == 2
    assert len(shop.requests) == fetched


@pytest.mark.parametrize("selection", ["record_changes", f"{READING} record_changes"])
def test_later_assets_alone_say_that_no_new_visit_is_waiting(declared, shop, instance, selection):
    assert materialize(declared, only=selection).success
    materialize(declared)
    shop.pages["/"] = listing(alder=9, birch=20)
    result = materialize(declared, only=selection)
    assert result.success
    assert result.asset_materializations_for_node("record_changes") == []
    seen = instance.fetch_observations(dg.AssetKey("record_changes"), limit=9).records
    said = [each.asset_observation.metadata["status"].text for each in seen]
    said += [facts(result, asset)["status"] for asset in selection.split()[:-1]]
    assert len(seen) == 2
    assert all(each.startswith("No new visit is waiting") for each in said)
    assert declared.sql("SELECT count(*) FROM snapshots") == [(1,)]


def test_assets_materialized_one_by_one_commit_their_visit_once(declared):
    for asset in f"extraction_context pages {READING}".split():
        assert materialize(declared, only=asset).success
    assert facts(materialize(declared, only="record_changes"), "record_changes")["added"] == 2
    again = materialize(declared, only="sanitized_records record_changes")
    assert again.asset_materializations_for_node("record_changes") == []


def test_a_newer_visit_ends_the_wait_of_an_older_one(declared, shop):
    materialize(declared, only=f"pages {READING}")
    shop.pages["/"] = listing(alder=9, birch=20)
    materialize(declared)
    late = materialize(declared, only="record_changes")
    assert late.asset_materializations_for_node("record_changes") == []
    assert declared.log() == [("alder", "added"), ("birch", "added")]


def test_a_replay_says_so_and_shows_no_change_as_new(declared):
    materialize(declared)
    replay = materialize(declared, config={"extract_again": True})
    shown = facts(replay, "record_changes")
    assert "replay" in shown["replay"]
    assert not {"added", "changed", "changes"} & shown.keys()
    assert "replay" in facts(replay, "sanitized_records")
    assert "no change" in declared.cli("backfill", "--from", "today", "--to", "today").stderr
