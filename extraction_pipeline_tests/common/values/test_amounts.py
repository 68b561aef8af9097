from decimal import Decimal

import pytest
from babel.numbers import format_currency
from hypothesis import given, settings
from hypothesis import strategies as st

from extraction_pipeline.common.values import InvalidValue, Locale, same_currency
from extraction_pipeline.sources import Field
from extraction_pipeline_tests.common.values.reading import read


@pytest.mark.parametrize(
    ("text", "language", "amount", "currency"),
    [
        ("1.299,00 €", "", "1299.00", "EUR"),
        ("$1,299.00", "en-US", "1299.00", "USD"),
        ("1\xa0299,00 €", "", "1299.00", "EUR"),
        ("₹1,29,900", "", "129900.00", "INR"),
        ("1.015 €", "de", "1015.00", "EUR"),
        ("1,799 €", "de", "1.799", "EUR"),
        ("1.299 €", "", "1299.00", "EUR"),
        ("$1,299", "", "1299.00", "$"),
        ("$3.499", "en-US", "3.499", "USD"),
        ("$ 1.299", "es-AR", "1299.00", "ARS"),
        ("CHF 1'299.50", "de-CH", "1299.50", "CHF"),
        ("Fr. 49.–", "de-CH", "49.00", "CHF"),
        ("12,- €", "de", "12.00", "EUR"),
        ("12€99", "fr", "12.99", "EUR"),
        ("$12 99", "", "12.99", "$"),
        ("1.299 99 €", "", "1299.99", "EUR"),
        ("1 299,00 zł", "pl", "1299.00", "PLN"),
        ("199 kr", "sv", "199.00", "SEK"),
        ("kr. 199,95", "da", "199.95", "DKK"),
        ("12 990 руб.", "ru", "12990.00", "RUB"),
        ("￥１，９８０（税込）", "ja", "1980.00", "JPY"),
        ("¥99.9", "zh-CN", "99.90", "CNY"),
        ("1万2000円", "ja", "12000.00", "JPY"),
        ("1억 5000만원", "ko", "150000000.00", "KRW"),
        ("12,900원", "", "12900.00", "KRW"),
        ("NT$1,290", "", "1290.00", "TWD"),
        ("Rp 1.250.000", "", "1250000.00", "IDR"),
        ("250.000đ", "", "250000.00", "VND"),
        ("Rs. 1,499", "en-IN", "1499.00", "INR"),
        ("₹1.5 lakh", "", "150000.00", "INR"),
        ("١٢٩٫٥٠ ر.س", "ar", "129.50", "SAR"),
        ("KWD 1.250", "", "1.25", "KWD"),
        ("US $12.50", "", "12.50", "USD"),
        ("$12 CAD", "en-US", "12.00", "CAD"),
        ("EUR12.5", "", "12.50", "EUR"),
        ("$.99", "", "0.99", "$"),
        ("99p", "en-GB", "0.99", "GBP"),
        ("$80k", "", "80000.00", "$"),
        ("-$5.00", "", "-5.00", "$"),
        ("Kettle - $5", "", "5.00", "$"),
        ("Now only £15, save 20%", "", "15.00", "GBP"),
        ("Pack of 2 $5.50", "", "5.50", "$"),
        ("$15.00 $15.00", "", "15.00", "$"),
        ("0,125", "", "0.125", None),
    ],
)
def test_prices_are_read_as_people_write_them(text, language, amount, currency):
    assert read("price", text, language) == (amount, currency)


@pytest.mark.parametrize(
    "text",
    [
        "N/A",
        "",
        "Free",
        "20%",
        "Was $20 now $15",
        "$10 - $14",
        "$10-14",
        "10 – 14 €",
        "1.2.3",
        "X200",
    ],
)
def test_what_is_not_one_price_is_refused(text):
    with pytest.raises(InvalidValue):
        read("price", text, "en")


@pytest.mark.parametrize(
    ("kind", "text", "language"),
    [
        ("number", "1.234", ""),
        ("number", "1,234", ""),
        ("number", "1.234", "xx"),
        ("price", "$1.234", ""),
        ("price", "1,799 €", ""),
        ("price", "1.299 €", "en"),
    ],
)
def test_an_ambiguous_mark_is_refused_with_the_mend(kind, text, language):
    with pytest.raises(InvalidValue, match=r"ambiguous.*context"):
        read(kind, text, language)


def test_a_theme_left_in_english_does_not_decide_a_foreign_shops_marks():
    assert read("price", "$1.299", "en-US", base_url="https://a.com.ar/") == ("1299.00", "ARS")


def test_one_price_in_three_notations_is_one_value():
    spellings = [("45.50", True), (45.5, True), ("45,50", False), (Decimal("45.500"), False)]
    assert {read("price", raw, "de", machine=machine).value for raw, machine in spellings} == {
        "45.50"
    }


def test_markup_for_programs_has_a_decimal_point_in_any_language():
    assert read("price", "1.015", "de", machine=True).value == "1.015"
    assert read("price", 19.990000000000002).value == "19.99"


@pytest.mark.parametrize(
    ("locale", "currency"),
    [
        ({}, "$"),
        ({"language": "en"}, "$"),
        ({"language": "de"}, "$"),
        ({"language": "en-AU"}, "AUD"),
        ({"language": "en-US", "base_url": "https://shop.ca/x"}, "CAD"),
        ({"language": "en-US", "base_url": "https://shop.co/x"}, "USD"),
        ({"language": "en-US", "country": "CA"}, "CAD"),
        ({"country": "CA", "currency": "usd"}, "USD"),
    ],
)
def test_a_shared_sign_is_settled_by_context_then_domain_then_language(locale, currency):
    assert read("price", "$5.00", **locale).currency == currency


def test_the_contexts_currency_fills_in_but_never_overrules():
    assert read("price", "5", currency="CAD").currency == "CAD"
    assert read("price", "5,00 €", currency="CAD").currency == "EUR"


def test_a_sign_fits_only_the_currencies_that_use_it():
    assert same_currency("$", "CAD")
    assert not same_currency("$", "EUR")
    assert not same_currency("USD", "CAD")


@pytest.mark.parametrize(
    ("kind", "raw", "language", "value"),
    [
        ("integer", "1.234", "", 1234),
        ("integer", "(2,842 ratings)", "", 2842),
        ("integer", "1.2k reviews", "", 1200),
        ("integer", "2700K", "", 2700),
        ("integer", 5.0, "", 5),
        ("number", "1.234", "de", 1234.0),
        ("number", "1,234", "de", 1.234),
        ("number", "4.5 out of 5 stars", "", 4.5),
        ("number", "4,5/5", "", 4.5),
        ("number", "−3,5 °C", "", -3.5),
        ("number", "1.5 kg", "", 1.5),
        ("number", "5千克", "zh", 5.0),
        ("number", "1,5 Mio.", "de", 1_500_000.0),
        ("number", "1e-3", "", 0.001),
        ("decimal", "12.5%", "", "12.50"),
    ],
)
def test_numbers_are_read_with_their_units_and_scales(kind, raw, language, value):
    found = read(kind, raw, language).value
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("kind", "raw"),
    [
        ("integer", "4.5"),
        ("integer", True),
        ("integer", 2**63),
        ("number", float("nan")),
        ("number", "1e999"),
        ("number", "1 1/2"),
        ("number", "1½"),
        ("number", "10 x 20"),
        ("price", "9" * 30),
        ("price", [5]),
    ],
)
def test_a_value_that_does_not_fit_its_type_is_refused(kind, raw):
    with pytest.raises(InvalidValue):
        read(kind, raw)


def test_prices_are_found_in_running_text_with_their_places():
    text = "Was 1.299,00 €, now 999 € (20% off). Model X200 ships for $5 $6."
    found = list(Field(type="price").datatype.find(text, Locale(language="de")))
    assert [(text[f.start : f.end], f.value, f.currency) for f in found] == [
        ("1.299,00 €", "1299.00", "EUR"),
        ("999 €", "999.00", "EUR"),
        ("$5", "5.00", "$"),
        ("$6", "6.00", "$"),
    ]


def test_part_of_a_number_is_never_found():
    found = Field(type="number").datatype.find("129 or 12.5 or 1.234", Locale())
    assert [item.value for item in found] == [129, 12.5]


MARKETS = """
    en_US:USD en_GB:GBP en_IN:INR en_CA:CAD fr_CA:CAD de_DE:EUR de_AT:EUR de_CH:CHF fr_FR:EUR
    es_ES:EUR es_MX:MXN it_IT:EUR nl_NL:EUR pt_PT:EUR pt_BR:BRL pl_PL:PLN cs_CZ:CZK hu_HU:HUF
    ro_RO:RON sv_SE:SEK da_DK:DKK nb_NO:NOK fi_FI:EUR el_GR:EUR ru_RU:RUB uk_UA:UAH tr_TR:TRY
    ja_JP:JPY zh_CN:CNY zh_TW:TWD ko_KR:KRW hi_IN:INR th_TH:THB vi_VN:VND id_ID:IDR ms_MY:MYR
    he_IL:ILS ar_SA:SAR
"""


@pytest.mark.parametrize("market", MARKETS.split())
@settings(derandomize=True, max_examples=15, deadline=None)
@given(amount=st.integers(1, 10**8))
def test_a_price_in_its_markets_standard_format_is_read_back(market, amount):
    language, currency = market.split(":")
    text = format_currency(amount, currency, locale=language)
    assert read("price", text, language) == (f"{amount}.00", currency)


@pytest.mark.parametrize("raw", ["1&nbsp;299,00 €", "1&#160;299,00&nbsp;&euro;"])
def test_a_character_reference_left_in_a_price_does_not_cut_it(raw):
    assert read("price", raw) == ("1299.00", "EUR")
