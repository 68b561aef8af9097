import pytest

from extraction_pipeline_tests.extraction.presets.pages import card, columns, json_ld, offer, read


def listing(*cards, extra="", **options):
    page = f"<title>Kettles</title><h1>Kettles</h1><ul>{''.join(cards)}</ul>{extra}"
    return read(page, many=True, **options)


def item_list(**prices):
    products = [
        {"@type": "Product", "name": name, "url": f"/{name}", "sku": name, "offers": offer(price)}
        for name, price in prices.items()
    ]
    entries = [{"@type": "ListItem", "item": product} for product in products]
    return json_ld({"@type": "ItemList", "itemListElement": entries})


def test_each_card_is_a_record():
    sale = card("Steel", "<del>$20</del> <ins>$15</ins><p>$4.99 delivery</p>")
    reading = listing(sale, card("Glass", "<p>$30</p><p>Sold out</p>"))
    assert reading.whole
    assert columns(reading, "name", "price", "list_price", "in_stock", "url", "image") == [
        (
            "Steel",
            "15.00",
            "20.00",
            None,
            "https://shop.example/Steel",
            "https://shop.example/Steel.jpg",
        ),
        (
            "Glass",
            "30.00",
            None,
            False,
            "https://shop.example/Glass",
            "https://shop.example/Glass.jpg",
        ),
    ]


@pytest.mark.parametrize("prices", [("$5", "", "$5"), ("", "$5", "")])
def test_a_card_without_a_price_shifts_nothing(prices):
    reading = listing(*map(card, "ABC", prices))
    expected = [
        (name, "5.00" if price else None) for name, price in zip("ABC", prices, strict=True)
    ]
    assert columns(reading, "name", "price") == expected


def test_a_listing_may_be_down_to_one_card():
    assert columns(listing(card("A", "$5")), "name", "price") == [("A", "5.00")]


def test_a_card_named_like_the_page_is_still_a_card():
    page = f"<title>Kettles</title><ul>{card('Kettles', '$5')}{card('B', '$6')}</ul>"
    assert columns(read(page, many=True), "name") == [("Kettles",), ("B",)]


def test_table_rows_are_cards():
    rows = "".join(f'<tr><td><a href="/{n}">{n}</a><td>${p}' for n, p in (("A", 5), ("B", 6)))
    reading = read(f"<h1>Kettles</h1><table>{rows}</table>", many=True)
    assert columns(reading, "name", "price") == [("A", "5.00"), ("B", "6.00")]


def test_recommendations_are_not_part_of_the_listing():
    shelf = f'<ul class="recently-viewed">{card("X", "$1")}{card("Y", "$2")}</ul>'
    reading = listing(card("A", "$5"), card("B", "$6"), extra=shelf)
    assert columns(reading, "name") == [("A",), ("B",)]


def test_a_schema_org_list_is_weighed_against_the_cards():
    cards = card("A", "<s>$5</s> $4"), card("B", "$6")
    reading = listing(*cards, extra=item_list(A=5, B=6, C=7))
    assert columns(reading, "sku", "price") == [("A", "4.00"), ("B", "6.00"), ("C", "7.00")]


def test_css_names_the_cards():
    reading = listing(card("A"), card("B"), css=".card")
    assert columns(reading, "name", "price") == [("A", None), ("B", None)]


def test_a_long_listing_comes_out_whole():
    reading = listing(*(card(f"Kettle{n}", f"<b>${n}.50</b>") for n in range(1, 1001)))
    assert columns(reading, "price") == [(f"{n}.50",) for n in range(1, 1001)]


def test_a_block_page_is_not_an_empty_listing():
    reading = read("<h1>Robot check</h1>", many=True)
    assert (reading.records, reading.whole) == ([], False)
    assert "lists no products" in reading.problem


def test_a_name_that_is_also_the_word_of_a_range_costs_no_price():
    reading = listing(card("C", "$7"), card("A", "$5"))
    assert columns(reading, "name", "price") == [("C", "7.00"), ("A", "5.00")]


@pytest.mark.parametrize(
    ("odd", "name"),
    [
        (card("B", "<p>$6</p>").replace('"card"', '"featured"'), "B"),
        ('<li class="card">$6</li>', None),
    ],
)
def test_a_card_of_another_class_or_without_its_name_is_still_seen(odd, name):
    reading = listing(card("A", "<p>$5</p>"), odd, card("C", "<p>$7</p>"))
    assert columns(reading, "name", "price")[1] == (name, "6.00")


def test_a_name_may_be_a_number():
    reading = listing(card("Emma", "$7"), card("1984", "$5"))
    assert columns(reading, "name", "price") == [("Emma", "7.00"), ("1984", "5.00")]


def test_a_banner_among_the_cards_is_no_product():
    banner = card("Gift cards", "from $10").replace('"card"', '"banner"')
    reading = listing(card("A", "<p>$5</p>"), banner, card("C", "<p>$7</p>"))
    assert columns(reading, "name") == [("A",), ("C",)]


@pytest.mark.parametrize(
    "inside",
    [
        '<h3><a href="/{0}" title="{0} kettle with a whistle">{0} kettle wi…</a></h3>',
        '<a href="/{0}"><img alt="{0} kettle with a whistle"></a><h3>{0} kettle ...</h3>',
        '<a href="/peek?id={0}">Quick view</a><a href="/{0}">{0} kettle with a whistle</a>',
        '<h4><a href="/q/{0}">Schnellansicht</a></h4>'
        '<p><a href="/{0}">{0} kettle with a whistle</a>',
        '<h4 class="subtitle">Our {0} range, made to last for a lifetime</h4>'
        '<a class="name" href="/{0}">{0} kettle with a whistle</a>',
        '<a href="/brands/{0}" class="brand">{0} and Sons</a>'
        '<h3><a href="/{0}">{0} <mark>ket</mark>tle with a whistle</a>'
        '<i class="badge">New</i></h3>',
    ],
)
def test_a_card_gives_its_whole_name_and_its_own_link(inside):
    reading = listing(*(f"<li>{inside.format(name)}<p>$5</p>" for name in ("Steel", "Glass")))
    assert columns(reading, "name", "url") == [
        (f"{name} kettle with a whistle", f"https://shop.example/{name}")
        for name in ("Steel", "Glass")
    ]


def test_prices_without_tax_and_old_prices_are_not_the_price():
    sale = '<span class="price-new">$90</span> <span class="price-old">$122</span> Ex Tax: $75'
    reading = listing(card("A", "<p>$60.00 Ex Tax: $50.00</p>"), card("B", f"<p>{sale}</p>"))
    assert columns(reading, "price", "list_price") == [("60.00", None), ("90.00", "122.00")]


@pytest.mark.parametrize("heading", ["Recommended", "Das könnte Ihnen auch gefallen"])
def test_a_longer_shelf_in_the_lists_own_markup_is_left_out(heading):
    shelf = f"<h2>{heading}</h2><ul>{''.join(card(name, '$1') for name in 'WXYZ')}</ul>"
    reading = listing(card("A", "$5"), card("B", "$6"), extra=shelf)
    assert columns(reading, "name") == [("A",), ("B",)]


@pytest.mark.parametrize(
    "paid",
    [
        card("X", "<p>$1</p><span>Sponsored</span>"),
        card("X", "<p>$1</p><span>Gesponsert</span>"),
        card("X", "<p>$1</p>").replace('"card"', '"card is-sponsored"'),
        card("X", "<p>$1</p>").replace("<a ", '<a rel="sponsored" '),
        card("X", "<p>$1</p>").replace("<li ", '<li data-sponsored="true" '),
    ],
)
def test_a_sponsored_card_is_no_record(paid):
    reading = listing(card("A", "<p>$5</p>"), paid, card("B", "<p>$6</p>"))
    assert columns(reading, "name") == [("A",), ("B",)]


def test_rows_share_a_cell_that_spans_them():
    rows = '<tr><td><a href="/A">A</a><td rowspan="2">$5<tr><td><a href="/B">B</a>'
    reading = read(f"<table><tr><th>Name<th>Price{rows}</table>", many=True)
    assert columns(reading, "name", "price") == [("A", "5.00"), ("B", "5.00")]


def test_a_table_of_products_needs_no_links():
    rows = "<tr><td>K-1<td>Steel kettle<td>$5<tr><td>K-2<td>Glass jug<td>$6"
    reading = read(f"<table><tr><th>Code<th>Product<th>Price{rows}</table>", many=True)
    assert columns(reading, "name", "price") == [("Steel kettle", "5.00"), ("Glass jug", "6.00")]


@pytest.mark.parametrize(
    "notice", ["There are no products to list in this category.", "Keine Produkte gefunden."]
)
def test_a_listing_that_says_it_is_empty_has_no_records(notice):
    shelf = f"<h2>Recommended</h2><ul>{card('X', '$1')}{card('Y', '$2')}</ul>"
    reading = listing(extra=f"<p>{notice}</p>{shelf}")
    assert (reading.records, reading.whole) == ([], True)


@pytest.mark.parametrize(
    "extra",
    [
        "",
        "<p>Something went wrong</p><p>No products found.</p>",
        "<p>No products found.</p><p>Showing 12 of 24</p>",
    ],
)
def test_an_empty_grid_alone_is_not_an_empty_listing(extra):
    assert not listing(extra=extra).whole
