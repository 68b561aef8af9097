import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stdnum import ean

from extraction_pipeline.common.values.barcodes import read_gtin
from extraction_pipeline.errors import SourceError
from extraction_pipeline.history.comparison import Offer, compare_offers
from extraction_pipeline.history.comparison.offers import OfferColumns
from extraction_pipeline.outputs.compare import as_declarations, suggest_matches
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources.comparison_file import ComparisonFile

EAN, OTHER_EAN = "4006381333931", "5901234123457"
CODED, PART = {"gtin": EAN}, {"brand": "Acme", "mpn": "K-100"}


def offer(source, price="10.00", key="k", currency="EUR", **values):
    values = {"name": "Kettle", "price": price, "price_currency": currency} | values
    columns = OfferColumns(list(values), "price", "name", None)
    return Offer(source, key, f"https://{source}.example/{key}", values, {}, columns)


@pytest.fixture
def compare(tmp_path):
    def compare(*offers, file="", sources=()):
        (tmp_path / "compare.yaml").write_text(file, encoding="utf-8")
        return compare_offers(offers, ComparisonFile(Settings(tmp_path)), sources)

    return compare


def products(comparison):
    found = {}
    for row in comparison.offers:
        found.setdefault(row.product, []).append(row.source)
    return sorted("".join(sorted(sources)) for sources in found.values())


def cheapest(comparison):
    return "".join(row.source for row in comparison.offers if row.cheapest)


@pytest.mark.parametrize(
    ("one", "other", "by"),
    [
        ({"upc": "036000291452"}, {"ean": "0036000291452"}, "gtin"),
        ({"UPC": 36000291452}, {"gtin_14": "0 00 36000 29145 2"}, "gtin"),
        ({"isbn10": "0-8044-2957-X"}, {"isbn": "ISBN 978-0-8044-2957-3"}, "gtin"),
        ({"barcode": "96385074"}, {"gtin": "00000096385074"}, "gtin"),
        (PART, {"manufacturer": "ACME® GmbH", "part_number": "k 100"}, "mpn"),
        (PART | CODED, PART, "mpn"),
        (CODED | {"name": "Kettle 1.7 L"}, CODED | {"name": "Wasserkocher 1700ml"}, "gtin"),
        (CODED | {"name": "Kettle 1,7 l"}, CODED, "gtin"),
        (CODED | {"name": "Cola 6 x 330ml"}, CODED | {"name": "Cola 33 cl, pack of 6"}, "gtin"),
        (CODED | {"name": "Tray 60 x 40 cm"}, CODED | {"name": "Tray"}, "gtin"),
        (CODED | {"name": "Kettle 1.7 l"}, CODED | {"name": "Чайник 1,7 л"}, "gtin"),
        (CODED | {"name": "Paper, 9 rolls"}, CODED | {"name": "3-ply paper 9 Rollen"}, "gtin"),
        (PART | {"name": "Acme K100 kettle"}, PART | {"name": "Kettle 1.7 l"}, "mpn"),
        (CODED | {"variant": "Rot"}, CODED | {"variant": "Red"}, "gtin"),
        (PART | {"variant": "Red / L"}, PART | {"variant": "L, red"}, "mpn"),
        (CODED | {"condition": "https://schema.org/NewCondition"}, CODED, "gtin"),
        (CODED | {"condition": "Gebraucht"}, CODED | {"name": "Kettle (used)"}, "gtin"),
    ],
)
def test_one_product(compare, one, other, by):
    rows = compare(offer("a", **one), offer("b", **other)).offers
    assert [row.matched_by for row in rows] == [by, by]
    assert rows[0].product == rows[1].product


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({}, {}),
        ({"sku": EAN, "brand": "Acme"}, {"sku": EAN, "brand": "Acme"}),
        ({"gtin": "4006381333932"}, {"gtin": "4006381333932"}),
        ({"gtin": "0000000000000"}, {"gtin": "0000000000000"}),
        ({"gtin": "2000000000015"}, {"gtin": "2000000000015"}),
        (CODED, {"gtin": "14006381333938"}),
        ({"mpn": "K-100"}, {"mpn": "K-100"}),
        (PART, PART | {"brand": "Other"}),
        (PART, PART | {"mpn": "K-100+"}),
        (PART | {"mpn": "K1.5"}, PART | {"mpn": "K15"}),
        (PART | {"mpn": "N/A"}, PART | {"mpn": "N/A"}),
        (PART | {"brand": "Unbranded"}, PART | {"brand": "Unbranded"}),
        (PART | CODED, PART | {"gtin": OTHER_EAN}),
        (PART | {"variant": "Red"}, PART | {"variant": "Blue"}),
        (PART | {"colour": "Red"}, PART | {"color": "Blue"}),
        (PART | {"size": "42"}, PART | {"size": "43"}),
        (PART | {"name": "Shirt, M"}, PART | {"name": "Shirt - XL"}),
        (PART | {"name": "Boot size 9"}, PART | {"name": "Boot, Size 10"}),
        (PART | {"name": "Phone 8GB 128GB"}, PART | {"name": "Phone 8 GB 256 GB"}),
        (CODED | {"name": "Oil 500 ml"}, CODED | {"name": "Oil 1 l"}),
        (CODED | {"name": "Paper, 9 rolls"}, CODED | {"name": "Paper, 24 rolls"}),
        (CODED | {"name": "Paper, 9 rolls"}, CODED | {"name": "Paper, 2 x 9 rolls"}),
        (CODED | {"name": "3-ply, 3 rolls"}, CODED | {"name": "3-ply, 9 rolls"}),
        (PART | {"name": "D3 1,000 IU, 60 capsules"}, PART | {"name": "D3 1000 IU 120 Kapseln"}),
        (CODED | {"name": "Dog food 2 kg"}, CODED | {"name": "Dog food 30 lb"}),
        (CODED | {"name": "Dog food 2 kg"}, CODED | {"name": "Dog food 2 lb"}),
        (PART | {"name": "Boot EU 36"}, PART | {"name": "Boot", "size": "EU42"}),
        (CODED | {"name": "Kettle, 2-pack"}, CODED),
        (CODED | {"name": "Filter 3er-Pack"}, CODED | {"name": "Filtre, lot de 6"}),
        (CODED | {"name": "Filter twin pack"}, CODED),
        (CODED | {"name": "2 x Kettle"}, CODED),
        (CODED | {"pack_size": 6}, CODED),
        (CODED | {"condition": "UsedCondition"}, CODED),
        (CODED | {"condition": "like new"}, CODED | {"condition": "new"}),
        (CODED | {"condition": "refurbished"}, CODED | {"condition": "used"}),
        (CODED | {"name": "Kettle (Refurbished)", "condition": "new"}, CODED),
    ],
)
def test_two_products(compare, one, other):
    assert compare(offer("a", **one), offer("b", **other)).offers == []


@settings(derandomize=True, max_examples=100)
@given(st.text("abgkmlxz шт個-(", max_size=8), st.sets(st.integers(1, 999), min_size=2, max_size=2))
def test_names_that_differ_in_a_number_contradict_whatever_the_noun(noun, numbers):
    one, other = (offer("a", name=f"Thing {number}{noun}").packaging for number in numbers)
    assert one.contradicts(other)
    assert not one.contradicts(one)


def test_an_offer_with_both_codes_links_the_others(compare):
    offers = offer("a", **CODED), offer("b", **CODED, **PART), offer("c", **PART)
    assert products(compare(*offers)) == ["abc"]
    assert products(compare(*offers, sources=["a", "c"])) == ["ac"]


def test_an_offer_that_fits_two_products_joins_neither(compare):
    sized = [offer(s, name=f"Oil {n} l", **PART) for s, n in zip("abcd", "1122", strict=True)]
    assert products(compare(*sized, offer("e", name="Oil", **PART))) == ["ab", "cd"]


def test_variants_under_their_product_s_gtin_stay_apart(compare):
    own = [offer("a", key=colour, variant=colour, **CODED) for colour in ("red", "blue")]
    rows = compare(*own, offer("b", variant="Blue", **CODED)).offers
    assert [row.key for row in rows] == ["blue", "k"]


def test_used_and_new_are_two_products_with_a_cheapest_each(compare):
    used = [offer(s, p, key="u", condition="used", **CODED) for s, p in (("a", "5"), ("b", "4"))]
    rows = compare(offer("a", "9", **CODED), offer("b", **CODED), *used).offers
    assert {(row.product, row.source) for row in rows if row.cheapest} == {
        (EAN, "a"),
        (f"{EAN} (used)", "b"),
    }


@pytest.mark.parametrize(
    ("third", "winners"),
    [
        ({"price": "9.50"}, "c"),
        ({"price": "10"}, "ac"),
        ({"price": "1", "in_stock": False}, "a"),
        ({"price": "1", "availability": "Out of stock"}, "a"),
        ({"price": "1", "stock": 0}, "a"),
        ({"price": "1", "sold_out": True}, "a"),
        ({"price": "1", "currency": "USD"}, "a"),
        ({"price": "1", "currency": None}, "a"),
        ({"price": "0.00"}, "a"),
        ({"price": None}, "a"),
    ],
)
def test_the_cheapest(compare, third, winners):
    offers = offer("a", **CODED), offer("b", "100.00", **CODED), offer("c", **CODED, **third)
    assert cheapest(compare(*offers)) == winners


def test_two_currencies_need_a_rate(compare):
    offers = offer("a", **CODED), offer("b", "11.00", currency="USD", **CODED)
    assert cheapest(compare(*offers)) == ""
    assert cheapest(compare(*offers, file="currency: eur\nrates: {usd: 0.9}")) == "b"
    assert cheapest(compare(*offers, file="currency: €\nrates: {USD: 0.95}")) == "a"


def test_a_declared_match_takes_keys_or_addresses_and_draws_in_others(compare):
    file = "same:\n  Kettle:\n    a: k\n    b: https://b.example/k?utm_source=x\n"
    rows = compare(offer("a"), offer("b", **CODED), offer("c", **CODED), file=file).offers
    assert [(row.product, row.matched_by) for row in rows] == [
        *[("Kettle", "declared")] * 2,
        ("Kettle", "gtin"),
    ]


def test_an_ignored_record_is_compared_with_nothing(compare):
    assert products(compare(*(offer(s, **CODED) for s in "abc"), file="ignore: {b: k}")) == ["ac"]


@pytest.mark.parametrize(
    ("file", "said"),
    [
        ("rate: {USD: 1}", "1: unknown key `rate`. Did you mean `rates`?"),
        ("rates: {USD: 1}", "add `currency: EUR`"),
        ("currency: EUR\nrates:\n  USD: 0,92", "3: `rates.USD`: a rate is a number"),
        ("currency: EUR\nrates:\n  dollars: 1", "3: `rates.dollars`: `dollars` is not a currency"),
        ("same:\n  - a: k", "1: `same` must be `key: value` pairs"),
        ("- a", "1: expected keys"),
        ("same:\n  X: {a: k}\n  Y: {a: k}", "3: `k` is under both `X` and `Y`"),
    ],
)
def test_a_fault_in_the_file_names_its_line(compare, file, said):
    with pytest.raises(SourceError, match=r"compare\.yaml:\d") as raised:
        compare(offer("a"), file=file)
    assert said in str(raised.value)


def test_a_record_that_is_not_found_is_a_warning(compare):
    found = compare(offer("shop", key="kettle"), file="same:\n X:\n  shop: ketle\n  shpo: k")
    assert found.warnings[0].endswith(":3: shop has no record `ketle` now. Did you mean `kettle`?")
    assert found.warnings[1].endswith("Did you mean `shop`?")


def test_suggestions_are_close_names_and_can_be_pasted(compare):
    offers = [
        offer("a", name='Acme Steel Kettle: "1.7 l"\x1b #1'),
        offer("b", key="a: b", name="Steel kettle 1.7L by Acme"),
        offer("b", key="pack", name="Acme Steel Kettle 1.7 l, 2-pack"),
        offer("b", key="other", name="Acme Toaster"),
    ]
    matches = compare(*offers).matches
    [suggestion] = suggest_matches(matches)
    assert suggestion.other.key == "a: b"
    confirmed = compare(*offers, file=as_declarations([suggestion], matches))
    assert products(confirmed) == ["ab"]
    assert suggest_matches(confirmed.matches) == []


@settings(derandomize=True, max_examples=50)
@given(st.from_regex(r"[5-9][0-9]{10}", fullmatch=True), st.integers(0, 11), st.integers(1, 9))
def test_all_forms_of_a_upc_agree_and_a_wrong_digit_is_refused(body, place, step):
    upc = body + ean.calc_check_digit(body)
    assert read_gtin(upc) == read_gtin(f"0{upc}") == read_gtin(f"00{upc}")
    assert read_gtin(f"{upc[:place]}{(int(upc[place]) + step) % 10}{upc[place + 1 :]}") == ""


def test_no_product_holds_a_contradiction_in_any_order(compare):
    chance = random.Random(1)
    for _ in range(150):
        offers = [
            offer(
                source,
                name=chance.choice(["Oil", "Oil", "Oil 1 l", "Oil 2 l", "Oil 2-pack"]),
                **chance.choice([{}, CODED, {"gtin": OTHER_EAN}]),
                **chance.choice([{}, PART, PART]),
            )
            for source in "abcdef"
        ]
        found = compare(*offers)
        for match in found.matches:
            assert len({each.gtin for each in match.offers} - {""}) <= 1
            assert len({each.name for each in match.offers} - {"Oil"}) <= 1
        assert compare(*chance.sample(offers, 6)).offers == found.offers
