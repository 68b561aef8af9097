import logging
import re
import threading

import pytest
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.slack import NotifySlack
from apprise.plugins.telegram import NotifyTelegram
from apprise.plugins.workflows import NotifyWorkflows

from extraction_pipeline.errors import SourceError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.outputs.alerts import check_alerts, delivery
from extraction_pipeline.outputs.alerts.digest import Digest, Section
from extraction_pipeline_tests.outputs.alerts.receivers import MailServer, Webhook, serving
from extraction_pipeline_tests.outputs.alerts.watched import HOSTILE, PAGE, kettle

SECRET = "s3cret-t0ken-4f9a"
# A name is cut at 100 characters, so the text is spread over two.
HALVES = HOSTILE[:68].strip(), HOSTILE[68:]


def send_hostile(shop, address):
    shop.alert(address)
    shop.visit(kettle())
    names = (kettle(sku=name, name=name, page="javascript:alert(1)") for name in HALVES)
    assert shop.visit(kettle(), *names) == []


def test_a_webhook_gets_page_text_as_it_is_and_never_first_on_a_line(shop, hook):
    send_hostile(shop, hook.address)
    assert all(f"\n• {half}: " in hook.last for half in HALVES)
    assert "javascript:" not in hook.last


@pytest.mark.parametrize("option", ["", "&format=html"])
def test_mail_shows_page_text_as_text(shop, option):
    with serving(MailServer()) as server:
        send_hostile(shop, server.address + option)
    (mail,) = server.received
    assert mail["Subject"] == "shop: new record (2)"
    if option:
        html = mail.get_body(("html",)).get_content()
        assert "&lt;img" in html
        assert "<img" not in html
    else:
        assert mail.get_content_type() == "text/plain"
        assert all(half in mail.get_content() for half in HALVES)


def test_slack_gets_no_mention_or_link_from_a_page(shop, hook, monkeypatch):
    monkeypatch.setattr(NotifySlack, "webhook_url", f"http://{hook.host}")
    send_hostile(shop, "slack://T000/B000/abc")
    (payload,) = hook.received
    text = payload["attachments"][0]["text"]
    assert payload["mrkdwn"] is False
    assert "<" not in text
    assert "&lt;!channel&gt;" in text.replace("\u200b", "")


@pytest.mark.parametrize(
    ("address", "part"),
    [("mmost://HOST/token", "text"), (f"discord://{'1' * 18}/{'a' * 64}", "content")],
)
def test_services_that_render_plain_text_get_no_markup(shop, hook, monkeypatch, address, part):
    monkeypatch.setattr(NotifyDiscord, "notify_url", f"http://{hook.host}")
    send_hostile(shop, address.replace("HOST", hook.host))
    text = hook.received[0][part]
    assert not any(markup in text for markup in ("@everyone", "<@", "<img", "](", "<!"))
    assert all(half in text.replace("\u200b", "") for half in HALVES)


@pytest.mark.parametrize("service", [NotifyDiscord, NotifyWorkflows, NotifyTelegram, NotifySlack])
def test_a_long_digest_fits_the_service_with_its_count_of_the_rest(service, monkeypatch):
    address = {
        NotifyDiscord: f"discord://{'1' * 18}/{'a' * 64}",
        NotifyWorkflows: "workflow://127.0.0.1/flow/signature",
        NotifyTelegram: f"tgram://123456789:{'a' * 35}/100",
        NotifySlack: "slack://T000/B000/abc",
    }[service]
    sent = []
    monkeypatch.setattr(service, "send", lambda self, body, **rest: sent.append(body) or True)
    for length in range(0, 120, 3):
        items = [f"[K-{n}] <{'_.@é' * length}>: 24.90 → 19.90 (-20%)" for n in range(10)]
        delivery.deliver(address, Digest("shop", [Section("price fell", items, 40)], "At 6 UTC"))
        assert sent[-1].rstrip().endswith("UTC")
        assert sent[-1].count("•") - 1 + int(re.search(r"(\d+)\W+(nbsp;)?more", sent[-1])[1]) == 40


def test_a_webhook_gets_every_change_that_the_digest_tells_of(shop, hook):
    shop.alert(hook.address, "price fell by 10%")
    shop.visit(*(kettle(sku=f"{n}") for n in range(15)))
    shop.visit(*(kettle("50.00" if n else "99.00", sku=f"{n}") for n in range(15)))
    [payload] = hook.received
    assert "and 4 more" in payload["message"]
    logged = [row for row in Warehouse(shop.settings).changes("shop") if row["new"] == "50.00"]
    assert payload["changes"] == [row | {"name": "Kettle", "url": PAGE} for row in logged]
    shop.alert(hook.address)
    shop.visit(status="failed")
    assert hook.received[-1]["changes"] == []


@pytest.mark.parametrize(
    "address", ["${HOOK}", "json://me:${TOKEN}@HOST/${TOKEN}", f"json://HOST/{SECRET}", "${BAD}"]
)
def test_a_secret_reaches_no_log_warning_or_file(shop, hook, monkeypatch, caplog, address):
    monkeypatch.setenv("TOKEN", SECRET)
    monkeypatch.setenv("HOOK", f"json://{hook.host}/{SECRET}")
    monkeypatch.setenv("BAD", f"slack://{SECRET}")
    shop.alert(address.replace("HOST", hook.host))
    hook.status = 401
    with caplog.at_level(logging.DEBUG):
        (warning,) = shop.visit(status="failed")
    assert "not delivered" in warning
    assert SECRET not in warning + caplog.text
    files = [path for path in shop.settings.state.rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in path.read_bytes() for path in files)


def test_an_alert_waits_for_its_variable_to_be_set(shop, hook, monkeypatch):
    monkeypatch.delenv("HOOK", raising=False)
    shop.alert("${HOOK}")
    assert "variable HOOK is not set" in shop.visit(status="failed")[0]
    monkeypatch.setenv("HOOK", hook.address)
    assert shop.visit(status="failed") == []
    assert hook.titles == ["shop: failing"]


def test_a_server_that_is_down_is_named_as_such(shop):
    with Webhook() as closed:
        shop.alert(closed.address)
    assert "The connection failed" in shop.visit(status="failed")[0]


def test_a_server_that_hangs_is_not_waited_for(shop, hook, monkeypatch):
    monkeypatch.setattr(delivery, "TIMEOUT", 0.1)
    released = threading.Event()
    hook.before_reply = released.wait
    (warning,) = shop.visit(status="failed")
    released.set()
    assert "took more than" in warning


def test_the_check_says_what_is_set_up_and_sends_nothing(shop, hook):
    shop.alert(hook.address, "price fell", "stale")
    assert check_alerts(shop.source) == "alerts by JSON on: price fell, stale"
    assert hook.tries == 0


def test_the_check_names_each_bad_address_without_showing_it(shop, hook, monkeypatch):
    monkeypatch.delenv("HOOK", raising=False)
    shop.alert([hook.address, f"https://hooks.example/{SECRET}", "${HOOK}"])
    with pytest.raises(SourceError) as caught:
        check_alerts(shop.source)
    invalid, unset = str(caught.value).splitlines()
    assert "address 2 (https://…)" in invalid
    assert "jsons://" in invalid
    assert SECRET not in invalid
    assert "HOOK is not set" in unset
