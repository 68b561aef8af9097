"""A login that renews itself."""

import sys
from urllib.parse import parse_qsl

import pytest

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching import save_login
from extraction_pipeline_tests.fetching.sites import Answer, html, listing, redirect

FORM = html(
    "<h1>Sign in</h1><form method=post><input name=pw type=password><button>Go</button></form>"
)
KEEP = """<script>const open = indexedDB.open('app');
open.onupgradeneeded = () => open.result.createObjectStore('auth').put('kept token', 1)</script>"""


@pytest.fixture
def members(site, chromium, monkeypatch):
    """`site.session` is the one valid cookie; `site.tries` counts the passwords sent."""
    monkeypatch.setenv("SHOP_PASSWORD", "correct horse")
    site.session, site.tries, site.signed_out = "", 0, redirect("/login")

    def form(request):
        if not request.body:
            return FORM
        site.tries += 1
        if dict(parse_qsl(request.body.decode()))["pw"] != "correct horse":
            return FORM
        site.session = f"s={site.tries}"
        return Answer(html(f"Welcome{KEEP}"), headers={"Set-Cookie": site.session})

    def prices(request):
        is_in = site.session and request.headers["Cookie"] == site.session
        return listing("A", after="<a class=out>Sign out</a>") if is_in else site.signed_out

    site.pages = {"/login": form, "/list": prices, "/robots.txt": "User-agent: *\nDisallow: /login"}
    return site


def sign_in(site, **more):
    steps = [{"fill": {"[name=pw]": "${SHOP_PASSWORD}"}}, {"click": 'button:contains("Go")'}]
    return {"sign_in": {"url": f"{site.url}/login", "steps": steps, **more}}


def test_a_login_is_made_kept_and_renewed_when_it_has_expired(members, visit):
    fetch = sign_in(members) | {"login": "shop.login.json"}
    urls = [f"{members.url}/list?n={n}" for n in range(3)]
    for session, tries in (("", 1), ("s=1", 1), ("expired", 2)):
        members.session = session
        crawled = visit(urls, fetch)
        assert (visit.names(crawled), members.tries) == (["A"] * 3, tries)
    saved = visit.settings.sources / "shop.login.json"
    assert "kept token" in saved.read_text() and saved.stat().st_mode & 0o077 == 0


def test_a_wrong_password_is_tried_once_and_public_prices_are_not_read(members, visit, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "wrong horse")
    members.signed_out = listing("Public")
    crawled = visit(
        [f"{members.url}/list?n={n}" for n in range(3)], sign_in(members, signed_in=".out")
    )
    assert (visit.names(crawled), members.tries) == ([], 1)
    assert "check its steps and the password" in crawled.problems[0]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_login_without_a_display_says_so(visit, tmp_path, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(PipelineError, match="no display"):
        save_login("http://127.0.0.1/", tmp_path / "login.json", visit.settings)
