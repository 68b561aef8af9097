from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extraction_pipeline.page import Page, PriceRole, role_for_field
from extraction_pipeline.page.content import amounts


def roles(body):
    page = Page(f"<body><h1>Kettle</h1><div>{body}</div>".encode())
    return {amount.value: amount.role.name for amount in page.amounts}


@pytest.mark.parametrize(
    ("shown", "value"),
    [
        ("1 349€<sup>96</sup>", "1349.96"),
        ("1.349<span>€</span><sup>96</sup>", "1349.96"),
        ("<b>24</b><b>90</b> €", "24.90"),
        ("<span>$</span><span>1,024</span><span>.</span><span>90</span>", "1024.90"),
        ('<div>€ 24</div><div class="cents">90</div>', "24.90"),
        ("<span>24,</span> <span>90 zł</span>", "24.90"),
        ("<b>$24</b> <span>90</span> sold", "24.00"),
    ],
)
def test_the_parts_of_a_sum_are_joined(shown, value):
    assert list(roles(shown)) == [value]


@pytest.mark.parametrize(
    ("former", "current"),
    [
        ("Was", "Now"),
        ("Vorher", "Jetzt"),
        ("Ancien prix :", ""),
        ("Antes", "Ahora"),
        ("Prezzo precedente", ""),
        ("De:", "Por:"),
        ("Adviesprijs", "Nu"),
        ("Stara cena", ""),
        ("Původní cena", ""),
        ("Ord. pris", ""),
        ("Før", "Nu"),
        ("Eski fiyat", ""),
        ("Старая цена", ""),
        ("通常価格", ""),
        ("原价", "现价"),
        ("Regular price", ""),
    ],
)
@pytest.mark.parametrize(
    "form",
    [
        "{} <span class=price>39,00 €</span> {} <b>24,90 €</b>",
        "<p>{} 39,00 € {} 24,90 €</p>",
        "<div><div>{}</div><div>39,00 €</div></div><div><div>{}</div><div>24,90 €</div></div>",
        "<dl><dt>{}<dd>39,00 €<dt>{}<dd>24,90 €</dl>",
    ],
)
def test_words_tell_a_former_price_in_every_language(form, former, current):
    assert roles(form.format(former, current)) == {"39.00": "FORMER", "24.90": "CURRENT"}


@pytest.mark.parametrize(
    "shown",
    [
        '<span class="price former-price">$39</span><b>$24.90</b>',
        "<span class=price>$39</span><b>$24.90</b><i>-36%</i>",
        "<span>$39</span><b>$24.90</b><p>You save $14.10</p>",
        "<b class=price-new>$24.90</b> <span class=price>$39</span>",
        '<b aria-label="Was $39">$39</b> <b class=old-price aria-label="Now $24.90">$24.90</b>',
        '<div class="sale-price"><span class="price--non-sale">$39</span><b>$24.90</b></div>',
    ],
)
def test_markup_or_arithmetic_tells_a_former_price(shown):
    found = roles(shown)
    assert (found["39.00"], found["24.90"]) == ("FORMER", "CURRENT")


@pytest.mark.parametrize(
    ("other", "role"),
    [
        ("Ex Tax: $50.00", "WITHOUT_TAX"),
        ("50,00 € HT", "WITHOUT_TAX"),
        ("Niedrigster Preis der letzten 30 Tage: $50.00", "LOWEST"),
        ("($50.00/kg)", "PER_UNIT"),
        ("1 l = $50.00", "PER_UNIT"),
        ("or 4 payments of $50.00", "INSTALMENT"),
        ("$50.00 /mo", "INSTALMENT"),
        ("Subscribe &amp; Save: $50.00", "SUBSCRIPTION"),
        ("<b>Spar-Abo</b><div>$50.00</div>", "SUBSCRIPTION"),
        ("<h4>Open-box</h4><div class=price>$50.00</div>", "USED"),
        ("Member price $50.00", "MEMBER"),
        ("Shipping: $50.00", "SHIPPING"),
        ("+ $50.00 delivery", "SHIPPING"),
        ("Sie sparen $50.00", "SAVING"),
        ("Large (+$50.00)", "ADD_ON"),
        ("10 or more $50.00", "OTHER"),
    ],
)
@pytest.mark.parametrize("form", ["<div>{0}</div><div>{1}</div>", "<div>{1}</div><div>{0}</div>"])
def test_other_sums_have_their_roles_before_or_after_the_price(form, other, role):
    price = "60,00 €" if "€" in other else "$60.00"
    assert roles(form.format(price, other)) == {"60.00": "CURRENT", "50.00": role}


@pytest.mark.parametrize(
    ("shown", "role"),
    [
        ("Regular price $39", "CURRENT"),
        ("$39 ex VAT", "CURRENT"),
        ("<p>Used</p><p>$39</p>", "USED"),
        ("Was: $39", "FORMER"),
        ("Shipping: $39", "SHIPPING"),
        ("<p>Free shipping</p><p>$39</p>", "CURRENT"),
        ("<button>Save</button> <b>$39</b>", "CURRENT"),
    ],
)
def test_a_sum_that_stands_alone(shown, role):
    assert roles(shown) == {"39.00": role}


def test_the_next_card_changes_no_role():
    cards = (
        '<li><a href="/a">Jug</a> Regular price <b>$39</b></li>'
        '<li><a href="/b">Pot</a> <b class="sale-price">$24</b></li>'
    )
    assert roles(cards) == {"39.00": "CURRENT", "24.00": "CURRENT"}


def test_a_model_number_is_no_sum():
    assert roles("Vivobook V3607VH-RP091W") == {}


def test_asking_about_one_node_reads_only_its_surroundings():
    page = Page(b"<div><p>Was <i>$39</i> now <b>$24</b></p></div><p hidden><u>$5</u></p>")
    found = page.amounts.around(page.tree.css_first("i"))
    assert [(each.value, each.role.name) for each in found] == [
        ("39.00", "FORMER"),
        ("24.00", "CURRENT"),
    ]
    assert [each.value for each in page.amounts.at(page.tree.css_first("u"))] == ["5.00"]
    assert "outline" not in vars(page)


def test_the_items_of_a_long_list_are_read_once(monkeypatch):
    cards = (f"<li><h3>Cup {n}</h3><s>${n + 5}</s><b>${n}</b></li>" for n in range(1, 301))
    page = Page(f"<ul>{''.join(cards)}</ul>".encode())
    monkeypatch.setattr(amounts, "read_amounts", reading := Mock(wraps=amounts.read_amounts))
    found = [page.amounts.at(node)[0].role.name for node in page.tree.css("s, b")]
    assert found == ["FORMER", "CURRENT"] * 300
    assert reading.call_count == 1


@pytest.mark.parametrize(
    ("name", "role"),
    [
        *[(name, PriceRole.CURRENT) for name in ("price", "sale_price", "rent", "unitCost")],
        *[(name, PriceRole.FORMER) for name in ("list_price", "oldPrice", "rrp", "regular_price")],
        ("shipping_cost", PriceRole.SHIPPING),
        ("price_ex_vat", PriceRole.WITHOUT_TAX),
    ],
)
def test_the_name_of_a_field_asks_for_a_role(name, role):
    assert role_for_field(name) is role


PIECES = ["$", "€", "12", "1 349", ",", ".", "90", "Was", ":", "-", "%", "<b>", "</b>", "<p>", " "]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=14))
def test_any_markup_gives_positive_sums_in_page_order(pieces):
    amounts = Page("".join(pieces).encode()).amounts.all
    assert all(amount.number > 0 for amount in amounts)
    assert [each.position for each in amounts] == sorted(each.position for each in amounts)
