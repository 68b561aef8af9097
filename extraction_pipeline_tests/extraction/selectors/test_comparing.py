"""One example teaches a whole shop, because its other pages show which place is meant."""

import pytest

from extraction_pipeline.extraction import Learned, PageSet, Reader
from extraction_pipeline.page import Page
from extraction_pipeline.sources import Example, Field, Schema

MAKERS, SHELVES = ["Fox", "Heron", "Otter"], ["Kitchen", "Garden", "Cellar"]
LABELS = {
    "en": ("Manufactured by:", "Units in Stock", "Product"),
    "de": ("Hergestellt von:", "Stück vorrätig", "Artikel"),
    "eu": ("Ekoizlea:", "ale biltegian", "Produktua"),  # of which the lexicon knows nothing
}
FIELDS = {"title": "text", "cost": "price", "maker": "text", "shelf": "text", "left": "integer"}


def truth(number):
    maker = MAKERS[number % 3] if number % 4 != 3 else None
    shelf = SHELVES[number % 3]
    return {
        "title": f"{maker or 'Plain'} Kettle {'ABCDEFGHIJKLMNOP'[number]}",
        "cost": f"{20 + number}.00",
        "maker": maker,
        "shelf": f"{shelf} sale" if number % 2 else shelf,
        "left": 9 + number,
    }


def markup(number, language="en", theme="a", extra=""):
    by, units, counter = LABELS[language]
    item = truth(number)
    trail = dict.fromkeys(["Home", SHELVES[number % 3], item["shelf"]])
    crumbs = "".join(f'<li><a href="/c/{step}">{step}</a></li>' for step in trail)
    menu = "".join(f'<li><a href="/c/{each}">{each}</a></li>' for each in SHELVES + MAKERS)
    price = f'<span class="plain">${item["cost"]}</span>'
    if number % 5 == 0:
        price = f'<s>$99.00</s> <span class="special">${item["cost"]}</span>'
    facts = [f"{number + 1} kg"] * (number % 2) + [f"{item['left']} {units}"]
    facts += [f"{by} {item['maker']}"] if item["maker"] else []
    items = "".join(f"<li>{fact}</li>" for fact in facts)
    return (
        f'<title>{item["title"]}</title><ol class="breadcrumb">{crumbs}<li>{item["title"]}</ol>'
        f'<div id="side-{theme}"><ul>{menu}</ul><p>Manufacturers</p><p>Please select</p></div>'
        f'<div id="main-{theme}"><p>{counter} 1/9</p><h1>{item["title"]}</h1>'
        f'<h2 id="sum-{theme}">{price}</h2><ul id="facts-{theme}">{items}'
        f"{extra}</ul></div>"
    )


def visit(schema, bodies, learned, last=None):
    pages = {f"https://shop.example/{n}": body.encode() for n, body in enumerate(bodies)}
    reader = Reader(schema, "main", learned)
    readings = reader.read_pages(PageSet(list(pages), lambda u: Page(pages[u], u), last or {}))
    reader.remember()
    return readings


def taught(values, fields=FIELDS, number=0):
    example = Example(url=f"https://shop.example/{number}", values=values)
    return Schema({name: Field(type=kind) for name, kind in fields.items()}, examples=(example,))


def table(readings, names=FIELDS):
    return [
        {name: each.records[0].values.get(name) for name in names} for each in readings.values()
    ]


@pytest.mark.parametrize(("language", "example"), [("en", 0), ("de", 1), ("eu", 2), ("eu", 0)])
def test_the_place_that_varies_with_the_item_is_learned_and_outlasts_a_theme(language, example):
    schema, learned = taught(truth(example), number=example), Learned()
    first = visit(schema, [markup(n, language) for n in range(16)], learned)
    assert table(first) == [truth(n) for n in range(16)]
    last = {url: reading.records for url, reading in first.items()}
    second = visit(schema, [markup(n, language, "b") for n in range(16)], learned, last)
    assert table(second) == table(first)


def test_an_example_in_two_like_places_is_not_guessed_at():
    def page(first, second):
        return f'<h1>Kettle</h1><p class="aaa">{first}</p><p class="bbb">{second}</p>'

    schema = taught({"title": "Kettle", "tone": "Red"}, {"title": "text", "tone": "text"})
    bodies = [page("Red", "Red"), *(page(f"Blue {n}", f"Green {n}") for n in range(5))]
    reading = visit(schema, bodies, Learned())["https://shop.example/1"]
    assert "tone" not in reading.records[0].values
    assert "two places, which differ on https://shop.example/1" in reading.unread["tone"]


def test_a_label_with_the_name_of_the_field_outranks_the_one_of_the_example():
    extras = [f"<li>Model: M-{n}</li>" + f"<li>SKU: S-{n}</li>" * (n % 2) for n in range(8)]
    extras[2] += "<li>Regional SKU: 2 (Japan, Europe)</li>"
    schema = taught({"sku": "M-0"}, {"sku": "text"})
    found = visit(schema, [markup(n, extra=extras[n]) for n in range(8)], Learned())
    assert [row["sku"] for row in table(found, ["sku"])] == [f"{'MS'[n % 2]}-{n}" for n in range(8)]


def test_a_written_selector_is_not_replaced_by_the_place_of_another_field():
    fields = {
        "price": Field(type="price", css=".price"),
        "member_price": Field(type="price", css=".club"),
    }
    ordinary = '<h1>Kettle {0}</h1><p>Price: <b class="price">$2{0}.00</b></p>'
    bodies = [ordinary.format(0) + '<p class="club">$20.00</p>', ordinary.format(1)]
    found = visit(Schema(fields), bodies, Learned())
    assert [row["member_price"] for row in table(found, fields)] == ["20.00", None]
