"""Articles without structured data, in the markup of common themes and of no theme."""

import pytest

from extraction_pipeline.extraction.presets import is_article
from extraction_pipeline.page import Page
from extraction_pipeline_tests.extraction.presets.pages import json_ld
from extraction_pipeline_tests.extraction.presets.posts import read_as

URL = "https://leaf.example/soft-water/"
TEXT = 5 * (
    "<p>We tasted forty teas over three weeks, brewed each of them twice, and wrote down what we "
    "found. The last auction closed on 3 March 2019, and its lots were graded by Harbour Brokers, "
    "who say that water matters as much as the leaf does, and that soft water gives a bright and "
    "brisk cup while hard water gives a darker one.</p>"
)
AROUND = """<header><h1><a href="/">The Leaf</a></h1><p>Monday, 1 December 2025</p></header>
    <main>{}<section><h2>Related posts</h2><article><h3><a href="/oolong/">Oolong</a></h3>
    <p>By <a rel="author" href="/author/market/">Market Desk</a>,
    <time datetime="2024-01-02">2 January 2024</time></p></article></section>
    <ol class="comments"><li><b class="author">A Reader</b> <time>4 May 2025</time></li></ol></main>
    <footer>Theme by Plain Themes</footer>"""


def article(byline, end="", *, headline="<h2>Why soft water wins</h2>", **options):
    body = AROUND.format(f"<article>{headline}{byline}{TEXT}{end}</article>")
    return read_as("article", body, URL, **{"title": "Why soft water wins | The Leaf"} | options)


@pytest.mark.parametrize(
    ("language", "byline", "authors"),
    [
        ("en", "<p>By Test Kitchen on February 3, 2025</p>", ["Test Kitchen"]),
        ("en", "<p>Posted by admin, 3 Feb 2025 in <a href=/tea>Tea</a></p>", ["admin"]),
        ("en", "<p>By Test Kitchen, Food Editor | 2025-02-03</p>", ["Test Kitchen"]),
        (
            "en",
            "<p>By Test Kitchen and Wire Desk</p><p>3 Feb 2025</p>",
            ["Test Kitchen", "Wire Desk"],
        ),
        ("en", "<p>Written by</p><p>Test Kitchen</p><p>3 Feb 2025</p>", ["Test Kitchen"]),
        ("en", "<div>Test Kitchen</div><div>Feb 3, 2025 · 4 min read</div>", ["Test Kitchen"]),
        (
            "en",
            "<p><a href=/author/a>Test Kitchen</a>, <a href=/author/b>Wire Desk</a> 3 Feb 2025</p>",
            ["Test Kitchen", "Wire Desk"],
        ),
        ("en", "<p>3 February 2025</p><p>Photo by Picture Desk</p>", None),
        ("en", "<p>3 February 2025</p><p>Medically reviewed by Health Desk</p>", None),
        ("de", "<p>Von Redaktion Küche am 03.02.2025</p>", ["Redaktion Küche"]),
        (
            "de",
            "<p>3. Februar 2025 | Text: Redaktion Küche, Fotos: Bild Agentur</p>",
            ["Redaktion Küche"],
        ),
        ("fr", "<p>Publié le 3 février 2025 par Cuisine d'Essai</p>", ["Cuisine d'Essai"]),
        ("es", "<p>Por Cocina de Pruebas</p><p>3 de febrero de 2025</p>", ["Cocina de Pruebas"]),
        ("it", "<p>di Redazione Cucina - 3 febbraio 2025</p>", ["Redazione Cucina"]),
        ("nl", "<p>3 februari 2025 door Redactie Keuken</p>", ["Redactie Keuken"]),
        (
            "pl",
            "<dl><dt>Autor</dt><dd>Dział Kuchni</dd><dt>Data</dt><dd>3.02.2025</dd></dl>",
            ["Dział Kuchni"],
        ),
        ("ru", "<p>3 февраля 2025 г. Автор: Редакция Кухни</p>", ["Редакция Кухни"]),
        ("ja", "<p>2025年2月3日 著者：編集部</p>", ["編集部"]),
        ("zh", "<p>发布时间：2025-02-03 作者：编辑部 来源：本站</p>", ["编辑部"]),
    ],
)
def test_a_byline_gives_the_authors_and_the_day(language, byline, authors):
    found = article(byline, language=language)
    assert found["title"] == "Why soft water wins"
    assert (found["authors"], found["published"]) == (authors, "2025-02-03T00:00:00+00:00")


@pytest.mark.parametrize(
    "headline",
    [
        '<h1><span>Brewing</span> <span class="title">Why soft water wins</span></h1>',
        "<h1>Why soft water wins <small>Brewing</small></h1>",
        '<h1>Why soft water wins<a href="#top">¶</a></h1>',
        "<div><b>Why soft water wins</b></div>",
    ],
)
def test_a_headline_comes_without_what_stands_beside_it(headline):
    assert article("<p>3 February 2025</p>", headline=headline)["title"] == "Why soft water wins"


def test_a_short_headline_is_not_lost_to_the_sites_name():
    found = article("<p>3 February 2025</p>", headline="<h3>Tea</h3>", title="The Leaf | Tea")
    assert found["title"] == "Tea"


def test_a_short_post_is_an_article_by_its_byline():
    body = """<h1>Frost</h1><p>It froze.</p><div><time>3 February 2025</time></div>
        <p class="post-author-name">Garden Desk</p>"""
    assert read_as("article", body, URL)["authors"] == ["Garden Desk"]


def test_a_byline_may_follow_the_text():
    end = """<footer><abbr class="published" title="2025-02-03T14:05:00+01:00">Mon 3 Feb</abbr>
        <address>By <a href="/author/kitchen.html">Test Kitchen</a></address>
        In <a href="/category/brewing.html">Brewing</a></footer>"""
    found = article("", end)
    assert (found["authors"], found["section"]) == (["Test Kitchen"], "Brewing")
    assert found["published"] == "2025-02-03T13:05:00+00:00"


@pytest.mark.parametrize(
    ("byline", "published"),
    [
        ("<p>Published 3 February 2025, updated 9 June 2025</p>", "2025-02-03"),
        ("<p>Aktualisiert am 09.06.2025</p><p>Erstellt am 03.02.2025</p>", "2025-02-03"),
        ("<p>By Test Kitchen</p><p>Last updated: <time>9 June 2025</time></p>", ""),
    ],
)
def test_the_day_of_an_update_is_not_that_of_publication(byline, published):
    found = article(byline)
    assert ((found["published"] or "")[:10], found["modified"][:10]) == (published, "2025-06-09")


def test_two_days_that_nothing_tells_apart_give_neither():
    assert "published" not in article("<p>3 February 2025 / 9 June 2025</p>")


def test_the_visible_headline_and_byline_win_over_markup():
    declared = {"@type": "Article", "headline": "Soft water: 7 tips", "author": "admin"}
    byline = '<p class="byline">Written by Test Kitchen</p>' + json_ld(declared)
    found = article(byline, headline="<h1>Why soft water wins</h1>")
    assert (found["title"], found["authors"]) == ("Why soft water wins", ["Test Kitchen"])


def test_a_declared_day_that_the_byline_contradicts_is_not_extracted():
    declared = {
        "@type": "Article",
        "headline": "Why soft water wins",
        "datePublished": "2021-05-05",
    }
    byline = "<p><time>3 February 2025</time></p>"
    assert "published" not in article(byline + json_ld(declared))
    explained = json_ld(declared | {"dateModified": "2025-02-03"})
    assert article(byline + explained)["published"][:10] == "2021-05-05"


def posts(tag):
    return "".join(
        f'<article><{tag}><a href="/post-{n}/">Post {n}</a></{tag}>'
        f"<p>By Test Kitchen on {n} May 2025</p>{TEXT}</article>"
        for n in range(1, 4)
    )


@pytest.mark.parametrize(
    ("title", "body"),
    [
        ("Brewing", f"<h1>Brewing</h1>{posts('h2')}"),
        ("The Leaf", posts("h1")),
        ("Delivery", f"<h1>Delivery</h1>{TEXT}"),
        (
            "Kettle",
            f"<h1>Kettle</h1><p>by Acme</p><p>$24.90</p><button>Add to cart</button>{TEXT}",
        ),
        (
            "Taster",
            f"<h1>Taster</h1><p>Posted 3 May 2025</p><p>Location: York</p>{TEXT}<h2>Your tasks</h2>"
            "<h2>Requirements</h2><a href=/apply>Apply now</a>",
        ),
    ],
    ids=["category", "front page", "help page", "product", "job"],
)
def test_a_page_of_another_kind_gives_no_record(title, body):
    assert read_as("article", AROUND.format(body), URL, title=title) is None


def test_a_page_can_be_asked_whether_it_is_an_article():
    dated = f"<h1>Soft water</h1><p>3 February 2025</p>{TEXT}"
    assert is_article(Page(dated.encode(), URL))
    assert not is_article(Page(b"", URL))


@pytest.mark.parametrize(("title", "is_one"), [("Why soft water wins", 1), ("Privacy policy", 0)])
def test_a_long_text_needs_no_date_unless_it_is_about_the_site(title, is_one):
    head = f'<title>{title}</title><meta property="og:type" content="article">'
    assert is_article(Page(f"{head}<h1>{title}</h1>{2 * TEXT}".encode(), URL)) == is_one


def test_a_date_in_small_print_is_no_caption_and_a_licence_no_byline():
    record = article('<p class="caption">3 February 2025</p><p>CC BY Share Alike</p>')
    assert (record["published"][:10], record["authors"]) == ("2025-02-03", None)
