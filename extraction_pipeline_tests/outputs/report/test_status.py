import json
from datetime import UTC, datetime, timedelta

import pytest

from extraction_pipeline.common.records import LlmCall, Rejection
from extraction_pipeline.errors import UsageError
from extraction_pipeline.outputs.alerts import send_alerts
from extraction_pipeline.outputs.report.health import RECENT_VISITS
from extraction_pipeline.reporting import source_status
from extraction_pipeline_tests.outputs.alerts.watched import (
    DEFINITION,
    PAGE,
    REPAIR,
    Watched,
    kettle,
)


def ago(**span):
    return datetime.now(UTC).replace(microsecond=0) - timedelta(**span)


def call(name, cost, days=0, cached=False):
    return LlmCall(name, ago(days=days), PAGE, "a/b", "extract", 900, 100, cost, cached)


def status(settings):
    (row,) = source_status(settings)
    return row


def test_a_healthy_source_shows_its_figures_as_plain_json(shop, settings):
    shop.commit(kettle(), at=ago(days=40), repairs=[REPAIR], llm_calls=[call("old", 9.0, days=40)])
    calls = [call("paid", 0.25), call("again", 0.25, cached=True)]
    pages = {"all": 4, "fast": 2, "unchanged": 1, "model": 1}
    last = shop.commit(
        kettle("5.00"),
        kettle(sku="n"),
        at=ago(hours=1),
        repairs=[REPAIR],
        llm_calls=calls,
        pages=pages,
    )
    assert json.loads(json.dumps(status(settings))) == {
        "source": "shop",
        "state": "ok",
        "last_good": last.observed_at.isoformat(),
        "next_run": None,
        "records": 2,
        "changes": 2,
        "fast_path": 0.75,
        "repairs": 1,
        "tokens": 1000,
        "spend": 0.25,
        "note": "",
    }


def test_a_model_of_unknown_price_is_not_free(shop, settings):
    shop.commit(kettle(), llm_calls=[call("local", None)])
    assert (status(settings)["tokens"], status(settings)["spend"]) == (1000, None)


def test_broken_and_unvisited_sources_are_listed_and_nothing_is_written(shop, settings):
    Watched(settings, "cups", DEFINITION + "shedule: daily")
    cups, unvisited = source_status(settings)
    assert (cups["state"], unvisited["state"]) == ("broken", "not run")
    assert "Did you mean `schedule`?" in cups["note"]
    assert "`run shop`" in unvisited["note"]
    assert not settings.state.exists()


def test_only_the_named_sources_are_listed(shop, settings):
    Watched(settings, "cups").commit(kettle(), repairs=[REPAIR])
    assert [row["source"] for row in source_status(settings, ["shop"])] == ["shop"]
    with pytest.raises(UsageError, match="Did you mean `shop`"):
        source_status(settings, ["shap"])


def test_a_source_that_has_long_been_failing_keeps_its_last_good_visit(shop, settings):
    good = shop.commit(kettle(), at=ago(days=9))
    for _ in range(RECENT_VISITS + 1):
        shop.commit(status="failed", message="403 \x1b[2J\nForbidden")
    row = status(settings)
    assert (row["state"], row["records"]) == ("failing", 1)
    assert row["last_good"] == good.observed_at.isoformat()
    assert row["note"] == "The last visit failed: 403 [2J Forbidden."


@pytest.mark.parametrize(
    ("details", "state", "note"),
    [
        ({"at": ago(days=3)}, "stale", "add a `schedule`"),
        ({"status": "failed", "message": "blocked"}, "failing", "blocked"),
        ({"status": "incomplete", "message": "page 2: 500"}, "partial", "page 2: 500"),
        ({"unread": {"price": "add `examples`"}}, "partial", "price (add `examples`)"),
        ({"rejections": [Rejection(PAGE, "price", "N/A", "no number")]}, "ok", "price: no number"),
    ],
)
def test_the_note_says_what_is_wrong(shop, settings, details, state, note):
    shop.commit(kettle(), **details)
    row = status(settings)
    assert row["state"] == state
    assert note in row["note"]


def test_staleness_follows_the_schedule(shop, settings):
    shop.commit(kettle(), at=ago(hours=3))
    assert status(settings)["state"] == "ok"
    shop.write(DEFINITION + "schedule: hourly")
    assert status(settings)["state"] == "stale"


def test_held_removals_and_undelivered_alerts_are_noted(shop, settings, monkeypatch):
    monkeypatch.delenv("HOOK", raising=False)
    shop.write(DEFINITION + "alerts:\n  to: ${HOOK}")
    shop.commit(kettle(), kettle(sku="gone"))
    shop.commit(kettle("5.00"), confirm_removal=2)
    send_alerts(settings, shop.source)
    note = status(settings)["note"]
    assert "1 missing record kept" in note
    assert "1 alert not delivered. The environment variable HOOK is not set." in note
