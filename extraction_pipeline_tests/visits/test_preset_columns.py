"""A preset's columns are judged whole, so a new theme with the same values is no change."""

import json

import pytest

from extraction_pipeline.visits.stages import selector_records
from extraction_pipeline_tests.fetching.generated_shops import GeneratedShop
from extraction_pipeline_tests.projects import page

MAKERS = ["Fox", "Heron", "Otter"]
BUY = "<button>Add to cart</button>"


def kettle(number, facts, head="", order=BUY):
    body = f"<h1>Kettle {number}</h1><p class=price>${20 + number}.00</p>{order}{facts}"
    return page(body, f"Kettle {number}").replace("</head>", f"{head}</head>")


def declared(number, **properties):
    item = {"@type": "Product", "name": f"Kettle {number}", "offers": {"price": 20 + number}}
    return f'<script type="application/ld+json">{json.dumps(item | properties)}</script>'


def watch(project, shop, pages):
    shop.pages = {f"/{number}": markup for number, markup in enumerate(pages)}
    project.declare(urls=[shop.url + path for path in shop.pages], preset="product")
    return project.visit()


def column(project, name):
    return [record[name] for record in sorted(project.records(), key=lambda r: float(r["price"]))]


def test_the_last_visit_teaches_what_the_preset_cannot_read_in_a_new_theme(project, shop):
    def restyled(number, maker):
        head = declared(number, sku=f"row-{number}")
        return kettle(number, f'<p class="von">{maker}</p><p class="nr">K-{number}</p>', head)

    labelled = "<p>Brand: {}</p><p>SKU: K-{}</p>"
    watch(project, shop, [kettle(n, labelled.format(MAKERS[n % 3], n)) for n in range(6)])
    assert watch(project, shop, [restyled(n, MAKERS[n % 3]) for n in range(6)]) == []
    assert "not extracted" not in project.said
    shop.pages["/1"] = restyled(1, "Badger")
    assert project.visit() == [(f"{shop.url}/1", "brand", "Heron", "Badger")]


def test_values_that_did_change_with_the_theme_are_stored(project, shop):
    watch(project, shop, [kettle(n, f"<p>Brand: {MAKERS[n % 3]}</p>") for n in range(6)])
    changes = watch(project, shop, [kettle(n, f"<p>Brand: Maker {n}</p>") for n in range(6)])
    assert [change[1] for change in changes] == ["brand"] * 6


def test_a_field_that_all_pages_lose_at_once_is_null_only_at_the_next_visit(project, shop):
    watch(project, shop, [kettle(n, "", declared(n)) for n in range(10)])
    assert watch(project, shop, [kettle(n, "", declared(n), order="") for n in range(10)]) == []
    assert {change[1:] for change in project.visit()} == {("in_stock", True, None)}


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_selectors_that_lose_a_field_everywhere_wait_too_unless_a_sale_ended(
    project, shop, monkeypatch, is_upgraded
):
    def publish(facts):
        shop.pages = {f"/{n}": kettle(n, facts.format(n)) for n in range(10)}

    fields = {
        "name": {"css": "h1"},
        "price": {"type": "price", "css": ".price"},
        "shipping": {"type": "price", "css": ".shipping"},
        "list_price": {"type": "price", "css": "s"},
    }
    publish("<s>$5{0}.00</s><p class=shipping>Shipping: $1.{0}5</p>")
    project.declare(urls=[shop.url + path for path in shop.pages], fields=fields)
    project.visit()
    publish("")
    if is_upgraded:
        monkeypatch.setattr(selector_records, "code_digest", lambda: "another release")
    assert {change[1] for change in project.visit()} == {"list_price", "list_price_currency"}
    assert "vanished from all records" in project.said
    assert {change[1] for change in project.visit()} == {"shipping", "shipping_currency"}


def test_a_row_number_and_the_name_of_the_shop_are_no_code_and_no_brand(project, shop):
    site = '<meta property="og:site_name" content="Kettle Shop">'
    pages = [kettle(n, "", site + declared(n, sku=f"K-{n}", brand=MAKERS[n])) for n in range(3)]
    pages.append(kettle(3, "", site + declared(3, sku="17", brand="Kettle Shop")))
    shown = "<p>SKU: 18</p><p>Brand: Kettle Shop</p>"
    pages.append(kettle(4, shown, site + declared(4, sku="18", brand="Kettle Shop")))
    watch(project, shop, pages)
    assert column(project, "sku")[3:] == [None, "18"]
    assert column(project, "brand")[3:] == [None, "Kettle Shop"]


def test_a_whole_shop_with_a_rotating_box_and_a_new_theme_logs_only_what_changed(project, shop):
    shop.pages = generated = GeneratedShop("routed", "de", seed=3)
    project.declare(urls=shop.url, whole_site=True, preset="product")
    project.visit()
    names = ("name", "price", "list_price", "brand", "sku")
    assert {tuple(map(record.get, names)) for record in project.records()} == {
        (each.name, f"{each.price}.00", each.former and f"{each.former}.00", each.maker, each.model)
        for each in generated.products
    }
    generated.theme, generated.products[0].price = 1, 19
    assert [change[1::2] for change in project.visit()] == [("price", "19.00")]


def test_a_page_without_a_price_does_not_take_that_of_a_rotating_box(project, shop):
    def with_box(number):
        box = f'<div class="tip"><i>Jug</i> <b class="price">${70 + number}.00</b></div>'
        markup = kettle(number, box)
        return markup if number else markup.replace("<p class=price>$20.00</p>", "")

    watch(project, shop, map(with_box, range(8)))
    prices = {record["price"] for record in project.records()}
    assert prices == {None, *(f"{20 + n}.00" for n in range(1, 8))}


def test_a_page_with_most_of_its_values_is_not_taken_for_one_that_awaits_scripts(project, shop):
    fields = {name: {"css": f".{name}"} for name in ("name", "code", "maker")}
    fields["left"] = {"type": "integer", "css": ".left"}
    markup = "<h1 class=name>{}</h1><p class=code>K-1</p><p class=maker>Fox</p><p class=left>{}</p>"
    spinner = '<div class="spinner" aria-busy="true">Loading...</div>'
    shop.pages = {"/a": page(markup.format("Jug", 3)), "/b": page(markup.format("Pot", 4))}
    project.declare(urls=[shop.url + path for path in shop.pages], fields=fields)
    project.visit()
    shop.pages["/b"] = page(markup.format("Pot", "Plenty").replace("K-1", "K-2") + spinner)
    assert project.visit() == [(f"{shop.url}/b", "code", "K-1", "K-2")]


def test_one_brand_throughout_is_stored_and_told_once(project, shop):
    watch(project, shop, [kettle(n, "<p>Brand: Fox</p>") for n in range(20)])
    assert set(column(project, "brand")) == {"Fox"}
    assert "`brand` is 'Fox' throughout" in project.said
    project.visit()
    assert "throughout" not in project.said


def test_one_renamed_product_is_a_change_though_its_old_name_is_still_shown(project, shop):
    watch(project, shop, [kettle(n, f"<h3>Kettle {n}</h3>") for n in range(4)])
    shop.pages["/1"] = shop.pages["/1"].replace("Kettle 1", "Kettle 1 Plus", 2)
    assert project.visit() == [(f"{shop.url}/1", "name", "Kettle 1", "Kettle 1 Plus")]


def test_a_list_price_that_a_new_theme_hides_from_the_preset_is_found_again(project, shop):
    def reduced(number, former, between=""):
        return kettle(number, f"{between}<p>Was: <s>${former}.00</s></p>", order="") + BUY

    watch(project, shop, [reduced(n, 50 + n) for n in range(4)])
    remarks = "".join(f"<p>Remark {letter}</p>" for letter in "abcdefgh")
    assert watch(project, shop, [reduced(n, 50 + n, remarks) for n in range(4)]) == []
    shop.pages["/2"] = reduced(2, 60, remarks)
    assert project.visit() == [(f"{shop.url}/2", "list_price", "52.00", "60.00")]
