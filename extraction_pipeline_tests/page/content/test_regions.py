import pytest

from extraction_pipeline.page import Page, Region

X = "<b id=x>$5</b>"
CARD = f'<div><a href="/jug"><img src="j.png"></a><a href="/jug">Glass Jug</a>{X}</div>'


def page_of(body):
    return Page(f"<title>Kettle</title><body>{body}".encode(), "https://shop.example/kettle")


@pytest.mark.parametrize(
    ("body", "region"),
    [
        (f"<nav>{X}</nav>", Region.NAVIGATION),
        (f"<footer>{X}</footer>", Region.NAVIGATION),
        (f'<div class="miniCart">{X}</div>', Region.NAVIGATION),
        (f"<article><footer>{X}</footer></article>", Region.MAIN),
        (f"<aside>{X}</aside>", Region.SIDEBAR),
        (f"<aside>{X}<button>In den Warenkorb</button></aside>", Region.MAIN),
        (f'<div class="grid with-sidebar">{X}</div>', Region.MAIN),
        (f'<div class="related-products">{X}</div>', Region.RELATED),
        (f"<aside><h3>Also viewed</h3>{X}<button>Buy now</button></aside>", Region.RELATED),
        (f"<h3>Ostatnio oglądane</h3><div>{X}</div>", Region.RELATED),
        (f"<section><div><h2>Products you recently viewed</h2></div>{X}</section>", Region.RELATED),
        (f'<div id="reviews">{X}</div>', Region.COMMENTS),
        (f'<div role="dialog">{X}</div>', Region.DIALOG),
        ('<ul class="magnific-popup"><li><img id=x></ul>', Region.MAIN),
        (f"<div hidden>{X}</div>", Region.HIDDEN),
    ],
)
def test_a_node_is_in_a_region(body, region):
    page = page_of(f"<h1>Kettle</h1>{body}")
    assert page.regions.of(page.tree.css_first("#x")) is region


@pytest.mark.parametrize("wrapper", ['class="modal"', 'class="related"', "hidden"])
def test_what_holds_the_heading_and_most_of_the_page_is_main(wrapper):
    page = page_of(f"<div {wrapper}><h1>Kettle</h1>{X}{'<p>text</p>' * 30}</div>")
    assert page.regions.of(page.tree.css_first("#x")) is Region.MAIN
    assert [amount.value for amount in page.amounts] == ["5.00"]


@pytest.mark.parametrize(
    ("body", "is_teaser"),
    [
        (CARD, True),
        (f'<div><h4><a href="/jug">Jug</a></h4>{X}</div>', True),
        (CARD.replace("/jug", "/kettle"), False),
        (f'<div>{X}<a href="/delivery">Delivery</a></div>', False),
    ],
)
def test_a_single_card_of_another_page_is_a_teaser(body, is_teaser):
    page = page_of(f"<h1>Kettle</h1>{body}")
    assert page.regions.is_in_teaser(page.tree.css_first("#x")) is is_teaser


@pytest.mark.parametrize(
    "body",
    [
        '<h1 class="logo"><a href="/">Shop</a></h1><h2 id=x>Kettle</h2>',
        '<nav class="breadcrumb"><span>Kettle</span></nav><div id=x>Kettle</div>',
        "<h1 hidden>Choose a country</h1><h1 id=x>Kettle</h1>",
    ],
)
def test_the_heading_is_what_shows_the_title(body):
    assert page_of(body).heading.id == "x"
