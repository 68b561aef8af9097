import random

import pytest

from extraction_pipeline.common.values.results import ParsedValue
from extraction_pipeline.common.values.types import FIELD_TYPES, FieldType
from extraction_pipeline.page import Page, search
from extraction_pipeline.page.search import ValueFinder
from extraction_pipeline.sources import Field


def page_of(body):
    return Page(f'<html lang="en"><body>{body}</body></html>'.encode(), "https://shop.example/")


@pytest.mark.parametrize(
    ("kind", "value", "markup"),
    [
        ("price", "24.90", '<p id="it"><b>24</b><b>90</b> €</p>'),
        ("price", "349.96", '<p id="it">349€<sup>96</sup></p>'),
        ("price", "5.00", '<p>15 left</p><p id="it">Was $9, and today it is $5</p>'),
        ("integer", 1200, '<p>12 boxes</p><p id="it">1,200</p>'),
        ("text", "Steel Kettle", '<p>Steel Kettles</p><h1 id="it">STEEL <i>kettle</i></h1>'),
        ("date", "2024-03-05", '<time id="it" datetime="2024-03-05">Tuesday</time>'),
        ("date", "2024-03-05", '<p id="it">Posted on 5 March 2024 by Ann</p>'),
        ("boolean", False, '<p>In stock</p><p id="it">Ausverkauft</p>'),
        ("url", "https://shop.example/a.png", '<img id="it" src="data:," data-src="/a.png">'),
    ],
)
def test_a_value_is_found_however_the_page_writes_it(kind, value, markup):
    found = ValueFinder(page_of(markup)).find(value, Field(type=kind))
    assert [each.node.id for each in found] == ["it"]


def test_a_search_can_be_kept_within_some_elements():
    page = page_of('<li><b id="a">€5</b></li><li><b id="b">£5</b></li>')
    (found,) = ValueFinder(page).find("5.00", Field(type="price"), page.tree.css("li")[1:])
    assert (found.node.id, found.shown, found.currency) == ("b", "£5", "GBP")


def test_attributes_are_searched_apart():
    finder = ValueFinder(page_of('<a title="Steel Kettle">Steel…</a>'))
    assert finder.find("Steel Kettle", Field()) == []
    assert [each.attribute for each in finder.find_in_attributes("Steel Kettle", Field())] == [
        "title"
    ]


def test_a_value_of_a_type_with_no_flag_is_found_by_parsing(monkeypatch):
    class Colour(FieldType):
        def _read(self, text, locale, machine):
            return ParsedValue({"#F00": "red", "#00F": "blue"}.get(text))

    monkeypatch.setitem(FIELD_TYPES, "text", Colour())
    found = ValueFinder(page_of('<p>#00F</p><p id="it">#F00</p>')).find("red", Field())
    assert [each.node.id for each in found] == ["it"]


def test_a_long_page_gives_the_same_places_once_it_is_indexed(monkeypatch):
    chance = random.Random(0)
    words = ["".join(chance.choices("ab1", k=chance.randint(1, 7))) for _ in range(4_000)]
    page = Page("".join(f"<div><p>{word}</p></div>" for word in words).encode())
    index = page.part(search.TextIndex)
    boxes = [each for each in index.outline.elements if each.tag == "div"]
    scopes = index.outline.elements[:1], boxes[100:-100]

    def places():
        return [index.enclosing(word, roots) for word in ["zzzz", *words[:20]] for roots in scopes]

    scanned = places()
    monkeypatch.setattr(search, "_SEARCHES_BEFORE_INDEXING", 0)
    assert places() == scanned
    assert "_grams" in vars(index)
