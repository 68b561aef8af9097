"""Pages that share a template are read in part, with the values that the whole pages give."""

import random

import pytest

from extraction_pipeline.common.records import Record
from extraction_pipeline.extraction import Learned, PageSet, Reader, partial_reading
from extraction_pipeline.extraction.presets import PresetReader, read_preset
from extraction_pipeline.extraction.presets.product.template_usage import TemplateUsage
from extraction_pipeline.page import Page
from extraction_pipeline.sources import schema_of

SCHEMA = schema_of("product")
STORY = "".join(f"<p>Paragraph {number} on how it is made.</p>" for number in range(60))


def product(number, *, price=None, badge="", notice="Ships soon", button=True, row="", far=""):
    price = price or f'<span class="price">${10 + number}.50</span>'
    return f"""<title>Kettle {number}</title><div class="page"><div class="product post-{number}">
      <div class="gallery"><img src="/k{number}.jpg" alt="Kettle {number}">{badge}</div>
      <div class="summary"><h1>Kettle {number}</h1><div class="cost">{price}</div>
        <ul class="promises">{"<li>Made to last</li>" * 12}</ul>
        <div class="note"><p>{notice}</p></div>
        <form>{"<button>Add to cart</button>" if button else ""}</form></div>
      <div class="story">{STORY}{far}</div>
      <table class="facts"><tr><th>Colour</th><td>Red</td></tr>{row}</table></div></div>"""


class KeptPage(Page):
    """Its parts stay, and so show how it was read."""

    def release(self):
        pass


def read(bodies, known=None):
    pages = {
        f"https://shop.example/{n}": KeptPage(body.encode(), f"https://shop.example/{n}")
        for n, body in enumerate(bodies)
    }
    readings = PresetReader(SCHEMA, PageSet(list(pages), pages.get, known or {})).read_pages()
    in_part = [url for url, page in pages.items() if "content" not in vars(page)]
    whole = {url: read_preset(SCHEMA, page) for url, page in pages.items()}
    return values_of(readings), values_of(whole), in_part


def values_of(readings):
    return [[record.values for record in reading.records] for reading in readings.values()]


ODDITIES = [
    {"price": '<del>$90.00</del> <ins class="price">$7.00</ins>'},
    {"price": 'Was <span class="price">$90.00</span> Now <b>$7.00</b>'},
    {"price": "Call us"},
    {"badge": '<span class="flag">Sold out</span>', "button": False},
    {"notice": "Out of stock", "button": False},
    {"button": False},
    {"notice": "Availability: out of stock"},
    {"row": "<tr><th>EAN</th><td>4006381333931</td></tr>"},
    {"row": "<tr><th>SKU</th><td>AB-12</td></tr>"},
]


def test_most_pages_of_a_template_are_read_in_part():
    found, whole, in_part = read([product(number) for number in range(40)])
    assert found == whole
    assert [records[0]["price"] for records in found] == [f"{10 + n}.50" for n in range(40)]
    assert len(in_part) > 30


@pytest.mark.parametrize("oddity", ODDITIES)
def test_a_page_unlike_the_first_ones_is_read_as_a_whole_page_is(oddity):
    found, whole, _ = read([*map(product, range(12)), product(12, **oddity)])
    assert found == whole
    usual = read([product(12)])[1][0]
    assert [{**each, "url": ""} for each in found[-1]] != [{**each, "url": ""} for each in usual]


@pytest.mark.parametrize("seed", range(5))
def test_any_mix_of_pages_is_read_as_whole_pages_are(seed):
    chance = random.Random(seed)
    found, whole, in_part = read(
        [product(n, **chance.choice(ODDITIES + [{}] * 9)) for n in range(80)]
    )
    assert found == whole
    assert in_part


def hidden_code(number):
    """In a paragraph that the first pages show to be mere prose."""
    return product(number).replace("Paragraph 59 on how it is made.", f"SKU: AB-{number}")


def test_a_field_that_a_page_had_before_is_looked_for_in_the_whole_page():
    url = "https://shop.example/12"
    known = {url: [Record(url, {"sku": "AB-12"})]}
    found, _, _ = read([*map(product, range(12)), hidden_code(12)], known)
    assert found[-1][0]["sku"] == "AB-12"


def test_a_sampled_check_that_objects_has_earlier_pages_read_again(monkeypatch):
    monkeypatch.setattr(partial_reading, "_is_spot_checked", lambda url: url.endswith("/30"))
    found, whole, _ = read([*map(product, range(12)), *map(hidden_code, range(12, 31))])
    assert found == whole
    assert found[20][0]["sku"] == "AB-20"


def test_a_released_page_keeps_nothing_that_it_derived_and_can_be_read_again():
    page = Page(product(1).encode(), "https://shop.example/1")
    before, content = read_preset(SCHEMA, page), page.content
    page.release()
    assert "tree" not in vars(page) | vars(content)
    assert read_preset(SCHEMA, page) == before


MENU = "".join(f'<li><a href="/c/{n}">Category {n}</a></li>' for n in range(3000))
REVIEWS = "<p>It boils.</p>" * 100
FIELDS = {"name": {"css": "h1"}, "price": {"css": ".price", "type": "price"}}


def large_page(number, rating=""):
    """The rating, where there is one, stands in the middle of a block with constant edges."""
    return f"""<title>Kettle {number}</title><nav><ul>{MENU}</ul></nav>
      <main><h1>Kettle {number}</h1><p class="price">${10 + number}.50</p>{STORY}</main>
      <section class="reviews">{REVIEWS}{rating}{REVIEWS}</section><footer>Bye</footer>"""


def read_by_selectors(fields, bodies):
    """Return each page's values, and how many pages were parsed whole."""
    bodies = {f"https://shop.example/{n}": body.encode() for n, body in enumerate(bodies)}
    opened = []

    def load(url):
        opened.append(KeptPage(bodies[url], url))
        return opened[-1]

    readings = Reader(schema_of(fields), "main", Learned()).read_pages(PageSet(list(bodies), load))
    parsed = {page.url for page in opened if "tree" in vars(page)}
    return [values for [values] in values_of(readings)], len(parsed)


def test_selectors_parse_few_large_pages_whole():
    found, parsed = read_by_selectors(FIELDS, map(large_page, range(40)))
    assert [(each["name"], each["price"]) for each in found] == [
        (f"Kettle {n}", f"{10 + n}.50") for n in range(40)
    ]
    assert parsed < 15


def test_selectors_find_a_field_that_the_first_pages_lack():
    ratings = [None] * 20 + ["Good", None, "Fair"] * 5
    bodies = [
        large_page(n, f'<b class="rating">{rating}</b>' if rating else "")
        for n, rating in enumerate(ratings)
    ]
    found, _ = read_by_selectors(FIELDS | {"rating": {"css": ".rating"}}, bodies)
    assert [each.get("rating") for each in found] == ratings


def test_selectors_read_all_of_a_list_that_goes_on_far_below():
    tag = '<b class="tag">{}</b>'.format
    bodies = [
        large_page(n, tag("Far") if n > 20 else "").replace("</h1>", "</h1>" + tag("Near"))
        for n in range(30)
    ]
    found, _ = read_by_selectors(FIELDS | {"tags": {"css": ".tag", "many": True}}, bodies)
    assert [each["tags"] for each in found] == [["Near"]] * 21 + [["Near", "Far"]] * 9


@pytest.mark.parametrize(("count", "is_read"), [(7, False), (20, False), (0, True)])
def test_an_unused_count_near_the_title_is_read_once_it_is_zero(count, is_read):
    first, later = (Page(product(1, notice=f"{n} on the shelf").encode()) for n in (10, count))
    usage = TemplateUsage()
    usage.learn(first, read_preset(SCHEMA, first))
    texts = [text.text for text in usage.excerpt(later).outline.texts]
    assert (f"{count} on the shelf" in texts) is is_read


def test_a_hidden_notice_that_a_later_page_shows_is_read():
    def page(number, is_sold_out=False):
        padding = '<div class="spacer"></div>' * 15
        notice = f'<p class="stock"{"" if is_sold_out else " hidden"}>Sold out</p>'
        box = f'<div class="messages">{padding}{notice}{padding}</div>'
        return product(number).replace('<div class="story">', f'{box}<div class="story">')

    found, whole, _ = read([*map(page, range(12)), page(12, is_sold_out=True)])
    assert found == whole
    assert [records[0]["in_stock"] for records in found[-2:]] == [True, False]
