"""Credentials, secrets, proxies and the address guard."""

import json
from html import escape
from urllib.parse import quote, quote_plus, unquote

import pytest

from extraction_pipeline.errors import SourceError
from extraction_pipeline.fetching.http.address_guard import is_public
from extraction_pipeline_tests.fetching.sites import Answer, html, listing, redirect

KEY = "k3y-0f-the-sh0p"


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", KEY)


def link(url):
    return html(
        f'<li class="card"><a href="{url}">Kettle {url[-1]}</a></li>'
        f'<a id="next" href="{url}">Next</a>'
    )


def test_credentials_go_to_the_listed_host_and_follow_to_no_other(site, new_site, visit):
    other = new_site()
    site.pages = {"/a": redirect("/b"), "/b": redirect(f"{other.url}/c")}
    other.pages["/c"] = listing("A")
    headers = {"X-Key": "${SHOP_KEY}", "Accept-Language": "de"}
    url = site.url.replace("//", "//ann:${SHOP_KEY}@") + "/a"
    crawled = visit(url, {"headers": headers, "cookies": {"session": "${SHOP_KEY}"}})
    assert crawled.complete
    for request in site.visits:
        assert (request.headers["X-Key"], request.headers["Cookie"]) == (KEY, f"session={KEY}")
        assert request.headers["Authorization"].startswith("Basic ")
    for request in other.requests:
        assert not {"x-key", "cookie", "authorization"} & {h.lower() for h in request.headers}
        assert request.headers["Accept-Language"] == "de"


def test_a_cookie_that_the_site_sets_is_sent_back(site, visit):
    site.pages["/a"] = Answer(status=302, headers={"Location": "/b", "Set-Cookie": "seen=1"})
    visit(f"{site.url}/a")
    assert site.visits[1].headers["Cookie"] == "seen=1"


def test_a_secret_in_a_url_is_sent_but_never_stored(site, visit):
    site.pages = {
        f"/a?key={KEY}": redirect(f"/b?key={KEY}"),
        f"/b?key={KEY}": link(f"/c?key={KEY}"),
        f"/c?key={KEY}": Answer(f"Bad key {KEY}", 500),
    }
    crawled = visit(site.url + "/a?key=${SHOP_KEY}", paginate={"next": "#next"})
    assert site.paths == list(site.pages)
    assert crawled.pages[1].url == site.url + "/c?key=${SHOP_KEY}"
    assert KEY not in repr(crawled) + "".join(visit.open(page).text for page in crawled.pages)


def test_a_short_value_is_not_cut_out_of_paths_or_pages(site, visit, monkeypatch):
    monkeypatch.setenv("REGION", "en")
    site.pages = {"/a": redirect("/en/b?region=en"), "/en/b": html("<p>en route</p>")}
    page = visit(f"{site.url}/a", {"cookies": {"region": "${REGION}"}}).pages[0]
    assert page.final_url == site.url + "/en/b?region=${REGION}"
    assert "en route" in visit.open(page).text


def test_a_page_cannot_ask_for_a_secret_by_name(site, new_site, visit):
    other = new_site()
    site.pages["/a"] = link(other.url + "/b?key=${SHOP_KEY}")
    visit(site.url + "/a?key=${SHOP_KEY}", paginate={"next": "#next"})
    assert other.paths == ["/b?key=${SHOP_KEY}"]


def test_a_variable_may_hold_the_address_of_the_site(site, visit, monkeypatch):
    monkeypatch.setenv("SHOP", site.url)
    site.pages = {"/a": link("/b"), "/b": listing("B")}
    crawled = visit("${SHOP}/a", paginate={"next": "#next"})
    assert [page.url for page in crawled.pages] == ["${SHOP}/a", f"{site.url}/b"]


@pytest.mark.parametrize(
    ("fetch", "words"),
    [
        ({"headers": {"X-Key": "${NOT_SET}"}}, "NOT_SET is not set"),
        ({"headers": {"X-Key": "a\r\nHost: b"}}, "line break"),
        ({"headers": {"X Key:": "a"}}, "not a header"),
        ({"proxy": "socks5://ann:${SHOP_KEY}@127.0.0.1"}, "not an HTTP proxy"),
        ({"login": "missing.json"}, "no saved login"),
        ({"login": "shop.yaml"}, "not a saved browser login"),
    ],
)
def test_unusable_access_is_an_error_before_any_request(site, visit, fetch, words):
    with pytest.raises(SourceError, match=words) as caught:
        visit(f"{site.url}/a", fetch)
    assert KEY not in str(caught.value)
    assert site.requests == []


def test_requests_go_through_the_proxy(site, new_site, visit):
    proxy = new_site()
    proxy.pages[f"{site.url}/a"] = listing("A")
    address = proxy.url.replace("//", "//ann:${SHOP_KEY}@")
    assert visit.names(visit(f"{site.url}/a", {"proxy": address})) == ["A"]
    assert proxy.visits[0].headers["Proxy-Authorization"].startswith("Basic ")
    assert site.requests == []


def test_proxy_variables_apply_but_not_to_loopback(network, site, new_site, visit, monkeypatch):
    public, proxy = network[0], new_site()
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    visit([f"{public.url}/a", f"{site.url}/b"])
    assert (proxy.paths, site.paths) == ([f"{public.url}/a"], ["/b"])


@pytest.mark.parametrize("host", ["127.0.0.2", "intranet.test", "2130706434", "0x7f.0.0.2"])
def test_a_public_site_leads_to_no_private_address(network, visit, host):
    public, private, _ = network
    inside = f"http://{host}:{private.port}"
    public.pages = {
        "/redirect": redirect(f"{inside}/a"),
        "/links": link(f"{inside}/b"),
        "/sitemap.xml": f"<urlset><url><loc>{inside}/c</loc></url></urlset>",
    }
    crawled = visit(
        [f"{public.url}/redirect", f"{public.url}/links"],
        sitemaps=f"{public.url}/sitemap.xml",
        paginate={"next": "#next"},
        follow={"fields": {"colour": "text"}},
    )
    assert [page.outcome for page in crawled.pages] == ["refused", "ok", *["refused"] * 3]
    assert private.requests == []


def test_a_listed_private_site_may_link_to_itself_but_not_by_way_of_a_public_one(network, visit):
    public, private, _ = network
    private.pages = {"/a": link("/b"), "/b": link(f"{public.url}/c")}
    public.pages["/c"] = link(f"{private.url}/d")
    crawled = visit(f"{private.url}/a", paginate={"next": "#next"})
    assert [page.outcome for page in crawled.pages] == ["ok", "ok", "ok", "refused"]


def test_a_name_that_turns_private_after_the_check_is_refused(network, visit):
    _, private, names = network
    names["shifty.test"] = ["127.0.0.1", "127.0.0.2"]
    assert visit(f"http://shifty.test:{private.port}/a").pages[0].outcome == "refused"
    assert private.requests == []


def test_a_link_to_a_local_file_is_not_followed(site, visit, tmp_path):
    (tmp_path / "own.html").write_text(listing("A"))
    site.pages["/a"] = link((tmp_path / "own.html").as_uri())
    crawled = visit(f"{site.url}/a", paginate={"next": "#next"}, follow={"fields": {"a": "text"}})
    assert len(crawled.pages) == 1


def test_which_addresses_are_public():
    private = "10.1.1.1 127.0.0.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 ::1 fd00::1 fe80::1"
    disguised = "::ffff:10.1.1.1 64:ff9b::a01:101 2002:a01:101::"
    assert not any(map(is_public, f"{private} {disguised}".split()))
    assert all(map(is_public, ["11.1.1.1", "2600::1", "::ffff:11.1.1.1"]))


@pytest.mark.parametrize(
    "escape",
    [
        *(quote, quote_plus, json.dumps, escape),
        lambda text: json.dumps(quote(text, safe="/!")),
        lambda text: quote(json.dumps(text)),
    ],
    ids=range(6),
)
def test_a_secret_is_hidden_however_it_comes_back(site, visit, monkeypatch, escape):
    secret = 'open/sésame! & "co" <42>'
    monkeypatch.setenv("SHOP_KEY", secret)
    site.pages["/a"] = redirect(f"/b?from={quote(quote(secret, safe=''))}")
    site.pages["/b"] = listing("A", after=escape(secret) + json.dumps(secret).replace("/", "\\/"))
    crawled = visit(f"{site.url}/a?key=" + "${SHOP_KEY}")
    assert "same" not in repr(crawled) + visit.open(crawled.pages[0]).text


def test_a_secret_in_a_query_arrives_whole(site, visit, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "open sésame#1\"2'3")
    site.pages["/a"] = lambda request: listing("A", after=f'<a href="{request.path}">Again</a>')
    crawled = visit(f"{site.url}/a?key=" + "${SHOP_KEY}")
    assert unquote(site.paths[0]) == "/a?key=open sésame#1\"2'3"
    assert "same" not in repr(crawled) + visit.open(crawled.pages[0]).text
