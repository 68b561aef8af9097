import json

import pytest

from extraction_pipeline.extraction.selectors import describe
from extraction_pipeline.sources import Example
from extraction_pipeline_tests.extraction.selectors.visits import (
    KETTLE,
    URL,
    Site,
    cards,
    json_ld,
    page,
    product,
    rows,
    taught_site,
)

OTHER = "https://shop.example/other"


@pytest.mark.parametrize(
    ("field", "markup", "shown", "other", "expected"),
    [
        ("text", "<p>Code: {} (new)</p>", "AB-12", "ZZ-345", "ZZ-345"),
        ("text", "<p class=by>Acme / {} / Paperback</p>", "2008", "1999", "1999"),
        ("text", "<p><b>Maker</b>: {}<br><b>Size</b>: 2 l</p>", "Acme", "Bolt & Co.", "Bolt & Co."),
        ("text", "<h2 class=t>{} <small>[new]</small></h2>", "Red", "Deep Blue", "Deep Blue"),
        ("text", '<div class=box data-sku="{}">Buy</div>', "K-77", "T-5", "T-5"),
        ("text", '<a class=go href="/p/{}/view">See</a>', "K77x", "T55y", "T55y"),
        ("text", json_ld(sku="@@").replace("{", "{{").replace("}", "}}"), "K-7", "T-5", "T-5"),
        ("text", '<script>window.app = {{"item": {{"id": "{}"}}}};</script>', "K-7", "T", "T"),
        ("text", "<p class=stars>{}</p>", "★★★", "★", "★"),
        ("integer", "<p class=s>{} reviews, 4 stars</p>", "1,204", "7", 7),
        ("number", "<dl><dt>Weight</dt><dd>{} kg</dd></dl>", "1.5", "12", 12.0),
        ("price", "<p class=p>From {} or $3 a week</p>", "$1,299.00", "$45", "45.00"),
        ("date", "<p class=d>Posted on {} by us</p>", "3 March 2026", "9 May 2025", "2025-05-09"),
        ("boolean", "<p class=s>{}</p>", "In stock", "Out of stock", False),
        ("url", '<a class=m href="{}">Maker</a>', "/acme", "/bolt", "https://shop.example/bolt"),
    ],
)
def test_one_example_finds_the_value_on_another_page(field, markup, shown, other, expected):
    markup = markup.replace("@@", "{}")
    site = Site({"name": "text", "it": field}, [{"name": "Steel Kettle", "it": shown}])
    site.visit(product(markup.format(shown)))
    assert site.values(product(markup.format(other), "Mug"), OTHER) == {
        "name": "Mug",
        "it": expected,
    }
    assert site.repairs == []


def test_an_example_matches_whatever_its_case_spacing_and_number_format():
    site = Site({"name": "text", "price": "price"}, [{"name": "steel  KETTLE", "price": 1299}])
    assert site.values(product("<b class=p>1.299,00 €</b>")) == {
        "name": "Steel Kettle",
        "price": "1299.00",
    }


def test_cents_in_an_element_of_their_own_are_cents():
    site = taught_site()
    site.visit(product("<p class=p>$<b>24</b><sup>90</sup></p>"))
    assert site.values(product("<p class=p>$<b>7</b><sup>05</sup></p>"))["price"] == "7.05"


def specs(**rows_):
    cells = "".join(f"<tr><th>{name}</th><td>{value}</td></tr>" for name, value in rows_.items())
    return product(f"<table>{cells}</table>")


def test_a_label_is_followed_and_a_position_is_not():
    site = Site({"name": "text", "colour": "text"}, [{"name": "Steel Kettle", "colour": "Red"}])
    site.visit(specs(Size="Large", Colour="Red"))
    assert site.values(specs(Colour="Blue", Size="Small"))["colour"] == "Blue"
    assert site.values(specs(Size="Small", Finish="Matt"))["colour"] is None


def test_meaning_is_preferred_to_hashed_classes():
    site = taught_site()
    site.visit(product('<span class="css-1x2y3z mt-2" data-testid="price">$24.90</span>'))
    assert describe(site.stored)[1]["locators"][0] == 'attribute: [data-testid="price"]'


@pytest.mark.parametrize(
    "lay_out",
    [
        lambda items: f"<ul class=parts>{''.join(f'<li>{i}</li>' for i in items)}</ul>",
        lambda items: f"<p class=parts>{'<br>'.join(items)}</p>",
        lambda items: f"<p>Parts: {', '.join(items)}</p>",
        lambda items: f"<h2>Parts</h2>{''.join(f'<p>• {i}</p>' for i in items)}<h2>Use</h2>",
        lambda items: json_ld(parts=items),
    ],
)
def test_a_list_is_learned_whole(lay_out):
    def markup(items):
        return product(f"<ul><li>Ships today</li></ul>{lay_out(items)}<p>Boil water.</p>")

    site = Site({"parts": {"many": True}}, [{"parts": ["1 lid", "2 filters"]}])
    site.visit(markup(["1 lid", "2 filters"]))
    others = ["1 jug", "3 cups", "1 tray"]
    assert site.values(markup(others), OTHER) == {"parts": others}


def test_the_subheadings_of_a_list_are_not_items():
    site = Site({"parts": {"many": True}}, [{"parts": ["1 lid", "2 filters"]}])
    site.visit(product("<ul class=parts><li>1 lid</li><li>2 filters</li></ul>"))
    markup = product("<ul class=parts><li><b>Spares</b></li><li>1 jug</li><li>3 cups</li></ul>")
    assert site.values(markup, OTHER) == {"parts": ["1 jug", "3 cups"]}


STOCK = [("Steel Kettle", "5"), ("Glass Teapot", "6"), ("Clay Mug", ""), ("Tin Tray", "8")]


def money(amount):
    return amount and f"${amount}"


@pytest.mark.parametrize(
    ("wrapper", "record"),
    [
        ("<ul>{}</ul>", "<li><a href=/x>{}</a> <em>{}</em></li>"),
        ("<table><tr><td>Name<td>Price</tr>{}</table>", "<tr><td>{}<td>{}</tr>"),
        ("<dl>{}</dl>", "<dt>{}</dt><dd>{}</dd>"),
        ("<div>{}</div>", "<h3>{}</h3><p>Good value</p><p class=p>{}</p>"),
        ("<div>{}</div>", "<p>{} | {}</p>"),
        ("<div>{}</div>", "<div class=row><div class=row>{}</div><div class=row>{}</div></div>"),
    ],
)
def test_two_records_find_all_the_others(wrapper, record):
    examples = [{"name": name, "price": price} for name, price in STOCK[:2]]
    site = Site({"name": "text", "price": "price"}, examples, many=True)
    records = "".join(record.format(name, money(price)) for name, price in STOCK)
    aside = f"<aside>{wrapper.format(record.format('Gift Card', '$9'))}</aside>"
    reading = site.visit(page(wrapper.format(records) + aside))
    assert rows(reading) == [{"name": n, "price": f"{p}.00" if p else None} for n, p in STOCK]
    assert reading.whole


def test_records_are_found_in_embedded_json():
    def markup(items):
        state = {"props": {"items": [{"title": n, "offer": {"cost": p}} for n, p in items]}}
        return page(f'<script type="application/json">{json.dumps(state)}</script>')

    examples = [{"name": "Kettle", "price": 5}, {"name": "Teapot", "price": 6}]
    site = Site({"name": "text", "price": "price"}, examples, many=True)
    reading = site.visit(markup([("Kettle", 5), ("Teapot", 6), ("Mug", 7.5)]))
    assert rows(reading)[2] == {"name": "Mug", "price": "7.50"}


def test_two_examples_may_show_two_forms_of_a_field():
    examples = [{"name": "A1", "price": 5}, {"name": "B2", "price": 6}]
    site = Site({"name": "text", "price": "price"}, examples, many=True)
    offers = ["<b class=cost>$5</b>", "<p><i class=deal>$6</i></p>"] * 2
    names = ["A1", "B2", "C3", "D4"]
    markup = "".join(
        f"<li><h2>{n}</h2>{offer}</li>" for n, offer in zip(names, offers, strict=True)
    )
    prices = [row["price"] for row in rows(site.visit(page(f"<ul>{markup}</ul>")))]
    assert prices == ["5.00", "6.00", "5.00", "6.00"]


def test_examples_of_two_layouts_give_two_templates():
    other = Example(url=OTHER, values={"name": "Mug", "price": "3"})
    site = Site({"name": "text", "price": "price"}, [KETTLE, other])
    layout = "<section id=b><h2 class=n>{}</h2><ul class=l><li class=c>${}</li></ul></section>"
    site.visit_all({URL: product(), OTHER: layout.format("Mug", 3)})
    assert site.values(layout.format("Jug", 4), f"{URL}/3") == {"name": "Jug", "price": "4.00"}
    assert site.values(product(name="Pot"), f"{URL}/4")["name"] == "Pot"


def test_an_example_teaches_once_and_is_never_a_value():
    site = taught_site()
    assert site.selectors().wanted_examples() == [URL]
    site.visit(product())
    learned = site.stored
    assert site.selectors().wanted_examples() == []
    markup = product('<span class="price">$19.00</span><p>Mugs from <b>$24.90</b></p>')
    assert site.values(markup)["price"] == "19.00"
    assert site.stored == learned


def test_an_example_page_need_not_be_among_the_urls():
    readings = taught_site().visit_all({URL: product(), OTHER: product(name="Mug")}, only=[OTHER])
    assert {url: rows(each)[0]["name"] for url, each in readings.items()} == {OTHER: "Mug"}


def test_a_field_added_later_is_taught_beside_stale_values():
    site = taught_site()
    site.visit(product())
    site.redefine({"name": "text", "price": "price", "sku": "text"}, [{**KETTLE, "sku": "K-7"}])
    markup = product('<span class="price">$19.00</span><b>$24.90</b><i class="sku">K-7</i>')
    assert site.values(markup) == {"name": "Steel Kettle", "price": "19.00", "sku": "K-7"}


def test_a_field_added_later_joins_a_listing():
    site = Site({"name": "text"}, [{"name": name} for name, _ in STOCK[:2]], many=True)
    site.visit(cards(STOCK))
    examples = [{"name": name, "price": price} for name, price in STOCK[:2]]
    site.redefine({"name": "text", "price": "price"}, examples)
    assert rows(site.visit(cards(STOCK)))[3] == {"name": "Tin Tray", "price": "8.00"}


@pytest.mark.parametrize(
    ("price", "message"), [("99", "'99' is not found on"), ("cheap", "'cheap' is not a price")]
)
def test_a_faulty_example_is_named_at_every_visit(price, message):
    site = Site({"name": "text", "price": "price"}, [{**KETTLE, "price": price}])
    for _ in range(2):
        reading = site.visit(product())
        assert rows(reading) == [{"name": "Steel Kettle"}]
        assert message in reading.unread["price"]


@pytest.mark.parametrize("url", [URL, OTHER])
@pytest.mark.parametrize(
    ("price", "message"), [("99", "'99' is not found on"), ("cheap", "'cheap' is not a price")]
)
def test_a_faulty_example_of_a_learned_field_is_a_rejection(url, price, message):
    site = taught_site()
    assert site.visit(product()).rejections == []
    mistyped = Example(url=url, values={"name": "Steel Kettle", "price": price})
    site.redefine({"name": "text", "price": "price"}, [KETTLE, mistyped])
    reading = site.visit_all({URL: product(), OTHER: product()}, only=[URL])[URL]
    assert rows(reading) == [KETTLE]
    assert [(each.url, each.path, each.value) for each in reading.rejections] == [
        (url, "price", price)
    ]
    assert message in reading.rejections[0].reason


def test_one_mistyped_example_of_a_listing_is_named_beside_good_ones():
    examples = [{"name": name} for name in ("Steel Kettle", "Glas Teapot", "Tin Tray")]
    reading = Site({"name": "text"}, examples, many=True).visit(cards(STOCK))
    assert len(reading.records) == len(STOCK)
    assert [each.value for each in reading.rejections] == ["Glas Teapot"]


def test_an_example_whose_page_is_missing_is_named():
    assert f"{URL} could not be fetched" in taught_site().visit(product(), OTHER).problem


def test_very_deep_markup_and_odd_names_do_no_harm():
    offer = "<x:y class=\"a:b 1x w-1/2\" id='q\"\\' data-testid='a\"b\\'>$24.90</x:y>"
    site = taught_site()
    markup = product(offer + "<div>" * 3000 + "deep" + "</div>" * 3000)
    assert site.values(markup) == KETTLE
