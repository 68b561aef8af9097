import re
from datetime import UTC, datetime, timedelta

import pytest

from extraction_pipeline_tests.projects import CARD_FIELDS, Project, listing

PRICES = {3: 10, 2: 12, 1: 11}  # by days ago


def ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).date()


def import_days(project, url, order, fields=CARD_FIELDS):
    project.declare_listing(url, fields=fields)
    for days in order:
        saved = project.data / f"saved-{days}.html"
        saved.write_text(listing(alder=PRICES[days], birch=20))
        project.cli("import", "shop", saved, "--at", f"{ago(days)}T09:00")


def test_days_loaded_in_any_order_or_twice_give_the_same_log(project, shop, tmp_path):
    import_days(project, f"{shop.url}/", [3, 2, 1])
    other = Project(tmp_path / "other")
    import_days(other, f"{shop.url}/", [1, 3, 2, 3])
    assert other.rows("changes") == project.rows("changes")
    assert project.log()[2:] == [
        ("alder", "price", "10.00", "12.00"),
        ("alder", "price", "12.00", "11.00"),
    ]
    assert shop.requests == []


def test_records_as_of_and_changes_since(project, shop):
    import_days(project, f"{shop.url}/", [3, 2, 1])
    assert project.records("--as-of", ago(2))[0]["price"] == "12.00"
    assert project.records("--as-of", ago(4)) == []
    assert [row["new"] for row in project.rows("changes", "--since", ago(1))] == ["11.00"]


def test_a_new_field_gets_its_past_from_the_archive(project, shop):
    import_days(project, f"{shop.url}/", [3, 2, 1], fields={"name": CARD_FIELDS["name"]})
    examples = [{"url": f"{shop.url}/", "values": {"name": "alder", "price": "11"}}]
    fields = {"name": CARD_FIELDS["name"], "price": "price"}
    project.declare_listing(f"{shop.url}/", fields=fields, examples=examples)
    said = project.cli("backfill", "--from", ago(5), "--to", "yesterday").stderr
    assert "skipped 2 days" in said
    assert [project.records("--as-of", ago(d))[0]["price"] for d in PRICES] == [
        "10.00",
        "12.00",
        "11.00",
    ]
    assert shop.requests == []


def test_a_backfill_of_today_replays_its_visits(project, shop):
    project.declare_listing(f"{shop.url}/", fields={"name": CARD_FIELDS["name"]})
    for price in (10, 12):
        shop.pages["/"] = listing(alder=price, birch=20)
        project.visit()
    project.declare_listing(f"{shop.url}/")
    shop.requests.clear()
    project.cli("backfill", "--from", "today", "--to", "today")
    assert project.log()[-1] == ("alder", "price", "10.00", "12.00")
    assert shop.requests == []


def test_only_a_dated_address_is_fetched_for_a_past_day(project, shop):
    shop.pages |= {f"/{ago(days)}": listing(alder=PRICES[days], birch=20) for days in PRICES}
    project.declare_listing(shop.url + "/{date}", f"{shop.url}/live")
    for _ in range(2):
        project.cli("backfill", "--from", ago(3), "--to", ago(1))
    assert shop.paths == [f"/{ago(days)}" for days in PRICES]
    assert [row["observed_at"][:10] for row in project.rows("changes")[-2:]] == [
        str(ago(2)),
        str(ago(1)),
    ]


def test_a_dated_address_that_failed_is_tried_again(project, shop):
    project.declare_listing(shop.url + "/{date}")
    project.cli("backfill", "--from", ago(1), "--to", ago(1), exit_code=1)
    shop.pages[f"/{ago(1)}"] = listing(alder=10, birch=20)
    project.cli("backfill", "--from", ago(1), "--to", ago(1))
    assert len(project.records()) == 2


@pytest.mark.parametrize(("first", "last"), [(1, 2), (1, -1)])
def test_a_backward_or_future_range_is_bad_usage(project, shop, first, last):
    project.declare_listing(f"{shop.url}/")
    project.cli("backfill", "--from", ago(first), "--to", ago(last), exit_code=2)


def test_prune_deletes_old_pages_and_keeps_their_history(project, shop):
    import_days(project, f"{shop.url}/", [3, 2, 1])
    log, pages = project.log(), project.data / "archive" / "pages"
    assert "Would delete 2 pages" in project.cli("prune", "--keep-days", 0, "--dry-run").stderr
    assert len(list(pages.glob("*/*"))) == 3
    project.cli("prune", "--keep-days", 2)
    assert len(list(pages.glob("*/*"))) == 2
    project.cli("backfill", "--from", ago(3), "--to", ago(1))
    assert project.log() == log


def test_work_files_do_not_pile_up(project, shop):
    shop.pages["/"] = listing(alder=10, birch=20)
    project.declare_listing(f"{shop.url}/")
    for _ in range(4):
        project.cli("run")
    assert len(list((project.data / "archive" / "work" / "shop").iterdir())) == 2


def test_a_day_replayed_alone_is_guarded_as_it_was_at_first(project, shop):
    prices = {f"kettle{n}": 10 + n for n in range(12)}
    project.declare_listing(f"{shop.url}/")
    for days in (4, 3, 2, 1):
        page = listing(**prices)
        saved = project.data / "saved.html"
        saved.write_text(re.sub(r"<span.*?</span>", "", page) if days == 3 else page)
        project.cli("import", "shop", saved, "--at", ago(days))
    project.cli("backfill", "--from", ago(3), "--to", ago(3))
    assert {change[1] for change in project.log()} == {"added"}
