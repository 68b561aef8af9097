from datetime import UTC, datetime, timedelta

from extraction_pipeline.visits.stages import pages


def test_after_a_clock_that_was_ahead_visits_count(project, shop, sell, webhook, monkeypatch):
    monkeypatch.setenv("ALERT_URL", webhook.address)
    project.declare_listing(f"{shop.url}/", alerts={"to": "${ALERT_URL}", "when": ["any change"]})
    sell("24.90")
    project.cli("run")
    new_visit, year = pages.new_visit, timedelta(days=365)
    with monkeypatch.context() as wrong:
        wrong.setattr(pages, "new_visit", lambda s, at, live: new_visit(s, at + year, live=live))
        sell("22.00")
        project.cli("run")
    sell("20.00")
    assert project.visit() == [("steel", "price", "22.00", "20.00")]
    assert "`undo shop`" in project.said
    assert "dated in the future" in project.rows("status")[0]["note"]

    project.cli("undo", "shop")
    assert project.log()[2:] == [("steel", "price", "24.90", "20.00")]
    [(newest,)] = project.sql("SELECT max(valid_from) FROM history.shop")
    assert newest.replace(tzinfo=UTC) <= datetime.now(UTC)
    assert project.rows("status")[0]["note"] == ""
    sell("18.00")
    assert project.visit() == [("steel", "price", "20.00", "18.00")]
    assert len(webhook.bodies) == 3
    project.cli("verify")


def test_any_visit_can_be_undone_and_no_backfill_brings_it_back(watched, sell):
    assert "Name one" in watched.cli("undo", "shop", exit_code=2).stderr
    sell("999.00")
    assert len(watched.visit() + watched.visit()) == 1
    watched.cli("undo", "shop", "last")
    assert (watched.records()[1]["price"], len(watched.rows("held", "show"))) == ("19.90", 1)
    watched.cli(
        "undo", "shop", *(visit for (visit,) in watched.sql("SELECT visit FROM snapshots")[1:])
    )
    today = datetime.now(UTC).date()
    watched.cli("backfill", "--from", today, "--to", today)
    assert watched.log() == [("glass", "added"), ("steel", "added")]
    watched.cli("undo", "shop", "last")
    assert watched.records() == []
    assert len(watched.visit()) == 2
