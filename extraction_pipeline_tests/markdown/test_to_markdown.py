import json
import re

import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

from extraction_pipeline import to_markdown

URL = "https://shop.example/a/b"
MENU = "".join(f'<a href="/{n}">Department {n}</a>' for n in range(8))


def test_structure_becomes_markdown():
    html = """<h1>Steel <i>Kettle</i></h1><p>Boils<br>fast.</p>
        <ol><li>Fill<ul><li>cold</li></ul></li><li><p>Boil</p></li></ol>
        <blockquote>Good</blockquote><dl><dt>Size:</dt><dd>1 l</dd></dl><pre>a\n  b</pre>"""
    assert to_markdown(html).split("\n\n") == [
        "# Steel Kettle",
        "Boils\nfast.",
        "1. Fill\n   - cold\n2. Boil",
        "> Good",
        "Size: 1 l",
        "```\na\n  b\n```",
    ]


@pytest.mark.parametrize(
    "old",
    [
        "<del>$20</del>",
        "<s><span>$</span><span>20</span></s>",
        '<span style="text-decoration: line-through">$20</span>',
        '<span class="text-strike">$20</span>',
        '<span class="old-price">$20</span>',
    ],
)
def test_a_sale_keeps_both_prices_and_the_strike(old):
    assert to_markdown(f"<p class=price>{old}<ins>$15</ins></p>") == "~~$20~~ $15"


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<span>12</span><sup>99</sup>", "12.99"),
        ("<sup>$</sup><b>1,299</b> <sup>00</sup> each", "$1,299.00 each"),
        ("1.299<sup>99</sup> lei", "1.299,99 lei"),
        ("<span>12<span>.</span></span><span>99</span>", "12.99"),
        ("<span>12</span>\n<span>,99 €</span>", "12,99 €"),
        ("<span>12</span><sup>€99</sup>", "12.99 €"),
        ("<span>12</span><span>€</span><sup>99</sup>", "12.99 €"),
        ('<span>12</span> <span class="price-cents">99</span>', "12.99"),
        ('<div><div>$12</div><div class="cents">99</div></div>', "$12.99"),
        ('<div class="price">$229<span>99</span></div>', "$229.99"),
        ("<del>20<sup>50</sup> €</del>", "~~20.50 €~~"),
        ("$<!-- -->12<!-- -->.<!-- -->5<!-- -->0", "$12.50"),
    ],
)
def test_a_price_split_over_elements_is_one_number(html, text):
    assert to_markdown(html) == text


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<span>$12</span><span>45</span>", "$12 45"),
        ("<b>Size 10</b><b>12.99</b>", "Size 10 12.99"),
        ("<span>12 €</span><span>15 €</span>", "12 € 15 €"),
        ("<span>Size 12</span><span>€99</span>", "Size 12 €99"),
        ("March 3, <b>24</b>", "March 3, 24"),
        ("6 × 10<sup>23</sup>", "6 × 10 23"),
        ("up to 2<sup>32</sup> rows", "up to 2 32 rows"),
        ("<span>Colour</span><span>red</span>", "Colour red"),
        ("<b>K</b>et<span>tle</span>, <span>5</span>%", "Kettle, 5%"),
    ],
)
def test_neighbours_stay_apart_and_words_stay_whole(html, text):
    assert to_markdown(html) == text


def test_a_time_keeps_its_exact_date():
    assert to_markdown('<time datetime="2024-03-01">Friday</time>') == "Friday (2024-03-01)"


def test_a_table_keeps_its_rows_and_columns():
    html = """<table><caption>Sizes</caption><tr><th>Item<th>Size<th>Price
        <tr><td rowspan=2>Mug<td>S|M<td><p>$5</p><p>each</p><tr><td><td>$6
        <tr><td colspan=2>All<td>$11</table>Ends"""
    assert to_markdown(html).split("\n") == [
        "Sizes",
        "",
        "| Item | Size | Price |",
        "| --- | --- | --- |",
        "| Mug | S\\|M | $5 each |",
        "| Mug |  | $6 |",
        "| All |  | $11 |",
        "",
        "Ends",
    ]


def test_a_table_that_lays_out_the_page_is_not_one():
    html = "<table><tr><td><h1>Mug</h1><td><table><tr><td>Size<td>L</table></table>"
    assert to_markdown(html) == "# Mug\n\n|  |  |\n| --- | --- |\n| Size | L |"


def test_links_are_resolved_and_cleaned():
    html = '<base href="/shop/"><a href="k(1)?variant=2&amp;utm_source=x">Kettle [new]</a>'
    assert (
        to_markdown(html, url=URL)
        == r"[Kettle \[new\]](https://shop.example/shop/k\(1\)?variant=2)"
    )
    assert "utm_source=x" in to_markdown(html, url=URL, clean_urls=False)
    assert to_markdown(html, url=URL, links=False) == "Kettle [new]"
    assert to_markdown('<a href="/k">Kettle</a>') == "[Kettle](/k)"


@pytest.mark.parametrize(
    "href", ["javascript:go()", " java\nscript:go()", "#top", "http://[", "data:,"]
)
@pytest.mark.parametrize("url", [URL, None])
def test_a_link_that_leads_nowhere_is_only_text(href, url):
    assert to_markdown(f'<a href="{href}">Kettle</a>', url=url) == "Kettle"


def test_a_card_keeps_its_link_whatever_it_wraps():
    card = '<a href="/k"><img src="/k.jpg" alt="Photo"><h2>Kettle</h2><p>$5</p></a>'
    assert to_markdown(card, url=URL) == "## [Kettle](https://shop.example/k)\n\n$5"
    picture = '<a href="/k"><img src="/k.jpg" alt="Photo"></a>'
    assert to_markdown(picture, url=URL) == "[Photo](https://shop.example/k)"


@pytest.mark.parametrize("source", ['data-src="/k.jpg"', 'srcset="/k.jpg 1x, /l.jpg 2x"'])
def test_a_lazy_image_gives_its_address_and_no_data_uri(source):
    html = f'<img src="data:image/gif;base64,AA" {source} alt="K"><img src="data:,A">'
    assert to_markdown(html, url=URL, images=True) == "![K](https://shop.example/k.jpg)"
    assert to_markdown(html, url=URL) == ""


def test_what_is_not_content_is_always_dropped():
    html = f"""<header><a href="/">Logo</a></header><nav>Home</nav>
        <div class="mainMenu">{MENU}</div>
        <script>code</script><style>p {{}}</style><!-- note --><p hidden>a</p>
        <svg><text>b</text></svg>
        <p style="display: none">c</p><div id="cookie-bar">Accept our cookies</div>
        <h1>Kettle</h1><footer>Imprint</footer>"""
    assert to_markdown(html) == "# Kettle"


@pytest.mark.parametrize(
    "html",
    [
        '<ul class="menu">' + '<li><a href="/s">Soup of the day</a> $4.50</li>' * 5 + "</ul>",
        '<div class="cookie">Chocolate chip $4.50</div>',
        "<article><header>Soup</header><footer>$4.50</footer></article>",
        '<div class="card"><header>Soup</header><footer>$4.50</footer></div>',
        f"<header><h1>Soup</h1>$4.50<nav>{MENU}</nav></header>",
        '<body style="display:none"><div class="with-nav"><h1>Soup</h1>$4.50</div>',
    ],
)
def test_content_that_is_named_like_furniture_stays(html):
    assert "$4.50" in to_markdown(html)
    assert "Department" not in to_markdown(html)


def test_main_content_also_drops_side_matter():
    html = """<p>Free delivery</p><main><h1>Kettle</h1><aside>Tips</aside>
        <div class="related-products">Mug $5</div></main>"""
    assert all(word in to_markdown(html) for word in ("Free", "Tips", "Mug"))
    assert to_markdown(html, main_content=True) == "# Kettle"


def test_main_content_keeps_a_layout_that_is_named_for_its_sidebar():
    html = f'<div class="with-sidebar">{"<p>Ruling</p>" * 30}<div class="sidebar">Tips</div></div>'
    assert to_markdown(html, main_content=True).split() == ["Ruling"] * 30


def test_main_content_looks_past_a_main_that_is_only_an_introduction():
    html = f"<main>Welcome</main><div>{'<p>Ruling</p>' * 30}</div>"
    assert to_markdown(html, main_content=True).count("Ruling") == 30


def test_schema_org_facts_follow_the_page_and_are_marked_as_unseen():
    offer = {"@type": "Offer", "price": 100, "availability": "https://schema.org/InStock"}
    product = {"@type": "Product", "name": "Kettle", "brand": {"name": "Acme"}, "offers": offer}
    graph = {"@graph": [{"@type": "WebSite", "name": "Shop"}, product | {"description": "Long"}]}
    html = f'<script type="application/ld+json">{json.dumps(graph)}</script><del>100</del> 80'
    page, title, facts = to_markdown(html).split("\n\n")
    assert page == "~~100~~ 80"
    assert "not shown to visitors" in title
    assert (
        facts
        == "- Product: name: Kettle; brand: Acme\n  - offers: price: 100; availability: InStock"
    )


@pytest.mark.parametrize(
    "html",
    [
        "![x](https://other.example/x.png)",
        "![x]<b>(https://other.example/x.png)</b>",
        "&lt;img src=x&gt; &lt;<b>img</b> src=x&gt;",
        "\\![x\\](y) `code` ~~old~~ ~<b>~old~</b>~",
        "# Heading",
        "[x]: https://other.example",
    ],
)
def test_page_text_that_looks_like_markup_stays_text(html):
    rendered = LexborHTMLParser(MarkdownIt().enable("strikethrough").render(to_markdown(html)))
    assert [node.tag for node in rendered.css("body *")] == ["p"]
    shown, written = rendered.body.text(), LexborHTMLParser(html).body.text()
    assert "".join(shown.split()) == "".join(written.split())


@pytest.mark.parametrize("tag", ["div", "span", "blockquote", "time", 'div class="menu"'])
def test_deep_nesting_is_no_trouble(tag):
    markdown = to_markdown(f"<{tag}>" * 3000 + "Kettle")
    assert markdown.endswith("Kettle")
    assert len(markdown) < 40


def test_bytes_are_decoded_and_text_is_not_decoded_twice():
    html = '<meta charset="windows-1252"><p>5 €</p>'
    assert to_markdown(html) == to_markdown(html.encode("cp1252")) == "5 €"
    assert to_markdown("") == ""


@pytest.mark.parametrize("text", ["<span>libpq</span>'s API", "a <span>C</span>-like “<tt>x</tt>”"])
def test_a_mark_stays_with_the_word_that_it_touches(text):
    assert to_markdown(f"<p>{text}</p>") == re.sub("<.*?>", "", text)


def test_a_beautiful_soup_tree_or_tag_is_converted():
    soup = BeautifulSoup("<h1>Größe</h1><table><tr><td>a</td><td>b</td></tr></table>", "lxml")
    assert to_markdown(soup).startswith("# Größe\n")
    assert to_markdown(soup.tr).endswith("| a | b |")


def test_an_attribute_that_strikes_one_price_does_not_strike_its_twin():
    prices = "<span class=sum data-a-strike=true>$20</span> <span class=sum>$15</span>"
    assert to_markdown(f"<p>{prices}</p>") == "~~$20~~ $15"
