import pytest

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.page import Page, is_hidden, is_struck
from extraction_pipeline.page.dom.raw_html import MAX_DEPTH


@pytest.mark.parametrize(
    ("body", "declared"),
    [
        ("<p>Чайник</p>".encode(), None),
        ("<p>Чайник</p>".encode("utf-8-sig"), "UTF-8"),
        ("<p>Чайник</p>".encode("utf-16"), None),
        ("<p>Чайник</p>".encode("cp1251"), "windows-1251"),
        ('<meta charset="windows-1251"><p>Чайник</p>'.encode("cp1251"), None),
    ],
)
def test_every_encoding_gives_the_same_tree(body, declared):
    assert Page(body, encoding=declared).tree.body.text() == "Чайник"


def test_an_empty_page_has_an_empty_tree():
    assert Page(b"").tree.body.text() == ""


@pytest.mark.parametrize(
    "html",
    [
        '<html lang="de-AT"><meta property="og:locale" content="en_US">',
        '<meta property="og:locale" content="de_AT">',
        '<meta http-equiv="Content-Language" content="de-AT, en">',
    ],
)
def test_the_language_comes_from_the_root_or_else_from_meta_tags(html):
    assert Page(html.encode()).locale.language == "de-AT"


@pytest.mark.parametrize("level", ["<div>", "<div/>", "<ul><li>", "<span></i>", "<table><tr><td>"])
def test_absurd_nesting_is_refused(level):
    document = Page(level.encode() * 100_000, "https://shop.example/deep")
    with pytest.raises(PipelineError, match=r"shop\.example/deep nests .* 10,000 deep"):
        _ = document.tree


@pytest.mark.parametrize(
    "row",
    [
        "<div>x</div>",
        "<p>x<br><img src=a>",
        "<li><b>x</b>",
        "<tr><td><span>x<td>y",
        "<svg><path/></svg>",
        "<!-- <div> --><script>'<div>'</script>",
    ],
)
def test_a_long_page_is_not_a_deep_one(row):
    html = ("<table>" if "<tr>" in row else "") + row * (MAX_DEPTH + 1) + "<h1>End</h1>"
    assert Page(html.encode()).tree.css_first("h1").text() == "End"


@pytest.mark.parametrize(
    ("opening", "hidden", "struck"),
    [
        ("<div hidden>", True, False),
        ('<div style="color: red; DISPLAY : none">', True, False),
        ('<div class="note d-none">', True, False),
        ('<div class="hidden md:block">', False, False),
        ('<div class="overflow-hidden visually-hidden">', False, False),
        ('<body style="display:none">', False, False),
        ("<del>", False, True),
        ('<div style="text-decoration: line-through">', False, True),
        ('<div class="price--strikethrough">', False, True),
        ('<div data-strike="true">', False, True),
        ('<div class="striker">', False, False),
    ],
)
def test_hiding_and_striking_are_inherited(opening, hidden, struck):
    node = Page(f"{opening}<span><b>$5</b></span>".encode()).tree.css_first("b")
    assert (is_hidden(node), is_struck(node)) == (hidden, struck)


def test_latin_1_is_read_as_browsers_read_it():
    assert Page("<p>5 €</p>".encode("cp1252"), encoding="ISO-8859-1").text == "<p>5 €</p>"


@pytest.mark.parametrize(
    ("body", "declared", "text"),
    [
        ("Café €5 ".encode() + b"\xff", "utf-8", "Café €5 \ufffd"),
        ("<meta charset=utf-8>Café ".encode() + b"\xff", None, "Café \ufffd"),
        ("“Café” €5".encode("cp1252"), "iso-8859-1", "“Café” €5"),
        ("<meta charset=ISO-8859-1>€5".encode("cp1252"), None, "€5"),
        ("Café".encode("utf-8-sig"), "iso-8859-1", "Café"),
        ("Café".encode("utf-16"), "utf-8", "Café"),
    ],
)
def test_bytes_become_the_text_that_a_browser_shows(body, declared, text):
    page = Page(body, encoding=declared)
    assert page.tree.body.text() == text
    assert page.text.endswith(text)


def test_text_that_a_cdn_masked_as_an_address_is_restored():
    code = bytes([0x5A, *(byte ^ 0x5A for byte in b"QHD@165Hz")]).hex()
    masked = f'<a href="/cdn-cgi/l/email-protection" data-cfemail="{code}">[email protected]</a>'
    page = Page(f"<h1>Monitor {masked}, black<?php x ?></h1>".encode())
    assert [text.text for text in page.outline.texts] == ["Monitor QHD@165Hz, black"]
