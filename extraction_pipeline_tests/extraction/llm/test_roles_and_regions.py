"""A model's value is held to the same role and region as any other reader's."""

import json

import pytest

from extraction_pipeline.page import Page
from extraction_pipeline.sources import schema_of
from extraction_pipeline_tests.extraction.llm.pages import (
    FIELDS,
    KETTLE,
    LISTING,
    cards,
    listed,
    page,
    prices,
    reasons,
)

# The words for a former price, for today's, and for shipping.
WORDS = {
    "en": ("Was", "Now", "Shipping"),
    "de": ("Vorher", "Jetzt", "Versand"),
    "fr": ("Ancien prix", "Maintenant", "Livraison"),
    "es": ("Antes", "Ahora", "Envío"),
    "it": ("Prezzo precedente", "Ora", "Spedizione"),
    "pt": ("Preço anterior", "Agora", "Frete"),
    "nl": ("Oude prijs", "Nu", "Verzendkosten"),
    "pl": ("Poprzednia cena", "Teraz", "Dostawa"),
    "cs": ("Původní cena", "Nyní", "Doprava"),
    "sv": ("Tidigare pris", "Nu", "Frakt"),
    "da": ("Førpris", "Nu", "Fragt"),
    "tr": ("Eski fiyat", "Şimdi", "Kargo"),
    "ru": ("Старая цена", "Сейчас", "Доставка"),
    "ja": ("通常価格", "セール価格", "送料"),
    "zh": ("原价", "现价", "运费"),
}


@pytest.fixture
def kept(read):
    """The value of one field that is kept of the model's answer."""

    def ground(body, said, name="price", field="price", lang="en"):
        document = page(f"<main><h1>Steel Kettle</h1>{body}</main>", lang=lang)
        schema = schema_of({"name": {"required": True}, name: field})
        return read(document, schema, {**KETTLE, name: said}).records[0].values.get(name)

    return ground


@pytest.mark.parametrize("lang", WORDS)
def test_each_amount_grounds_only_the_field_of_its_role(read, lang):
    was, now, shipping = WORDS[lang]
    body = f"<p>{was}: <span class=price>39 €</span> {now}: <b>24 €</b></p><p>{shipping}: 5 €</p>"
    document = page(f"<h1>Steel Kettle</h1>{body}", lang=lang)
    schema = schema_of({**FIELDS, "list_price": "price", "shipping": "price"})
    right = {"price": 24, "list_price": 39, "shipping": 5}
    for amount in right.values():
        [record] = read(document, schema, {**KETTLE, **dict.fromkeys(right, amount)}).records
        assert [name for name in right if name in record.values] == [
            name for name in right if right[name] == amount
        ]


@pytest.mark.parametrize("field", ["price", "decimal"])
@pytest.mark.parametrize(
    "body",
    [
        "<p>Was: $39</p>",
        "<p>Shipping: $39</p>",
        "<p>Vorher <span class=price>39,00 €</span> Jetzt <b>24,90 €</b></p>",
        "<p>Ancien prix <span class=price>39,00 €</span> <b>24,90 €</b></p>",
        "<p><span class='price former-price'>$39.00</span> <b>$24.90</b></p>",
        "<p><span class=price>$39.00</span> <b>$24.90</b> <i>-36%</i></p>",
        "<p>$117</p><p>or $39 per month</p>",
        "<p>$24.90</p><section><h2>Related products</h2><p>Mug $39</p></section>",
        "<p>$24.90</p><div><a href=/mug><img src=m.jpg></a><h3><a href=/mug>Mug</a></h3>$39</div>",
        "<p>$24.90</p><div class=reviews><p>I paid $39</p></div>",
        "<p>$24.90</p><p hidden>$39</p>",
    ],
)
def test_an_amount_that_is_something_else_is_not_the_price(kept, body, field):
    assert kept(body, 39, field=field) is None


@pytest.mark.parametrize(
    "body",
    [
        "<p><b>24</b><b>90</b> €</p>",
        "<p>Vorher <span class=price>39,00 €</span> Jetzt <b>24,90 €</b></p>",
        "<aside><p>$24.90</p><button>Add to cart</button></aside>",
        "<p>$24.90 per month</p>",
        "<p>Regular price $24.90</p>",
        "<p><del>$24.90</del></p><p>Gift wrap</p><p>Back to $24.90</p>",
    ],
)
def test_the_price_is_accepted_however_it_is_set(kept, body):
    assert kept(body, 24.9) == "24.90"


def test_a_price_that_is_kept_as_text_has_its_role(kept):
    sale = "<p>Was $39 Now $20</p>"
    assert [kept(sale, said, field="text") for said in ("$39", "$20")] == [None, "$20"]
    assert kept(sale, "$39", "old_price", "text") == "$39"
    assert kept("<p>On request</p>", "On request", field="text") == "On request"


@pytest.mark.parametrize("quote", ["", "Out of stock"])
def test_a_neighbour_s_stock_is_not_the_product_s(read, quote):
    schema = schema_of({"name": {"required": True}, "in_stock": "boolean"})
    said = {**KETTLE, "in_stock": "no", "in_stock evidence": quote}
    shelf = "<aside><h2>Also viewed</h2><p>Mug</p><p>Out of stock</p></aside>"
    for own, stored in (("Add to cart", None), ("Out of stock", False)):
        [record] = read(page(f"<h1>Steel Kettle</h1><p>{own}</p>{shelf}"), schema, said).records
        assert record.values.get("in_stock") is stored


def test_only_a_sum_of_money_in_the_metadata_grounds_a_price(kept):
    def declared(kind, **properties):
        data = json.dumps({"@type": kind, "name": "Steel Kettle", **properties})
        return f"<script type=application/ld+json>{data}</script>"

    assert kept(declared("Product", offers={"price": 39}), 39) == "39.00"
    assert kept(declared("Product", weight={"value": 39, "unitCode": "KGM"}), 39) is None
    pay = {"currency": "USD", "value": {"minValue": 39, "maxValue": 45}}
    assert kept(declared("JobPosting", baseSalary=pay), 45, "salary_max") == "45.00"


def test_a_description_gives_a_field_its_role(kept):
    def described(text):
        field = {"type": "price", "description": text}
        return kept("<p><del>$39</del> $20</p>", 39, "amount", field)

    assert described("the price that is struck through") == "39.00"
    assert described("what it costs, not the old price") is None


def test_other_fields_find_their_own_places(kept):
    assert kept("<p>$3,000 - $4,000 per month</p>", 4000, "salary_max") == "4000.00"
    assert kept("<p>$39 $24</p>", 39, "list_price") == "39.00"
    assert kept("<p>Free shipping</p><p>$24</p>", 24, "shipping") is None
    assert kept("<div class=reviews>4.5 of 5</div>", 4.5, "rating", "number") == 4.5
    crumbs = "<nav class=breadcrumb><a href=/k>Kitchen</a></nav>"
    assert kept(crumbs, "Kitchen", "category", "text") == "Kitchen"
    assert kept("<select><option>Red</option></select>", "Red", "colour", "text") == "Red"
    shelf = "<section class=related><p>Mug</p></section>"
    assert kept(shelf, "Mug", "brand", "text") is None
    assert kept(shelf, ["Mug"], "goes_with", {"many": True}) == ["Mug"]


def test_a_shelf_beside_a_listing_gives_no_records(read):
    shelf = "<section><h2>You may also like</h2><div><h3>Mug</h3><p>$3</p></div></section>"
    document = cards(("Ash", "$5"), ("Birch", "<del>$9</del> $6"), after=shelf)
    reading = read(document, LISTING, listed(("Ash", "$5"), ("Birch", "$9"), ("Mug", "$3")))
    assert prices(reading) == {"Ash": "5.00", "Birch": "unread"}
    assert "is on the page only among other items" in reasons(reading)


@pytest.mark.parametrize("kind", ["markdown", "text"])
def test_a_text_file_has_roles_too(read, kind):
    document = Page(b"Ash\nWas: $9\nNow: $5\n\nBirch\nWas: $9\nNow: $5\n", "a.md", kind=kind)
    reading = read(document, LISTING, listed(("Ash", "$9"), ("Birch", "$5")))
    assert prices(reading) == {"Ash": "unread", "Birch": "5.00"}


def test_values_are_found_in_one_long_text(read):
    rows = [(f"Tree {number}", "$5") for number in range(100, 130)]
    filler = "Grown by the river. " * 10
    document = page(f"<p>{'<br>'.join(f'{name} {price} {filler}' for name, price in rows)}</p>")
    assert list(prices(read(document, LISTING, listed(*rows))).values()) == ["5.00"] * 30


def test_of_a_range_that_the_model_copies_the_lower_end_is_the_price(kept):
    assert kept("<p>$167.93 - $240.00</p>", "$167.93 - $240.00") == "167.93"
    assert kept("<p>$167.93 or $240.00</p>", "$167.93 or $240.00") is None
