import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from extraction_pipeline.history import Warehouse
from extraction_pipeline_tests.outputs.alerts.watched import DEFINITION, kettle

DROP = "shop: price fell by 10%"


def later(**span):
    return datetime.now(UTC) + timedelta(**span)


def turn_on(shop, hook):
    time.sleep(0.02)  # a file's times come from a coarse clock
    shop.alert(hook.address)


def test_turning_alerts_on_sends_nothing_of_the_past(shop, hook):
    shop.write(DEFINITION)
    shop.visit(kettle("100.00"))
    shop.visit(kettle("50.00"))
    shop.visit(status="failed")
    turn_on(shop, hook)
    assert shop.send() == []
    assert hook.received == []


def test_the_first_visit_with_alerts_on_is_told(shop, hook):
    shop.write(DEFINITION)
    shop.visit(kettle("100.00"))
    shop.visit(kettle("50.00"))
    turn_on(shop, hook)
    shop.visit(kettle("20.00"))
    assert hook.titles == [DROP]
    assert "50.00 EUR → 20.00 EUR" in hook.last


def test_what_happened_while_alerts_were_off_is_not_sent_later(shop, hook):
    shop.visit(kettle("100.00"))
    shop.write(DEFINITION)
    shop.visit(kettle("50.00"))
    turn_on(shop, hook)
    shop.send()
    assert hook.received == []


def test_visits_committed_just_before_a_crash_are_told_next_time(shop, hook):
    shop.visit(kettle("100.00"))
    shop.commit(kettle("50.00"))
    shop.commit(kettle("20.00"))
    shop.send()
    assert hook.titles == [DROP, DROP]
    assert "→ 20.00" in hook.last


def test_a_rerun_a_replay_and_a_backfill_send_nothing_more(shop, hook):
    first = shop.commit(kettle("100.00"))
    second = shop.commit(kettle("50.00"))
    shop.send()
    for again in second, replace(second, live=False, records=[kettle("40.00")]):
        Warehouse(shop.settings).commit(again)
        shop.send()
    between = first.observed_at + timedelta(microseconds=1)
    shop.visit(kettle("70.00"), at=between, live=False)
    shop.visit(kettle("10.00"), live=False)
    shop.visit(status="failed", live=False)
    assert hook.titles == [DROP]


def test_failing_is_told_once_for_each_spell(shop, hook):
    for status in "complete", "failed", "failed", "complete", "complete", "failed":
        shop.visit(kettle(), status=status, message="403 Forbidden")
        shop.send()
    assert hook.titles == ["shop: failing", "shop: working again", "shop: failing"]
    assert "403 Forbidden" in hook.last
    assert hook.received[-1]["type"] == "failure"


def test_a_failed_visit_that_is_run_again_is_told(shop, hook):
    shop.visit(kettle())
    failed = shop.commit(status="failed")
    shop.send()
    Warehouse(shop.settings).commit(replace(failed, status="complete", records=[kettle("5.00")]))
    shop.send()
    assert hook.titles == ["shop: failing", f"{DROP}, working again"]


def test_stale_is_told_once_for_each_spell(shop, hook):
    shop.alert(hook.address, definition=DEFINITION + "schedule: hourly\n")
    shop.visit(kettle())
    shop.send(later(minutes=59))
    assert hook.received == []
    shop.send(later(hours=3))
    shop.send(later(hours=30))
    shop.commit(kettle(), at=later(hours=31))
    shop.send(later(hours=31))
    shop.send(later(hours=34))
    assert hook.titles == ["shop: stale", "shop: working again", "shop: stale"]


def test_a_source_that_never_ran_is_stale_only_after_its_time(shop, hook):
    shop.send()
    assert hook.received == []
    shop.send(later(days=3))
    assert hook.titles == ["shop: stale"]


def test_troubles_are_told_only_if_asked_for(shop, hook):
    shop.alert(hook.address, "price fell")
    shop.visit(kettle())
    shop.visit(status="failed")
    shop.send(later(days=3))
    shop.visit(kettle(), unread={"price": "add `examples`"})
    assert hook.received == []


def test_a_watched_field_that_cannot_be_read_is_told_once(shop, hook):
    shop.visit(kettle(), unread={"colour": "no rule names it"})
    for _ in range(2):
        shop.visit(kettle(), unread={"price": "add `examples`"})
    assert hook.titles == ["shop: not extracted"]
    assert "• price: add `examples`" in hook.last


def test_a_source_with_no_alerts_imports_and_writes_nothing(shop):
    shop.write(DEFINITION)
    script = f"""
import sys
from extraction_pipeline.outputs.alerts import send_alerts
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import require_source
settings = Settings.from_env({str(shop.settings.data)!r})
assert send_alerts(settings, require_source(settings, "shop")) == []
assert not {{"apprise", "duckdb", "filelock"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert not shop.settings.state.exists()
