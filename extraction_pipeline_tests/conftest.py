import os
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from extraction_pipeline.extraction.llm.client import caller
from extraction_pipeline_tests.extraction.llm.scripted_server import ScriptedServer
from extraction_pipeline_tests.fetching.sites import Site
from extraction_pipeline_tests.projects import Project


@pytest.fixture(autouse=True)
def no_settings_from_outside(request, monkeypatch):
    """A developer's own model, archive or Dagster home must not be touched by tests."""
    kept = ["EXTRACTION_BROWSER"]
    if request.node.get_closest_marker("model"):
        kept += ["EXTRACTION_MODEL", "EXTRACTION_MODEL_URL"]
    for name in list(os.environ):
        if name.startswith(("EXTRACTION_", "DAGSTER_HOME")) and name not in kept:
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def on_one_day(request):
    """Wait until midnight in UTC is over if the test could run into it.

    Partitions, budgets and the archive go by the day, and many tests take today's date as fixed.
    """
    is_long = any(map(request.node.get_closest_marker, ("long", "cluster", "platforms")))
    until_midnight = -time.time() % (24 * 3600)
    if until_midnight < (480 if is_long else 90):
        time.sleep(until_midnight + 1)


@pytest.fixture
def shop():
    site = Site()
    yield site
    site.close()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "data")


@pytest.fixture
def scripted_model(monkeypatch):
    """Make a scripted server the pipeline's model, with no wait between retries."""
    monkeypatch.setattr(caller, "BACKOFF", lambda state: 0)
    with ScriptedServer() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.address = [], f"json://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
