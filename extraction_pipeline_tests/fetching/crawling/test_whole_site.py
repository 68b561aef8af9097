"""`whole_site: true`, through real visits to a small shop."""

import json

import pytest

from extraction_pipeline.fetching import survey_site
from extraction_pipeline.fetching.site_addresses import address_pattern
from extraction_pipeline_tests.fetching.crawling.test_sitemaps import urlset
from extraction_pipeline_tests.fetching.sites import Answer, html, redirect

NAMES = "alder birch cedar elm fir hazel larch maple oak pine rowan willow".split()
CHORES = ["/cart", "/account/login", "/?add-to-cart=7", "/catalog.pdf", "/de/kessel"]


def links(*paths):
    return "".join(f'<a href="{path}">Go</a> ' for path in paths)


def frame(body, title="Kettle Shop", head=""):
    page = html(
        f"<nav>{links('/', '/c/kitchen', '/about', *CHORES)}</nav><main>{body}</main>", title
    )
    return page.replace("</head>", f'<link rel=alternate hreflang=de href="/de/">{head}</head>')


def product(name, price=20, more=""):
    offer = {"@type": "Offer", "price": price, "priceCurrency": "USD"}
    data = json.dumps({"@type": "Product", "name": name, "offers": offer})
    head = (
        f'<link rel=canonical href="/p/{name}"><script type="application/ld+json">{data}</script>'
    )
    return frame(f"<h1>{name}</h1><p class=price>${price}.00</p>{more}", name, head)


def category(*paths, more=""):
    return frame(f"<h1>Range</h1>{links(*paths)}{more}")


@pytest.fixture
def store(project, shop):
    """The kitchen holds only subcategories, and the kettles have a second page."""
    second = '<a rel=next href="?page=2">Next page</a>'
    shop.pages = {
        "/": frame("<h1>Welcome</h1>"),
        "/about": frame("<h1>About us</h1><p>We like tea.</p>"),
        "/c/kitchen": category("/c/kitchen/kettles", "/c/kitchen/pots"),
        "/c/kitchen/kettles": category("/p/alder", "/p/birch", more=second),
        "/c/kitchen/kettles?page=2": category("/p/cedar"),
        "/c/kitchen/pots": category("/p/elm", "/p/alder?utm_source=pots"),
        **{f"/p/{name}": product(name) for name in NAMES},
    }
    project.declare(urls=shop.url, whole_site=True, preset="product")
    return shop


def names(project):
    return sorted(record["name"] for record in project.records())


def changes(project, **how):
    return sorted((key.rpartition("/")[2], *rest) for key, *rest in project.visit(**how))


def test_the_home_page_leads_to_every_product_once_and_to_no_chore(project, store):
    project.visit()
    assert names(project) == NAMES[:4]
    assert len(set(store.paths)) == len(store.paths)
    assert not set(CHORES) & set(store.paths)
    assert changes(project) == []


def test_later_visits_find_new_categories_and_remove_only_what_is_gone(project, store):
    project.visit()
    store.pages["/c/kitchen"] = category("/c/kitchen/kettles", "/c/garden")
    store.pages["/c/garden"] = category("/p/fir")
    del store.pages["/p/birch"]
    # No page links to the elm any more, but it is still for sale.
    assert changes(project) == [("birch", "removed"), ("fir", "added")]
    store.pages["/p/elm"] = redirect("/")
    assert changes(project) == [("elm", "removed")]


@pytest.mark.parametrize("path", ["/c/kitchen/pots", "/p/elm"])
def test_a_page_that_is_down_holds_up_no_other_removal(project, store, path):
    project.visit()
    healthy, store.pages[path] = store.pages[path], Answer(status=500)
    del store.pages["/p/birch"]
    assert changes(project) == [("birch", "removed")]
    assert changes(project) == []
    assert "HTTP 500" in project.said
    store.pages[path] = healthy
    assert changes(project) == []


def test_a_link_that_never_worked_does_not_stop_removals_for_ever(project, store):
    store.pages["/about"] = Answer(status=500)
    project.visit()
    del store.pages["/p/birch"]
    assert changes(project) == [("birch", "removed")]


def test_sitemaps_and_feeds_add_what_no_menu_shows_within_robots_txt(project, store):
    store.pages |= {
        "/robots.txt": "User-agent: *\nDisallow: /p/oak\nSitemap: /maps/all.xml",
        "/maps/all.xml": urlset("/p/fir", "/p/oak", "/about", "/cart"),
        "/": frame("<h1>Hi</h1>", head='<link rel=alternate type="application/rss+xml" href=/new>'),
        "/new": "<rss><channel><item><link>/p/hazel</link></item></channel></rss>",
    }
    project.visit()
    assert names(project) == NAMES[:6]
    assert "incomplete" not in project.said


def test_copies_under_other_addresses_give_way_to_the_canonical_one_unfetched(project, store):
    for shelf in ("kettles", "pots"):
        copies = {f"/shelf/{shelf}/item/{name}": product(name) for name in NAMES}
        store.pages |= copies | {f"/c/kitchen/{shelf}": category(*copies)}
    project.declare(
        urls=store.url, whole_site=True, preset="product", fetch={"delay": 0, "concurrency": 1}
    )
    project.visit()
    assert sorted(row["url"] for row in project.rows("records")) == [
        f"{store.url}/p/{name}" for name in NAMES
    ]
    assert sum(path.startswith("/shelf") for path in store.paths) < len(NAMES)


def test_a_canonical_link_to_something_else_loses_no_product(project, store):
    store.pages["/p/birch"] = product("birch").replace("/p/birch", "/p/alder")
    store.pages["/p/cedar"] = product("cedar").replace("/p/cedar", "/")
    project.visit()
    assert {f"{store.url}/p/{name}" for name in NAMES[:4]} <= {
        r["url"] for r in project.rows("records")
    }


def test_filters_are_skipped_or_sampled_but_a_parameter_that_adds_items_is_followed(project, store):
    def filtered(request):
        joiner = "&" if "?" in request.path else "?"
        options = (f"{name}={n}" for name in ("sort", "color", "f1", "f2") for n in range(20))
        return category("/p/elm", *(request.path + joiner + each for each in options))

    shelves = {f"/c/kitchen?shelf={name}": category(f"/p/{name}") for name in NAMES[4:]}
    store.pages |= shelves | {"/c/kitchen/pots": filtered}
    store.pages["/c/kitchen"] = category("/c/kitchen/kettles", "/c/kitchen/pots", *shelves)
    project.visit()
    assert names(project) == NAMES
    copies = [path for path in store.paths if "pots?" in path]
    assert len(copies) <= 10 and not any("sort" in path or "color" in path for path in copies)


def test_a_calendar_ends_at_the_budget(project, store):
    project.visit()
    store.pages["/about"] = category("/events/0")
    store.pages |= {f"/events/{n}": category(f"/events/{n + 1}") for n in range(99)}
    store.pages["/c/kitchen/kettles?page=2"] = category("/p/cedar", "/p/fir")
    project.declare(urls=store.url, whole_site=True, preset="product", max_pages=40)
    assert changes(project) == [("fir", "added")]
    said = " ".join(project.said.split())
    assert "max_pages: 40" in said and "/events/*" in said and "whole_site.exclude" in said
    del store.pages["/p/birch"]
    project.declare(urls=store.url, whole_site={"exclude": "/events/"}, preset="product")
    assert changes(project) == [("birch", "removed")]


def test_examples_teach_what_an_item_is(project, store):
    example = {"url": f"{store.url}/p/birch", "values": {"name": "birch", "price": "20.00"}}
    fields = {"name": "text", "price": "price"}
    project.declare(urls=store.url, whole_site=True, fields=fields, examples=[example])
    project.visit()
    assert names(project) == NAMES[:4]
    assert "incomplete" not in project.said


def test_a_site_without_items_says_so(project, shop):
    shop.pages["/"] = frame("<h1>Welcome</h1>")
    project.declare(urls=shop.url, whole_site=True, preset="product")
    project.visit(exit_code=1)
    assert "shows an item" in " ".join(project.said.split())


def test_a_survey_samples_each_kind_of_address(site, visit):
    posts, products = ([f"/{part}/{n}" for n in range(50)] for part in ("blog", "p"))
    site.pages = {"/": frame("Hi"), "/sitemap.xml": urlset(*posts, *products)}
    site.pages |= dict.fromkeys(posts + products, frame("Text"))

    def kind_of(page):
        return {"blog": "article", "p": "product"}.get(page.url.split("/")[3], "other")

    survey = survey_site(visit.source(site.url), visit.settings, kind_of, budget=12)
    assert (survey.kind, survey.patterns) == ("product", {"/p/*": 50})
    assert (survey.fetched, survey.complete) == (12, False)
    assert survey.sitemaps == [f"{site.url}/sitemap.xml"] and len(survey.items) >= 3


@pytest.mark.parametrize(
    ("path", "pattern"),
    [
        ("/en-gb/catalogue/kettle_12/", "/en-gb/catalogue/*"),
        ("/collections/sale/products/kettle", "/collections/*/products/*"),
        ("/2024/05/tea/", "/*/*/*"),
        ("/index.php?route=product/product&id=4", "/index.php?id=*&route=product/product"),
    ],
)
def test_addresses_of_one_kind_share_a_pattern(path, pattern):
    assert address_pattern(f"https://shop.example{path}") == pattern


def test_categories_that_differ_only_in_a_parameter_are_all_read_on_every_visit(project, store):
    shelves = {f"/shop?cat={name}": category(f"/p/{name}") for name in NAMES[:9]}
    store.pages |= shelves | {"/": frame(links("/shop")), "/shop": category(*shelves)}
    store.pages["/c/kitchen"] = category()
    project.visit()
    assert names(project) == NAMES[:9]
    store.pages["/shop?cat=oak"] = category("/p/oak", "/p/pine")
    assert changes(project) == [("pine", "added")]


def test_a_section_with_the_name_of_a_chore_is_sampled(project, store):
    prints = {f"/print/{name}": product(name).replace("/p/", "/print/") for name in NAMES[4:]}
    store.pages |= prints | {"/about": category(*prints)}
    project.visit()
    assert names(project) == NAMES


def test_filters_in_the_path_are_sampled(project, store):
    paths = [f"/c/kitchen/pots/colour-{n}" for n in range(30)]
    store.pages |= dict.fromkeys(["/c/kitchen/pots", *paths], category("/p/elm", *paths))
    project.visit()
    assert len(set(paths) & set(store.paths)) == 5
