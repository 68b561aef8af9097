"""`add`, then `run`, gives the whole table of any kind of address."""

import json
from urllib.parse import parse_qs, urlsplit

import pytest

from extraction_pipeline.cli.commands import setup
from extraction_pipeline.extraction import inferred
from extraction_pipeline.extraction.lists import read_list
from extraction_pipeline_tests.extraction.paths.documents import KETTLES, pdf, rss
from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.projects import listing, page, product

TOWNS = "Bath York Leeds Derby Exeter Dover Truro".split()


@pytest.fixture
def add(project, shop):
    def add_address(*flags, path="/", exit_code=0):
        usual = ["--name", "shop", "--delay", "0", "--render", "never"]
        return project.cli("add", shop.url + path, *usual, *flags, exit_code=exit_code)

    return add_address


def table_of(project):
    return [row["record"] for row in project.rows("preview")]


def as_json(value, **headers):
    return Answer(json.dumps(value), headers={"Content-Type": "application/json", **headers})


def next_link(number):
    return f'<nav class="pagination"><a href="/?page={number}">Next</a></nav>'


def table(towns, after="", tag="td"):
    rows = "".join(
        f"<tr><{tag}>{town}</{tag}><td>{1200 + 7 * TOWNS.index(town):,}</td>"
        f"<td>2026-03-0{TOWNS.index(town) + 1}</td></tr>"
        for town in towns
    )
    head = "<thead><tr><th>Town</th><th>Visitors</th><th>Counted on</th></tr></thead>"
    return page(f"<h1>Visitors</h1><table>{head}<tbody>{rows}</tbody></table>{after}")


def test_a_table_is_read_to_its_last_page_and_survives_a_redesign(project, shop, add):
    def publish(**style):
        shop.pages["/"] = table(TOWNS[:3], next_link(2), **style)
        shop.pages["/?page=2"] = table(TOWNS[3:6], next_link(3), **style)
        shop.pages["/?page=3"] = table(TOWNS[6:], **style)

    publish()
    said = add()
    assert "Found a table; these are its first pages" in said.stderr and "Bath" in said.stdout
    assert "incomplete" not in said.stderr and "/?page=3" not in shop.paths
    assert len(project.visit()) == 7
    assert {"town": "Truro", "visitors": 1242, "counted_on": "2026-03-07"} in project.records()
    publish(tag="th")
    assert project.visit() == []


def test_a_list_of_anything_gets_its_own_columns(project, shop, add):
    items = "".join(
        f'<li><h2><a href="/walks/{town}">A walk in {town}</a></h2>'
        f'<time datetime="2026-03-0{n}">{n} March 2026</time></li>'
        for n, town in enumerate(TOWNS, 1)
    )
    shop.pages["/"] = page(f"<h1>Walks</h1><ul>{items}</ul>")
    add()
    # The list has moved on by the first run.
    shop.pages["/"] = shop.pages["/"].replace("Bath", "Ely").replace("York", "Hull")
    found = table_of(project)
    assert len(found) == 7
    assert set(found[0].values()) == {"A walk in Ely", f"{shop.url}/walks/Ely", "2026-03-01"}


def test_flags_choose_the_columns_and_the_key(project, shop, add):
    shop.pages["/"] = table(TOWNS, next_link(2))
    add("--fields", "visitors:number", "--key", "counted_on", "--no-paginate")
    assert table_of(project)[0] == {"counted_on": "2026-03-01", "visitors": 1200.0}


def test_a_shop_s_listing_is_followed_by_the_preset(project, shop, add):
    shop.pages["/"] = listing(Steel=10, Glass=20, Tin=5, after=next_link(2))
    shop.pages["/?page=2"] = listing(Iron=30, Clay=40)
    assert "a list of products" in add().stderr
    assert [each["name"] for each in table_of(project)] == ["Steel", "Glass", "Tin", "Iron", "Clay"]


def test_json_is_followed_by_its_next_link(project, shop, add):
    shop.pages["/"] = as_json({"results": KETTLES[:2], "next": "/?page=2"})
    shop.pages["/?page=2"] = as_json({"results": KETTLES[2:], "next": None})
    add()
    assert [each["price"] for each in table_of(project)] == ["24.90", "39.00", "89.50"]


def asked(request, name):
    return int(parse_qs(urlsplit(request.path).query).get(name, [0])[0])


def from_zero(request):
    number = asked(request, "page")
    return {"hits": [KETTLES[number]], "page": number, "nbPages": 3, "nbHits": 3}


def after_an_id(request):
    last = asked(request, "starting_after")
    return {"object": "list", "data": [KETTLES[last] | {"id": last + 1}], "has_more": last < 2}


def as_a_pair(request):
    number = asked(request, "page") or 1
    return [{"page": number, "pages": 3}, [KETTLES[number - 1]]]


def by_graphql(request):
    at = int(json.loads(request.body).get("variables", {}).get("from") or 0)
    more = {"hasNextPage": at < 2, "endCursor": str(at + 1)}
    return {"data": {"all": {"edges": [{"cursor": at, "node": KETTLES[at]}], "pageInfo": more}}}


def by_offset(request):
    at = json.loads(request.body)["paging"]["offset"]
    return {"items": KETTLES[at : at + 2]}


def by_form(request):
    number = int(parse_qs(request.body.decode())["paged"][0])
    return {"items": KETTLES[number - 1 : number]}


def by_cursor(request):
    at = int(json.loads(request.body).get("cursor") or 0)
    return {"items": [KETTLES[at]], "next_cursor": str(at + 1) if at < 2 else None}


@pytest.mark.parametrize(
    ("reply", "body"),
    [
        (from_zero, ""),
        (after_an_id, ""),
        (as_a_pair, ""),
        (by_graphql, "query($from: String) { all(after: $from) { edges { node { sku } } } }"),
        (by_offset, '{"paging": {"limit": 50, "offset": 0}}'),
        (by_form, "action=list all&paged=1"),
        (by_cursor, '{"q": "kettle"}'),
    ],
)
def test_an_api_is_read_to_its_end_by_get_or_post(project, shop, add, reply, body):
    shop.pages["/"] = lambda request: as_json(reply(request))
    add("--body", body)
    found = table_of(project)
    assert [each["sku"] for each in found] == ["K1", "K2", "K3"] and "cursor" not in found[0]


def test_a_header_s_secret_is_sent_and_not_written(project, shop, add, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "s3cret-token")
    shop.pages["/"] = as_json(KETTLES)
    add("--header", "Authorization: Bearer ${SHOP_TOKEN}")
    assert shop.visits[-1].headers["Authorization"] == "Bearer s3cret-token"
    assert "s3cret" not in (project.settings.sources / "shop.yaml").read_text()


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--body", '{"a": 1,}'], "not valid JSON"),
        (["--body", "@missing.graphql"], "cannot read that file"),
        (["--header", "Accept"], "Name: value"),
    ],
)
def test_a_faulty_request_is_told_before_it_is_sent(shop, add, flags, said):
    assert said in add(*flags, exit_code=2).stderr and not shop.requests


def test_a_wrong_method_or_path_gets_its_mend(shop, add):
    shop.pages["/"] = [Answer("No", 405), as_json({"items": KETTLES})]
    assert "give --body" in add(exit_code=1).stderr
    assert "Its lists: items." in add("--path", "rows", exit_code=1).stderr


def test_a_preset_on_json_with_no_addresses_gets_another_key(project, shop, add):
    shop.pages["/"] = as_json(KETTLES)
    add("--preset", "product")
    assert [each["sku"] for each in table_of(project)] == ["K1", "K2", "K3"]


def test_the_key_grows_when_the_second_page_repeats_it(project, shop, add):
    def season(year, **more):
        teams = [{"name": town, "wins": year % 7 + n, "year": year} for n, town in enumerate(TOWNS)]
        return as_json({"results": teams, **more})

    shop.pages |= {"/": season(2024, next="/?page=2"), "/?page=2": season(2025)}
    add()
    assert len(table_of(project)) == 14
    assert "key: [name, year]" in (project.settings.sources / "shop.yaml").read_text()


def test_a_shop_s_product_feed_is_no_window(project, shop, add):
    def publish(*titles):
        priced = rss(*titles).replace("</item>", "<g:price>4.50 EUR</g:price></item>")
        shop.pages["/"] = priced.replace("<rss ", '<rss xmlns:g="http://base.google.com/ns/1.0" ')

    publish("Tea", "Cake", "Bun")
    add()
    project.visit()
    publish("Tea", "Cake")
    assert project.visit() == [("https://blog.example/B", "removed")]


@pytest.mark.parametrize(
    ("body", "media_type"),
    [
        (rss("Tea", "Cake"), "application/rss+xml"),
        ("Title;Left\nTea;4\nCake;5\n", "text/csv"),
        (pdf(table=[["Title", "Left"], ["Tea", "4"], ["Cake", "5"]]), "application/pdf"),
        ('{"title": "Tea"}\n{"title": "Cake"}\n', "application/x-ndjson"),
        (
            page("<h1>Menu</h1><p>Our menu changes daily. Ask us about it.</p>")
            + '<script>window.app = {"menu": [{"id": 1, "title": "Tea", "left": 4}, '
            '{"id": 2, "title": "Cake", "left": 5}]}</script>',
            "text/html",
        ),
        (
            page('<div id="app"></div>')
            + '<script>var data = [{"id": 1, "title": "Tea", "left": 4}, '
            '{"id": 2, "title": "Cake", "left": 5}]; show(data)</script>',
            "text/html",
        ),
        ("Title,2025,2026\nTea,4,5\nCake,5,6\n", "text/plain"),
    ],
    ids=["feed", "csv", "pdf", "lines", "embedded", "array", "years"],
)
def test_other_formats_need_only_their_address(project, shop, add, body, media_type):
    shop.pages["/"] = Answer(body, headers={"Content-Type": media_type})
    add()
    assert [each["title"] for each in table_of(project)] == ["Tea", "Cake"]


def test_a_whole_site_gives_every_product_once(project, shop, add):
    shop.pages["/"] = page('<h1>Welcome</h1><a href="/c/new">New</a> <a href="/c/sale">Sale</a>')
    shop.pages |= {"/c/new": listing(a=1, b=2, c=3), "/c/sale": listing(c=3, d=4)}
    for price, name in enumerate("abcd", 1):
        shop.pages[f"/item/{name}"] = product(
            f"Kettle {name}", price, "<button>Add to cart</button>"
        )
    said = add("--whole-site")
    assert "Found 4 products at /item/*" in said.stderr and "Kettle a" in said.stdout
    assert sorted(each["price"] for each in table_of(project)) == ["1.00", "2.00", "3.00", "4.00"]


@pytest.mark.parametrize("flags", [[], ["--whole-site"]])
def test_a_page_with_nothing_to_read_writes_nothing(project, shop, add, flags):
    shop.pages["/"] = page("<h1>Welcome</h1><p>We open in spring.</p>")
    assert "Found no product" in add(*flags, exit_code=1).stderr
    assert list(project.settings.sources.iterdir()) == []


def with_head(head):
    return listing(Steel=10, Glass=20).replace("</head>", f"{head}</head>")


def wordpress(shop, root="/wp-json/"):
    shop.pages["/"] = with_head(f'<link rel="https://api.w.org/" href="{root}">')
    post = {"link": "/a", "date_gmt": "2026-03-01T09:00:00", "modified_gmt": "2026-03-02T09:00:00"}
    post |= {"title": {"rendered": "Tea &#8211; hot"}, "excerpt": {"rendered": "<p>Hi</p>\n"}}
    posts = "/wp-json/wp/v2/posts"
    shop.pages[posts] = as_json([post | {"id": 1}], Link=f'<{posts}?page=2>; rel="next"')
    shop.pages[f"{posts}?page=2"] = as_json([post | {"id": 2}])


def test_a_platform_s_listing_is_offered_but_not_taken_unasked(project, shop, add):
    wordpress(shop)
    said = add().stderr
    assert "WordPress's REST API" in said and "--api" in said
    assert table_of(project)[0]["name"] == "Steel"


def test_on_a_terminal_the_offer_is_a_question(project, shop, add, monkeypatch):
    wordpress(shop)
    monkeypatch.setattr(setup, "_is_interactive", lambda: True)
    monkeypatch.setattr(setup.click, "confirm", lambda *_, **__: True)
    add()
    first, second = table_of(project)
    assert (first["title"], first["description"], second["id"]) == ("Tea – hot", "Hi", 2)
    assert first["published"] == "2026-03-01T09:00:00+00:00"


def test_a_listing_on_another_host_is_not_offered(shop, add):
    wordpress(shop, root=f"http://localhost:{shop.port}/wp-json/")
    assert "Leave out --api" in add("--api", exit_code=1).stderr
    assert shop.paths == ["/"]


def test_woocommerce_s_store_api(project, shop, add):
    def publish(price):
        prices = {"price": price, "regular_price": "2490", "currency_code": "EUR"}
        prices |= {"currency_minor_unit": 2, "currency_symbol": "€"}
        item = {"id": 5, "name": "Steel &amp; Oak", "sku": "", "permalink": "/p/5", "images": []}
        item |= {"prices": prices, "on_sale": price != "2490", "is_in_stock": True}
        shop.pages["/wp-json/wc/store/v1/products"] = as_json([item])

    wordpress(shop)
    shop.pages["/"] = shop.pages["/"].replace("<body>", '<body class="woocommerce">')
    publish("1990")
    assert "not extracted" not in add("--api").stderr
    project.visit()
    [found] = project.records()
    assert (found["price"], found["list_price"], found["price_currency"]) == (
        "19.90",
        "24.90",
        "EUR",
    )
    publish("2490")
    assert ("5", "list_price", "24.90", None) in project.visit()


def test_shopify_s_products_json(project, shop, add):
    def products(request):
        number = int(parse_qs(urlsplit(request.path).query)["page"][0])
        was = [None, "30.00", "0.00"][number - 1] if number < 4 else None
        variant = {"price": "24.90", "compare_at_price": was, "sku": "K", "available": number > 1}
        item = {"id": number, "title": "Steel", "handle": f"steel-{number}", "vendor": "Acme"}
        item |= {"variants": [variant], "images": [{"src": "/a.jpg"}]}
        return as_json({"products": [item] if number < 4 else []})

    script = 'Shopify.shop = "a"; Shopify.currency = {"active":"CAD","rate":"1.0"};'
    shop.pages |= {"/": with_head(f"<script>{script}</script>"), "/products.json": products}
    assert "not extracted" not in add("--api").stderr
    found = table_of(project)
    assert [(each["list_price"], each["in_stock"]) for each in found] == [
        (None, False),
        ("30.00", True),
        (None, True),
    ]
    assert (found[0]["price_currency"], found[0]["url"]) == ("CAD", f"{shop.url}/products/steel-1")


def test_selectors_that_would_read_more_than_the_list_are_not_kept(project, shop, monkeypatch):
    def first_five(page):
        found = read_list(page)
        del found.records[5:]
        return found

    monkeypatch.setattr(inferred, "read_list", first_five)
    shop.pages["/"] = listing(**dict.fromkeys(TOWNS, 5))
    project.declare(urls=f"{shop.url}/", records="many", infer=True, fields={"name": "text"})
    assert [each["name"] for each in table_of(project)] == TOWNS[:5]
