from extraction_pipeline.common.records import Record
from extraction_pipeline.page import Page
from extraction_pipeline_tests.extraction.selectors.visits import (
    KETTLE,
    URL,
    Site,
    cards,
    page,
    pages_at_hand,
    product,
    rows,
    taught_site,
    written_site,
)

OTHER = "https://shop.example/other"


def correct(site, markup, values, *names):
    selectors = site.selectors()
    document = Page(markup[URL].encode(), URL)
    problems = selectors.correct(document, Record(URL, values), names, pages_at_hand(markup))
    site.store(selectors)
    return problems


def two_prices(first, second, name="Steel Kettle", classes=("price", "retail")):
    offer = f'<span class="{classes[0]}">${first}</span><p class="{classes[1]}">${second}</p>'
    return product(offer, name)


def test_one_correction_mends_every_page_of_the_layout(shop):
    markup = {URL: two_prices("24.90", "29.90"), OTHER: two_prices("10.00", "12.00", "Teapot")}
    shop.visit_all(markup)
    assert correct(shop, markup, KETTLE | {"price": "29.90"}, "price") == {}
    assert [repair.how for repair in shop.repairs] == ["from the user's correction"]
    for _ in range(2):
        readings = shop.visit_all(markup)
        assert [rows(each)[0]["price"] for each in readings.values()] == ["29.90", "12.00"]


def test_a_repair_does_not_return_to_the_rejected_value(shop):
    markup = {URL: two_prices("24.90", "29.90")}
    shop.visit_all(markup)
    correct(shop, markup, KETTLE | {"price": "29.90"}, "price")
    # The last known value is still the wrong one, and so is the element that is named "price".
    redesigned = page("<h1>Steel Kettle</h1><div><b class='price'>$24.90</b></div><i>$29.90</i>")
    assert [row.get("price") for row in rows(shop.visit(redesigned))] in ([], [None], ["29.90"])


def test_the_rejected_value_is_taken_once_the_site_really_shows_it(shop):
    markup = {URL: two_prices("24.90", "29.90")}
    shop.visit_all(markup)
    correct(shop, markup, KETTLE | {"price": "29.90"}, "price")
    assert shop.values(two_prices("20.00", "24.90"))["price"] == "24.90"


def test_a_correction_of_one_form_of_card_leaves_the_others(listing):
    plain = cards([("Steel Kettle", "5"), ("Glass Teapot", "7"), ("Iron Pan", "9")])
    markup = {URL: plain.replace("$9</span>", '$9</span><p class="club">$11</p>')}
    listing.visit_all(markup)
    assert correct(listing, markup, {"name": "Iron Pan", "price": "11.00"}, "price") == {}
    assert [row["price"] for row in rows(listing.visit(markup[URL]))] == ["5.00", "7.00", "11.00"]


def test_a_value_that_the_user_calls_absent_stays_absent(shop):
    markup = {URL: product(), OTHER: product('<span class="price">$5</span>', "Teapot")}
    shop.visit_all(markup)
    assert correct(shop, markup, KETTLE | {"price": None}, "price") == {}
    readings = shop.visit_all(markup)
    assert [rows(each)[0]["price"] for each in readings.values()] == [None, "5.00"]
    assert not shop.repairs
    assert shop.values(product('<span class="price">$30</span>'))["price"] == "30.00"


def test_a_correction_teaches_a_source_that_has_learned_nothing():
    site = Site({"price": "price"})
    assert correct(site, {URL: two_prices("24.90", "29.90")}, {"price": "29.90"}, "price") == {}
    assert site.values(two_prices("1.00", "2.00")) == {"price": "2.00"}


def test_a_correction_that_cannot_be_learned_says_why_and_changes_nothing():
    for site, why in (
        (taught_site(), "'77.00' is not found"),
        (written_site(pinned=True), "pinned"),
    ):
        site.visit(product())
        stored = site.stored
        assert why in correct(site, {URL: product()}, KETTLE | {"price": "77.00"}, "price")["price"]
        assert site.stored == stored


def test_a_correction_of_one_field_relearns_no_other():
    fields = {"name": "text", "blurb": "text", "colour": "text"}
    markup = {URL: page('<h1>Jug</h1><p class="a">Holds tea</p><p class="b">Old</p><i>Red</i>')}
    site = Site(fields, [{"name": "Jug", "blurb": "Holds tea"}])
    site.visit_all(markup)
    assert correct(site, markup, {"name": "Jug", "blurb": "Old", "colour": "Red"}, "colour") == {}
    [record] = rows(site.visit_all(markup)[URL])
    assert (record["blurb"], record["colour"]) == ("Holds tea", "Red")
