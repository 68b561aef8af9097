"""Rendering in a real Chromium: when it is used, steps, and loading more."""

import json

import pytest

from extraction_pipeline.errors import SourceError
from extraction_pipeline.fetching import diagnose
from extraction_pipeline_tests.fetching.sites import Answer, cards, html, listing, redirect, shell

AUTO = {"render": "auto"}
ALWAYS = {"render": "always"}
CARD = """const card = (n) =>
  `<li class="card" style="height:100px"><a href="/item/${n}">Kettle ${n}</a> $5</li>`;"""
VIRTUAL_LIST = html(
    f"""<h1>Kettles</h1><div id="pane" style="height:500px;overflow:auto">
    <div style="height:3000px"><ul id="rows" style="position:relative;margin:0"></ul></div></div>
    <script>{CARD}
    (pane.onscroll = () => {{
      const first = Math.min(20, Math.floor(pane.scrollTop / 100));
      rows.style.top = `${{first * 100}}px`;
      rows.innerHTML = Array.from({{length: 10}}, (_, i) => card(first + i)).join("");
    }})();</script>"""
)
RECYCLED_ROWS = html(
    """<div><h1>Kettles</h1></div><div><p id="seen"></p></div><div id="rows" style="height:6000px">
    </div><script>
    rows.innerHTML = '<div class=card style="position:absolute"><a></a><b>$5</b></div>'.repeat(10);
    (onscroll = () => {
      const first = Math.min(20, Math.floor(scrollY / 200));
      seen.textContent = `From ${first}`;
      for (let n = first; n < first + 10; n++) {
        rows.children[n % 10].style.top = `${n * 200}px`;
        rows.children[n % 10].firstChild.textContent = `Kettle ${n}`;
      }
    })();</script>"""
)
FEED = html(
    f"""<ul id="rows"></ul><button id="more" onclick="load()">More</button><script>{CARD}
    let page = 0, busy = false;
    async function load() {{
      if (busy) return;
      busy = true;
      const batch = await (await fetch(`/feed?${{page++}}`)).json();
      rows.insertAdjacentHTML("beforeend", batch.items.map(card).join(""));
      busy = !batch.more;
      more.hidden = !batch.more;
    }}
    const isAtEnd = () => innerHeight + scrollY > document.body.offsetHeight - 50;
    onscroll = () => location.hash && isAtEnd() && load();
    load();</script>"""
)
CONSENT = html(
    f"""<div id="cookie-banner">We use cookies. <button id="accept">Accept all</button></div>
    <ul id="rows"></ul><script>
    accept.onclick = () => {{
      accept.parentNode.remove();
      rows.innerHTML = {json.dumps(cards("A"))};
    }};</script>"""
)


@pytest.fixture(autouse=True)
def shared_browser(visit, cdp_endpoint):
    """Connecting is much quicker than starting a browser for each test."""
    visit.use_browser(cdp_endpoint)


def feed(pages):
    def answer(request):
        page = int(request.path.partition("?")[2])
        return json.dumps({"items": list(range(8 * page, 8 * page + 8)), "more": page + 1 < pages})

    return answer


def numbers(count):
    return [str(number) for number in range(count)]


def test_auto_compares_a_template_once_and_then_fetches_it_plainly(site, visit):
    site.pages["/a"] = html(f"{cards('A')}<script>let tracked</script>")
    urls = [f"{site.url}/a?n={n}" for n in range(20)]
    for requests in (21, 41):
        crawled = visit(urls, AUTO)
        assert (crawled.complete, crawled.problems) == (True, [])
        assert not any(page.rendered for page in crawled.pages)
        assert sum(path.startswith("/a") for path in site.paths) == requests


def test_auto_needs_no_browser_for_pages_that_have_their_data(site, visit):
    site.pages["/a"] = html(f"{cards('A')}<script>track()</script>")
    visit.use_browser("/no/such/browser")
    crawled = visit(f"{site.url}/a", AUTO)
    assert (crawled.complete, crawled.problems) == (True, [])


@pytest.mark.parametrize("learned", [True, False])
def test_auto_renders_a_shell_and_remembers_it(site, visit, learned):
    site.pages["/a"] = shell("A")
    visit.probe.learned = learned
    assert visit.names(visit(f"{site.url}/a", AUTO)) == ["A"]
    assert site.paths.count("/a") == 2
    assert visit(f"{site.url}/a", AUTO).pages[0].rendered
    assert site.paths.count("/a") == 3


def test_auto_forgets_in_time(site, visit):
    site.pages["/a"] = shell("A")
    for choices in visit(f"{site.url}/a", AUTO).memory["templates"].values():
        choices |= dict.fromkeys(choices, (True, "2001-01-01"))
    site.pages["/a"] = listing("A", after="<script>let tracked</script>")
    assert not visit(f"{site.url}/a", AUTO).pages[0].rendered


def test_auto_stops_rendering_when_it_does_not_help(site, visit):
    site.pages["/a"] = html("<p>A new layout</p><script>let tracked</script>")
    crawled = visit([f"{site.url}/a?n={n}" for n in range(10)], AUTO)
    assert not any(page.rendered for page in crawled.pages)
    assert len([path for path in site.paths if path.startswith("/a")]) == 10 + 3


def test_without_a_browser_auto_says_so_and_always_fails(site, visit):
    site.pages["/a"] = shell("A")
    visit.use_browser("/no/such/browser")
    crawled = visit(f"{site.url}/a", AUTO)
    assert crawled.pages[0].outcome == "ok"
    assert "Install Chromium" in crawled.problems[0]
    assert "needs a browser" in diagnose(visit.open(crawled.pages[0]))[1]
    assert "no browser at /no/such/browser" in visit(f"{site.url}/a", ALWAYS).pages[0].reason


def test_a_rendered_page_is_judged_like_any_other(site, visit):
    site.pages = {
        "/denied": Answer(html("No"), 403),
        "/bare": Answer(status=404),
        "/account": redirect("/login"),
        "/login": html("<input type=password>"),
        "/loop": redirect("/loop"),
        "/moved": html("<script>location.replace('/a')</script>"),
        "/a": html(f"<meta charset=koi8-r><ul>{cards('Ж')}</ul>"),
    }
    paths = ["/denied", "/bare", "/account", "/loop", "/moved"]
    crawled = visit([site.url + path for path in paths], ALWAYS)
    assert [page.outcome for page in crawled.pages] == ["blocked", "gone", "login", "refused", "ok"]
    assert visit.names(crawled) == ["Ж"]


def test_a_shell_whose_data_fails_to_load_is_a_failure_not_an_empty_page(site, visit):
    site.pages = {"/a": FEED, "/feed": Answer(status=500)}
    crawled = visit(f"{site.url}/a", ALWAYS)
    assert not crawled.complete
    assert "HTTP 500" in crawled.problems[0]


@pytest.mark.parametrize("page", [VIRTUAL_LIST, RECYCLED_ROWS], ids=["replaced", "recycled"])
def test_a_virtual_list_of_30_gives_all_30(site, visit, page):
    site.pages["/a"] = page
    crawled = visit(f"{site.url}/a", AUTO, paginate={"scroll": True})
    assert sorted(visit.names(crawled), key=int) == numbers(30)
    assert crawled.complete


@pytest.mark.parametrize(
    ("path", "paginate"), [("/a#scrolling", {"scroll": True}), ("/a", {"load_more": "#more"})]
)
def test_a_feed_is_loaded_to_its_end(site, visit, path, paginate):
    site.pages = {"/a": FEED, "/feed": feed(3)}
    crawled = visit(site.url + path, AUTO, paginate=paginate)
    assert visit.names(crawled) == numbers(24)
    assert crawled.complete


@pytest.mark.parametrize(
    ("keys", "cap"),
    [
        ({"paginate": {"scroll": True, "max_loads": 2}}, "max_loads"),
        ({"paginate": {"scroll": True}, "max_pages": 3}, "max_pages"),
    ],
)
def test_an_endless_feed_stops_at_a_cap(site, visit, keys, cap):
    site.pages = {"/a": FEED, "/feed": feed(10**9)}
    crawled = visit(f"{site.url}/a#scrolling", AUTO, **keys)
    assert 24 <= len(visit.names(crawled)) <= 40
    assert not crawled.complete
    assert cap in crawled.problems[0]


def test_a_feed_that_breaks_off_is_incomplete(site, visit):
    site.pages = {"/a": FEED, "/feed": feed(3), "/feed?1": Answer(status=500)}
    crawled = visit(f"{site.url}/a", AUTO, paginate={"load_more": "#more"})
    assert visit.names(crawled) == numbers(8)
    assert crawled.problems == [f"{site.url}/a: loading more failed (HTTP 500)"]


def test_a_consent_banner_is_clicked_away(site, visit):
    site.pages["/a"] = CONSENT
    steps = [{"click": "#survey", "optional": True}, {"click": "#accept"}, {"wait": ".card"}]
    assert visit.names(visit(f"{site.url}/a", {**AUTO, "steps": steps})) == ["A"]


@pytest.mark.parametrize("render", ["auto", "always", "never"])
def test_a_consent_banner_without_a_click_is_blocked_not_empty(site, visit, render):
    site.pages["/a"] = CONSENT
    page = visit(f"{site.url}/a", {"render": render}).pages[0]
    outcome, reason = diagnose(visit.open(page))
    assert outcome == "blocked"
    assert "`click`" in reason


def test_a_form_is_filled_with_a_secret_that_is_not_archived(site, visit, monkeypatch):
    monkeypatch.setenv("SHOP_CODE", "open-sesame-42")
    site.pages["/a"] = html("<form action=/b><input name=code><button>Go</button></form>")
    site.pages["/b?code=open-sesame-42"] = listing("A", after="Code: open-sesame-42")
    steps = [{"fill": {"input": "${SHOP_CODE}"}}, {"click": "button"}, {"wait": 0.1}, {"scroll": 1}]
    crawled = visit(f"{site.url}/a", {**AUTO, "steps": steps})
    assert visit.names(crawled) == ["A"]
    assert "sesame" not in repr(crawled) + visit.open(crawled.pages[0]).text


def test_a_step_that_finds_nothing_fails_the_page(site, visit):
    site.pages["/a"] = listing("A")
    page = visit(f"{site.url}/a", {**AUTO, "timeout": 2, "steps": [{"click": "#gone"}]}).pages[0]
    assert page.outcome == "failed"
    assert "step 1" in page.reason


@pytest.mark.parametrize(
    ("fetch", "paginate"),
    [
        ({"steps": [{"click": "a"}]}, None),
        ({**AUTO, "steps": [{"click": "a", "wait": 1}]}, None),
        ({}, {"scroll": True}),
    ],
)
def test_browser_options_that_cannot_work_are_refused(site, visit, fetch, paginate):
    with pytest.raises(SourceError, match=r"shop\.yaml"):
        visit(f"{site.url}/a", fetch, paginate=paginate)


def test_credentials_stay_with_their_host_in_the_browser(site, new_site, visit):
    other = new_site()
    other.pages["/data"] = "let loaded"
    site.pages["/a"] = listing("A", after="<script src=/hop></script>")
    site.pages["/hop"] = redirect(f"http://localhost:{other.port}/data")
    visit(f"{site.url}/a", {**ALWAYS, "headers": {"X-Key": "k"}, "cookies": {"region": "north"}})
    first = site.visits[0].headers
    assert (first["X-Key"], first["Cookie"]) == ("k", "region=north")
    assert "extraction-pipeline/" in first["User-Agent"]
    assert "X-Key" not in other.visits[0].headers
    assert "Cookie" not in other.visits[0].headers


def test_a_public_page_reaches_no_private_address_from_the_browser(network, visit):
    public, private, _ = network
    visit.use_browser(None)
    inside = f"intranet.test:{private.port}"
    public.pages = {
        "/a": listing(
            "A",
            after=f"""<iframe src="{private.url}/frame"></iframe><script src="/hop"></script>
            <script>fetch("http://{inside}/data"); new WebSocket("ws://{inside}/socket")</script>""",
        ),
        "/hop": redirect(f"{private.url}/script"),
    }
    page, hop = visit([f"{public.url}/a", f"{public.url}/hop"], ALWAYS).pages
    assert (page.outcome, hop.outcome) == ("ok", "refused")
    assert private.requests == []


def test_the_browser_goes_through_the_proxy(site, new_site, visit):
    proxy = new_site()
    proxy.pages[f"{site.url}/a"] = shell("A")
    assert visit.names(visit(f"{site.url}/a", {**ALWAYS, "proxy": proxy.url})) == ["A"]
    assert site.requests == []
