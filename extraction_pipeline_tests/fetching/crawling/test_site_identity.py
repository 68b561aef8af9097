"""Each item of a whole site is one record, whatever its addresses."""

import pytest

from extraction_pipeline_tests.fetching.crawling.test_whole_site import (
    NAMES,
    category,
    frame,
    links,
    names,
)
from extraction_pipeline_tests.fetching.generated_shops import SCHEMES, WORDS, GeneratedShop
from extraction_pipeline_tests.fetching.sites import redirect


def open_shop(project, shop, generated, **keys):
    shop.pages = generated
    project.declare(urls=shop.url, whole_site=True, preset="product", **keys)


def plain_product(name, price=20, more=""):
    order = f"<p class=price>${price}.00</p><button>Add to cart</button>"
    return frame(f"<h1>{name}</h1>{order}{more}", name)


@pytest.mark.parametrize(("seed", "scheme"), list(enumerate(SCHEMES)))
def test_every_product_is_one_record_and_no_link_that_acts_is_requested(
    project, shop, seed, scheme
):
    generated = GeneratedShop(scheme, list(WORDS)[seed % len(WORDS)], seed)
    open_shop(project, shop, generated)
    project.visit()
    addresses = {row["url"].removeprefix(shop.url) for row in project.rows("records")}
    assert names(project) == sorted(each.name for each in generated.products)
    if scheme != "never bare":
        assert sum(generated.address(each) in addresses for each in generated.products) >= 4
    acting = ("action=", "do=", "currency=", "order.php")
    assert not [path for path in shop.paths if any(word in path for word in acting)]
    assert sum("opinions" in path for path in shop.paths) <= 6
    generated.products[5].shelves = [1, 2, 3, 4]
    assert project.visit() == []


def test_inert_parameters_leave_the_key_and_the_crawl(project, shop):
    generated = GeneratedShop("routed")
    open_shop(project, shop, generated, fetch={"delay": 0, "concurrency": 1, "render": "never"})
    project.visit()
    keys = {row["url"] for row in project.rows("records")}
    assert keys == {shop.url + generated.address(each) for each in generated.products}
    assert sum("via=" in path for path in shop.paths) < len(generated.products)


def test_surplus_records_leave_without_being_news(project, shop):
    generated = GeneratedShop()
    open_shop(project, shop, generated, merge_addresses=False)
    project.visit()
    stored, logged = {row["url"] for row in project.rows("records")}, len(project.log())
    assert len(stored) > 2 * len(generated.products)
    open_shop(project, shop, generated)
    project.visit()
    assert names(project) == sorted(each.name for each in generated.products)
    assert {row["url"] for row in project.rows("records")} <= stored
    assert {(row["kind"], row["cause"]) for row in project.rows("changes")[logged:]} == {
        ("removed", "definition")
    }


def test_namesakes_and_a_parameter_that_changes_the_price_stay_apart(project, shop):
    pages = {
        f"/p?id={number}&pack={pack}": plain_product(name, 20 * pack, f"<p>SKU: {name}-1</p>")
        for number, name in enumerate([*NAMES[:5], "elm"])
        for pack in (1, 6)
    }
    shop.pages = pages | {"/": category(*pages)}
    project.declare(urls=shop.url, whole_site=True, preset="product")
    project.visit()
    assert {row["url"].removeprefix(shop.url) for row in project.rows("records")} == pages.keys()


def test_a_list_with_one_entry_is_not_an_item(project, shop):
    def brand(name, *entries):
        cards = "".join(
            f'<a href="/p/{each}">{each}</a><p class=price>$20.00</p><button>Add to cart</button>'
            for each in entries
        )
        return frame(f"<h1>{name}</h1>{cards}", name)

    shop.pages = {f"/p/{name}": plain_product(name) for name in NAMES[:5]}
    shop.pages |= {f"/by/{n}": category(*shop.pages) for n in ("fox", "heron")}
    shop.pages["/by/otter"] = brand("Otter", "elm")
    shop.pages["/"] = frame(links("/by/fox", "/by/heron", "/by/otter"))
    project.declare(urls=shop.url, whole_site=True, preset="product")
    project.visit()
    assert names(project) == NAMES[:5]


@pytest.mark.parametrize("old_address", ["gone", "redirected", "still served"])
def test_an_item_that_moves_to_another_address_is_the_same_record(project, shop, old_address):
    def elm(path):
        return plain_product("elm", more=f'<p>SKU: ELM-1</p><img alt="elm" src="{path}.jpg">')

    shop.pages = {f"/p/{name}": plain_product(name) for name in NAMES[:3]}
    shop.pages["/"] = category(*shop.pages, "/p/elm")
    shop.pages["/p/elm"] = elm("/p/elm")
    project.declare(urls=shop.url, whole_site=True, preset="product")
    project.visit()
    shop.pages["/"] = shop.pages["/"].replace("/p/elm", "/p/fine-elm")
    shop.pages["/p/fine-elm"] = elm("/p/fine-elm")
    answers = {"redirected": redirect("/p/fine-elm"), "still served": elm("/p/fine-elm")}
    shop.pages["/p/elm"] = answers.get(old_address)
    assert {change[1] for change in project.visit()} <= {"url", "image"}
    assert names(project) == NAMES[:4]


def test_a_button_that_leads_into_the_shop_is_followed(project, shop):
    shop.pages = {f"/p/{name}": plain_product(name) for name in NAMES[:2]}
    shop.pages["/range"] = category(*shop.pages)
    shop.pages["/"] = frame('<a href="/range">Buy now</a>')
    project.declare(urls=shop.url, whole_site=True, preset="product")
    project.visit()
    assert names(project) == NAMES[:2]


def test_all_of_a_few_brands_are_read_though_most_list_nothing_new(project, shop):
    brands = [f"/by/{n}" for n in range(7)]
    shop.pages = {f"/p/{n}": plain_product(f"Kettle {n}", more=links(*brands)) for n in range(16)}
    shop.pages |= dict.fromkeys(brands, category("/p/0")) | {"/": category(*shop.pages)}
    shop.pages |= {brands[-1]: category("/p/rare"), "/p/rare": plain_product("Rare")}
    project.declare(urls=shop.url, whole_site=True, preset="product")
    project.visit()
    assert "Rare" in names(project)
