from decimal import Decimal

import pytest

from extraction_pipeline import extract, inspect_page
from extraction_pipeline.extraction.lists import read_list
from extraction_pipeline.page import Page
from extraction_pipeline_tests.extraction.lists.shop_cards import STYLES

SITE = "https://shop.example"
NAMES = (
    "Enamel Stovetop Kettle 2 L",
    "Oak Chopping Board, Large",
    "Cast Iron Skillet No. 8",
    "Linen Apron with Pockets",
    "Copper Measuring Cups",
    "Stoneware Mixing Bowl",
)
MENU = "".join(f'<li><a href="/c/{n}">Department {n}</a></li>' for n in range(12))
FILTERS = "".join(f'<li><a href="?max={n}0">${n}0 - ${n}9.99</a> ({n})</li>' for n in range(1, 6))
SALES = {"no sale": (), "one reduced": (1,), "all reduced": range(9)}


def card(style, n, is_reduced=False, name=None):
    name = name or NAMES[n]
    html = style.card.replace("{prices}", style.reduced if is_reduced else style.plain)
    values = {"now": 20 + n, "was": 30 + n, "url": f"/p/{n}", "image": f"/i/{n}.jpg"}
    return html.format(n=n, name=name, cut=name[:14], **values)


def shop(style, cards, before="", after=""):
    return f"""<html lang="{style.language}"><title>Kitchen</title>
    <div class="top">Free delivery over $50 <a href="/cart">Cart $0.00</a><ul>{MENU}</ul></div>
    <div><div class="left"><ul>{FILTERS}</ul></div>
    <div><h1>Kitchen</h1>{before}{style.grid.format("".join(cards))}{after}</div></div>
    <footer><ul>{MENU}</ul></footer>"""


def expected(n, is_reduced=False):
    former = Decimal(f"{30 + n}.90") if is_reduced else None
    return NAMES[n], Decimal(f"{20 + n}.50"), former, f"{SITE}/p/{n}", f"{SITE}/i/{n}.jpg"


def essentials(records):
    fields = ("name", "price", "list_price", "url", "image")
    return [tuple(map(each.get, fields)) for each in records]


def products(html):
    return extract(html, "product", url=f"{SITE}/kitchen", many=True).data


@pytest.mark.parametrize("sale", SALES)
@pytest.mark.parametrize("name", STYLES)
def test_cards_in_any_style(name, sale):
    style, rows = STYLES[name], [(n, n in SALES[sale]) for n in range(6)]
    html = shop(style, [card(style, *row) for row in rows])
    records = products(html)
    assert essentials(records) == [expected(*row) for row in rows]
    assert all(each["in_stock"] is not False for each in records)
    if "<th>" not in style.grid:
        assert essentials(inspect_page(html, url=f"{SITE}/kitchen").records) == essentials(records)


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("name", STYLES)
def test_a_last_page_with_few_cards(name, count):
    style, rows = STYLES[name], [(n, n == 0) for n in range(count)]
    html = shop(style, [card(style, *row) for row in rows])
    assert essentials(products(html)) == [expected(*row) for row in rows]


@pytest.mark.parametrize("name", STYLES)
def test_a_longer_shelf_in_the_lists_own_markup_is_left_out(name):
    style = STYLES[name]
    others = style.grid.format("".join(card(style, n, name=f"Gift {n}") for n in range(10, 18)))
    shelf = f'<section><div class="head"><h2>Recently viewed</h2><a href="/r">All</a></div>{others}'
    html = shop(style, [card(style, n) for n in range(3)], after=shelf)
    assert essentials(products(html)) == [expected(n) for n in range(3)]


def test_a_badge_in_every_card_counts_where_a_class_shows_it():
    style = STYLES["shopify, with badges that a style sheet shows"]
    gone = card(style, 1).replace('class="price"', 'class="price price--sold-out"')
    records = products(shop(style, [card(style, 0), gone]))
    assert [each["in_stock"] for each in records] == [None, False]


def test_two_sums_in_whole_euros_are_not_one_with_cents():
    plain = '<span class="price">€{now}</span><span class="old-price">€{was}</span>'
    style = STYLES["tailwind"]._replace(plain=plain)
    first, _ = products(shop(style, [card(style, 0), card(style, 1)]))
    assert (first["price"], first["list_price"]) == (20, 30)


@pytest.fixture(params=["shopify", "woocommerce", "magento", "tailwind"])
def style(request):
    return STYLES[request.param]


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    "box", ["<section><h2>Best sellers</h2>{}</section>", '<div class="swiper">{}</div>']
)
def test_a_showcase_is_the_list_only_if_there_is_no_other(style, box, count):
    picks = box.format(style.grid.format("".join(card(style, n) for n in range(3, 6))))
    html = shop(style, [card(style, n) for n in range(count)], before=picks)
    assert essentials(products(html)) == [expected(n) for n in range(count)]
    assert essentials(products(shop(style, [], picks))) == [expected(n) for n in range(3, 6)]


def test_a_banner_in_a_cards_markup_is_no_product(style):
    banner = card(style._replace(plain="Up to $50 off"), 9, name="Sale").replace("/p/9", "/sale")
    html = shop(style, [card(style, 0), banner, card(style, 1), card(style, 2)])
    assert essentials(products(html)) == [expected(n) for n in range(3)]


@pytest.mark.parametrize("priced", [0, 1])
def test_cards_that_are_sold_out_need_no_price(style, priced):
    gone = style._replace(plain="<span>Sold out</span>")
    records = products(shop(style, [card(style if n < priced else gone, n) for n in range(6)]))
    assert [each["name"] for each in records] == list(NAMES)
    assert {(each["price"], each["in_stock"]) for each in records[priced:]} == {(None, False)}


def test_a_badge_is_neither_a_name_nor_a_picture(style):
    badge = '<span class="label">Best value of the season</span><img src="/new.svg"><img'
    cards = [card(style, n).replace("<img", badge, n % 2 == 0) for n in range(6)]
    assert essentials(products(shop(style, cards))) == [expected(n) for n in range(6)]


def test_a_placeholder_is_no_picture(style):
    late = '<img src="/placeholder.gif" data-srcset='
    cards = [card(style, n).replace("<img src=", late) for n in range(3)]
    assert essentials(products(shop(style, cards))) == [expected(n) for n in range(3)]


def test_a_sum_in_a_name_is_not_the_price(style):
    cards = [card(style, 0, name="Gift Card $50"), card(style, 1), card(style, 2)]
    assert essentials(products(shop(style, cards)))[0][:2] == ("Gift Card $50", Decimal("20.50"))


def test_a_name_may_read_like_a_button():
    verbs = ["ABORT", "BEGIN", "COMMIT", "DELETE", "EXPLAIN", "GRANT"]
    entries = "".join(
        f"<dt><span class=entry><a href=/sql-{verb.lower()}>{verb}</a></span>"
        f"<span class=purpose> — {verb.lower()} rows of a table</span></dt>"
        for verb in verbs
    )
    found = read_list(Page(f"<h1>Commands</h1><dl>{entries}</dl>".encode(), SITE))
    assert [record.values["title"] for record in found.records] == verbs
