import pytest

from extraction_pipeline_tests.extraction.selectors.visits import (
    KETTLE,
    URL,
    Site,
    cards,
    json_ld,
    page,
    product,
    rows,
)

THREE = [("Steel Kettle", "5"), ("Glass Teapot", "6"), ("Clay Mug", "7")]


@pytest.mark.parametrize(
    "sale",
    [
        '<del><span class="price">$24.90</span></del><ins>$20</ins>',
        '<span class="price"><del>$24.90</del> <ins>$20</ins></span>',
        '<span class="price"><s>$24.90</s> $20</span>',
        '<b>$20</b> <span class="price" style="text-decoration: line-through">$24.90</span>',
        '<span class="price price--old">$24.90</span><span class="price">$20</span>',
        '<span class="price">$24.90</span><span class="sale-price">$20</span>',
        '<span class="price">Was $24.90</span> <span>Now $20</span> <span>Save $4.90</span>',
    ],
)
def test_a_struck_out_price_gives_way_though_its_selector_still_matches(shop, sale):
    shop.visit(product())
    assert shop.values(product(sale))["price"] == "20.00"
    assert shop.values(product())["price"] == "24.90"


def test_a_list_price_is_meant_to_be_struck_out():
    site = Site({"price": "price", "list_price": "price"}, [{"price": 20, "list_price": 25}])
    site.visit(product("<del>$25</del> <b class=now>$20</b>"))
    assert site.values(product("<del>$30</del> <b class=now>$21</b>")) == {
        "price": "21.00",
        "list_price": "30.00",
    }
    assert site.values(product("<b class=now>$30</b>")) == {"price": "30.00", "list_price": None}


def test_what_a_buyer_sees_overrules_json_ld_and_the_evidence_says_so(shop):
    shop.visit(product(head=json_ld(offers={"price": 24.9})))
    offer = '<del><span class="price">$100</span></del> <ins>$80</ins>'
    (record,) = shop.visit(product(offer, head=json_ld(offers={"price": 100}))).records
    assert record.values["price"] == "80.00"
    assert "overruled data, which says 100" in record.evidence["price"].note


def test_a_lower_price_that_json_ld_vouches_for_wins_over_one_struck_by_a_style_sheet(shop):
    shop.visit(product(head=json_ld(offers={"price": 24.9})))
    offer = '<span class="price">$24.90</span> <span class="q7">$20</span>'
    assert shop.values(product(offer, head=json_ld(offers={"price": 20})))["price"] == "20.00"


def test_one_amount_in_three_spellings_is_one_value():
    site = Site({"price": "price"}, [{"price": "45.50"}])
    for shown in ("45.50", "45,50"):
        offer = f'<span itemprop="price">{shown}</span>'
        (record,) = site.visit(product(offer, head=json_ld(offers={"price": 45.5}))).records
        assert record.values["price"] == "45.50"
        assert "overruled" not in record.evidence["price"].note


@pytest.mark.parametrize("css", [None, "img", "img::attr(src)"])
def test_a_lazy_image_gives_its_real_address(css):
    examples = [] if css else [{"image": "/k.jpg"}]
    site = Site({"image": {"type": "url", "css": css}}, examples)
    markup = product('<img src="data:image/gif;base64,AA" data-src="/k.jpg">')
    assert site.values(markup) == {"image": "https://shop.example/k.jpg"}


def test_a_card_without_a_price_shifts_nothing_and_starts_no_repair(listing):
    markup = cards([("Steel Kettle", "5"), ("Glass Teapot", ""), ("Clay Mug", "5")])
    for _ in range(2):
        reading = listing.visit(markup)
        assert [row["price"] for row in rows(reading)] == ["5.00", None, "5.00"]
        assert (reading.whole, reading.unread, listing.repairs) == (True, {}, [])


@pytest.mark.parametrize(
    "stays",
    [
        "<span>$4.99 delivery</span>",
        '<span class="price">$4.99 delivery</span>',
        '<span class="price extra">$4.99 toimitus</span>',
        "<span>$4.99</span> delivery",
        '<span class="wrap">$4.99</span>',
    ],
)
def test_when_the_price_leaves_no_other_amount_takes_its_place(shop, stays):
    shop.visit(product(f'<span class="price">$24.90</span>{stays}'))
    for _ in range(2):
        reading = shop.visit(product(stays))
        assert rows(reading) == [{"name": "Steel Kettle", "price": None}]
        assert (reading.whole, reading.unread, shop.repairs) == (True, {}, [])


def test_a_teasers_price_is_not_taken_even_if_it_is_the_same(shop):
    teasers = "".join(
        f'<li><a href="/{n}">Other Fine Thing</a><span class="price">$24.90</span></li>'
        for n in range(2)
    )
    shop.visit(product().replace("</main>", f"<ul>{teasers}</ul></main>"))
    values = shop.values(product("").replace("</main>", f"<ul>{teasers}</ul></main>"))
    assert values.get("price") is None


def test_an_instalment_in_the_prices_place_is_not_the_price(shop):
    shop.visit(product())
    offer = '<span class="price">$2.08/mo</span><span class="full">$24.90</span>'
    assert shop.values(product(offer)).get("price", "24.90") == "24.90"


def test_the_cart_in_the_menu_is_not_the_price(shop):
    markup = product().replace("</nav>", '<span class="price">$0.00</span></nav>')
    assert shop.values(markup)["price"] == "24.90"


def test_a_badge_is_no_part_of_a_name(listing):
    before = rows(listing.visit(cards(THREE)))
    markup = cards(THREE).replace("Mug", 'Mug <span class="badge">New</span>')
    assert rows(listing.visit(markup)) == before


def test_a_required_field_that_leaves_makes_the_page_not_whole():
    site = Site({"name": {"css": "h1"}, "price": {"type": "price", "css": "b", "required": True}})
    site.visit(product("<b>$5</b>"))
    reading = site.visit(product(""))
    assert not reading.whole
    assert "add an example" in reading.unread["price"]


@pytest.mark.parametrize(
    "error",
    [
        "<title>Access denied</title><h1>Access denied</h1><p>Ray 24</p>",
        page("<h1>Page not found</h1>", "<title>Page not found</title>"),
        product("", "We lost that page"),
        "",
    ],
)
def test_nothing_is_read_or_learned_from_an_error_page(shop, error):
    shop.visit(product(head="<title>Steel Kettle</title>"))
    learned = shop.stored
    reading = shop.visit(error)
    assert (reading.records, reading.whole) == ([], False)
    assert (shop.stored, shop.repairs) == (learned, [])


def test_a_category_page_at_a_products_address_is_not_that_product(shop):
    shop.visit('<h1>Steel Kettle</h1><p class="price">$24.90</p>')
    card = '<div class=card><h2><a href=/p>Fine Thing</a></h2><span class="price">${}</span></div>'
    prose = f"<p>{'All of our kettles boil. ' * 50}</p>"
    reading = shop.visit(f"<main><h1>Kettles</h1>{prose}{''.join(map(card.format, '567'))}</main>")
    assert (reading.records, reading.whole) == ([], False)


@pytest.mark.parametrize("notice", ["", "<p>No products found.</p>"])
def test_a_recognized_listing_may_be_empty(listing, notice):
    listing.visit(cards(THREE))
    reading = listing.visit(cards([]).replace("</section>", f"{notice}</section>"))
    assert (reading.records, reading.whole, reading.unread) == ([], True, {})


@pytest.mark.parametrize(
    "markup",
    [
        "<h1>Are you a robot?</h1>",
        page("<h1>Page not found</h1>"),
        cards([("", "")] * 3),
        cards([]).replace("</section>", "<p>Loading…</p></section>"),
        cards([]).replace("</section>", "<p>Something went wrong</p></section>"),
        cards([]).replace("</section>", "<a href=/x>New Thing for $9</a></section>"),
    ],
)
def test_a_page_that_is_not_plainly_an_empty_listing_is_not_whole(listing, markup):
    listing.visit(cards(THREE))
    reading = listing.visit(markup)
    assert (reading.records, reading.whole) == ([], False)


def test_a_record_that_leaves_a_listing_is_gone(listing):
    listing.visit(cards(THREE))
    reading = listing.visit(cards(THREE[1:]))
    assert (len(reading.records), reading.whole, listing.repairs) == (2, True, [])


def test_swapped_columns_are_read_by_their_headings():
    def table(*order):
        data = {"Maker": ["Acme", "Bolt"], "Seller": ["Corner", "Depot"], "Code": ["K1", "K2"]}
        lines = ("".join(f"<td>{data[name][n]}</td>" for name in order) for n in range(2))
        head = "".join(f"<th>{name}</th>" for name in order)
        return page(
            f"<table><tr>{head}</tr>{''.join(f'<tr>{each}</tr>' for each in lines)}</table>"
        )

    examples = [{"code": "K1", "maker": "Acme"}, {"code": "K2", "maker": "Bolt"}]
    site = Site({"code": "text", "maker": "text"}, examples, many=True)
    site.visit(table("Code", "Maker", "Seller"))
    assert rows(site.visit(table("Code", "Seller", "Maker"))) == examples


def catalogue(offer):
    return {f"{URL}/{n}": product(offer(n), f"Item {n}") for n in range(12)}


@pytest.mark.parametrize("new", [lambda n: f"Ships from depot {'ABC'[n % 3]}", lambda n: "K-0000"])
def test_a_selector_that_now_means_something_else_on_every_page_is_not_believed(new):
    site = Site({"name": {"css": "h1"}, "sku": {"css": ".code"}})
    site.visit_all(catalogue(lambda n: f'<i class="code">K-10{n}</i>'))
    for _ in range(2):
        readings = site.visit_all(catalogue(lambda n: f'<i class="code">{new(n)}</i>'))
        assert all(
            "sku" in each.unread and "sku" not in rows(each)[0] for each in readings.values()
        )


def test_a_lone_locator_does_not_lead_into_a_box_of_other_products():
    def kettle(own, related=""):
        shelf = f'<section class="related"><h2>Related products</h2>{related}</section>'
        return product(f'<span class="price">$24.90</span>{own}').replace(
            "</main>", f"{shelf}</main>"
        )

    site = Site({"name": "text", "price": "price", "maker": "text"}, [KETTLE | {"maker": "Fox"}])
    site.visit(kettle("<p>Maker: Fox</p>"))
    rule = site.stored["templates"][0]["rules"]["maker"]
    rule["locators"] = [each for each in rule["locators"] if each["kind"] == "label"]
    markup = kettle("", '<div><a href="/jug">Jug</a><p>Maker: Heron</p></div>')
    assert rows(site.visit(markup, f"{URL}/2"))[0].get("maker") is None
