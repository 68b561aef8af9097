"""A field keeps the role and the place that it was learned with."""

import pytest

from extraction_pipeline_tests.extraction.selectors.visits import (
    URL,
    Site,
    json_ld,
    page,
    product,
    rows,
    taught_site,
)

SALE = {"name": "Steel Kettle", "price": "20.00", "list_price": "25.00"}
FIELDS = {"name": {"required": True}, "price": "price", "list_price": "price"}


def grid(*offers, card="card"):
    names = ["Steel Kettle", "Glass Teapot", "Clay Mug", "Iron Pan"]
    markup = "".join(
        f'<div class="{card}"><h2><a href="/{n}">{name}</a></h2><p class="offer">{offer}</p></div>'
        for n, (name, offer) in enumerate(zip(names, offers, strict=False))
    )
    return page(f'<h1>Kitchen</h1><section class="results">{markup}</section>')


def column(reading, name):
    assert (reading.whole, reading.unread) == (True, {})
    return [row[name] for row in rows(reading)]


@pytest.mark.parametrize(
    "sale",
    [
        'Vorher <span class="price">39,00 €</span> Jetzt <b>24,90 €</b>',
        'Ancien prix <span class="price">39,00 €</span> <b>24,90 €</b>',
        '<span class="price former-price">39,00 €</span> <b>24,90 €</b>',
        '<span class="price">39,00 €</span> <b>24,90 €</b> <i>-36%</i>',
        'De <span class="price">39,00 €</span> por <b>24,90 €</b>',
        '<span class="price">Było 39,00 € Teraz 24,90 €</span>',
        '<b>24</b><b>90</b> € <s><span class="price">39,00 €</span></s>',
    ],
)
def test_a_learned_price_gives_way_to_the_sale_price(sale):
    site = Site({"price": "price"}, [{"price": "39"}])
    site.visit(product('<span class="price">39,00 €</span>'))
    assert site.values(product(sale)) == {"price": "24.90"}


def test_a_struck_price_does_not_give_way_to_the_cost_of_something_else(shop):
    shop.visit(product())
    offer = '<s><span class="price">$24.90</span></s> <p>Gift box $3.00</p>'
    assert shop.values(product(offer)).get("price") is None


def test_a_buy_box_that_moves_into_an_aside_is_healed(shop):
    shop.visit(product())
    box = '<aside class="x1"><p class="y2">$21.00</p><button>Add to cart</button></aside>'
    other = '<aside><h2>Related products</h2><a href="/p">Tin Tray</a><p>$24.90</p></aside>'
    assert shop.values(f"<main><h1>Steel Kettle</h1></main>{box}{other}")["price"] == "21.00"


@pytest.mark.parametrize("label", ["Typical price:", "UVP", "Prix conseillé", "Precio anterior"])
def test_the_known_price_teaches_nothing_once_it_is_a_former_one(shop, label):
    shop.visit(product())
    former = f'<div class="b2"><span>{label}</span> <span class="c3">$24.90</span></div>'
    markup = f'<div class="z9"><h2>Steel Kettle</h2><div class="a1">$19.00</div>{former}</div>'
    assert shop.values(markup)["price"] == "19.00"


def test_a_field_for_a_fee_reads_the_fee_and_never_the_price():
    site = Site({"price": "price", "fee": "price"}, [{"price": 20, "fee": 4}])
    site.visit(product("<b>$20</b> <p>Shipping: <i>$4</i></p>"))
    assert site.values(product("<b>$21</b> <p>Shipping: <i>$5</i></p>"))["fee"] == "5.00"
    healed = site.values("<h2>Kettle</h2><div>$21</div><div><em>Shipping: $6</em></div>")
    assert healed == {"price": "21.00", "fee": "6.00"}


def test_the_one_related_product_does_not_lend_its_price():
    shelf = '<div class="related"><a href="/t">Tin Tray</a> <span class="price">$9</span></div>'
    site = taught_site()
    site.visit(product())
    assert site.values(product("").replace("</main>", f"{shelf}</main>"))["price"] is None


@pytest.mark.parametrize("how", ["learned", "written", "pinned"])
@pytest.mark.parametrize(
    ("sale", "usual"),
    [
        ('<del class="ref">$25</del> <b class="now">$20</b>', '<b class="now">$25</b>'),
        ('<i class="ref">$25</i> <b class="now">$20</b>', '<b class="ref now">$25</b>'),
        (
            '<i class="ref">$25</i> <b class="now">$20</b>',
            '<i class="ref">$25</i><b class="now">$25</b>',
        ),
        (
            '<s class="ref">$25</s> <b class="now">$20</b>',
            '<b class="now">$25</b> <i class="ref">Ex Tax: $21</i>',
        ),
    ],
)
@pytest.mark.parametrize("many", [False, True])
def test_a_list_price_becomes_null_when_the_sale_ends(how, sale, usual, many):
    written = {
        "name": {"css": "h2" if many else "h1"},
        "price": {"type": "price", "css": ".now"},
        "list_price": {"type": "price", "css": ".ref", "pinned": how == "pinned"},
    }
    options = {"many": True, "key": ("name",)} if many else {}
    site = Site(FIELDS, [SALE], **options) if how == "learned" else Site(written, **options)
    lay_out = (lambda offer: grid(offer, offer)) if many else product
    assert rows(site.visit(lay_out(sale)))[0] == SALE
    for _ in range(2):
        reading = site.visit(lay_out(usual))
        assert rows(reading)[0] == SALE | {"price": "25.00", "list_price": None}
        assert "list_price" not in [repair.field for repair in site.repairs]
    assert rows(site.visit(lay_out(sale)))[0] == SALE


def test_a_page_with_nothing_on_sale_repairs_no_written_selector():
    fields = {
        "name": {"css": "h2"},
        "price": {"type": "price", "css": ".now"},
        "list_price": {"type": "price", "css": ".was"},
    }
    site = Site(fields, many=True, key=("name",), css=".card")
    usual = '<b class="now">$60</b> <span class="tax">Ex Tax: $50</span>'
    pages = {URL: grid(f'<i class="was">$70</i> {usual}', usual), f"{URL}/2": grid(usual, usual)}
    for _ in range(2):
        first, second = site.visit_all(pages).values()
        assert column(first, "list_price") == ["70.00", None]
        assert (column(second, "list_price"), site.repairs) == ([None, None], [])


@pytest.mark.parametrize(
    "sale",
    [
        '<span class="price-new">$4</span> <span class="price-old">$7</span>',
        '<del><span class="price">$7</span></del> <ins>$4</ins>',
        '<i><b class="sale-price">$4</b></i>',
        '<b>$4</b> <i>Lowest price in 30 days: <span class="price">$7</span></i>',
        '<span class="was">War $7</span> <strong>Jetzt $4</strong>',
    ],
)
def test_a_card_that_goes_on_sale_is_read(sale):
    examples = [{"name": "Steel Kettle", "price": 5}, {"name": "Glass Teapot", "price": 6}]
    site = Site({"name": "text", "price": "price"}, examples, many=True, key=("name",))
    usual = [f'<span class="price">${amount}</span>' for amount in "567"]
    # A card that was on sale from the start has no known price to show that it had one.
    site.visit(grid(*usual))
    reading = site.visit(grid(*usual[:2], sale, sale))
    assert column(reading, "price") == ["5.00", "6.00", "4.00", "4.00"]


def test_a_price_is_read_beside_its_amount_without_tax():
    fields = {"name": {"css": "h2"}, "price": {"type": "price", "css": ".offer"}}
    site = Site(fields, many=True, css=".card")
    reading = site.visit(grid("$60.00 Ex Tax: $50.00", "$12.00 <span>Ex Tax: $10.00</span>"))
    assert column(reading, "price") == ["60.00", "12.00"]


@pytest.mark.parametrize("is_redesigned", [False, True])
def test_the_price_that_ends_the_only_sale_is_no_list_price(is_redesigned):
    def listing(*offers, row="<tr><td>{}</td><td>{}</td></tr>", around="<table>{}</table>"):
        names = ["Steel Kettle", "Glass Teapot", "Clay Mug"]
        return page(around.format("".join(map(row.format, names, offers))))

    examples = [SALE, {"name": "Glass Teapot", "price": 6}]
    site = Site(FIELDS, examples, many=True, key=("name",))
    site.visit(listing("<del>$25</del> $20", "$6", "$7"))
    new = {"row": "<li><b>{}</b> <span>{}</span></li>", "around": "<ul>{}</ul>"}
    for _ in range(2):
        reading = site.visit(listing("$25", "$6", "$7", **(new if is_redesigned else {})))
        assert column(reading, "price") == ["25.00", "6.00", "7.00"]
        assert column(reading, "list_price") == [None] * 3
    reading = site.visit(listing("$25", "<del>$6</del> $5", "$7", **(new if is_redesigned else {})))
    assert column(reading, "list_price") == [None, "6.00", None]


def test_a_sale_may_end_on_the_day_of_a_redesign():
    site = Site(FIELDS, [SALE])
    site.visit(product('<del class="ref">$25</del> <b class="now">$20</b>'))
    new = "<div class=z9><h2>Steel Kettle</h2><p><span class=price>{}</span>{}</p></div>"
    assert site.values(new.format("$25", "")) == SALE | {"price": "25.00", "list_price": None}
    assert site.values(new.format("$20", " <s>$25</s>")) == SALE


def test_an_example_may_part_its_thousands_otherwise_than_the_page():
    site = Site({"price": "price"}, [{"price": "23.450"}])
    assert site.values(product('<b class="price">Rs 23,450</b>')) == {"price": "23450.00"}


def test_a_price_that_several_names_lead_to_is_read_in_other_surroundings():
    price = '<div class="cost"><span class="amount" itemprop="price">${}</span></div>'
    site = Site({"price": "price"}, [{"price": 5}])
    site.visit(product(price.format(5)))
    reading = site.visit(f"<section><h1>Clay Mug</h1>{price.format(900)}</section>", f"{URL}/2")
    assert rows(reading) == [{"price": "900.00"}]
    assert "(attribute +2.5, class +" in reading.records[0].evidence["price"].note


def test_a_currency_s_code_is_not_taken_for_the_label_of_its_amount():
    site = taught_site()
    site.visit(product())
    offers = '<dl><dt>Price:<dd class="amount">CHF 610.00<dt>Gift box:<dd>CHF 12.00</dl>'
    assert site.values(page(f"<h1>Copper Pan</h1>{offers}"), f"{URL}/2")["price"] == "610.00"


def test_a_lone_price_heals_on_the_day_it_changes_but_not_on_a_category_page():
    site = Site({"price": "price"}, [{"price": "24.90"}])
    site.visit(product())
    assert site.visit(grid("$22.00", "$23.00", "$26.00", "$27.00")).records == []
    redesigned = page('<h1>Steel Kettle</h1><dl><dt>Price:<dd class="amount">$21.50</dl>')
    assert site.values(redesigned) == {"price": "21.50"}


def test_a_price_that_was_taught_in_a_sale_is_read_in_the_former_one_s_markup_after_it():
    def offer(markup, price):
        return product(markup, head=json_ld(offers={"price": price}))

    site = taught_site()
    site.visit(offer('<span class="a red">$24.90</span> <span class="a">$31.10</span> -20%', 24.9))
    assert site.values(offer('<span class="a">$31.10</span>', 31.1))["price"] == "31.10"
