import json
import os
import socket
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from aiohttp.resolver import ThreadedResolver

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.fetching import crawl, find_browser, open_page
from extraction_pipeline.fetching.browser.launching import QUIET_FLAGS
from extraction_pipeline.fetching.http import address_guard, politeness
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import load_source
from extraction_pipeline_tests.fetching.sites import Site, wait_until


class CardProbe:
    """Knows that records are `.card` elements, unless it has not `learned` that yet."""

    def __init__(self, learned=True):
        self.learned = learned
        self.asked = []

    def has_data(self, page, role):
        self.asked.append(page.url)
        return bool(page.tree.css(".card")) if self.learned else None

    def values(self, page, role):
        return {card.text() for card in page.tree.css(".card")} if self.learned else None

    def links(self, page):
        return [link.attributes["href"] for link in page.tree.css(".card a")]


class Visitor:
    """Writes a source file and crawls it, remembering the last visit."""

    def __init__(self, data):
        self.settings = Settings(data)
        self.settings.sources.mkdir(parents=True)
        self.archive = Archive(self.settings.archive)
        self.probe = CardProbe()
        self.last = None

    def source(self, urls=(), fetch=None, **keys):
        fetch = {"delay": 0, "retries": 0, "render": "never", **(fetch or {})}
        declared = {"urls": urls, "fields": {"url": "url"}, "fetch": fetch, **keys}
        if declared.get("records") == "many":
            declared["key"] = "url"
        path = self.settings.sources / "shop.yaml"
        path.write_text(json.dumps(declared))
        self.declared = load_source(path)
        return self.declared

    def __call__(self, *arguments, how=None, **keys):
        source = self.source(*arguments, **keys)
        self.last = crawl(
            source, self.settings, self.archive, previous=self.last, probe=self.probe, **how or {}
        )
        return self.last

    def use_browser(self, browser):
        self.settings = replace(self.settings, browser=browser)

    def open(self, page):
        return open_page(page, self.archive, self.declared)

    def names(self, crawled):
        pages = [page for page in crawled.pages if page.outcome == "ok"]
        links = [link for page in pages for link in self.open(page).tree.css(".card a")]
        return [link.text().removeprefix("Kettle ") for link in links]


@pytest.fixture(autouse=True)
def isolated_hosts(monkeypatch, tmp_path):
    """Ports are reused, so no test inherits a host's pause or robots.txt."""
    monkeypatch.setattr(politeness, "known_robots", {})
    monkeypatch.setattr(politeness, "BACKOFF_SECONDS", 0.02)
    # Not pytest's folder: Chromium makes a socket in it, and a socket's path must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        monkeypatch.setattr(tempfile, "tempdir", folder)
        yield politeness.lock_folder()


@pytest.fixture
def visit(tmp_path):
    return Visitor(tmp_path / "data")


@pytest.fixture(scope="session")
def chromium():
    return find_browser(Settings(Path())) or pytest.skip("needs Chromium")


@pytest.fixture(scope="module")
def cdp_endpoint(chromium, tmp_path_factory):
    profile = tmp_path_factory.mktemp("profile")
    flags = [*QUIET_FLAGS, "--headless", "--remote-debugging-port=0", f"--user-data-dir={profile}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    with subprocess.Popen([chromium, *flags], stderr=subprocess.DEVNULL) as browser:
        try:
            note = profile / "DevToolsActivePort"
            wait_until(lambda: note.exists() and "\n" in note.read_text())
            yield f"http://127.0.0.1:{note.read_text().split()[0]}"
        finally:
            browser.terminate()


@pytest.fixture
def new_site():
    sites = []
    yield lambda *address: sites.append(Site(*address)) or sites[-1]
    for site in sites:
        site.close()


@pytest.fixture
def site(new_site):
    return new_site()


@pytest.fixture
def network(monkeypatch, new_site):
    """A made-up network on loopback, in which 127.0.0.1 is public and 127.0.0.2 is private."""
    names = {"shop.test": ["127.0.0.1"], "intranet.test": ["127.0.0.2"]}

    async def resolve(_, host, port=0, family=0):
        if host not in names and not host.startswith("127."):
            raise OSError("unknown name")
        answers = names.get(host, [host])
        address = answers.pop(0) if len(answers) > 1 else answers[0]
        found = {"hostname": host, "host": address, "port": port}
        return [{**found, "family": socket.AF_INET, "proto": 0, "flags": 0}]

    def is_public(address):
        return str(address_guard.ip_address(address)) == "127.0.0.1"

    monkeypatch.setattr(ThreadedResolver, "resolve", resolve)
    monkeypatch.setattr(address_guard, "is_public", is_public)
    for name in ("http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY"):
        monkeypatch.delenv(name, raising=False)
    try:
        private = new_site("127.0.0.2")
    except OSError:
        pytest.skip("this system has only one loopback address")
    public = new_site()
    public.url = f"http://shop.test:{public.port}"
    return public, private, names
