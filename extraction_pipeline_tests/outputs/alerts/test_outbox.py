import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from extraction_pipeline.outputs.alerts import describe_undelivered, outbox
from extraction_pipeline_tests.outputs.alerts.receivers import Webhook, serving
from extraction_pipeline_tests.outputs.alerts.watched import kettle

SENDER = """
import sys
from extraction_pipeline.outputs.alerts import send_alerts
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import require_source
settings = Settings.from_env(sys.argv[1])
assert send_alerts(settings, require_source(settings, "shop")) == []
"""


def start_sender(shop):
    return subprocess.Popen([sys.executable, "-c", SENDER, shop.settings.data])


def prices(hook):
    return [each["message"].split("→ ")[1].split()[0] for each in hook.received]


@pytest.fixture
def stuck(shop, hook):
    """One digest waits, because the webhook answered 503."""
    shop.visit(kettle("100.00"))
    hook.status = 503
    return shop.visit(kettle("50.00"))


def test_a_failed_delivery_is_a_warning_and_shows_until_it_is_made(shop, hook, stuck):
    assert stuck == [
        "shop: An alert to address 1 (json://…) was not delivered. "
        "The service answered with status 503. 1 alert will be tried again."
    ]
    assert describe_undelivered(shop.settings, shop.source).startswith("1 alert not delivered.")
    hook.status = 200
    assert shop.send(datetime.now(UTC) + timedelta(minutes=1)) == []
    assert prices(hook) == ["50.00"]
    assert describe_undelivered(shop.settings, shop.source) == ""


def test_the_wait_between_tries_doubles(shop, hook, stuck):
    start, tried = datetime.now(UTC), []
    for minute in range(9):
        if shop.send(start + timedelta(minutes=minute)):
            tried.append(minute)
    assert tried == [1, 3, 7]


def test_each_address_gets_each_digest_once_and_in_order(shop, hook):
    with serving(Webhook()) as flaky:
        shop.alert([flaky.address, hook.address, hook.address])
        flaky.status = 500
        for price in "100.00", "50.00", "20.00":
            shop.visit(kettle(price))
        assert (prices(flaky), prices(hook)) == ([], ["50.00", "20.00"])
        flaky.status = 200
        shop.visit(kettle("5.00"))
        assert prices(flaky) == prices(hook) == ["50.00", "20.00", "5.00"]


def test_a_digest_is_given_up_after_a_week(shop, hook, stuck):
    shop.alert(hook.address, "price fell")
    (warning,) = shop.send(datetime.now(UTC) + timedelta(days=8))
    assert warning.endswith("503. 1 alert had to be given up.")
    hook.status = 200
    shop.send(datetime.now(UTC) + timedelta(days=9))
    assert hook.received == []


def test_only_so_many_digests_wait(shop, hook, stuck, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_WAITING", 1)
    assert "1 alert had to be given up" in shop.visit(kettle("20.00"))[0]
    hook.status = 200
    shop.visit(kettle("20.00"))
    assert prices(hook) == ["20.00"]


def test_a_mended_address_gets_what_waited_but_an_added_one_does_not(shop, hook, stuck):
    with serving(Webhook()) as other:
        shop.alert([hook.address, other.address])
        shop.send()
        assert other.received == []
        hook.status = 200
        shop.alert([other.address, hook.address + "-mended"])
        shop.send()
        assert (prices(hook), prices(other)) == (["50.00"], [])


def test_processes_that_send_at_once_deliver_once(shop, hook):
    shop.commit(kettle("100.00"))
    shop.commit(kettle("50.00"))
    senders = [start_sender(shop) for _ in range(3)]
    assert [sender.wait() for sender in senders] == [0, 0, 0]
    assert prices(hook) == ["50.00"]


def test_a_kill_during_delivery_loses_nothing_and_repeats_no_finished_delivery(shop, hook):
    shop.visit(kettle("100.00"))
    shop.commit(kettle("50.00"))
    shop.commit(kettle("20.00"))

    def kill_at_second():
        if hook.tries == 2:
            hook.status = 500
            sender.kill()

    hook.before_reply = kill_at_second
    sender = start_sender(shop)
    assert sender.wait() == -9
    hook.status = 200
    assert shop.send() == []
    assert prices(hook) == ["50.00", "20.00"]


@pytest.mark.parametrize(
    ("content", "mend"),
    [('{"format_version": 99}', "Upgrade extraction-pipeline"), ('{"told', "Delete it")],
)
def test_an_outbox_that_cannot_be_read_is_reported_and_left_alone(shop, content, mend):
    shop.send()
    path = outbox.outbox_path(shop.settings, "shop")
    path.write_text(content)
    assert mend in shop.visit(kettle())[0]
    assert mend in describe_undelivered(shop.settings, shop.source)
    assert path.read_text() == content
