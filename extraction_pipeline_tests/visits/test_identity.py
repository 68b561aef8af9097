"""One product is one record, and two are two."""

import pytest

from extraction_pipeline_tests.fetching.crawling.test_sitemaps import urlset
from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.projects import CARD_FIELDS, page, product

FIELDS = CARD_FIELDS | {"url": {"type": "url", "css": "a"}}


def cards(*links):
    items = "".join(
        f'<li class="card"><a class="name" href="{href}">{name}</a> <b class="price">${price}</b>'
        for name, href, price in links
    )
    return page(f"<h1>Kettles</h1><ul>{items}</ul>")


def with_canonical(html, address):
    return html.replace("<head>", f'<head><link rel="canonical" href="{address}">')


@pytest.fixture
def categories(project, shop):
    def declare(first, second, **keys):
        shop.pages["/one"] = cards(("Glass", "/glass", "39.00"), ("Steel", first, "24.90"))
        shop.pages["/two"] = cards(("Steel", second, "24.90"), ("Clay", "/clay", "12.00"))
        urls = [f"{shop.url}/one", f"{shop.url}/two"]
        project.declare_listing(*urls, fields=FIELDS, **{"key": ["url"]} | keys)
        project.cli("run")
        return len(project.records())

    return declare


@pytest.mark.parametrize(
    ("first", "second", "keys", "count"),
    [
        ("/kettles/steel", "/sale/steel", {}, 3),
        ("/p?no=1&shelf=a", "/p?no=1&shelf=b", {"drop_parameters": "sh*"}, 3),
        ("/kettles/steel", "/sale/steel", {"merge_addresses": False}, 4),
        ("/steel?v=1", "/steel?v=2", {}, 4),
        ("/steel?variant=1", "/steel?variant=2", {}, 4),
        ("/p/ref=A100", "/p/ref=B200", {}, 4),
        ("/p?utm_id=1", "/p?utm_id=2", {"keep_parameters": "utm_id"}, 4),
    ],
)
def test_two_addresses(categories, first, second, keys, count):
    assert categories(first, second, **keys) == count


@pytest.mark.parametrize(
    ("first", "second", "count"),
    [
        (["Glass", "Steel"], ["Steel", "Clay"], 3),  # two categories, which share one product
        (["Glass", "Steel"], ["Steel", "Glass"], 4),  # two stores, with the same products
    ],
)
@pytest.mark.parametrize("form", ["/index.php?zq={page}&no={name}", "/{name}?zq={page}"])
def test_a_parameter_that_names_the_category_is_learned(project, shop, form, first, second, count):
    for number, names in enumerate([first, second]):
        links = [(name, form.format(page=number, name=name.lower()), "5.00") for name in names]
        shop.pages[f"/list{number}"] = cards(*links)
    project.declare_listing(f"{shop.url}/list0", f"{shop.url}/list1", fields=FIELDS, key=["url"])
    assert len(project.visit()) == count
    # With one product left on each page, there is nothing to learn from, but the merge stays.
    for number in range(2):
        link = form.format(page=number, name="steel")
        shop.pages[f"/list{number}"] = cards(("Steel", link, "5.00"))
    project.visit()
    assert len(project.records()) == count - 2


def test_a_canonical_address_joins_them_even_when_one_category_fails(project, shop, categories):
    shop.pages |= {"/glass": product("Glass", "39.00"), "/clay": product("Clay", "12.00")}
    shop.pages["/a1"] = shop.pages["/b2"] = with_canonical(product("Steel", "24.90"), "/b2")
    assert categories("/a1", "/b2", follow={"fields": {"heading": {"css": "h1"}}}) == 3
    whole, shop.pages["/two"] = shop.pages["/two"], Answer(status=500)
    assert project.visit() == []
    shop.pages["/two"] = whole
    for path in ("/one", "/two"):
        shop.pages[path] = shop.pages[path].replace("24.90", "19.90")
    assert project.visit() == [(f"{shop.url}/b2", "price", "24.90", "19.90")]


def test_under_another_key_two_links_are_no_conflict(project, shop, categories):
    assert categories("/kettles/steel", "/sale/steel", key=["name"]) == 3
    assert project.records()[2]["url"] == f"{shop.url}/sale/steel"
    shop.pages["/two"] = Answer(status=500)
    assert project.visit() == []


def test_a_sku_joins_pages_and_variants_stay_apart(project, shop):
    def steel(colour):
        return product("Steel", "24.90", f'<p class="sku">K-1</p><p class="colour">{colour}</p>')

    shop.pages = {"/a": steel("red"), "/b": steel("red"), "/c": steel("blue")}
    shop.pages["/sitemap.xml"] = urlset(*shop.pages)
    fields = CARD_FIELDS | {"sku": {"css": ".sku"}, "colour": {"css": ".colour"}}
    project.declare(sitemaps=[f"{shop.url}/sitemap.xml"], fields=fields)
    project.cli("run")
    assert [record["colour"] for record in project.records()] == ["red", "blue"]


def test_addresses_that_the_user_listed_are_never_merged(project, shop):
    paths = ["/kettle?store=1", "/kettle?store=2"]
    shop.pages = dict.fromkeys(paths, product("Steel", "24.90", '<p class="sku">K-1</p>'))
    fields = CARD_FIELDS | {"sku": {"css": ".sku"}}
    project.declare(urls=[shop.url + path for path in paths], fields=fields)
    assert len(project.visit()) == 2
    shop.pages[paths[1]] = shop.pages[paths[1]].replace("24.90", "19.90")
    assert project.visit() == [(shop.url + paths[1], "price", "24.90", "19.90")]


def test_editing_the_key_or_the_parameters_is_no_news(project, shop):
    shop.pages["/"] = cards(("Glass", "/glass?v=1", "39.00"), ("Steel", "/steel?v=1", "24.90"))
    for keys in ({}, {"key": ["url"]}, {"key": ["url"], "drop_parameters": ["v"]}):
        project.declare_listing(f"{shop.url}/", fields=FIELDS, **keys)
        project.cli("run")
    later = [(row["field"], row["cause"]) for row in project.rows("changes")[2:]]
    assert later == [("url", "definition")] * 2


def test_a_further_address_that_lags_is_no_new_record(project, shop, categories):
    assert categories("/steel", "/sale/steel") == 3
    shop.pages["/one"] = shop.pages["/one"].replace("24.90", "19.90")
    assert project.visit() == [(f"{shop.url}/steel", "price", "24.90", "19.90")]
    shop.pages["/two"] = shop.pages["/two"].replace("24.90", "19.90")
    assert project.visit() == []
