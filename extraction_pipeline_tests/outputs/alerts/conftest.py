import json
import socket

import pytest

from extraction_pipeline.outputs.alerts import send_alerts
from extraction_pipeline.settings import Settings
from extraction_pipeline_tests.outputs.alerts.receivers import Webhook, serving
from extraction_pipeline_tests.outputs.alerts.watched import DEFINITION, Watched


class Alerted(Watched):
    def alert(self, to, *when, definition=DEFINITION):
        self.write(f"{definition}alerts: {json.dumps({'to': to, 'when': when or None})}")

    def send(self, now=None):
        return send_alerts(self.settings, self.source, now)

    def visit(self, *records, **details):
        self.commit(*records, **details)
        return self.send()


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    resolve = socket.getaddrinfo

    def loopback(host, *rest, **options):
        if host != "127.0.0.1":
            raise socket.gaierror(f"{host} is not loopback")
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback)
    monkeypatch.setattr(socket, "getfqdn", lambda *_: "test.example")
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def hook():
    with serving(Webhook()) as server:
        yield server


@pytest.fixture
def shop(tmp_path, hook):
    """A source with the default rules, which sends to `hook`."""
    shop = Alerted(Settings(tmp_path / "data"))
    shop.alert(hook.address)
    return shop
