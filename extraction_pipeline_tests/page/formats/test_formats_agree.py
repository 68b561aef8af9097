"""A generated table gives the same typed rows in every format and locale."""

from datetime import date
from decimal import Decimal

from babel.numbers import format_decimal
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from extraction_pipeline_tests.page.formats.writers import as_csv, as_excel, as_html, as_json, read

# How each writes a date, an amount of euros, yes and no, and parts the cells of a CSV file.
LOCALES = {
    "en_US": ("%m/%d/%Y", "€{}", ("Yes", "No"), ","),
    "en_GB": ("%d/%m/%Y", "EUR {}", ("yes", "no"), ","),
    "en_IN": ("%d-%m-%Y", "€ {}", ("TRUE", "FALSE"), "\t"),
    "de_DE": ("%d.%m.%Y", "{} €", ("Ja", "Nein"), ";"),
    "de_CH": ("%d.%m.%Y", "{} EUR", ("ja", "nein"), ";"),
    "fr_FR": ("%d/%m/%Y", "{}\xa0€", ("Oui", "Non"), ";"),
    "pt_BR": ("%d/%m/%Y", "€ {}", ("Sim", "Não"), ";"),
    "ja_JP": ("%Y/%m/%d", "€{}", ("true", "false"), ","),
}
HEADINGS = ["Name", "Zip", "Visitors", "Weight (kg)", "Cost", "Opened", "Open"]
# This row settles each column's notation, wherever it stands.
PLAIN = (12_345_678, Decimal("2.5"), Decimal("19.99"), date(2026, 3, 25), True)

measures = st.tuples(
    st.none() | st.integers(-5_000, 2_000_000),
    st.none() | st.decimals(0, 9_999, places=3),
    st.decimals(-2_000, 5_000, places=2),
    st.none() | st.dates(date(1990, 1, 1), date(2040, 1, 1)),
    st.booleans(),
)
names = st.text("abcdé ,;\"'&<|", min_size=1, max_size=8).map(lambda text: " ".join(text.split()))


def written(row, locale):
    name, code, count, weight, cost, day, flag = row
    day_format, money, words, _ = LOCALES[locale]
    amount = money.format(format_decimal(abs(cost), "#,##0.00", locale))
    return [
        name,
        code,
        "" if count is None else format_decimal(count, locale=locale),
        "n/a" if weight is None else format_decimal(weight, locale=locale),
        f"-{amount}" if cost < 0 else amount,
        day.strftime(day_format) if day else "-",
        words[not flag],
    ]


def with_euros(book):
    for cell in book.active["E"]:
        cell.number_format = "#,##0.00 [$€-407]"


@settings(max_examples=40, derandomize=True, deadline=None, phases=[Phase.generate])
@given(
    st.lists(st.tuples(names, measures), min_size=2, max_size=6),
    st.integers(0, 6),
    st.sampled_from(list(LOCALES)),
    st.sampled_from(["", "en", "de"]),
)
def test_every_format_gives_the_same_typed_rows(drawn, place, locale, page_language):
    drawn = [*drawn[:place], ("plain", PLAIN), *drawn[place:]]
    rows = [(f"T{n} {name}".strip(), f"0{n}", *rest) for n, (name, rest) in enumerate(drawn)]
    expected = [
        {
            "name": name,
            "zip": code,
            "visitors": count,
            "weight_kg": None if weight is None else float(weight),
            "cost": cost,
            "cost_currency": "EUR",
            "opened": day,
            "open": flag,
        }
        for name, code, count, weight, cost, day, flag in rows
    ]
    texts = [HEADINGS, *(written(row, locale) for row in rows)]
    for content in (
        as_html(texts, page_language),
        as_csv(texts, LOCALES[locale][3]),
        as_json(texts),
        as_excel(texts),
        as_excel([HEADINGS, *rows], with_euros),
    ):
        found = read(content)
        assert found == expected
        assert [list(map(type, each.values())) for each in found] == [
            list(map(type, each.values())) for each in expected
        ]
