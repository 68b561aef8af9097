"""The rules of a page's own <style> elements, with no browser."""

import pytest

from extraction_pipeline import extract, to_markdown
from extraction_pipeline.page import Page, is_hidden, is_struck

PRICES = '<div class="box sale"><span id=was class=a1>$30.00</span> <span>$24.00</span></div>'


def kettle(rules, body=PRICES):
    head = f"<title>Steel Kettle</title><style>{rules}</style>"
    return f"<html lang=en-US>{head}<h1>Steel Kettle</h1>{body}<button>Add to cart</button>"


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (".a1 { display: none }", "hidden"),
        ("p, .sale > span:first-child { color: red; visibility: hidden }", "hidden"),
        ("/* } */ @import 'a.css'; @layer base { #was { display: none } }", "hidden"),
        (".a1 { text-decoration: red line-through }", "struck"),
        (".box .a1 { display: none } .a1 { display: inline }", "hidden"),
        (".a1 { display: none !important } #was { display: inline }", "hidden"),
        (".a1 { display: none } @media print { .a1 { display: block } }", "hidden"),
        (".a1 { display: none } .box:hover .a1 { display: inline }", "hidden"),
        (".a1 { display: none } .sale .a1 { display: inline }", "plain"),
        (".a1 { display: none } .sale > * { display: inline }", "plain"),
        (".a1 { display: none } @media (min-width: 600px) { .a1 { display: inline } }", "plain"),
        ("@media (max-width: 600px) { .a1 { display: none } }", "plain"),
        ("@media (min-width: 9px) { @layer a { p { top: 0 } } .a1 { display: none } }", "plain"),
        ("@media print { p { top: 0 } } .a1 { display: none }", "hidden"),
        ("@layer a { p { top: 0 } } .other { p { top: 0 } .a1 { display: none } }", "plain"),
        (".a1 { display: inline; display: none }", "hidden"),
        (".a1 { display: none; display: inline }", "plain"),
        ("{ display: block } %% { display: block } .a1 { display: none }", "hidden"),
        ("{ display: block } .a1 { display: none } .sale > * { display: inline }", "plain"),
        (".a1 { backface-visibility: hidden }", "plain"),
        (".a1::before, .other .a1, .a1:no-such-thing { display: none }", "plain"),
        (".a1 { text-decoration: line-through } .sale .a1 { text-decoration: none }", "plain"),
    ],
)
def test_a_rule_counts_if_it_surely_holds(rules, expected):
    page = Page(kettle(rules).encode())
    node = page.tree.css_first("#was")
    assert ("hidden" if is_hidden(node) else "struck" if is_struck(node) else "plain") == expected
    assert ("$30.00" in [text.text for text in page.outline.texts]) == (expected != "hidden")


def test_every_reader_gains():
    struck = kettle(".a1 { text-decoration: line-through }")
    assert [str(extract(struck, "product").data[n]) for n in ("price", "list_price")] == [
        "24.00",
        "30.00",
    ]
    assert "~~$30.00~~" in to_markdown(struck)
    assert "30.00" not in to_markdown(kettle(".a1 { display: none }"))
    assert "$30.00 $24.00" in to_markdown(kettle(".b2 { display: none }"))


def test_a_large_box_stays_since_a_script_may_show_it():
    rows = "".join(f"<li>Part {number}</li>" for number in range(12))
    assert "Part 11" in to_markdown(kettle(".tab { display: none }", f"<ul class=tab>{rows}</ul>"))


def test_a_rule_for_visitors_without_scripts_does_not_count():
    markup = kettle("") + "<noscript><style>.a1 { display: none }</style></noscript>"
    page = Page(markup.encode())
    assert not is_hidden(page.tree.css_first("#was"))


def test_a_rule_hides_a_notice_however_long_its_sheet_is():
    theme = "p { top: 0 }" * 20_000 + ".a1 { display: none }"
    markdown = to_markdown(kettle(theme, "<p class=a1>Sold out</p><p>In stock</p>"))
    assert "In stock" in markdown
    assert "Sold out" not in markdown
