"""List and address fields after a redesign that leaves none of their locators."""

import pytest

from extraction_pipeline_tests.extraction.selectors.visits import Site, page

PARTS = ["1 steel body", "2 rubber feet", "1 glass lid", "3 spare filters", "1 power base"]
OTHER_PARTS = ["1 copper body", "4 cork feet", "1 brass lid", "2 spare seals", "1 steel base"]


def items(parts, tag="li"):
    return "".join(f"<{tag}>{part}</{tag}>" for part in parts)


def redesigned(body, name="Steel Kettle"):
    return f'<html lang="en"><body><section><h1>{name}</h1>{body}</section></body></html>'


@pytest.fixture
def kit():
    site = Site(
        {"name": "text", "parts": {"many": True}}, [{"name": "Steel Kettle", "parts": PARTS}]
    )
    site.visit(page(f'<h1 class="title">Steel Kettle</h1><ul class="a">{items(PARTS)}</ul>'))
    return site


@pytest.mark.parametrize("parts", [PARTS, OTHER_PARTS], ids=["known", "new"])
@pytest.mark.parametrize(
    "layout",
    [
        lambda parts: f"<h2>Parts</h2>{items(parts, 'p')}<h2>Care</h2><p>Descale it monthly.</p>",
        lambda parts: f"<h2>Parts</h2><div>{'<br>'.join(parts)}</div>",
        lambda parts: f"<h2>Parts</h2><ol>{items(parts[:2])}</ol><ol>{items(parts[2:])}</ol>",
    ],
    ids=["paragraphs", "lines", "two lists"],
)
def test_a_list_is_found_under_its_heading(kit, layout, parts):
    assert kit.values(redesigned(layout(parts)))["parts"] == parts


def test_a_list_of_something_else_is_not_taken(kit):
    steps = ["Fill it with cold water", "Switch it on and wait", "Pour, and mind the steam"]
    reading = kit.visit(redesigned(f"<h2>How to use</h2><ol>{items(steps)}</ol>"))
    assert "parts" in reading.unread


def test_names_in_one_line_are_told_apart():
    site = Site(
        {"name": "text", "authors": {"many": True}},
        [{"name": "Steel Kettle", "authors": ["Test Desk", "News Desk"]}],
    )
    byline = f'<ul class="a">{items(["Test Desk", "News Desk"])}</ul>'
    site.visit(page(f'<h1 class="title">Steel Kettle</h1>{byline}'))
    found = site.values(redesigned('<p class="authors">Home Desk and Food Desk</p>', "Tin Kettle"))
    assert found["authors"] == ["Home Desk", "Food Desk"]


def test_an_image_is_found_again_by_its_address_and_not_taken_for_the_logo():
    photo = "https://shop.example/media/items/steel.jpg"
    site = Site({"name": "text", "image": "url"}, [{"name": "Steel Kettle", "image": photo}])
    site.visit(page(f'<h1 class="title">Steel Kettle</h1><img class="a" src="{photo}">'))
    body = f'<img src="/static/logo.svg"><figure><img src="{photo}"></figure>'
    assert site.values(redesigned(body))["image"] == photo
