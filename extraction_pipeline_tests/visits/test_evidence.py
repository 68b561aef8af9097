"""A removal, a null and a change each take their evidence."""

import json
from email.utils import formatdate
from time import time

import pytest

from extraction_pipeline_tests.fetching.sites import Answer, redirect
from extraction_pipeline_tests.projects import CARD_FIELDS, FETCH, listing, page, product
from extraction_pipeline_tests.visits.troubled_sites import framed

NAMES = ["alder", "birch", "cedar", "elm"]
DAY = 86_400


def statuses(project):
    return [
        status for (status,) in project.sql("SELECT status FROM snapshots ORDER BY observed_at")
    ]


def changes(project, **how):
    return [(key.rpartition("/")[2], *rest) for key, *rest in project.visit(**how)]


def item(name, price='<p class="price">$20.00</p>'):
    return framed(f"<div><h1 class=name>{name}</h1>{price}<button>Add to cart</button></div>", name)


@pytest.fixture
def watched(project, shop):
    shop.pages |= {f"/p/{name}": item(name) for name in NAMES}
    project.declare(urls=[f"{shop.url}/p/{name}" for name in NAMES], preset="product")
    project.visit()
    shop.requests.clear()
    return shop


def test_a_page_that_is_missing_for_one_request_removes_nothing(project, watched):
    watched.pages["/p/birch"] = [Answer(status=404), item("birch").replace("20.00", "21.00")]
    assert changes(project) == [("birch", "price", "20.00", "21.00")]
    assert statuses(project) == ["complete", "complete"]


@pytest.mark.parametrize(
    "gone",
    [Answer(status=410), framed("<p>Product not found!</p>"), redirect("/nowhere")],
    ids=["410", "a notice", "a redirect to a 404"],
)
def test_a_gone_page_is_removed_though_another_fails(project, watched, gone):
    watched.pages |= {"/p/birch": gone, "/p/elm": Answer(status=500)}
    assert changes(project) == [("birch", "removed")]
    assert watched.paths.count("/p/birch") == 2

    watched.pages["/p/elm"] = item("elm")
    watched.requests.clear()
    assert changes(project) == []
    assert sorted(path for path in watched.paths if "/p/" in path) == [f"/p/{n}" for n in NAMES]
    assert statuses(project) == ["complete", "incomplete", "complete"]


def test_a_site_that_breaks_during_the_visit_removes_nothing(project, watched):
    watched.pages = {"/p/alder": [item("alder"), Answer(status=404)]}
    assert changes(project) == []


def test_a_replay_comes_to_the_same_result_with_no_request(project, watched):
    watched.pages["/p/birch"] = [Answer(status=404), item("birch")]
    watched.pages |= {"/p/cedar": Answer(status=404), "/p/elm": Answer(status=500)}
    project.visit()
    log, [(day,)] = project.log(), project.sql("SELECT max(observed_at)::DATE FROM snapshots")
    watched.requests.clear()
    project.cli("backfill", "shop", "--from", day, "--to", day)
    assert project.log() == log


def test_an_item_that_leaves_its_sitemap_stays_until_its_page_is_gone(project, shop):
    def sitemap(names):
        return f"<urlset>{''.join(f'<url><loc>/p/{n}</loc></url>' for n in names)}</urlset>"

    shop.pages = {f"/p/{name}": item(name) for name in NAMES} | {"/map": sitemap(NAMES)}
    project.declare(sitemaps=f"{shop.url}/map", preset="product")
    project.visit()
    shop.pages["/map"] = sitemap(NAMES[:2])
    assert changes(project) == []
    del shop.pages["/p/elm"]
    assert changes(project) == [("elm", "removed")]


@pytest.mark.parametrize("notice", ["<h1>Slow down</h1>", framed("<h1>Slow down</h1>")], ids=len)
@pytest.mark.parametrize("address", ["/p/{}", "/show?id={}"])
def test_a_category_and_its_items_that_show_a_notice_stay(project, shop, notice, address):
    paths = [address.format(name) for name in NAMES]
    shop.pages = {path: item(name) for path, name in zip(paths, NAMES, strict=True)}
    for number in (0, 1):
        links = "".join(f'<a href="{path}">Kettle</a> ' for path in paths[2 * number :][:2])
        shop.pages[f"/c/{number}"] = framed(f"<h1>Range</h1>{links}")
    shop.pages["/"] = framed("<h1>Welcome</h1>")
    project.declare(urls=f"{shop.url}/", whole_site=True, preset="product")
    assert len(project.visit()) == 4
    shop.pages |= dict.fromkeys(["/c/1", *paths[2:]], notice)
    assert [project.visit() for _ in range(3)] == [[], [], []]
    assert statuses(project) == ["complete", *["incomplete"] * 3]


def test_a_row_that_slips_between_two_pages_is_found_by_the_second_look(project, shop):
    def pages(*names):
        rows = [dict.fromkeys(names[at : at + 2], 5) for at in (0, 2)]
        return listing(**rows[0], after='<a rel="next" href="/2">Next</a>'), listing(**rows[1])

    shop.pages["/"], shop.pages["/2"] = pages(*NAMES)
    project.declare_listing(f"{shop.url}/", paginate="auto")
    project.visit()
    shop.requests.clear()
    assert project.visit() == []
    assert shop.paths == ["/", "/2"], "nothing is missing, so there is no second look"

    first, shop.pages["/2"] = pages(*NAMES[1:])
    shop.pages["/"] = [shop.pages["/"], first]
    assert project.visit() + project.visit() == [("alder", "removed")]


def test_an_empty_reply_with_a_notice_empties_no_table(project, shop):
    def serve(**document):
        shop.pages["/"] = Answer(json.dumps(document), headers={"Content-Type": "application/json"})

    serve(status="OK", results=[{"name": "alder"}, {"name": "birch"}])
    project.declare(urls=f"{shop.url}/", records="many", fields={"name": "text"})
    project.visit()
    serve(status="OVER_QUERY_LIMIT", results=[])
    assert project.visit(exit_code=1) == []
    serve(status="ZERO_RESULTS", results=[])
    assert project.visit() == [("alder", "removed"), ("birch", "removed")]


@pytest.mark.parametrize("end", ["\n", ""])
def test_a_csv_of_no_stated_length_that_breaks_off_fails(project, shop, end):
    def serve(text):
        shop.pages["/a.csv"] = Answer(
            text, headers={"Content-Type": "text/csv", "Content-Length": None}
        )

    whole = f"name,price\nalder,19.90\nbirch,29.90\ncedar,39.90{end}"
    serve(whole)
    fields = {"name": "text", "price": "price"}
    project.declare(urls=f"{shop.url}/a.csv", records="many", fields=fields)
    project.visit()
    serve(whole.partition(".90\ncedar")[0])
    assert project.visit(exit_code=1) == []
    serve(whole.replace("birch,29.90\n", ""))
    assert project.visit() == [("birch", "removed")]


@pytest.mark.parametrize("keys", [{"preset": "product"}, {"fields": CARD_FIELDS}], ids=str)
@pytest.mark.parametrize("notice", ["Price could not be loaded", "Kirjaudu nähdäksesi hinnat"])
def test_words_in_the_place_of_a_price_are_no_null(project, shop, keys, notice):
    shop.pages = {f"/p/{name}": item(name) for name in NAMES[:2]}
    project.declare(urls=[shop.url + path for path in shop.pages], **keys)
    project.visit()
    for number in range(2):
        shop.pages["/p/birch"] = item("birch", f"<div class=note>{notice} ({number})</div>")
        assert project.visit() == []
    shop.pages["/p/birch"] = item("birch", '<p class="price">$22.00</p>')
    assert changes(project) == [("birch", "price", "20.00", "22.00")]


def test_a_value_becomes_null_once_nothing_stands_in_its_place(project, shop):
    shop.pages["/"] = listing(alder=1, birch=2, cedar=3)
    project.declare_listing(f"{shop.url}/")
    project.visit()
    price = '<span class="price">$2</span>'
    shop.pages["/"] = listing(cedar=3, birch=2, alder=1).replace(price, "<i>Sign in for prices</i>")
    assert project.visit() == []
    assert "Sign in for prices" in " ".join(project.said.split())
    shop.pages["/"] = listing(cedar=3, birch=2, alder=1).replace(price, "")
    assert ("birch", "price", "2.00", None) in project.visit()


def test_an_unavailable_product_is_sold_out_and_no_outage(project, watched):
    notice = '<p class="error-msg">This product is currently unavailable.</p>'
    watched.pages["/p/birch"] = item("birch", notice).replace("<button>Add to cart</button>", "")
    del watched.pages["/p/elm"]
    assert ("elm", "removed") in changes(project)
    assert {row["name"]: row["in_stock"] for row in project.records()}["birch"] is False
    assert statuses(project) == ["complete", "complete"]


def dated(price, days_ago):
    modified = formatdate(time() - days_ago * DAY, usegmt=True)
    return Answer(product("Alder", price), headers={"Last-Modified": modified})


def test_an_older_copy_from_a_cache_changes_nothing(project, shop):
    shop.pages["/"] = dated(20, 1)
    project.declare(urls=f"{shop.url}/", fields=CARD_FIELDS)
    project.visit()
    shop.pages["/"] = dated(25, 30)
    assert project.visit() + project.visit() == []
    assert "older copy" in " ".join(project.said.split())
    shop.pages["/"] = lambda request: dated(
        *(18, 0.5) if request.headers["Cache-Control"] else (25, 30)
    )
    assert [change[1:] for change in project.visit()] == [("price", "20.00", "18.00")]


def tagged(prices):
    """Return a page that keeps its ETag, whatever it shows."""

    def answer(request):
        if request.headers["If-None-Match"]:
            return Answer(status=304)
        return Answer(product(request.path, prices(request)), headers={"ETag": '"same"'})

    return answer


@pytest.mark.parametrize("cookie", ["{}", "${{REGION}}"], ids=["in the file", "in a variable"])
def test_another_cookie_fetches_the_page_anew(project, shop, monkeypatch, cookie):
    shop.pages["/"] = tagged(lambda request: 20 if "north" in request.headers["Cookie"] else 25)
    for region in ("north", "north", "south"):
        monkeypatch.setenv("REGION", region)
        fetch = FETCH | {"cookies": {"region": cookie.format(region)}}
        project.declare(urls=f"{shop.url}/", fields=CARD_FIELDS, fetch=fetch)
        project.visit()
    assert [bool(each.headers["If-None-Match"]) for each in shop.visits] == [False, True, False]
    assert project.records()[0]["price"] == "25.00"


@pytest.mark.parametrize("shortcut", ["lastmod", "304"])
def test_a_shortcut_is_dropped_when_a_sample_belies_it(project, shop, shortcut):
    def serve(price):
        lastmod = "<lastmod>2020-01-01</lastmod>" if shortcut == "lastmod" else ""
        entries = "".join(f"<url><loc>/{n}</loc>{lastmod}</url>" for n in range(9))
        shop.pages["/map"] = f"<urlset>{entries}</urlset>"
        for n in range(9):
            shop.pages[f"/{n}"] = product(n, price) if lastmod else tagged(lambda _: price)

    def in_full():
        shop.requests.clear()
        found = project.visit()
        return len(found), sum(not each.headers["If-None-Match"] for each in shop.visits) - 1

    serve(20)
    project.declare(sitemaps=f"{shop.url}/map", fields=CARD_FIELDS)
    project.visit()
    assert in_full() == (0, 2)
    serve(21)
    assert in_full()[0] == 9
    assert in_full() == (0, 9)


def test_a_record_that_is_set_aside_after_a_key_edit_stays(project, shop):
    shop.pages["/"] = listing(alder=1, birch=2, cedar=2)
    project.declare_listing(f"{shop.url}/")
    project.visit()
    project.declare_listing(f"{shop.url}/", key=["price"])
    assert project.visit() + project.visit() == []
    assert len(project.records()) == 3


@pytest.mark.parametrize("status", [404, 500])
def test_a_visit_whose_detail_pages_all_fail_is_partial(project, shop, webhook, status):
    shop.pages = {"/": listing(alder=1, birch=2)}
    shop.pages |= {f"/item/{name}": page("<p class=size>2 l</p>") for name in NAMES}
    fields = CARD_FIELDS | {"url": {"type": "url", "css": "a"}}
    follow = {"fields": {"size": {"css": ".size"}}}
    project.declare_listing(
        f"{shop.url}/", fields=fields, follow=follow, alerts={"to": webhook.address}
    )
    project.visit()
    shop.pages |= {f"/item/{name}": Answer(status=status) for name in NAMES}
    assert project.visit() == []
    assert [row["state"] for row in project.rows("status")] == ["partial"]
    assert ["failing" in body for body in webhook.bodies] == [True]


def test_a_login_that_expires_without_a_wall_is_noticed(project, shop):
    def answer(request):
        is_in = request.headers["Cookie"] == f"session={sessions[-1]}"
        menu = '<a href="/out">Kirjaudu ulos</a>' if is_in else '<a href="/in">Kirjaudu</a>'
        return product("Alder", 15 if is_in else 20, f"{menu}<p>{tips.pop()}</p>")

    sessions, tips = ["a"], [f"Tip {chr(letter)}" for letter in range(65, 91)]
    cookie = {"name": "session", "value": "a", "domain": "127.0.0.1"}
    (project.settings.sources / "login").write_text(json.dumps({"cookies": [cookie]}))
    shop.pages["/"] = answer
    project.declare(urls=f"{shop.url}/", fields=CARD_FIELDS, fetch=FETCH | {"login": "login"})
    project.visit()
    assert project.visit() == []
    sessions.append("b")
    assert project.visit(exit_code=1) == []
    assert "signed out" in " ".join(project.said.split())
